package bench

import (
	"fmt"
	"sync/atomic"
	"time"
)

// Memory is the broker's resident anonymous memory. That leaves out the pages of
// mapped files, which the kernel takes back when it needs them.
type Memory struct {
	// PendingBytes is read when all is published, and for delays when the first falls
	// due, with Pending messages waiting.
	Pending      int64  `json:"pending"`
	PendingBytes uint64 `json:"pending_bytes"`
	// PeakBytes is the most of ten readings a second through the whole run.
	PeakBytes uint64 `json:"peak_bytes"`
}

// memory returns 0 for a broker that is not watched.
func (r *run) memory() uint64 {
	if r.process == nil {
		return 0
	}
	status, err := r.process.proc.NewStatus()
	if err != nil {
		r.fail(fmt.Errorf("cannot read the memory of process %d: %w", r.process.proc.PID, err))
	}
	return status.RssAnon
}

// watchMemory keeps the peak up to date until the run ends.
func (r *run) watchMemory() *atomic.Uint64 {
	var peak atomic.Uint64
	r.goroutines.Go(func() {
		for ; r.ctx.Err() == nil; r.pause(100 * time.Millisecond) {
			peak.Store(max(peak.Load(), r.memory()))
		}
	})
	return &peak
}
