package simulation

import (
	"fmt"
	"slices"
	"sync"

	"github.com/settmq/settmq/internal/backlog"
	"github.com/settmq/settmq/internal/clock"
	"github.com/settmq/settmq/internal/field"
	"github.com/settmq/settmq/internal/queue"
	"github.com/settmq/settmq/internal/vhost"
)

const holdKeys = 4

// heldKeys is the scenario of a queue with per-key order that holds a key for its dead letter.
type heldKeys struct {
	drops  bool // the queue has no dead-letter exchange
	exists bool
	serial int
	keys   [holdKeys]keyLine
	dead   []keyedParcel
}

// keyLine is the messages of one key, in the order in which they have to be delivered.
type keyLine struct {
	waiting []parcel
	heldFor int            // the id of a dead letter, or 0
	out     *queue.Receipt // for the first that waits
}

type keyedParcel struct {
	parcel
	key int
}

func newHeldKeys() scenario { return new(heldKeys) }

func newHeldKeysThatDrop() scenario { return &heldKeys{drops: true} }

func (m *heldKeys) act(w *world) {
	s := w.session()
	switch n := w.IntN(100); {
	case !m.exists:
		w.note("declare")
		declare(s, "dead")
		arguments := []field.Field{text("x-message-group-header", "key"), {Name: "x-message-group-hold", Value: field.Bool(true)}}
		if !m.drops {
			arguments = append(arguments, text("x-dead-letter-exchange", ""), text("x-dead-letter-routing-key", "dead"))
		}
		declare(s, "q", arguments...)
		m.exists = true
		w.answer(s)
	case n < 20:
		m.publish(w, s)
	case n < 55:
		m.get(w, s)
	case n < 85:
		m.settle(w, w.IntN(holdKeys))
	case n < 94:
		m.replay(w, s)
	case n < 99:
		m.letGo(w, s, w.IntN(holdKeys))
	default:
		m.purge(w, s)
	}
	if got, want := heldOf(s), m.held(); !slices.Equal(got, want) {
		violate("keys %v are held, want %v", got, want)
	}
}

func heldOf(s *vhost.Access) (keys []string) {
	for _, k := range must(s.HeldKeys("q")) {
		keys = append(keys, k.Key)
	}
	slices.Sort(keys)
	return keys
}

func (m *heldKeys) held() (keys []string) {
	for key, line := range m.keys {
		if line.heldFor != 0 {
			keys = append(keys, fmt.Sprint(key))
		}
	}
	return keys
}

func keyOfDelivery(d *queue.Delivery) int {
	v, _ := d.Message.Header("key")
	key, _ := v.AsInt()
	return int(key)
}

func (m *heldKeys) publish(w *world, s *vhost.Access) {
	var run []vhost.Publication
	for range 1 + w.IntN(5) {
		m.serial++
		p, key := w.parcel(m.serial), w.IntN(holdKeys)
		run, m.keys[key].waiting = append(run, p.to("", "q", headers(number("key", int64(key))))), append(m.keys[key].waiting, p)
	}
	w.note("publish up to %d", m.serial)
	s.Publish(run)
}

func (line *keyLine) free() bool {
	return len(line.waiting) > 0 && line.heldFor == 0 && line.out == nil
}

func (m *heldKeys) get(w *world, s *vhost.Access) {
	w.clock.Advance(0) // a dead letter that is back is due
	d, _, err := s.Get("q", false)
	check(err)
	if d.Message.IsZero() {
		if i := slices.IndexFunc(m.keys[:], func(line keyLine) bool { return line.free() }); i >= 0 {
			violate("nothing is delivered, although key %d is free: %+v", i, m.keys[i])
		}
		return
	}
	line := &m.keys[keyOfDelivery(&d)]
	w.note("get %v", parcelOf(d.Message))
	if !line.free() || line.waiting[0] != parcelOf(d.Message) {
		violate("got %v, whose key has %+v", parcelOf(d.Message), *line)
	}
	line.out = &d.Receipt
}

