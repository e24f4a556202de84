package blocklog

import (
	"fmt"
	"maps"

	"github.com/settmq/settmq/internal/commit"
	"github.com/settmq/settmq/persistence"
)

// stored is what it takes to read a log's blocks. A snapshot of it can be used with
// no lock held.
type stored struct {
	group  *Group
	area   *area
	prefix []byte
	holes  []seqRange       // purged before the start, but not yet swept
	edits  map[uint64]*edit // by block
}

func (l *Log) snapshot() *stored {
	s := l.stored
	s.edits = maps.Clone(s.edits)
	return &s
}

// block is what the store holds under one sequence number.
type block struct {
	last   uint64
	kind   keyKind
	value  []byte // sealed
	record []byte // sealed; nil if there is none
}

// scanBlocks visits the blocks whose keys lie in [from, to], in order.
func (l *stored) scanBlocks(from, to uint64, visit func(block) bool) error {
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
			return true // it is removed, and its bodies can go at any moment
		} else if e != nil {
			b.record = e.record
		}
		return visit(b)
	})
}

// nextBlock returns the first block in [from, to] that was not purged.
func (l *stored) nextBlock(from, to uint64) (b block, found bool, err error) {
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

// segmentOf returns b as a segment that is not yet linked or counted, and that
// does not yet hold its runs.
func (l *stored) segmentOf(b block) (*segment, error) {
	value, err := commit.Unseal(l.key(b.last, b.kind), b.value)
	if err != nil {
		return nil, err
	}
	s := &segment{last: b.last, kind: b.kind, written: true, hasRecord: b.record != nil}
	load := func(body bodyRef) (*Run, error) { return l.group.store.bodies.load(l.area, body, b.kind) }
	switch b.kind {
	case kindBlock:
		s.entries, err = decodeBlock(value, &s.settled)
	case kindLarge:
		err = decodeLargeInto(value, s, load)
	default:
		err = decodeShared(value, s, load)
	}
	if err != nil {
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

func decodeLargeInto(value []byte, s *segment, load func(bodyRef) (*Run, error)) error {
	e, body, err := decodeLarge(value)
	if err != nil {
		return err
	}
	run, err := load(body)
	if err != nil {
		return err
	}
	e.Message = run.messages[0]
	s.entries, s.runs, s.shares = []Entry{e}, []*Run{run}, []share{{run: run, count: 1}}
	return nil
}

func (l *stored) applyRecord(b block, s *segment) error {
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
