package simulation

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/settmq/settmq/exchange"
	"github.com/settmq/settmq/internal/argument"
	"github.com/settmq/settmq/internal/clock"
	"github.com/settmq/settmq/internal/field"
	"github.com/settmq/settmq/internal/message"
	"github.com/settmq/settmq/internal/queue"
	"github.com/settmq/settmq/internal/vhost"
)

// halfIDs is how many ids the scenario uses, again and again.
const halfIDs = 16

// halves is the scenario of a half-message exchange that is bound to one queue. A message is
// routed once if the first decision about it is a commit, and otherwise never. Its checks
// come at their times exactly.
type halves struct {
	exists           bool
	interval, window time.Duration
	limit            int

	ids    [halfIDs]halfID
	routed []parcel
	checks []halfCheck
	runs   int // each leaves a message in a queue, since some change nothing else that shows
	serial int

	now  clock.Time // of the last elapse
	down bool       // since then
}

// halfID is what the exchange has for an id: a message, a decision, or nothing.
type halfID struct {
	parcel
	waits  bool
	checks int
	due    clock.Time // 0 after the last check

	decision message.Decision
	early    bool
	until    clock.Time
}

type halfCheck struct {
	parcel
	count int
}

func newHalves() scenario { return new(halves) }

func decision(to, id string, d message.Decision) vhost.Publication {
	properties := headers(text(message.DecisionHeader, d.String()))
	properties.MessageID.Set(id)
	return parcel{size: 4}.to(to, "", properties)
}

func (m *halves) act(w *world) {
	s := w.session()
	switch n := w.IntN(100); {
	case !m.exists:
		m.declare(w, s)
	case n < 55:
		m.publish(w, s)
	case n < 65:
		m.decide(w, s)
	case n < 80:
		if id := m.ids[w.IntN(halfIDs)]; max(id.due, id.until) != 0 {
			w.jumpTo(max(id.due, id.until))
		}
	case n < 99:
		w.note("drain")
		check(w.committer.Flush()) // or a get would wait for a commit, which takes half of the step
		m.compare(drain(s, "committed"), drainChecks(s))
		m.routed, m.checks = nil, nil
	default:
		w.note("delete")
		check(s.DeleteExchange(later, false))
		for _, name := range []string{"committed", "checks", "runs"} {
			must(s.DeleteQueue(name, unconditionally))
		}
		*m = halves{serial: m.serial, now: m.now}
		w.answer(s)
		return
	}
	if ready := w.VHost("/").Queue("committed").Stats().Ready; ready != len(m.routed) {
		violate("%d messages have been routed, want %v", ready, m.routed)
	}
	if got, want := listHalves(s), m.waiting(); got != want {
		violate("%s wait, want %s", got, want)
	}
}

func (m *halves) declare(w *world, s *vhost.Access) {
	m.interval, m.window = pick(w, 300*time.Millisecond, 5*time.Second, time.Minute, 3*time.Hour), pick(w, time.Second, time.Minute, 100*time.Hour)
	m.limit, m.exists = pick(w, 0, 1, 3, 15), true
	w.note("declare %v %v %d", m.interval, m.window, m.limit)
	must(s.DeclareExchange(exchange.Definition{Name: later, Type: "x-half-message", Durable: true, Arguments: field.Table{
		text("x-half-type", "fanout"), text("x-check-queue", "checks"), number("x-check-limit", int64(m.limit)),
		number("x-check-interval", m.interval.Milliseconds()), number("x-decision-window", m.window.Milliseconds()),
	}}))
	for _, name := range []string{"committed", "checks", "runs"} {
		declare(s, name)
	}
	check(s.Bind(vhost.BindingDefinition{Source: later, Destination: "committed"}))
	w.answer(s)
}

func halfMessage(p parcel, id int) vhost.Publication {
	return p.to(later, "", message.Properties{MessageID: message.Some(strconv.Itoa(id))})
}

func (m *halves) publish(w *world, s *vhost.Access) {
	m.runs++
	run, now := []vhost.Publication{parcel{size: 4, persistent: true}.to("", "runs", message.Properties{})}, w.clock.Now()
	for range 1 + w.IntN(pick(w, 1, 4, 20)) {
		i := w.IntN(halfIDs)
		id := &m.ids[i]
		standing := id.until > now
		if d := pick(w, 0, 0, 0, 0, message.Commit, message.Commit, message.Rollback); d != message.NoDecision {
			w.note("%v %d", d, i)
			run = append(run, decision(later, strconv.Itoa(i), d))
			if !standing {
				m.rule(id, d, now)
			}
			continue
		}
		m.serial++
		p := w.parcel(m.serial)
		w.note("half %d: %v", i, p)
		run = append(run, halfMessage(p, i))
		switch {
		case standing && id.early:
			id.parcel, id.waits = p, true
			m.rule(id, id.decision, now)
		case !standing && !id.waits:
			*id = halfID{parcel: p, waits: true, due: now.Add(m.interval)}
		}
	}
	if w.oneIn(4) {
		check(s.Commit(run, nil))
		w.answer(s)
	} else {
		w.confirm(s.Publish(run))
	}
}

func (m *halves) rule(id *halfID, d message.Decision, now clock.Time) {
	if id.waits && d == message.Commit {
		m.routed = append(m.routed, id.parcel)
	}
	*id = halfID{decision: d, early: !id.waits, until: now.Add(m.window)}
}

