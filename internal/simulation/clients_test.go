package simulation

import (
	"slices"
	"time"

	"github.com/settmq/settmq/internal/clock"
	"github.com/settmq/settmq/internal/commit"
	"github.com/settmq/settmq/internal/field"
	"github.com/settmq/settmq/internal/message"
	"github.com/settmq/settmq/internal/outbox"
	"github.com/settmq/settmq/internal/queue"
	"github.com/settmq/settmq/internal/vhost"
)

// This file is what clients do in more than one scenario.

const year = 365 * 24 * time.Hour

func text(name, value string) field.Field { return field.Field{Name: name, Value: field.String(value)} }

func number(name string, n int64) field.Field { return field.Field{Name: name, Value: field.Int(n)} }

func declare(s *vhost.Access, name string, arguments ...field.Field) {
	must(s.DeclareQueue(vhost.QueueDeclaration{Name: name, Durable: true, Arguments: arguments}))
}

// parcel is a message as it is published.
type parcel struct {
	id, size   int
	persistent bool
}

func (w *world) parcel(id int) parcel {
	p := parcel{id: id, size: pick(w, 4, 4, 40, 400, 3000), persistent: !w.oneIn(4)}
	if w.oneIn(50) {
		p.size = 33_000
	}
	return p
}

func (p parcel) to(exchange, key string, properties message.Properties) vhost.Publication {
	if p.persistent {
		properties.DeliveryMode.Set(message.Persistent)
	}
	to := message.Envelope{Exchange: exchange, RoutingKey: key}
	return vhost.Publication{Message: must(message.New(to, properties.Append(nil), body(p.id, p.size)))}
}

func headers(fields ...field.Field) message.Properties {
	return message.Properties{Headers: message.Some(field.Table(fields))}
}

// parcelOf checks the body of a message.
func parcelOf(m message.Message) parcel {
	it := itemOf(&queue.Delivery{Message: m})
	return parcel{it.id, it.size, m.Persistent()}
}

// drain takes all that a queue will give.
func drain(s *vhost.Access, name string) (all []parcel) {
	for {
		d, _, err := s.Get(name, true)
		check(err)
		if d.Message.IsZero() {
			return all
		}
		all = append(all, parcelOf(d.Message))
	}
}

// jumpTo moves the clock inside a step: to a deadline, to just before it, or past it.
func (w *world) jumpTo(at clock.Time) {
	d := max(at.Sub(w.clock.Now()), 0)
	d = pick(w, d, d, d-time.Microsecond, d/2, d-1500*time.Millisecond, d+time.Second)
	w.note("jump %v", d)
	w.clock.Advance(d)
	w.model.elapse(w.clock.Now())
}

// mustBeCommitted fails if a consumer has seen something before the batch that it
// depends on is synced.
func (w *world) mustBeCommitted(t commit.Epoch, id int, what string) {
	if !w.committer.Done(t) {
		violate("message %d is visible before %s is committed", id, what)
	}
}

// worker is a consumer on a connection of its own.
type worker struct {
	session  *vhost.Access
	outbox   *outbox.Outbox
	consumer *queue.Consumer
}

func (b *broker) worker(name string, prefetch int, arguments ...field.Field) *worker {
	k := &worker{session: b.session(), outbox: outbox.New(func() {})}
	k.consumer = must(k.session.Subscribe(name, queue.Subscription{Prefetch: prefetch, Arguments: arguments}, k.outbox.NewLimiter()))
	k.session.Start(k.consumer)
	return k
}

// poll returns the deliveries that are visible now, and what the next waits for.
func (k *worker) poll(j *commit.Committer) (visible []queue.Delivery, wait commit.Epoch) {
	for {
		var due []queue.Delivery
		due, wait = k.outbox.Take(j, nil)
		visible = append(visible, due...)
		if !k.outbox.Stalled() {
			return slices.DeleteFunc(visible, func(d queue.Delivery) bool { return d.Message.IsZero() }), wait
		}
		op := k.session.Op()
		op.Begin()
		k.outbox.Refill(op)
		op.End()
	}
}

// await is poll that waits for commits.
func (k *worker) await(j *commit.Committer) (all []queue.Delivery) {
	for {
		visible, wait := k.poll(j)
		all = append(all, visible...)
		if wait == 0 {
			return all
		}
		check(j.Wait(wait))
	}
}

// die ends the connection, which holds the given receipts.
func (k *worker) die(receipts []queue.Receipt) {
	k.session.Cancel(k.consumer)
	op := k.session.Op()
	op.Begin()
	defer op.End()
	op.Undeliver(k.outbox.Withdraw(func(*queue.Consumer) bool { return true }))
	op.Settle(receipts, queue.Requeue)
}

func (b *broker) settle(receipts []queue.Receipt, outcome queue.Outcome) {
	op := b.session().Op()
	op.Begin()
	defer op.End()
	op.Settle(receipts, outcome)
}
