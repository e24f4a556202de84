package session

import (
	"sync"

	"github.com/settmq/settmq/internal/clock"
	"github.com/settmq/settmq/internal/queue"
)

// This file is the way out. Under the mutex, the reader or the writer takes Answers and
// then Deliveries, and encodes them. The writer sends what has been encoded between
// BeginWrite and EndWrite.

// pending is what has to happen once all that was taken is written. They are pooled,
// so an idle session holds none.
type pending struct {
	autoAcked []queue.Receipt // deliveries that count as settled then
	returned  int64           // bytes of messages that go back to their publisher
}

var pendings = sync.Pool{New: func() any { return new(pending) }}

func (s *Session) openPending() *pending {
	if s.pending == nil {
		s.pending = pendings.Get().(*pending)
	}
	return s.pending
}

// Answers takes the confirms and returns that are due, in order. It needs the mutex,
// and the caller clears the slice before it lets go of that.
func (s *Session) Answers() []Answer {
	s.collectConfirms()
	due := s.answers
	s.answers = due[:0]
	for i := range due {
		if m := due[i].Returned; !m.IsZero() {
			s.openPending().returned += int64(m.Size())
		}
	}
	if len(due) > 16 {
		s.TidySoon()
	}
	return due
}

// Deliveries takes the deliveries that are due, and gives them their tags. One with no
// message says that its consumer's queue is gone. It needs the mutex, and the caller
// clears the slice before it lets go of that.
func (s *Session) Deliveries() []Delivery {
	due := s.Due()
	var ch *Channel
	for i := range due {
		d := &due[i]
		if ch == nil || ch.number != d.Consumer.Channel {
			ch = s.channels[d.Consumer.Channel]
		}
		if d.Message.IsZero() {
			ch.forget(d.Consumer)
			continue
		}
		ch.send(d, s.taking)
	}
	return due
}

func (ch *Channel) send(d *Delivery, now clock.Time) {
	ch.track(d, now)
	if d.Consumer.NoAck {
		b := ch.session.openPending()
		b.autoAcked = append(b.autoAcked, d.Receipt)
	}
}

// Track gives its tag to a delivery that Get has returned. It needs the mutex.
func (ch *Channel) Track(d *Delivery) { ch.track(d, ch.session.clock.Now()) }

// track gives a delivery its tag, and remembers it until it is settled.
func (ch *Channel) track(d *Delivery, now clock.Time) {
	ch.lastTag++
	d.Tag = ch.lastTag
	ch.session.core.noteDelivery(ch, d)
	if !d.Consumer.NoAck {
		s := ch.session
		ch.unacked.add(d.Tag, now, &d.Receipt)
		s.armTimeout(now.Add(s.timeoutOf(d.Consumer)))
	}
}

// Write is one write to the client, from BeginWrite to EndWrite.
type Write struct {
	bytes, held int
	pending     *pending
}

// BeginWrite says how many bytes all that was taken so far has come to. It is the
// writer's, and needs the mutex.
func (s *Session) BeginWrite(bytes int) Write {
	w := Write{bytes, s.held, s.pending}
	s.pending = nil
	s.outbox.Writing(bytes + s.held)
	s.OutputWent() // ends any wait for the client to allow what is held
	return w
}

// EndWrite settles what was auto-acknowledged, and with refill has the queues fill the
// outbox again. It is the writer's.
func (s *Session) EndWrite(w Write, refill bool) {
	var autoAcked []queue.Receipt
	if b := w.pending; b != nil {
		autoAcked = b.autoAcked
		defer b.release()
		if b.returned > 0 && s.memory.returned.Add(-b.returned)+b.returned > freeBytes {
			s.client.Post(EventWritten)
		}
	}
	s.core.written(w, autoAcked, refill)
	if w.held > 0 {
		s.AwaitOutput()
	}
}

func (b *pending) release() {
	clear(b.autoAcked)
	*b = pending{autoAcked: b.autoAcked[:0]}
	pendings.Put(b)
}
