package cluster

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"go.etcd.io/raft/v3"

	"github.com/settmq/settmq/persistence"
)

// ErrDeposed is the error of whatever needed this node to lead. A commit that
// fails with it may or may not be stored.
var ErrDeposed = errors.New("this node does not lead the cluster any more")

// leadership is one broker's right to commit. It lies within one term, and begins
// with the whole log applied, so all that is applied during it is its own.
type leadership struct {
	serving   bool
	proposals []*proposal // oldest first
	inFlight  int64       // bytes of their parts that are proposed and not yet applied
	err       error       // why it was revoked

	// ending is closed when the broker should stop: after a revocation, or for a
	// hand-over, before which it can still commit.
	ending  chan struct{}
	asked   bool // ending is closed
	overdue int  // ticks since it was closed
	// lease is the time until which no other node can have been elected.
	lease  atomic.Int64
	lapsed time.Duration              // when it was last renewed after a long gap, or 0
	rooms  atomic.Pointer[[]diskRoom] // of the members that run
}

// proposal is a commit on its way into the log.
type proposal struct {
	number     uint64
	unsent     []persistence.Write
	begun, all bool // some, and all, of the parts are proposed
	local      []persistence.Write
	localBytes int64
	done       func(error)
}

func (t *leadership) extend(until time.Duration) { t.lease.Store(int64(until)) }

func (t *leadership) askToEnd() {
	if !t.asked {
		t.asked = true
		close(t.ending)
	}
}

// answer ends the oldest proposal.
func (t *leadership) answer(err error) {
	done := t.proposals[0].done
	t.proposals = slices.Delete(t.proposals, 0, 1)
	done(err)
}

// proposal returns the commit that is to be applied next, or nil.
func (c *core) proposal() *proposal {
	if c.leadership == nil || len(c.leadership.proposals) == 0 {
		return nil
	}
	return c.leadership.proposals[0]
}

// unproposed returns the oldest commit that has parts yet to be proposed, or nil.
func (c *core) unproposed() *proposal {
	if c.leadership == nil {
		return nil
	}
	for _, p := range c.leadership.proposals {
		if !p.all {
			return p
		}
	}
	return nil
}

// established reports whether the node leads and has applied every earlier term.
func (c *core) established() bool { return c.leads() && c.assembler.at.Term == c.vote.Term }

// vacant reports whether a leadership can begin.
func (c *core) vacant() bool {
	return c.leadership == nil && c.handOver == nil && !c.leaving && c.established() && c.applied == c.log.last() &&
		c.sound() && c.raft.BasicStatus().LeadTransferee == raft.None
}

func (c *core) beginLeadership() *leadership {
	c.leadership = &leadership{ending: make(chan struct{})}
	c.renewLease()
	c.shareRoom()
	return c.leadership
}

// endLeadership is called once the leadership's broker neither commits nor reads.
func (c *core) endLeadership() {
	c.revoke(ErrDeposed)
	c.leadership, c.tidyDue = nil, true
	c.sweepsAfterTidy = append(c.sweepsAfterTidy, c.spills())
}

func (c *core) revoke(err error) {
	if t := c.leadership; t != nil && t.err == nil {
		t.err = err
		t.extend(0)
		t.askToEnd()
		for len(t.proposals) > 0 {
			t.answer(err)
		}
	}
}

// mayBeginAnew keeps one member's bad network from disturbing all clients over and over.
func (c *core) mayBeginAnew() bool {
	const burst, every = 3, 20 * time.Second
	if c.anewUntil > c.now()+(burst-1)*every {
		return false
	}
	c.anewUntil = max(c.anewUntil, c.now()) + every
	return true
}

// revokeIfOverdue keeps a last commit that cannot finish from holding up a stop.
func (c *core) revokeIfOverdue() {
	if t := c.leadership; t != nil && t.asked {
		t.overdue++
		if time.Duration(t.overdue)*c.timing.tick() > 2*c.timing.patience() {
			c.revoke(ErrDeposed)
		}
	}
}

// renewLease has a majority confirm this leader. The lease counts from now, not
// from their answers.
func (c *core) renewLease() {
	if c.leadership != nil && c.leadership.err == nil {
		c.raft.ReadIndex(binary.BigEndian.AppendUint64(nil, uint64(c.now())))
	}
}

// commit replicates a commit's Replicated writes, and makes its Local ones here alone.
// It calls done, in the order of the commits, once it has no more use for their buffers.
func (c *core) commit(t *leadership, commit *persistence.Commit, done func(error)) {
	if t.err != nil {
		done(t.err)
		return
	}
	if next := c.assembler.at.Number + uint64(len(t.proposals)) + 1; commit.Number != next || commit.Swap {
		c.revoke(fmt.Errorf("commit %d refused: the next commit is %d", commit.Number, next))
		done(t.err)
		return
	}
	p := &proposal{number: commit.Number, done: done, unsent: make([]persistence.Write, 0, len(commit.Writes))}
	for _, w := range commit.Writes {
		if w.Space == persistence.Local {
			p.local = append(p.local, persistence.Write{Space: w.Space, Key: bytes.Clone(w.Key), Value: bytes.Clone(w.Value)})
			p.localBytes += int64(len(w.Key) + len(w.Value))
		} else {
			p.unsent = append(p.unsent, w)
		}
	}
	t.proposals = append(t.proposals, p)
}

// propose feeds the commits to Raft, a window at a time.
func (c *core) propose() {
	for p := c.unproposed(); p != nil && c.leadership.inFlight < c.tuning.windowBytes; p = c.unproposed() {
		data, rest, err := nextPart(p.number, p.unsent, !p.begun, c.tuning.partBytes)
		if err != nil {
			c.revoke(err)
			return
		}
		if c.raft.Propose(data) != nil {
			c.revoke(ErrDeposed)
			return
		}
		p.unsent, p.begun, p.all = rest, true, len(rest) == 0
		c.leadership.inFlight += int64(len(data))
	}
}
