package rabbitconf

import (
	"cmp"
	"encoding/json"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strings"
)

const (
	oauthRoot        = "auth_oauth2."
	oauthServers     = oauthRoot + "resource_servers."
	oauthProviders   = oauthRoot + "oauth_providers."
	consoleRoot      = "management.oauth_"
	consoleServers   = consoleRoot + "resource_servers."
	discoveryDefault = ".well-known/openid-configuration"
)

// oauthKeys are read without being taken, since resource servers share some.
type oauthKeys struct {
	*translation
	used map[string]bool
}

// resourceServer has a value for each flag, by its name without oauth-.
type resourceServer map[string]entry

// oauth maps the first resource server to flags, and any others to oauth-more.
func (t *translation) oauth(backend entry) {
	k := oauthKeys{t, map[string]bool{}}
	var servers []resourceServer
	if id := k.get(oauthRoot + "resource_server_id"); id.found() || len(k.namesUnder(oauthServers)) == 0 {
		servers = append(servers, k.resourceServer(id, oauthRoot))
		if !id.found() && !t.IsSet("oauth-audience") {
			t.refuse(backend, "OAuth 2 needs the key auth_oauth2.resource_server_id")
		}
	}
	for _, name := range k.namesUnder(oauthServers) {
		prefix := oauthServers + name + "."
		id := cmp.Or(k.get(prefix+"id"), entry{key: oauthServers + name, value: unescape(name)})
		servers = append(servers, k.resourceServer(id, prefix))
	}
	for _, name := range slices.Sorted(maps.Keys(servers[0])) {
		t.set("oauth-"+name, servers[0][name].value, servers[0][name])
	}
	var more []map[string]string
	for _, s := range servers[1:] {
		values := map[string]string{}
		for name, e := range s {
			values[name] = e.value
		}
		more = append(more, values)
	}
	if len(more) > 0 {
		t.set("oauth-more", asJSON(more), servers[1]["audience"])
	}
	k.takeAll()
}

func (k oauthKeys) resourceServer(id entry, prefix string) resourceServer {
	own := func(key string) entry { return cmp.Or(k.get(prefix+key), k.get(oauthRoot+key)) }
	s := resourceServer{
		"audience": id, "scope-prefix": own("scope_prefix"), "scope-claims": own("additional_scopes_key"), "resource-type": own("resource_server_type"),
		"user-claims":   cmp.Or(k.list(prefix+"preferred_username_claims."), k.list(oauthRoot+"preferred_username_claims.")),
		"scope-aliases": cmp.Or(k.aliases(prefix+"scope_aliases."), k.aliases(oauthRoot+"scope_aliases.")),
		// RabbitMQ 4.2 checks neither, and with some issuers iss is not the URL of auth_oauth2.issuer.
		"any-issuer": {value: "true"}, "optional-expiry": {value: "true"},
	}
	if e := s["scope-prefix"]; e.found() && e.value == "" {
		s["scope-prefix"] = e.with("none")
	}
	if e := own("verify_aud"); !k.flag(e, true) {
		s["any-audience"] = e.with("true")
	}
	if k.flag(own("require_exp"), false) {
		delete(s, "optional-expiry")
	}
	provider := oauthRoot
	if e := cmp.Or(k.get(prefix+"oauth_provider_id"), k.get(oauthRoot+"default_oauth_provider")); e.found() {
		provider = oauthProviders + escape(e.value) + "."
		if !k.hasUnder(provider) {
			k.refuse(e, "there are no keys for this provider")
		}
	}
	k.provider(s, provider)
	if k.flag(k.get(consoleRoot+"enabled"), false) {
		k.console(s, provider)
	}
	maps.DeleteFunc(s, func(_ string, e entry) bool { return e.value == "" })
	return s
}

func (k oauthKeys) provider(s resourceServer, prefix string) {
	s["issuer"], s["jwks-url"] = k.get(prefix+"issuer"), cmp.Or(k.get(prefix+"jwks_uri"), k.get(prefix+"jwks_url"))
	s["keys"], s["default-key"] = k.pairs(prefix+"signing_keys."), k.get(prefix+"default_key")
	s["algorithms"], s["ca"] = k.list(prefix+"algorithms."), k.get(prefix+"https.cacertfile")
	if e := cmp.Or(k.get(prefix+"https.verify"), k.get(prefix+"https.peer_verification")); e.is("verify_none") {
		s["insecure"] = e.with("true")
	} else if e.found() && !e.is("verify_peer") {
		k.refuse(e, "its value must be verify_peer or verify_none")
	}
	const paramsKey = "discovery_endpoint_params."
	path, params := k.get(prefix+"discovery_endpoint_path"), k.under(prefix+paramsKey)
	query := url.Values{}
	for _, e := range params {
		query.Set(unescape(strings.TrimPrefix(e.key, prefix+paramsKey)), e.value)
	}
	if from := cmp.Or(append(params, path)...); from.found() && s["issuer"].found() {
		s["discovery-url"] = from.with(strings.TrimSuffix(joinURL(s["issuer"].value, cmp.Or(path.value, discoveryDefault))+"?"+query.Encode(), "?"))
	}
}

