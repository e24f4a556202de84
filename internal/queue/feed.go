package queue

import (
	"container/list"

	"github.com/settmq/settmq/internal/blocklog"
	"github.com/settmq/settmq/internal/commit"
	"github.com/settmq/settmq/internal/selector"
	"github.com/settmq/settmq/internal/stream"
)

// pullPointers is the most that a reader takes from its stream at once.
const pullPointers = 256

// feed gives one of a stream's readers pointers to its messages, and looks them up
// when they are delivered. It works under that reader's lock. A nil *feed is that of
// an ordinary queue, whose entries are the messages themselves.
type feed struct {
	stream, reader *Queue
	group          string // "" for a lone consumer
	start, next    uint64 // sequence numbers in the stream
	touched        bool   // the committer will ask for the position
	filter         stream.Filter
	selector       *selector.Selector

	run              []blocklog.Entry // being delivered from, until the reader is unlocked
	window           stream.Window
	missing          [2]uint64 // a range that the store was found not to have
	reading, failing bool

	// Guarded by the stream's lock.
	index  int           // in its readers
	idle   *list.Element // in its idle
	idleAt uint64        // its last sequence number by then
}

// lookup is the result of looking for a stream's message.
type lookup uint8

const (
	found   lookup = iota
	notRead        // the reader is resumed once it is
	gone           // retention has dropped it, or it is damaged
)

// lone reports whether there is a feed, and it is for one consumer with no group.
func (f *feed) lone() bool { return f != nil && f.group == "" }

// pull takes the next few pointers, and reports whether it has moved on.
func (f *feed) pull(op *Op) bool {
	r, s := f.reader, f.stream
	s.mu.Lock()
	first, last := s.offsets()
	from, barriers := max(f.next, first+1), s.barriers
	if from > last && f.idle == nil {
		f.idle, f.idleAt = s.stream.idle.PushBack(f), last
	}
	s.mu.Unlock()
	if from > last {
		return false
	}

	if f.selector != nil && op.judged >= opJudging {
		r.unfinished = true
		return false
	}
	n, filtered := min(last+1-from, pullPointers), f.filter.Values != nil || f.selector != nil
	if c := r.consumers.tiers[0].turn; f.lone() && !filtered {
		n = min(n, max(c.room(), 1)) // so that one which stalls holds none
	}
	var run []blocklog.Entry
	if filtered {
		var state lookup
		run, state = f.messagesFrom(op, from)
		switch state {
		case notRead:
			return false
		case gone:
			r.step.count(0)
			f.moveTo(from + 1)
			return true
		}
		n = min(n, uint64(len(run)))
	}
	if !f.lone() && !r.payToRewrite(op, int64(n)*2*blocklog.CopyBytes+blocklog.LogBytes+commit.KeyBytes) {
		return false
	}
	// Nobody sees a message before the stream has it on disk. A group waits for
	// its own pointer too, so that a repeat after a crash is flagged.
	if !f.lone() || !op.Env.Committer.Done(barriers.epochFor(from+n-1)) {
		r.addBarrier(op)
	}
	log := r.ready.log(r.logs, 0, r.Stored())
	for i := range n {
		if f.selector != nil && op.judged >= opJudging {
			n = i
			break
		}
		if run == nil || (f.filter.Wants(run[i].Message) && (f.selector == nil || op.judge(f.selector, run[i].Message))) {
			stream.Point(log, from+i, int(n-1-i))
		} else {
			r.step.count(int64(run[i].Message.BodySize()))
		}
	}
	f.moveTo(from + n)
	return true
}

// resolve replaces a pointer that has been taken with its message. One whose message
// is gone has left the reader afterwards.
func (f *feed) resolve(op *Op, t *taken) lookup {
	e, state := f.target(op, t.entry)
	switch {
	case state == gone:
		f.skip(op, t.ref, t.entry)
	case state == found && e != t.entry:
		t.entry, t.streamSeq = e, e.Seq
	}
	return state
}

// target returns the message that an entry of the reader's log stands for.
func (f *feed) target(op *Op, e *blocklog.Entry) (*blocklog.Entry, lookup) {
	if f == nil {
		return e, found
	}
	seq, pointer := stream.Target(e)
	if !pointer {
		return e, found
	}
	run, state := f.messagesFrom(op, seq)
	if state != found {
		return nil, state
	}
	return &run[0], found
}

// skip lets go of a pointer whose message is gone. If that is by damage, a group
// keeps the pointer in the store and tries it again after the next start.
func (f *feed) skip(op *Op, ref blocklog.Ref, e *blocklog.Entry) {
	if seq, _ := stream.Target(e); f.lone() || seq < f.stream.stream.first.Load() {
		f.reader.finish(op, ref)
	} else {
		f.reader.lose(op, ref)
	}
}

// messagesFrom returns the stream's messages from one that it has had, to the end of
// their block.
func (f *feed) messagesFrom(op *Op, seq uint64) ([]blocklog.Entry, lookup) {
	s := f.stream
	if seq < s.stream.first.Load() || (f.missing[0] <= seq && seq < f.missing[1]) {
		return nil, gone
	}
	if len(f.run) > 0 && seq-f.run[0].Seq < uint64(len(f.run)) {
		return f.run[seq-f.run[0].Seq:], found
	}
	run := f.window.From(seq)
	if run == nil {
		var known bool
		s.mu.Lock()
		run, known = s.stream.log.ReadResident(seq)
		s.mu.Unlock()
		if !known {
			f.startRead(op, seq)
			return nil, notRead
		}
	}
	if len(run) == 0 || run[0].Seq != seq {
		return nil, gone
	}
	f.run = run
	return run, found
}

func (f *feed) startRead(op *Op, seq uint64) {
	if f.reading || f.failing {
		return
	}
	f.reading = true
	var run []blocklog.Entry
	var last uint64
	var err error
	do := func() (bytes int64) {
		f.stream.mu.Lock()
		defer f.stream.mu.Unlock()
		last = f.stream.logs.LastSeq()
		run, err = f.stream.stream.log.ReadUnlocking(seq)
		for i := range run {
			bytes += int64(run[i].Message.Size())
		}
		return bytes + blocklog.LogBytes
	}
	install := func() {
		f.reading, f.failing, f.run = false, err != nil, run
		f.window.Set(seq, run)
		switch {
		case len(run) > 0 && run[0].Seq > seq:
			f.missing = [2]uint64{seq, run[0].Seq}
		case len(run) == 0 && err == nil:
			f.missing = [2]uint64{seq, last + 1}
		}
	}
	op.reads = append(op.reads, read{f.reader, do, install})
}
