package cluster

import (
	"bytes"
	"errors"
	"sync"

	"github.com/google/btree"

	"github.com/settmq/settmq/persistence"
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
	recent   *btree.BTreeG[*persistence.Write] // what the store may lack
	flushes  uint64                            // begun
	swapping bool                              // the store is about to become a snapshot
}

var errSwapping = errors.New("the node is installing a snapshot")

func newState(store persistence.Store, at position) *state {
	const degree = 16
	return &state{store: store, at: at, recent: btree.NewG(degree, func(a, b *persistence.Write) bool {
		if a.Space != b.Space {
			return a.Space < b.Space
		}
		return bytes.Compare(a.Key, b.Key) < 0
	})}
}

// advance makes the writes, which it keeps, and moves to at.
func (s *state) advance(at position, writes []persistence.Write) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.at = at
	for i := range writes {
		s.recent.ReplaceOrInsert(&writes[i])
	}
}

// beginFlush adds to r all that the store lacks.
func (s *state) beginFlush(r *round) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.flushes++
	s.recent.Ascend(func(w *persistence.Write) bool {
		r.add(*w)
		r.flushed = append(r.flushed, w)
		return true
	})
	r.add(record(positionRecord, s.at))
}

// beginSwap moves to the snapshot that r puts in place.
func (s *state) beginSwap(r *round, at position) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.flushes++
	s.at, s.swapping, r.commit.Swap = at, true, true
	s.recent.Clear(false)
	r.add(record(positionRecord, at))
}

// finish forgets what r has written.
func (s *state) finish(r *round) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.swapping = s.swapping && !r.commit.Swap
	for _, w := range r.flushed {
		if latest, _ := s.recent.Get(w); latest == w {
			s.recent.Delete(w)
		}
	}
}

func (s *state) position() position {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.at
}

func (s *state) get(space persistence.Space, key []byte) ([]byte, error) {
	s.mu.Lock()
	w, found := s.recent.Get(&persistence.Write{Space: space, Key: key})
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
		m := merge{recent: s.recent.Clone(), r: r, visit: visit}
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
		err := s.store.Scan(r, func(key, value []byte) bool { return match() && m.stored(key, value) })
		if err != nil {
			return at, err
		}
		if match() {
			m.recentBefore(r.To)
			return at, nil
		}
	}
}

// merge lays recent writes over the keys of a store's scan.
type merge struct {
	recent  *btree.BTreeG[*persistence.Write]
	r       persistence.Range // From is the first key not yet considered
	visit   func(key, value []byte) bool
	stopped bool
}

// recentBefore visits the recent writes below end, or all if that is empty. It
// reports whether end itself is among them.
func (m *merge) recentBefore(end []byte) (shadowed bool) {
	m.recent.AscendGreaterOrEqual(&persistence.Write{Space: m.r.Space, Key: m.r.From}, func(w *persistence.Write) bool {
		if m.stopped || w.Space != m.r.Space {
			return false
		}
		if order := bytes.Compare(w.Key, end); len(end) > 0 && order >= 0 {
			shadowed = order == 0
			return false
		}
		switch {
		case w.Value == nil:
		case m.r.KeysOnly:
			m.stopped = !m.visit(w.Key, nil)
		default:
			m.stopped = !m.visit(w.Key, bytes.Clone(w.Value))
		}
		return true
	})
	return shadowed
}

func (m *merge) stored(key, value []byte) bool {
	// A write that shadows key is visited along with those after it.
	shadowed := m.recentBefore(key)
	m.r.From = bytes.Clone(key)
	if !shadowed && !m.stopped {
		m.stopped = !m.visit(key, value)
	}
	return !m.stopped
}
