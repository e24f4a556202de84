//go:build unix && !linux

package diskstore

import "syscall"

func blockUnit(s *syscall.Statfs_t) int64 { return int64(s.Bsize) }
