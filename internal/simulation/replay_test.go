package simulation

import (
	"fmt"
	"slices"
	"sync"

	"github.com/settmq/settmq/internal/backlog"
	"github.com/settmq/settmq/internal/clock"
	"github.com/settmq/settmq/internal/field"
	"github.com/settmq/settmq/internal/message"
	"github.com/settmq/settmq/internal/queue"
	"github.com/settmq/settmq/internal/vhost"
)

var homes = [...]string{"near", "far"}

// nearLength makes a replay wait for room, and so take more than one step.
const nearLength = 6

// replays is the scenario of a dead-letter queue from whose middle messages go
// back to the two queues where they died.
type replays struct {
	exists bool
	dead   []corpse
	home   [len(homes)][]parcel
	serial int

	replay *backlog.Replay // under way
	wanted []int           // the ids that it has yet to move or skip
}

type corpse struct {
	parcel
	home int
}

func newReplays() scenario { return new(replays) }

func (m *replays) act(w *world) {
	s := w.session()
	switch n := w.IntN(100); {
	case !m.exists:
		w.note("declare")
		declare(s, "dead")
		declare(s, "near", number("x-max-length", nearLength))
		declare(s, "far")
		m.exists = true
		w.answer(s)
	case n < 25:
		m.publish(w, s)
	case n < 60:
		m.step(w, s)
	case n < 80:
		home := w.IntN(len(homes))
		w.note("drain %s", homes[home])
		if got := drain(s, homes[home]); !slices.Equal(got, m.home[home]) {
			violate("%s holds %v, want %v", homes[home], got, m.home[home])
		}
		m.home[home] = nil
	case m.replay != nil:
	case n < 97:
		m.look(w, s)
	default:
		w.note("purge")
		must(s.Purge("dead"))
		m.dead = nil
		w.answer(s)
	}
	if ready := w.VHost("/").Queue("dead").Stats().Ready; ready != len(m.dead) {
		violate("%d messages are dead, want %v", ready, m.dead)
	}
}

func (m *replays) publish(w *world, s *vhost.Access) {
	var run []vhost.Publication
	durable, home := false, w.IntN(len(homes))
	for range 1 + w.IntN(12) {
		m.serial++
		if w.oneIn(3) {
			home = w.IntN(len(homes))
		}
		c := corpse{w.parcel(m.serial), home}
		death := field.Field{Name: "x-death", Value: field.Array(field.Nested(field.Table{text("queue", homes[home])}))}
		sent := c.to("", "dead", headers(death)).Message
		letter := must(message.New(message.Envelope{RoutingKey: "dead", DeadLettered: true}, sent.Properties(), sent.Body()))
		run, m.dead, durable = append(run, vhost.Publication{Message: letter}), append(m.dead, c), durable || c.persistent
	}
	w.note("publish up to %d", m.serial)
	if stored := s.Publish(run); durable && w.oneIn(2) {
		w.confirm(stored)
	}
}

// look takes the first few dead letters and returns them, or keeps them.
func (m *replays) look(w *world, s *vhost.Access) {
	var receipts []queue.Receipt
	for _, c := range m.dead[:min(len(m.dead), 1+w.IntN(3))] {
		d, _, err := s.Get("dead", false)
		check(err)
		if parcelOf(d.Message) != c.parcel {
			violate("got %v, want %v", parcelOf(d.Message), c)
		}
		receipts = append(receipts, d.Receipt)
	}
	outcome := pick(w, queue.Ack, queue.Requeue)
	w.note("settle %d with outcome %d", len(receipts), outcome)
	w.settle(receipts, outcome)
	if outcome == queue.Ack {
		m.dead = m.dead[len(receipts):]
	}
}

// begin selects by the queue of death, or by sequence number.
func (m *replays) begin(w *world, q *queue.Queue) {
	var selection backlog.Selection
	page, _, err := backlog.Peek(q, backlog.Cursor{}, len(m.dead))
	check(err)
	home, byHome, from, share := w.IntN(len(homes)), w.oneIn(3), w.IntN(len(page)), pick(w, 1, 2, 8)
	for i, c := range m.dead {
		switch {
		case byHome && c.home == home:
		case !byHome && (i == from || (i > from && i < len(page) && w.oneIn(share))):
			selection.Seqs = append(selection.Seqs, page[i].Seq)
		default:
			continue
		}
		m.wanted = append(m.wanted, c.id)
	}
	if byHome {
		selection.Queue = homes[home]
	}
	w.note("replay %v", m.wanted)
	m.replay = backlog.NewReplay(q, selection)
}

// step does not wait for the commit, so a crash can come at any point.
func (m *replays) step(w *world, s *vhost.Access) {
	if m.replay == nil {
		if len(m.dead) == 0 {
			return
		}
		m.begin(w, s.VHost().Queue("dead"))
	}
	w.note("replay a step")
	done, err := m.replay.Step(s.Op(), backlog.Targets{Find: s.VHost().Queue, Lock: new(sync.Mutex)})
	check(err)

	for filled := false; len(m.wanted) > 0; m.wanted = m.wanted[1:] {
		i := slices.IndexFunc(m.dead, func(c corpse) bool { return c.id == m.wanted[0] })
		c := m.dead[i]
		if full := c.home == 0 && len(m.home[0]) == nearLength; full && filled {
			break
		} else if !full {
			m.home[c.home], m.dead, filled = append(m.home[c.home], c.parcel), slices.Delete(m.dead, i, i+1), filled || c.home == 0
		}
	}
	if done != (len(m.wanted) == 0) {
		violate("the replay is done: %v, with %v still to go", done, m.wanted)
	}
	if done {
		m.replay = nil
	}
}

func (m *replays) elapse(clock.Time) {}

func (m *replays) survivor() scenario {
	left := &replays{exists: m.exists, serial: m.serial}
	left.dead = slices.DeleteFunc(slices.Clone(m.dead), func(c corpse) bool { return !c.persistent })
	for i := range m.home {
		left.home[i] = slices.DeleteFunc(slices.Clone(m.home[i]), func(p parcel) bool { return !p.persistent })
	}
	return left
}

func (m *replays) restarted(bool) {}

func (m *replays) expected() string {
	if !m.exists {
		return ""
	}
	var dead []parcel
	for _, c := range m.dead {
		dead = append(dead, c.parcel)
	}
	return fmt.Sprint(dead, m.home[0], m.home[1])
}

func (m *replays) observe(b *broker) string {
	s := b.session()
	if s.VHost().Queue("dead") == nil {
		return ""
	}
	return fmt.Sprint(drain(s, "dead"), drain(s, homes[0]), drain(s, homes[1]))
}
