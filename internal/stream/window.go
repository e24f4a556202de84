package stream

import (
	"unsafe"
	"weak"

	"github.com/settmq/settmq/internal/blocklog"
)

// Window is the block of a stream that a reader is at. It does not keep the block in
// memory, so any number of readers that have stalled cost nothing: after a
// collection, one that goes on reads its block again.
type Window struct {
	from, to uint64 // what was asked for, and the run's last sequence number
	first    weak.Pointer[blocklog.Entry]
	length   int
}

// Set remembers the run that a read from a sequence number gave.
func (w *Window) Set(from uint64, run []blocklog.Entry) {
	*w = Window{}
	if len(run) > 0 {
		*w = Window{from, run[len(run)-1].Seq, weak.Make(&run[0]), len(run)}
	}
}

// From returns the messages from a sequence number on, or none if it does not know.
func (w *Window) From(seq uint64) []blocklog.Entry {
	if seq < w.from || seq > w.to {
		return nil
	}
	first := w.first.Value()
	if first == nil {
		return nil
	}
	// A stream's numbers have no gaps.
	return unsafe.Slice(first, w.length)[max(seq, first.Seq)-first.Seq:]
}
