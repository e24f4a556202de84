package connection

import "github.com/settmq/settmq/internal/session"

// DeferredBytes is how much a blocked connection is read ahead.
const DeferredBytes = 1 << 20

// Block has the session wait for an alarm to clear, or for room on the disk, and then
// calls Protocol.Resume. Meanwhile the protocol either reads on and calls Defer for the
// frames that have to wait (see Session.Blocked), or stops at the first with Retry.
func (c *Conn) Block() {
	if c.Session.Blocked() {
		return
	}
	reason := c.Session.Block()
	if !c.traffic.blocked.Swap(true) {
		c.protocol.AnnounceBlocked(reason)
	}
}

// Wait implements session.Waiter. A connection that waits for a cluster's leader counts as blocked.
func (c *Conn) Wait(reason string) {
	switch {
	case !c.Session.IsOpen():
	case reason == "":
		c.announceUnblocked()
	case !c.traffic.blocked.Swap(true):
		c.protocol.AnnounceBlocked(reason)
	}
}

// Defer blocks, and keeps a copy of a whole frame, which Handle is given again afterwards.
func (c *Conn) Defer(frame []byte) {
	c.Block()
	c.deferred = append(c.deferred, frame...)
}

// Replay has Handle given whole frames before what is unread. It is for Protocol.Read.
func (c *Conn) Replay(frames []byte) { c.replay = frames }

func (c *Conn) deferredFull() bool { return len(c.deferred) >= DeferredBytes }

// resume tries again what is deferred, unless an alarm is still raised. Messages that
// had arrived whole go first, and the frames go back to the reader.
func (c *Conn) resume() {
	unblocked, alarmEnded := c.Session.Unblock()
	if !unblocked {
		return
	}
	c.replay, c.deferred = append(c.deferred, c.replay...), nil
	if alarmEnded {
		c.announceUnblocked()
	}
	c.protocol.Resume()
}

// announceUnblocked tells the client that nothing is deferred any more.
func (c *Conn) announceUnblocked() {
	if c.traffic.blocked.Load() && !c.Session.Blocked() {
		c.traffic.blocked.Store(false)
		c.protocol.AnnounceBlocked("")
		c.Post(session.EventTimeout)
	}
}
