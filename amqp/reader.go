package amqp

import (
	"errors"

	"github.com/settmq/settmq/internal/reply"
	"github.com/settmq/settmq/internal/session"
	"github.com/settmq/settmq/internal/wire"
)

// Handle acts on the whole frames in buf, and returns how many bytes it
// used. Publishes and acks gather into runs, each of which goes to the core in
// one call. It stops early if answers pile up unread, or memory has to be waited for or
// given back.
func (c *conn) Handle(buf []byte) (used int, err error) {
	for err == nil {
		// As in RabbitMQ, the payload alone may be as large as frame_max.
		f, n, parseErr := wire.ParseFrame(buf[used:], c.login.frameMax)
		if parseErr != nil {
			err = frameError(parseErr)
		}
		if n == 0 {
			break
		}
		var answered bool
		answered, err = c.handleFrame(f, buf[used:used+n])
		if c.Retrying() {
			break
		}
		used += n
		if (answered && c.BackedUp()) || (f.Type == wire.FrameHeader && c.Session.HasLargeBodies() && !c.Pay()) {
			break
		}
		if f.Type == wire.FrameBody && c.Session.HasSurplus() {
			break
		}
	}
	c.flushRuns()
	return used, err
}

func frameError(err error) error { return reply.FrameError.Errorf("%v", err) }

func (c *conn) flushRuns() {
	c.flushPublishes()
	c.flushSettles()
}

// handleFrame reports whether the frame was one that may have been answered.
func (c *conn) handleFrame(f wire.Frame, raw []byte) (answered bool, err error) {
	if c.Session.Blocked() && c.deferIfBlocked(f, raw) {
		return false, nil
	}
	ch := c.last
	if ch == nil || ch.number != f.Channel {
		ch = c.channels[f.Channel]
		c.last = ch
	}
	if ch != nil && ch.incoming.expects != 0 {
		c.flushSettles() // earlier acks go first, and may close the channel
	}
	switch {
	case f.Type == wire.FrameHeartbeat && f.Channel == 0:
		return false, nil
	case f.Type == wire.FrameHeartbeat:
		return false, reply.UnexpectedFrame.Errorf("heartbeat on channel %d", f.Channel)
	case ch != nil && ch.incoming.expects != 0:
		return false, ch.handleContent(f)
	case f.Type != wire.FrameMethod && ch != nil && ch.closing:
		return false, nil
	case f.Type != wire.FrameMethod:
		return false, reply.UnexpectedFrame.Errorf("expected method frame, got non method frame instead")
	}

	id := wire.PeekMethodID(f.Payload)
	if ch != nil && !ch.closing {
		switch id {
		case wire.IDBasicPublish:
			if c.Broker.Alarm() == "" {
				return false, ch.beginPublish(f.Payload)
			}
			c.flushRuns()
			c.deferFrame(f.Channel, raw)
			return false, nil
		case wire.IDBasicAck, wire.IDBasicNack, wire.IDBasicReject:
			c.flushPublishes()
			if c.deferIfBlocked(f, raw) {
				return false, nil
			}
			return false, ch.gatherSettle(id, f.Payload)
		}
	}

	c.flushRuns()
	if c.deferIfBlocked(f, raw) {
		return false, nil
	}
	m, err := decodeMethod(f.Payload)
	switch {
	case err != nil:
	case f.Channel == 0:
		err = c.handleMethod(m)
	case ch == nil:
		err = c.openChannel(f.Channel, m)
	default:
		err = ch.handleMethod(m)
	}
	switch {
	case errors.Is(err, session.ErrNoRoom):
		c.deferFrame(f.Channel, raw)
		return false, nil
	case errors.Is(err, session.ErrNoMemory):
		c.Retry()
		return false, nil
	case ch != nil && m != nil && f.Channel != 0:
		return true, ch.check(id, err)
	}
	return true, err
}

func decodeMethod(payload []byte) (wire.Method, error) {
	m, err := wire.DecodeMethod(payload)
	if err != nil {
		return nil, malformed(wire.PeekMethodID(payload), err)
	}
	return m, nil
}

func malformed(id wire.MethodID, err error) error {
	switch {
	case errors.Is(err, wire.ErrNotUTF8):
		return reply.FrameError.Errorf("Malformed UTF-8 in shortstr")
	case errors.Is(err, wire.ErrUnknownMethod):
		return during(id, reply.CommandInvalid.Errorf("%v", err))
	}
	return during(id, reply.FrameError.Errorf("cannot decode: %v", err))
}

// handleMethod handles a method on channel 0.
func (c *conn) handleMethod(m wire.Method) error {
	switch m := m.(type) {
	case *wire.ConnectionClose:
		return errPeerClosed
	case *wire.ConnectionUpdateSecret:
		return c.updateSecret(m)
	}
	return during(m.ID(), reply.ChannelError.Errorf("unexpected method in connection state running"))
}

func (c *conn) openChannel(number uint16, m wire.Method) error {
	if _, ok := m.(*wire.ChannelOpen); !ok {
		return during(m.ID(), reply.ChannelError.Errorf("expected 'channel.open'"))
	}
	if n := len(c.channels); n >= c.login.channelMax {
		return reply.NotAllowed.Errorf("number of channels opened (%d) has reached the negotiated channel_max (%d)", n, c.login.channelMax)
	}
	opened, err := c.Session.OpenChannel(number)
	if err != nil {
		return during(m.ID(), err)
	}
	c.channels[number] = &channel{Channel: opened, conn: c, number: number}
	c.send(number, &wire.ChannelOpenOk{})
	return nil
}
