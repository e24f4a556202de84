package blocklog

import (
	"cmp"
	"fmt"
)

// Browse visits the messages that are unread or passed over, from sequence number
// from on, in order, without paging them in or changing anything. It steps over
// damaged blocks, which are reported when they are paged in. It reads the store with
// the group's mutex held.
func (l *Log) Browse(from uint64, visit func(e *Entry, returns uint32) bool) error {
	return l.walk(from, l.readNow, func(error) {}, eachWaiting(visit))
}

// BrowseUnlocking is Browse for a caller outside the gate. It gives up the group's
// mutex during each read, so the log can change between two visits.
func (l *Log) BrowseUnlocking(from uint64, visit func(e *Entry, returns uint32) bool) error {
	return l.walk(from, l.readUnlocking, func(error) {}, eachWaiting(visit))
}

// blockVisitor is given a block's entries and the position of the first that is
// wanted. marks tells which of them are waiting.
type blockVisitor func(marks *segment, entries []Entry, first int) bool

func eachWaiting(visit func(e *Entry, returns uint32) bool) blockVisitor {
	return func(marks *segment, entries []Entry, first int) bool {
		for i := first; i < len(entries); i++ {
			if marks.waiting(i) && !visit(&entries[i], marks.returns[uint16(i)]) {
				return false
			}
		}
		return true
	}
}

// waiting reports whether a position is unread or passed over.
func (s *segment) waiting(i int) bool { return (i >= s.cursor && !s.settled.has(i)) || s.isPassed(i) }

func (s *segment) firstWaiting(entries []Entry, from uint64) (i int) {
	for i < len(entries) && (!s.waiting(i) || entries[i].Seq < from) {
		i++
	}
	return i
}

// KeepNumbers has a durable log never use a sequence number again after a
// restart, not even that of a message that left before it was written.
func (l *Log) KeepNumbers() { l.numbered = true }

// ReadResident returns a run of unread messages, the first being the oldest from the
// given sequence number on, without taking them. It is for logs that lose messages
// only from the front. The run is empty at the end, and not known if it takes
// ReadUnlocking. It never changes, so it can be used unlocked.
func (l *Log) ReadResident(from uint64) (run []Entry, known bool) {
	for s := l.seek(from); s != nil; s = s.next {
		if s.entries == nil && s.anyWaiting() {
			return nil, false
		}
		if i := s.firstWaiting(s.entries, from); i < len(s.entries) {
			return s.entries[i:len(s.entries):len(s.entries)], true
		}
	}
	return nil, true
}

// ReadUnlocking is ReadResident for a caller outside the gate. It gives up the
// group's mutex to read the store, and pages nothing in.
func (l *Log) ReadUnlocking(from uint64) (run []Entry, err error) {
	err = l.walk(from, l.readUnlocking, l.group.reportDamage, func(_ *segment, entries []Entry, first int) bool {
		run = entries[first:len(entries):len(entries)]
		return false
	})
	if err != nil {
		l.group.reportDamage(err)
	}
	return run, err
}

// Recovered reports whether a message of the log may have been delivered before
// the broker started.
func (l *Log) Recovered(seq uint64) bool { return seq <= l.flagTo }

func (s *segment) anyWaiting() bool { return s.span || (!s.lost && s.unread+s.passed > 0) }

// walk visits each block that has a waiting message numbered from or higher.
func (l *Log) walk(from uint64, read blockReader, damaged func(error), visit blockVisitor) error {
	offer := func(marks *segment, entries []Entry) bool {
		i := marks.firstWaiting(entries, from)
		return i == len(entries) || visit(marks, entries, i)
	}
	for s, at := l.seek(from), from; s != nil; {
		if s.entries != nil && !offer(s, s.entries) {
			return nil
		}
		if s.entries != nil || !s.anyWaiting() || at > s.last {
			s, at = s.next, max(at, s.last+1)
			continue
		}
		r, current := read(s, at)
		switch {
		case !current:
			s = l.seek(at)
			continue
		case r.err != nil && r.last == 0:
			return r.err
		case r.err != nil:
			damaged(fmt.Errorf("block ending at message %d: %w", r.last, r.err))
		case r.last != 0 && !offer(s.marksOf(r.block), r.block.entries):
			return nil
		}
		at = r.end() + 1
	}
	return nil
}

// end returns the last sequence number that a read has accounted for.
func (f *Fetch) end() uint64 { return cmp.Or(f.last, f.to) }

// blockReader returns the first block of s from at on, and reports whether the log is
// still as it was.
type blockReader func(s *segment, at uint64) (f *Fetch, current bool)

func (l *Log) readNow(s *segment, at uint64) (*Fetch, bool) {
	f := &Fetch{source: &l.stored, from: max(s.first, at), to: s.last}
	f.Read()
	return f, true
}

func (l *Log) readUnlocking(s *segment, at uint64) (*Fetch, bool) {
	f := &Fetch{source: l.snapshot(), from: max(s.first, at), to: s.last}
	first, version := s.first, l.version
	l.group.mu.Unlock()
	f.Read()
	l.group.mu.Lock()
	return f, !s.removed && s.entries == nil && s.first == first && l.version == version
}

// seek returns the first segment with a waiting message that ends at seq or later,
// or one before it, or nil. It comes from the back, which is where most readers of
// a stream are.
func (l *Log) seek(seq uint64) *segment {
	first := l.head
	if l.passed > 0 {
		first = l.front
	}
	if first == nil || l.back.last < seq {
		return nil
	}
	if first.last >= seq {
		return first
	}
	s := l.back
	for s.prev.last >= seq {
		s = s.prev
	}
	return s
}

// marksOf returns who knows what is settled in a block of s that has just been
// read: s itself, unless it is a span.
func (s *segment) marksOf(stored *segment) *segment {
	if s.span {
		return stored
	}
	return s
}
