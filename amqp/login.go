package amqp

import (
	"crypto/x509"
	"fmt"
	"slices"
	"strings"

	"github.com/rs/zerolog"

	"github.com/settmq/settmq/internal/auth"
	"github.com/settmq/settmq/internal/field"
	"github.com/settmq/settmq/internal/reply"
	"github.com/settmq/settmq/internal/session"
	"github.com/settmq/settmq/internal/wire"
)

func (c *conn) authenticate(certificate *x509.Certificate) (*auth.User, error) {
	mechanisms := strings.Join(slices.DeleteFunc(session.Mechanisms(), func(m string) bool {
		return !c.config.Broker.Offers(m) || (m == "EXTERNAL" && certificate == nil)
	}), " ")
	c.send(0, &wire.ConnectionStart{
		VersionMinor: 9, ServerProperties: c.config.Properties(), Mechanisms: mechanisms, Locales: "en_US",
	})
	start, err := expect[*wire.ConnectionStartOk](c)
	if err != nil {
		return nil, err
	}
	if !slices.Contains(strings.Fields(mechanisms), start.Mechanism) {
		return nil, during(start.ID(), reply.CommandInvalid.Errorf("unknown authentication mechanism '%s'", start.Mechanism))
	}

	v, _ := start.ClientProperties.Get("capabilities")
	capabilities, _ := v.AsTable()
	has := func(name string) bool {
		v, _ := capabilities.Get(name)
		return v.Equal(field.Bool(true))
	}
	name, user, err := c.logIn(start, certificate)
	if err != nil {
		c.Log(zerolog.WarnLevel).Str("user", name).Str("mechanism", start.Mechanism).Err(err).Msg("login refused")
		if !has("authentication_failure_close") {
			// Such clients know a bad login by the silence: amqp091-go returns
			// ErrCredentials, which programs compare with.
			return nil, err
		}
		return nil, reply.AccessRefused.Errorf(
			"Login was refused using authentication mechanism %s. For details see the broker logfile.", start.Mechanism)
	}

	c.login = login{
		mechanism: start.Mechanism, properties: start.ClientProperties,
		cancelNotify: has("consumer_cancel_notify"), blockedNotify: has("connection.blocked"),
	}
	return user, nil
}

// logIn returns the name that the client goes by, and the user if it may come in.
func (c *conn) logIn(start *wire.ConnectionStartOk, certificate *x509.Certificate) (string, *auth.User, error) {
	credentials, err := readCredentials(start, certificate)
	credentials.Protocol = "amqp091"
	if err != nil {
		c.Broker.Logins.Count(credentials.Protocol, err)
		return "", nil, err
	}
	return c.Login(credentials)
}

func readCredentials(start *wire.ConnectionStartOk, certificate *x509.Certificate) (c session.Credentials, err error) {
	switch start.Mechanism {
	case "ANONYMOUS":
		c.User, c.Password = auth.Guest, auth.Guest
	case "PLAIN":
		c.User, c.Password, err = auth.ParsePlain(start.Response)
	case "AMQPLAIN":
		table, err := field.Decode([]byte(start.Response))
		if err != nil {
			return c, fmt.Errorf("malformed response: %w", err)
		}
		login, _ := table.Get("LOGIN")
		secret, _ := table.Get("PASSWORD")
		c.User, _ = login.AsString()
		c.Password, _ = secret.AsString()
	case "EXTERNAL":
		c.Certificate = certificate
	}
	return c, err
}

func (c *conn) updateSecret(m *wire.ConnectionUpdateSecret) error {
	if err := c.Session.Renew(m.NewSecret); err != nil {
		c.Log(zerolog.WarnLevel).Err(err).Msg("new token refused")
		return during(m.ID(), reply.NotAllowed.Errorf("New secret was refused by one of the backends"))
	}
	c.send(0, &wire.ConnectionUpdateSecretOk{})
	return nil
}
