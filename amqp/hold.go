package amqp

import "github.com/settmq/settmq/internal/wire"

// heldBytes is how much a blocked connection is read ahead.
const heldBytes = 1 << 20

// held is the frames that wait for an alarm to clear.
//
// A blocked connection is still read, because workers publish and acknowledge on
// one connection, and their acks may be what clears the alarm. So only
// publishes are held, with whatever has to follow them on their channel.
type held struct {
	frames    []byte
	channels  map[uint16]bool // with frames held; nil when not blocked
	replaying bool
	// midMessage says that some of the frames go on with a body already begun.
	midMessage bool
}

func (h *held) full() bool { return len(h.frames) >= heldBytes }

func (c *connection) startHolding(channel uint16, raw []byte) {
	h := &c.held
	if h.channels == nil {
		h.channels = map[uint16]bool{}
		c.pulse.blocked.Store(true)
		if c.login.blockedNotify {
			c.send(0, &wire.ConnectionBlocked{Reason: c.server.config.Registry.Alarm()})
		}
	}
	h.channels[channel] = true
	h.frames = append(h.frames, raw...)
}

// hold holds a frame that must not overtake those already held.
func (c *connection) hold(f wire.Frame, raw []byte) bool {
	var id wire.MethodID
	if f.Type == wire.FrameMethod {
		id = wire.PeekMethodID(f.Payload)
	}
	wait := c.held.channels[f.Channel] && f.Channel != 0
	switch id {
	case wire.IDConnectionClose:
		wait = true
	case wire.IDBasicAck, wire.IDBasicNack, wire.IDBasicReject:
		// In a transaction an ack belongs with the publishes around it.
		ch := c.channels[f.Channel]
		wait = wait && (ch == nil || ch.tx != nil)
	}
	if wait {
		c.held.frames = append(c.held.frames, raw...)
	}
	return wait
}

// releaseHeld acts on the held frames unless they still have to wait.
func (c *connection) releaseHeld() error {
	if c.held.channels == nil || (c.publishesWait() && (!c.held.midMessage || c.bodiesWait())) {
		return nil
	}
	frames := c.held.frames
	c.held = held{replaying: true}
	c.pulse.blocked.Store(false)
	if c.login.blockedNotify {
		c.send(0, &wire.ConnectionUnblocked{})
	}
	_, err := c.handleFrames(frames)
	c.held.replaying = false
	return err
}
