package rabbitconf

import (
	"maps"
	"slices"
	"strings"
)

const internalBackend, oauthBackend = "internal", "oauth2"

var backendNames = map[string]string{
	"internal": internalBackend, "rabbit_auth_backend_internal": internalBackend,
	"oauth": oauthBackend, "oauth2": oauthBackend, "rabbit_auth_backend_oauth2": oauthBackend,
}

// backends maps the ways of checking logins. Their order does not matter, since no password is
// both a stored user's and a token.
func (t *translation) backends() {
	names, from := t.takeBackends("auth_backends")
	ofHTTP, fromHTTP := t.takeBackends("http_dispatch.auth_backends")
	tokens := slices.Contains(names, oauthBackend)
	switch {
	case !fromHTTP.found() || slices.Equal(ofHTTP, names):
	case tokens && slices.Equal(ofHTTP, []string{oauthBackend}):
		t.set("http-tokens-only", "true", fromHTTP)
	default:
		t.refuse(fromHTTP, "the HTTP API takes the logins of auth_backends, or only their tokens")
	}
	if !tokens {
		return
	}
	t.set("auth-backends", strings.Join(names, ","), from)
	if e := t.take("management.disable_basic_auth"); t.flag(e, false) && !t.hasSetting("http-tokens-only") {
		t.set("http-tokens-only", "true", e)
	}
	t.oauth(from)
}

// takeBackends returns our names in order, and the first entry that has one of them.
func (t *translation) takeBackends(key string) (names []string, from entry) {
	byIndex := map[string]string{}
	for _, e := range t.takeUnder(key) {
		index, _, _ := strings.Cut(e.name(key), ".")
		switch name, other := backendNames[strings.ToLower(e.value)], byIndex[index]; {
		case name == "":
			t.refuse(e, "only the internal backend and OAuth 2 are supported, so the broker could not check logins as this file says")
		case other != "" && other != name:
			t.refuse(e, "the backend that checks a login also gives its rights")
		default:
			byIndex[index] = name
			if !from.found() {
				from = e
			}
		}
	}
	if len(byIndex) == 0 {
		return []string{internalBackend}, from
	}
	return slices.Compact(slices.Sorted(maps.Values(byIndex))), from
}
