package simulation

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/settmq/settmq/internal/clock"
	"github.com/settmq/settmq/internal/commit"
	"github.com/settmq/settmq/internal/field"
	"github.com/settmq/settmq/internal/queue"
	"github.com/settmq/settmq/internal/vhost"
)

const (
	firstWait    = 900 * time.Millisecond
	waitGrowth   = 40
	longestWait  = 3 * time.Hour
	retriesLimit = 4
)

// work is the scenario of a queue with retries and competing consumers, and with
// keyed of per-key order too. The model does not say which message goes next,
// only which may, and that none that may is held back.
type work struct {
	keyed          bool
	exists, quorum bool
	retryNacks     bool
	jobs           []job // in the order published
	dead           []parcel
	serial         int
	now            clock.Time

	workers []*worker
	acked   map[string]commit.Epoch // the batch in which a key's last stored message left
}

type job struct {
	parcel
	key     string
	returns uint32
	due     clock.Time // of its last retry

	receipt *queue.Receipt
	holder  *worker // nil after a basic.get
}

func (j job) String() string { return fmt.Sprintf("%d/%d*%d@%d", j.id, j.size, j.returns, j.due) }

func newRetries() scenario { return new(work) }
func newOrder() scenario   { return &work{keyed: true} }

func (m *work) act(w *world) {
	s := w.session()
	if !m.exists {
		m.declare(w, s)
		return
	}
	m.poll(w)
	switch n := w.IntN(200); {
	case n < 35:
		m.publish(w, s)
	case n < 70:
		m.get(w, s)
	case n < 145:
		m.settle(w)
	case n < 165 && len(m.workers) < 3:
		w.note("a worker joins")
		m.workers = append(m.workers, w.worker("work", pick(w, 1, 2, 10)))
	case n < 175 && len(m.workers) > 0:
		m.kill(w, pick(w, m.workers...))
	case n < 195:
		if waiting := m.where(m.waits); len(waiting) > 0 {
			w.jumpTo(pick(w, waiting...).due)
		}
	case n < 199:
		m.purge(w, s)
	default:
		w.note("delete")
		must(s.DeleteQueue("work", unconditionally))
		must(s.DeleteQueue("dead", unconditionally))
		*m = work{keyed: m.keyed, serial: m.serial, now: m.now}
		w.answer(s)
		return
	}
	m.poll(w)
	stats, waiting := w.VHost("/").Queue("work").Stats(), m.where(m.waits)
	if stats.Scheduled != len(waiting) || stats.Ready+stats.Unacked != len(m.jobs)-len(waiting) {
		violate("the queue counts %+v, want %v of %v waiting at %d", stats, waiting, m.jobs, m.now)
	}
}

func (m *work) declare(w *world, s *vhost.Access) {
	m.exists, m.quorum, m.retryNacks = true, w.oneIn(3), w.oneIn(2)
	w.note("declare, quorum %v, nacks retried %v", m.quorum, m.retryNacks)
	arguments := []field.Field{
		text("x-queue-type", map[bool]string{true: "quorum", false: "classic"}[m.quorum]),
		text("x-delayed-retry-type", map[bool]string{true: "all", false: "failed"}[m.retryNacks]),
		number("x-delayed-retry-min", firstWait.Milliseconds()), number("x-delayed-retry-max", longestWait.Milliseconds()),
		number("x-delayed-retry-multiplier", waitGrowth), number("x-delivery-limit", retriesLimit),
		text("x-dead-letter-exchange", ""), text("x-dead-letter-routing-key", "dead"),
	}
	if m.keyed {
		arguments = append(arguments, text("x-message-group-header", "key"))
	}
	declare(s, "work", arguments...)
	declare(s, "dead")
	w.answer(s)
}

func (m *work) stored(j job) bool { return j.persistent || m.quorum }
func (m *work) waits(j job) bool  { return j.due > m.now }

// mayGo reports whether a consumer may be given j now.
func (m *work) mayGo(j job) bool {
	first := slices.IndexFunc(m.jobs, func(other job) bool { return other.key == j.key })
	return j.receipt == nil && !m.waits(j) && (j.key == "" || m.jobs[first].id == j.id)
}

func (m *work) where(holds func(job) bool) []job {
	return slices.DeleteFunc(slices.Clone(m.jobs), func(j job) bool { return !holds(j) })
}

func (m *work) index(id int) int {
	return slices.IndexFunc(m.jobs, func(j job) bool { return j.id == id })
}

func (m *work) publish(w *world, s *vhost.Access) {
	var run []vhost.Publication
	durable := false
	for range 1 + w.IntN(pick(w, 1, 6)) {
		m.serial++
		j, properties := job{parcel: w.parcel(m.serial)}, headers()
		if m.keyed && !w.oneIn(8) {
			j.key = strconv.Itoa(w.IntN(5))
			properties = headers(text("key", j.key))
		}
		w.note("publish %v with key %q, persistent %v", j, j.key, j.persistent)
		run, m.jobs, durable = append(run, j.to("", "work", properties)), append(m.jobs, j), durable || m.stored(j)
	}
	if stored := s.Publish(run); durable && !w.oneIn(4) {
		w.confirm(stored)
	}
}

func (m *work) receive(w *world, d *queue.Delivery, holder *worker) {
	got := parcelOf(d.Message)
	w.note("receive %d", got.id)
	i := m.index(got.id)
	if i < 0 || !m.mayGo(m.jobs[i]) {
		violate("message %d is delivered out of turn at %d: %v", got.id, m.now, m.jobs)
	}
	j := &m.jobs[i]
	if d.Returns != j.returns || (j.returns > 0 && !d.Redelivered) {
		violate("%v is delivered with a count of %d, redelivered %v", j, d.Returns, d.Redelivered)
	}
	w.mustBeCommitted(m.acked[j.key], j.id, "the ack of its key's last message")
	j.receipt, j.holder = new(d.Receipt), holder
}

