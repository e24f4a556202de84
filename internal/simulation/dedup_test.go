package simulation

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/settmq/settmq/exchange"
	"github.com/settmq/settmq/internal/blocklog"
	"github.com/settmq/settmq/internal/clock"
	"github.com/settmq/settmq/internal/commit"
	"github.com/settmq/settmq/internal/field"
	"github.com/settmq/settmq/internal/queue"
	"github.com/settmq/settmq/internal/vhost"
	"github.com/settmq/settmq/persistence"
)

const (
	dedupWindow = 8 * time.Second
	dedupKeys   = 24
	dedupLength = 10
)

// dedupKind says what turns duplicates away.
type dedupKind int

const (
	byWindow dedupKind = iota
	byTwins
	byExchange
)

// dedup is the scenario of a queue that gets no duplicates, and refuses when it is full.
type dedup struct {
	kind    dedupKind
	exists  bool
	ready   []original
	expires [dedupKeys]clock.Time
	serial  int
	// now is shared by all copies. Whether an expired key has been swept makes no
	// difference, so a state is described as of the crash.
	now *clock.Time
}

type original struct {
	parcel
	key   int
	epoch commit.Epoch
}

func newDedup(kind dedupKind) func() scenario {
	return func() scenario { return &dedup{kind: kind, now: new(clock.Time)} }
}

func (m *dedup) declare(s *vhost.Access) {
	on, window := field.Field{Name: "x-message-deduplication", Value: field.Bool(true)}, number("x-cache-ttl", dedupWindow.Milliseconds())
	arguments := field.Table{number("x-max-length", dedupLength), text("x-overflow", "reject-publish")}
	switch m.kind {
	case byWindow:
		declare(s, "once", append(arguments, on, window)...)
	case byTwins:
		declare(s, "once", append(arguments, on)...)
	case byExchange:
		check(s.DeleteExchange("once", false))
		must(s.DeclareExchange(exchange.Definition{
			Name: "once", Type: "x-message-deduplication", Durable: true, Arguments: field.Table{window, number("x-cache-size", 1<<20)},
		}))
		declare(s, "once", append(arguments, text("x-queue-type", "quorum"))...)
		check(s.Bind(vhost.BindingDefinition{Source: "once", Destination: "once"}))
	}
}

func (m *dedup) keyed(p parcel, key int) vhost.Publication {
	through := ""
	if m.kind == byExchange {
		through = "once"
	}
	return p.to(through, "once", headers(number("x-deduplication-header", int64(key))))
}

func (m *dedup) leave(n int) {
	for _, o := range m.ready[:n] {
		if m.kind == byTwins {
			m.expires[o.key] = 0
		}
	}
	m.ready = m.ready[n:]
}

func (m *dedup) act(w *world) {
	s := w.session()
	switch n := w.IntN(100); {
	case !m.exists:
		w.note("declare")
		m.declare(s)
		m.exists = true
		w.answer(s)
	case n < 45:
		m.publish(w, s)
	case n < 88 || (n < 96 && m.kind == byTwins):
		m.get(w, s)
	case n < 96:
		w.jumpTo(pick(w, m.expires[:]...))
	case n < 99:
		w.note("purge")
		must(s.Purge("once"))
		m.leave(len(m.ready))
		w.answer(s)
	default:
		w.note("delete")
		must(s.DeleteQueue("once", unconditionally))
		*m = dedup{kind: m.kind, serial: m.serial, now: m.now}
		w.answer(s)
		return
	}
	if ready := w.VHost("/").Queue("once").Stats().Ready; ready != len(m.ready) {
		violate("the queue has %d messages, want %v, at %d with keys until %v", ready, m.ready, *m.now, m.expires)
	}
}

