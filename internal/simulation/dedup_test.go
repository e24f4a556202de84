package simulation

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/settmq/settmq/internal/blocklog"
	"github.com/settmq/settmq/internal/clock"
	"github.com/settmq/settmq/internal/commit"
	"github.com/settmq/settmq/internal/field"
	"github.com/settmq/settmq/internal/vhost"
	"github.com/settmq/settmq/persistence"
)

const (
	dedupWindow = 8 * time.Second
	dedupKeys   = 24
	dedupLength = 10
)

// dedup is the scenario of a deduplicating queue that refuses when it is full.
type dedup struct {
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
	ticket commit.Ticket
}

func newDedup() scenario { return &dedup{now: new(clock.Time)} }

func (m *dedup) act(w *world) {
	s := w.session()
	switch n := w.IntN(100); {
	case !m.exists:
		w.note("declare")
		declare(s, "once", field.Field{Name: "x-message-deduplication", Value: field.Bool(true)},
			number("x-cache-ttl", dedupWindow.Milliseconds()), number("x-max-length", dedupLength), text("x-overflow", "reject-publish"))
		m.exists = true
		w.answer(s)
	case n < 45:
		m.publish(w, s)
	case n < 88:
		m.get(w, s)
	case n < 96:
		w.jumpTo(pick(w, m.expires[:]...))
	case n < 99:
		w.note("purge")
		must(s.Purge("once"))
		m.ready = nil
		w.answer(s)
	default:
		w.note("delete")
		must(s.DeleteQueue("once", unconditionally))
		*m = dedup{serial: m.serial, now: m.now}
		w.answer(s)
		return
	}
	if ready := w.VHost("/").Queue("once").Stats().Ready; ready != len(m.ready) {
		violate("the queue has %d messages, want %v, at %d with keys until %v", ready, m.ready, *m.now, m.expires)
	}
}

func (m *dedup) publish(w *world, s *vhost.Session) {
	var run []vhost.Publication
	var refused []bool
	for range 1 + w.IntN(3) {
		m.serial++
		p, key := w.parcel(m.serial), w.IntN(dedupKeys)
		w.note("publish %v with key %d", p, key)
		isNew, full := m.expires[key] <= *m.now, len(m.ready) == dedupLength
		run, refused = append(run, p.to("", "once", headers(number("x-deduplication-header", int64(key))))), append(refused, isNew && full)
		if isNew && !full {
			m.ready, m.expires[key] = append(m.ready, original{p, w.committer.Gathering()}), m.now.Add(dedupWindow)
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

func (m *dedup) get(w *world, s *vhost.Session) {
	if len(m.ready) == 0 {
		return
	}
	w.note("get")
	d, _, err := s.Get("once", true)
	if check(err); d.Message.IsZero() || parcelOf(d.Message) != m.ready[0].parcel {
		violate("the next message is not %v", m.ready[0])
	}
	w.mustBeCommitted(m.ready[0].ticket, m.ready[0].id, "its key")
	m.ready = m.ready[1:]
}

func (m *dedup) elapse(now clock.Time) { *m.now = now }

func (m *dedup) survivor() scenario {
	left := *m
	left.ready = nil
	for _, o := range m.ready {
		left.ready = append(left.ready, original{parcel: o.parcel})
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
	found := m.describe(drain(s, "once"), storedKeys(b, q.ID))
	b.clock.Advance(100 * year)
	check(b.committer.Flush())
	if left := storedKeys(b, q.ID); slices.Max(left[:]) != 0 {
		violate("keys outlive their window: %v", left)
	}
	return found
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
