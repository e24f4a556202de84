// Package diskstore is the persistence.Store on disk: a short log in front of
// Badger, with the reclaim and the guards that a queue needs. No other package
// imports Badger.
package diskstore

import "github.com/settmq/settmq/persistence"

// The terms of the interface that this package implements.
type (
	Store  = persistence.Store
	Commit = persistence.Commit
	Write  = persistence.Write
	Range  = persistence.Range
	Space  = persistence.Space
	Usage  = persistence.Usage
)

const (
	Replicated = persistence.Replicated
	Local      = persistence.Local
	Spare      = persistence.Spare

	spaceCount    = persistence.SpaceCount
	maxKeyBytes   = persistence.MaxKeyBytes
	maxValueBytes = persistence.MaxValueBytes
)

var (
	ErrNotFound = persistence.ErrNotFound
	ErrDamaged  = persistence.ErrDamaged

	errClosed = persistence.ErrClosed
)
