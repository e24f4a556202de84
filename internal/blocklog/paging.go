package blocklog

import (
	"fmt"

	"github.com/settmq/settmq/persistence"
)

// trim forgets stored messages, newest first, until the rest fit the window.
// With all it forgets every stored message.
func (l *Log) trim(all bool) {
	s := l.back
	for !all && l.durable && s != nil && s.small() {
		s = s.prev // waiting to be merged
	}
	for s != nil && (all || (l.overWindow() && !s.used)) {
		prev := s.prev
		switch {
		case s.entries == nil || !s.stored():
		case s.used || s.dirty:
			s.dropEntries()
		default:
			l.forget(s)
		}
		s = prev
	}
	for s := l.front; all && l.passed > 0 && s != nil; {
		next := s.next
		l.collapse(s)
		s = next
	}
}

// forget turns s into a span, joined with any span beside it.
func (l *Log) forget(s *segment) {
	s.dropEntries()
	s.span, s.returns = true, nil
	if s.next != nil && s.next.span {
		l.join(s, s.next)
	}
	if s.prev != nil && s.prev.span && !s.prev.behind {
		l.join(s.prev, s)
	}
}

// join is safe because no purged block lies between two unread segments: a
// purge takes all of them.
func (l *Log) join(span, next *segment) {
	span.last = next.last
	l.count(span, next.unread, next.unreadBytes)
	l.remove(next)
}

// adopt has s, which is linked, keep the messages of a block that was just read.
func (s *segment) adopt(block *segment) {
	runs, own := block.runs, int64(segmentBytes+entryBytes*len(block.entries))
	for i := range block.entries {
		own += int64(block.entries[i].Message.Size())
	}
	for _, sh := range block.shares {
		for _, m := range sh.run.messages[sh.index : sh.index+sh.count] {
			own -= int64(m.Size())
		}
	}
	s.entries, s.shares, s.runs = block.entries, block.shares, nil
	s.addResident(own)
	for _, r := range runs {
		s.holdRun(r)
	}
}

// pageIn moves the first block of span into a segment of its own, or steps over
// it if it is damaged.
func (l *Log) pageIn(span *segment, f *Fetch) {
	last := f.last
	switch s := f.block; {
	case last == 0:
		last = f.to
	case f.err != nil:
		l.keepUnreadable(span, span.first, f)
	default:
		n, bytes := s.measure()
		if n == 0 {
			break
		}
		s.first = span.first
		l.insertBefore(s, span)
		s.adopt(s)
		l.count(s, n, bytes)
		l.count(span, -min(n, span.unread), -min(bytes, span.unreadBytes))
	}
	span.first = last + 1
	switch {
	case span.first <= span.last && span.unread == 0 && f.more:
		l.count(span, 1, 0)
	case span.first > span.last || span.unread == 0:
		l.endSpan(span)
	}
}

// keepUnreadable leaves a damaged block in the store, and within the range that the
// log's state covers. So the next start tries it again, and only a purge or an
// operator discards it.
func (l *Log) keepUnreadable(span *segment, first uint64, f *Fetch) {
	l.group.reportDamage(fmt.Errorf("block ending at message %d: %w", f.last, f.err))
	l.link(&segment{first: first, last: f.last, written: true, used: true, unreadable: true}, span)
	l.hasUnreadable = true
}

// endSpan removes a span that has no block left.
func (l *Log) endSpan(span *segment) {
	if n, bytes := span.unread, span.unreadBytes; n > 0 {
		l.group.reportDamage(fmt.Errorf("%w: %d messages are missing", persistence.ErrDamaged, n))
		l.stale, l.group.changed = true, true
		if l.hasUnreadable {
			l.unreadable, l.unreadableBytes = l.unreadable+n, l.unreadableBytes+bytes
			l.live, l.liveBytes = l.live+n, l.liveBytes+bytes
		}
	}
	l.remove(span)
}

// reload gives s its entries back. If they are damaged, its messages can no longer
// be taken, but they stay unsettled, and so in the store.
func (l *Log) reload(s *segment, f *Fetch) {
	if f.err == nil {
		s.adopt(f.block)
		return
	}
	l.group.reportDamage(fmt.Errorf("block ending at message %d: %w", s.last, f.err))
	l.unread, l.unreadBytes = l.unread-s.unread, l.unreadBytes-s.unreadBytes
	s.unread, s.unreadBytes, s.cursor = 0, 0, s.positions
	s.used, s.lost, l.first.Seq = true, true, 0
}
