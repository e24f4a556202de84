package rabbitconf

import (
	"strings"
	"testing"
)

// Nothing is fetched from the addresses here.
func TestOAuthKeys(t *testing.T) {
	with := func(lines ...string) setUp {
		return conf(append([]string{"auth_backends.1 = rabbit_auth_backend_oauth2", "auth_oauth2.resource_server_id = mq"}, lines...)...)
	}
	const issuer = "auth_oauth2.issuer = https://a.invalid/"
	for _, c := range []struct {
		setUp
		want string
	}{
		{conf("auth_oauth2.resource_server_id = mq"), "note:auth_oauth2.resource_server_id"},
		{conf("management.disable_basic_auth = true"), "http-addr=:15672 refused:management.disable_basic_auth"},
		{conf("auth_backends.1 = oauth2"), "backends=oauth2 refused:auth_backends.1"},
		{conf("auth_backends.1.authn = internal", "auth_backends.1.authz = oauth2"), "refused:auth_backends.1.authz"},
		{with("auth_backends.2 = internal", "http_dispatch.auth_backends.1 = oauth2"), "backends=internal,oauth2 http-tokens-only=true audience=mq"},
		{with("auth_backends.2 = internal", "http_dispatch.auth_backends.1 = internal"), "backends=internal,oauth2 audience=mq refused:http_dispatch.auth_backends.1"},
		{with("management.disable_basic_auth = true"), "backends=oauth2 http-tokens-only=true audience=mq"},
		{with("auth_oauth2.verify_aud = false", "auth_oauth2.scope_prefix = ''"), "backends=oauth2 any-audience=true audience=mq scope-prefix=none"},
		{with("auth_oauth2.algorithm.1 = RS256"), "backends=oauth2 audience=mq refused:auth_oauth2.algorithm.1"},
		{
			with("auth_oauth2.https.crl_check = true", "auth_oauth2.https.depth = 2", "auth_oauth2.https.peer_verification = verify_none"),
			"backends=oauth2 audience=mq insecure=true note:auth_oauth2.https.depth refused:auth_oauth2.https.crl_check",
		},
		{
			with(`auth_oauth2.signing_keys.a\.1 = /k`, "auth_oauth2.default_key = a.1", "auth_oauth2.algorithms.10 = ES256", "auth_oauth2.algorithms.2 = RS256"),
			`backends=oauth2 algorithms=RS256,ES256 audience=mq default-key=a.1 keys={"a.1":"/k"}`,
		},
		{
			with("auth_oauth2.scope_aliases.admin = a b", "auth_oauth2.scope_aliases.1.alias = api://x,y", "auth_oauth2.scope_aliases.1.scope = c"),
			`backends=oauth2 audience=mq scope-aliases={"admin":"a b","api://x,y":"c"}`,
		},
		{
			with(issuer, "auth_oauth2.discovery_endpoint_params.appid = 7"),
			"backends=oauth2 audience=mq discovery-url=https://a.invalid/.well-known/openid-configuration?appid=7 issuer=https://a.invalid/",
		},
		{with("management.oauth_client_id = c"), "backends=oauth2 audience=mq note:management.oauth_client_id"},
		{
			with("management.oauth_enabled = true", "management.oauth_client_id = c", "management.oauth_provider_url = https://b.invalid",
				"management.oauth_authorization_endpoint_params.audience = mq", "management.oauth_resource_servers.1.id = mq", "management.oauth_resource_servers.1.label = Us"),
			`backends=oauth2 audience=mq authorization-params={"audience":"mq"} client-discovery-url=https://b.invalid/.well-known/openid-configuration client-id=c label=Us`,
		},
		{
			with(issuer, "auth_oauth2.additional_scopes_key = roles", "auth_oauth2.resource_servers.1.id = two", "auth_oauth2.resource_servers.1.oauth_provider_id = b",
				"auth_oauth2.oauth_providers.b.jwks_uri = https://b.invalid"),
			`backends=oauth2 audience=mq issuer=https://a.invalid/ more=[{"any-issuer":"true","audience":"two","jwks-url":"https://b.invalid",` +
				`"optional-expiry":"true","scope-claims":"roles"}] scope-claims=roles`,
		},
		{with("auth_oauth2.default_oauth_provider = b"), "backends=oauth2 audience=mq refused:auth_oauth2.default_oauth_provider"},
	} {
		r, err := c.load(t)
		if err != nil {
			t.Fatal(err)
		}
		brief := strings.NewReplacer(" oauth-any-issuer=true", "", " oauth-optional-expiry=true", "", " http-addr=:15672", "", "auth-backends", "backends", "oauth-", "")
		if got := brief.Replace(outcome(r)); got != c.want {
			t.Errorf("%s\n got %s\nwant %s", c.setUp["rabbitmq.conf"], got, c.want)
		}
	}
}
