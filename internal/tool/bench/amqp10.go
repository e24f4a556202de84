package bench

import (
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/settmq/settmq/internal/message"
	"github.com/settmq/settmq/internal/wire10"
)

// A connection of AMQP 1.0 has one session with one link, and each message is one frame.
// Topology is declared over AMQP 0-9-1 all the same.

const largestBody10 = frameMax / 2

func (w Workload) validate10() error {
	if w.AMQP10 && (w.Route != RouteDefault || w.Queues != 1 || w.BodySize > largestBody10 || w.ownHeader() != nil || w.Stream) {
		return fmt.Errorf("a workload of AMQP 1.0 has one plain queue, no exchange, and bodies of at most %d bytes", largestBody10)
	}
	return nil
}

func appendFrames10(out []byte, performatives ...wire10.Performative) []byte {
	for _, p := range performatives {
		out = wire10.AppendFrame(out, wire10.FrameAMQP, 0, p)
	}
	return out
}

// dial10 returns a connection whose link has been attached.
func (r *run) dial10(readBufferSize int, attach wire10.Attach) (*conn, error) {
	e := r.topology.endpoint
	c, err := e.connect(r.ctx, readBufferSize)
	if err != nil {
		return nil, err
	}
	c.amqp10 = true
	_ = c.socket.SetDeadline(time.Now().Add(c.patience)) // on a closed socket the write fails too
	defer func() { _ = c.socket.SetDeadline(time.Time{}) }()

	login := wire10.SASLInit{Mechanism: "PLAIN", Response: "\x00" + e.uri.Username + "\x00" + e.uri.Password}
	v, err := c.exchange10(wire10.SASLHeader, wire10.AppendFrame(nil, wire10.FrameSASL, 0, login), wire10.DescSASLOutcome)
	var outcome wire10.SASLOutcome
	if err == nil && (outcome.Decode(v) != nil || outcome.Code != wire10.SASLOK) {
		err = errors.New("the login was refused")
	}
	if err == nil {
		_, err = c.exchange10(wire10.ProtocolHeader, appendFrames10(nil,
			wire10.Open{ContainerID: "settmq bench", Hostname: "vhost:" + e.uri.Vhost, MaxFrameSize: frameMax},
			wire10.Begin{IncomingWindow: math.MaxInt32, OutgoingWindow: math.MaxInt32}, attach), wire10.DescAttach)
	}
	if err != nil {
		return nil, fmt.Errorf("handshake of AMQP 1.0: %w", err)
	}
	return c, nil
}

// exchange10 writes a header and frames, and reads the same header and up to the wanted frame.
func (c *conn) exchange10(header string, frames []byte, want wire10.Descriptor) (wire10.Value, error) {
	err := c.write(append([]byte(header), frames...))
	for err == nil && len(c.unread) < len(header) {
		err = c.fill()
	}
	if err == nil && string(c.unread[:len(header)]) != header {
		err = errors.New("the broker does not speak it")
	}
	if err == nil {
		c.unread = c.unread[len(header):]
	}
	for err == nil {
		var v wire10.Value
		v, _, err = c.next10()
		if v.Descriptor() == want {
			return v, err
		}
		if err == nil && v.IsNull() {
			err = c.fill()
		}
	}
	return wire10.Value{}, err
}

// next10 returns the next performative that is buffered, or null. One that ends anything is
// an error.
func (c *conn) next10() (v wire10.Value, payload []byte, err error) {
	for {
		f, n, err := wire10.ParseFrame(c.unread, frameMax)
		if n == 0 {
			return v, nil, err
		}
		c.unread = c.unread[n:]
		if len(f.Body) > 0 {
			if v, payload, err = wire10.Cut(f.Body); err == nil {
				err = ending10(v)
			}
			return v, payload, err
		}
	}
}

func ending10(v wire10.Value) error {
	switch d := v.Descriptor(); d {
	case wire10.DescDetach:
		var detach wire10.Detach
		if detach.Decode(v) == nil && detach.Error != nil {
			return fmt.Errorf("the broker detached the link: %w", detach.Error)
		}
		return errors.New("the broker detached the link")
	case wire10.DescEnd, wire10.DescClose:
		if cause := wire10.ErrorIn(v); cause != nil {
			return fmt.Errorf("the broker sent %v: %w", d, cause)
		}
		return errClosed
	}
	return nil
}

func (r *run) terminus(d wire10.Descriptor) wire10.Value {
	return wire10.Terminus{Address: message.Some("/queues/" + r.topology.queue(0))}.As(d)
}

func sendMode(settled bool) uint8 {
	if settled {
		return wire10.SendSettled
	}
	return wire10.SendUnsettled
}