func (m *work) poll(w *world) {
	for _, k := range m.workers {
		visible, wait := k.poll(w.committer)
		for i := range visible {
			m.receive(w, &visible[i], k)
		}
		if wait == 0 && len(m.where(func(j job) bool { return j.holder == k })) < k.consumer.Prefetch {
			defer m.checkNoneHeldBack(w)
		}
	}
}

// checkNoneHeldBack is for when a consumer has room: all that may go is then in
// somebody's outbox.
func (m *work) checkNoneHeldBack(w *world) {
	inOutboxes := w.VHost("/").Queue("work").Stats().Unacked - len(m.where(func(j job) bool { return j.receipt != nil }))
	if free := m.where(m.mayGo); len(free) != inOutboxes {
		violate("%v may be delivered, and %d are on their way", free, inOutboxes)
	}
}

func (m *work) get(w *world, s *vhost.Access) {
	w.note("get")
	d, _, err := s.Get("work", false)
	check(err)
	if d.Message.IsZero() {
		m.checkNoneHeldBack(w)
	} else {
		m.receive(w, &d, nil)
	}
}

func (m *work) settle(w *world) {
	outcome, share := pick(w, queue.Ack, queue.Ack, queue.Ack, queue.Requeue, queue.Requeue, queue.Nack, queue.Nack, queue.Reject), pick(w, 1, 2, 4)
	w.settle(m.decide(w, m.where(func(j job) bool { return j.receipt != nil && w.oneIn(share) }), outcome), outcome)
}

// decide settles jobs in the model, and returns their receipts.
func (m *work) decide(w *world, jobs []job, outcome queue.Outcome) (receipts []queue.Receipt) {
	for _, settled := range jobs {
		w.note("settle %v with outcome %d", settled, outcome)
		i := m.index(settled.id)
		j := &m.jobs[i]
		receipts, j.receipt, j.holder = append(receipts, *j.receipt), nil, nil
		if outcome != queue.Ack && outcome != queue.Reject && j.returns < retriesLimit {
			wait := firstWait
			for range j.returns {
				wait *= waitGrowth
			}
			j.returns++
			if outcome == queue.Requeue || m.retryNacks {
				j.due = m.now.Add(min(wait, longestWait))
			}
			continue
		}
		if outcome != queue.Ack {
			m.dead = append(m.dead, j.parcel)
		}
		if j.key != "" && m.stored(*j) {
			if m.acked == nil {
				m.acked = map[string]commit.Epoch{}
			}
			m.acked[j.key] = w.committer.Gathering()
		}
		m.jobs = slices.Delete(m.jobs, i, i+1)
	}
	return receipts
}

func (m *work) kill(w *world, k *worker) {
	w.note("a worker dies")
	k.die(m.decide(w, m.where(func(j job) bool { return j.holder == k }), queue.Requeue))
	m.workers = slices.DeleteFunc(m.workers, func(other *worker) bool { return other == k })
}

// purge first ends the workers, whose outboxes the model cannot see into.
func (m *work) purge(w *world, s *vhost.Access) {
	for len(m.workers) > 0 {
		m.kill(w, m.workers[0])
	}
	w.note("purge")
	held := m.where(func(j job) bool { return j.receipt != nil })
	if n := must(s.Purge("work")); n != len(m.jobs)-len(held) {
		violate("purged %d of %v, of which %d are held", n, m.jobs, len(held))
	}
	must(s.Purge("dead"))
	m.jobs, m.dead = held, nil
	w.answer(s)
}

func (m *work) elapse(now clock.Time) { m.now = now }

func (m *work) survivor() scenario {
	left := *m
	left.workers, left.acked, left.jobs = nil, nil, m.where(m.stored)
	for i := range left.jobs {
		left.jobs[i].receipt, left.jobs[i].holder = nil, nil
	}
	left.dead = slices.DeleteFunc(slices.Clone(m.dead), func(p parcel) bool { return !p.persistent })
	return &left
}

func (m *work) restarted(bool) {}

func (m *work) expected() string {
	if !m.exists {
		return ""
	}
	return fmt.Sprint(m.quorum, m.retryNacks, m.jobs, "\ndead ", m.dead)
}

func (m *work) observe(b *broker) string {
	s := b.session()
	q := s.VHost().Queue("work")
	if q == nil {
		return ""
	}
	due := map[int]clock.Time{}
	retries, _ := q.ListDelayed(queue.Position{}, 1<<20, "")
	for _, d := range retries {
		due[parcelOf(d.Message).id] = d.Due
	}
	b.clock.Advance(100 * year)
	var jobs []job
	last := map[string]int{}
	for {
		d, _, err := s.Get("work", true)
		check(err)
		if d.Message.IsZero() {
			break
		}
		p := parcelOf(d.Message)
		header, _ := d.Message.Header("key")
		key, keyed := header.AsString()
		if keyed && p.id < last[key] {
			violate("of key %s, message %d comes after %d", key, p.id, last[key])
		}
		jobs, last[key] = append(jobs, job{parcel: p, returns: d.Returns, due: due[p.id]}), p.id
	}
	slices.SortFunc(jobs, func(a, b job) int { return cmp.Compare(a.id, b.id) })
	retried, _ := q.Arguments.Get("x-delayed-retry-type")
	return fmt.Sprint(q.Type == queue.Quorum, retried.Equal(field.String("all")), jobs, "\ndead ", drain(s, "dead"))
}
