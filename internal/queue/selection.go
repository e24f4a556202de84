package queue

import (
	"slices"
	"strconv"

	"github.com/settmq/settmq/internal/history"
	"github.com/settmq/settmq/internal/message"
	"github.com/settmq/settmq/internal/selector"
)

const (
	// opJudging bounds the work of selectors in one operation, and turnJudging that of one
	// consumer before the next has its turn. The units are selector.Judge's.
	opJudging, turnJudging = 2 << 20, 32 << 10
	// judgementWork is what looking at a message costs beyond its selector.
	judgementWork = 128
)

// selection is what a queue has while consumers choose among its messages, and until the
// last one that they have left behind is gone.
//
// Consumers with the same selector share a view, which goes through the messages once, in
// the order of delivery. A message that a view does not want is passed over in its log,
// where it costs no memory and stays ready for the other views. Nothing here is stored.
//
// Under per-key order, passing over is the order's own means. There the views see only the
// returned messages, and add each key's holder to those as the queue reaches it.
type selection struct {
	views map[string]*view // by the key of their selector
	// everything is the view of those who take any message: other consumers, gets, expiry
	// and the length limit.
	everything view
	ordered    bool
	returned   returnedIndex
	wanted     int          // in all views
	unadmitted returnedHeap // of the returned messages, those that the order may not have seen

	// idle has the consumers whose views had come to the end when the queue's last message
	// and last return were these.
	idle             []*Consumer
	lastSeq, lastTag uint64
	cancelled        int // of those
}

// inPlace reports whether the messages that are passed over wait for no key.
func (s *selection) inPlace() bool { return s != nil && !s.ordered }

// joinView gives a new consumer the view of its selector.
func (q *Queue) joinView(c *Consumer) {
	if q.feed.lone() {
		q.feed.selector = c.Selector
	}
	if c.Selector == nil || q.feed != nil { // a reader's feed selects for it
		return
	}
	if q.ready.selection == nil {
		q.ready.selection = &selection{views: map[string]*view{}, ordered: q.order != nil}
		q.restartSelection()
	}
	s, key := q.ready.selection, c.Selector.Key()
	if c.Selector.Timed() || c.Discards { // an older view's answers are not this consumer's
		key = "#" + strconv.FormatUint(c.serial, 10)
	}
	if c.Discards {
		s.views[key] = &view{key: key, keeps: c.Selector}
	} else if s.views[key] == nil {
		s.views[key] = &view{key: key, selector: c.Selector}
	}
	c.view = s.views[key]
	c.view.consumers++
}

func (q *Queue) leaveView(c *Consumer) {
	s, v := q.ready.selection, c.view
	if v == nil {
		return
	}
	if c.idle {
		s.cancelled++
	}
	if 2*s.cancelled > len(s.idle) {
		s.idle, s.cancelled = slices.DeleteFunc(s.idle, func(other *Consumer) bool { return other.cancelled }), 0
	}
	c.view, c.idle = nil, false
	v.consumers--
	if v.consumers == 0 {
		s.rewind(v)
		delete(s.views, v.key)
	}
}

// restartSelection has every view begin again, at the start or because the ordering has changed.
func (q *Queue) restartSelection() {
	r, s := &q.ready, q.ready.selection
	if s == nil {
		return
	}
	s.rewind(&s.everything)
	for _, v := range s.views {
		s.rewind(v)
	}
	s.returned.build(&r.returned)
	switch ordered := q.order != nil; {
	case !ordered:
		r.unpassFrom = 0
	case !s.ordered:
		r.unpassFrom = 1 // selectors have passed them, and no key knows of them
	}
	s.ordered, s.lastSeq, s.unadmitted = q.order != nil, 0, nil
	if s.ordered {
		s.unadmitted = slices.Clone(r.returned)
	}
}

func (s *selection) rewind(v *view) {
	for _, lane := range v.lanes {
		lane.Stored.close()
		lane.Transient.close()
	}
	s.wanted -= len(v.wanted)
	v.lanes, v.wanted, v.judgedTag = nil, nil, 0
}

// selecting reports whether dispatch has to heed a selection, and ends one that is over.
func (q *Queue) selecting() bool {
	r, s := &q.ready, q.ready.selection
	if len(s.views) > 0 || len(r.returned) > 0 || (!s.ordered && r.passed() > 0) {
		return true
	}
	s.rewind(&s.everything)
	r.selection = nil
	return false
}

// hasSelectors reports whether a consumer may leave a message although it has room.
func (q *Queue) hasSelectors() bool {
	return q.ready.selection != nil && len(q.ready.selection.views) > 0
}

// wakeIdle puts the idle consumers in line if a message has come since.
func (q *Queue) wakeIdle() {
	s := q.ready.selection
	if s.lastSeq == q.logs.LastSeq() && s.lastTag == s.returned.lastTag {
		return
	}
	s.lastSeq, s.lastTag = q.logs.LastSeq(), s.returned.lastTag
	for _, c := range s.idle {
		c.idle = false
		q.offer(c)
	}
	clear(s.idle)
	s.idle, s.cancelled = s.idle[:0], 0
}

