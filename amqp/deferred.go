package amqp

import (
	"github.com/settmq/settmq/internal/session"
	"github.com/settmq/settmq/internal/wire"
)

// deferredBytes is how much a blocked connection is read ahead.
const deferredBytes = 1 << 20

// deferred is the frames that wait for an alarm to clear, or for room on the disk.
//
// A blocked connection is still read, so that its heartbeats are heard and its other
// channels can consume, purge and delete. What is deferred is publishes, whatever follows
// them on their channel, and every ack that comes later; see Session.Blocked.
type deferred struct {
	frames   []byte
	channels map[uint16]bool // with something deferred; nil when not blocked
	told     bool            // the client has had connection.blocked
}

func (h *deferred) full() bool { return len(h.frames) >= deferredBytes }

// block defers all that follows on a channel.
func (c *connection) block(channel uint16) {
	h := &c.deferred
	if !c.session.Blocked() {
		h.channels = map[uint16]bool{}
		c.traffic.blocked.Store(true)
		reason := c.session.Block()
		if c.login.blockedNotify && !h.told {
			c.send(0, &wire.ConnectionBlocked{Reason: reason})
		}
		h.told = true
	}
	h.channels[channel] = true
}

func (c *connection) deferFrame(channel uint16, raw []byte) {
	c.block(channel)
	c.deferred.frames = append(c.deferred.frames, raw...)
}

// deferIfBlocked defers a frame that must not overtake what is deferred already.
func (c *connection) deferIfBlocked(f wire.Frame, raw []byte) bool {
	if !c.session.Blocked() {
		return false
	}
	wait := c.deferred.channels[f.Channel] && f.Channel != 0
	if f.Type == wire.FrameMethod {
		switch wire.PeekMethodID(f.Payload) {
		case wire.IDConnectionClose, wire.IDBasicPublish, wire.IDBasicAck, wire.IDBasicNack, wire.IDBasicReject, wire.IDTxCommit:
			wait = true
		}
	}
	if wait {
		c.deferFrame(f.Channel, raw)
	}
	return wait
}

// resumeDeferred tries again what is deferred, unless an alarm is still raised. Messages that
// had arrived whole go first, and the frames go back to the reader.
func (c *connection) resumeDeferred() {
	h := &c.deferred
	unblocked, alarmEnded := c.session.Unblock()
	if !unblocked {
		return
	}
	c.replay, h.frames, h.channels = append(h.frames, c.replay...), nil, nil
	if alarmEnded {
		c.announceUnblocked()
	}
	c.flushPublishes()
}

// announceUnblocked tells the client that nothing is deferred any more.
func (c *connection) announceUnblocked() {
	if h := &c.deferred; h.told && !c.session.Blocked() {
		h.told = false
		c.traffic.blocked.Store(false)
		if c.login.blockedNotify {
			c.send(0, &wire.ConnectionUnblocked{})
		}
		c.Post(session.EventTimeout)
	}
}

// pay charges the connection for what it holds, and reports whether it may read on.
func (c *connection) pay() bool { return c.session.Pay(c.buffered()) }

func (c *connection) refund() { c.session.Refund(c.buffered()) }

func (c *connection) buffered() int { return len(c.deferred.frames) + len(c.replay) + c.in.bound() }
