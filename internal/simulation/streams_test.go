package simulation

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/settmq/settmq/internal/clock"
	"github.com/settmq/settmq/internal/commit"
	"github.com/settmq/settmq/internal/field"
	"github.com/settmq/settmq/internal/message"
	"github.com/settmq/settmq/internal/queue"
	"github.com/settmq/settmq/internal/vhost"
)

const (
	streamAge   = time.Hour
	streamBytes = 36_000
)

// groupRules are the consumer groups of the scenario, by name.
var groupRules = [...]struct {
	name            string
	keyed, filtered bool
}{{name: "filtered", filtered: true}, {name: "keyed", keyed: true}, {name: "plain"}}

// streams is the scenario of a stream with retention, lone readers and groups.
//
// A group may or may not have copied a message by the time retention drops it,
// so the model speaks only of what the stream still holds.
type streams struct {
	exists bool
	events []event // that retention has left
	next   int64
	groups [len(groupRules)]group
	serial int
}

type event struct {
	parcel
	offset int64
	at     clock.Time
	epoch  commit.Epoch
}

func (e event) String() string { return fmt.Sprintf("%d:%d/%d", e.offset, e.id, e.size) }

func (e event) key() string { return strconv.Itoa(e.id % 3) }

type group struct {
	exists bool
	owed   []event
	// seen is the ids that the group was given since its last rewind. All copies
	// share it: a crash does not make a consumer forget.
	seen map[int]bool

	worker   *worker
	receipts map[int64]queue.Receipt
	acked    map[string]commit.Epoch
}

func newStreams() scenario {
	m := new(streams)
	for i := range m.groups {
		m.groups[i].seen = map[int]bool{}
	}
	return m
}

func groupArguments(i int) []field.Field {
	arguments := []field.Field{text("x-stream-group", groupRules[i].name)}
	if groupRules[i].keyed {
		arguments = append(arguments, text("x-message-group-header", "x-stream-filter-value"))
	}
	if groupRules[i].filtered {
		arguments = append(arguments, text("x-stream-filter", "1"))
	}
	return arguments
}

func (m *streams) act(w *world) {
	s := w.session()
	if !m.exists {
		w.note("declare")
		// Deduplication keys share the stream's store, and must not take offsets.
		declare(s, "log", text("x-queue-type", "stream"), text("x-max-age", "1h"), number("x-max-length-bytes", streamBytes),
			field.Field{Name: "x-message-deduplication", Value: field.Bool(true)})
		m.exists = true
		w.answer(s)
		return
	}
	m.poll(w)
	i := w.IntN(len(m.groups))
	switch g, n := &m.groups[i], w.IntN(200); {
	case n < 55:
		m.publish(w, s)
	case n < 65:
		m.read(w)
	case n < 70 && len(m.events) > 0:
		w.jumpTo(pick(w, m.events...).at.Add(streamAge))
	case n == 70:
		w.note("delete")
		must(s.DeleteQueue("log", unconditionally))
		for i := range m.groups {
			m.groups[i].forget()
		}
		m.exists, m.events, m.next = false, nil, 0
		w.answer(s)
		return
	case g.worker == nil:
		w.note("join %s", groupRules[i].name)
		if !g.exists {
			g.exists, g.owed = true, m.from(i, 0)
		}
		g.worker, g.receipts = w.worker("log", pick(w, 1, 3, 20), groupArguments(i)...), map[int64]queue.Receipt{}
	case n < 175:
		m.settle(w, i)
	case n < 188:
		w.note("leave %s", groupRules[i].name)
		g.leave()
	case n < 197:
		g.leave()
		offset := m.next - w.Int64N(min(m.next, 30)+1)
		w.note("rewind %s to %d", groupRules[i].name, offset)
		check(s.Rewind("log", groupRules[i].name, field.Int(offset)))
		g.owed = m.from(i, offset)
		clear(g.seen)
		w.answer(s)
	default:
		w.note("delete %s", groupRules[i].name)
		check(s.DeleteGroup("log", groupRules[i].name))
		g.forget()
		w.answer(s)
	}
	m.poll(w)
	if stats := w.VHost("/").Queue("log").Stats(); int64(stats.FirstOffset) != m.first() || int64(stats.NextOffset) != m.next {
		violate("the stream holds offsets %d to %d, want %d to %d", stats.FirstOffset, stats.NextOffset, m.first(), m.next)
	}
}

