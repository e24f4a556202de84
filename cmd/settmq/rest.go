package main

import (
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"time"

	"github.com/settmq/settmq/internal/node"
)

// The collector is paced by allocation, which serves an idle process badly. The garbage of the
// last burst stays resident, and can be as large as all that is live. And every two minutes the
// whole heap is marked again, at a cost that grows with the number of queues.

const (
	restInterval = 5 * time.Second
	// A process that has allocated less than quietBytes in an interval is idle.
	quietBytes = 512 << 10
	// leastGarbage is what has to be allocated before a collection is worth forcing.
	leastGarbage = 16 << 20
)

// heapReading is the collector's figures at one moment.
type heapReading struct {
	allocated, collections uint64 // since the start
	live, held             uint64 // bytes; held is as a memory limit counts them
}

func readHeap() heapReading {
	s := []metrics.Sample{
		{Name: "/gc/heap/allocs:bytes"}, {Name: "/gc/cycles/total:gc-cycles"}, {Name: "/gc/heap/live:bytes"},
		{Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/released:bytes"},
	}
	metrics.Read(s)
	return heapReading{s[0].Value.Uint64(), s[1].Value.Uint64(), s[2].Value.Uint64(), s[3].Value.Uint64() - s[4].Value.Uint64()}
}

type restStep uint8

const (
	carryOn restStep = iota
	release          // collect, and give the free memory back to the system
	suspend          // collect no more by the clock
)

// rester decides from a reading in each interval what the collector should do.
type rester struct {
	last, lastBusy heapReading
	releasedAt     uint64 // of allocated
}

func (r *rester) next(now heapReading) restStep {
	busy := now.allocated-r.last.allocated >= quietBytes
	r.last = now
	switch {
	case busy:
		r.lastBusy = now
		return carryOn
	case now.allocated-r.releasedAt >= max(leastGarbage, now.live/8):
		r.releasedAt = now.allocated
		return release
	case now.collections > r.lastBusy.collections: // so what the last work let go of is free
		return suspend
	}
	return carryOn
}

// restWhenIdle runs for as long as the process does.
func restWhenIdle() {
	var r rester
	var resume func() // nil unless suspended
	collected := make(chan struct{}, 1)
	for tick := time.Tick(restInterval); ; {
		step := carryOn
		select {
		case <-collected:
		case <-tick:
			step = r.next(readHeap())
		}
		if resume != nil && step != suspend {
			resume()
			resume = nil
		}
		if step == release {
			runtime.GC() // pools let go only at the second collection
			debug.FreeOSMemory()
		} else if step == suspend && resume == nil {
			resume = suspendCollector(r.last, collected)
		}
	}
}

// suspendCollector turns off the pacing, and with it the collections by the clock. A memory limit
// stands in for it, so that a burst brings a collection no later than it would have. That sends a signal.
func suspendCollector(now heapReading, collected chan<- struct{}) (resume func()) {
	limit := debug.SetMemoryLimit(-1)
	debug.SetMemoryLimit(min(limit, int64(now.held+max(now.live, leastGarbage))))
	percent := debug.SetGCPercent(-1)
	node.SignalAfterCollection(collected)
	return func() {
		debug.SetGCPercent(percent)
		debug.SetMemoryLimit(limit)
	}
}
