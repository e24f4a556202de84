package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode"

	"github.com/urfave/cli/v2"

	"github.com/settmq/settmq/broker"
)

const oauthPrefix, moreOAuthFlag = "oauth-", "oauth-more"

// oauthSetting is a flag without its prefix, and a key of an object in --oauth-more.
type oauthSetting struct {
	name, usage string
	isSwitch    bool
	set         func(value string) error
}

// oauthSettings returns those that fill o.
func oauthSettings(o *broker.OAuth) []oauthSetting {
	text := func(name string, into *string, usage string) oauthSetting {
		return oauthSetting{name, usage, false, func(value string) error {
			*into = value
			return nil
		}}
	}
	list := func(name string, into *[]string, usage string) oauthSetting {
		return oauthSetting{name, usage, false, func(value string) error {
			*into = strings.FieldsFunc(value, func(r rune) bool { return r == ',' || unicode.IsSpace(r) })
			return nil
		}}
	}
	pairs := func(name string, into *map[string]string, usage string) oauthSetting {
		return oauthSetting{name, usage, false, func(value string) (err error) {
			*into, err = parsePairs(value)
			return err
		}}
	}
	onOff := func(name string, into *bool, usage string) oauthSetting {
		return oauthSetting{name, usage, true, func(value string) error {
			*into = value == "true"
			if !*into && value != "false" {
				return errors.New("it must be true or false")
			}
			return nil
		}}
	}
	return []oauthSetting{
		text("audience", &o.Audience, "take access tokens whose aud has `NAME`"),
		text("issuer", &o.Issuer, "take them from the issuer at `URL`, and discover its keys"),
		text("discovery-url", &o.DiscoveryURL, "read the issuer's discovery document at `URL`"),
		text("jwks-url", &o.JWKSURL, "fetch the issuer's keys from `URL`"),
		pairs("keys", &o.KeyFiles, "check tokens with the keys in `ID=FILE,...`"),
		text("default-key", &o.DefaultKey, "check a token that names no key with the key `ID`"),
		list("algorithms", &o.Algorithms, "take only signatures by these `ALGORITHMS`, such as RS256,ES256"),
		text("ca", &o.CAFile, "trust the authorities in this PEM `FILE` for the issuer's HTTPS"),
		onOff("insecure", &o.Insecure, "take keys from a server with any certificate, or over plain HTTP"),
		onOff("any-audience", &o.AnyAudience, "do not check a token's aud"),
		onOff("any-issuer", &o.AnyIssuer, "do not check a token's iss"),
		onOff("optional-expiry", &o.OptionalExpiry, "take tokens that never expire"),
		text("scope-prefix", &o.ScopePrefix, "read the scopes that start with `TEXT`, or with none all (default: the audience and a dot)"),
		list("scope-claims", &o.ScopeClaims, "also read scopes from these `CLAIMS`, such as realm_access.roles"),
		{"scope-aliases", "let a role or scope stand for others, as in `ALIAS=SCOPE SCOPE,...`", false, func(value string) error {
			aliases, err := parsePairs(value)
			o.ScopeAliases = map[string][]string{}
			for alias, scopes := range aliases {
				o.ScopeAliases[alias] = strings.Fields(scopes)
			}
			return err
		}},
		text("resource-type", &o.ResourceType, "also read scopes from the authorization_details of this `TYPE`"),
		list("user-claims", &o.UserClaims, "name the user by the first of these `CLAIMS`, ahead of sub and client_id"),
		text("client-id", &o.ClientID, "let the console sign in at the issuer as the client `ID`"),
		text("client-secret", &o.ClientSecret, "that client's `SECRET`, if it has one"),
		list("client-scopes", &o.ClientScopes, "ask for these `SCOPES` when signing in (default: openid,profile)"),
		text("client-discovery-url", &o.ClientDiscoveryURL, "read a discovery document for signing in alone at `URL`"),
		text("label", &o.Label, "put `TEXT` on the console's button (default: the audience)"),
		text("authorization-url", &o.AuthorizationURL, "send a browser to `URL` to sign in"),
		text("token-url", &o.TokenURL, "trade its code for a token at `URL`"),
		text("end-session-url", &o.EndSessionURL, "send it to `URL` to sign out"),
		pairs("authorization-params", &o.AuthorizationParams, "add `NAME=VALUE,...` to the request that signs in"),
		pairs("token-params", &o.TokenParams, "add `NAME=VALUE,...` to the request that trades the code"),
	}
}

