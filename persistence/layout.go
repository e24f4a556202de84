package persistence

import (
	"encoding/binary"
	"fmt"

	"github.com/dgraph-io/badger/v4"
)

// formatVersion is kept in the header of Badger's manifest, where it can be
// read without changing anything.
const formatVersion = 2

// The first byte of a key in Badger says what it is.
const (
	headKey          = "\x00"
	localPrefix      = 0x01
	replicatedPrefix = 0x02 // then the generation
	paddingPrefix    = 0xfe // only ever deleted
	standInPrefix    = 0xff // then the number of the table that was lost; only ever deleted

	maxPrefixBytes = 1 + 4
)

func appendKey(b []byte, generation uint32, s Space, key []byte) []byte {
	if s == Local {
		return append(append(b, localPrefix), key...)
	}
	if s == Spare {
		generation ^= 1
	}
	return append(binary.BigEndian.AppendUint32(append(b, replicatedPrefix), generation), key...)
}

// head describes the last whole commit. Every transaction writes it, so it has
// one version for each timestamp, and its newest version says whether the
// newest transaction completed a commit.
type head struct {
	number       uint64
	ts           uint64 // of the commit's final transaction
	generation   uint32
	garbageBytes int64 // estimated, so that the next run reclaims what this one leaves
}

const headBytes = 8 + 8 + 4 + 8

func (h head) encode() []byte {
	b := make([]byte, 0, headBytes)
	b = binary.BigEndian.AppendUint64(b, h.number)
	b = binary.BigEndian.AppendUint64(b, h.ts)
	b = binary.BigEndian.AppendUint32(b, h.generation)
	return binary.BigEndian.AppendUint64(b, uint64(h.garbageBytes))
}

func decodeHead(item *badger.Item) (head, error) {
	b, err := item.ValueCopy(nil)
	if err != nil || len(b) != headBytes {
		return head{}, fmt.Errorf("%w: the record of the last commit is unreadable", ErrDamaged)
	}
	return head{
		number:       binary.BigEndian.Uint64(b),
		ts:           binary.BigEndian.Uint64(b[8:]),
		generation:   binary.BigEndian.Uint32(b[16:]),
		garbageBytes: int64(binary.BigEndian.Uint64(b[20:])),
	}, nil
}
