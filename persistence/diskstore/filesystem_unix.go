//go:build unix

package diskstore

import (
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"syscall"
)

func statFilesystem(path string) (filesystem, error) {
	var s syscall.Statfs_t
	if err := uninterrupted(func() error { return syscall.Statfs(path, &s) }); err != nil {
		return filesystem{}, fmt.Errorf("measuring free disk space: %w", err)
	}
	return filesystemOf(&s), nil
}

func filesystemOf(s *syscall.Statfs_t) filesystem {
	// A filesystem with no fixed number of blocks or inodes reports none.
	f := filesystem{bytes: unlimited, inodes: unlimited, totalBytes: math.MaxInt64}
	if s.Blocks > 0 {
		f.bytes, f.totalBytes = int64(s.Bavail)*blockUnit(s), int64(s.Blocks)*blockUnit(s)
	}
	if int64(s.Files) > 0 {
		f.inodes = int64(s.Ffree)
	}
	return f
}

func uninterrupted(call func() error) error {
	for {
		if err := call(); !errors.Is(err, syscall.EINTR) {
			return err
		}
	}
}

func allocatedBytes(info fs.FileInfo) int64 {
	if s, ok := info.Sys().(*syscall.Stat_t); ok {
		return s.Blocks * 512
	}
	return info.Size()
}

func syncDirectory(handle *os.File) error { return handle.Sync() }

// syncMapped syncs a file that Badger writes through a mapping. On macOS
// File.Sync is F_FULLFSYNC, which msync is not.
func syncMapped(path string) error {
	f, err := os.OpenFile(path, os.O_RDWR, 0)
	if err != nil {
		return err
	}
	return errors.Join(syncData(f), f.Close())
}