func (m *heldKeys) settle(w *world, key int) {
	line, outcome := &m.keys[key], pick(w, queue.Ack, queue.Ack, queue.Reject, queue.Requeue)
	if line.out == nil {
		return
	}
	first := line.waiting[0]
	w.note("settle %v of key %d with outcome %d", first, key, outcome)
	w.settle([]queue.Receipt{*line.out}, outcome)
	line.out = nil
	if outcome != queue.Requeue {
		line.waiting = line.waiting[1:]
	}
	if outcome == queue.Reject {
		line.heldFor = first.id
	}
	if outcome == queue.Reject && !m.drops {
		m.dead = append(m.dead, keyedParcel{first, key})
	}
}

// replay moves one dead letter, which may be one whose key was let go, and does not wait for the commit.
func (m *heldKeys) replay(w *world, s *vhost.Access) {
	if len(m.dead) == 0 {
		return
	}
	dead, i := s.VHost().Queue("dead"), w.IntN(len(m.dead))
	page, _, err := backlog.Peek(dead, backlog.Cursor{}, i+1)
	check(err)
	letter := m.dead[i]
	w.note("replay %v", letter)
	replay := backlog.NewReplay(dead, backlog.Selection{Seqs: []uint64{page[i].Seq}})
	must(replay.Step(s.Op(), backlog.Targets{Find: s.VHost().Queue, Lock: new(sync.Mutex)}))
	if replay.Count != 1 {
		violate("the replay has done %+v", replay.Replayed)
	}
	m.dead = slices.Delete(m.dead, i, i+1)
	if line := &m.keys[letter.key]; line.heldFor == letter.id {
		line.heldFor, line.waiting = 0, append([]parcel{letter.parcel}, line.waiting...)
	} else {
		line.waiting = append(line.waiting, letter.parcel)
	}
}

func (m *heldKeys) letGo(w *world, s *vhost.Access, key int) {
	w.note("let key %d go", key)
	_, err := s.LetGo("q", queue.HoldChoice{Key: fmt.Sprint(key)})
	if (err == nil) != (m.keys[key].heldFor != 0) {
		violate("letting %+v go gives %v", m.keys[key], err)
	}
	if err == nil {
		m.keys[key].heldFor = 0
		w.answer(s)
	}
}

func (m *heldKeys) purge(w *world, s *vhost.Access) {
	w.note("purge")
	must(s.Purge("q"))
	for i := range m.keys {
		if line := &m.keys[i]; line.out == nil {
			line.waiting = nil
		} else {
			line.waiting = line.waiting[:1]
		}
	}
	w.answer(s)
}

func (m *heldKeys) elapse(clock.Time) {}

func (m *heldKeys) survivor() scenario {
	left := &heldKeys{drops: m.drops, exists: m.exists, serial: m.serial}
	left.dead = slices.DeleteFunc(slices.Clone(m.dead), func(p keyedParcel) bool { return !p.persistent })
	for i, line := range m.keys {
		left.keys[i] = keyLine{heldFor: line.heldFor, waiting: slices.DeleteFunc(slices.Clone(line.waiting), func(p parcel) bool { return !p.persistent })}
	}
	return left
}

func (m *heldKeys) restarted(bool) {}

func (m *heldKeys) expected() string {
	if !m.exists {
		return ""
	}
	var dead []parcel
	for _, letter := range m.dead {
		dead = append(dead, letter.parcel)
	}
	var free, behindHolds [holdKeys][]parcel
	for key, line := range m.keys {
		if line.heldFor == 0 {
			free[key] = line.waiting
		} else {
			behindHolds[key] = line.waiting
		}
	}
	return fmt.Sprint(dead, m.held(), free, behindHolds)
}

func (m *heldKeys) observe(b *broker) string {
	s := b.session()
	if s.VHost().Queue("q") == nil {
		return ""
	}
	drainByKey := func() (lines [holdKeys][]parcel) {
		for {
			d, _, err := s.Get("q", true)
			check(err)
			if d.Message.IsZero() {
				return lines
			}
			lines[keyOfDelivery(&d)] = append(lines[keyOfDelivery(&d)], parcelOf(d.Message))
		}
	}
	b.clock.Advance(year)
	held, free := heldOf(s), drainByKey()
	must(s.LetGo("q", queue.HoldChoice{All: true}))
	return fmt.Sprint(drain(s, "dead"), held, free, drainByKey())
}
