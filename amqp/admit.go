package amqp

import "github.com/settmq/settmq/internal/wire"

// admission is a connection's reservation in the next commit.
//
// Messages go to the core only under one, and the alarms are looked at after it
// is got. Looked at before, they would let in all who queued up for the disk
// meanwhile, however full it had become.
type admission struct {
	readBytes      int64 // of the frames being handled, which one reservation usually covers
	reserved, left int64
}

func (c *connection) reserve(bytes int64) {
	c.flushPublishes()
	c.env.Committer.Reserve(bytes)
	c.admission.reserved, c.admission.left = bytes, bytes
}

func (c *connection) unreserve() {
	if a := &c.admission; a.reserved > 0 {
		c.env.Committer.Release(a.reserved)
		a.reserved, a.left = 0, 0
	}
}

// admitsContent reports whether a frame of the message in may be acted on now.
func (c *connection) admitsContent(in *incoming, f wire.Frame) bool {
	a, bytes := &c.admission, int64(len(f.Payload))
	if f.Type == wire.FrameBody && in.received+len(f.Payload) == in.size {
		bytes = int64(in.size) // the earlier frames' reservations have ended
	}
	if bytes > a.left {
		if c.reserve(max(bytes, a.readBytes)); c.bodiesWait() {
			c.unreserve()
			return false
		}
	}
	a.left -= bytes
	return true
}

// admitsCommit reports whether the channel's transaction may be committed now.
func (c *connection) admitsCommit(ch *channel) bool {
	if ch.tx == nil || len(ch.tx.publications) == 0 {
		return true
	}
	if c.reserve(ch.tx.bytes); c.publishesWait() {
		c.unreserve()
		return false
	}
	return true
}

// publishesWait waits for the disk, then reports whether an alarm is raised.
func (c *connection) publishesWait() bool {
	c.env.Committer.Throttle()
	return c.server.config.Registry.Alarm() != ""
}

// bodiesWait is publishesWait for messages that are half received, which
// together can be more than the disk's margin. When nothing but memory is short
// they go on, since only a whole message can be paged out.
func (c *connection) bodiesWait() bool {
	if !c.publishesWait() {
		return false
	}
	alarms := c.server.config.Registry.Alarms()
	delete(alarms, "memory")
	return len(alarms) > 0
}
