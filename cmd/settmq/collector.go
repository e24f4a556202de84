package main

import (
	"os"
	"runtime/debug"

	"github.com/settmq/settmq/internal/node"
)

// tuneCollector fits the garbage collector to a broker. It acts on the whole
// process, so it is the command's to do and not the library's.
func tuneCollector(memoryLimit int64) {
	if memoryLimit == 0 {
		memoryLimit = node.DefaultMemoryLimit()
	}
	if memoryLimit > 0 && os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(memoryLimit / 10 * 9)
	}
}
