package blocklog

import "fmt"

// This file is the use of an Excerpt by those who know where their messages are, and go
// through it a block at a time.

// segmentFor returns the first segment with a waiting message that ends at seq or later, or nil.
func (l *Log) segmentFor(seq uint64) *segment {
	s := l.seek(seq)
	for s != nil && (s.last < seq || !s.anyWaiting()) {
		s = s.next
	}
	return s
}

// ReadUnlocking reads the block that Visit needs for a sequence number, and returns about
// how many bytes that were. It is called outside the gate, and gives up the group's mutex
// meanwhile. A damaged block counts as empty. After any other fault the group is Failing.
func (x *Excerpt) ReadUnlocking(seq uint64) (bytes int64) {
	s := x.log.segmentFor(seq)
	if s == nil || s.entries != nil {
		return 0
	}
	x.dropIfStale()
	if f, _ := x.kept(s, seq); f.segment != nil {
		return 0
	}
	f, current := x.readUnlocking(s, seq)
	if !current || f.err == nil {
		return f.bytes
	}
	if x.log.group.noteFault(fmt.Errorf("block of message %d: %w", seq, f.err)) {
		x.reads = nil
	} else if f.segment == nil {
		f.segment, f.reload = s, !s.span
		x.reads = append(x.reads, f)
	}
	return f.bytes
}

// Visit shows the waiting messages of one block from a sequence number on, and returns
// where the next block begins, or 0 after the last. It fails if the block has not been
// read, or if the log has changed too much since.
func (x *Excerpt) Visit(from uint64, visit func(*Entry) bool) (next uint64, ok bool) {
	s := x.log.segmentFor(from)
	if s == nil {
		return 0, true
	}
	marks, entries, last := s, s.entries, s.last
	if entries == nil {
		x.dropIfStale()
		f, _ := x.kept(s, from)
		if f.segment == nil {
			return 0, false
		}
		last = f.end()
		if f.err == nil && f.block != nil {
			marks, entries = s.marksOf(f.block), f.block.entries
		}
	}
	eachWaiting(func(e *Entry, _ uint32) bool { return visit(e) })(marks, entries, marks.firstWaiting(entries, from))
	return last + 1, true
}

// Find returns the waiting message with a sequence number, which Remove can then be given,
// or nil. It fails as Visit does.
func (x *Excerpt) Find(seq uint64) (found *Entry, ok bool) {
	_, ok = x.Visit(seq, func(e *Entry) bool {
		if e.Seq == seq {
			found = e
		}
		return false
	})
	return found, ok
}
