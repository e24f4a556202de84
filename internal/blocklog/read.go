package blocklog

import "fmt"

// Browse visits the unread messages from sequence number from on, in order,
// without paging them in or changing anything. It steps over damaged blocks,
// which are reported when they are paged in.
func (l *Log) Browse(from uint64, visit func(e *Entry, returns uint32) bool) error {
	return l.walk(from, func(error) {}, func(marks *segment, entries []Entry, first int) bool {
		for i := first; i < len(entries); i++ {
			if !marks.settled.has(i) && !visit(&entries[i], marks.returns[uint16(i)]) {
				return false
			}
		}
		return true
	})
}

// KeepNumbers has a durable log never use a sequence number again after a
// restart, not even that of a message that left before it was written.
func (l *Log) KeepNumbers() { l.numbered = true }

// Read returns a run of unread messages, the first being the oldest from the
// given sequence number on, without taking them or paging them in. It is for
// logs that lose messages only from the front. The run is empty at the end, and
// if the store cannot be read. It never changes, so it can be used unlocked.
func (l *Log) Read(from uint64) (run []Entry) {
	err := l.walk(from, l.group.reportDamage, func(_ *segment, entries []Entry, first int) bool {
		run = entries[first:len(entries):len(entries)]
		return false
	})
	if err != nil {
		l.group.reportDamage(err)
	}
	return run
}

// Recovered reports whether a message of the log may have been delivered before
// the broker started.
func (l *Log) Recovered(seq uint64) bool { return seq <= l.flagTo }

// walk visits each block that has an unread message numbered from or higher,
// with the position of the first. marks tells which of its entries are settled.
func (l *Log) walk(from uint64, damaged func(error), visit func(marks *segment, entries []Entry, first int) bool) error {
	offer := func(marks *segment, entries []Entry) bool {
		i := marks.cursor
		for i < len(entries) && (marks.settled.has(i) || entries[i].Seq < from) {
			i++
		}
		return i == len(entries) || visit(marks, entries, i)
	}
	for s := l.seek(from); s != nil; s = s.next {
		if s.entries != nil {
			if !offer(s, s.entries) {
				return nil
			}
			continue
		}
		for at := max(s.first, from); ; {
			b, found, err := l.nextBlock(at, s.last)
			if err != nil {
				return err
			}
			if !found {
				break
			}
			at = b.last + 1
			if stored, err := l.segmentOf(b); err != nil {
				damaged(fmt.Errorf("block ending at message %d: %w", b.last, err))
			} else if !offer(s.marksOf(stored), stored.entries) {
				return nil
			}
		}
	}
	return nil
}

// seek returns the first segment from the head on that ends at seq or later, or
// nil. It comes from the back, which is where most readers of a stream are.
func (l *Log) seek(seq uint64) *segment {
	if l.head == nil || l.back.last < seq {
		return nil
	}
	if l.head.last >= seq {
		return l.head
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
