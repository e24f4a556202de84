package simulation

import (
	"bytes"
	"encoding/binary"
	"slices"
	"strings"

	"github.com/settmq/settmq/internal/backlog"
	"github.com/settmq/settmq/internal/field"
	"github.com/settmq/settmq/internal/message"
	"github.com/settmq/settmq/internal/outbox"
	"github.com/settmq/settmq/internal/queue"
	"github.com/settmq/settmq/internal/vhost"
)

const fanout = "amq.fanout"

func (m *queues) act(w *world) {
	q := &m.all[w.IntN(len(m.all))]
	switch n := w.IntN(100); {
	case !q.exists:
		m.declare(w, q)
	case n < 36:
		m.publish(w)
	case n < 42:
		m.transact(w, q)
	case n < 52:
		m.get(w, q)
	case n < 64:
		m.consume(w, q)
	case n < 86:
		m.acknowledge(w, q)
	case n < 93:
		m.rebind(w, q)
	case n < 98:
		m.purge(w, q)
	default:
		m.delete(w, q)
	}
	m.sendLetters(w.clock.Now())
	for i := range m.all {
		q := &m.all[i]
		if actual := w.VHost("/").Queue(q.name); actual != nil {
			if s := actual.Stats(); s.Ready != q.ready() || s.Unacked != len(q.items)-q.ready() {
				violate("%s has %d ready and %d unacked, want %d of %d ready", q.name, s.Ready, s.Unacked, q.ready(), len(q.items))
			}
		}
	}
}

// answerFor promises the step if it concerned a durable queue.
func answerFor(w *world, q *modelQueue, s *vhost.Access) {
	if !q.transient {
		w.answer(s)
	}
}

func (m *queues) declare(w *world, q *modelQueue) {
	w.note("declare %s", q.name)
	var arguments field.Table
	set := func(on bool, name string, v field.Value) {
		if on {
			arguments = arguments.With(name, v)
		}
	}
	set(q.deadTo != "", "x-dead-letter-exchange", field.String(""))
	set(q.deadTo != "", "x-dead-letter-routing-key", field.String(q.deadTo))
	set(q.quorum, "x-queue-type", field.String("quorum"))
	set(q.quorum, "x-delivery-limit", field.Int(int64(q.deliveryLimit)))
	set(q.maxPriority > 0, "x-max-priority", field.Int(int64(q.maxPriority)))
	set(q.maxLength > 0, "x-max-length", field.Int(int64(q.maxLength)))
	set(q.ttl > 0, "x-message-ttl", field.Int(q.ttl.Milliseconds()))
	s := w.session()
	must(s.DeclareQueue(vhost.QueueDeclaration{Name: q.name, Durable: !q.transient, Arguments: arguments}))
	q.exists = true
	answerFor(w, q, s)
}

func (m *queues) rebind(w *world, q *modelQueue) {
	s, binding := w.session(), vhost.BindingDefinition{Source: fanout, Destination: q.name}
	q.bound = !w.oneIn(4)
	if q.bound {
		check(s.Bind(binding))
	} else {
		check(s.Unbind(binding))
	}
	w.note("bind %s: %v", q.name, q.bound)
	answerFor(w, q, s)
}

func (m *queues) purge(w *world, q *modelQueue) {
	w.note("purge %s", q.name)
	s := w.session()
	if n := must(s.Purge(q.name)); n != q.ready() {
		violate("purged %d messages, want %d", n, q.ready())
	}
	q.items = slices.DeleteFunc(q.items, func(it item) bool { return it.receipt == nil })
	answerFor(w, q, s)
}

func (m *queues) delete(w *world, q *modelQueue) {
	w.note("delete %s", q.name)
	s := w.session()
	must(s.DeleteQueue(q.name, unconditionally))
	var late []queue.Receipt
	for _, it := range q.items {
		if it.receipt != nil {
			late = append(late, *it.receipt)
		}
	}
	s.Op().SettleInSteps(late, pick(w, queue.Ack, queue.Reject, queue.Requeue))
	*q = modelQueue{rules: q.rules}
	answerFor(w, q, s)
}

// body returns bytes that no other message has.
func body(id, size int) []byte {
	return bytes.Repeat(binary.BigEndian.AppendUint32(nil, uint32(id)), size/4)
}

// compose makes a run of messages and enters them into the model. It reports
// whether any has to survive a crash.
func (m *queues) compose(w *world, inTx bool) (run []vhost.Publication, durable bool) {
	target, largeEvery := w.IntN(len(m.all)+3), pick(w, 3, 40, 1000)
	to := message.Envelope{Exchange: fanout}
	if target < len(m.all) {
		to = message.Envelope{RoutingKey: m.all[target].name}
	}
	for range 1 + w.IntN(pick(w, 1, 4, 12)) {
		it := item{id: m.next(), size: pick(w, 4, 4, 40, 400, 6000), priority: uint8(w.IntN(4)), persistent: !w.oneIn(4)}
		if w.oneIn(largeEvery) {
			it.size = 33_000
			if w.oneIn(60) {
				it.size = 530_000 // two chunks
			}
		}
		p := message.Properties{Priority: message.Some(it.priority)}
		if it.persistent {
			p.DeliveryMode.Set(message.Persistent)
		}
		run = append(run, vhost.Publication{Message: must(message.New(to, p.Append(nil), body(it.id, it.size)))})
		for i := range m.all {
			if q := &m.all[i]; i == target || (to.Exchange == fanout && q.bound) {
				it.provenStep = 0
				if inTx || q.quorum {
					it.provenStep = w.now()
				}
				durable = m.enqueue(q, it, w.clock.Now()) || durable
			}
		}
	}
	w.note("publish %d to %s%s, up to %d", len(run), to.Exchange, to.RoutingKey, m.serial)
	return run, durable
}

