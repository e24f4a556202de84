//go:build !linux

package diskstore

import "os"

func syncData(f *os.File) error { return f.Sync() }

// allocate gives f blocks from one offset up to another.
func allocate(f *os.File, from, to int64) error { return writeZeros(f, from, to) }