// console gives a resource server the client that signs in, if it has one.
func (k oauthKeys) console(s resourceServer, provider string) {
	prefix := consoleServers + escape(s["audience"].value) + "."
	for _, name := range k.namesUnder(consoleServers) {
		if k.get(consoleServers+name+".id").value == s["audience"].value {
			prefix = consoleServers + name + "."
		}
	}
	own := func(key string) entry { return cmp.Or(k.get(prefix+"oauth_"+key), k.get(consoleRoot+key)) }
	if k.flag(k.get(prefix+"disabled"), false) {
		return
	}
	if e := own("initiated_logon_type"); e.is("idp_initiated") {
		k.note(e, "a sign-in starts only at the console, and needs a client id")
	}
	if e := own("response_type"); e.found() && !e.is("code") {
		k.note(e, "the console signs in with the authorisation-code flow alone")
	}
	client := resourceServer{
		"client-id": own("client_id"), "client-secret": own("client_secret"), "client-scopes": own("scopes"), "label": k.get(prefix + "label"),
		"client-discovery-url": own("metadata_url"), "authorization-url": k.get(provider + "authorization_endpoint"),
		"token-url": k.get(provider + "token_endpoint"), "end-session-url": k.get(provider + "end_session_endpoint"),
	}
	for name, key := range map[string]string{"authorization-params": "authorization_endpoint_params.", "token-params": "token_endpoint_params."} {
		client[name] = cmp.Or(k.pairs(prefix+"oauth_"+key), k.pairs(consoleRoot+key))
	}
	if e := own("provider_url"); e.found() && !client["client-discovery-url"].found() && e.value != s["issuer"].value {
		client["client-discovery-url"] = e.with(joinURL(e.value, discoveryDefault))
	}
	if e := client["client-secret"]; e.found() {
		if _, err := text(e.value); err != nil {
			k.refuse(e, err.Error())
		}
	}
	if client["client-id"].found() || k.IsSet("oauth-client-id") {
		maps.Copy(s, client)
	}
}

// idleOAuthKeys are right, and have no effect if no resource server has read them.
var idleOAuthKeys = regexp.MustCompile(`^auth_oauth2\.(oauth_providers\..*|https\.(depth|hostname_verification|fail_if_no_peer_cert|verify|peer_verification|cacertfile)|` +
	`(token|authorization|end_session)_endpoint|issuer|jwks_ur[il]|default_key|(signing_keys|algorithms|discovery_endpoint_params)\..*|discovery_endpoint_path)$`)

// takeAll leaves to the rules only the guard on revoked certificates.
func (k oauthKeys) takeAll() {
	for _, key := range slices.Sorted(maps.Keys(k.entries)) {
		switch {
		case k.used[key]:
			k.take(key)
		case strings.HasSuffix(key, ".crl_check"):
		case key == consoleRoot+"disable_basic_auth":
			if e := k.take(key); k.flag(e, true) {
				k.note(e, "the console asks for a password wherever the API takes one; management.disable_basic_auth turns off both")
			}
		case strings.HasPrefix(key, consoleRoot):
			k.note(k.take(key), "no sign-in of the console uses it")
		case idleOAuthKeys.MatchString(key):
			k.note(k.take(key), "it tunes Erlang's TLS, or no resource server uses it")
		case strings.HasPrefix(key, oauthRoot):
			k.refuse(k.take(key), "RabbitMQ 4.2 has no such key")
		}
	}
}

func (k oauthKeys) get(key string) entry {
	k.used[key] = true
	return k.entries[key]
}

func (k oauthKeys) under(prefix string) (all []entry) {
	for _, key := range slices.Sorted(maps.Keys(k.entries)) {
		if strings.HasPrefix(key, prefix) {
			all = append(all, k.get(key))
		}
	}
	return all
}

var firstName = regexp.MustCompile(`^(\\\.|[^.])*`)

// namesUnder returns the parts of keys that follow a prefix, as they are written.
func (k oauthKeys) namesUnder(prefix string) (names []string) {
	for _, key := range slices.Sorted(maps.Keys(k.entries)) {
		if rest, ok := strings.CutPrefix(key, prefix); ok {
			names = append(names, firstName.FindString(rest))
		}
	}
	return slices.Compact(names)
}

// list returns the values under a prefix as one entry, in the order of their numbers.
func (k oauthKeys) list(prefix string) entry {
	all := k.under(prefix)
	slices.SortStableFunc(all, func(a, b entry) int { return cmp.Compare(len(a.key), len(b.key)) })
	var values []string
	for _, e := range all {
		values = append(values, e.value)
	}
	return cmp.Or(all...).with(strings.Join(values, ","))
}

// pairs returns the names and values under a prefix as one entry.
func (k oauthKeys) pairs(prefix string) entry {
	all, values := k.under(prefix), map[string]string{}
	for _, e := range all {
		values[unescape(strings.TrimPrefix(e.key, prefix))] = e.value
	}
	return cmp.Or(all...).with(asJSON(values))
}

// aliases reads NAME = SCOPES, and N.alias = NAME with N.scope = SCOPES.
func (k oauthKeys) aliases(prefix string) entry {
	var from entry
	values := map[string]string{}
	for _, name := range k.namesUnder(prefix) {
		short, alias, scopes := k.get(prefix+name), k.get(prefix+name+".alias"), k.get(prefix+name+".scope")
		switch from = cmp.Or(from, short, alias); {
		case short.found():
			values[unescape(name)] = short.value
		case alias.found() && scopes.found():
			values[alias.value] = scopes.value
		case alias.found() || scopes.found():
			k.note(cmp.Or(alias, scopes), "an alias needs both its alias and its scope")
		}
	}
	return from.with(asJSON(values))
}

// with returns e with another value, if it is there.
func (e entry) with(value string) entry {
	if e.found() {
		e.value = value
	}
	return e
}

func escape(name string) string { return strings.ReplaceAll(name, ".", `\.`) }

func unescape(name string) string { return strings.ReplaceAll(name, `\.`, ".") }

func joinURL(base, path string) string {
	return strings.TrimSuffix(base, "/") + "/" + strings.TrimPrefix(path, "/")
}

func asJSON[T map[string]string | []map[string]string](value T) string {
	encoded, _ := json.Marshal(value) // strings always can be
	return string(encoded)
}
