package diskstore

import (
	"bytes"
	"sort"
	"sync/atomic"
	"time"

	"github.com/dgraph-io/badger/v4"
	"github.com/dgraph-io/badger/v4/fb"
	"github.com/dgraph-io/badger/v4/y"
)

// Badger takes a block that fails its checksum for the end of its table, and tells
// nobody, so keys read as absent or as they once were. So each read
// is followed by a look at the blocks that it has rested on.

// indexTrust is how long a table's index is used before it is checked again. It is too
// large to check for each read.
const indexTrust = 100 * time.Millisecond

// checkedTable is a second mapping of a table that Badger has open.
type checkedTable struct {
	file           *tableFile
	name           string
	first, last    []byte // of its keys
	index          *fb.TableIndex
	encoded, sum   []byte       // of the index
	indexCheckedAt atomic.Int64 // in Unix nanoseconds
}

// mapTables adds the tables that are new. It needs writeMu.
func (d *Disk) mapTables(infos []badger.TableInfo) error {
	var tables []*checkedTable
	if known := d.checked.Load(); known != nil {
		tables = (*known)[:len(*known):len(*known)]
	}
	defer d.checked.Store(&tables)
	for _, info := range infos {
		if d.mapped[info.ID] {
			continue
		}
		file, err := mapTableUnchecked(d.dir.tablePath(info.ID))
		if err != nil {
			return err
		}
		t := &checkedTable{file: file, name: tableName(info.ID), first: bytes.Clone(y.ParseKey(info.Left)), last: bytes.Clone(y.ParseKey(info.Right))}
		rest, sum := cutTrailer(file.data)
		_, t.encoded = cutTrailer(rest)
		if t.sum = sum; !matches(t.encoded, t.sum) {
			file.close()
			return damaged("the index of table %s is unreadable", t.name)
		}
		t.index = fb.GetRootAsTableIndex(t.encoded, 0)
		tables, d.mapped[info.ID] = append(tables, t), true
	}
	return nil
}

// unmapTables needs writeMu and dbMu.
func (d *Disk) unmapTables() {
	if tables := d.checked.Swap(nil); tables != nil {
		for _, t := range *tables {
			t.file.close()
		}
	}
	clear(d.mapped)
}

// checkBlocks checks every block that may hold a Badger key in [from, to], and stops the
// store if one is damaged. It returns the first key of the nearest block beyond those, or
// nil if there is none. It runs inside reading.
func (d *Disk) checkBlocks(from, to []byte) (next []byte, _ error) {
	tables := d.checked.Load()
	if tables == nil {
		return nil, nil
	}
	for _, t := range *tables {
		beyond, err := t.check(from, to)
		if err != nil {
			return nil, d.fail(err)
		}
		if beyond != nil && (next == nil || bytes.Compare(beyond, next) < 0) {
			next = beyond
		}
	}
	return bytes.Clone(next), nil
}

func (t *checkedTable) check(from, to []byte) (beyond []byte, _ error) {
	if bytes.Compare(t.last, from) < 0 {
		return nil, nil
	}
	if bytes.Compare(t.first, to) > 0 {
		return t.first, nil
	}
	if now := time.Now().UnixNano(); time.Duration(now-t.indexCheckedAt.Load()).Abs() > indexTrust {
		if !matches(t.encoded, t.sum) {
			return nil, damaged("the index of table %s is unreadable", t.name)
		}
		t.indexCheckedAt.Store(now)
	}
	var at fb.BlockOffset
	firstKey := func(block int) []byte {
		t.index.Offsets(&at, block)
		return y.ParseKey(at.KeyBytes())
	}
	blocks := t.index.OffsetsLength()
	// The newest version of from may end the block before the first that begins with it.
	for i := max(0, sort.Search(blocks, func(i int) bool { return bytes.Compare(firstKey(i), from) >= 0 })-1); i < blocks; i++ {
		if key := firstKey(i); bytes.Compare(key, to) > 0 {
			return key, nil
		}
		if soundBlock(t.file.data[at.Offset():at.Offset()+at.Len()]) == nil {
			return nil, damaged("a block of table %s is unreadable", t.name)
		}
	}
	return nil, nil
}
