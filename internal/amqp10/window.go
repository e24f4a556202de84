package amqp10

import (
	"slices"

	"github.com/settmq/settmq/internal/wire10"
)

// window is the client's incoming window on a channel, and what waits for it. That is little,
// since a channel that holds anything is paused, so messages stay in their queues, and the
// connection's other channels go on. The connection pays for what is held.
type window struct {
	open   uint32 // how many more transfer frames the client takes
	nextID uint32 // of the next one

	rest     *sending // of the message on which the window closed
	restCost int
	held     []due
	paused   bool
}

const (
	// dueBytes is what something that is held costs beyond its message.
	dueBytes = 192
	// maxAnswerBytes bounds what a client can have the broker hold by asking and not listening.
	maxAnswerBytes = 4 << 20
)

func (d *due) cost() int { return dueBytes + d.delivery.Message.Size() + len(d.reply) }

// moveWindow follows any flow from the client.
func (ch *channel) moveWindow(f *wire10.Flow) error {
	c, w := ch.conn, &ch.window
	c.Mu.Lock()
	unseen := int32(w.nextID - f.NextIncomingID.Value)
	if unseen < 0 {
		defer c.Mu.Unlock()
		return channelError{wire10.WindowViolation.Errorf("next-incoming-id from FLOW (%d) leads next-outgoing-id (%d)", f.NextIncomingID.Value, w.nextID)}
	}
	w.open = f.IncomingWindow - min(uint32(unseen), f.IncomingWindow)
	resume := ch.sendHeld()
	c.Mu.Unlock()
	if resume {
		ch.Resume()
	}
	return nil
}

func (ch *channel) checkHeld() error {
	ch.conn.Mu.Lock()
	defer ch.conn.Mu.Unlock()
	if n := ch.conn.answers; n > maxAnswerBytes {
		return channelError{wire10.ResourceLimitExceeded.Errorf("answers of %d bytes wait for the client's window or credit", n)}
	}
	return nil
}

// The functions below need the connection's mutex.

// offer sends d, or holds it behind what is held already.
func (ch *channel) offer(d *due) {
	w := &ch.window
	switch {
	case ch.stopped || d.link.out.closed:
		ch.Return(&d.delivery)
	case w.rest == nil && len(w.held) == 0 && (w.open > 0 || !d.isTransfer()):
		ch.emit(d, false)
	default:
		w.held = append(w.held, *d)
		ch.charge(d, 1)
		ch.pause()
	}
}

// charge adds the cost of something that waits, or with a sign of -1 takes it away.
func (ch *channel) charge(d *due, sign int) {
	ch.conn.Session.Hold(sign * d.cost())
	if d.delivery.Message.IsZero() {
		ch.conn.answers += sign * d.cost()
	}
}

func (ch *channel) pause() {
	if !ch.window.paused {
		ch.window.paused = true
		ch.Pause()
	}
}

func (ch *channel) holdRest(rest *sending, cost int) {
	ch.window.rest, ch.window.restCost = rest, cost
	ch.conn.Session.Hold(cost)
	ch.pause()
}

func (ch *channel) dropRest() {
	ch.conn.Session.Hold(-ch.window.restCost)
	ch.window.rest, ch.window.restCost = nil, 0
}

// sendHeld sends what the window takes, and reports whether Resume has to follow.
func (ch *channel) sendHeld() (resume bool) {
	w := &ch.window
	if !w.paused || ch.stopped || ch.conn.WriterGone() {
		return false
	}
	defer ch.conn.WakeWriter()
	defer ch.conn.outbound.Forget()
	if w.rest != nil && ch.sendFrames(w.rest) {
		ch.dropRest()
	}
	for len(w.held) > 0 && w.rest == nil && (w.open > 0 || !w.held[0].isTransfer()) {
		d := w.held[0]
		w.held[0], w.held = due{}, w.held[1:]
		ch.charge(&d, -1)
		ch.emit(&d, true)
	}
	if w.rest != nil || len(w.held) > 0 || w.open == 0 {
		return false
	}
	w.held, w.paused = nil, false
	ch.Unpause()
	return true
}

// dropHeld gives up what waits for the links that are ending.
func (ch *channel) dropHeld(ending func(*link) bool) {
	w := &ch.window
	if w.rest != nil && ending(w.rest.link) {
		ch.dropRest()
	}
	w.held = slices.DeleteFunc(w.held, func(d due) bool {
		if !ending(d.link) {
			return false
		}
		ch.charge(&d, -1)
		ch.Return(&d.delivery)
		return true
	})
}
