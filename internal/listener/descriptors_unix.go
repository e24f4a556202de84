//go:build unix

package listener

import (
	"math"
	"syscall"
)

// descriptorLimit returns how many files the process may have open, or 0 if
// that is not known.
func descriptorLimit() int {
	var limit syscall.Rlimit
	if syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit) != nil {
		return 0
	}
	return int(min(limit.Cur, math.MaxInt32))
}
