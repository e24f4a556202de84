package persistence

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/dgraph-io/badger/v4"
	"github.com/dgraph-io/badger/v4/fb"
	"github.com/dgraph-io/badger/v4/pb"
	"github.com/dgraph-io/badger/v4/table"
	"github.com/dgraph-io/badger/v4/y"
	"google.golang.org/protobuf/proto"
)

// Badger takes a table's damaged block for the table's end, or panics on it, in
// reads and compactions alike. So tables are checked here before it opens or
// compacts them.

const deleteMeta = 1 // the flag of a delete in Badger's files

// tableFile is a table whose index is sound. The file holds blocks, the index,
// its length, its checksum and that one's length. A block holds entries, their
// offsets, their count, a checksum and that one's length.
type tableFile struct {
	data  []byte
	index *fb.TableIndex
}

// readTable reads a table into buffer.
func readTable(path string, buffer *bytes.Buffer) (tableFile, error) {
	f, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return tableFile{}, fmt.Errorf("%w: table %s is missing", ErrDamaged, filepath.Base(path))
	}
	if err != nil {
		return tableFile{}, err
	}
	defer func() { _ = f.Close() }()
	buffer.Reset()
	if info, err := f.Stat(); err == nil {
		buffer.Grow(int(info.Size()) + bytes.MinRead)
	}
	if _, err := buffer.ReadFrom(f); err != nil {
		return tableFile{}, err
	}
	rest, checksum := cutTrailer(buffer.Bytes())
	_, index := cutTrailer(rest)
	if !matches(index, checksum) {
		return tableFile{}, fmt.Errorf("%w: the index of table %s is unreadable", ErrDamaged, filepath.Base(path))
	}
	return tableFile{buffer.Bytes(), fb.GetRootAsTableIndex(index, 0)}, nil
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

// block returns block i's first key, and its contents unless they are damaged.
func (t tableFile) block(i int) (firstKey, contents []byte) {
	var at fb.BlockOffset
	t.index.Offsets(&at, i)
	if end := int64(at.Offset()) + int64(at.Len()); end <= int64(len(t.data)) {
		if data, checksum := cutTrailer(t.data[at.Offset():end]); matches(data, checksum) {
			contents = data
		}
	}
	return at.KeyBytes(), contents
}

// holes returns the key ranges of the damaged blocks.
func (t tableFile) holes() (holes []hole) {
	blocks := t.index.OffsetsLength()
	for i := range blocks {
		first, contents := t.block(i)
		if contents != nil {
			continue
		}
		h := hole{From: bytes.Clone(y.ParseKey(first)), To: []byte(lastKey), Ts: t.index.MaxVersion() + 1}
		if i+1 < blocks {
			next, _ := t.block(i + 1)
			h.To = bytes.Clone(y.ParseKey(next))
		}
		holes = append(holes, h)
	}
	return holes
}

// addSoundEntries copies t to b. A damaged block leaves only a delete of its
// first key, so that the table is never empty.
func (t tableFile) addSoundEntries(b *table.Builder) {
	for i := range t.index.OffsetsLength() {
		first, contents := t.block(i)
		if contents == nil {
			b.Add(first, y.ValueStruct{Meta: deleteMeta}, 0)
			continue
		}
		count := int(binary.BigEndian.Uint32(contents[len(contents)-4:]))
		offsets := contents[len(contents)-4-4*count:]
		entries := contents[:len(contents)-len(offsets)]
		for j := range count {
			entry := entries
			if j+1 < count {
				entry = entry[:binary.NativeEndian.Uint32(offsets[4*j+4:])]
			}
			entry = entry[binary.NativeEndian.Uint32(offsets[4*j:]):]
			shared, own := binary.NativeEndian.Uint16(entry), int(binary.NativeEndian.Uint16(entry[2:]))
			var value y.ValueStruct
			value.Decode(entry[4+own:])
			b.Add(append(first[:shared:shared], entry[4:4+own]...), value, 0)
		}
	}
}

// checkTables runs before Badger opens. It rewrites each damaged table without
// its damaged blocks, which it adds to known, and returns the newest timestamp
// in any table.
func (d *Disk) checkTables(known *damage) (newestTs uint64, err error) {
	f, err := os.Open(d.dir.join(badger.ManifestFilename))
	if errors.Is(err, fs.ErrNotExist) {
		return 0, nil
	}
	if err != nil {
		return 0, err
	}
	defer func() { _ = f.Close() }()
	manifest, _, err := badger.ReplayManifestFile(f, formatVersion, d.badgerOptions())
	if err != nil {
		return 0, fmt.Errorf("%w: %s: %s", ErrDamaged, badger.ManifestFilename, logLine("%v", []any{err}))
	}
	var buffer bytes.Buffer
	for n := range manifest.Tables {
		t, err := readTable(d.dir.tablePath(n), &buffer)
		if errors.Is(err, ErrDamaged) && d.options.AcceptLoss {
			d.log.Error().Err(err).Msg("continuing without the table")
			if err := d.rewriteTable(n, func(b *table.Builder) {
				key := binary.BigEndian.AppendUint64([]byte{standInPrefix}, n)
				b.Add(y.KeyWithTs(key, 1), y.ValueStruct{Meta: deleteMeta}, 0)
			}); err != nil {
				return 0, err
			}
			continue
		}
		if err != nil {
			return 0, err
		}
		newestTs = max(newestTs, t.index.MaxVersion())
		if holes := t.holes(); len(holes) > 0 {
			known.Holes = append(known.Holes, holes...)
			if err := d.dir.writeDamage(*known); err != nil {
				return 0, err
			}
			if err := d.rewriteTable(n, t.addSoundEntries); err != nil {
				return 0, err
			}
		}
	}
	return newestTs, nil
}

// rewriteTable replaces table n, and keeps the old file under another name.
func (d *Disk) rewriteTable(n uint64, fill func(*table.Builder)) error {
	path, o := d.dir.tablePath(n), d.badgerOptions()
	if old, err := os.ReadFile(path); err == nil {
		if err := d.dir.replace(path+".damaged", old); err != nil {
			return err
		}
	}
	b := table.NewTableBuilder(table.Options{TableSize: tableBytes, BlockSize: o.BlockSize, BloomFalsePositive: o.BloomFalsePositive})
	defer b.Close()
	fill(b)
	return d.dir.replace(path, b.Finish())
}

// verifyTables checks tables that Badger has open.
func (d *Disk) verifyTables(tables []badger.TableInfo) error {
	var buffer bytes.Buffer
	for _, info := range tables {
		if err := d.halted(); err != nil {
			return err
		}
		path := d.dir.tablePath(info.ID)
		t, err := readTable(path, &buffer)
		if err != nil {
			return err
		}
		if len(t.holes()) > 0 {
			return fmt.Errorf("%w: table %s has a bad block, which the next start will set aside", ErrDamaged, filepath.Base(path))
		}
	}
	return nil
}
