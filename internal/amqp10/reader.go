package amqp10

import (
	"errors"

	"github.com/settmq/settmq/internal/session"
	"github.com/settmq/settmq/internal/wire10"
)

// errDefer says that a frame has changed nothing, and has to wait for the end of an alarm.
var errDefer = errors.New("publishers are blocked")

// Handle implements connection.Protocol. Transfers and dispositions gather into runs, each of
// which goes to the core in one call. It stops early if answers pile up unread, or memory
// has to be paid for or given back.
func (c *conn) Handle(input []byte) (used int, err error) {
	c.begun = 0
	for err == nil {
		f, n, parseErr := wire10.ParseFrame(input[used:], frameMax)
		if parseErr != nil {
			err = wire10.FramingError.Errorf("%v", parseErr)
			break
		}
		if n == 0 {
			c.begun = 2 * (len(input) - used) // the buffer grows with it
			break
		}
		unfinished := c.unfinished
		var answered bool
		answered, err = c.handleFrame(f, input[used:used+n])
		used += n
		if c.unfinished != unfinished || (answered && c.BackedUp()) {
			break
		}
	}
	c.flushRuns()
	c.inbound.Forget()
	return used, err
}

func (c *conn) flushRuns() {
	c.flushPublishes()
	c.flushSettles()
}

// handleFrame reports whether the frame was one that may have been answered.
func (c *conn) handleFrame(f wire10.Frame, raw []byte) (answered bool, err error) {
	switch {
	case f.Type != wire10.FrameAMQP:
		return false, wire10.FramingError.Errorf("unexpected frame of type %d", f.Type)
	case len(f.Body) == 0:
		return false, nil
	}
	v, payload, err := wire10.Cut(f.Body)
	if err != nil {
		return false, malformed(err)
	}
	kind := v.Descriptor()
	if kind != wire10.DescTransfer {
		c.flushPublishes()
	}
	if kind != wire10.DescDisposition {
		c.flushSettles()
	}
	if c.mustWait(f.Channel, kind) {
		c.deferFrame(f.Channel, raw)
		return false, nil
	}

	ch := c.last
	if ch == nil || ch.number != f.Channel {
		ch = c.channels[f.Channel]
		c.last = ch
	}
	switch {
	case kind == wire10.DescClose:
		return false, errPeerClosed
	case kind == wire10.DescBegin:
		return true, c.begin(f.Channel, v)
	case kind < wire10.DescAttach || kind > wire10.DescEnd:
		return false, wire10.IllegalState.Errorf("unexpected %v", kind)
	case ch == nil:
		return false, wire10.IllegalState.Errorf("%v on channel %d, which has no session", kind, f.Channel)
	}
	err = ch.handle(kind, v, payload)
	if err == nil {
		return kind != wire10.DescTransfer && kind != wire10.DescDisposition, nil
	}
	if failure, ok := errors.AsType[channelError](err); ok {
		c.flushRuns()
		ch.fail(failure.cause)
		return true, nil
	}
	if errors.Is(err, errDefer) || errors.Is(err, session.ErrNoRoom) {
		c.flushRuns()
		c.deferFrame(f.Channel, raw)
		return false, nil
	}
	return false, err
}
