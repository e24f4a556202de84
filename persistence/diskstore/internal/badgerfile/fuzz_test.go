package badgerfile

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"math"
	"testing"

	"github.com/dgraph-io/badger/v4/y"
)

func entry(key []byte, ts uint64) Entry {
	return Entry{y.KeyWithTs(key, ts), y.ValueStruct{Value: []byte("value")}}
}

func expectSound(t *testing.T, data []byte) {
	t.Helper()
	if table := (&Table{data: data}); data != nil {
		table.check()
		check(t, table.Damage())
	}
}

func FuzzTable(f *testing.F) {
	f.Add(TableOf([]Entry{entry(key(1), 1), entry(key(2), 1)}, 1))
	f.Add(make([]byte, 64))
	f.Fuzz(func(t *testing.T, data []byte) {
		checked := &Table{data: data}
		checked.check() // with damage or without, what is left must be sound
		// Also as one block, since a checksum is rarely hit.
		for _, table := range []*Table{checked, {blocks: [][]byte{data}}} {
			salvaged, err := table.Filtered(func(e *Entry) bool { return describe(e) != "" })
			check(t, err)
			expectSound(t, salvaged)
		}
	})
}

const sampleLogEntry = "\x00\x00\x09\x01\x00k12345678v"

func FuzzWriteAheadLog(f *testing.F) {
	f.Add([]byte(sampleLogEntry))
	f.Fuzz(func(t *testing.T, data []byte) {
		log := append(make([]byte, LogHeaderBytes), data...)
		whole, beyond := ParseWAL(binary.BigEndian.AppendUint32(log, crc32.Checksum(data, y.CastagnoliCrcTable)))
		expectSound(t, TableOf(append(whole, beyond...), math.MaxUint64))
	})
}

func FuzzValueLog(f *testing.F) {
	f.Add(append(make([]byte, LogHeaderBytes), sampleLogEntry+"sum."+sampleLogEntry...))
	f.Fuzz(func(t *testing.T, data []byte) {
		check(t, ValueLogKeys(bytes.NewReader(data), func(key []byte) error {
			if len(key) == 0 || !bytes.Contains(data, key) {
				t.Fatalf("key %q is not in the file", key)
			}
			return nil
		}))
	})
}

func FuzzManifestVersion(f *testing.F) {
	f.Add([]byte("Bdgr\x00\x02\x00\x08"))
	f.Fuzz(func(t *testing.T, data []byte) {
		version := ManifestVersion(bytes.NewReader(data))
		written, err := Manifest(version, nil)
		if err != nil || version != 0 && !bytes.HasPrefix(data, written[:6]) {
			t.Fatalf("%x is read as version %d: %v", data, version, err)
		}
	})
}
