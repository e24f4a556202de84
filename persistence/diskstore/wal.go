package diskstore

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"slices"

	"github.com/dgraph-io/badger/v4/y"

	"github.com/settmq/settmq/persistence"
)

// Badger cuts a write-ahead log at its first bad entry as it opens, without a word.
// So what a crash left of those logs is read here, and Badger is given a table.
//
// After the file's header, an entry of such a log or of a value log is two bytes of
// flags; the key's length, the value's length and an expiry as varints; the key with
// its timestamp; the value; and a checksum.

const (
	fileHeaderBytes     = 20
	maxEntryHeaderBytes = 2 + 3*binary.MaxVarintLen32
	timestampBytes      = 8
)

// entryHeader gives the sizes of an entry's parts.
type entryHeader struct{ headerBytes, keyBytes, valueBytes int }

func (h entryHeader) entryBytes() int { return h.headerBytes + h.keyBytes + h.valueBytes + crc32.Size }

func parseEntryHeader(b []byte) (h entryHeader, ok bool) {
	const metaBytes = 2
	var fields [3]uint64
	at := min(metaBytes, len(b))
	for i := range fields {
		value, n := binary.Uvarint(b[at:])
		if n <= 0 {
			return h, false
		}
		fields[i], at = value, at+n
	}
	keyBytes, valueBytes, expiry := fields[0], fields[1], fields[2]
	if expiry != 0 || valueBytes > persistence.MaxValueBytes ||
		keyBytes <= timestampBytes || keyBytes > maxPrefixBytes+persistence.MaxKeyBytes+timestampBytes {
		return h, false
	}
	return entryHeader{at, int(keyBytes), int(valueBytes)}, true
}

// valueEntryBytes is what a value takes in a value log.
func valueEntryBytes(keyBytes, valueBytes int) int64 {
	keyBytes += timestampBytes
	return 2 + uvarintBytes(keyBytes) + uvarintBytes(valueBytes) + 1 + int64(keyBytes+valueBytes) + crc32.Size
}

// parseEntry returns a size of 0 unless b starts with a sound entry.
func parseEntry(b []byte) (e entry, size int) {
	h, ok := parseEntryHeader(b)
	if !ok || h.entryBytes() > len(b) {
		return e, 0
	}
	end := h.entryBytes() - crc32.Size
	if crc32.Checksum(b[:end], castagnoli) != binary.BigEndian.Uint32(b[end:]) {
		return e, 0
	}
	valueAt := h.headerBytes + h.keyBytes
	return entry{b[h.headerBytes:valueAt], y.ValueStruct{Meta: b[0], Value: b[valueAt:end]}}, h.entryBytes()
}

// parseWAL returns the entries of the whole transactions that a write-ahead log
// starts with, and the sound entries that lie beyond those.
func parseWAL(data []byte) (whole, beyond []entry) {
	written, broken := len(trimZeros(data)), false
	for at := fileHeaderBytes; at < written; {
		e, size := parseEntry(data[at:])
		if size == 0 {
			at, broken = at+1, true
			continue
		}
		at += size
		flags := e.value.Meta
		if flags&endTransactionFlag == 0 {
			beyond = append(beyond, e)
		}
		// Format 1 also has entries outside any transaction.
		if !broken && flags&inTransactionFlag == 0 {
			whole, beyond = append(whole, beyond...), beyond[:0]
		}
	}
	return whole, beyond
}

// tableOf returns a table of the entries up to ts, or nil. Of two with the same
// key and timestamp, the later counts.
func tableOf(entries []entry, ts uint64) []byte {
	entries = slices.Clone(entries)
	slices.Reverse(entries)
	slices.SortStableFunc(entries, func(a, b entry) int { return y.CompareKeys(a.key, b.key) })
	var b tableBuilder
	for i := range entries {
		if entries[i].ts() <= ts {
			b.add(&entries[i])
		}
	}
	return b.finish()
}

var zeroBlock [logBlockBytes]byte

func trimZeros(b []byte) []byte {
	for bytes.HasSuffix(b, zeroBlock[:]) {
		b = b[:len(b)-len(zeroBlock)]
	}
	return bytes.TrimRight(b, "\x00")
}