// parsePairs also takes a JSON object, for names and values that have commas or equals signs.
func parsePairs(text string) (map[string]string, error) {
	pairs := map[string]string{}
	if strings.HasPrefix(strings.TrimSpace(text), "{") {
		if json.Unmarshal([]byte(text), &pairs) != nil {
			return nil, errors.New("it starts with a brace, and is no JSON object of strings")
		}
		return pairs, nil
	}
	for _, pair := range splitList(text) {
		name, value, found := strings.Cut(pair, "=")
		name = strings.TrimSpace(name)
		if !found || name == "" {
			return nil, fmt.Errorf("%q is not NAME=VALUE", pair)
		}
		if _, twice := pairs[name]; twice {
			return nil, fmt.Errorf("%q is listed twice", name)
		}
		pairs[name] = strings.TrimSpace(value)
	}
	return pairs, nil
}

func oauthFlags(c *broker.Config) []cli.Flag {
	const category = "OAuth 2:"
	flags := []cli.Flag{
		textFlag(category, "auth-backends", "", nil, "check logins with these `BACKENDS`: internal, oauth2 or both (default: all that are set up)"),
		boolFlag(category, "http-tokens-only", &c.HTTPTokensOnly, "let no password open the API or the console"),
		textFlag(category, moreOAuthFlag, "", nil, "add audiences, as a `JSON` list of objects whose keys are these flags without oauth-"),
	}
	for _, s := range oauthSettings(new(broker.OAuth)) {
		if s.isSwitch {
			flags = append(flags, boolFlag(category, oauthPrefix+s.name, nil, s.usage))
		} else {
			flags = append(flags, textFlag(category, oauthPrefix+s.name, "", nil, s.usage))
		}
	}
	return flags
}

// completeOAuth fills in the resource servers: that of the flags, and those of --oauth-more.
func completeOAuth(ctx *cli.Context, c *broker.Config) error {
	if err := refuseEmpty(ctx, "auth-backends", "oauth-audience", "oauth-issuer", "oauth-algorithms", "oauth-scope-prefix"); err != nil {
		return err
	}
	c.AuthBackends = splitList(strings.ToLower(ctx.String("auth-backends")))
	first := map[string]string{}
	for _, s := range oauthSettings(new(broker.OAuth)) {
		if flag := oauthPrefix + s.name; s.isSwitch && ctx.Bool(flag) {
			first[s.name] = "true"
		} else if !s.isSwitch && ctx.String(flag) != "" {
			first[s.name] = ctx.String(flag)
		}
	}
	if len(first) > 0 {
		o, err := readOAuth(first)
		if err != nil {
			return fmt.Errorf("the setting %s%w", oauthPrefix, err)
		}
		c.OAuth = append(c.OAuth, o)
	}
	var more []map[string]string
	if text := ctx.String(moreOAuthFlag); text != "" && json.Unmarshal([]byte(text), &more) != nil {
		return fmt.Errorf(`the setting %s must be a JSON list of objects whose values are strings, such as [{"audience":"a","issuer":"https://HOST"}]`, moreOAuthFlag)
	}
	for _, values := range more {
		o, err := readOAuth(values)
		if err != nil {
			return fmt.Errorf("the setting %s, in its key %w", moreOAuthFlag, err)
		}
		c.OAuth = append(c.OAuth, o)
	}
	return nil
}

// readOAuth returns an error that starts with the name at fault.
func readOAuth(values map[string]string) (o broker.OAuth, err error) {
	known := oauthSettings(&o)
	for _, name := range slices.Sorted(maps.Keys(values)) {
		i := slices.IndexFunc(known, func(s oauthSetting) bool { return s.name == name })
		if i < 0 {
			return o, fmt.Errorf("%q: the keys are the flags without %s, such as audience", name, oauthPrefix)
		}
		if err := known[i].set(values[name]); err != nil {
			return o, fmt.Errorf("%s: %w", name, err)
		}
	}
	return o, nil
}
