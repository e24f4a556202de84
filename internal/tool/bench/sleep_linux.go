package bench

import (
	"syscall"
	"time"
)

// sleep may return early. Go's timers round a short wait up to a millisecond on
// Linux, which would turn 10,000 messages a second into bursts of ten.
func sleep(d time.Duration) {
	if d >= 2*time.Millisecond {
		time.Sleep(d - time.Millisecond)
		return
	}
	spec := syscall.NsecToTimespec(int64(d))
	_ = syscall.Nanosleep(&spec, nil)
}
