package queue

import (
	"time"

	"github.com/settmq/settmq/internal/argument"
	"github.com/settmq/settmq/internal/blocklog"
	"github.com/settmq/settmq/internal/clock"
	"github.com/settmq/settmq/internal/commit"
	"github.com/settmq/settmq/internal/field"
	"github.com/settmq/settmq/internal/message"
)

// half is the part of a hold that is for half messages.
//
// An id has one entry in the index, which leads to its state. A message that is still being
// asked about is in the schedule, due at its next check. After the last it is unanswered.
// Its decision takes its place for the length of the window.
type half struct {
	argument.Half
	unanswered *blocklog.Log // their Enqueued is 0
	decided    *blocklog.Log // of rulings, whose Enqueued is the end of their window
}

// openHalf returns nil for a delayed exchange.
func (q *Queue) openHalf() *half {
	if _, ok := q.Arguments.Get(argument.HalfType); !ok {
		return nil
	}
	h := &half{unanswered: q.holdLog(classUnanswered), decided: q.holdLog(classDecided)}
	h.Half, _ = argument.HalfOf(q.Arguments) // the exchange has accepted them
	h.unanswered.KeepCold()
	h.decided.KeepKeys()
	return h
}

// halfState is when a half message came, in milliseconds, and in its low 16 bits how many
// checks it has had.
type halfState clock.Time

func newHalfState(came clock.Time) halfState { return halfState(came.Std().UnixMilli() << 16) }

func (s halfState) checks() int { return int(s & argument.MaxChecks) }

func (s halfState) came() clock.Time {
	return clock.Time(0).Add(time.Duration(s>>16) * time.Millisecond)
}

// ruling is a decision that stands.
type ruling struct {
	key      blocklog.Key
	decision message.Decision
	// early says that it came before its message, which is still owed its effect.
	early bool
}

func (v ruling) message() message.Message {
	body := append(v.key[:], byte(v.decision), 0)
	if v.early {
		body[len(body)-1] = 1
	}
	m, _ := message.New(message.Envelope{}, nil, body) // it has nothing that could be invalid
	return m
}

func rulingOf(m message.Message) (v ruling) {
	body := m.Body()
	if rest := body[copy(v.key[:], body):]; len(rest) == 2 {
		v.decision, v.early = message.Decision(rest[0]), rest[1] == 1
	}
	return v
}

// serveHalf takes a half message or a decision, and reports whether it could.
func (r *round) serveHalf(op *Op, req *request) bool {
	postings, _, ok := r.search.Postings(req.key, 0)
	var held *blocklog.Entry
	var at blocklog.Place
	if len(postings) > 0 {
		held, ok = r.find(postings[0].Place)
	}
	if !ok {
		return false
	}
	var standing ruling
	if held != nil {
		at = postings[0].Place
	}
	if at.Class == classDecided {
		if held.Enqueued > req.at {
			standing = rulingOf(held.Message)
		}
		held = nil
	}
	if req.decision == message.NoDecision {
		return r.takeHalf(op, req, at, held != nil, standing)
	}

	q := r.queue
	switch {
	case standing.decision != message.NoDecision:
	case held == nil && req.byAPI:
		// An operator's slip must not decide a message that is yet to come.
	case !q.payToEnd(op, held, req.decision):
		return false
	default:
		standing = ruling{req.key, req.decision, held == nil}
		r.record(standing, at, req.at)
		if held != nil {
			q.carryOut(op, req, req.decision, held.Message)
		}
	}
	if w := q.releaseOf(req); w != nil {
		w.Standing = standing.decision
	}
	return true
}

// takeHalf takes a half message. at is where its id has an entry, if anywhere.
func (r *round) takeHalf(op *Op, req *request, at blocklog.Place, waiting bool, standing ruling) bool {
	q, h := r.queue, r.queue.hold
	e, ok := r.load(req.ref)
	switch {
	case !ok:
		return false
	case e == nil:
		req.lost = true
	case standing.early:
		if !q.payToEnd(op, e, standing.decision) {
			return false
		}
		standing.early = false
		r.record(standing, at, req.at)
		q.carryOut(op, req, standing.decision, e.Message)
	case waiting || standing.decision != message.NoDecision:
		h.counters.Resent++
	case !q.payInRound(op, commit.Rewrite, ownCost(e.Message.Size())+blocklog.PostingBytes, waitingRequests):
		return false
	default:
		if at != (blocklog.Place{}) {
			r.remove(at) // a ruling whose window has ended
		}
		due := max(req.at.Add(h.half.CheckInterval), op.Now)
		q.schedule.add(blocklog.Item{Message: e.Message}, op.Now, due, clock.Time(newHalfState(req.at)), 0, q.Stored())
		q.counters.Published++
	}
	return true
}

