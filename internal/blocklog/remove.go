package blocklog

import (
	"slices"

	"github.com/settmq/settmq/internal/commit"
)

// edit is what has been done to a stored block that is not in memory. Reads heed it until it is
// committed, which lets a block lose messages without being paged in.
type edit struct {
	record  []byte // the sealed ack record; nil if the whole block is deleted
	written bool
}

// Remove settles messages that are unread or passed over, from anywhere in the log. The sequence numbers
// come from a Browse under the same lock, in order.
func (l *Log) Remove(seqs []uint64) { l.removeWith(seqs, l.readNow) }

func (l *Log) removeWith(seqs []uint64, read blockReader) {
	if len(seqs) == 0 {
		return
	}
	if _, first := slices.BinarySearch(seqs, l.first.Seq); first {
		l.first.Seq = 0
	}
	for s := l.seek(seqs[0]); s != nil && len(seqs) > 0; {
		if s.last < seqs[0] || !s.anyWaiting() {
			s = s.next
			continue
		}
		next, block, entries := s.next, s, s.entries
		if entries == nil {
			f, _ := read(s, seqs[0])
			if f.err != nil || f.block == nil {
				seqs = seqs[1:] // it has been damaged since, and paging in will say so
				continue
			}
			block, entries = s.marksOf(f.block), f.block.entries
		}
		n, _ := slices.BinarySearch(seqs, block.last+1)
		l.removeFrom(s, block, entries, seqs[:n])
		seqs = seqs[n:]
		if s.removed {
			s = next
		}
	}
	l.dropEmptySpans()
}

// removeFrom settles messages of one block, which is s or, if s is a span, in it.
func (l *Log) removeFrom(s, block *segment, entries []Entry, seqs []uint64) {
	l.version++
	left := 0
	for i := range entries {
		if !block.waiting(i) {
			continue
		}
		if _, found := slices.BinarySearch(seqs, entries[i].Seq); !found {
			left++
			continue
		}
		size := int64(entries[i].Message.BodySize())
		switch {
		case s.behind:
			l.passed, l.passedBytes, l.live, l.liveBytes = l.passed-1, l.passedBytes-size, l.live-1, l.liveBytes-size
		case block.isPassed(i):
			s.passedAt.clear(i)
			l.countPassed(s, -1, -size)
			s.live, l.live, l.liveBytes = s.live-1, l.live-1, l.liveBytes-size
		default:
			l.count(s, -1, -size)
		}
		block.settled.set(i)
		delete(block.returns, uint16(i))
	}
	empty := !s.behind && s.live <= 0
	gone := (s.span && left == 0) || empty
	if block.written {
		e := new(edit)
		if !gone {
			e.record, block.hasRecord = commit.Seal(l.key(block.last, kindRecord), appendRecord(nil, block)), true
		}
		l.edit(block.last, e)
	}
	if gone {
		l.dropStored(block)
	}
	if empty {
		l.remove(s)
	}
}

func (l *Log) edit(last uint64, e *edit) {
	if l.edits == nil {
		l.edits = map[uint64]*edit{}
	}
	l.edits[last] = e
	l.stale, l.group.changed = true, true
	l.group.unwritten += commit.KeyBytes // so that edits cannot pile up behind a slow disk
}

// writeEdits comes first in a batch, so that what has happened to a block since
// has the last word.
func (l *Log) writeEdits(batch *commit.Batch) {
	for last, e := range l.edits {
		if e.written {
			continue
		}
		e.written = true
		if e.record != nil {
			batch.Put(l.area.space, l.key(last, kindRecord), e.record)
		}
		batch.After(func() {
			l.group.mu.Lock()
			defer l.group.mu.Unlock()
			if l.edits[last] == e {
				delete(l.edits, last)
			}
		})
	}
}
