package amqp

import (
	"errors"

	"github.com/settmq/settmq/internal/reply"
	"github.com/settmq/settmq/internal/wire"
)

// readLoop acts on frames until the connection has to end, and returns why.
func (c *connection) readLoop() error {
	for {
		n, err := c.handleFrames(c.in.unread())
		c.in.consume(n)
		for err == nil && (c.held.full() || c.backedUp()) {
			err = c.pause()
		}
		// Frames can be left over from before a pause.
		if rest := c.in.unread(); err == nil && (n == 0 || len(rest) < wire.FrameSize(rest)) {
			err = c.fill()
		}
		if err != nil {
			return err
		}
	}
}

// handleFrames acts on the whole frames in buf, and returns how many bytes it
// used. Publishes and acks gather into runs, each of which goes to the core in
// one call. It stops early if answers pile up unread.
func (c *connection) handleFrames(buf []byte) (used int, err error) {
	c.admission.readBytes = int64(len(buf))
	for err == nil {
		// As in RabbitMQ, the payload alone may be as large as frame_max.
		f, n, parseErr := wire.ParseFrame(buf[used:], c.login.frameMax)
		if parseErr != nil {
			err = frameError(parseErr)
		}
		if n == 0 {
			break
		}
		raw := buf[used : used+n]
		used += n
		if c.held.channels != nil && c.hold(f, raw) {
			continue
		}
		var answered bool
		if answered, err = c.handleFrame(f, raw); answered && !c.held.replaying && c.backedUp() {
			break
		}
	}
	c.flushRuns()
	return used, err
}

func frameError(err error) error { return reply.FrameError.Errorf("%v", err) }

func (c *connection) flushRuns() {
	c.flushPublishes()
	c.flushSettles()
}

// handleFrame reports whether the frame was one that may have been answered.
func (c *connection) handleFrame(f wire.Frame, raw []byte) (answered bool, err error) {
	ch := c.last
	if ch == nil || ch.number != f.Channel {
		ch = c.channels[f.Channel]
		c.last = ch
	}
	if ch != nil && ch.incoming.expects != 0 {
		// Earlier acks go first, and not under the message's reservation: they may
		// take many commits, or close the channel.
		c.flushSettles()
	}
	switch {
	case f.Type == wire.FrameHeartbeat && f.Channel == 0:
		return false, nil
	case f.Type == wire.FrameHeartbeat:
		return false, reply.UnexpectedFrame.Errorf("heartbeat on channel %d", f.Channel)
	case ch != nil && ch.incoming.expects != 0 && (c.held.channels == nil || !c.held.channels[f.Channel]):
		if !c.admitsContent(&ch.incoming, f) {
			c.held.midMessage = true
			c.startHolding(f.Channel, raw)
			return false, nil
		}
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
			if c.publishesWait() {
				c.startHolding(f.Channel, raw)
				return false, nil
			}
			return false, ch.beginPublish(f.Payload)
		case wire.IDBasicAck, wire.IDBasicNack, wire.IDBasicReject:
			return false, ch.gatherSettle(id, f.Payload)
		}
	}

	c.flushRuns()
	if id == wire.IDTxCommit && ch != nil && !ch.closing && !c.admitsCommit(ch) {
		c.startHolding(f.Channel, raw)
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
		err = ch.check(id, ch.handleMethod(m))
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
func (c *connection) handleMethod(m wire.Method) error {
	switch m.(type) {
	case *wire.ConnectionClose:
		return errPeerClosed
	case *wire.ConnectionUpdateSecret:
		// A password does not expire, so as in RabbitMQ there is nothing to renew.
		c.send(0, &wire.ConnectionUpdateSecretOk{})
		return nil
	}
	return during(m.ID(), reply.ChannelError.Errorf("unexpected method in connection state running"))
}

func (c *connection) openChannel(number uint16, m wire.Method) error {
	if _, ok := m.(*wire.ChannelOpen); !ok {
		return during(m.ID(), reply.ChannelError.Errorf("expected 'channel.open'"))
	}
	if n := len(c.channels); n >= c.login.channelMax {
		return reply.NotAllowed.Errorf("number of channels opened (%d) has reached the negotiated channel_max (%d)", n, c.login.channelMax)
	}
	err := c.session.AdmitChannel(func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.channels[number] = &channel{connection: c, number: number, limiter: c.outbox.NewLimiter()}
		c.channels[number].counts.serial = c.retired.count
	})
	if err != nil {
		return during(m.ID(), err)
	}
	c.send(number, &wire.ChannelOpenOk{})
	return nil
}
