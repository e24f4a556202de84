//go:build unix

package persistence

import (
	"fmt"
	"io/fs"
	"math"
	"os"
	"syscall"
)

func statFilesystem(path string) (filesystem, error) {
	var s syscall.Statfs_t
	err := syscall.Statfs(path, &s)
	for err == syscall.EINTR {
		err = syscall.Statfs(path, &s)
	}
	if err != nil {
		return filesystem{}, fmt.Errorf("measuring free disk space: %w", err)
	}
	// A filesystem with no fixed number of blocks or inodes reports none.
	f := filesystem{bytes: math.MaxInt64, inodes: math.MaxInt64, totalBytes: math.MaxInt64}
	if s.Blocks > 0 {
		f.bytes, f.totalBytes = int64(s.Bavail)*int64(s.Bsize), int64(s.Blocks)*int64(s.Bsize)
	}
	if int64(s.Files) > 0 {
		f.inodes = int64(s.Ffree)
	}
	return f, nil
}

func allocatedBytes(info fs.FileInfo) int64 {
	if s, ok := info.Sys().(*syscall.Stat_t); ok {
		return s.Blocks * 512
	}
	return info.Size()
}

func syncDirectory(handle *os.File) error { return handle.Sync() }
