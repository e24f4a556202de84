package queue

import (
	"slices"

	"github.com/settmq/settmq/internal/argument"
	"github.com/settmq/settmq/internal/blocklog"
	"github.com/settmq/settmq/internal/clock"
	"github.com/settmq/settmq/internal/history"
	"github.com/settmq/settmq/internal/message"
	"github.com/settmq/settmq/internal/reply"
)

// This file tells a queue's history what happens. Each method that records needs the queue's
// lock, and does nothing in a queue that has no history.

// origin is where the messages come from that an operation enqueues. The zero origin is a publisher.
type origin struct {
	reason string
	queue  *Queue // that they have left, or nil
	// byBroker says that the operation's client has only set it off.
	byBroker bool
	abridged abridged
}

// origin returns that of the carrier's letters.
func (c *carrier) origin() origin {
	switch l := &c.letters[0]; {
	case l.kind == moveDeadLetter || l.kind == moveParked:
		return origin{reason: "dead_lettered", queue: c.from, byBroker: true}
	case l.checkOf() > 0:
		return origin{reason: "check", byBroker: true}
	case c.from.commits(l):
		return origin{reason: "committed", byBroker: true}
	}
	return origin{reason: "released", byBroker: true}
}

// abridged has the messages that are not recorded whole, by their first bytes.
type abridged map[*byte]history.Detail

// payForHistories adds what it costs to record a message in those of its queues that do.
func (r *Routed) payForHistories(m message.Message, queues []*Queue) {
	cost, detail := historyCost(m, queues)
	r.cost += cost
	if detail == history.Whole {
		return
	}
	if r.abridged == nil {
		r.abridged = abridged{}
	}
	r.abridged[&m.Bytes()[0]] = detail
}

// historyCost returns how much of a message its queues record, and what that costs.
func historyCost(m message.Message, queues []*Queue) (int64, history.Detail) {
	for detail := history.Whole; ; detail++ {
		cost, copies := int64(0), 0
		for _, q := range queues {
			if rule := q.weight.Load().history; rule != nil {
				cost, copies = cost+rule.Cost(m, detail), copies+1
			}
		}
		if cost <= history.MaxCopiesBytes || copies == 1 || detail == history.NoHeaders {
			return cost, detail
		}
	}
}

// historyRule returns nil for a queue that keeps no history.
func (q *Queue) historyRule(s argument.Settings) *history.Rule {
	if q.feed != nil || (q.Type != Classic && q.Type != Quorum) {
		return nil
	}
	rule := history.RuleOf(s)
	if rule != nil && q.Owner != 0 {
		rule.Bodies = false // no other connection may read an exclusive queue's messages
	}
	return rule
}

// setHistory begins, changes or ends the history.
func (q *Queue) setHistory(rule *history.Rule) {
	switch {
	case rule == nil && q.history != nil:
		q.history.Delete()
		q.history = nil
	case rule == nil:
		q.env.History.Discard(q.ID)
	case q.history == nil:
		q.history = q.env.History.Open(history.Owner{ID: q.ID, VHost: q.VHost, Name: q.Name}, rule, q.logs.LastSeq(), q.env.NewID)
		q.logs.SkipTo(q.history.LastSeq())
	default:
		q.history.SetRule(rule)
	}
}

// KeyMatcher returns a test for whether a message has a key, as the queue's history would know it.
func (q *Queue) KeyMatcher(key string) func(message.Message) bool {
	return q.weight.Load().history.Matcher(key)
}

// recordArrival is for the message that has the newest sequence number.
func (q *Queue) recordArrival(op *Op, e history.Event, m message.Message, durable bool) {
	e.Seq, e.At = q.logs.LastSeq(), op.Now
	if e.Reason == "" {
		e.Reason = op.origin.reason
	}
	if !op.origin.byBroker {
		e.By = op.Actor
	}
	if from := op.origin.queue; from != nil {
		e.Queues = []string{from.Name}
	}
	q.history.Arrive(&e, m, durable, op.origin.abridged[&m.Bytes()[0]])
}

// recordTurnedAway is for a message that gets no place in the queue.
func (q *Queue) recordTurnedAway(op *Op, kind history.Kind, why string, m message.Message) {
	if q.history != nil {
		q.logs.SkipTo(q.logs.LastSeq() + 1)
		q.recordArrival(op, history.Event{Kind: kind, Final: true, Reason: why}, m, false)
	}
}

// record comes before the message is settled.
func (q *Queue) record(op *Op, ref blocklog.Ref, e history.Event) {
	if q.history != nil {
		q.recordEntry(op, ref.Seq(), ref.Resident(), ref.Log().Durable(), e)
	}
}

func (q *Queue) recordEntry(op *Op, seq uint64, entry *blocklog.Entry, durable bool, e history.Event) {
	e.Seq, e.At = seq, op.Now
	q.history.Note(&e, entry, durable)
}

// recordBy is record for what a consumer does, or a client with a get.
func (q *Queue) recordBy(op *Op, c *Consumer, ref blocklog.Ref, kind history.Kind, why string) {
	if q.history != nil {
		q.record(op, ref, history.Event{Kind: kind, Final: kind == history.Acked, Reason: why, By: c.actorIn(op)})
	}
}

