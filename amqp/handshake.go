package amqp

import (
	"cmp"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"time"

	"github.com/settmq/settmq/internal/field"
	"github.com/settmq/settmq/internal/reply"
	"github.com/settmq/settmq/internal/wire"
)

const (
	handshakeFrameMax = 8192

	channelMax       = 2047
	frameMin         = 4096
	frameMax         = 131072
	heartbeatSeconds = 60

	// announcedVersion is the RabbitMQ release whose behaviour clients may count on.
	announcedVersion = "4.2.0"
)

// The bounds of Tuning.FrameMax.
const (
	LeastFrameMax   = frameMin
	LargestFrameMax = frameMax
)

// Tuning is what a server proposes to its clients. A field that is 0 has RabbitMQ's default.
type Tuning struct {
	// Heartbeat is negative for none.
	Heartbeat            time.Duration
	ChannelMax, FrameMax int
}

func (t *Tuning) complete() {
	t.Heartbeat = max(cmp.Or(t.Heartbeat, heartbeatSeconds*time.Second), 0)
	t.ChannelMax, t.FrameMax = cmp.Or(t.ChannelMax, channelMax), cmp.Or(t.FrameMax, frameMax)
}

var errProtocolHeader = errors.New("the client does not speak AMQP 0-9-1")

// login is what the handshake settled.
type login struct {
	mechanism            string
	properties           field.Table
	channelMax, frameMax int
	heartbeat            time.Duration

	// What the client says it understands.
	cancelNotify, blockedNotify bool
}

func (c *conn) Handshake() error {
	if err := c.readProtocolHeader(); err != nil {
		return err
	}
	user, err := c.authenticate(c.Certificate())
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
	if err := c.Open(user, open.VirtualHost); err != nil {
		return during(open.ID(), err)
	}
	c.send(0, &wire.ConnectionOpenOk{})
	// RabbitMQ allows between two and three intervals of silence.
	c.StartHeartbeat(c.login.heartbeat/2, 5*c.login.heartbeat/2)
	return nil
}

// Headers returns what a client may begin with. The second is what early 0-9 clients send.
func Headers() []string { return []string{wire.ProtocolHeader, "AMQP\x01\x01\x00\x09"} }

func (c *conn) readProtocolHeader() error {
	for len(c.In.Unread()) < len(wire.ProtocolHeader) {
		if err := c.Fill(); err != nil {
			return errors.New(err.Error()) // it is too early to send a reason
		}
	}
	header := string(c.In.Unread()[:len(wire.ProtocolHeader)])
	c.In.Consume(len(header))
	if !slices.Contains(Headers(), header) {
		return fmt.Errorf("%w: it began with %q", errProtocolHeader, header)
	}
	return nil
}

// expect reads the next method of the handshake.
func expect[M wire.Method](c *conn) (want M, err error) {
	for {
		f, err := c.nextFrame(c.Broker.LoginBytes(handshakeFrameMax))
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

func (c *conn) tune() error {
	offer := &c.config.Tuning
	c.send(0, &wire.ConnectionTune{ChannelMax: uint16(offer.ChannelMax), FrameMax: uint32(offer.FrameMax), Heartbeat: uint16(offer.Heartbeat.Seconds())})
	tune, err := expect[*wire.ConnectionTuneOk](c)
	if err != nil {
		return err
	}
	channels, frame := int(tune.ChannelMax), int(tune.FrameMax)
	if channels == 0 {
		channels = offer.ChannelMax
	}
	if frame == 0 {
		frame = offer.FrameMax
	}
	switch {
	case channels > offer.ChannelMax:
		err = reply.NotAllowed.Errorf("negotiated channel_max = %d is higher than the maximum allowed value (%d)", channels, offer.ChannelMax)
	case frame > offer.FrameMax:
		err = reply.NotAllowed.Errorf("negotiated frame_max = %d is higher than the maximum allowed value (%d)", frame, offer.FrameMax)
	case frame < frameMin:
		err = reply.NotAllowed.Errorf("negotiated frame_max = %d is lower than the minimum allowed value (%d)", frame, frameMin)
	default:
		c.login.channelMax, c.login.frameMax = channels, frame
		c.login.heartbeat = time.Duration(tune.Heartbeat) * time.Second
	}
	return during(tune.ID(), err)
}

// Properties returns what clients are told about the broker.
func (c *Config) Properties() field.Table {
	var capabilities field.Table
	for _, name := range []string{
		"publisher_confirms", "exchange_exchange_bindings", "basic.nack", "consumer_cancel_notify", "connection.blocked",
		"consumer_priorities", "authentication_failure_close", "per_consumer_qos", "direct_reply_to",
	} {
		capabilities = append(capabilities, field.Field{Name: name, Value: field.Bool(true)})
	}
	settmq := "settmq " + c.Version
	return field.Table{
		{Name: "capabilities", Value: field.Nested(capabilities)},
		{Name: "cluster_name", Value: field.String(c.Broker.ClusterName())},
		{Name: "copyright", Value: field.String("Copyright (c) the settmq authors")},
		{Name: "information", Value: field.String("This is " + settmq + ", under the MIT licence. It is not affiliated with RabbitMQ.")},
		{Name: "platform", Value: field.String(settmq + " (" + runtime.Version() + ")")},
		{Name: "product", Value: field.String(c.Product)},
		{Name: "version", Value: field.String(announcedVersion)},
	}
}