func (m *dedup) publish(w *world, s *vhost.Access) {
	var run []vhost.Publication
	var refused []bool
	for range 1 + w.IntN(3) {
		m.serial++
		p, key := w.parcel(m.serial), w.IntN(dedupKeys)
		w.note("publish %v with key %d", p, key)
		isNew, full := m.expires[key] <= *m.now, len(m.ready) == dedupLength
		run, refused = append(run, m.keyed(p, key)), append(refused, isNew && full)
		if isNew && !full {
			m.ready, m.expires[key] = append(m.ready, original{p, key, w.committer.Gathering()}), m.now.Add(dedupWindow)
			if m.kind == byTwins {
				m.expires[key] = blocklog.Forever
			}
		}
	}
	stored := s.Publish(run)
	for i := range run {
		if run[i].Refused != refused[i] {
			violate("message %d of the run: refused is %v", i, run[i].Refused)
		}
	}
	// The confirm of a duplicate answers for its original.
	if slices.Contains(refused, false) && w.oneIn(2) {
		w.confirm(stored)
	}
}

func (m *dedup) get(w *world, s *vhost.Access) {
	if len(m.ready) == 0 {
		return
	}
	w.note("get")
	d, _, err := s.Get("once", true)
	check(err)
	if d.Message.IsZero() || parcelOf(d.Message) != m.ready[0].parcel {
		violate("the next message is not %v", m.ready[0])
	}
	w.mustBeCommitted(m.ready[0].epoch, m.ready[0].id, "its key")
	m.leave(1)
}

func (m *dedup) elapse(now clock.Time) { *m.now = now }

func (m *dedup) survivor() scenario {
	left := *m
	left.ready = nil
	for _, o := range m.ready {
		left.ready = append(left.ready, original{parcel: o.parcel, key: o.key})
	}
	return &left
}

func (m *dedup) restarted(bool) {}

func (m *dedup) describe(ready []parcel, expires [dedupKeys]clock.Time) string {
	for key, at := range expires {
		if at <= *m.now {
			expires[key] = 0
		}
	}
	return fmt.Sprint(ready, "\nkeys ", expires)
}

func (m *dedup) expected() string {
	if !m.exists {
		return ""
	}
	var ready []parcel
	for _, o := range m.ready {
		ready = append(ready, o.parcel)
	}
	return m.describe(ready, m.expires)
}

func (m *dedup) observe(b *broker) string {
	s := b.session()
	q := s.VHost().Queue("once")
	if q == nil {
		return ""
	}
	if m.kind == byTwins {
		return m.probe(s, q)
	}
	id := q.ID
	if m.kind == byExchange {
		id = s.VHost().Exchange("once").Cache.ID
	}
	found := m.describe(drain(s, "once"), storedKeys(b, id))
	b.clock.Advance(100 * year)
	check(b.committer.Flush())
	if left := storedKeys(b, id); slices.Max(left[:]) != 0 {
		violate("keys outlive their window: %v", left)
	}
	return found
}

// probe finds out which keys are held by publishing each.
func (m *dedup) probe(s *vhost.Access, q *queue.Queue) string {
	var expires [dedupKeys]clock.Time
	before := q.Stats()
	for key := range expires {
		duplicates := q.Stats().Duplicates
		s.Publish([]vhost.Publication{m.keyed(parcel{size: 16}, key)})
		if q.Stats().Duplicates > duplicates {
			expires[key] = blocklog.Forever
		}
	}
	return m.describe(drain(s, "once")[:before.Ready], expires)
}

// storedKeys reads from the store when each key expires.
func storedKeys(b *broker, queueID uint64) (expires [dedupKeys]clock.Time) {
	for i := range expires {
		sum := sha256.Sum256([]byte(strconv.Itoa(i)))
		key := slices.Concat(binary.BigEndian.AppendUint16(commit.KindMessages.Key(queueID), blocklog.KeyClass), sum[:16], []byte{0})
		if value, err := commit.Read(b.disk, persistence.Replicated, key); err == nil {
			expires[i] = clock.Time(binary.BigEndian.Uint64(value))
		}
	}
	return expires
}
