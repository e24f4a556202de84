package blocklog

import (
	"slices"

	"github.com/settmq/settmq/internal/commit"
)

// edit is what Remove has done to a stored block. Reads heed it until it is
// committed, which lets a block lose messages without being paged in.
type edit struct {
	record  []byte // the sealed ack record; nil if the whole block is deleted
	written bool
}

// Remove settles unread messages from anywhere in the log. The sequence numbers
// come from a Browse under the same lock, in order.
func (l *Log) Remove(seqs []uint64) {
	if len(seqs) == 0 {
		return
	}
	for s := l.seek(seqs[0]); s != nil && len(seqs) > 0; {
		if s.last < seqs[0] {
			s = s.next
			continue
		}
		next, block, entries := s.next, s, s.entries
		if entries == nil {
			b, found, err := l.nextBlock(seqs[0], s.last)
			var stored *segment
			if err == nil && found {
				stored, err = l.segmentOf(b)
			}
			if err != nil || !found {
				seqs = seqs[1:] // it has been damaged since, and paging in will say so
				continue
			}
			block, entries = s.marksOf(stored), stored.entries
		}
		n, _ := slices.BinarySearch(seqs, block.last+1)
		l.removeFrom(s, block, entries, seqs[:n])
		if seqs = seqs[n:]; s.removed {
			s = next
		}
	}
	l.first = Entry{}
}

// removeFrom settles messages of one block, which is s or, if s is a span, in it.
func (l *Log) removeFrom(s, block *segment, entries []Entry, seqs []uint64) {
	left := 0
	for i := block.cursor; i < len(entries); i++ {
		if block.settled.has(i) {
			continue
		}
		if _, found := slices.BinarySearch(seqs, entries[i].Seq); !found {
			left++
			continue
		}
		block.settled.set(i)
		delete(block.returns, uint16(i))
		l.count(s, -1, -int64(entries[i].Message.BodySize()))
	}
	gone := (s.span && left == 0) || s.live == 0
	if block.written {
		e := new(edit)
		if !gone {
			e.record, block.hasRecord = commit.Seal(l.key(block.last, kindRecord), appendRecord(nil, block)), true
		}
		if l.edits == nil {
			l.edits = map[uint64]*edit{}
		}
		l.edits[block.last] = e
		l.stale, l.group.changed = true, true
		l.group.unwritten += segmentBytes // so that edits cannot pile up behind a slow disk
	}
	if gone {
		l.doom(block)
	}
	if s.live <= 0 {
		l.remove(s)
	}
}

// writeEdits comes first in a cut, so that what has happened to a block since
// has the last word.
func (l *Log) writeEdits(cut *commit.Cut) {
	for last, e := range l.edits {
		if e.written {
			continue
		}
		if e.written = true; e.record != nil {
			cut.Put(l.area.space, l.key(last, kindRecord), e.record)
		}
		cut.After(func() {
			l.group.mu.Lock()
			defer l.group.mu.Unlock()
			if l.edits[last] == e {
				delete(l.edits, last)
			}
		})
	}
}
