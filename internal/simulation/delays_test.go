package simulation

import (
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
	"github.com/settmq/settmq/internal/message"
	"github.com/settmq/settmq/internal/queue"
	"github.com/settmq/settmq/internal/vhost"
	"github.com/settmq/settmq/persistence"
)

const later = "later"

// delays is the scenario of a delayed exchange that is bound to one queue. A
// message is pending or routed, never both, and is routed at its time exactly.
type delays struct {
	exists    bool
	pending   []delayed // soonest first, and no two at one time
	routed    []delayed
	serial    int
	committer *commit.Committer // of this life, once it has acted
}

type delayed struct {
	parcel
	due      clock.Time
	routedIn commit.Epoch
}

func (d delayed) String() string { return fmt.Sprintf("%d/%d@%d", d.id, d.size, d.due) }

func newDelays() scenario { return new(delays) }

func (m *delays) act(w *world) {
	m.committer = w.committer
	s := w.session()
	switch n := w.IntN(100); {
	case !m.exists:
		w.note("declare")
		must(s.DeclareExchange(exchange.Definition{
			Name: later, Type: "x-delayed-message", Durable: true, Arguments: field.Table{text("x-delayed-type", "fanout")},
		}))
		declare(s, "due")
		check(s.Bind(vhost.BindingDefinition{Source: later, Destination: "due"}))
		m.exists = true
		w.answer(s)
	case n < 25:
		m.publish(w, s)
	case n < 68:
		m.get(w, s)
	case len(m.pending) == 0:
	case n < 85:
		w.jumpTo(m.pending[w.IntN(min(len(m.pending), pick(w, 1, 1, 3, 20)))].due)
	case n < 99:
		m.end(w, s)
	default:
		w.note("delete")
		check(s.DeleteExchange(later, false))
		must(s.DeleteQueue("due", unconditionally))
		m.exists, m.pending, m.routed = false, nil, nil
		w.answer(s)
		return
	}
	if ready := w.VHost("/").Queue("due").Stats().Ready; ready != len(m.routed) {
		violate("%d messages have been routed, want %v, with %v pending", ready, m.routed, m.pending)
	}
}

func (m *delays) publish(w *world, s *vhost.Access) {
	var run []vhost.Publication
	// Each level of the wheel reaches 16 times as far as the last.
	reach := min(int64(2000)<<(4*w.IntN(8)), queue.MaxDelay)
	for range 1 + w.IntN(pick(w, 1, 4, 12)) {
		if w.oneIn(6) {
			id, d := delayID(m.serial+2-w.IntN(10)), pick(w, message.Cancel, message.Release)
			w.note("%v %s", d, id)
			run = append(run, decision(later, id, d))
			m.decide(id, d)
			continue
		}
		ms := 1 + w.Int64N(reach)
		due := w.clock.Now().Add(time.Duration(ms) * time.Millisecond)
		i, taken := slices.BinarySearchFunc(m.pending, due, func(d delayed, due clock.Time) int { return int(d.due - due) })
		if taken {
			continue
		}
		m.serial++
		d, properties := delayed{parcel: w.parcel(m.serial), due: due}, headers(number("x-delay", ms))
		properties.MessageID.Set(delayID(d.id))
		run, m.pending = append(run, d.to(later, "", properties)), slices.Insert(m.pending, i, d)
		w.note("publish %v", d)
	}
	if len(run) > 0 {
		w.confirm(s.Publish(run))
	}
}

func (m *delays) get(w *world, s *vhost.Access) {
	w.note("get")
	d, _, err := s.Get("due", true)
	check(err)
	if d.Message.IsZero() || len(m.routed) == 0 {
		if !d.Message.IsZero() || len(m.routed) > 0 {
			violate("the queue is empty: %v; want %v in it", d.Message.IsZero(), m.routed)
		}
		return
	}
	if got := parcelOf(d.Message); got != m.routed[0].parcel {
		violate("got %v, want %v", got, m.routed[0])
	}
	w.mustBeCommitted(m.routed[0].routedIn, m.routed[0].id, "its routing")
	m.routed = m.routed[1:]
}

