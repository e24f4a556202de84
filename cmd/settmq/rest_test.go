package main

import (
	"runtime/debug"
	"testing"
)

func TestTheCollectorRestsOnlyOnceTheGarbageOfWorkIsGone(t *testing.T) {
	const mib = 1 << 20
	var r rester
	now := heapReading{live: 200 * mib}
	for _, c := range []struct {
		what                   string
		allocated, collections uint64
		want                   restStep
	}{
		{"a burst", 500 * mib, 5, carryOn},
		{"its end", 1000, 0, release},
		{"nothing", 0, 2, suspend},
		{"heartbeats", 100_000, 0, suspend},
		{"a little work", 20 * mib, 1, carryOn},
		{"its end, with little garbage for such a heap", 0, 0, carryOn},
		{"a collection by the clock", 0, 1, suspend},
		{"more work", 10 * mib, 0, carryOn},
		{"its end, with the garbage of both", 0, 0, release},
	} {
		now.allocated, now.collections = now.allocated+c.allocated, now.collections+c.collections
		if got := r.next(now); got != c.want {
			t.Fatalf("after %s: got step %d, want %d", c.what, got, c.want)
		}
	}
}

var garbage []byte

func TestABurstWakesASuspendedCollector(t *testing.T) {
	debug.FreeOSMemory()
	limit, before, collected := debug.SetMemoryLimit(-1), readHeap(), make(chan struct{}, 1)
	resume := suspendCollector(before, collected)
	for readHeap().collections == before.collections {
		if garbage = make([]byte, 1<<20); readHeap().allocated-before.allocated > 8*(before.held+leastGarbage) {
			resume()
			t.Fatal("the heap grows, and is not collected")
		}
	}
	<-collected
	resume()
	if got := debug.SetMemoryLimit(-1); got != limit {
		t.Errorf("the memory limit is %d, and was %d", got, limit)
	}
}
