package blocklog

import (
	"github.com/settmq/settmq/internal/clock"
	"github.com/settmq/settmq/internal/message"
)

// Log is an ordered run of messages. Each is unread, then taken, then settled.
//
// A durable log writes what it gained with every batch, leaving out what is
// already settled. Any other log writes only to save memory, to an area that
// the next start discards.
type Log struct {
	stored
	// version changes when Remove changes a stored block, which voids reads under way.
	version uint64
	// installs counts the fetches that were installed; see Excerpt.
	installs uint64
	class    uint16
	durable  bool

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

	passed, unreadable           int // messages behind the head that have no Ref
	passedBytes, unreadableBytes int64
	scan                         *segment // where PeekPassed has got to
	scanFrom, scanTo             uint64   // none is passed from the one up to the other
	lastPassed                   uint64
	scanPosition                 int
	lingering                    []*segment // that may collapse once they are stored

	dirty     []*segment // with something to write
	writtenAt int64      // Store.written after its last block
	toDelete  [][]byte   // keys to delete
	stale     bool       // the stored state is out of date
	written   bool       // something of this log is or will be in the store

	hasBehind, hasUnreadable bool // such segments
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
func (l *Log) Append(it Item, now, expires clock.Time, returns uint32, more int) {
	g, m := l.group, it.Message
	g.lastSeq++
	l.lastSeq = g.lastSeq
	large := m.Size() > largeBytes
	if large && it.Run == nil {
		it.Run = NewRun([]message.Message{m})
	}
	size := int64(entryBytes)
	if it.Run == nil {
		size += int64(m.Size())
	}

	s := l.back
	newRun := it.Run != nil && (s == nil || !s.refersTo(it.Run))
	grown := size
	if large || s == nil || !s.takes(size, it.Run, newRun) {
		s = l.newSegment(min(more+1, g.store.tuning.BlockMessages, int(blockBytes/size)+1), large)
		newRun, grown = it.Run != nil, size+LogBytes
	}
	if l.head == nil {
		l.head = s
	}
	if returns > 0 {
		s.setReturns(s.positions, returns)
	}
	if newRun {
		s.holdRun(it.Run)
	}
	if it.Run != nil {
		s.addShare(share{it.Run, uint16(s.positions), it.Index, 1})
	}
	if l.unread == 0 {
		l.first = Entry{Seq: l.lastSeq, Enqueued: now, Expires: expires}
	}
	s.entries = append(s.entries, Entry{})
	e := &s.entries[len(s.entries)-1]
	e.Message, e.Seq, e.Enqueued, e.Expires = m, l.lastSeq, now, expires
	s.positions++
	s.last = l.lastSeq
	s.addResident(size)
	l.expiring = expires != 0 || (l.expiring && l.live > 0)
	l.count(s, 1, int64(m.BodySize()))

	if l.durable || l.overWindow() || g.store.overBudget() {
		if newRun && !it.Run.counted.Swap(true) {
			grown += it.Run.bytes
		}
		g.unwritten += grown
		g.changed = true
	}
}

// takes reports whether s has room for a message of the given size, in run if that
// is not nil.
func (s *segment) takes(size int64, run *Run, newRun bool) bool {
	if s.written || s.kind == kindLarge || s.positions == s.log.group.store.tuning.BlockMessages || s.resident+size > blockBytes {
		return false
	}
	return !newRun || (len(s.runs) < sharedBlockRuns && s.size()+run.bytes <= sharedBlockLimit)
}

func (l *Log) newSegment(capacity int, large bool) *segment {
	s := &segment{first: l.lastSeq, entries: make([]Entry, 0, capacity), kind: kindBlock}
	if large {
		s.kind = kindLarge
	}
	l.insertBefore(s, nil)
	s.addResident(segmentBytes)
	l.markDirty(s)
	return s
}

// markDirty has the next batch look at s, if the log is durable.
func (l *Log) markDirty(s *segment) {
	if l.durable && !s.dirty {
		s.dirty, l.group.changed = true, true
		l.dirty = append(l.dirty, s)
	}
}

// Peek returns the first unread message. It returns nil if there is none, or if
// its block has to be fetched first. The entry is valid until the log changes.
func (l *Log) Peek() *Entry {
	for s := l.head; s != nil; s = l.head {
		switch {
		case !s.span && s.unread == 0:
			l.head = s.next
		case s.entries == nil:
			l.miss(s, s.first)
			return nil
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

// Head is Peek for those who do not need the message itself. Without one, it
// returns false and the times of the last head that it knew.
func (l *Log) Head() (Entry, bool) {
	ok := l.unread > 0 && (l.first.Seq != 0 || l.Peek() != nil)
	return l.first, ok
}

// KnownHead is Head without a fetch. It also fails if an older message is passed over.
func (l *Log) KnownHead() (Entry, bool) {
	return l.first, l.unread > 0 && l.passed == 0 && l.first.Seq != 0
}

// KeepCold has the log keep next to nothing in memory once it is stored.
func (l *Log) KeepCold() { l.cold = true }

// Take takes the message that Peek has just returned.
func (l *Log) Take() (r Ref) {
	l.TakeInto(&r)
	return r
}

// TakeInto is Take for the path of every delivery, where copying a Ref that has just
// been written stalls the processor.
func (l *Log) TakeInto(r *Ref) {
	s := l.head
	s.fillRef(r, s.cursor)
	if !s.used {
		s.used = true
		l.ahead -= s.size()
	}
	l.group.taken++
	s.cursor++
	s.unread--
	s.unreadBytes -= int64(r.size)
	l.unread--
	l.unreadBytes -= int64(r.size)
	l.first.Seq, l.takenTo = 0, max(l.takenTo, r.seq)
}

// Purge drops the messages that are not taken. Their blocks are deleted in the
// background.
func (l *Log) Purge() {
	l.purgeBehind()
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
	if written {
		l.stale, l.group.changed = true, true
		l.sweep(from, l.lastSeq)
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
		if s.passed > 0 && s != l.scan {
			l.collapse(s)
		}
		return
	}
	if l.durable && !s.written {
		l.group.spared += LogBytes
	}
	if s.written && s.prev != nil {
		l.edit(s.last, new(edit)) // the segments on both sides may become one span
	}
	l.remove(s)
	l.dropStored(s)
}

// dropStored has the next batch delete what is stored of s.
func (l *Log) dropStored(s *segment) {
	if !s.written {
		return
	}
	l.toDelete = append(l.toDelete, l.key(s.last, s.kind))
	if s.hasRecord {
		l.toDelete = append(l.toDelete, l.key(s.last, kindRecord))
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
	case l.group.idle && l.back != nil && l.back.final:
		return 0
	case l.cold || l.group.idle:
		return min(t.DurableWindow, blockBytes)
	}
	return t.DurableWindow
}
