package blocklog

import (
	"errors"
	"fmt"

	"github.com/settmq/settmq/internal/commit"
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
}

// forget turns s into a span, joined with any span beside it.
func (l *Log) forget(s *segment) {
	s.dropEntries()
	s.span, s.returns = true, nil
	if s.next != nil && s.next.span {
		l.join(s, s.next)
	}
	if s.prev != nil && s.prev.span {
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

// block is what the store holds under one sequence number.
type block struct {
	last   uint64
	kind   keyKind
	value  []byte // sealed
	record []byte // sealed; nil if there is none
}

// scanBlocks visits the blocks whose keys lie in [from, to], in order.
func (l *Log) scanBlocks(from, to uint64, visit func(block) bool) error {
	var record []byte
	var recordOf uint64
	r := persistence.Range{Space: l.area.space, From: l.key(from, kindRecord), To: l.key(to+1, kindRecord)}
	return l.group.store.committer.Store().Scan(r, func(key, value []byte) bool {
		last, kind := splitKey(key)
		if kind == kindRecord {
			record, recordOf = append([]byte{}, value...), last
			return true
		}
		b := block{last: last, kind: kind, value: value}
		if recordOf == last {
			b.record = record
		}
		if e := l.edits[last]; e != nil && e.record == nil {
			return true // it is removed, and its large body can go at any moment
		} else if e != nil {
			b.record = e.record
		}
		return visit(b)
	})
}

// nextBlock returns the first block in [from, to] that was not purged.
func (l *Log) nextBlock(from, to uint64) (b block, found bool, err error) {
	for from <= to {
		found = false
		err = l.scanBlocks(from, to, func(first block) bool {
			b, found = first, true
			return false
		})
		hole, purged := l.holeAt(b.last)
		if err != nil || !found || !purged {
			return b, found, err
		}
		from = hole.to + 1
	}
	return block{}, false, nil
}

// decode returns the entries of b, and marks those that it leaves out.
func (l *Log) decode(b block, absent *bitmap) ([]Entry, error) {
	value, err := commit.Unseal(l.key(b.last, b.kind), b.value)
	if err != nil {
		return nil, err
	}
	if b.kind == kindBlock {
		return decodeBlock(value, absent)
	}
	e, body, err := decodeLarge(value)
	if err == nil {
		e.Message, err = l.group.store.bodies.load(l.area, body)
	}
	return []Entry{e}, err
}

// segmentOf returns b as a segment that is not yet linked or counted.
func (l *Log) segmentOf(b block) (s *segment, err error) {
	s = &segment{last: b.last, large: b.kind == kindLarge, written: true, hasRecord: b.record != nil}
	if s.entries, err = l.decode(b, &s.settled); err != nil {
		return nil, err
	}
	s.positions = len(s.entries)
	if s.hasRecord {
		// Without its record a block is still sound: its acks are lost, which
		// repeats messages and loses none.
		if err := l.applyRecord(b, s); err != nil {
			l.group.reportDamage(fmt.Errorf("acks of the block ending at message %d: %w", b.last, err))
		}
	}
	return s, nil
}

func (l *Log) applyRecord(b block, s *segment) error {
	record, err := commit.Unseal(l.key(b.last, kindRecord), b.record)
	if err != nil {
		return err
	}
	return decodeRecord(record, s)
}

// measure returns the number and body size of the messages not yet settled.
func (s *segment) measure() (n int, bytes int64) {
	for i := range s.entries {
		if !s.settled.has(i) {
			n++
			bytes += int64(s.entries[i].Message.BodySize())
		}
	}
	return n, bytes
}

func residentBytes(entries []Entry) int64 {
	bytes := segmentBytes
	for i := range entries {
		bytes += entries[i].Message.Size() + entryBytes
	}
	return int64(bytes)
}

// pageIn moves the first block of span into a segment of its own, or steps over
// it if it is damaged. It returns false if the store cannot be read, which
// leaves the messages where they are for a later try.
func (l *Log) pageIn(span *segment) bool {
	b, found, err := l.nextBlock(span.first, span.last)
	if err != nil {
		if !l.failing {
			l.group.reportDamage(err)
		}
		l.failing, l.first.Seq = true, 0
		return false
	}
	l.failing = false
	if !found {
		l.endSpan(span)
		return true
	}

	if s, err := l.segmentOf(b); err != nil {
		l.group.reportDamage(fmt.Errorf("block ending at message %d: %w", b.last, err))
	} else if n, bytes := s.measure(); n > 0 {
		s.first = span.first
		l.insertBefore(s, span)
		s.hold(residentBytes(s.entries))
		l.count(s, n, bytes)
		l.count(span, -min(n, span.unread), -min(bytes, span.unreadBytes))
	}
	span.first = b.last + 1
	if span.first > span.last {
		l.endSpan(span)
	} else if span.unread == 0 {
		// Normally the rest of the span is empty. After damage the count can
		// be too low, and it must not hide a message.
		if _, more, err := l.nextBlock(span.first, span.last); more || err != nil {
			l.count(span, 1, 0)
		} else {
			l.endSpan(span)
		}
	}
	return true
}

// endSpan removes a span that has no block left.
func (l *Log) endSpan(span *segment) {
	if span.unread > 0 {
		l.group.reportDamage(fmt.Errorf("%w: %d messages are missing", persistence.ErrDamaged, span.unread))
		l.stale, l.group.changed = true, true
	}
	l.remove(span)
}

// reload reads the entries of s again.
func (l *Log) reload(s *segment) bool {
	b := block{last: s.last, kind: s.blockKind()}
	var entries []Entry
	var err error
	if b.value, err = l.group.store.committer.Store().Get(l.area.space, l.key(b.last, b.kind)); err == nil {
		entries, err = l.decode(b, new(bitmap))
	}
	if err == nil && len(entries) != s.positions {
		err = errors.New("it holds other messages than it did")
	}
	if err != nil {
		l.group.reportDamage(fmt.Errorf("block ending at message %d: %w", s.last, err))
		return false
	}
	s.entries = entries
	s.hold(residentBytes(entries))
	return true
}
