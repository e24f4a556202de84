package queue

import (
	"cmp"
	"crypto/sha256"

	"github.com/settmq/settmq/internal/blocklog"
	"github.com/settmq/settmq/internal/clock"
	"github.com/settmq/settmq/internal/message"
)

// The logs of a hold, beside the slots of its schedule.
const (
	classIndex      = 320 // no entries; its state says that the index is complete
	classInbox      = 321 // decisions and half messages that have not been looked up
	classUnanswered = 322 // half messages that have had their last check
	classDecided    = 323 // the decisions that still stand
)

// hold is what the queue of a delayed or a half-message exchange has beside its schedule.
//
// Every message with a message_id is in an index, which follows it from log to log. The
// index lies in the store, so acting on an id takes reads, and those cannot be done where
// a publish is enqueued. So whatever needs them is only written to the inbox there. That
// makes it durable, a part of its transaction and ordered with its neighbours, like any
// message. The inbox is then worked through in rounds; see decide.
//
// Nothing expires while it is held, so an entry's Expires is free for another use. A
// delayed message keeps its number there, and a half message its halfState.
type hold struct {
	index *blocklog.Index
	inbox *blocklog.Log
	half  *half // nil in a delayed exchange
	// soon is the messages in the schedule's heap that still wait, by sequence number.
	soon map[uint64]blocklog.Ref

	requests []request // taken from the inbox, oldest first
	round    *round    // that is being read
	refused  bool      // the budget has ended the last round
	// congested says that room is short, and the next message waits until the last is sent on.
	congested bool
	// cleared has, for some ids that were decided lately, the number below which they have
	// no message. A search would otherwise step over every deleted key of a timer that is
	// reset all day.
	cleared map[blocklog.Key]uint64

	indexing, picking *indexing
	reindexed         bool // since the start, because of damage

	counters HoldCounters
}

// holdWeight counts a message's key in the index.
var holdWeight = weight{cost: blocklog.CopyBytes + blocklog.PostingBytes}

func isHoldLog(l *blocklog.Log) bool { return l.Class() >= classIndex && l.Class() <= classDecided }

// openHold comes after the queue has adopted its logs and set its rules.
func (q *Queue) openHold() {
	h := &hold{index: q.logs.NewIndex(classIndex, q.Stored()), inbox: q.holdLog(classInbox), half: q.openHalf()}
	q.hold, q.scheduled().hold = h, h
	q.weight.Store(&holdWeight)
	if !h.index.Complete() {
		q.beginIndexing()
	}
}

func (q *Queue) holdLog(class uint16) *blocklog.Log {
	if l := q.logOf(class); l != nil {
		return l
	}
	return q.logs.NewLog(class, q.Stored())
}

func (q *Queue) logOf(class uint16) *blocklog.Log {
	for _, l := range q.logs.Logs() {
		if l.Class() == class {
			return l
		}
	}
	return nil
}

// keep takes the items that indexes name. As in RabbitMQ's plugin, transient messages are
// stored too: losing a day's reminders at a restart would surprise anybody.
func (q *Queue) keep(op *Op, items []blocklog.Item, indexes []int32) {
	h, asked := q.hold, false
	for _, i := range indexes {
		if it := items[i]; h.half != nil || it.Message.Decision().ForDelayed() {
			h.inbox.Append(it, op.Now, 0, 0, 0)
			asked = true
		} else {
			q.delay(op, it)
		}
	}
	// What a decision sends on may be durable where the exchange is not.
	op.stored = op.stored || q.Stored() || asked
	if asked {
		q.decide(op)
	}
}

func keyOfID(id []byte) blocklog.Key {
	sum := sha256.Sum256(id)
	return blocklog.Key(sum[:16])
}

// indexKey returns the key of a message's id, if it has one.
func indexKey(m message.Message) (blocklog.Key, bool) {
	id := message.IDIn(m.Properties())
	if len(id) == 0 {
		return blocklog.Key{}, false
	}
	return keyOfID(id), true
}

// numberOf returns what tells a message from others with its id. For a delayed one that is
// the sequence number that it first had, so it is lower than that of any later decision.
// An id has only one half message.
func (h *hold) numberOf(e *blocklog.Entry) uint64 {
	if h.half != nil {
		return 0
	}
	return cmp.Or(uint64(e.Expires), e.Seq)
}

