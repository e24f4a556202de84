package amqp

import (
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"

	"github.com/rs/zerolog"

	"github.com/settmq/settmq/internal/auth"
	"github.com/settmq/settmq/internal/field"
	"github.com/settmq/settmq/internal/reply"
	"github.com/settmq/settmq/internal/wire"
)

func (c *connection) authenticate(certificate *x509.Certificate) (*auth.User, error) {
	mechanisms := "ANONYMOUS PLAIN AMQPLAIN"
	if certificate != nil {
		mechanisms += " EXTERNAL"
	}
	c.send(0, &wire.ConnectionStart{
		VersionMinor: 9, ServerProperties: c.server.properties(), Mechanisms: mechanisms, Locales: "en_US",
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
	registry := c.server.config.Registry
	name, user, err := identify(registry.Users, start, certificate)
	if err == nil {
		err = registry.CheckOrigin(user, isLoopback(c.socket.RemoteAddr()))
	}
	registry.Logins.Count("amqp091", err)
	if err != nil {
		c.log(zerolog.WarnLevel).Str("user", name).Str("mechanism", start.Mechanism).Err(err).Msg("login refused")
		if !has("authentication_failure_close") {
			// Such clients know a bad login by the silence: amqp091-go returns
			// ErrCredentials, which programs compare with.
			return nil, err
		}
		return nil, reply.AccessRefused.Errorf(
			"Login was refused using authentication mechanism %s. For details see the broker logfile.", start.Mechanism)
	}

	c.login = login{
		user: user.Name, mechanism: start.Mechanism, properties: start.ClientProperties,
		cancelNotify: has("consumer_cancel_notify"), blockedNotify: has("connection.blocked"),
	}
	return user, nil
}

// identify returns the name that the client claims, and the user if it is right.
func identify(users *auth.Users, start *wire.ConnectionStartOk, certificate *x509.Certificate) (string, *auth.User, error) {
	name, password := auth.Guest, auth.Guest
	switch start.Mechanism {
	case "PLAIN":
		parts := strings.SplitN(start.Response, "\x00", 3)
		if len(parts) != 3 || (parts[0] != "" && parts[0] != parts[1]) {
			return "", nil, errors.New("malformed response")
		}
		name, password = parts[1], parts[2]
	case "AMQPLAIN":
		table, err := field.Decode([]byte(start.Response))
		if err != nil {
			return "", nil, fmt.Errorf("malformed response: %w", err)
		}
		login, _ := table.Get("LOGIN")
		secret, _ := table.Get("PASSWORD")
		name, _ = login.AsString()
		password, _ = secret.AsString()
	case "EXTERNAL":
		return users.LoginByCertificate(certificate)
	}
	user, err := users.Login(name, password)
	return name, user, err
}

func isLoopback(addr net.Addr) bool {
	tcp, ok := addr.(*net.TCPAddr)
	return ok && tcp.IP.IsLoopback()
}
