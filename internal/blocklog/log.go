package blocklog

import (
	"maps"

	"github.com/settmq/settmq/internal/clock"
	"github.com/settmq/settmq/internal/message"
)

// Log is an ordered run of messages. Each is unread, then taken, then settled.
//
// A durable log writes what it gained with every cut, leaving out what is
// already settled. Any other log writes only to save memory, to an area that
// the next start discards.
type Log struct {
	group   *Group
	area    *area
	prefix  []byte
	class   uint16
	durable bool

	// Segments in order. Those before head have no unread message.
	front, head, back *segment

	unread, live           int
	unreadBytes, liveBytes int64 // of bodies
	ahead                  int64 // bytes resident in segments that nothing was taken from

	// first is the first unread entry without its message, remembered so that
	// looking at it again does not page it back in. Its Seq is 0 if not known.
	first    Entry
	cold     bool // nobody will read it soon
	numbered bool // its last sequence number is stored even if that message never is
	expiring bool // a live message may have a deadline

	lastSeq      uint64
	takenTo      uint64 // the newest message that may have been delivered
	savedTakenTo uint64
	flagTo       uint64 // takenTo at start: these come back as redelivered

	dirty   []*segment       // with something to write
	edits   map[uint64]*edit // by block
	doomed  [][]byte         // keys to delete
	stale   bool             // the stored state is out of date
	written bool             // something of this log is or will be in the store
	holes   []seqRange       // purged before the start, but not yet swept
	failing bool             // the last read failed, and that has been reported
}

// Class returns the class that the log was made with.
func (l *Log) Class() uint16 { return l.class }

// Durable reports whether the log survives a restart.
func (l *Log) Durable() bool { return l.durable }

// Len returns the number of unread messages.
func (l *Log) Len() int { return l.unread }

// Bytes returns the size of the unread messages' bodies.
func (l *Log) Bytes() int64 { return l.unreadBytes }

// Expiring reports whether any message in the log may have a deadline.
func (l *Log) Expiring() bool { return l.expiring && l.live > 0 }

// Append adds a message that has come back the given number of times. more is
// how many messages may follow at once, as a hint for allocation.
func (l *Log) Append(m message.Message, now, expires clock.Time, returns uint32, more int) {
	g := l.group
	g.lastSeq++
	l.lastSeq = g.lastSeq
	size := int64(m.Size() + entryBytes)

	s := l.back
	large := m.Size() > largeBytes
	if large || s == nil || s.written || s.large || s.positions == g.store.tuning.BlockMessages || s.resident+size > blockBytes {
		s = l.newSegment(min(more+1, g.store.tuning.BlockMessages, int(blockBytes/size)+1), large)
	}
	if l.head == nil {
		l.head = s
	}
	if returns > 0 {
		s.setReturns(s.positions, returns)
	}
	s.entries = append(s.entries, Entry{Message: m, Seq: l.lastSeq, Enqueued: now, Expires: expires})
	s.positions++
	s.last = l.lastSeq
	s.hold(size)
	l.expiring = expires != 0 || (l.expiring && l.live > 0)
	l.count(s, 1, int64(m.BodySize()))

	if l.durable || l.overWindow() || g.store.overBudget() {
		g.unwritten += size
		g.changed = true
	}
}

func (l *Log) newSegment(capacity int, large bool) *segment {
	s := &segment{first: l.lastSeq, entries: make([]Entry, 0, capacity), large: large}
	l.insertBefore(s, nil)
	s.hold(segmentBytes)
	l.markDirty(s)
	return s
}

// markDirty has the next cut look at s, if the log is durable.
func (l *Log) markDirty(s *segment) {
	if l.durable && !s.dirty {
		s.dirty, l.group.changed = true, true
		l.dirty = append(l.dirty, s)
	}
}

// Peek returns the first unread message, reading it from the store if need be.
// It returns nil if there is none, or if the store cannot be read. The entry is
// valid until the log changes.
func (l *Log) Peek() *Entry {
	for s := l.head; s != nil; s = l.head {
		switch {
		case s.span:
			if !l.pageIn(s) {
				return nil
			}
		case s.unread == 0:
			l.head = s.next
		case s.entries == nil && !l.reload(s):
			l.dropRest(s)
		default:
			for s.settled.has(s.cursor) {
				s.cursor++
			}
			e := &s.entries[s.cursor]
			l.first.Seq, l.first.Enqueued, l.first.Expires = e.Seq, e.Enqueued, e.Expires
			return e
		}
	}
	return nil
}

// Head is Peek for those who do not need the message itself. It returns the
// zero Entry if there is none.
func (l *Log) Head() (Entry, bool) {
	if l.first.Seq == 0 && (l.unread == 0 || l.Peek() == nil) {
		return Entry{}, false
	}
	return l.first, true
}

// KeepCold has the log keep next to nothing in memory once it is stored.
func (l *Log) KeepCold() { l.cold = true }

// Take takes the message that Peek has just returned.
func (l *Log) Take() Ref {
	s := l.head
	e := &s.entries[s.cursor]
	r := Ref{segment: s, seq: e.Seq, size: uint32(e.Message.BodySize()), position: uint16(s.cursor)}
	if !s.used {
		s.used = true
		l.ahead -= s.resident
	}
	s.cursor++
	s.unread--
	s.unreadBytes -= int64(r.size)
	l.unread--
	l.unreadBytes -= int64(r.size)
	l.first.Seq, l.takenTo = 0, max(l.takenTo, r.seq)
	return r
}

// Purge drops the unread messages. Their blocks are deleted in the background.
func (l *Log) Purge() {
	s := l.head
	if s != nil && s.used {
		next := s.next
		l.dropRest(s)
		s = next
	}
	if s == nil {
		return
	}
	from, written := s.first, false
	for s != nil {
		next := s.next
		written = written || s.written
		l.remove(s)
		s = next
	}
	l.first.Seq = 0
	maps.DeleteFunc(l.edits, func(last uint64, _ *edit) bool { return last >= from })
	if written {
		l.stale, l.group.changed = true, true
		l.group.store.sweeper.add(l.area, l.key(from, kindRecord), l.key(l.lastSeq+1, kindRecord))
	}
}

// dropRest settles the unread messages of s, which is not a span.
func (l *Log) dropRest(s *segment) {
	for ; s.cursor < s.positions; s.cursor++ {
		s.settled.set(s.cursor)
	}
	l.discardUnread(s)
	l.first.Seq = 0
	l.afterSettle(s)
}

func (l *Log) afterSettle(s *segment) {
	if s.live > 0 {
		l.markDirty(s)
		return
	}
	l.remove(s)
	l.doom(s)
}

// doom has the next cut delete what is stored of s.
func (l *Log) doom(s *segment) {
	if !s.written {
		return
	}
	l.doomed = append(l.doomed, l.key(s.last, s.blockKind()))
	if s.hasRecord {
		l.doomed = append(l.doomed, l.key(s.last, kindRecord))
	}
	l.stale, l.group.changed = true, true
}

func (l *Log) overWindow() bool {
	return l.ahead > l.window()
}

func (l *Log) window() int64 {
	t := &l.group.store.tuning
	switch {
	case !l.durable:
		return t.SpillWindow
	case l.cold:
		return min(t.DurableWindow, blockBytes)
	}
	return t.DurableWindow
}