// record puts a ruling in the place of what its id has had.
func (r *round) record(v ruling, old blocklog.Place, at clock.Time) {
	q, h := r.queue, r.queue.hold
	if old != (blocklog.Place{}) {
		r.remove(old)
	}
	h.half.decided.Append(blocklog.Item{Message: v.message()}, at.Add(h.half.Window), 0, 0, 0)
	h.index.Put(v.key, blocklog.Posting{Place: blocklog.Place{Class: classDecided, Seq: q.logs.LastSeq()}})
}

// check asks about the half message that is due next, and reports whether it could. The
// message is in its next place before the lock is released, so a decision always finds it.
// Only its copy is moved.
func (q *Queue) check(op *Op, ref blocklog.Ref) bool {
	h := q.hold
	loaded, gone := ref.Load()
	if gone {
		q.schedule.take()
		return true
	}
	// A copy is a new message, so it waits during an alarm.
	if loaded == nil || !q.payFor(op, commit.Publish, 2*ownCost(loaded.Message.Size())+blocklog.PostingBytes, waitingChecks) {
		return false
	}
	it, state := blocklog.Item{Message: loaded.Message}, halfState(loaded.Expires)
	q.schedule.take()
	ref.Settle()
	if state.checks() < h.half.CheckLimit {
		state++
		if h.half.CheckQueue != "" {
			q.sendOn(op, it.Message, state.checks())
		}
	}
	if state.checks() < h.half.CheckLimit {
		q.schedule.add(it, op.Now, op.Now.Add(h.half.CheckInterval), clock.Time(state), 0, q.Stored())
		return true
	}
	h.half.unanswered.Append(it, 0, clock.Time(state), 0, 0)
	h.post(h.half.unanswered, &blocklog.Entry{Message: it.Message, Seq: q.logs.LastSeq()})
	return true
}

// commits reports whether a letter is a half message that has been committed. A full queue
// takes that all the same: its sender's transaction is over, and nobody would send it again.
func (q *Queue) commits(l *letter) bool {
	return q.hold != nil && q.hold.half != nil && l.checkOf() == 0
}

// enqueuePastLimits is Enqueue that no queue refuses.
func (a Admitted) enqueuePastLimits() {
	s := a.sift()
	a.enqueue(nil)
	s.end(true, nil)
}

// routeCheck returns the copy of a half message for a check, and appends the check queue.
func (q *Queue) routeCheck(m message.Message, check int, into []*Queue) (message.Message, []*Queue) {
	m = m.WithHeader(message.CheckCountHeader, field.Int(int64(check))).WithHeader(message.CheckExchangeHeader, field.String(q.Name))
	if target := q.host.Named(q.hold.half.CheckQueue); target != nil {
		into = append(into, target)
	}
	return m, into
}

// forgottenAt lets the rulings of one second gather. They count as absent meanwhile.
func forgottenAt(windowEnds clock.Time) clock.Time {
	return clock.Time(0).Add(windowEnds.Sub(0).Truncate(time.Second) + time.Second)
}

// forgetAt returns when forgetRulings next has something to do, or 0.
func (h *hold) forgetAt() clock.Time {
	if h == nil || h.half == nil {
		return 0
	}
	if head, known := h.half.decided.Head(); known && h.lets(head.Enqueued) {
		return forgottenAt(head.Enqueued)
	}
	return 0
}

// forgetRulings deletes a few decisions whose windows have ended. A ruling is removed when
// anything takes its place, so the index need not be read.
func (q *Queue) forgetRulings(op *Op) {
	h := q.hold
	if at := h.forgetAt(); at == 0 || at > op.Now {
		return
	}
	for work := (step{}); !work.spent(); work.count(0) {
		e := h.half.decided.Peek()
		if e == nil || forgottenAt(e.Enqueued) > op.Now || !h.lets(e.Enqueued) || !q.payToFree(op) {
			return
		}
		h.index.Delete(rulingOf(e.Message).key, 0)
		h.half.decided.Take().Settle()
	}
}
