package main

import (
	"os"
	"runtime/debug"

	"github.com/settmq/settmq/internal/node"
)

// heapFloor is never touched, so it takes no memory. The collector counts it all the
// same, and so runs less often on the small heap of a broker whose consumers keep up.
var heapFloor []byte //nolint:unused // it only has to exist

// tuneCollector fits the garbage collector to a broker. It acts on the whole
// process, so it is the command's to do and not the library's.
func tuneCollector(memoryLimit int64) {
	if memoryLimit == 0 {
		memoryLimit = node.DefaultMemoryLimit()
	}
	heapFloor = make([]byte, min(max(memoryLimit, 0)/128, 16<<20))
	if memoryLimit > 0 && os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(memoryLimit / 10 * 9)
	}
	go restWhenIdle()
}
