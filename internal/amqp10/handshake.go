package amqp10

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/rs/zerolog"

	"github.com/settmq/settmq/internal/amqp10/convert"
	"github.com/settmq/settmq/internal/auth"
	"github.com/settmq/settmq/internal/field"
	"github.com/settmq/settmq/internal/session"
	"github.com/settmq/settmq/internal/wire10"
)

const (
	handshakeFrameMax = 8192
	frameMax          = 128 << 10
	channelMax        = 2047

	// idleTimeout is how long a client may be silent. As the specification advises, it is
	// told half of that.
	idleTimeout = time.Minute
	// minIdleTimeout is the least that a client may ask of the broker.
	minIdleTimeout = 100 * time.Millisecond
)

// errRefused ends a handshake whose client has been told all that it can be.
var errRefused = errors.New("connection refused")

// login is what the handshake settled.
type login struct {
	mechanism   string
	containerID string
	properties  field.Table
	channelMax  uint16
	frameMax    int  // of what the broker sends
	opened      bool // the broker has sent its open
}

// Handshake implements connection.Protocol.
func (c *conn) Handshake() error {
	if err := c.exchangeHeaders(wire10.SASLHeader); err != nil {
		return err
	}
	user, err := c.authenticate()
	if err != nil {
		return err
	}
	if err := c.exchangeHeaders(wire10.ProtocolHeader); err != nil {
		return err
	}
	v, err := c.expect(wire10.FrameAMQP, wire10.DescOpen)
	if err == nil {
		err = c.open(user, v)
	}
	// A refusal is a close, which has to follow an open too.
	c.send(0, c.ownOpen())
	c.Mu.Lock()
	defer c.Mu.Unlock()
	c.login.opened = true
	return err
}

func (c *conn) exchangeHeaders(want string) error {
	for len(c.In.Unread()) < len(want) {
		if err := c.Fill(); err != nil {
			return err
		}
	}
	header := string(c.In.Unread()[:len(want)])
	c.In.Consume(len(want))
	c.Mu.Lock()
	c.Out.Frames = append(c.Out.Ready(), want...)
	c.Mu.Unlock()
	c.WakeWriter()
	if header != want {
		return fmt.Errorf("%w: the client sent the header %q, and not %q, which is for AMQP 1.0 with SASL", errRefused, header, want)
	}
	return nil
}

// expect waits for a frame of the handshake. Its value is valid until the next read.
func (c *conn) expect(typ uint8, want wire10.Descriptor) (wire10.Value, error) {
	for {
		f, n, err := wire10.ParseFrame(c.In.Unread(), c.Broker.LoginBytes(handshakeFrameMax))
		if err != nil {
			return wire10.Value{}, wire10.FramingError.Errorf("%v", err)
		}
		c.In.Consume(n)
		if len(f.Body) > 0 {
			v, _, err := wire10.Cut(f.Body)
			if err != nil || f.Type != typ || v.Descriptor() != want || v.Check() != nil {
				return v, wire10.DecodeError.Errorf("expected a well-formed %v", want)
			}
			return v, nil
		}
		if n == 0 {
			if err := c.Fill(); err != nil {
				return wire10.Value{}, err
			}
		}
	}
}

func (c *conn) sendSASL(p wire10.Performative) {
	c.Mu.Lock()
	c.Out.Frames = wire10.AppendFrame(c.Out.Ready(), wire10.FrameSASL, 0, p)
	c.Mu.Unlock()
	c.WakeWriter()
}

func (c *conn) authenticate() (*auth.User, error) {
	// Some clients take the first that they can, so one with a password has to find PLAIN first.
	mechanisms := []string{"PLAIN", "ANONYMOUS"}
	if c.Certificate() != nil {
		mechanisms = []string{"PLAIN", "EXTERNAL", "ANONYMOUS"}
	}
	mechanisms = slices.DeleteFunc(mechanisms, func(m string) bool { return !c.Broker.Offers(m) })
	c.sendSASL(wire10.SASLMechanisms{Mechanisms: wire10.Symbols(mechanisms...)})
	choice, err := c.readChoice()
	if err != nil {
		return nil, err
	}
	name, user, err := c.logIn(choice, mechanisms)
	if err != nil {
		c.Log(zerolog.WarnLevel).Str("user", name).Str("mechanism", choice.Mechanism).Err(err).Msg("login refused")
		c.sendSASL(wire10.SASLOutcome{Code: wire10.SASLRefused})
		return nil, errLoginRefused
	}
	c.login.mechanism = choice.Mechanism
	c.sendSASL(wire10.SASLOutcome{Code: wire10.SASLOK})
	return user, nil
}

