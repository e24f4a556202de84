package cluster

import (
	"bytes"
	"errors"
	"sync"

	"github.com/settmq/settmq/persistence"
	"github.com/settmq/settmq/persistence/diskstore"
)

// state is the store as the applied entries leave it: their latest writes in
// memory, over a store that gets them later, many commits at a time.
//
// The log already makes those writes durable. Holding them back saves a commit
// its second sync, and a message that is soon acked is never written again.
//
// Only the core changes a state. Anybody may read it.
type state struct {
	store persistence.Store

	mu       sync.Mutex
	at       position
	recent   *diskstore.Overlay // what no round has taken yet
	flushing *diskstore.Overlay // what the round being written has taken
	flushes  uint64             // begun
	swapping bool               // the store is about to become a snapshot
}

var (
	errSwapping  = errors.New("the node is installing a snapshot")
	errOvertaken = errors.New("a flush overtook the scan")
)

func newState(store persistence.Store, at position) *state {
	return &state{store: store, at: at, recent: diskstore.NewOverlay(), flushing: diskstore.NewOverlay()}
}

// advance makes the writes, which it keeps, and moves to at.
func (s *state) advance(at position, writes []persistence.Write) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.at = at
	s.recent.Add(writes)
}

// beginFlush adds to r all that the store lacks.
func (s *state) beginFlush(r *round) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.flushes++
	s.recent, s.flushing, r.flushes = diskstore.NewOverlay(), s.recent, true
	r.stored = s.at.Index
	s.flushing.Writes(func(w persistence.Write) bool {
		r.add(w)
		return true
	})
	r.add(record(positionRecord, s.at))
}

// beginSwap moves to the snapshot that r puts in place.
func (s *state) beginSwap(r *round, at position) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.flushes++
	s.at, s.swapping, r.commit.Swap, r.stored = at, true, true, at.Index
	s.recent, s.flushing = diskstore.NewOverlay(), diskstore.NewOverlay()
	r.add(record(positionRecord, at))
}

// finish forgets what r has written.
func (s *state) finish(r *round) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.swapping = s.swapping && !r.commit.Swap
	if r.flushes {
		s.flushing = diskstore.NewOverlay()
	}
}

func (s *state) position() position {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.at
}

func (s *state) get(space persistence.Space, key []byte) ([]byte, error) {
	s.mu.Lock()
	w, found := s.recent.Get(space, key)
	if !found {
		w, found = s.flushing.Get(space, key)
	}
	s.mu.Unlock()
	switch {
	case !found:
		return s.store.Get(space, key)
	case w.Value == nil:
		return nil, persistence.ErrNotFound
	}
	return bytes.Clone(w.Value), nil
}

// scan is Store.Scan, and also returns the position that it saw.
func (s *state) scan(r persistence.Range, visit func(key, value []byte) bool) (position, error) {
	for {
		s.mu.Lock()
		recent, flushing := s.recent.Clone(), s.flushing
		at, flushes, swapping := s.at, s.flushes, s.swapping
		s.mu.Unlock()
		if swapping {
			return at, errSwapping
		}
		// A flush that began before the clone holds nothing newer than it. One
		// that began later may, if it ended before the store took its view.
		matched := false
		match := func() bool {
			if !matched {
				s.mu.Lock()
				defer s.mu.Unlock()
				matched = s.flushes == flushes
			}
			return matched
		}
		stored := func(r persistence.Range, visit func(key, value []byte) bool) error {
			err := s.store.Scan(r, func(key, value []byte) bool { return match() && visit(key, value) })
			if err == nil && !match() {
				return errOvertaken
			}
			return err
		}
		flushed := func(r persistence.Range, visit func(key, value []byte) bool) error {
			return flushing.Scan(r, stored, visit)
		}
		if err := recent.Scan(r, flushed, visit); !errors.Is(err, errOvertaken) {
			return at, err
		}
	}
}