func (m *queues) publish(w *world) {
	run, durable := m.compose(w, false)
	if stored := w.session().Publish(run); durable && !w.oneIn(4) {
		w.confirm(stored)
	}
}

func (m *queues) transact(w *world, q *modelQueue) {
	w.note("transaction")
	run, _ := m.compose(w, true)
	s := w.session()
	check(s.Commit(run, []queue.Settlement{m.decide(w, q)}))
	w.answer(s)
}

// decide settles some of q's unacknowledged messages in the model.
func (m *queues) decide(w *world, q *modelQueue) queue.Settlement {
	s := queue.Settlement{Outcome: pick(w, queue.Ack, queue.Ack, queue.Reject, queue.Requeue)}
	var receipts []*queue.Receipt
	share := pick(w, 1, 2, 4)
	for _, it := range q.items {
		if it.receipt != nil && w.oneIn(share) {
			receipts, s.Receipts = append(receipts, it.receipt), append(s.Receipts, *it.receipt)
		}
	}
	if len(receipts) > 0 {
		w.note("settle %d of %s with outcome %d", len(receipts), q.name, s.Outcome)
		m.settle(q, receipts, s.Outcome, w.clock.Now())
	}
	return s
}

func (m *queues) acknowledge(w *world, q *modelQueue) {
	settlement, op := m.decide(w, q), w.session().Op()
	op.Begin()
	defer op.End()
	op.Settle(settlement.Receipts, settlement.Outcome)
}

// itemOf checks a delivery's body, and returns what the model can know of it.
func itemOf(d *queue.Delivery) item {
	b := d.Message.Body()
	it := item{id: int(binary.BigEndian.Uint32(b)), size: len(b), returns: d.Returns}
	if !bytes.Equal(b, body(it.id, it.size)) {
		violate("the body of message %d has changed", it.id)
	}
	reason, _ := d.Message.Header("x-last-death-reason")
	it.death, _ = reason.AsString()
	return it
}

// receive holds a delivery to the model's next message, and returns its index.
func (q *modelQueue) receive(w *world, d *queue.Delivery) int {
	i, got := q.head(), itemOf(d)
	if i < 0 {
		violate("%s delivers %v, want nothing", q.name, &got)
	}
	it := &q.items[i]
	if got.String() != it.String() {
		violate("%s delivers %v, want %v", q.name, &got, it)
	}
	if (it.mustFlag && !d.Redelivered) || (!it.mayFlag && d.Redelivered) {
		violate("%s delivers %v with redelivered %v", q.name, it, d.Redelivered)
	}
	it.receipt, it.mustFlag, it.mayFlag = new(d.Receipt), true, true
	w.reveal(it.provenStep)
	return i
}

func (m *queues) get(w *world, q *modelQueue) {
	noAck := w.oneIn(3)
	w.note("get from %s, auto-ack %v", q.name, noAck)
	d, _, err := w.session().Get(q.name, noAck)
	check(err)
	if d.Message.IsZero() {
		if q.ready() > 0 {
			violate("%s is empty, want %d messages", q.name, q.ready())
		}
	} else if i := q.receive(w, &d); noAck {
		q.remove(i)
	}
}

// consume takes a few messages as a consumer that cancels at once.
func (m *queues) consume(w *world, q *modelQueue) {
	prefetch := 1 + w.IntN(pick(w, 3, 30))
	w.note("consume up to %d from %s", prefetch, q.name)
	s, box := w.session(), outbox.New(func() {})
	c := must(s.Subscribe(q.name, queue.Subscription{Prefetch: prefetch}, box.NewLimiter()))
	s.Start(c)
	s.Cancel(c)
	for {
		due, wait := box.Take(w.committer, nil)
		for i := range due {
			q.receive(w, &due[i])
		}
		if wait == 0 {
			break
		}
		check(w.committer.Wait(wait))
	}
}

func (m *queues) observe(b *broker) string {
	var text strings.Builder
	s := b.session()
	drain := func(name string) (items []item) {
		// A crash can leave a queue over its limit, and a get would trim it first.
		if i := slices.IndexFunc(allRules[:], func(r rules) bool { return r.name == name }); allRules[i].maxLength > 0 {
			page, _, err := backlog.Peek(s.VHost().Queue(name), backlog.Cursor{}, 1<<20)
			check(err)
			for _, p := range page {
				items = append(items, itemOf(&queue.Delivery{Message: p.Message, Returns: p.Returns}))
			}
			must(s.Purge(name))
			return items
		}
		for {
			d, _, err := s.Get(name, true)
			check(err)
			if d.Message.IsZero() {
				return items
			}
			items = append(items, itemOf(&d))
		}
	}
	found := map[string][]item{}
	for _, q := range s.VHost().Queues() {
		stats, items := q.Stats(), drain(q.Name)
		for _, it := range items {
			stats.ReadyBytes -= int64(it.size)
		}
		if stats.Ready != len(items) || stats.ReadyBytes != 0 {
			violate("%s counts %d messages and holds %d, and its bytes are off by %d", q.Name, stats.Ready, len(items), stats.ReadyBytes)
		}
		found[q.Name] = items
	}
	s.Publish([]vhost.Publication{{Message: must(message.New(message.Envelope{Exchange: fanout}, nil, body(0, 4)))}})
	for _, r := range allRules {
		if items, ok := found[r.name]; ok {
			describe(&text, r.name, len(drain(r.name)) > 0, items)
		}
	}
	return text.String()
}
