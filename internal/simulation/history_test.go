package simulation

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/settmq/settmq/internal/backlog"
	"github.com/settmq/settmq/internal/clock"
	"github.com/settmq/settmq/internal/field"
	"github.com/settmq/settmq/internal/history"
	"github.com/settmq/settmq/internal/message"
	"github.com/settmq/settmq/internal/queue"
	"github.com/settmq/settmq/internal/vhost"
)

// The queues of the scenario. "work" retries, "brief" has a TTL and a length limit, and
// both dead-letter to "dead". "unique" deduplicates.
var storied = []string{"work", "brief", "dead", "unique"}

const (
	briefTTL    = 20 * time.Second
	briefLength = 4
)

// stories is the scenario of history: each message's events, which a crash must leave as
// it leaves the message.
type stories struct {
	declared int
	lives    []life // in order of arrival
	serial   int
}

// life is one message in one queue.
type life struct {
	parcel
	queue, diedIn string
	events        string
	gone          bool
	receipt       *queue.Receipt // while it is out
	expires       clock.Time
}

func newStories() scenario { return new(stories) }

func (l *life) then(event string, gone bool) {
	l.events, l.gone, l.receipt = l.events+" "+event, gone, nil
}

func (l *life) waitsIn(name string) bool { return l.queue == name && !l.gone && l.receipt == nil }

// those returns the indexes of some lives.
func (m *stories) those(pick func(*life) bool) (indexes []int) {
	for i := range m.lives {
		if pick(&m.lives[i]) {
			indexes = append(indexes, i)
		}
	}
	return indexes
}

func (m *stories) waiting(name string) []int {
	return m.those(func(l *life) bool { return l.waitsIn(name) })
}

func (m *stories) act(w *world) {
	s := w.session()
	switch n := w.IntN(100); {
	case m.declared < len(storied):
		m.declare(w, s)
	case n < 22:
		m.publish(w, s)
	case n < 50:
		m.get(w, s)
	case n < 80:
		m.settle(w)
	case n < 84:
		w.jumpTo(w.clock.Now().Add(45 * time.Second))
	case n < 88:
		name := pick(w, storied[:3]...)
		w.note("purge %s", name)
		must(s.Purge(name))
		for _, i := range m.waiting(name) {
			m.lives[i].then("purged", true)
		}
		w.answer(s)
	case n < 93:
		m.replay(w, s)
	case len(m.lives) > 0:
		m.lookUp(w, s)
	}
}

func (m *stories) declare(w *world, s *vhost.Access) {
	name := storied[m.declared]
	arguments := field.Table{text("x-history-age", "1Y"), {Name: "x-history-bodies", Value: field.Bool(true)}}
	dead := field.Table{text("x-dead-letter-exchange", ""), text("x-dead-letter-routing-key", "dead")}
	switch name {
	case "work":
		arguments = slices.Concat(arguments, dead, field.Table{text("x-delayed-retry-type", "failed"), number("x-delayed-retry-min", 40_000)})
	case "brief":
		arguments = slices.Concat(arguments, dead, field.Table{number("x-message-ttl", briefTTL.Milliseconds()), number("x-max-length", briefLength)})
	case "unique":
		arguments = append(arguments, field.Field{Name: "x-message-deduplication", Value: field.Bool(true)},
			text("x-deduplication-property", "correlation_id"), number("x-cache-ttl", year.Milliseconds()))
	}
	w.note("declare %s", name)
	declare(s, name, arguments...)
	m.declared++
	w.answer(s)
}

func (m *stories) publish(w *world, s *vhost.Access) {
	name := pick(w, "work", "work", "brief", "unique")
	var run []vhost.Publication
	for range 1 + w.IntN(3) {
		m.serial++
		l := life{parcel: w.parcel(m.serial), queue: name, events: "enqueued", expires: w.clock.Now().Add(briefTTL)}
		twin := func(other life) bool { return other.queue == name && other.id%16 == l.id%16 }
		if name == "unique" {
			l.persistent = true
			if slices.ContainsFunc(m.lives, twin) {
				l.events, l.gone = "duplicate", true
			}
		}
		properties := message.Properties{MessageID: message.Some(strconv.Itoa(l.id)), CorrelationID: message.Some(fmt.Sprint("c", l.id%16))}
		run, m.lives = append(run, l.to("", name, properties)), append(m.lives, l)
		if brief := m.waiting("brief"); len(brief) > briefLength {
			m.die(brief[0], "maxlen")
		}
	}
	w.note("publish up to %d to %s", m.serial, name)
	if stored := s.Publish(run); stored && w.oneIn(2) {
		w.confirm(stored)
	}
}

