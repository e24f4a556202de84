package amqp10

import "github.com/settmq/settmq/internal/wire10"

// During an alarm publishers have no credit, so they wait on their side, and the rest of
// their connection can consume and purge. Only a message that was on its way already blocks
// the connection. What is deferred then is transfers of messages, whatever follows them on
// their channel, and every disposition that comes later; see session.Session.Blocked.

// followAlarm takes publishers' credit away, or gives it back.
func (c *conn) followAlarm() {
	alarmed := c.Broker.Alarm() != ""
	if alarmed == c.alarmed {
		return
	}
	c.alarmed = alarmed
	for _, ch := range c.channels {
		for _, l := range ch.links {
			if l.in != nil && l.kind == toNode && !l.detached {
				l.giveCredit()
			}
		}
	}
}

// mustWait reports whether a frame would overtake what is deferred already.
func (c *conn) mustWait(channel uint16, kind wire10.Descriptor) bool {
	return c.Session.Blocked() && (c.deferring[channel] || kind == wire10.DescDisposition || kind == wire10.DescClose)
}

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

// Resume implements connection.Protocol.
func (c *conn) Resume() {
	c.deferring = nil
	c.flushPublishes()
}
