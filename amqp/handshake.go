package amqp

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/rs/zerolog"

	"github.com/settmq/settmq/internal/auth"
	"github.com/settmq/settmq/internal/field"
	"github.com/settmq/settmq/internal/reply"
	"github.com/settmq/settmq/internal/wire"
)

const (
	handshakeTimeout  = 10 * time.Second
	handshakeFrameMax = 8192

	channelMax       = 2047
	frameMin         = 4096
	frameMax         = 131072
	heartbeatSeconds = 60

	// announcedVersion is the RabbitMQ release whose behaviour clients may count on.
	announcedVersion = "4.2.0"
)

var errProtocolHeader = errors.New("the client does not speak AMQP 0-9-1")

// login is what the handshake settled.
type login struct {
	user, mechanism      string
	properties           field.Table
	channelMax, frameMax int
	heartbeat            time.Duration
	at                   time.Time

	// What the client says it understands.
	cancelNotify, blockedNotify bool
}

func (c *connection) handshake() error {
	if secure, ok := c.socket.(*tls.Conn); ok {
		if err := secure.Handshake(); err != nil {
			c.log(zerolog.WarnLevel).Err(err).Msg("TLS handshake failed")
			return err
		}
	}
	var certificate *x509.Certificate
	if state := c.tlsState(); state != nil && len(state.VerifiedChains) > 0 {
		certificate = state.VerifiedChains[0][0]
	}
	if err := c.readProtocolHeader(); err != nil {
		return err
	}
	user, err := c.authenticate(certificate)
	if err != nil {
		return err
	}
	if err := c.tune(); err != nil {
		return err
	}
	open, err := expect[*wire.ConnectionOpen](c)
	if err != nil {
		return err
	}
	session, err := c.server.config.Registry.Connect(user, open.VirtualHost, c)
	if err != nil {
		return during(open.ID(), err)
	}
	c.mu.Lock()
	c.session, c.login.at = session, time.Now()
	c.mu.Unlock()
	c.send(0, &wire.ConnectionOpenOk{})
	return nil
}

func (c *connection) readProtocolHeader() error {
	// The second is what early 0-9 clients send.
	accepted := []string{wire.ProtocolHeader, "AMQP\x01\x01\x00\x09"}
	for len(c.in.unread()) < len(wire.ProtocolHeader) {
		if err := c.fill(); err != nil {
			return errors.New(err.Error()) // it is too early to send a reason
		}
	}
	header := string(c.in.unread()[:len(wire.ProtocolHeader)])
	if c.in.consume(len(header)); !slices.Contains(accepted, header) {
		return fmt.Errorf("%w: it began with %q", errProtocolHeader, header)
	}
	return nil
}

// expect reads the next method of the handshake.
func expect[M wire.Method](c *connection) (want M, err error) {
	for {
		f, err := c.nextFrame(handshakeFrameMax)
		if err != nil {
			return want, err
		}
		if f.Type == wire.FrameHeartbeat && f.Channel == 0 {
			continue
		}
		if f.Type != wire.FrameMethod || f.Channel != 0 {
			return want, reply.UnexpectedFrame.Errorf("expected '%v' on channel 0", want.ID())
		}
		m, err := decodeMethod(f.Payload)
		if err != nil {
			return want, err
		}
		switch m := m.(type) {
		case M:
			return m, nil
		case *wire.ConnectionClose:
			return want, errPeerClosed
		default:
			return want, during(m.ID(), reply.CommandInvalid.Errorf("expected '%v'", want.ID()))
		}
	}
}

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
		for _, name := range []string{certificate.Subject.String(), certificate.Subject.CommonName} {
			if user := users.Get(name); user != nil {
				return name, user, nil
			}
		}
		return certificate.Subject.String(), nil, errors.New("no user has the certificate's subject or common name")
	}
	user, err := users.Login(name, password)
	return name, user, err
}

func isLoopback(addr net.Addr) bool {
	tcp, ok := addr.(*net.TCPAddr)
	return ok && tcp.IP.IsLoopback()
}

func (c *connection) tune() error {
	c.send(0, &wire.ConnectionTune{ChannelMax: channelMax, FrameMax: frameMax, Heartbeat: heartbeatSeconds})
	tune, err := expect[*wire.ConnectionTuneOk](c)
	if err != nil {
		return err
	}
	channels, frame := int(tune.ChannelMax), int(tune.FrameMax)
	if channels == 0 {
		channels = channelMax
	}
	if frame == 0 {
		frame = frameMax
	}
	switch {
	case channels > channelMax:
		err = reply.NotAllowed.Errorf("negotiated channel_max = %d is higher than the maximum allowed value (%d)", channels, channelMax)
	case frame > frameMax:
		err = reply.NotAllowed.Errorf("negotiated frame_max = %d is higher than the maximum allowed value (%d)", frame, frameMax)
	case frame < frameMin:
		err = reply.NotAllowed.Errorf("negotiated frame_max = %d is lower than the minimum allowed value (%d)", frame, frameMin)
	default:
		c.login.channelMax, c.login.frameMax = channels, frame
		c.login.heartbeat = time.Duration(tune.Heartbeat) * time.Second
	}
	return during(tune.ID(), err)
}

func (s *Server) properties() field.Table {
	var capabilities field.Table
	for _, name := range []string{
		"publisher_confirms", "exchange_exchange_bindings", "basic.nack", "consumer_cancel_notify", "connection.blocked",
		"consumer_priorities", "authentication_failure_close", "per_consumer_qos", "direct_reply_to",
	} {
		capabilities = append(capabilities, field.Field{Name: name, Value: field.Bool(true)})
	}
	settmq := "settmq " + s.config.Version
	return field.Table{
		{Name: "capabilities", Value: field.Nested(capabilities)},
		{Name: "cluster_name", Value: field.String(s.config.ClusterName())},
		{Name: "copyright", Value: field.String("Copyright (c) the settmq authors")},
		{Name: "information", Value: field.String("This is " + settmq + ", under the MIT licence. It is not affiliated with RabbitMQ.")},
		{Name: "platform", Value: field.String(settmq + " (" + runtime.Version() + ")")},
		{Name: "product", Value: field.String(s.config.Product)},
		{Name: "version", Value: field.String(announcedVersion)},
	}
}