var errLoginRefused = errors.New("login refused")

func (c *conn) readChoice() (choice wire10.SASLInit, err error) {
	v, err := c.expect(wire10.FrameSASL, wire10.DescSASLInit)
	if err == nil {
		err = choice.Decode(v)
	}
	if err != nil || choice.Mechanism != "PLAIN" || choice.Response != "" {
		return choice, err
	}
	c.sendSASL(wire10.SASLChallenge{})
	var response wire10.SASLResponse
	if v, err = c.expect(wire10.FrameSASL, wire10.DescSASLResponse); err == nil {
		err = response.Decode(v)
	}
	choice.Response = response.Response
	return choice, err
}

// logIn returns the name that the client goes by, and the user if it may come in.
func (c *conn) logIn(choice wire10.SASLInit, offered []string) (name string, user *auth.User, err error) {
	credentials := session.Credentials{Protocol: "amqp10", User: auth.Guest, Password: auth.Guest}
	switch {
	case !slices.Contains(offered, choice.Mechanism):
		err = errors.New("the mechanism is not offered")
	case choice.Mechanism == "EXTERNAL":
		credentials.Certificate = c.Certificate()
	case choice.Mechanism == "PLAIN":
		credentials.User, credentials.Password, err = auth.ParsePlain(choice.Response)
	}
	if err != nil {
		c.Broker.Logins.Count(credentials.Protocol, err)
		return "", nil, err
	}
	return c.Login(credentials)
}

func (c *conn) open(user *auth.User, v wire10.Value) error {
	var open wire10.Open
	if err := open.Decode(v); err != nil {
		return malformed(err)
	}
	idle := time.Duration(open.IdleTimeout) * time.Millisecond
	switch {
	case open.MaxFrameSize < wire10.MinMaxFrameSize:
		return wire10.FrameSizeTooSmall.Errorf("max_frame_size (%d) < minimum maximum frame size (%d)", open.MaxFrameSize, wire10.MinMaxFrameSize)
	case idle > 0 && idle < minIdleTimeout:
		return wire10.NotAllowed.Errorf("idle-time-out (%d ms) < minimum idle-time-out (%d ms)", open.IdleTimeout, minIdleTimeout.Milliseconds())
	}
	properties, err := convert.Table(open.Properties)
	if err != nil {
		return malformed(err)
	}
	l := &c.login
	l.channelMax, l.frameMax, l.properties = min(open.ChannelMax, channelMax), int(min(open.MaxFrameSize, frameMax)), properties
	l.containerID = open.ContainerID
	vhost, named := strings.CutPrefix(open.Hostname, "vhost:")
	if !named {
		vhost = c.config.DefaultVHost
	}
	if err := c.Open(user, vhost); err != nil {
		return err
	}
	c.alarmed = c.Broker.Alarm() != ""
	c.StartHeartbeat(idle/2, idleTimeout)
	return nil
}

func (c *conn) ownOpen() wire10.Open {
	name := c.Broker.ClusterName()
	b, mark := wire10.Start(nil)
	b = wire10.AppendString(wire10.AppendSymbol(b, "node"), name)
	for _, f := range c.config.Properties() {
		if text, ok := f.Value.AsString(); ok {
			b = wire10.AppendString(wire10.AppendSymbol(b, f.Name), text)
		}
	}
	return wire10.Open{
		ContainerID: name, MaxFrameSize: frameMax, ChannelMax: c.login.channelMax, IdleTimeout: uint32(idleTimeout.Milliseconds() / 2),
		Offered: wire10.Symbols("LINK_PAIR_V1_0", "ANONYMOUS-RELAY"), Properties: wire10.Encoded(wire10.EndMap(b, mark)),
	}
}
