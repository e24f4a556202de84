// Package persistence owns the commit, the one door through which state
// reaches storage, and the Store behind that door. Memory is the one in an ordered
// map. The one on disk is in package diskstore, so that a broker in memory is built
// without Badger.
package persistence

import (
	"bytes"
	"errors"
	"fmt"
)

var (
	// ErrNotFound is returned by Get for a key that has no value.
	ErrNotFound = errors.New("key not found")
	// ErrDamaged is wrapped by every error caused by stored bytes that are not
	// the bytes that were written.
	ErrDamaged = errors.New("stored data is damaged")
	// ErrRepairing is wrapped by the error of a read that has met damage in a store which
	// will get the value from elsewhere. That store takes no more commits, and nothing is lost.
	ErrRepairing = errors.New("stored data is being repaired")
	// ErrClosed is returned by a store that has been closed.
	ErrClosed = errors.New("store is closed")
)

// Space is an independent set of keys.
type Space uint8

const (
	// Replicated holds the state that every node of a cluster shares.
	Replicated Space = iota
	// Local holds the state of this node alone.
	Local
	// Spare is where the next generation of Replicated is gathered, over any
	// number of commits, until one with Swap puts it in place.
	Spare

	// SpaceCount is the number of spaces.
	SpaceCount = 3
)

// Check reports a space that does not exist.
func (s Space) Check() error {
	if s >= SpaceCount {
		return fmt.Errorf("unknown key space %d", s)
	}
	return nil
}

// Range selects the keys of one space from From, inclusive, to To, exclusive.
// An empty To selects up to the end of the space.
type Range struct {
	Space    Space
	From, To []byte
	KeysOnly bool
}

// EndsBefore reports whether key is past the end of r.
func (r Range) EndsBefore(key []byte) bool {
	return len(r.To) > 0 && bytes.Compare(key, r.To) >= 0
}

// Store is an ordered map that changes one whole commit at a time. One
// goroutine calls Apply; any number may read meanwhile.
type Store interface {
	// Apply makes all of c's writes or none, and returns once they are synced.
	// It keeps no reference to c's buffers. A commit that is malformed or not
	// numbered Last()+1+c.Skip is refused and changes nothing. After any other error
	// the commit may or may not be stored, and every later Apply fails.
	Apply(c *Commit) error

	// Last returns the number of the latest commit, or 0 in a new store.
	Last() uint64

	// Get returns a copy of key's value, or ErrNotFound, or ErrDamaged.
	Get(s Space, key []byte) ([]byte, error)

	// Scan calls visit for each key of r in order, until it returns false. It
	// sees the state after one commit, whatever is applied meanwhile. The key
	// is valid only during the call; the value is a copy that the caller owns.
	// The value is nil with KeysOnly, and otherwise only if it cannot be read.
	// If keys may have been missed, Scan returns ErrDamaged.
	//
	// visit may read from the store but must not wait for Apply or Close.
	Scan(r Range, visit func(key, value []byte) bool) error

	// Close releases the store. It is safe to call twice.
	Close() error
}

// Usage describes a store's disk, in bytes. The ballast counts as free.
type Usage struct {
	Bytes     int64 // allocated to the store's files
	Free      int64
	FreeLimit int64 // the alarm is raised when Free is less
}
