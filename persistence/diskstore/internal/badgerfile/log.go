package badgerfile

import (
	"bytes"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"

	"github.com/dgraph-io/badger/v4/y"

	"github.com/settmq/settmq/persistence"
)

// Badger exports no reader of its write-ahead logs and value logs, and cuts either at
// its first bad entry as it opens, without a word.
//
// After the file's header, an entry of either is two bytes of flags; the key's length,
// the value's length and an expiry as varints; the key with its timestamp; the value;
// and a checksum.

// LogHeaderBytes start either kind of log. So many zeros are a sound header.
const LogHeaderBytes = 20

const (
	maxEntryHeaderBytes = 2 + 3*binary.MaxVarintLen32
	maxKeyBytes         = persistence.MaxKeyBytes + 16 + timestampBytes // with room for the store's prefix
)

// SoundLogHeader reports whether Badger accepts a log's header. That starts with the
// number of an encryption key, and there are none.
func SoundLogHeader(header [LogHeaderBytes]byte) bool { return binary.BigEndian.Uint64(header[:]) == 0 }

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
	if expiry != 0 || valueBytes > persistence.MaxValueBytes || keyBytes <= timestampBytes || keyBytes > maxKeyBytes {
		return h, false
	}
	return entryHeader{at, int(keyBytes), int(valueBytes)}, true
}

// ValueEntryBytes is what a value takes in a value log.
func ValueEntryBytes(keyBytes, valueBytes int) int64 {
	var b [binary.MaxVarintLen64]byte
	keyBytes += timestampBytes
	headerBytes := 2 + binary.PutUvarint(b[:], uint64(keyBytes)) + binary.PutUvarint(b[:], uint64(valueBytes)) + 1
	return int64(entryHeader{headerBytes, keyBytes, valueBytes}.entryBytes())
}

// parseEntry returns a size of 0 unless b starts with a sound entry.
func parseEntry(b []byte) (e Entry, size int) {
	h, ok := parseEntryHeader(b)
	if !ok || h.entryBytes() > len(b) {
		return e, 0
	}
	end := h.entryBytes() - crc32.Size
	if crc32.Checksum(b[:end], y.CastagnoliCrcTable) != binary.BigEndian.Uint32(b[end:]) {
		return e, 0
	}
	valueAt := h.headerBytes + h.keyBytes
	return Entry{b[h.headerBytes:valueAt], y.ValueStruct{Meta: b[0], Value: b[valueAt:end]}}, h.entryBytes()
}

// ParseWAL returns the entries of the whole transactions that a write-ahead log
// starts with, and the sound entries that lie beyond those.
func ParseWAL(data []byte) (whole, beyond []Entry) {
	written, broken := len(TrimZeros(data)), false
	for at := LogHeaderBytes; at < written; {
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

var zeros [4096]byte

// TrimZeros cuts off the part of a log that was never written, and any zeros before it.
func TrimZeros(b []byte) []byte {
	for bytes.HasSuffix(b, zeros[:]) {
		b = b[:len(b)-len(zeros)]
	}
	return bytes.TrimRight(b, "\x00")
}

// ValueLogKeys visits the keys of a value log, for as far as its lengths make sense.
// It checks no checksum, so the keys are only a hint.
func ValueLogKeys(f io.ReaderAt, visit func(key []byte) error) error {
	const usualKeyBytes = 128
	b := make([]byte, maxEntryHeaderBytes+maxKeyBytes)
	for at := int64(LogHeaderBytes); ; {
		n, err := f.ReadAt(b[:maxEntryHeaderBytes+usualKeyBytes], at)
		h, ok := parseEntryHeader(b[:min(n, maxEntryHeaderBytes)])
		end := h.headerBytes + h.keyBytes
		if ok && end > n {
			n, err = f.ReadAt(b[:end], at)
		}
		if err != nil && !errors.Is(err, io.EOF) {
			return err
		}
		if !ok || end > n {
			return nil
		}
		if err := visit(y.ParseKey(b[h.headerBytes:end])); err != nil {
			return err
		}
		at += int64(h.entryBytes())
	}
}
