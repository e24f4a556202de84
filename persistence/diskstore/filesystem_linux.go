package diskstore

import (
	"cmp"
	"errors"
	"os"
	"syscall"
)

// blockUnit is what statfs counts in. Bsize is only the best size for a transfer,
// which on some shared folders is 256 times as much.
func blockUnit(s *syscall.Statfs_t) int64 { return int64(cmp.Or(s.Frsize, s.Bsize)) }

func syncData(f *os.File) error {
	return os.NewSyscallError("fdatasync", uninterrupted(func() error { return syscall.Fdatasync(int(f.Fd())) }))
}

// allocate gives f blocks from one offset up to another.
func allocate(f *os.File, from, to int64) error {
	err := uninterrupted(func() error { return syscall.Fallocate(int(f.Fd()), 0, from, to-from) })
	if errors.Is(err, errors.ErrUnsupported) {
		return writeZeros(f, from, to)
	}
	return os.NewSyscallError("fallocate", err)
}