func (m *streams) first() int64 { return m.next - int64(len(m.events)) }

// from returns what a group is to see from an offset on.
func (m *streams) from(i int, offset int64) []event {
	return slices.DeleteFunc(slices.Clone(m.events), func(e event) bool {
		return e.offset < offset || (groupRules[i].filtered && e.key() != "1")
	})
}

func (g *group) forget() {
	clear(g.seen)
	*g = group{seen: g.seen}
}

func (g *group) leave() {
	var receipts []queue.Receipt
	for _, offset := range slices.Sorted(maps.Keys(g.receipts)) {
		receipts = append(receipts, g.receipts[offset])
	}
	g.worker.die(receipts)
	g.worker, g.receipts = nil, nil
}

func (m *streams) publish(w *world, s *vhost.Access) {
	var run []vhost.Publication
	first := m.next
	for range 1 + w.IntN(5) {
		m.serial++
		e := event{w.parcel(m.serial), m.next, w.clock.Now(), w.committer.Gathering()}
		run = append(run, e.to("", "log", headers(text("x-stream-filter-value", e.key()), number("x-deduplication-header", int64(e.id)))))
		m.events, m.next = append(m.events, e), m.next+1
	}
	w.note("publish offsets %d to %d", first, m.next)
	for i := range m.groups {
		if g := &m.groups[i]; g.exists {
			g.owed = append(g.owed, m.from(i, first)...)
		}
	}
	m.elapse(w.clock.Now())
	if stored := s.Publish(run); w.oneIn(2) {
		w.confirm(stored)
	}
}

// elapse applies retention.
func (m *streams) elapse(now clock.Time) {
	bytes := 0
	for _, e := range m.events {
		bytes += e.size
	}
	for len(m.events) > 0 && (bytes > streamBytes || m.events[0].at.Add(streamAge) <= now) {
		bytes, m.events = bytes-m.events[0].size, m.events[1:]
	}
	for i := range m.groups {
		m.groups[i].owed = slices.DeleteFunc(m.groups[i].owed, func(e event) bool { return e.offset < m.first() })
	}
}

func eventOf(d *queue.Delivery) event {
	delivered := must(message.New(message.Envelope{}, d.Properties(new([]byte)), nil))
	header, _ := delivered.Header("x-stream-offset")
	offset, _ := header.AsInt()
	return event{parcel: parcelOf(d.Message), offset: offset}
}

// readAll acknowledges all that a new consumer gets, and returns it.
func readAll(b *broker, arguments ...field.Field) (all []event) {
	k := b.worker("log", 50, arguments...)
	defer k.die(nil)
	for got := k.await(b.committer); len(got) > 0; got = k.await(b.committer) {
		for i := range got {
			all = append(all, eventOf(&got[i]))
			b.settle([]queue.Receipt{got[i].Receipt}, queue.Ack)
		}
	}
	return all
}

// read is a lone consumer.
func (m *streams) read(w *world) {
	offset := w.Int64N(m.next + 1)
	w.note("read from %d", offset)
	got, want := readAll(w.broker, number("x-stream-offset", offset)), m.events[max(offset-m.first(), 0):]
	if fmt.Sprint(got) != fmt.Sprint(want) {
		violate("from offset %d the stream gives %v, want %v", offset, got, want)
	}
	for _, e := range want {
		w.mustBeCommitted(e.epoch, e.id, "its offset")
	}
}

func (m *streams) poll(w *world) {
	for i := range m.groups {
		g := &m.groups[i]
		if g.worker == nil {
			continue
		}
		visible, wait := g.worker.poll(w.committer)
		for k := range visible {
			m.receive(w, i, &visible[k])
		}
		if wait == 0 && !groupRules[i].keyed && len(g.receipts) < g.worker.consumer.Prefetch && slices.ContainsFunc(g.owed, g.free) {
			violate("%s is idle, and owed %v", groupRules[i].name, g.owed)
		}
	}
}

