package blocklog

import (
	"github.com/settmq/settmq/internal/commit"
)

// Every batch ends a block, so a trickle of messages leaves tiny ones, and a key
// costs far more than its bytes. Small blocks at the back of a log are
// therefore kept in memory, and rewritten as one when there are enough.
//
// That is cheap while they are still in the store's log. With many queues growing side
// by side they have long left it, so then only the tiny ones are merged.
const (
	smallBytes    = 16 << 10
	tinyBytes     = 512
	mergeSegments = 32
	// mergeDistance is the most that all logs may write between two blocks that are merged.
	mergeDistance = 256 << 10
	// mergesPerCut bounds the blocks that one commit replaces, since queues that grow
	// together are all due at once.
	mergesPerCut = 2048
)

// write adds the log's changes to batch. With all, a log that is not durable
// writes every message that it has in memory only.
func (l *Log) write(batch *commit.Batch, all bool) {
	l.writeEdits(batch)
	if l.durable {
		l.mergeSmall(batch)
		if l.numbered && len(l.dirty) > 0 {
			l.stale, l.written = true, true
		}
		for _, s := range l.dirty {
			s.dirty = false
			if !s.removed {
				l.writeSegment(batch, s)
			}
		}
		clear(l.dirty)
		l.dirty = l.dirty[:0]
	} else {
		l.spill(batch, all)
	}
	for _, key := range l.toDelete {
		l.group.store.bodies.deleteKey(batch, l.area, key)
	}
	l.toDelete = nil
	if l.stale && l.durable {
		key := stateKey(l.group.id, l.class)
		batch.Put(l.area.space, key, commit.Seal(key, l.state().append(batch.Buffer(stateBytes))))
		l.savedTakenTo, l.written = l.takenTo, true
	}
	l.stale = false
}

func (l *Log) writeSegment(batch *commit.Batch, s *segment) {
	l.stale = true
	if !s.written {
		l.writeBlock(batch, s)
		if len(s.returns) == 0 {
			return
		}
	}
	s.hasRecord = true
	key := l.key(s.last, kindRecord)
	batch.Put(l.area.space, key, commit.Seal(key, appendRecord(batch.Buffer(recordBytes(s)), s)))
}

func (l *Log) writeBlock(batch *commit.Batch, s *segment) {
	s.written, s.epoch, l.written = true, batch.Epoch(), true
	store := l.group.store
	own := s.resident - segmentBytes - int64(s.positions)*entryBytes
	s.final = own+s.sharedBytes >= tinyBytes && store.written-l.writtenAt > mergeDistance
	store.written += own + commit.KeyBytes
	l.writtenAt = store.written
	runs := neededRuns(s.shares, &s.settled)
	if len(runs) > 0 && s.kind == kindBlock {
		s.kind = kindShared
	}
	for _, r := range runs {
		r.counted.Store(false)
	}
	key, kind, entries, shares, settled, size := l.key(s.last, s.kind), s.kind, s.entries, s.shares, s.settled, s.resident
	batch.Encode(func() error {
		var refs []bodyRef
		for _, r := range runs {
			refs = append(refs, l.group.store.bodies.share(batch, l.area, r))
		}
		batch.Put(l.area.space, key, batch.Fill(blockBound(size, len(runs)), func(b []byte) []byte {
			switch kind {
			case kindBlock:
				b = appendBlock(b, entries, &settled)
			case kindLarge:
				b = appendLarge(b, &entries[0], refs[0])
			default:
				b = appendShared(b, entries, &settled, shares, runs, refs)
			}
			return commit.Seal(key, b)
		}))
		return nil
	})
}

// spill writes the newest messages, which will be needed last, until the rest
// fit the window. The open segment stays open unless all is set.
func (l *Log) spill(batch *commit.Batch, all bool) {
	excess := l.ahead - l.window()
	for s := l.back; s != nil && (all || (excess > 0 && !s.used)); s = s.prev {
		if !all && s == l.back && s.kind != kindLarge {
			continue
		}
		if !s.written {
			if !l.reserveSpill(batch, s) {
				return
			}
			l.writeSegment(batch, s)
		}
		excess -= s.size()
	}
}

func (l *Log) reserveSpill(batch *commit.Batch, s *segment) bool {
	bytes := s.resident
	for _, r := range s.runs {
		if !r.spilled {
			bytes += r.bytes
		}
	}
	if !batch.Spill(bytes) {
		l.group.store.unspilled = bytes
		return false
	}
	for _, r := range s.runs {
		r.spilled = true
	}
	return true
}

// small reports whether s is worth merging with its neighbours, and can be:
// nothing points into it and it has no history.
func (s *segment) small() bool {
	return s.entries != nil && !s.used && !s.final && s.kind != kindLarge && s.size() < smallBytes &&
		s.unread == s.positions && len(s.returns) == 0
}

// mergeSmall replaces the small segments at the back with one new segment.
func (l *Log) mergeSmall(batch *commit.Batch) {
	store := l.group.store
	if store.mergedIn != batch.Epoch() {
		store.mergedIn, store.merged = batch.Epoch(), 0
	}
	if l.back == nil || l.back.written || store.merged >= mergesPerCut {
		return
	}
	var first *segment
	var n, positions, runs int
	var bytes, size int64
	full := false
	for s := l.back; s != nil && s.small() && !full; s = s.prev {
		full = size+s.size() > blockBytes || positions+s.positions > store.tuning.BlockMessages || runs+len(s.runs) > sharedBlockRuns
		if !full {
			first, n, positions, runs = s, n+1, positions+s.positions, runs+len(s.runs)
			bytes, size = bytes+s.resident, size+s.size()
		}
	}
	if n < 2 || (n < mergeSegments && !full) {
		return
	}
	store.merged += n
	merged := &segment{first: first.first, last: l.back.last, positions: positions, kind: kindBlock, entries: make([]Entry, 0, positions)}
	l.insertBefore(merged, first)
	merged.addResident(bytes - int64(n-1)*segmentBytes)
	for s := merged.next; s != nil; s = merged.next {
		for _, sh := range s.shares {
			if !merged.refersTo(sh.run) {
				merged.holdRun(sh.run)
			}
			sh.position += uint16(len(merged.entries))
			merged.addShare(sh)
		}
		merged.entries = append(merged.entries, s.entries...)
		l.count(merged, s.unread, s.unreadBytes)
		l.remove(s)
		l.dropStored(s)
	}
	l.markDirty(merged)
}
