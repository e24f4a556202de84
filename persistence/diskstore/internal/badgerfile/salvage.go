package badgerfile

import (
	"encoding/binary"

	"github.com/dgraph-io/badger/v4/fb"
	"github.com/dgraph-io/badger/v4/pb"
	"github.com/dgraph-io/badger/v4/y"
	"google.golang.org/protobuf/proto"
)

// Badger reads nothing of a table whose index or last block is damaged. This file runs
// only for a table in which Badger has found damage.
//
// A table holds blocks, the index, its length, its checksum and that one's length.
// A block holds entries, their offsets, their count, a checksum and its length.

// salvage finds the sound blocks of a damaged table, and says what the damage is.
func (t *Table) salvage() error {
	rest, checksum := cutTrailer(t.data)
	_, encoded := cutTrailer(rest)
	if !matches(encoded, checksum) {
		t.blocks = findBlocks(t.data)
		_ = t.Each(func(e *Entry) bool { // these blocks have been checked
			t.newestTs = max(t.newestTs, e.Ts())
			return true
		})
		return t.badIndex()
	}
	index := fb.GetRootAsTableIndex(encoded, 0)
	t.newestTs = index.MaxVersion()
	var at fb.BlockOffset
	for i := range index.OffsetsLength() {
		index.Offsets(&at, i)
		if end := int64(at.Offset()) + int64(at.Len()); end <= int64(len(t.data)) {
			if block := soundBlock(t.data[at.Offset():end]); block != nil {
				t.blocks = append(t.blocks, block)
			}
		}
	}
	return damaged("%d of the %d blocks of table %s are unreadable", index.OffsetsLength()-len(t.blocks), index.OffsetsLength(), t.name)
}

// cutTrailer splits off a field that is followed by its length. Both results
// are nil if there is no such field.
func cutTrailer(b []byte) (rest, field []byte) {
	end := len(b) - 4
	if end < 0 || int64(binary.BigEndian.Uint32(b[end:])) > int64(end) {
		return nil, nil
	}
	start := end - int(binary.BigEndian.Uint32(b[end:]))
	return b[:start], b[start:end]
}

func matches(data, checksum []byte) bool {
	var sum pb.Checksum
	return len(data) > 0 && proto.Unmarshal(checksum, &sum) == nil &&
		sum.Algo == pb.Checksum_CRC32C && y.VerifyChecksum(data, &sum) == nil
}

func soundBlock(b []byte) []byte {
	if block, checksum := cutTrailer(b); matches(block, checksum) {
		return block
	}
	return nil
}

// findBlocks does without the index: a block ends where a checksum of it does.
func findBlocks(data []byte) (blocks [][]byte) {
	const maxBlockBytes, sumTag, maxSumBytes = 64 << 10, 0x10, 6
	nextEnd := func(end int) int {
		for end++; end <= len(data); end++ {
			if _, sum := cutTrailer(data[:end]); len(sum) > 1 && len(sum) <= maxSumBytes && sum[0] == sumTag {
				break
			}
		}
		return end
	}
	for start := 0; start < len(data); {
		next := nextEnd(start)
		for end := next; end <= min(len(data), start+maxBlockBytes); end = nextEnd(end) {
			if block := soundBlock(data[start:end]); block != nil {
				blocks, next = append(blocks, block), end
				break
			}
		}
		start = next
	}
	return blocks
}

// walkBlock sets e to each entry of a block. An entry holds how much of the
// block's first key it shares, how much follows, that, and the value.
func (e *Entry) walkBlock(block []byte, yield func(*Entry) bool) bool {
	const headerBytes, minValueBytes = 4, 3
	end := int64(len(block)) - 4
	if end < 0 || 4*int64(binary.BigEndian.Uint32(block[end:])) > end {
		return true
	}
	offsets := block[end-4*int64(binary.BigEndian.Uint32(block[end:])) : end]
	entries := block[:int(end)-len(offsets)]
	var first []byte
	for ; len(offsets) > 0; offsets = offsets[4:] {
		from, to := int64(binary.NativeEndian.Uint32(offsets)), int64(len(entries))
		if len(offsets) > 4 {
			to = min(to, int64(binary.NativeEndian.Uint32(offsets[4:])))
		}
		if from+headerBytes > to {
			break
		}
		b := entries[from:to]
		shared, own := int(binary.NativeEndian.Uint16(b)), int(binary.NativeEndian.Uint16(b[2:]))
		b = b[headerBytes:]
		// Nothing here expires, so a value is two bytes of flags, a zero, and the rest.
		if shared > len(first) || shared+own <= timestampBytes || own+minValueBytes > len(b) {
			break
		}
		if first == nil {
			first = b[:own]
		}
		e.key = append(append(e.key[:0], first[:shared]...), b[:own]...)
		e.value = y.ValueStruct{Meta: b[own], Value: b[own+minValueBytes:]}
		if !yield(e) {
			return false
		}
	}
	return true
}
