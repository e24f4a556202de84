package cluster

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/settmq/settmq/persistence"
)

// A member repairs damage in one of two ways.
//
// A value that cannot be read is fetched from another member, which is this file. The log
// and the vote stay as they are, and the node goes on voting and acknowledging. A copy is
// good if it is from an entry between the one where the damage was found and the one that
// this node has applied, and no commit in that stretch has written the key.
//
// Any other damage leaves it open what the node has lost, and that may be its vote. It then
// stops, and comes back empty and under a new id (rejoin.go).

// maxRepairs bounds the values that are being fetched.
const maxRepairs = 64

// repair is a replicated key whose value cannot be read here.
type repair struct {
	since  uint64 // the entry that had been applied when that was found
	needed bool   // by a broker, so that none starts here without it

	copy       *valueCopy      // that waits until this node has applied as much
	unreadable map[uint64]bool // on these members too
	lost       bool            // on all of them
}

// valueCopy is what a member has under a key, once it has applied the entry Index.
type valueCopy struct {
	Index      uint64
	Value      []byte // nil if there is no such key
	Unreadable bool
}

// unreadableError names the key that a scan has stopped at.
type unreadableError struct{ key []byte }

func (e unreadableError) Error() string {
	return fmt.Sprintf("%v: the value of key %x cannot be read", persistence.ErrDamaged, e.key)
}

// copyOf needs no lock.
func (s *state) copyOf(key []byte) (v valueCopy, _ error) {
	at, err := s.scan(persistence.Range{From: key, To: append(slices.Clip(key), 0)}, func(_, value []byte) bool {
		v.Value, v.Unreadable = value, value == nil
		return false
	})
	v.Index = at.Index
	return v, err
}

// noteDamage has key fetched. It reports false if too many are being fetched already.
func (c *core) noteDamage(key []byte) bool {
	if c.repairs[string(key)] == nil {
		if len(c.wanted()) >= maxRepairs {
			return false
		}
		c.beginRepair(key)
	}
	return true
}

func (c *core) beginRepair(key []byte) *repair {
	c.logger.Warn().Hex("key", key).Msg("a stored value is damaged; asking the other members for it")
	r := &repair{since: c.assembler.at.Index, unreadable: map[uint64]bool{}}
	c.repairs[string(key)] = r
	c.giveUpIfLost(string(key), r)
	return r
}

// stumble is for damage that a broker has read. That broker commits nothing more, and
// another member takes over. It reports false if no member has the value, and the broker
// then has to go on without it, as a single node does.
func (c *core) stumble(t *leadership, key []byte) bool {
	r := c.repairs[string(key)]
	if r == nil {
		r = c.beginRepair(key)
	}
	if r.lost {
		return false
	}
	r.needed = true
	if t == c.leadership && t.err == nil {
		c.logger.Warn().Msg("resigning, so that the damage changes nothing")
		c.revoke(ErrDeposed)
		if to := c.successor(); to != raft.None {
			c.beginHandOver(to)
		}
	}
	return true
}

// sound reports whether a broker can start here, as far as is known.
func (c *core) sound() bool {
	for _, r := range c.repairs {
		if r.needed && !r.lost {
			return false
		}
	}
	return true
}

// wanted returns the keys to ask the other members for, in order.
func (c *core) wanted() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(c.repairs)), func(key string) bool { return c.repairs[key].lost })
}

func (c *core) receiveCopy(from uint64, key string, v valueCopy) {
	switch r := c.repairs[key]; {
	case r == nil || r.copy != nil || v.Index < r.since:
	case v.Unreadable:
		r.unreadable[from] = true
		c.giveUpIfLost(key, r)
	default:
		r.copy = &v
		c.mend(nil)
	}
}

func (c *core) giveUpIfLost(key string, r *repair) {
	r.lost = !slices.ContainsFunc(c.roster().Members, func(m member) bool {
		return m.ID != c.self.ID && !m.Learner && !r.unreadable[m.ID]
	})
	if r.lost {
		c.logger.Error().Hex("key", []byte(key)).Msg("a stored value is damaged on every member")
	}
}

// mend ends the repairs of the keys that have just been written, and of those whose copies
// are good by now.
func (c *core) mend(applied []persistence.Write) {
	if len(c.repairs) == 0 {
		return
	}
	for _, w := range applied {
		if w.Space == persistence.Replicated {
			delete(c.repairs, string(w.Key))
		}
	}
	for key, r := range c.repairs {
		if r.copy == nil || r.copy.Index > c.assembler.at.Index {
			continue
		}
		c.state.advance(c.assembler.at, []persistence.Write{{Key: []byte(key), Value: r.copy.Value}})
		c.unflushed, c.tidyDue = c.unflushed+int64(len(key)+len(r.copy.Value)), true
		delete(c.repairs, key)
		c.logger.Info().Hex("key", []byte(key)).Msg("repaired a damaged value")
	}
}

// Entries has Raft send a snapshot in place of old entries that are damaged. One that has
// yet to be applied stops the node.
func (s storage) Entries(lo, hi, maxSize uint64) ([]*pb.Entry, error) {
	entries, err := s.raftLog.Entries(lo, hi, maxSize)
	if errors.Is(err, persistence.ErrDamaged) && lo <= s.core.assembler.at.Index {
		return nil, raft.ErrCompacted
	}
	return entries, err
}

// checkAcknowledged finds out whether the log has lost its end, which after a power cut
// the store cannot tell from a write that never finished. A heartbeat commits no more than
// this node has acknowledged.
func (c *core) checkAcknowledged(m *pb.Message) error {
	if m.GetType() == pb.MsgHeartbeat && m.GetTerm() >= c.vote.Term && m.GetCommit() > c.log.last() {
		return fmt.Errorf("%w: this node has acknowledged entry %d of the Raft log, which now ends at entry %d",
			persistence.ErrDamaged, m.GetCommit(), c.log.last())
	}
	return nil
}
