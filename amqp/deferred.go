package amqp

import (
	"github.com/settmq/settmq/internal/wire"
)

// A blocked connection is still read, so that its heartbeats are heard and its other
// channels can consume, purge and delete. What is deferred is publishes, whatever follows
// them on their channel, and every ack that comes later; see Session.Blocked.

// block defers all that follows on a channel.
func (c *conn) block(channel uint16) {
	if !c.Session.Blocked() {
		c.deferring = map[uint16]bool{}
		c.Block()
	}
	c.deferring[channel] = true
}

func (c *conn) deferFrame(channel uint16, raw []byte) {
	c.block(channel)
	c.Defer(raw)
}

// deferIfBlocked defers a frame that must not overtake what is deferred already.
func (c *conn) deferIfBlocked(f wire.Frame, raw []byte) bool {
	if !c.Session.Blocked() {
		return false
	}
	wait := c.deferring[f.Channel] && f.Channel != 0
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

func (c *conn) Resume() {
	c.deferring = nil
	c.flushPublishes()
}

func (c *conn) AnnounceBlocked(reason string) {
	switch {
	case !c.login.blockedNotify:
	case reason == "":
		c.send(0, &wire.ConnectionUnblocked{})
	default:
		c.send(0, &wire.ConnectionBlocked{Reason: reason})
	}
}