// post notes in the index that an entry is in a log.
func (h *hold) post(l *blocklog.Log, e *blocklog.Entry) {
	if key, ok := indexKey(e.Message); ok {
		h.index.Put(key, blocklog.Posting{Number: h.numberOf(e), Place: blocklog.Place{Class: l.Class(), Seq: e.Seq}})
	}
}

// postingCost is what post will cost.
func (h *hold) postingCost(m message.Message) int64 {
	if h == nil || len(message.IDIn(m.Properties())) == 0 {
		return 0
	}
	return blocklog.PostingBytes
}

// carried returns the Expires with which an entry goes to a finer slot.
func (h *hold) carried(e *blocklog.Entry) clock.Time {
	if h == nil || h.half != nil {
		return e.Expires
	}
	return clock.Time(h.numberOf(e))
}

// noteSoon is told of a message that has gone from its slot into the heap.
func (h *hold) noteSoon(ref blocklog.Ref, e *blocklog.Entry) {
	if h.soon == nil {
		h.soon = map[uint64]blocklog.Ref{}
	}
	h.soon[e.Seq] = ref
	if h.indexing != nil {
		h.post(ref.Log(), e) // only what is in the slots is read
	}
}

// lets reports whether what falls due at the given time may happen now. It waits for the
// requests that came before that time, or a cancel that was confirmed could be too late.
func (h *hold) lets(at clock.Time) bool {
	if len(h.requests) > 0 {
		return at <= h.requests[0].at
	}
	if h.inbox.Len() == 0 {
		return true
	}
	head, known := h.inbox.KnownHead()
	return known && at <= head.Enqueued
}

// sendOn has a held message moved. check is the number of the check that it is a copy for, or 0.
func (q *Queue) sendOn(op *Op, m message.Message, check int) {
	if q.outgoing == nil {
		q.outgoing = q.logs.NewLog(classOutgoing, q.Stored())
	}
	q.outgoing.Append(blocklog.Item{Message: m}, op.Now, clock.Time(check), 0, 0)
	q.takeOutgoing(op)
}

// checkOf returns the number of the check that a letter is a copy for, or 0.
func (l *letter) checkOf() int {
	if l.kind != moveDue || l.ref.Log().Class() != classOutgoing {
		return 0
	}
	return int(l.entry.Expires)
}

// routeHeld returns a letter's message as it leaves its exchange, and appends its queues.
func (q *Queue) routeHeld(l *letter, into []*Queue) (message.Message, []*Queue) {
	m := l.entry.Message
	if check := l.checkOf(); check > 0 {
		return q.routeCheck(m, check, into)
	}
	if q.hold.half == nil {
		m = fallenDue(m)
	}
	return m, q.host.Onward(q.Name, m, into, nil)
}

// sentOn comes when a letter has left its exchange.
func (q *Queue) sentOn(l *letter) {
	h := q.hold
	switch {
	case l.checkOf() > 0 && l.sent:
		h.counters.Checks++
	case l.checkOf() > 0:
		h.counters.LostChecks++
	case l.ref.Log() == q.outgoing:
		q.tallyRelease(l)
	default:
		if key, ok := indexKey(l.entry.Message); ok {
			h.index.Delete(key, h.numberOf(&l.entry))
		}
	}
}

// HoldCounters count what has happened in a delayed or a half-message exchange since the
// broker started.
type HoldCounters struct {
	// Decided is the messages that each decision has acted on.
	Decided [message.BadDecision]uint64
	// Ignored decisions have found no message, or one that was decided already.
	Ignored uint64
	// Resent half messages had an id that was waiting or decided.
	Resent uint64
	// Checks have reached the check queue, and LostChecks have found it missing or full.
	Checks, LostChecks uint64
}

// HoldStats is the state of such an exchange at one moment.
type HoldStats struct {
	HoldCounters
	Half bool
	// Waiting is the messages that are not due or not decided, with the Unanswered, which
	// have had their last check.
	Waiting, Unanswered int
	// Pending is the decisions and half messages that are stored, and yet to be looked up.
	Pending int
	// Moving messages have left, and wait for room in their queues.
	Moving int
}

// HoldStats returns the counts of a queue of type Delay.
func (q *Queue) HoldStats() HoldStats {
	q.mu.Lock()
	defer q.mu.Unlock()
	h := q.hold
	s := HoldStats{HoldCounters: h.counters, Half: h.half != nil, Pending: h.inbox.Len() + len(h.requests), Moving: q.stats().Moving}
	if s.Half {
		s.Unanswered = h.half.unanswered.Len()
	}
	s.Waiting = q.schedule.len() + s.Unanswered
	return s
}
