package session

import (
	"time"

	"github.com/settmq/settmq/internal/queue"
	"github.com/settmq/settmq/internal/vhost"
)

// This file is for a protocol with links: consumers that are given credit by count, that
// take their deliveries with them when they end, and whose channel has a window that can
// close on deliveries which have already left their queues.

// The values that links need of the core.
type (
	Consumer         = queue.Consumer
	Grant            = queue.Grant
	Amendment        = queue.Amendment
	QueueDescription = vhost.QueueDescription
)

// ReplyTo is the name under which a consumer gets a queue for direct replies.
const ReplyTo = vhost.ReplyTo

// Nodes is what a link needs to know of the queue or the exchange at its end.
type Nodes interface {
	DescribeQueue(name string) (QueueDescription, error)
	HasQueue(name string) bool
	BindingsLike(BindingDefinition) []BindingDefinition
	CheckPublish(exchange string) (delays bool, err error)
	DropQueue(name string)
	AddLink() error
	RemoveLink()
}

// Nodes returns those of the open session's vhost.
func (s *Session) Nodes() Nodes { return s.core }

// Now returns the broker's time.
func (s *Session) Now() time.Time { return s.clock.Now().Std() }

// Attach adds a consumer that gets nothing before Grant. Its tag has to be new on the
// channel. answer runs under the mutex, before anything else is due to the consumer.
func (ch *Channel) Attach(name string, sub Subscription, answer func(*Consumer)) error {
	sub.Credited = true
	_, err := ch.subscribe(name, sub, answer)
	return err
}

// Grant replaces the credit of a consumer from Attach.
func (ch *Channel) Grant(consumer *Consumer, g Grant) { ch.session.core.grant(consumer, g) }

// Detach ends a consumer, and returns all that it holds to its queue.
func (ch *Channel) Detach(consumer *Consumer) {
	s := ch.session
	s.core.stop(consumer)
	s.mu.Lock()
	unsent := ch.withdraw(func(other *Consumer) bool { return other == consumer })
	receipts := ch.unacked.takeOf(consumer)
	ch.forget(consumer)
	s.mu.Unlock()
	s.core.settle(queue.Settlement{Receipts: receipts, Outcome: Closed})
	s.undeliver(unsent)
	s.core.cancel(consumer)
}

// Due is Deliveries for a protocol that may have to hold some back. It gives no tags: the
// protocol calls Send for each once it begins to write it, or else Return.
func (s *Session) Due() []Delivery {
	due, wait := s.core.take(s.spare)
	s.spare = due
	if wait != 0 {
		s.wakeAfter(wait)
	}
	if len(due) > 16 {
		s.TidySoon()
	}
	if len(due) > 0 {
		s.taking = s.clock.Now()
	}
	return due
}

// Return takes back a delivery from Due whose consumer is about to end. It goes back to its
// queue at Detach or Release. It needs the mutex.
func (ch *Channel) Return(d *Delivery) {
	if !d.Message.IsZero() {
		ch.unsent = append(ch.unsent, *d)
	}
}

// withdraw takes the deliveries that were never written. It needs the mutex.
func (ch *Channel) withdraw(pick func(*Consumer) bool) (unsent []Delivery) {
	var kept []Delivery
	for _, d := range ch.unsent {
		if pick(d.Consumer) {
			unsent = append(unsent, d)
		} else {
			kept = append(kept, d)
		}
	}
	ch.unsent = kept
	return append(unsent, ch.session.core.withdraw(pick)...)
}

// Send gives its tag to a delivery from Due. held says that it was not the last Due that
// returned it. It needs the mutex.
func (ch *Channel) Send(d *Delivery, held bool) {
	s := ch.session
	if held {
		s.taking = s.clock.Now()
	}
	ch.send(d, s.taking)
}

// NextTag uses up a tag, for something that the protocol itself delivers. It needs the mutex.
func (ch *Channel) NextTag() uint64 {
	ch.lastTag++
	return ch.lastTag
}

// LastTag returns the tag that was given last, or 0. It needs the mutex.
func (ch *Channel) LastTag() uint64 { return ch.lastTag }

// Hold says that the protocol holds so many more bytes, or fewer, of what is due and cannot
// be written until the client allows. The connection pays for them. It needs the mutex.
func (s *Session) Hold(bytes int) { s.held += bytes }

// Pause keeps queues from giving the channel more. It needs the mutex, as does Unpause.
func (ch *Channel) Pause() { ch.session.core.pause(ch, true) }

// Unpause ends a pause. Resume has to follow, once the mutex is free.
func (ch *Channel) Unpause() { ch.session.core.pause(ch, false) }

// Resume has queues serve the consumers that a pause has held back.
func (ch *Channel) Resume() { ch.session.core.resume(ch) }

// Span is the deliveries from one tag to another, as far as they are unsettled.
type Span struct{ First, Last uint64 }

// Verdict is what a consumer has decided about some deliveries.
type Verdict struct {
	Outcome   Outcome
	Amendment *Amendment // or nil
}

// SettleSpans settles deliveries at once.
func (ch *Channel) SettleSpans(spans []Span, v Verdict) {
	ch.session.settle(ch.takeSpans(spans, v.Outcome), v)
}

func (ch *Channel) takeSpans(spans []Span, outcome Outcome) []delivered {
	s := ch.session
	taken := s.taken[:0]
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, span := range spans {
		taken = ch.unacked.takeSpan(taken, span)
	}
	if outcome == Ack {
		ch.countAcks(taken)
	}
	return taken
}
