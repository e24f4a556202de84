package cluster

import (
	"crypto/rand"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/settmq/settmq/internal/commit"
	"github.com/settmq/settmq/persistence"
)

// The records of a member. They lie in the Local space with the log, so a
// snapshot leaves a node its own term and vote.
const (
	identityRecord = "identity"
	voteRecord     = "vote"     // Raft's hard state
	baseRecord     = "base"     // the entry before the log's first
	positionRecord = "position" // what the store's Replicated space stands for
	// detachingRecord is present while Detach is unfinished.
	detachingRecord = "detaching"
)

// identity says who a data directory is. ID is drawn when the directory is
// first used, so a node that has forgotten its votes is a stranger to Raft,
// whatever its name.
type identity struct {
	Name    string
	ID      uint64
	Cluster uint64 // 0 until the node has founded or joined one
}

type vote struct{ Term, Vote, Commit uint64 }

// point names a log entry.
type point struct{ Index, Term uint64 }

// position is a point between two whole commits, with what holds there.
type position struct {
	point
	Number uint64 // of the broker's last commit
	Roster roster
}

func randomID() uint64 {
	var b [8]byte
	_, _ = rand.Read(b[:]) // it never fails
	// Raft reserves 0 and the highest ids, and JavaScript rounds past 53 bits.
	return binary.BigEndian.Uint64(b[:])>>11 | 1
}

// encode is for this package's own plain types, which always marshal.
func encode(v any) []byte {
	b, _ := json.Marshal(v)
	return b
}

func record(name string, v any) persistence.Write {
	key := commit.KindRaft.Named(name)
	return persistence.Write{Space: persistence.Local, Key: key, Value: commit.Seal(key, encode(v))}
}

// readRecord leaves v alone if there is no such record.
func readRecord(store persistence.Store, name string, v any) error {
	b, err := commit.Read(store, persistence.Local, commit.KindRaft.Named(name))
	if errors.Is(err, persistence.ErrNotFound) {
		return nil
	}
	if err == nil {
		err = json.Unmarshal(b, v)
	}
	if err != nil {
		return fmt.Errorf("reading the cluster's %s record: %w", name, err)
	}
	return nil
}

func write(store persistence.Store, writes ...persistence.Write) error {
	return store.Apply(&persistence.Commit{Number: store.Last() + 1, Writes: writes})
}

// holdsData reports whether a broker has ever run on store.
func holdsData(store persistence.Store) (found bool, err error) {
	err = store.Scan(persistence.Range{Space: persistence.Replicated, KeysOnly: true}, func(_, _ []byte) bool {
		found = true
		return false
	})
	return found, err
}

// loadIdentity returns who store is, and on its first use makes it somebody.
func loadIdentity(store persistence.Store, name string) (self identity, err error) {
	if err := readRecord(store, identityRecord, &self); err != nil {
		return self, err
	}
	var detaching bool
	if err := readRecord(store, detachingRecord, &detaching); err != nil {
		return self, err
	}
	switch {
	case detaching:
		return self, errors.New("settmq cluster recover did not finish on this data directory; run it again")
	case self.Name == name:
		return self, nil
	case self.Cluster != 0:
		return self, fmt.Errorf("the data directory belongs to cluster member %s, not %s", self.Name, name)
	}
	self = identity{Name: name, ID: randomID()}
	return self, write(store, record(identityRecord, self))
}

// found makes store the first copy of a new cluster. What it holds stands for
// entry 1, which is in no log, so the other members begin with a snapshot.
func found(store persistence.Store, self identity, members []member) (identity, error) {
	at := position{point: point{1, 1}, Roster: roster{Members: members}}
	seeded, err := holdsData(store)
	if err != nil {
		return self, err
	}
	if seeded {
		at.Number = store.Last()
	}
	self.Cluster = randomID()
	return self, write(store, record(identityRecord, self), record(voteRecord, vote{Term: 1, Commit: 1}),
		record(baseRecord, at.point), record(positionRecord, at))
}

// join makes an empty store a member of the cluster that has called on it.
func join(store persistence.Store, self identity, cluster uint64) (identity, error) {
	self.Cluster = cluster
	return self, write(store, record(identityRecord, self))
}

// load reads a member's log, and where in it the store stands.
func load(store persistence.Store) (l *raftLog, at position, err error) {
	if l, err = loadLog(store); err != nil {
		return nil, at, err
	}
	if err := readRecord(store, positionRecord, &at); err != nil {
		return nil, at, err
	}
	if at.Index < l.base.Index || at.Index > l.last() {
		return nil, at, fmt.Errorf("%w: the store is at entry %d, outside its Raft log", persistence.ErrDamaged, at.Index)
	}
	return l, at, nil
}