// end cancels or releases the messages of one id.
func (m *delays) end(w *world, s *vhost.Access) {
	i, d := w.IntN(len(m.pending)), pick(w, message.Cancel, message.Release)
	id := delayID(m.pending[i].id)
	w.note("%v %s by the API", d, id)
	if got, want := must(s.Decide(later, id, d)).Count, m.decide(id, d); got != want {
		violate("%d messages have the id %s, want %d", got, id, want)
	}
	if !w.oneIn(3) {
		w.answer(s)
	}
}

// decide ends the messages with an id in the order they came, and returns their number.
func (m *delays) decide(id string, d message.Decision) int {
	other := func(p delayed) bool { return delayID(p.id) != id }
	ended := slices.DeleteFunc(slices.Clone(m.pending), other)
	m.pending = slices.DeleteFunc(m.pending, func(p delayed) bool { return !other(p) })
	slices.SortFunc(ended, func(a, b delayed) int { return a.id - b.id })
	for _, p := range ended {
		if d == message.Release {
			m.route(p)
		}
	}
	return len(ended)
}

// delayID gives every other message an id that many have.
func delayID(serial int) string {
	if serial%2 == 0 {
		return fmt.Sprint("shared ", serial%7)
	}
	return strconv.Itoa(serial)
}

func (m *delays) route(d delayed) {
	if m.committer != nil {
		d.routedIn = m.committer.Gathering()
	}
	m.routed = append(m.routed, d)
}

func (m *delays) elapse(now clock.Time) {
	for ; len(m.pending) > 0 && m.pending[0].due <= now; m.pending = m.pending[1:] {
		m.route(m.pending[0])
	}
}

// survivor keeps a transient message only while it is pending.
func (m *delays) survivor() scenario {
	left := &delays{exists: m.exists, pending: slices.Clone(m.pending), serial: m.serial}
	for _, d := range m.routed {
		d.routedIn = 0
		if d.persistent {
			left.routed = append(left.routed, d)
		}
	}
	return left
}

func (m *delays) restarted(bool) {}

func (m *delays) expected() string {
	if !m.exists {
		return ""
	}
	var routed []parcel
	for _, d := range m.routed {
		routed = append(routed, d.parcel)
	}
	return fmt.Sprint("pending ", m.pending, "\nrouted ", routed)
}

func (m *delays) observe(b *broker) string {
	s := b.session()
	if s.CheckExchange(later) != nil {
		return ""
	}
	var pending []delayed
	var inOrder []parcel
	listed, _, err := s.ListDelayed(later, queue.Position{}, 1<<20, "")
	check(err)
	for _, d := range listed {
		pending, inOrder = append(pending, delayed{parcel: parcelOf(d.Message), due: d.Due}), append(inOrder, parcelOf(d.Message))
		byID, _, err := s.ListDelayed(later, queue.Position{}, 1<<20, delayID(parcelOf(d.Message).id))
		if err != nil || !slices.ContainsFunc(byID, func(other queue.Delayed) bool { return other.Position == d.Position }) {
			violate("the index lacks %v: %v", parcelOf(d.Message), err)
		}
	}
	routed := drain(s, "due")
	if len(pending) > 0 {
		b.clock.Advance(pending[len(pending)-1].due.Sub(b.clock.Now()))
	}
	if got := drain(s, "due"); !slices.Equal(got, inOrder) {
		violate("of the pending %v, time routes %v", pending, got)
	}
	b.checkIndexesEmpty()
	return fmt.Sprint("pending ", pending, "\nrouted ", routed)
}

// checkIndexesEmpty is for when nothing waits in the exchange, and no decision stands.
func (b *broker) checkIndexesEmpty() {
	check(b.committer.Flush())
	from := binary.BigEndian.AppendUint16(commit.KindMessages.Key(b.VHost("/").Exchange(later).ID), blocklog.IndexClass)
	check(b.disk.Scan(persistence.Range{From: from, To: append(slices.Clone(from), 0xff, 0xff), KeysOnly: true}, func(key, _ []byte) bool {
		violate("with nothing left to find, the index has %x", key)
		return false
	}))
}
