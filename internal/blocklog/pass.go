package blocklog

import (
	"maps"

	"github.com/settmq/settmq/internal/commit"
)

// A message that cannot be delivered yet can be passed over: it stays in its block
// behind the head, and has no Ref. Blocks that hold nothing else collapse into spans,
// so any number of passed messages costs no memory. Nothing about this is stored.
// After a restart they are unread again.

// Passed returns the number and body size of the messages that are passed over.
func (l *Log) Passed() (n int, bytes int64) { return l.passed, l.passedBytes }

// Pass gives up a Ref without settling it. No purge has come since it was taken.
func (r Ref) Pass() {
	s := r.segment
	l := s.log
	if s.passedAt == nil {
		s.passedAt = new(bitmap)
	}
	s.passedAt.set(int(r.position))
	l.countPassed(s, 1, r.BodySize())
	l.group.taken--
	if r.seq < max(l.lastPassed, l.scanTo) {
		l.scan, l.scanTo = nil, 0 // it may lie before where the scan has got to
	}
	l.lastPassed = max(l.lastPassed, r.seq)
	if s != l.scan {
		l.collapse(s)
	}
}

// FlagRedelivered has the message count as Recovered even once it is passed over. That
// flags all older ones of its log too.
func (r Ref) FlagRedelivered() { r.segment.log.flagTo = max(r.segment.log.flagTo, r.seq) }

func (l *Log) countPassed(s *segment, n int, bytes int64) {
	s.passed += n
	l.passed += n
	l.passedBytes += bytes
}

func (s *segment) isPassed(i int) bool { return s.passedAt != nil && s.passedAt.has(i) }

// PeekPassed returns the first passed message from a sequence number on, or nil.
// It is not known if a block has to be fetched first.
func (l *Log) PeekPassed(from uint64) (e *Entry, known bool) {
	if from < l.scanFrom {
		l.scan, l.scanTo = nil, 0
	}
	s, position := l.scan, l.scanPosition
	if s == nil || s.removed {
		s, position = l.front, 0
	}
	l.scanFrom, from = from, max(from, l.scanTo)
	for l.passed > 0 && s != nil && (s.used || s.behind) {
		l.scan, l.scanPosition = s, position
		if s.last >= from && (s.behind || (s.passed > 0 && !s.lost)) {
			if s.entries == nil {
				l.miss(s, from)
				return nil, false
			}
			for i := position; i < s.cursor; i++ {
				if s.isPassed(i) && s.entries[i].Seq >= from {
					l.scanPosition = i
					return &s.entries[i], true
				}
			}
		}
		next := s.next
		if next == nil || (!next.used && !next.behind) {
			break // more of s may be passed later
		}
		from = max(from, s.last+1)
		l.scanTo = from
		l.collapse(s)
		s, position = next, 0
	}
	return nil, true
}

// TakePassed takes the message that PeekPassed has just returned.
func (l *Log) TakePassed() Ref { return l.takePassed(l.scan, l.scanPosition) }

func (l *Log) takePassed(s *segment, position int) Ref {
	var r Ref
	s.fillRef(&r, position)
	s.passedAt.clear(position)
	l.takenTo = max(l.takenTo, r.seq)
	l.countPassed(s, -1, -r.BodySize())
	l.group.taken++
	l.dropEmptySpans()
	return r
}

// dropEmptySpans removes the spans behind the head once nothing is passed over.
func (l *Log) dropEmptySpans() {
	for s := l.front; l.passed == 0 && l.hasBehind && s != nil; {
		next := s.next
		if s.behind {
			l.remove(s)
		}
		s = next
	}
	l.hasBehind = l.hasBehind && l.passed > 0
}

// collapse turns s into a span if it holds only passed messages, and joins it with
// the spans beside it. It never removes the segment after s.
func (l *Log) collapse(s *segment) {
	if !s.behind {
		if s.passed == 0 || s.passed != s.live || s.cursors > 0 || s.lost || !s.stored() {
			return
		}
		// The store has to tell which messages are settled from now on.
		if s.passed < s.positions {
			l.edit(s.last, &edit{record: commit.Seal(l.key(s.last, kindRecord), appendRecord(nil, s))})
		}
		span := &segment{first: s.first, last: s.last, span: true, behind: true, written: true}
		l.link(span, s)
		l.remove(s)
		s, l.hasBehind = span, true
	}
	if prev := s.prev; prev != nil && prev.behind {
		s.first = prev.first
		l.remove(prev)
	}
	if next := s.next; next != nil && next.behind {
		next.first = s.first
		l.remove(s)
	}
}

// pageInPassed takes one block out of a span behind the head, from anywhere in it.
func (l *Log) pageInPassed(span *segment, f *Fetch) {
	first, from := span.first, f.from
	if b := f.block; f.err == nil && b != nil {
		// The span before must not claim the block's first messages, since no read finds them there.
		if i := b.firstWaiting(b.entries, 0); i < len(b.entries) {
			from = min(from, b.entries[i].Seq)
		}
	}
	if from > first {
		l.link(&segment{first: first, last: from - 1, span: true, behind: true, written: true}, span)
		first = from
	}
	last := f.last
	switch s := f.block; {
	case last == 0:
		last = f.to
	case f.err != nil:
		l.keepUnreadable(span, first, f)
	default:
		s.live, _ = s.measure()
		s.first, s.used, s.cursor, s.passed, s.passedAt = first, true, s.positions, s.live, new(bitmap)
		for i := range s.positions {
			if !s.settled.has(i) {
				s.passedAt.set(i)
			}
		}
		l.link(s, span)
		s.adopt(s)
	}
	if l.scan == span {
		l.scan, l.scanPosition = span.prev, 0
	}
	span.first = last + 1
	if span.first > span.last {
		l.remove(span)
	}
}

// purgeBehind drops the messages that are passed over or unreadable.
func (l *Log) purgeBehind() {
	if l.passed == 0 && !l.hasUnreadable {
		return
	}
	l.live, l.liveBytes = l.live-l.passed-l.unreadable, l.liveBytes-l.passedBytes-l.unreadableBytes
	l.passed, l.passedBytes, l.unreadable, l.unreadableBytes, l.hasUnreadable = 0, 0, 0, 0, false
	l.stale, l.group.changed = true, true
	for s := l.front; s != nil; {
		next := s.next
		switch {
		case s.behind || s.unreadable:
			l.remove(s)
			l.sweep(s.first, s.last)
		case s.passed > 0:
			for i := range s.passedAt {
				s.settled[i] |= s.passedAt[i]
			}
			s.live, s.passed, s.passedAt = s.live-s.passed, 0, nil
			l.afterSettle(s)
		}
		s = next
	}
}

// sweep has the blocks from one sequence number to another deleted.
func (l *Log) sweep(from, to uint64) {
	maps.DeleteFunc(l.edits, func(last uint64, _ *edit) bool { return from <= last && last <= to })
	l.group.store.sweeper.add(l.area, l.key(from, kindRecord), l.key(to+1, kindRecord))
}
