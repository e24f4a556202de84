package diskstore

import (
	"encoding/binary"
	"errors"
	"io/fs"
	"iter"
	"os"
	"path/filepath"

	"github.com/dgraph-io/badger/v4"
	"github.com/dgraph-io/badger/v4/fb"
	"github.com/dgraph-io/badger/v4/pb"
	"github.com/dgraph-io/badger/v4/table"
	"github.com/dgraph-io/badger/v4/y"
	"github.com/dgraph-io/ristretto/v2/z"
	"google.golang.org/protobuf/proto"
)

// Badger takes a table's damaged block for the table's end, or panics on it. So
// tables are read here to check them, to salvage them and to merge them.
//
// A table holds blocks, the index, its length, its checksum and that one's length.
// A block holds entries, their offsets, their count, a checksum and its length.

// entry is one version of a Badger key.
type entry struct {
	key   []byte // with the timestamp
	value y.ValueStruct
}

// Flags of an entry in Badger's files.
const (
	deleteFlag         = 1 << 0
	inTransactionFlag  = 1 << 6
	endTransactionFlag = 1 << 7
)

func (e *entry) ts() uint64    { return y.ParseTs(e.key) }
func (e *entry) deletes() bool { return e.value.Meta&deleteFlag != 0 }
func (e *entry) isHead() bool  { return string(y.ParseKey(e.key)) == headKey }

// tableFile is a mapped table.
type tableFile struct {
	data     []byte
	blocks   [][]byte // the sound ones, without their checksums
	newestTs uint64
}

// mapTable checks a table. With an error that wraps ErrDamaged it still returns
// what is sound. The caller closes the table in any case.
func mapTable(path string) (*tableFile, error) {
	t, err := mapTableUnchecked(path)
	if err != nil {
		return t, err
	}
	return t, t.parse(filepath.Base(path))
}

func mapTableUnchecked(path string) (*tableFile, error) {
	t, name := new(tableFile), filepath.Base(path)
	f, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return t, damaged("table %s is missing", name)
	}
	if err != nil {
		return t, err
	}
	defer func() { _ = f.Close() }()
	info, err := f.Stat()
	if err == nil && info.Size() > 0 {
		t.data, err = z.Mmap(f, false, info.Size())
	}
	return t, err
}

func (t *tableFile) parse(name string) error {
	rest, checksum := cutTrailer(t.data)
	_, encoded := cutTrailer(rest)
	if !matches(encoded, checksum) {
		t.blocks = findBlocks(t.data)
		for e := range t.entries() {
			t.newestTs = max(t.newestTs, e.ts())
		}
		return damaged("the index of table %s is unreadable", name)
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
	if bad := index.OffsetsLength() - len(t.blocks); bad > 0 {
		return damaged("%d of the %d blocks of table %s are unreadable", bad, index.OffsetsLength(), name)
	}
	return nil
}

func (t *tableFile) close() {
	if t.data != nil {
		_ = z.Munmap(t.data) // it fails only for what is not mapped
		t.data, t.blocks = nil, nil
	}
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

// entries yields the entries in order, each valid until the next.
func (t *tableFile) entries() iter.Seq[*entry] {
	return func(yield func(*entry) bool) {
		var e entry
		for _, block := range t.blocks {
			if !e.walkBlock(block, yield) {
				return
			}
		}
	}
}

// walkBlock sets e to each entry of a block. An entry holds how much of the
// block's first key it shares, how much follows, that, and the value.
func (e *entry) walkBlock(block []byte, yield func(*entry) bool) bool {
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

// tableBuilder gathers one table in memory.
type tableBuilder struct {
	builder *table.Builder
	last    []byte
	bytes   int64 // about
}

// add passes over an entry that is out of order, which only damage can cause.
func (b *tableBuilder) add(e *entry) {
	if b.builder == nil {
		o := badger.DefaultOptions("")
		b.builder = table.NewTableBuilder(table.Options{TableSize: tableBytes / 4, BlockSize: o.BlockSize, BloomFalsePositive: o.BloomFalsePositive})
	} else if y.CompareKeys(e.key, b.last) <= 0 {
		return
	}
	b.builder.Add(e.key, e.value, 0)
	b.last = append(b.last[:0], e.key...)
	b.bytes += int64(len(e.key)+len(e.value.Value)) + tableEntryBytes
}

// finish returns the table's file, or nil if it has no entries, and starts afresh.
func (b *tableBuilder) finish() []byte {
	if b.builder == nil {
		return nil
	}
	data := b.builder.Finish()
	b.builder.Close()
	*b = tableBuilder{}
	return data
}

// tableEntryBytes is about what a table adds to a key and its value.
const tableEntryBytes = 16

// filtered returns a table of the entries that keep accepts, or nil.
func filtered(entries iter.Seq[*entry], keep func(*entry) bool) []byte {
	var b tableBuilder
	for e := range entries {
		if keep(e) {
			b.add(e)
		}
	}
	return b.finish()
}