// dispatchSelected is dispatch where each consumer in its turn looks for its own next
// message. One that has to search far does so a little at a time, between the others' turns.
func (q *Queue) dispatchSelected(op *Op) {
	q.ready.selection.returned.firstOf(&q.ready.selection.unadmitted) // forgets those that others have taken
	q.wakeIdle()
	if q.env.stopping.Load() || q.moves.waiting() >= moveBacklog {
		return
	}
	var blocked []*Consumer
	for sent := true; sent; {
		blocked, sent = q.takeTurns(op, blocked[:0])
		for _, c := range blocked {
			q.consumers.enter(c)
		}
		sent = sent && len(blocked) > 0 // it may have been what they waited for
	}
}

// takeTurns goes on until no consumer can, and appends those that were blocked.
func (q *Queue) takeTurns(op *Op, blocked []*Consumer) (_ []*Consumer, sent bool) {
	s := q.ready.selection
	var t taken
	var lock outboxLock
	defer lock.release()
	for q.ready.takeable() > 0 {
		q.wakeIdle()
		c := q.consumerWithRoom(op, &lock)
		if c == nil {
			break
		}
		switch q.nextFor(op, c.view, &t) {
		case searchFound:
			sent = q.send(op, c, &t) || sent
		case searchPaused:
			q.consumers.tiers[0].turn = c.next
			if op.judged >= opJudging {
				q.unfinished = true
				return blocked, false
			}
		case searchBlocked:
			q.consumers.leave(c)
			blocked = append(blocked, c)
		case searchEnded:
			q.wakeIdle() // for what the search itself has returned
			q.consumers.leave(c)
			if !c.idle {
				c.idle, s.idle = true, append(s.idle, c)
			}
		}
	}
	return blocked, sent
}

// nextFor is next for a consumer with a view, which may be nil.
func (q *Queue) nextFor(op *Op, v *view, t *taken) searchState {
	if v == nil {
		if q.next(op, op.Now-1, t) {
			return searchFound
		}
		return searchBlocked
	}
	s := search{queue: q, op: op, view: v, until: min(op.judged+turnJudging, opJudging)}
	for q.knowsRetries(op) && !q.step.spent() && (!q.ready.expiring() || q.expireThrough(op, op.Now-1)) {
		c := s.run()
		if s.state != searchFound {
			return s.state
		}
		// A message expires at the head, but must not be delivered from behind it either.
		expired := c.expires != 0 && c.expires < op.Now
		if expired && !q.mayDiscard(op.branching) {
			break
		}
		taken, gone := q.takeChoice(op, v, c, t)
		switch {
		case gone:
			q.step.count(0)
		case !taken:
			return searchBlocked
		case expired:
			q.step.count(t.ref.BodySize())
			q.discard(op, t.ref, reasonExpired, nil)
		case q.order != nil && !q.order.admit(t):
		case v.keeps == nil || op.judge(v.keeps, t.entry.Message):
			op.sync = op.sync || !op.Env.Committer.Done(t.epoch)
			return searchFound
		default:
			q.dropUnwanted(op, t)
			if !s.mayJudge() {
				return searchPaused
			}
		}
	}
	return searchBlocked
}

// dropUnwanted makes no dead letter, since nothing has gone wrong with the message.
func (q *Queue) dropUnwanted(op *Op, t *taken) {
	if q.history != nil {
		q.recordEntry(op, t.ref.Seq(), t.entry, t.ref.Log().Durable(), history.Event{Kind: history.Dropped, Reason: "selector", Final: true})
	}
	q.step.count(t.ref.BodySize())
	q.finish(op, t.ref)
}

// takeAny is take where selectors may have passed messages over.
func (q *Queue) takeAny(op *Op, t *taken) bool {
	for {
		c, ok := q.ready.first()
		if !ok {
			return false
		}
		taken, gone := q.takeChoice(op, nil, c, t)
		if !gone {
			return taken
		}
	}
}

// takeChoice fails if the message has to be read first, or is gone by damage. The view is
// nil for the one that takes everything.
func (q *Queue) takeChoice(op *Op, v *view, c choice, t *taken) (ok, gone bool) {
	r := &q.ready
	if c.place == nil {
		return q.takeReturned(op, c.index, t)
	}
	entry := c.place.Peek()
	if entry == nil {
		return false, false
	}
	if v == nil {
		r.turn = r.turn.Next()
	} else {
		v.turn = v.turn.Next()
	}
	c.place.TakeInto(&t.ref)
	*t = taken{returned: inPlace(t.ref, entry.Expires), entry: entry}
	q.noteTaken(entry)
	return true, false
}

// judge reports whether a selector wants a message, and charges the operation for that.
func (op *Op) judge(s *selector.Selector, m message.Message) bool {
	wanted, work := s.Judge(m, op.Now)
	op.judged += work + judgementWork
	return wanted
}

// selectorOf returns a subscription's Selector, or else the one in its arguments.
func (q *Queue) selectorOf(s *Subscription) (*selector.Selector, error) {
	written, err := selector.FromArguments(s.Arguments)
	switch {
	case err != nil:
		return nil, q.declaration().Invalid(selector.Argument, err.Error())
	case s.Selector == nil:
		return written, nil
	case written != nil && written.String() != s.Selector.String():
		return nil, q.declaration().Invalid(selector.Argument, "the consumer has another selector already")
	}
	return s.Selector, nil
}
