package oauth

import (
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/settmq/settmq/internal/auth"
)

// These bound what a connection keeps of its token, and the work of a check.
const (
	maxScopes     = 2048
	maxScopeBytes = 1024
)

// keycloakScopes is where a requesting party token has its scopes.
const keycloakScopes = "authorization.permissions.scopes"

// scopesOf returns the scopes that are meant for this broker, without their prefix.
func (config *Config) scopesOf(c claims) (ours []string) {
	all := c.words("scope")
	for _, path := range slices.Concat([]string{keycloakScopes}, config.ScopeClaims) {
		all = append(all, config.scopesAt(c, path)...)
	}
	slices.Sort(all)
	all = slices.Compact(all)
	for _, scope := range all { // only those that are there already: an alias names no other
		all = append(all, config.ScopeAliases[scope]...)
	}
	for _, scope := range append(all, config.detailedScopes(c)...) {
		if scope, ok := strings.CutPrefix(scope, config.prefix()); ok {
			ours = append(ours, scope)
		}
	}
	slices.Sort(ours)
	return slices.Compact(ours)
}

// scopesAt follows a path with dots through objects and lists of them. A claim whose own
// name has dots, as a URL does, comes first.
func (config *Config) scopesAt(c claims, path string) (scopes []string) {
	if byServer, ok := as[claims](c[path]); ok {
		for _, scope := range byServer.words(config.Audience) {
			scopes = append(scopes, config.Audience+"."+scope)
		}
		return scopes
	}
	first, rest, nested := strings.Cut(path, ".")
	if c[path] != nil || !nested {
		return c.words(path)
	}
	for _, item := range items(c[first]) {
		if inner, ok := as[claims](item); ok {
			scopes = append(scopes, config.scopesAt(inner, rest)...)
		}
	}
	return scopes
}

// grant gives u the tags and rights of scopes. As in RabbitMQ, one that is malformed gives nothing.
func grant(u *auth.User, scopes []string, c claims) error {
	if len(scopes) > maxScopes {
		return fmt.Errorf("the token has %d scopes for this broker, and the limit is %d", len(scopes), maxScopes)
	}
	for _, text := range scopes {
		kind, rest, _ := strings.Cut(text, ":")
		switch right := auth.Right(kind); {
		case kind == "tag" && rest != "":
			u.Tags = append(u.Tags, rest)
		case right == auth.Configure || right == auth.Write || right == auth.Read:
			if scope, ok := parseScope(right, rest, c); ok {
				u.Token.Scopes = append(u.Token.Scopes, scope)
			}
		}
	}
	return nil
}

// parseScope reads VHOST/NAME or VHOST/NAME/KEY.
func parseScope(right auth.Right, text string, c claims) (s auth.Scope, ok bool) {
	parts := strings.Split(text, "/")
	if len(parts) != 2 && len(parts) != 3 {
		return s, false
	}
	vhost, okVHost := expand(parts[0], c, false)
	name, okName := expand(parts[1], c, false)
	s = auth.Scope{Right: right, VHost: vhost, Name: name}
	if len(parts) == 3 {
		if key, ok := expand(parts[2], c, true); ok {
			s.Key = &key
		}
	}
	return s, okVHost && okName
}

// expand replaces each {CLAIM}. Users choose some of their claims, so the value stands for
// itself alone: its star is no wildcard, and in a routing key none of a binding's either.
// As in RabbitMQ, a claim that is missing or no string stands for its own name.
func expand(pattern string, c claims, isKey bool) (w auth.Wildcard, ok bool) {
	var b strings.Builder
	for b.Len() <= maxScopeBytes {
		before, rest, found := strings.Cut(pattern, "{")
		b.WriteString(before)
		if !found {
			return auth.Wildcard(b.String()), b.Len() <= maxScopeBytes
		}
		name, after, closed := strings.Cut(rest, "}")
		if !closed || strings.ContainsAny(name, "{.*") {
			break
		}
		value, isText := as[string](c[name])
		switch {
		case name == "vhost":
			b.WriteString(auth.VHostVariable)
		case !isText:
			b.WriteString(url.QueryEscape(name))
		case isKey && slices.ContainsFunc(strings.Split(value, "."), func(word string) bool { return word == "*" || word == "#" }):
			return "", false
		default:
			b.WriteString(url.QueryEscape(value))
		}
		pattern = after
	}
	return "", false
}
