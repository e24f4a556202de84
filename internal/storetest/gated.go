// Package storetest has a store for tests of what may happen before a sync.
package storetest

import (
	"sync"
	"sync/atomic"

	"github.com/settmq/settmq/persistence"
)

// Gated is a store in memory whose commits can be held up.
type Gated struct {
	*persistence.Memory
	gate    sync.Mutex
	waiting atomic.Bool
}

// NewGated returns an empty store that commits.
func NewGated() *Gated { return &Gated{Memory: persistence.NewMemory()} }

// Apply implements persistence.Store.
func (s *Gated) Apply(c *persistence.Commit) error {
	s.waiting.Store(true)
	s.gate.Lock()
	defer s.gate.Unlock()
	s.waiting.Store(false)
	return s.Memory.Apply(c)
}

// Stall holds commits up until resume is first called.
func (s *Gated) Stall() (resume func()) {
	s.gate.Lock()
	return sync.OnceFunc(s.gate.Unlock)
}

// Waiting reports whether a commit is held up.
func (s *Gated) Waiting() bool { return s.waiting.Load() }
