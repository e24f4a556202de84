package queue

import (
	"sync"

	"github.com/settmq/settmq/internal/blocklog"
	"github.com/settmq/settmq/internal/clock"
	"github.com/settmq/settmq/internal/message"
)

// carrier takes a few moves out of one queue. It loads them under that queue's lock,
// and routes and sends them with none held.
type carrier struct {
	from    *Queue
	rule    *deadLetterRule
	now     clock.Time
	letters []letter
	loaded  int // how many there were before routing

	routed    Routed
	targets   []*Queue
	own       int64 // what the moves cost that stay within the queue
	branching bool
	holdsKeys bool
	judged    int64 // the work of selectors in routing
}

// letter is a move with its message.
type letter struct {
	move
	entry blocklog.Entry
	gone  bool // it cannot be read
	sent  bool // it has somewhere to go

	unamended message.Message // if the move has an amendment

	routed bool // it is the message with this index in the carrier's routed
	index  int
	cycles bool
}

var carriers = sync.Pool{New: func() any { return new(carrier) }}

func newCarrier(from *Queue, now clock.Time) *carrier {
	c := carriers.Get().(*carrier)
	c.from, c.now = from, now
	return c
}

func (c *carrier) release() {
	c.routed.Reset()
	clear(c.letters[:c.loaded])
	clear(c.targets)
	*c = carrier{letters: c.letters[:0], routed: c.routed, targets: c.targets[:0]}
	carriers.Put(c)
}

// load takes the first of moves whose messages are at hand, and reports whether there
// were any.
func (c *carrier) load(moves []move, depth int, get func(blocklog.Ref) (e *blocklog.Entry, gone bool)) bool {
	limit := 256
	if depth > 0 {
		limit = 16 // each step of a cascade leaves this many times its width behind
	}
	if depth == maxDepth {
		limit = 1 // a parked letter travels alone, since all its targets have to take it or none
	}
	c.rule, c.holdsKeys = c.from.rules.deadLetter, c.from.rules.holdsKeys
	for _, m := range moves[:min(len(moves), limit)] {
		e, gone := get(m.ref)
		if gone {
			c.letters = append(c.letters, letter{move: m, gone: true})
			continue
		}
		if e == nil {
			break
		}
		c.letters = append(c.letters, letter{move: m, entry: *e})
		if last := len(c.letters) - 1; c.from.commits(&c.letters[last]) != c.from.commits(&c.letters[0]) {
			dropLast(&c.letters) // they are sent in different ways
			break
		}
	}
	c.loaded = len(c.letters)
	return c.loaded > 0
}

func (c *carrier) parks() bool { return c.rule != nil && c.rule.atLeastOnce }

// route finds out where the letters go, and keeps as many as make up the given work.
func (c *carrier) route(work int64) {
	judgedBefore := c.from.host.Judged()
	for i := range c.letters {
		if i > 0 && c.routed.Fills(work-c.own-c.judged-int64(i)*moveWork) {
			c.letters = c.letters[:i]
			return
		}
		if l := &c.letters[i]; !l.gone {
			c.routeOne(l)
			c.judged = c.from.host.Judged() - judgedBefore
		}
	}
}

func (c *carrier) routeOne(l *letter) {
	if l.amendment != nil {
		l.unamended, l.entry.Message = l.entry.Message, l.amendment.Apply(l.entry.Message)
	}
	q, m := c.from, l.entry.Message
	c.targets = c.targets[:0]
	if c.holdsKey(l) {
		c.own += ownCost(keyHoldBytes)
	}
	switch {
	case l.kind == moveDue:
		c.routed.via = q.Name
		m, c.targets = q.routeHeld(l, c.targets)
	case l.kind == moveRetry || l.kind == moveToBack:
		c.own += ownCost(m.Size())
		return
	case c.rule == nil:
		l.sent = true // it only holds its key, or a policy has ended dead-lettering while the move waited
		return
	case l.kind == moveParked:
		m = c.rule.readdress(m)
		c.targets, l.cycles = q.targets(c.rule, m, deathsOf(m), c.targets)
	case c.parks():
		properties, _ := recordDeath(m, q.Name, l.why, c.now)
		l.entry.Message = c.rule.address(m, properties)
		c.own += ownCost(l.entry.Message.Size())
		return
	default:
		properties, history := recordDeath(m, q.Name, l.why, c.now)
		m = c.rule.address(m, properties)
		c.targets, l.cycles = q.targets(c.rule, m, history, c.targets)
	}
	l.sent, l.routed, l.index = len(c.targets) > 0, true, len(c.routed.items)
	c.branching = c.branching || (len(c.targets) > 1 && l.entry.Message.DeadLettered())
	c.routed.Add(m, c.targets)
}

// ownCost is what it takes to write a message again in its own queue.
func ownCost(size int) int64 { return int64(size) + blocklog.CopyBytes + blocklog.LogBytes/4 }

func (c *carrier) cost() int64 { return c.routed.cost + c.own }

func (c *carrier) work() int64 { return c.cost() + c.judged + int64(len(c.letters))*moveWork }

// send enqueues the letters, which op has paid for.
func (c *carrier) send(op *Op) {
	if c.holdsKeys {
		c.holdKeys(op)
	}
	a, first := Admitted{op, &c.routed}, &c.letters[0]
	// Consumers see a delayed message once its leaving is committed, or a crash could
	// have it fall due a second time with no flag to say so.
	op.awaitCommit = op.awaitCommit || (first.kind == moveDue && c.from.Stored())
	op.again, op.branching, op.origin = false, c.branching, c.origin()
	switch {
	case c.from.commits(first):
		a.enqueuePastLimits()
		c.reportLosses()
	case first.kind != moveParked:
		a.Enqueue(func(int) {})
		c.reportLosses()
	case !a.EnqueueWhole():
		first.sent = false
	}
	op.branching, op.origin = false, origin{}
}