func (m *stories) die(i int, why string) {
	l := &m.lives[i]
	l.then("dead_lettered:"+why+"[dead]", true)
	m.lives = append(m.lives, life{parcel: l.parcel, queue: "dead", diedIn: l.queue, events: "enqueued:dead_lettered[" + l.queue + "]"})
}

// get leaves the order of delivery to the other scenarios. A copy may wait beside its original.
func (m *stories) get(w *world, s *vhost.Access) {
	noAck := w.oneIn(4)
	d, _, err := s.Get("work", noAck)
	check(err)
	if d.Message.IsZero() {
		return
	}
	p := parcelOf(d.Message)
	w.note("get %d, noAck %v", p.id, noAck)
	i := slices.IndexFunc(m.lives, func(l life) bool { return l.waitsIn("work") && l.parcel == p })
	if i < 0 {
		violate("got %v, which does not wait", p)
	}
	l := &m.lives[i]
	l.then("delivered", false)
	l.receipt = &d.Receipt
	if noAck {
		l.then("acked", true)
	}
}

func (m *stories) settle(w *world) {
	out := m.those(func(l *life) bool { return l.receipt != nil })
	if len(out) == 0 {
		return
	}
	i, outcome := pick(w, out...), pick(w, queue.Ack, queue.Reject, queue.Requeue, queue.Nack)
	l := &m.lives[i]
	w.note("settle %d with outcome %d", l.id, outcome)
	w.settle([]queue.Receipt{*l.receipt}, outcome)
	l.then(map[queue.Outcome]string{queue.Ack: "acked", queue.Reject: "rejected", queue.Requeue: "retrying", queue.Nack: "requeued"}[outcome], outcome == queue.Ack)
	if outcome == queue.Reject {
		m.die(i, "rejected")
	}
}

func (m *stories) replay(w *world, s *vhost.Access) {
	w.note("replay")
	replay := backlog.NewReplay(s.VHost().Queue("dead"), backlog.Selection{Queue: "work", Count: 2})
	for !must(replay.Step(s.Op(), backlog.Targets{Find: s.VHost().Queue, Lock: new(sync.Mutex)})) {
	}
	letters := m.those(func(l *life) bool { return l.waitsIn("dead") && l.diedIn == "work" })
	for _, i := range letters[:min(len(letters), 2)] {
		m.lives[i].then("replayed[work]", true)
		m.lives = append(m.lives, life{parcel: m.lives[i].parcel, queue: "work", events: "enqueued:replayed[dead]"})
	}
}

// lookUp finds a message by its key, and sends one that is gone for good again.
func (m *stories) lookUp(w *world, s *vhost.Access) {
	id := pick(w, m.lives...).id
	w.note("look up %d", id)
	name := m.lives[slices.IndexFunc(m.lives, func(l life) bool { return l.id == id })].queue
	found, _, err := s.History(context.Background(), name, history.Query{Key: strconv.Itoa(id), Count: 1000})
	check(err)
	w.reveal(w.now() - 1) // a lookup shows only what is synced
	lives := m.those(func(l *life) bool { return l.id == id && l.queue == name })
	if got, want := tell(found), m.tell(lives); got != want {
		violate("the history of %d is\n%swant\n%s", id, got, want)
	}
	if name == "work" && len(m.those(func(l *life) bool { return l.id == id && !l.gone })) == 0 {
		w.note("resend it")
		check(s.Resend(context.Background(), name, found[0].Seq))
		first := &m.lives[lives[0]]
		first.then("replayed:resent[work]", true)
		m.lives = append(m.lives, life{parcel: first.parcel, queue: name, events: "enqueued:resent"})
		w.answer(s)
	}
}

