package simulation

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/settmq/settmq/internal/clock"
	"github.com/settmq/settmq/internal/queue"
)

// rules is one of the queues of the scenario.
type rules struct {
	name, deadTo  string
	transient     bool
	quorum        bool
	maxPriority   uint8
	maxLength     int
	ttl           time.Duration
	deliveryLimit uint32
}

// Timers that are due together fire in any order, so no two queues that have
// one dead-letter to the same place.
var allRules = [...]rules{
	{name: "plain", deadTo: "dead"},
	{name: "priority", deadTo: "dead", maxPriority: 3},
	{name: "ttl", deadTo: "dead", ttl: 2 * time.Second},
	{name: "capped", deadTo: "plain", maxLength: 12},
	{name: "quorum", deadTo: "dead", quorum: true, deliveryLimit: 2},
	{name: "transient", deadTo: "dead", transient: true},
	{name: "dead"},
}

// item is a message in a queue of the model.
type item struct {
	id, size   int
	priority   uint8
	persistent bool
	death      string // why it was dead-lettered
	expires    clock.Time
	returns    uint32

	receipt    *queue.Receipt // while it is unacknowledged
	returnedAt int            // its place among a quorum queue's returned messages
	// provenStep is a step that must be synced before anybody sees the message.
	provenStep        int
	mustFlag, mayFlag bool // as redelivered
}

func (it *item) String() string {
	return fmt.Sprintf("%d/%d%s*%d", it.id, it.size, it.death, it.returns)
}

type modelQueue struct {
	*rules
	exists, bound bool
	items         []item // in order of arrival
}

// queues is the scenario of ordinary queues, and a naive model of them.
type queues struct {
	all     [len(allRules)]modelQueue
	letters []letter // dead letters of the operation in progress
	serial  int
}

type letter struct {
	item
	to string
}

func newQueues() scenario {
	m := new(queues)
	for i := range m.all {
		m.all[i].rules = &allRules[i]
	}
	return m
}

func (m *queues) next() int {
	m.serial++
	return m.serial
}

func (q *modelQueue) keeps(it *item) bool { return !q.transient && (it.persistent || q.quorum) }

func (q *modelQueue) compare(a, b item) int {
	returned := func(it item) int { return cmp.Or(it.returnedAt, 1<<30) }
	return cmp.Or(cmp.Compare(returned(a), returned(b)), cmp.Compare(min(b.priority, q.maxPriority), min(a.priority, q.maxPriority)))
}

// head returns the index of the next message to be delivered, or -1.
func (q *modelQueue) head() int {
	best := -1
	for i, it := range q.items {
		if it.receipt == nil && (best < 0 || q.compare(it, q.items[best]) < 0) {
			best = i
		}
	}
	return best
}

func (q *modelQueue) ready() (n int) {
	for _, it := range q.items {
		if it.receipt == nil {
			n++
		}
	}
	return n
}

func (q *modelQueue) remove(i int) item {
	it := q.items[i]
	q.items = slices.Delete(q.items, i, i+1)
	return it
}

// enqueue reports whether the message has to survive a crash.
func (m *queues) enqueue(q *modelQueue, it item, now clock.Time) bool {
	if !q.exists {
		return false
	}
	if q.ttl > 0 {
		it.expires = now.Add(q.ttl)
	}
	q.items = append(q.items, it)
	m.enforce(q, now)
	return q.keeps(&it)
}

func (m *queues) kill(q *modelQueue, i int, why string) {
	if it := q.remove(i); q.deadTo != "" {
		dead := item{id: it.id, size: it.size, priority: it.priority, persistent: it.persistent, death: why}
		m.letters = append(m.letters, letter{dead, q.deadTo})
	}
}

func (m *queues) enforce(q *modelQueue, now clock.Time) {
	for q.maxLength > 0 && q.ready() > q.maxLength {
		m.kill(q, q.head(), "maxlen")
	}
	for q.ttl > 0 && q.head() >= 0 && q.items[q.head()].expires <= now {
		m.kill(q, q.head(), "expired")
	}
}

func (m *queues) settle(q *modelQueue, receipts []*queue.Receipt, outcome queue.Outcome, now clock.Time) {
	for _, receipt := range receipts {
		i := slices.IndexFunc(q.items, func(it item) bool { return it.receipt == receipt })
		it := &q.items[i]
		it.receipt = nil
		switch {
		case outcome == queue.Ack:
			q.remove(i)
		case outcome == queue.Reject:
			m.kill(q, i, "rejected")
		case q.quorum && it.returns == q.deliveryLimit:
			m.kill(q, i, "delivery_limit")
		case q.quorum:
			it.returns, it.returnedAt = it.returns+1, m.next()
		}
	}
	m.enforce(q, now)
}

func (m *queues) sendLetters(now clock.Time) {
	for _, l := range m.letters {
		m.enqueue(&m.all[slices.IndexFunc(allRules[:], func(r rules) bool { return r.name == l.to })], l.item, now)
	}
	m.letters = nil
}

func (m *queues) elapse(now clock.Time) {
	for i := range m.all {
		m.enforce(&m.all[i], now)
	}
	m.sendLetters(now)
}

func (m *queues) survivor() scenario {
	left := &queues{serial: m.serial}
	for i := range m.all {
		q := &m.all[i]
		kept := modelQueue{rules: q.rules, exists: q.exists && !q.transient, bound: q.bound && !q.transient}
		for _, it := range q.items {
			if q.keeps(&it) {
				it.receipt, it.returnedAt, it.provenStep = nil, 0, 0
				kept.items = append(kept.items, it)
			}
		}
		left.all[i] = kept
	}
	return left
}

func (m *queues) restarted(clean bool) {
	for _, q := range m.all {
		for i := range q.items {
			if it := &q.items[i]; !clean {
				it.mustFlag, it.mayFlag = true, true
			}
		}
	}
}

func (m *queues) expected() string {
	var text strings.Builder
	for _, q := range m.all {
		if q.exists {
			items := slices.Clone(q.items)
			slices.SortStableFunc(items, q.compare)
			describe(&text, q.name, q.bound, items)
		}
	}
	return text.String()
}

func describe(text *strings.Builder, name string, bound bool, items []item) {
	text.WriteString(name)
	if bound {
		text.WriteString(" (bound)")
	}
	for i := range items {
		text.WriteString(" " + items[i].String())
	}
	text.WriteString("\n")
}