// decide is an operator's decision.
func (m *halves) decide(w *world, s *vhost.Access) {
	i, d := w.IntN(halfIDs), pick(w, message.Commit, message.Rollback)
	w.note("%v %d by the API", d, i)
	id := &m.ids[i]
	var want queue.Ended
	if id.waits {
		m.rule(id, d, w.clock.Now())
		want.Count = 1
	}
	if d == message.Commit {
		want.Routed = want.Count
	}
	if id.until > w.clock.Now() {
		want.Standing = id.decision
	}
	if got := must(s.Decide(later, strconv.Itoa(i), d)); got != want {
		violate("the answer is %+v, want %+v", got, want)
	}
	w.answer(s)
}

func (m *halves) elapse(now clock.Time) {
	if m.down {
		m.now, m.down = now, false
	}
	for i := range m.ids {
		for id := &m.ids[i]; id.due != 0 && id.due <= now; {
			id.due = max(id.due, m.now).Add(m.interval)
			if id.checks < m.limit {
				id.checks++
				m.checks = append(m.checks, halfCheck{id.parcel, id.checks})
			}
			if id.checks == m.limit {
				id.due = 0
			}
		}
	}
	// A decision whose window has ended is deleted at the next full second.
	for i, id := range m.ids {
		if id.until != 0 && id.until.Std().Unix() < now.Std().Unix() {
			m.ids[i] = halfID{}
		}
	}
	m.now = now
}

func (m *halves) survivor() scenario {
	left := *m
	left.routed = slices.DeleteFunc(slices.Clone(m.routed), func(p parcel) bool { return !p.persistent })
	left.checks = slices.DeleteFunc(slices.Clone(m.checks), func(c halfCheck) bool { return !c.persistent })
	return &left
}

func (m *halves) restarted(bool) { m.down = true }

func (m *halves) waiting() string {
	var all [halfIDs]string
	for i, id := range m.ids {
		if id.waits {
			all[i] = fmt.Sprint(i, id.parcel, id.checks, id.due)
		}
	}
	return fmt.Sprint(all)
}

// listHalves returns what waits, and checks that the index finds the same.
func listHalves(s *vhost.Access) string {
	var all [halfIDs]string
	listed, _, err := s.ListHalf(later, queue.Position{}, 1<<20, "")
	check(err)
	for _, d := range listed {
		id := string(message.IDIn(d.Message.Properties()))
		i := must(strconv.Atoi(id))
		all[i] += fmt.Sprint(i, parcelOf(d.Message), d.Checks, d.Due)
		byID, _, err := s.ListHalf(later, queue.Position{}, 10, id)
		if err != nil || len(byID) != 1 || byID[0].Position != d.Position {
			violate("the index has %d messages for %s: %v", len(byID), id, err)
		}
	}
	if stats := s.VHost().Exchange(later).Delay.HoldStats(); stats.Waiting != len(listed) || stats.Pending != 0 {
		violate("%d messages are listed, and the counts are %+v", len(listed), stats)
	}
	return fmt.Sprint(all)
}

func drainChecks(s *vhost.Access) (all []halfCheck) {
	for {
		d, _, err := s.Get("checks", true)
		check(err)
		if d.Message.IsZero() {
			return all
		}
		header, _ := d.Message.Header("x-check-count")
		count, _ := header.AsInt()
		all = append(all, halfCheck{parcelOf(d.Message), int(count)})
	}
}

func describeQueues(routed []parcel, checks []halfCheck) string {
	checks = slices.SortedFunc(slices.Values(checks), func(a, b halfCheck) int { return cmp.Or(a.id-b.id, a.count-b.count) })
	return fmt.Sprint("routed ", routed, "\nchecks ", checks)
}

func (m *halves) compare(routed []parcel, checks []halfCheck) {
	if got, want := describeQueues(routed, checks), describeQueues(m.routed, m.checks); got != want {
		violate("the queues have\n%s\nwant\n%s", got, want)
	}
}

func (m *halves) expected() string {
	if !m.exists {
		return ""
	}
	var standing [halfIDs]message.Decision
	for i, id := range m.ids {
		standing[i] = id.decision
	}
	return fmt.Sprint(m.interval, m.window, m.limit, m.runs, m.waiting(), "\n", describeQueues(m.routed, m.checks), "\ndecided ", standing)
}

func (m *halves) observe(b *broker) string {
	s := b.session()
	if s.CheckExchange(later) != nil {
		return ""
	}
	x := s.VHost().Exchange(later)
	rule := must(argument.HalfOf(x.Arguments))
	waiting, queues := listHalves(s), describeQueues(drain(s, "committed"), drainChecks(s))
	var standing [halfIDs]message.Decision
	for i := range standing {
		if ended := must(s.Decide(later, strconv.Itoa(i), message.Commit)); ended.Count == 0 {
			standing[i] = ended.Standing
		}
	}
	if n := x.Delay.HoldStats().Waiting; n != 0 {
		violate("%d messages cannot be decided", n)
	}
	b.clock.Advance(10 * year)
	b.checkIndexesEmpty()
	return fmt.Sprint(rule.CheckInterval, rule.Window, rule.CheckLimit, len(drain(s, "runs")), waiting, "\n", queues, "\ndecided ", standing)
}
