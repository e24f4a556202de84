package cluster

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/settmq/settmq/internal/commit"
	"github.com/settmq/settmq/persistence"
)

// MemberName returns the name of the cluster member that store belongs to, or
// "" if a single node may use it.
func MemberName(store persistence.Store) (string, error) {
	var self identity
	if err := readRecord(store, identityRecord, &self); err != nil || self.ID == 0 || self.Cluster != 0 {
		return self.Name, err
	}
	// A node that never got to found a cluster still has its data as it was.
	if seeded, err := holdsData(store); err != nil || seeded {
		return "", err
	}
	return self.Name, nil
}

// Recovery describes a stopped member's store. Of two, the one with the higher
// term, or with the same term and the higher index, has more.
type Recovery struct {
	Name        string
	Term, Index uint64 // of the log's last entry
}

// Inspect describes a stopped member's store.
func Inspect(store persistence.Store) (Recovery, error) {
	r, _, _, err := inspect(store)
	return r, err
}

func inspect(store persistence.Store) (r Recovery, l *raftLog, at position, err error) {
	if r.Name, err = MemberName(store); err != nil {
		return r, nil, at, err
	}
	if r.Name == "" {
		return r, nil, at, errors.New("it does not belong to a cluster member")
	}
	if l, at, err = load(store); err != nil {
		return r, nil, at, err
	}
	r.Index = l.last()
	r.Term, err = l.Term(r.Index)
	return r, l, at, err
}

// Detach turns a stopped member's store into a single node's. It applies every
// whole commit in the log, since any of them may have been confirmed, and then
// forgets the cluster. If it is interrupted, it can be run again.
func Detach(store persistence.Store) (Recovery, error) {
	r, l, at, err := inspect(store)
	if err != nil {
		return r, err
	}
	// From here the store is ahead of what Raft has committed, and must not rejoin.
	if err := write(store, record(detachingRecord, true)); err != nil {
		return r, err
	}
	a, batch := assembler{at: at}, new(round)
	for index := at.Index + 1; index <= l.last(); index++ {
		e, err := l.read(index)
		if err != nil {
			return r, err
		}
		w, moved, err := a.take(e)
		if err != nil {
			return r, err
		}
		for _, write := range w.writes {
			batch.add(write)
		}
		if moved && batch.bytes >= defaultTuning().flushBytes {
			batch.add(record(positionRecord, a.at))
			if err := batch.write(store); err != nil {
				return r, err
			}
			batch = new(round)
		}
	}
	if a.at.Number == 0 {
		return r, fmt.Errorf("%s has never received the cluster's data", r.Name)
	}
	for _, gone := range []persistence.Range{
		{Space: persistence.Local, From: commit.KindRaft.Key(), To: (commit.KindRaft + 1).Key(), KeysOnly: true},
		{Space: persistence.Spare, KeysOnly: true},
	} {
		err := store.Scan(gone, func(key, _ []byte) bool {
			batch.put(gone.Space, bytes.Clone(key), nil)
			return true
		})
		if err != nil {
			return r, err
		}
	}
	// The broker names things after its commit numbers, so they must not repeat.
	last := &batch.commit
	last.Number = max(a.at.Number, store.Last()) + 1
	last.Skip = last.Number - store.Last() - 1
	return r, store.Apply(last)
}