func (g *group) free(e event) bool {
	_, claimed := g.receipts[e.offset]
	return !claimed
}

func (m *streams) receive(w *world, i int, d *queue.Delivery) {
	g, rules, e := &m.groups[i], groupRules[i], eventOf(d)
	w.note("%s receives %v", rules.name, e)
	if !g.free(e) || (g.seen[e.id] && !d.Redelivered) {
		violate("%s gets %v again, redelivered %v", rules.name, e, d.Redelivered)
	}
	if rules.keyed {
		w.mustBeCommitted(g.acked[e.key()], e.id, "the ack of its key's last message")
	}
	g.receipts[e.offset], g.seen[e.id] = d.Receipt, true
	if e.offset < m.first() {
		return
	}
	at := slices.IndexFunc(g.owed, func(owed event) bool { return owed.String() == e.String() })
	if at < 0 {
		violate("%s gets %v, and is owed %v", rules.name, e, g.owed)
	}
	w.mustBeCommitted(g.owed[at].epoch, e.id, "its offset")
	for _, earlier := range g.owed[:at] {
		if (rules.keyed && earlier.key() == e.key()) || (!rules.keyed && !g.seen[earlier.id]) {
			violate("%s gets %v before %v", rules.name, e, earlier)
		}
	}
}

func (m *streams) settle(w *world, i int) {
	g, outcome, share := &m.groups[i], pick(w, queue.Ack, queue.Ack, queue.Ack, queue.Requeue), pick(w, 1, 1, 3)
	var receipts []queue.Receipt
	for _, offset := range slices.Sorted(maps.Keys(g.receipts)) {
		if !w.oneIn(share) {
			continue
		}
		w.note("%s settles %d with outcome %d", groupRules[i].name, offset, outcome)
		receipts = append(receipts, g.receipts[offset])
		delete(g.receipts, offset)
		if at := slices.IndexFunc(g.owed, func(e event) bool { return e.offset == offset }); at >= 0 && outcome == queue.Ack {
			if g.acked == nil {
				g.acked = map[string]commit.Epoch{}
			}
			g.acked[g.owed[at].key()] = w.committer.Gathering()
			g.owed = slices.Delete(g.owed, at, at+1)
		}
	}
	w.settle(receipts, outcome)
}

func (m *streams) survivor() scenario {
	committed := func(events []event) []event {
		events = slices.Clone(events)
		for i := range events {
			events[i].epoch = 0
		}
		return events
	}
	left := *m
	left.events = committed(m.events)
	for i, g := range m.groups {
		left.groups[i] = group{exists: g.exists, owed: committed(g.owed), seen: g.seen}
	}
	return &left
}

func (m *streams) restarted(bool) {}

func (m *streams) expected() string {
	if !m.exists {
		return ""
	}
	var text strings.Builder
	fmt.Fprintln(&text, m.events, "up to", m.next)
	for i, g := range m.groups {
		if g.exists {
			fmt.Fprintln(&text, groupRules[i].name, g.owed)
		}
	}
	return text.String()
}

func (m *streams) observe(b *broker) string {
	s := b.session()
	q := s.VHost().Queue("log")
	if q == nil {
		return ""
	}
	var found strings.Builder
	stats, groups := q.Stats(), q.Groups()
	fmt.Fprintln(&found, readAll(b, text("x-stream-offset", "first")), "up to", stats.NextOffset)
	for i, rules := range groupRules {
		if slices.ContainsFunc(groups, func(g queue.GroupStats) bool { return g.Name == rules.name }) {
			owed := slices.DeleteFunc(readAll(b, groupArguments(i)...), func(e event) bool { return e.offset < int64(stats.FirstOffset) })
			slices.SortStableFunc(owed, func(a, b event) int { return int(a.offset - b.offset) })
			fmt.Fprintln(&found, rules.name, owed)
		}
	}
	return found.String()
}
