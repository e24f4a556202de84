package amqp

import (
	"github.com/settmq/settmq/internal/session"
	"github.com/settmq/settmq/internal/wire"
)

// heldBytes is how much a blocked connection is read ahead.
const heldBytes = 1 << 20

// held is what waits for an alarm to clear, or for room on the disk.
//
// A blocked connection is still read, so that its heartbeats are heard and its other
// channels can consume, purge and delete. What is held is publishes, whatever follows
// them on their channel, and every ack that comes later; see Session.Blocked.
type held struct {
	frames   []byte
	channels map[uint16]bool // with something held; nil when not blocked
	told     bool            // the client has had connection.blocked
}

func (h *held) full() bool { return len(h.frames) >= heldBytes }

// block holds all that follows on a channel.
func (c *connection) block(channel uint16) {
	h := &c.held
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

func (c *connection) holdFrame(channel uint16, raw []byte) {
	c.block(channel)
	c.held.frames = append(c.held.frames, raw...)
}

// hold holds a frame that must not overtake what is held already.
func (c *connection) hold(f wire.Frame, raw []byte) bool {
	if !c.session.Blocked() {
		return false
	}
	wait := c.held.channels[f.Channel] && f.Channel != 0
	if f.Type == wire.FrameMethod {
		switch wire.PeekMethodID(f.Payload) {
		case wire.IDConnectionClose, wire.IDBasicPublish, wire.IDBasicAck, wire.IDBasicNack, wire.IDBasicReject, wire.IDTxCommit:
			wait = true
		}
	}
	if wait {
		c.holdFrame(f.Channel, raw)
	}
	return wait
}

// releaseHeld tries again what is held, unless an alarm is still raised. Messages that
// had arrived whole go first, and the frames go back to the reader.
func (c *connection) releaseHeld() {
	h := &c.held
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

// announceUnblocked tells the client that nothing is held any more.
func (c *connection) announceUnblocked() {
	if h := &c.held; h.told && !c.session.Blocked() {
		h.told = false
		c.traffic.blocked.Store(false)
		if c.login.blockedNotify {
			c.send(0, &wire.ConnectionUnblocked{})
		}
		c.Post(session.EventTimeout)
	}
}

// pay charges the connection for what it holds, and reports whether it may read on.
func (c *connection) pay() bool { return c.session.Pay(len(c.held.frames) + len(c.replay)) }

func (c *connection) refund() { c.session.Refund(len(c.held.frames) + len(c.replay)) }
