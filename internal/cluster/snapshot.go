package cluster

import (
	"bytes"
	"errors"
	"fmt"

	"go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/settmq/settmq/persistence"
)

// The store is the snapshot. The leader reads one view of it in chunks; the
// follower gathers them in its Spare space, and swaps that in with one round.

var errSuperseded = errors.New("a newer snapshot has taken this one's place")

// incoming is a snapshot on its way into the Spare space.
type incoming struct{ at position }

func (p position) snapshot() *pb.Snapshot {
	return &pb.Snapshot{Metadata: &pb.SnapshotMetadata{Index: &p.Index, Term: &p.Term, ConfState: p.Roster.confState()}}
}

// stream hands the replicated keys to send in chunks of about chunkBytes, and
// returns the position that they stand for.
func (s *state) stream(chunkBytes int, send func([]persistence.Write) error) (position, error) {
	var chunk []persistence.Write
	var size int
	var failure error
	at, err := s.scan(persistence.Range{Space: persistence.Replicated}, func(key, value []byte) bool {
		if value == nil {
			failure = unreadableError{bytes.Clone(key)}
			return false
		}
		chunk = append(chunk, persistence.Write{Key: bytes.Clone(key), Value: value})
		size += len(key) + len(value)
		if size >= chunkBytes {
			failure, chunk, size = send(chunk), nil, 0
		}
		return failure == nil
	})
	if err = errors.Join(err, failure); err == nil && len(chunk) > 0 {
		err = send(chunk)
	}
	return at, err
}

func (c *core) snapshotSent(to uint64, ok bool) {
	if ok {
		c.raft.ReportSnapshot(to, raft.SnapshotFinish)
	} else {
		c.raft.ReportSnapshot(to, raft.SnapshotFailure)
	}
}

// beginSnapshot abandons any earlier snapshot. It returns nil until the Spare
// space is empty.
func (c *core) beginSnapshot(term uint64) (*incoming, error) {
	if term < c.vote.Term {
		return nil, fmt.Errorf("it is from term %d, which is over", term)
	}
	c.abandonSnapshot(c.incoming)
	if c.spareEmpty {
		c.spareEmpty, c.incoming = false, new(incoming)
	}
	return c.incoming, nil
}

func (c *core) abandonSnapshot(in *incoming) {
	if in != nil && in == c.incoming {
		c.incoming = nil
		c.sweepSpare()
	}
}

// receiveChunk keeps chunk, which is not empty, and calls synced once it is written.
func (c *core) receiveChunk(in *incoming, chunk []persistence.Write, synced func()) error {
	if in != c.incoming {
		return errSuperseded
	}
	if c.outOfRoom() {
		return errors.New("the disk has no room for it")
	}
	for _, w := range chunk {
		c.next.put(persistence.Spare, w.Key, w.Value)
	}
	c.next.waiters = append(c.next.waiters, synced)
	return nil
}

// finishSnapshot offers Raft the gathered snapshot, which the leader from sent
// in term. Raft may have no use for it any more.
func (c *core) finishSnapshot(in *incoming, from, term uint64, at position) error {
	defer c.abandonSnapshot(in)
	switch {
	case in != c.incoming:
		return errSuperseded
	case c.leadership != nil:
		return errors.New("this node's broker is still stopping")
	}
	in.at = at
	err := c.raft.Step(&pb.Message{Type: pb.MsgSnap.Enum(), From: &from, To: &c.self.ID, Term: &term, Snapshot: at.snapshot()})
	c.settle()
	return err
}

// install has r put the incoming snapshot in place.
func (c *core) install(r *round) {
	at := c.incoming.at
	c.log.restart(r, at.point)
	c.state.beginSwap(r, at)
	clear(c.repairs)
	c.assembler, c.applied, c.unflushed = assembler{at: at}, at.Index, 0
	// Raft counts entries as being applied until it is told otherwise.
	for _, m := range c.committed {
		r.responses = append(r.responses, m.GetResponses()...)
	}
	c.committed = nil
}
