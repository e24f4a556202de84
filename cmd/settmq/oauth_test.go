//go:build unix

package main

import (
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/settmq/settmq/internal/oauth/oauthtest"
)

func TestTokensLogInByFlagsAndByRabbitMQsKeys(t *testing.T) {
	t.Parallel()
	issuer := oauthtest.New(t)
	dir := rabbitDir(t, "rabbitmq.conf", strings.Join([]string{
		"auth_backends.1 = oauth2", "auth_oauth2.resource_server_id = first", "auth_oauth2.resource_servers.1.id = rabbitmq",
		"auth_oauth2.issuer = " + issuer.URL, "auth_oauth2.additional_scopes_key = roles", "auth_oauth2.scope_aliases.reader = rabbitmq.read:*/*",
		"management.oauth_enabled = true", "management.oauth_client_id = console", "management.oauth_client_secret = s3cret",
	}, "\n"))
	for _, settings := range [][]string{
		{"--oauth-audience", "rabbitmq", "--oauth-issuer", issuer.URL, "--oauth-scope-claims", "a, roles", "--oauth-scope-aliases", "a=b,reader=c rabbitmq.read:*/*"},
		{"--rabbitmq-dir", dir},
	} {
		c := spawn(t, append([]string{"serve", "--in-memory"}, settings...)...)
		token := issuer.Token(oauthtest.Claims{"roles": []string{"reader"}})
		conn, err := amqp.DialConfig(c.url("amqp"), amqp.Config{SASL: []amqp.Authentication{&amqp.PlainAuth{Password: token}}})
		c.must(err)
		c.must(conn.Close())
	}
	api := spawn(t, "serve", "--in-memory", "--oauth-audience", "rabbitmq", "--oauth-issuer", issuer.URL).url("http")
	spawn(t, "list", "users", "--url", api, "--password", issuer.Token(oauthtest.Claims{"scope": "rabbitmq.tag:management"})).failsWith("the token's user may not")

	c := spawn(t, "config", "check", "--in-memory", "--rabbitmq-dir", dir)
	c.await(&c.stdout, "is sound")
	if strings.Contains(c.stdout.String(), "s3cret") {
		t.Errorf("the secret is shown:\n%s", &c.stdout)
	}
}

func TestBadSettingsForOAuthAreNamed(t *testing.T) {
	t.Parallel()
	for reason, settings := range map[string]string{
		"set oauth-audience":       "--oauth-jwks-url https://issuer.invalid",
		"is not set up":            "--auth-backends oauth2",
		`no backend "ldap"`:        "--auth-backends LDAP",
		"leaves out oauth2":        "--auth-backends internal --oauth-audience a --oauth-issuer https://issuer.invalid",
		`oauth-keys: "key.pem" is`: "--oauth-audience a --oauth-keys key.pem",
		`in its key "aud"`:         `--oauth-more [{"aud":"a"}]`,
	} {
		// A check fetches nothing.
		spawn(t, append([]string{"config", "check", "--in-memory"}, strings.Fields(settings)...)...).failsWith(reason)
	}
}
