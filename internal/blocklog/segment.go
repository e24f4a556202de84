package blocklog

import (
	"github.com/settmq/settmq/internal/clock"
	"github.com/settmq/settmq/internal/commit"
	"github.com/settmq/settmq/internal/message"
)

const (
	maxPositions = 512
	blockBytes   = 64 << 10
	// largeBytes is the size past which a message gets a block to itself and
	// its bytes are stored once for all queues.
	largeBytes = 32 << 10
	// A block that refers to runs stands for at most this many bytes and runs, which
	// is what reading it brings into memory.
	sharedBlockLimit, sharedBlockRuns = 256 << 10, 32
	// entryBytes is what a message costs in memory beyond its own bytes, and
	// more than it costs in a block.
	entryBytes = 56
	// segmentBytes is roughly what a segment itself costs.
	segmentBytes = 320
)

// Entry is a message in a log.
type Entry struct {
	Message  message.Message
	Seq      uint64
	Enqueued clock.Time
	Expires  clock.Time
}

type bitmap [maxPositions / 64]uint64

func (b *bitmap) has(i int) bool { return b[i/64]&(1<<(i%64)) != 0 }
func (b *bitmap) set(i int)      { b[i/64] |= 1 << (i % 64) }
func (b *bitmap) clear(i int)    { b[i/64] &^= 1 << (i % 64) }

// segment is the messages of one block, or, as a span, of any number of blocks
// that nobody has read yet. Spans are why a backlog costs no memory.
//
// A segment is open for appends until it is first written. From then on its
// entries never change, so the committer encodes them with no lock held, and
// they can be dropped and read again at will.
type segment struct {
	log        *Log
	prev, next *segment

	first, last uint64 // sequence numbers; last is the block's key
	entries     []Entry
	positions   int   // len(entries), also while they are paged out
	resident    int64 // bytes that entries hold, apart from runs

	runs        []*Run
	shares      []share // in order
	sharedBytes int64   // of the runs
	fetch       *Fetch  // that is under way

	cursor      int // positions before it are taken or settled
	unread      int
	unreadBytes int64
	live        int // unread, taken or passed over
	passed      int
	passedAt    *bitmap
	cursors     int // that stand in it

	settled bitmap
	returns map[uint16]uint32 // how often a message came back, where that is counted

	epoch      commit.Epoch // of the batch that wrote the block
	written    bool
	final      bool // its block is not worth merging
	hasRecord  bool // an ack record is stored beside the block
	dirty      bool // in log.dirty
	lingers    bool // in log.lingering
	span       bool
	behind     bool // a span of messages that are passed over; it has no counts
	unreadable bool // it stands for a block that was found damaged
	lost       bool // its block was found damaged when it was read again
	kind       keyKind
	used       bool // something was taken from it, so refs may point here
	removed    bool
}

func (s *segment) stored() bool { return s.written && s.log.group.store.committer.Done(s.epoch) }

func (s *segment) fillRef(r *Ref, position int) {
	e := &s.entries[position]
	r.segment, r.seq, r.size, r.position, r.priority = s, e.Seq, uint32(e.Message.BodySize()), uint16(position), e.Message.Priority()
}

// size returns the bytes that s stands for in memory, shared or not.
func (s *segment) size() int64 { return s.resident + s.sharedBytes }

// addResident accounts for a change in the bytes that s keeps in memory.
func (s *segment) addResident(bytes int64) {
	s.resident += bytes
	s.log.group.grown += bytes
	if !s.used {
		s.log.ahead += bytes
	}
}

func (s *segment) dropEntries() {
	s.addResident(-s.resident)
	s.dropRuns()
	s.entries = nil
}

// insertBefore links a segment of unread messages.
func (l *Log) insertBefore(s, next *segment) {
	l.link(s, next)
	if l.head == next {
		l.head = s
	}
}

// link puts s in front of next, or at the back if next is nil.
func (l *Log) link(s, next *segment) {
	s.log, s.next, s.prev = l, next, l.back
	if next != nil {
		s.prev, next.prev = next.prev, s
	} else {
		l.back = s
	}
	if s.prev != nil {
		s.prev.next = s
	} else {
		l.front = s
	}
}

// remove unlinks s, and takes its unread messages off the counts.
func (l *Log) remove(s *segment) {
	l.discardUnread(s)
	s.dropEntries()
	if l.head == s {
		l.head = s.next
	}
	if s.prev != nil {
		s.prev.next = s.next
	} else {
		l.front = s.next
	}
	if s.next != nil {
		s.next.prev = s.prev
	} else {
		l.back = s.prev
	}
	s.prev, s.next, s.removed = nil, nil, true
}

// count adds unread messages to s, or with negative numbers takes them away.
func (l *Log) count(s *segment, n int, bytes int64) {
	s.unread += n
	s.unreadBytes += bytes
	s.live += n
	l.unread += n
	l.unreadBytes += bytes
	l.live += n
	l.liveBytes += bytes
}

func (l *Log) discardUnread(s *segment) { l.count(s, -s.unread, -s.unreadBytes) }
