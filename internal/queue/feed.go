package queue

import (
	"slices"

	"github.com/settmq/settmq/internal/field"
	"github.com/settmq/settmq/internal/message"
)

// feed copies a stream's messages into one of its readers, under that reader's
// lock. A group's position is stored in the same cut as the copies, so what it
// has not acknowledged is always either in the reader or ahead of the position.
type feed struct {
	stream, reader *Queue
	group          string // "" for a lone consumer
	next           uint64 // sequence number in the stream
	touched        bool   // the committer will ask for the position

	filter     []string
	unfiltered bool
}

// lone reports whether there is a feed, and it is for one consumer with no group.
func (f *feed) lone() bool { return f != nil && f.group == "" }

// pull copies the next run of the stream, and reports whether there was one.
func (f *feed) pull(op *Op) bool {
	r := f.reader
	f.stream.mu.Lock()
	run := f.stream.stream.log.Read(f.next)
	holds := f.stream.holds
	f.stream.mu.Unlock()
	if len(run) == 0 {
		return false
	}
	// Nobody sees a message before the stream has it on disk. A group waits for
	// its own copy too, so that a repeat after a crash is flagged.
	last := run[len(run)-1].Seq
	if f.group != "" || !op.Env.Committer.Done(holds.ticketFor(last)) {
		r.hold(op)
	}
	for i := range run {
		if e := &run[i]; f.wants(e.Message) {
			r.append(e.Message.WithHeader(argOffset, field.Int(int64(e.Seq-1))), e.Enqueued, 0, 0, len(run)-1-i)
		} else {
			r.step.count(int64(e.Message.BodySize()))
		}
	}
	f.moveTo(last + 1)
	return true
}

func (f *feed) wants(m message.Message) bool {
	if f.filter == nil {
		return true
	}
	v, _ := m.Header(filterHeader)
	if value, ok := v.AsString(); ok {
		return slices.Contains(f.filter, value)
	}
	return f.unfiltered
}
