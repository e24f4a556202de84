package queue

import (
	"runtime"
	"slices"
	"time"

	"github.com/settmq/settmq/internal/argument"
	"github.com/settmq/settmq/internal/blocklog"
	"github.com/settmq/settmq/internal/commit"
	"github.com/settmq/settmq/internal/field"
	"github.com/settmq/settmq/internal/message"
)

// MaxDelay is the longest x-delay, in milliseconds.
const MaxDelay = argument.MaxDelay

// NewDelay returns the place where a delayed exchange keeps its messages, or a half-message
// exchange if def has its arguments. It is a queue that no client can name and that has only
// a schedule and a hold, so routing, confirms and transactions treat it like any other. It
// bears the exchange's name.
func NewDelay(op *Op, host Host, id uint64, def Definition) *Queue {
	def.Arguments = def.Arguments.With(argument.QueueType, field.String(string(Delay)))
	return New(op, host, id, def, nil)
}

// delay schedules a message.
func (q *Queue) delay(op *Op, it blocklog.Item) {
	due := op.Now.Add(time.Duration(min(it.Message.Delay(), MaxDelay)) * time.Millisecond)
	q.schedule.add(it, op.Now, due, 0, 0, q.Stored())
	q.counters.Published++
}

// fallenDue returns m as it goes on through its exchange's bindings.
func fallenDue(m message.Message) message.Message {
	return m.WithHeader(message.DelayHeader, field.Int(-m.Delay()))
}

// Ended is what Decide has done.
type Ended struct {
	// Count is how many messages it found. Of those that it sent on, Routed have reached
	// a queue or are duplicates, and Unroutable are lost. The rest wait for room.
	Count, Routed, Unroutable int
	// Standing is the decision that counts for a half message, which may be an earlier one.
	Standing message.Decision
	// Pending says that the decision is stored, and waits for room on the disk or for a
	// store that cannot be read.
	Pending bool
}

// release counts what becomes of the messages of one Decide.
type release struct {
	Ended
	id     string
	seq    uint64 // of its request
	routes bool
}

func (r *release) sending() bool { return r.routes && r.Routed+r.Unroutable < r.Count }

// Decide is a decision about a message_id that does not come as a publish, and whose maker
// is told what it did. It fails if it would send messages on and the disk has no room for
// that. The operation is not begun.
func (q *Queue) Decide(op *Op, id string, d message.Decision) (Ended, error) {
	p := message.Properties{
		MessageID: message.Some(id), Headers: message.Some(field.Table{{Name: message.DecisionHeader, Value: field.String(d.String())}}),
	}
	m, err := message.New(message.Envelope{}, p.Append(nil), nil) // that it has no exchange marks it
	if err != nil {
		return Ended{}, err
	}
	var bytes int64
	if d.Routes() {
		bytes = ownCost(m.Size())
	}
	if err := op.Reserve(commit.Move, bytes); err != nil {
		return Ended{}, err
	}
	r := &release{id: id, routes: d.Routes()}
	q.ask(op, m, r)
	for q.deciding(r) {
		q.tick()
		runtime.Gosched()
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	q.releases = slices.DeleteFunc(q.releases, func(other *release) bool { return other == r })
	r.Pending = r.Pending && !q.deleted
	return r.Ended, nil
}

func (q *Queue) ask(op *Op, decision message.Message, r *release) {
	op.Begin()
	defer op.End()
	q.lock()
	defer q.unlock(op)
	if q.deleted {
		return
	}
	q.hold.inbox.Append(blocklog.Item{Message: decision}, op.Now, 0, 0, 0)
	r.seq, r.Pending = q.logs.LastSeq(), true
	q.releases = append(q.releases, r)
	q.decide(op)
}

// deciding reports whether some of r's work has yet to be done, and can be.
func (q *Queue) deciding(r *release) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	h := q.hold
	switch {
	case q.deleted || q.logs.Failing() || q.env.Committer.Err() != nil:
		return false
	case r.Pending && h.inbox.Len()+len(h.requests) > 0:
		return q.waits&waitingRequests == 0 && (!h.congested || !q.movesStuck())
	}
	return r.sending() && q.stats().Moving > 0 && !q.movesStuck()
}

// releaseOf returns who waits to be told of a request, or nil.
func (q *Queue) releaseOf(req *request) *release {
	for _, r := range q.releases {
		if r.seq == req.ref.Seq() {
			return r
		}
	}
	return nil
}

func (q *Queue) tallyRelease(l *letter) {
	i := slices.IndexFunc(q.releases, func(r *release) bool { return r.sending() && hasID(l.entry.Message, r.id) })
	if i >= 0 && l.sent {
		q.releases[i].Routed++
	} else if i >= 0 {
		q.releases[i].Unroutable++
	}
}

func hasID(m message.Message, id string) bool { return string(message.IDIn(m.Properties())) == id }
