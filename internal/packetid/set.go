// Package packetid holds sets of MQTT's packet identifiers.
package packetid

import (
	"cmp"
	"encoding/binary"
	"errors"
	"iter"
	"math/bits"
	"slices"
)

// Set is a bitmap of which only the words in use are kept. Identifiers in flight lie close
// together, so that is a few bytes, and never more than 16 KiB. The zero Set is empty.
type Set struct {
	words []word
	n     int
}

type word struct {
	index uint16
	bits  uint64
}

// storedWordBytes is the size of a word's index and bits.
const storedWordBytes = 10

func (s *Set) find(id uint16) (int, bool) {
	return slices.BinarySearchFunc(s.words, id/64, func(w word, index uint16) int { return cmp.Compare(w.index, index) })
}

// Len returns how many identifiers the set has.
func (s *Set) Len() int { return s.n }

// Has reports whether id is in the set.
func (s *Set) Has(id uint16) bool {
	i, found := s.find(id)
	return found && s.words[i].bits&(1<<(id%64)) != 0
}

// Add adds id, unless it is there.
func (s *Set) Add(id uint16) {
	i, found := s.find(id)
	if !found {
		s.words = slices.Insert(s.words, i, word{index: id / 64})
	}
	if w, bit := &s.words[i], uint64(1)<<(id%64); w.bits&bit == 0 {
		w.bits |= bit
		s.n++
	}
}

// Remove removes id, and reports whether it was there.
func (s *Set) Remove(id uint16) bool {
	i, found := s.find(id)
	bit := uint64(1) << (id % 64)
	if !found || s.words[i].bits&bit == 0 {
		return false
	}
	s.words[i].bits &^= bit
	s.n--
	if s.words[i].bits == 0 {
		s.words = slices.Delete(s.words, i, i+1)
	}
	return true
}

// All returns the identifiers in rising order.
func (s *Set) All() iter.Seq[uint16] {
	return func(yield func(uint16) bool) {
		for _, w := range s.words {
			for rest := w.bits; rest != 0; rest &= rest - 1 {
				if !yield(w.index*64 + uint16(bits.TrailingZeros64(rest))) {
					return
				}
			}
		}
	}
}

// Bytes returns the stored form: for each word, its index in 2 bytes and its bits in 8.
func (s *Set) Bytes() []byte {
	b := make([]byte, 0, storedWordBytes*len(s.words))
	for _, w := range s.words {
		b = binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint16(b, w.index), w.bits)
	}
	return b
}

// FromBytes returns the set that Bytes gave b for.
func FromBytes(b []byte) (s Set, err error) {
	for ; len(b) >= storedWordBytes; b = b[storedWordBytes:] {
		w := word{binary.BigEndian.Uint16(b), binary.BigEndian.Uint64(b[2:])}
		if w.index >= 1<<16/64 || (len(s.words) > 0 && w.index <= s.words[len(s.words)-1].index) {
			break
		}
		s.words, s.n = append(s.words, w), s.n+bits.OnesCount64(w.bits)
	}
	if len(b) > 0 {
		return Set{}, errors.New("malformed set of packet identifiers")
	}
	return s, nil
}
