package diskstore

import (
	"encoding/binary"

	"github.com/settmq/settmq/persistence"
)

// formatVersion is kept in the header of Badger's manifest, where it can be
// read without changing anything.
const formatVersion = 2

// The first byte of a key in Badger says what it is.
const (
	headKey          = "\x00"
	localPrefix      = 0x01
	replicatedPrefix = 0x02 // then the generation

	maxPrefixBytes = 1 + 4
)

func appendKey(b []byte, generation uint32, s persistence.Space, key []byte) []byte {
	if s == persistence.Local {
		return append(append(b, localPrefix), key...)
	}
	if s == persistence.Spare {
		generation ^= 1
	}
	return append(binary.BigEndian.AppendUint32(append(b, replicatedPrefix), generation), key...)
}

// head describes the last whole batch. Every transaction writes it, so it has
// one version for each timestamp, and its newest version says whether the
// newest transaction completed a batch.
type head struct {
	number     uint64 // of the last commit that Badger has
	ts         uint64 // of the batch's final transaction
	generation uint32
	valueLog   uint32 // the one being written; 0 in format 1
}

// hasLog is false until the store has been created or upgraded.
func (h head) hasLog() bool { return h.valueLog > 0 }

const (
	headBytes        = 8 + 8 + 4 + 4
	format1HeadBytes = 8 + 8 + 4 + 8
)

func (h head) encode() []byte {
	b := make([]byte, 0, headBytes)
	b = binary.BigEndian.AppendUint64(b, h.number)
	b = binary.BigEndian.AppendUint64(b, h.ts)
	b = binary.BigEndian.AppendUint32(b, h.generation)
	return binary.BigEndian.AppendUint32(b, h.valueLog)
}

func decodeHead(b []byte) (h head, ok bool) {
	if len(b) != format1HeadBytes && len(b) != headBytes {
		return h, false
	}
	h = head{number: binary.BigEndian.Uint64(b), ts: binary.BigEndian.Uint64(b[8:]), generation: binary.BigEndian.Uint32(b[16:])}
	if len(b) == headBytes {
		h.valueLog = binary.BigEndian.Uint32(b[20:])
	}
	return h, true
}
