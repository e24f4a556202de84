package amqp

import (
	"cmp"
	"time"

	"github.com/settmq/settmq/internal/commit"
	"github.com/settmq/settmq/internal/wire"
)

const (
	// heldBytes is how much a blocked connection is read ahead.
	heldBytes = 1 << 20
	// roomRetry is how often a connection tries again that the disk had no room for,
	// though no alarm is raised.
	roomRetry = 100 * time.Millisecond
)

// held is what waits for an alarm to clear, or for room on the disk.
//
// A blocked connection is still read, so that its heartbeats are heard and its other
// channels can consume, purge and delete. What is held is publishes, whatever follows
// them on their channel, and every ack that comes later: a worker acknowledges its
// input after it has published the result, and the ack alone would lose the work.
type held struct {
	frames   []byte
	channels map[uint16]bool // with something held; nil when not blocked
	retry    *time.Timer
	told     bool // the client has had connection.blocked
}

func (h *held) blocked() bool { return h.channels != nil }

func (h *held) full() bool { return len(h.frames) >= heldBytes }

// block holds all that follows on a channel.
func (c *connection) block(channel uint16) {
	h := &c.held
	if !h.blocked() {
		h.channels = map[uint16]bool{}
		c.pulse.blocked.Store(true)
		alarm := c.server.config.Registry.Alarm()
		if alarm == "" {
			h.retry = time.AfterFunc(roomRetry, func() { c.post(eventRoom) })
		}
		if c.login.blockedNotify && !h.told {
			c.send(0, &wire.ConnectionBlocked{Reason: cmp.Or(alarm, commit.ErrNoRoom.Error())})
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
	if !c.held.blocked() {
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
	if !h.blocked() || c.server.config.Registry.Alarm() != "" {
		return
	}
	c.replay, h.frames, h.channels = append(h.frames, c.replay...), nil, nil
	if h.retry == nil { // an alarm has ended; a mere retry may well fail again
		c.announceUnblocked()
	}
	h.stopRetry()
	c.flushPublishes()
}

// announceUnblocked tells the client that nothing is held any more.
func (c *connection) announceUnblocked() {
	if h := &c.held; h.told && !h.blocked() {
		h.told = false
		c.pulse.blocked.Store(false)
		if c.login.blockedNotify {
			c.send(0, &wire.ConnectionUnblocked{})
		}
		c.post(eventTimeout)
	}
}

func (h *held) stopRetry() {
	if h.retry != nil {
		h.retry.Stop()
		h.retry = nil
	}
}