func (m *stories) elapse(now clock.Time) {
	for _, i := range m.waiting("brief") {
		if m.lives[i].expires <= now {
			m.lives[i].then("expired", false)
			m.die(i, "expired")
		}
	}
}

func (m *stories) survivor() scenario {
	left := *m
	left.lives = slices.Clone(m.lives)
	for i := range left.lives {
		switch l := &left.lives[i]; {
		case !l.gone && !l.persistent:
			l.then("dropped:restart", true)
		case l.receipt != nil:
			l.then("requeued:restart", false)
		}
	}
	return &left
}

func (m *stories) restarted(bool) {}

func (m *stories) tell(lives []int) string {
	var b strings.Builder
	for _, i := range lives {
		l := &m.lives[i]
		fmt.Fprintln(&b, l.queue, l.id, l.size, l.gone, l.events)
	}
	return b.String()
}

func tell(found []*history.Story) string {
	var b strings.Builder
	for _, s := range found {
		if s.Incomplete || s.Message.IsZero() || strconv.Itoa(parcelOf(s.Message).id) != s.Key(history.MessageID) {
			violate("a story is incomplete, or lacks its own body: %+v", s)
		}
		fmt.Fprint(&b, s.Queue, " ", s.Key(history.MessageID), " ", s.BodySize, " ", s.Gone)
		for _, e := range s.Events {
			b.WriteString(" " + strings.TrimSuffix(e.Kind.String()+":"+e.Reason, ":"))
			if len(e.Queues) > 0 {
				fmt.Fprint(&b, e.Queues)
			}
		}
		b.WriteString("\n")
	}
	return b.String()
}

func (m *stories) expected() (all string) {
	for _, name := range storied[:m.declared] {
		all += name + ":\n" + m.tell(m.those(func(l *life) bool { return l.queue == name }))
	}
	return all
}

// observe also holds each history to its queue, whatever the model says.
func (m *stories) observe(b *broker) (all string) {
	s := b.session()
	for _, name := range storied {
		q := s.VHost().Queue(name)
		if q == nil {
			break
		}
		found := allStories(s, name)
		all += name + ":\n" + tell(found)

		open := slices.DeleteFunc(found, func(s *history.Story) bool { return s.Gone })
		for _, p := range drain(s, name) {
			i := slices.IndexFunc(open, func(s *history.Story) bool { return parcelOf(s.Message) == p })
			if i < 0 {
				violate("%s holds %v, which its history does not say", name, p)
			}
			open = slices.Delete(open, i, i+1)
		}
		if retrying := q.Stats().Scheduled; len(open) != retrying {
			violate("%s has %d retries left, and its history says\n%s", name, retrying, tell(open))
		}
	}
	return all
}

func allStories(s *vhost.Access, name string) (found []*history.Story) {
	for after := new(history.Cursor); after != nil; {
		page, next, err := s.History(context.Background(), name, history.Query{After: *after, Count: 50})
		check(err)
		found, after = append(found, page...), next
	}
	return found
}

// possibleLife is the orders in which events can come.
var possibleLife = regexp.MustCompile(`^(duplicate |dropped |rejected (dead_lettered |dropped )|enqueued ` +
	`(delivered (requeued |retrying )|delivered rejected requeued |(expired )?requeued )*` +
	`(delivered acked |(delivered )?(rejected |expired )?(dead_lettered |dropped )|delivered rejected |expired |purged |replayed ))$`)

// checkAllStoriesEnd is for a queue that is empty. Each story has to be possible and over,
// unless it owns up to a gap.
func (b *broker) checkAllStoriesEnd(name string) (acks, incomplete int) {
	for _, s := range allStories(b.session(), name) {
		events := ""
		for _, e := range s.Events {
			events += e.Kind.String() + " "
		}
		switch {
		case s.Incomplete:
			incomplete++
		case !s.Gone || (s.Omitted == 0 && !possibleLife.MatchString(events)):
			violate("%s is empty, and has the story %s: %+v", name, events, s)
		case strings.HasSuffix(events, "acked "):
			acks++
		}
	}
	return acks, incomplete
}
