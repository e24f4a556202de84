package persistence

import (
	"bytes"
	"sync"

	"github.com/google/btree"
)

// Memory is a Store that lasts as long as the process.
type Memory struct {
	mu     sync.Mutex
	spaces [SpaceCount]*btree.BTreeG[pair] // pairs are never changed once stored, so clones share them
	last   uint64
	closed bool
}

type pair struct{ key, value []byte }

// NewMemory returns an empty store.
func NewMemory() *Memory {
	const degree = 16
	m := new(Memory)
	for s := range m.spaces {
		m.spaces[s] = btree.NewG(degree, func(a, b pair) bool { return bytes.Compare(a.key, b.key) < 0 })
	}
	return m
}

// Clone returns, in constant time, an open and independent store with m's
// contents: what a crash at this moment would leave. m may be closed.
func (m *Memory) Clone() *Memory {
	m.mu.Lock()
	defer m.mu.Unlock()
	clone := &Memory{last: m.last}
	for s, tree := range m.spaces {
		clone.spaces[s] = tree.Clone()
	}
	return clone
}

// Apply implements Store.
func (m *Memory) Apply(c *Commit) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.closed {
		return ErrClosed
	}
	if err := c.CheckFollows(m.last); err != nil {
		return err
	}
	for _, w := range c.Writes {
		if w.Value == nil {
			m.spaces[w.Space].Delete(pair{key: w.Key})
		} else {
			m.spaces[w.Space].ReplaceOrInsert(pair{bytes.Clone(w.Key), bytes.Clone(w.Value)})
		}
	}
	if c.Swap {
		m.spaces[Replicated], m.spaces[Spare] = m.spaces[Spare], m.spaces[Replicated]
	}
	m.last = c.Number
	return nil
}

// Last implements Store.
func (m *Memory) Last() uint64 {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.last
}

// Get implements Store.
func (m *Memory) Get(s Space, key []byte) ([]byte, error) {
	if err := s.Check(); err != nil {
		return nil, err
	}
	m.mu.Lock()
	p, found := m.spaces[s].Get(pair{key: key})
	closed := m.closed
	m.mu.Unlock()
	if closed {
		return nil, ErrClosed
	}
	if !found {
		return nil, ErrNotFound
	}
	return bytes.Clone(p.value), nil
}

// Scan implements Store.
func (m *Memory) Scan(r Range, visit func(key, value []byte) bool) error {
	if err := r.Space.Check(); err != nil {
		return err
	}
	m.mu.Lock()
	tree, closed := m.spaces[r.Space].Clone(), m.closed
	m.mu.Unlock()
	if closed {
		return ErrClosed
	}
	// One buffer serves all keys, as on disk, so that a caller who keeps a key
	// fails with either store.
	var key []byte
	tree.AscendGreaterOrEqual(pair{key: r.From}, func(p pair) bool {
		if r.EndsBefore(p.key) {
			return false
		}
		key = append(key[:0], p.key...)
		if r.KeysOnly {
			return visit(key, nil)
		}
		return visit(key, bytes.Clone(p.value))
	})
	return nil
}

// Close implements Store.
func (m *Memory) Close() error {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.closed = true
	return nil
}
