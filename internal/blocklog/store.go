// Package blocklog owns where a queue's messages are: in memory, in blocks in
// the store, or both. It packs them, pages them in and out under one budget for
// the whole broker, and gives their space back.
//
// A Log is one ordered run of messages. A Group is the logs of one queue, all
// guarded by that queue's mutex. The Store is what every group shares.
// Whatever changes a log runs inside the committer's gate.
package blocklog

import (
	"container/list"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"

	"github.com/settmq/settmq/internal/commit"
	"github.com/settmq/settmq/persistence"
)

// Tuning holds the sizes that tests shrink to reach every path quickly.
type Tuning struct {
	// Budget is how many bytes of messages all logs together keep in memory.
	Budget int64
	// DurableWindow and SpillWindow are how many unread bytes one log keeps.
	// Dropping a stored message is free, while a transient one must be written
	// first, so those get more room.
	DurableWindow, SpillWindow int64
	// BlockMessages is the most messages in a block, up to 512.
	BlockMessages int
	// SweepKeys is how many purged keys one commit deletes; 0 means 2048.
	SweepKeys int
	// Refs is how many taken messages all logs together should have; 0 means no limit.
	Refs int64
	// Observer may be nil.
	Observer Observer
}

// Observer is told which of the stored data the broker takes up.
type Observer interface {
	GroupOpened(group uint64, label string)
	// KeysListed names the log that lists a group's ListedKeys.
	KeysListed(group uint64, class uint16)
	// Indexed names the log that goes with a group's Index.
	Indexed(group uint64, class uint16)
}

// DefaultTuning is what a broker runs with.
func DefaultTuning() Tuning {
	return Tuning{Budget: 48 << 20, DurableWindow: 4 << 20, SpillWindow: 16 << 20, BlockMessages: maxPositions}
}

// Store is the state that all logs share.
type Store struct {
	committer *commit.Committer
	logger    zerolog.Logger
	tuning    Tuning

	durable, spill area
	bodies         bodies
	sweeper        sweeper

	budget    atomic.Int64
	resident  atomic.Int64
	taken     atomic.Int64
	filters   atomic.Int64 // bytes of all keyFilters
	pagingOut atomic.Bool
	diskFull  atomic.Bool // paging out could not spill a moment ago
	damaged   atomic.Int64

	// The committer's own.
	unspilled int64 // the size of a segment that the disk had no room for
	written   int64 // bytes of blocks so far
	merged    int   // blocks that the batch mergedIn has replaced
	mergedIn  commit.Epoch

	mu     sync.Mutex // guards groups; taken after a group's own
	groups list.List  // of *Group: those that may hold messages in memory, longest first

	recovery recovery
}

// Resident returns how many bytes of messages are in memory.
func (s *Store) Resident() int64 { return s.resident.Load() }

// Budget returns how many bytes of messages should be in memory.
func (s *Store) Budget() int64 { return s.budget.Load() }

// BlockMessages returns the most messages that a block has.
func (s *Store) BlockMessages() int { return s.tuning.BlockMessages }

// TooManyRefs reports whether taken messages use more memory than they should.
// Their bookkeeping cannot be paged out, so those who hold many should take no more.
func (s *Store) TooManyRefs() bool { return s.tuning.Refs > 0 && s.taken.Load() > s.tuning.Refs }

// FarTooManyRefs is TooManyRefs by half as many again, which no one client reaches.
func (s *Store) FarTooManyRefs() bool { return s.tuning.Refs > 0 && s.taken.Load() > s.tuning.Refs/2*3 }

// AwaitMemory waits for a commit if blocks are being paged in faster than they are
// paged out. The caller holds no lock.
func (s *Store) AwaitMemory() {
	if s.resident.Load() > s.budget.Load()+s.committer.CommitBytes() {
		_ = s.committer.Flush() // a failed commit stops the broker by itself
	}
}

// Damaged returns how many times a block was found damaged or missing.
func (s *Store) Damaged() int64 { return s.damaged.Load() }

// Squeeze cuts the budget to a fraction while the process is short of memory.
func (s *Store) Squeeze(on bool) {
	budget := s.tuning.Budget
	if on {
		budget /= 8
	}
	s.budget.Store(budget)
	s.checkBudget()
}

func (s *Store) overBudget() bool { return s.resident.Load() > s.budget.Load() }

func (s *Store) checkBudget() {
	if s.overBudget() && (!s.diskFull.Load() || s.committer.Room(commit.Unblock) > 0) && s.pagingOut.CompareAndSwap(false, true) {
		s.committer.Touch((*pageOut)(s))
		s.committer.Sync()
	}
}

// pageOut is the Store as a part of a batch that brings memory back under budget.
type pageOut Store

// Collect has whole groups write what they hold and then forget it. It goes well
// below the budget so that the next message does not start another round.
func (r *pageOut) Collect(batch *commit.Batch) {
	s := (*Store)(r)
	s.unspilled = 0
	for excess := s.resident.Load() - s.budget.Load()*3/4; excess > 0; {
		g := s.popGroup()
		if g == nil {
			break
		}
		excess -= g.shed(batch)
	}
	full := s.unspilled > 0
	batch.After(func() {
		// Nothing new gets in on a disk this full, but consumers still page blocks in.
		if full && !s.diskFull.Swap(true) {
			time.AfterFunc(spillRetry, func() {
				s.diskFull.Store(false)
				s.checkBudget()
			})
		}
		s.pagingOut.Store(false)
		if !full {
			s.checkBudget()
		}
	})
}

const spillRetry = 100 * time.Millisecond

func (s *Store) popGroup() *Group {
	s.mu.Lock()
	defer s.mu.Unlock()
	if first := s.groups.Front(); first != nil {
		return s.groups.Remove(first).(*Group)
	}
	return nil
}

// area is a part of the key space with its own blocks and bodies.
type area struct {
	index  int
	space  persistence.Space
	prefix []byte
}

func (a *area) key(kind commit.Kind, ids ...uint64) []byte {
	return append(a.prefix[:len(a.prefix):len(a.prefix)], kind.Key(ids...)...)
}
