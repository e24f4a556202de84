package queue

import (
	"errors"
	"math/bits"
	"slices"

	"github.com/settmq/settmq/internal/commit"
)

// On a full disk moves wait, and consumers make room for them. But dead letters can
// pass through several queues before they reach a consumer, and the first moves of
// such a chain could take all the room that the later ones need. So the last of it is
// only for moves into queues that are bare. A chain then drains from its end, a few
// messages at a time.

// stalls is a set of kinds of work that wait for room on the disk: the moves of each
// depth, and rewriting.
type stalls uint64

const (
	waitingMoves    stalls = 1<<(maxDepth+1) - 1
	waitingRewrites        = waitingMoves + 1
)

func movesAt(depth int) stalls { return 1 << depth }

// movesStuck reports whether all the queue's moves wait for room on the disk.
func (q *Queue) movesStuck() bool {
	for rest := ^q.waits & waitingMoves; rest != 0 && q.moves != nil; rest &= rest - 1 {
		if len(q.moves.at(bits.TrailingZeros64(uint64(rest)))) > 0 {
			return false
		}
	}
	return q.waits&waitingMoves != 0
}

// payForMoves has op spend for a carrier. If the disk has no room, it returns a test for
// when another try is worth it. The caller holds no lock but the gate.
func (c *carrier) payForMoves(op *Op) (worthRetrying func() bool, err error) {
	cost, committer := c.cost(), op.Env.Committer
	err = op.spend(commit.Move, cost, c.work())
	if !errors.Is(err, commit.ErrNoRoom) {
		return nil, err
	}
	cleared := c.obstacle()
	if cleared == nil {
		cleared, err = func() bool { return true }, op.spend(commit.Unblock, cost, c.work())
	}
	return func() bool {
		return committer.Room(commit.Move) >= cost || (committer.Room(commit.Unblock) >= cost && cleared())
	}, err
}

// obstacle returns nil if the letters go only to bare queues, and otherwise a test for
// whether the first that is not has become so.
func (c *carrier) obstacle() (cleared func() bool) {
	parks := c.parks() && slices.ContainsFunc(c.letters, func(l letter) bool { return l.kind == moveDeadLetter })
	if parks && !c.from.nothingParked() {
		return c.from.nothingParked
	}
	for i := range c.routed.batches {
		if target := c.routed.batches[i].queue; !target.bare() {
			return target.bare
		}
	}
	return nil
}

// bare reports whether the queue has passed on all that it was given. What consumers
// have rejected does not count, or two queues of a retry loop could wait for each other.
func (q *Queue) bare() bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.ready.len() > 0 || (q.Type == Delay && q.schedule.len() > 0) {
		return false
	}
	return q.moves == nil || !slices.ContainsFunc(q.moves.lists, func(list []move) bool {
		return slices.ContainsFunc(list, func(m move) bool { return m.kind != moveParked && !m.bySettlement() })
	})
}

func (q *Queue) nothingParked() bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	n, _ := q.parked.size()
	return n == 0
}

// payToRewrite has op spend for what the queue has to write before it can deliver, and
// otherwise postpones that.
func (q *Queue) payToRewrite(op *Op, bytes int64) bool {
	return q.payFor(op, commit.Rewrite, bytes, waitingRewrites)
}

// payFor has op spend, and otherwise postpones that kind of work.
func (q *Queue) payFor(op *Op, p commit.Purpose, bytes int64, work stalls) bool {
	if q.waits&work != 0 {
		return false
	}
	err := op.spend(p, bytes, bytes)
	if err != nil {
		q.postpone(err, bytes, work, func() bool { return q.env.Committer.Room(p) >= bytes })
	}
	return err == nil
}

// postpone has the queue resumed once the budget may have the bytes that it refused.
func (q *Queue) postpone(why error, bytes int64, work stalls, worthRetrying func() bool) {
	if !errors.Is(why, commit.ErrNoRoom) {
		q.wanted.Store(bytes)
		q.unfinished = true
		return
	}
	q.waits |= work
	q.env.Committer.Poll(func() bool {
		due := worthRetrying()
		q.mu.Lock()
		defer q.mu.Unlock()
		if due && !q.deleted {
			q.waits, q.unfinished = q.waits&^work, true
			q.arm(q.env.Clock.Now())
		}
		return due || q.deleted
	})
}