func (c *Consumer) actorIn(op *Op) *history.Actor {
	switch {
	case c.actor == nil:
		return op.Actor
	case c.actor.Consumer == "" && c.Tag != "":
		c.actor = &history.Actor{User: c.actor.User, Connection: c.actor.Connection, Consumer: c.Tag}
	}
	return c.actor
}

// recordReturn gives a reason unless the consumer has asked for the return.
func (q *Queue) recordReturn(op *Op, receipt *Receipt, kind history.Kind, outcome Outcome) {
	why := ""
	if outcome == Closed || outcome == Lost {
		why = "channel_closed"
	}
	q.recordBy(op, receipt.Consumer, receipt.ref, kind, why)
}

// recordDiscard is for a message that is dropped now, or dead-lettered once there is room.
// c is nil unless a consumer has returned it.
func (q *Queue) recordDiscard(op *Op, c *Consumer, ref blocklog.Ref, why reason) {
	if q.history == nil {
		return
	}
	e := history.Event{Final: !q.movesToDiscard(ref, why)}
	if c != nil {
		e.By = c.actorIn(op)
	}
	switch {
	case why == reasonExpired:
		e.Kind = history.Expired
	case why == reasonRejected:
		e.Kind = history.Rejected
	case e.Final:
		e.Kind, e.Reason = history.Dropped, string(why)
	case c != nil:
		e.Kind, e.Reason = history.Rejected, string(why)
	default:
		e.Kind = history.Leaving
	}
	q.record(op, ref, e)
}

// recordRewrite is for a message that has just been appended to another of the queue's logs.
func (q *Queue) recordRewrite(op *Op, l *letter, due clock.Time, durable bool) {
	if q.history != nil {
		e := history.Event{Kind: history.Moved, Next: q.logs.LastSeq(), Due: due, Reason: string(l.why)}
		q.recordEntry(op, l.ref.Seq(), &l.entry, durable, e)
	}
}

// recordRescheduled is for a retry that the schedule has just moved to a finer slot.
func (q *Queue) recordRescheduled(op *Op, entry *blocklog.Entry, durable bool) {
	if q.history != nil {
		q.recordEntry(op, entry.Seq, entry, durable, history.Event{Kind: history.Moved, Next: q.logs.LastSeq(), Due: entry.Enqueued})
	}
}

// recordSent is for a dead letter whose targets have their copies.
func (q *Queue) recordSent(op *Op, c *carrier, l *letter) {
	if q.history == nil {
		return
	}
	e := history.Event{Kind: history.DeadLettered, Final: true, Reason: string(l.why)}
	switch {
	case !l.routed:
		e.Kind = history.Dropped
	case !l.sent:
		e.Kind, e.Reason = history.Dropped, string(c.causeOfLoss(l))
	default:
		e.Queues = c.routed.namesFor(l.index)
	}
	q.recordEntry(op, l.ref.Seq(), &l.entry, l.ref.Log().Durable(), e)
}

// namesFor returns the first few queues that a message goes to.
func (r *Routed) namesFor(index int) (names []string) {
	for i := 0; i < len(r.batches) && len(names) < min(history.MaxQueues, int(r.fates[index].queues)); i++ {
		b := &r.batches[i]
		if _, found := slices.BinarySearch(b.indexes, int32(index)); found && (b.queue.Type == Classic || b.queue.Type == Quorum || b.queue.Type == Stream) {
			names = append(names, b.queue.Name)
		}
	}
	return names
}

// recordReplay is for a message that leaves for the queue where it died.
func (q *Queue) recordReplay(op *Op, entry *blocklog.Entry, to *Queue) {
	if q.history != nil {
		q.recordEntry(op, entry.Seq, entry, false, history.Event{Kind: history.Replayed, Final: true, By: op.Actor, Queues: []string{to.Name}})
	}
}

func (q *Queue) recordPurge(op *Op) {
	if q.history != nil {
		q.recordEntry(op, 0, nil, false, history.Event{Kind: history.QueuePurged, By: op.Actor})
	}
}

// ResendKept puts a copy of a story's kept message at the back of the queue, or ahead of a key that
// is held for it. It is no duplicate, and pushes out no other. The operation is not begun.
func (q *Queue) ResendKept(op *Op, story *history.Story) error {
	var routed Routed
	routed.Add(story.Message, []*Queue{q})
	admitted, err := op.Admit(&routed)
	if err != nil {
		return err
	}
	defer op.End()
	if !q.HasRoom(1, story.BodySize) && !q.Awaits(story.Message) {
		return reply.PreconditionFailed.Errorf("%s is full", q.Resource())
	}
	op.again, op.origin = true, origin{reason: history.ReasonResent}
	admitted.enqueue(nil)
	op.origin = origin{}

	q.lock()
	defer q.unlock(op)
	if q.deleted {
		return q.errGone()
	}
	if q.history != nil {
		e := history.Event{Kind: history.Resent, Final: story.Gone, By: op.Actor, Queues: []string{q.Name}}
		q.recordEntry(op, story.LastSeq, &blocklog.Entry{Message: story.Message, Enqueued: op.Now}, q.stores(story.Message), e)
	}
	return nil
}
