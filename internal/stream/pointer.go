package stream

import (
	"github.com/settmq/settmq/internal/blocklog"
	"github.com/settmq/settmq/internal/clock"
	"github.com/settmq/settmq/internal/message"
)

// A pointer is an entry in a reader's log that stands for a message of the stream.
// Its message is empty, and its Enqueued is the sequence number in the stream, which
// a block stores as the difference from the one before.
var empty, _ = message.New(message.Envelope{}, nil, nil) // it has nothing that could be invalid

// Point appends a pointer to a reader's log. more may follow at once.
func Point(reader *blocklog.Log, seq uint64, more int) {
	reader.Append(blocklog.Item{Message: empty}, clock.Time(seq), 0, 0, more)
}

// Target returns the sequence number in the stream of an entry of a reader's log.
// In format 1 a group's entry is no pointer but a copy, with its offset in a header.
func Target(e *blocklog.Entry) (seq uint64, pointer bool) {
	if e.Message.Size() == empty.Size() {
		return uint64(e.Enqueued), true
	}
	header, _ := e.Message.Header(OffsetHeader)
	offset, _ := header.AsInt()
	return uint64(offset) + 1, false
}
