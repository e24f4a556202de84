package blocklog

import (
	"encoding/binary"
	"fmt"
	"maps"
	"slices"

	"github.com/settmq/settmq/internal/clock"
	"github.com/settmq/settmq/internal/commit"
	"github.com/settmq/settmq/internal/message"
	"github.com/settmq/settmq/persistence"
)

// This file is the stored form of a log; docs/storage.md describes it.

// keyKind is the last byte of a log's key. A record sorts just before its
// block, so one seek finds both and need not look further.
type keyKind byte

const (
	kindRecord keyKind = iota // which messages of the block are settled
	kindBlock                 // packed messages
	kindLarge                 // one message, by reference to a body
	kindShared                // packed messages, and references to runs
)

// refers reports whether a block of this kind holds references to bodies.
func (k keyKind) refers() bool { return k == kindLarge || k == kindShared }

// key names a block by its last sequence number, so that a forward seek to any
// number finds the block that holds it.
func (l *stored) key(last uint64, kind keyKind) []byte {
	key := append(make([]byte, 0, len(l.prefix)+9), l.prefix...)
	return append(binary.BigEndian.AppendUint64(key, last), byte(kind))
}

func splitKey(key []byte) (last uint64, kind keyKind) {
	return binary.BigEndian.Uint64(key[len(key)-9:]), keyKind(key[len(key)-1])
}

// reader reads varints and bytes. After the first failure it returns zeros.
type reader struct {
	rest []byte
	bad  bool
}

func (r *reader) uint() uint64 {
	v, n := binary.Uvarint(r.rest)
	if n <= 0 {
		r.rest, r.bad = nil, true
		return 0
	}
	r.rest = r.rest[n:]
	return v
}

func (r *reader) int() int64 {
	v := r.uint()
	return int64(v>>1) ^ -int64(v&1)
}

func (r *reader) bytes(n uint64) []byte {
	if n > uint64(len(r.rest)) {
		r.rest, r.bad = nil, true
		return nil
	}
	b := r.rest[:n:n]
	r.rest = r.rest[n:]
	return b
}

func (r *reader) end(what string) error {
	if r.bad || len(r.rest) > 0 {
		return fmt.Errorf("%w: malformed %s", persistence.ErrDamaged, what)
	}
	return nil
}

func appendStamps(dst []byte, e, prev *Entry) []byte {
	dst = binary.AppendUvarint(dst, e.Seq-prev.Seq)
	dst = binary.AppendVarint(dst, int64(e.Enqueued-prev.Enqueued))
	return binary.AppendVarint(dst, int64(e.Expires-prev.Expires))
}

func (r *reader) stamps(e, prev *Entry) {
	e.Seq = prev.Seq + r.uint()
	e.Enqueued = prev.Enqueued + clock.Time(r.int())
	e.Expires = prev.Expires + clock.Time(r.int())
}

// appendBlock packs entries. A settled one leaves a single zero, so that
// positions mean the same in memory and on disk.
func appendBlock(dst []byte, entries []Entry, settled *bitmap) []byte {
	dst = binary.AppendUvarint(dst, uint64(len(entries)))
	prev := new(Entry)
	for i := range entries {
		if settled.has(i) {
			dst = append(dst, 0)
			continue
		}
		e := &entries[i]
		dst = binary.AppendUvarint(dst, uint64(e.Message.Size()))
		dst = append(appendStamps(dst, e, prev), e.Message.Bytes()...)
		prev = e
	}
	return dst
}

// decodeBlock returns entries whose messages alias value.
func decodeBlock(value []byte, absent *bitmap) ([]Entry, error) {
	r := reader{rest: value}
	n := r.uint()
	r.bad = r.bad || n == 0 || n > maxPositions
	if r.bad {
		return nil, r.end("block")
	}
	entries := make([]Entry, n)
	prev := new(Entry)
	for i := range entries {
		size := r.uint()
		if size == 0 {
			absent.set(i)
			continue
		}
		e := &entries[i]
		r.stamps(e, prev)
		var err error
		e.Message, err = message.FromBytes(r.bytes(size))
		r.bad = r.bad || err != nil || e.Seq <= prev.Seq
		prev = e
	}
	return entries, r.end("block")
}

func appendLarge(dst []byte, e *Entry, b bodyRef) []byte {
	return appendBodyRef(appendStamps(dst, e, new(Entry)), b)
}

func decodeLarge(value []byte) (e Entry, b bodyRef, err error) {
	r := reader{rest: value}
	r.stamps(&e, new(Entry))
	b = r.bodyRef()
	r.bad = r.bad || e.Seq == 0
	return e, b, r.end("reference to a large message")
}

func recordBytes(s *segment) int { return maxPositions/8 + 8*len(s.returns) + commit.SealBytes }

// appendRecord packs which positions are settled, then the counts of returns.
func appendRecord(dst []byte, s *segment) []byte {
	for _, word := range s.settled[:(s.positions+63)/64] {
		dst = binary.LittleEndian.AppendUint64(dst, word)
	}
	if len(s.returns) == 0 {
		return dst
	}
	for _, position := range slices.Sorted(maps.Keys(s.returns)) {
		dst = binary.AppendUvarint(dst, uint64(position))
		dst = binary.AppendUvarint(dst, uint64(s.returns[position]))
	}
	return dst
}

func decodeRecord(value []byte, s *segment) error {
	r := reader{rest: value}
	words := r.bytes(uint64((s.positions + 63) / 64 * 8))
	for i := range len(words) / 8 {
		s.settled[i] |= binary.LittleEndian.Uint64(words[8*i:])
	}
	for len(r.rest) > 0 {
		s.setReturns(int(r.uint()%maxPositions), uint32(r.uint()))
	}
	return r.end("ack record")
}

// state is all that a start needs to know about a durable log.
type state struct {
	first, last uint64 // no live message lies outside; numbers up to last are used
	takenTo     uint64
	live        uint64
	liveBytes   uint64
	expiring    bool
}

const stateBytes = 6*binary.MaxVarintLen64 + commit.SealBytes

func stateKey(group uint64, class uint16) []byte {
	return binary.BigEndian.AppendUint16(commit.KindLog.Key(group), class)
}

func (l *Log) state() state {
	s := state{
		first: l.lastSeq + 1, last: l.lastSeq, takenTo: l.takenTo,
		live: uint64(l.live), liveBytes: uint64(l.liveBytes), expiring: l.Expiring(),
	}
	if l.front != nil {
		s.first = l.front.first
	}
	return s
}

func (s state) append(dst []byte) []byte {
	var flags uint64
	if s.expiring {
		flags = 1
	}
	for _, v := range []uint64{s.first, s.last, s.takenTo, s.live, s.liveBytes, flags} {
		dst = binary.AppendUvarint(dst, v)
	}
	return dst
}

func decodeState(value []byte) (state, error) {
	r := reader{rest: value}
	s := state{first: r.uint(), last: r.uint(), takenTo: r.uint(), live: r.uint(), liveBytes: r.uint(), expiring: r.uint()&1 != 0}
	return s, r.end("log state")
}
