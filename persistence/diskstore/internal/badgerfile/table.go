package badgerfile

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/dgraph-io/badger/v4/options"
	"github.com/dgraph-io/badger/v4/table"
	"github.com/dgraph-io/badger/v4/y"
	"github.com/dgraph-io/ristretto/v2/z"
)

// TableName returns the name of table n's file.
func TableName(n uint64) string { return table.IDToFilename(n) }

// Table is a mapped table. A disk that fails to read it causes a memory fault, which
// is left to the caller; see debug.SetPanicOnFault.
type Table struct {
	name     string
	data     []byte
	newestTs uint64
	damage   error

	reader *table.Table // nil if the table is damaged
	blocks [][]byte     // the sound ones of a damaged table, without their checksums

	index []byte // the end of the file, from about where the index starts
	root  []byte // a copy of how that starts
}

// OpenTable opens a table as Badger does, which checks the index and the last block.
func OpenTable(path string) (*Table, error) {
	t, err := mapTable(path)
	if err != nil {
		return nil, err
	}
	if err := t.open(); err != nil {
		t.Close()
		return nil, err
	}
	return t, nil
}

// CheckTable opens a table whatever its state, and checks every block. A table that is
// damaged or missing says so in its Damage, and has the entries that are still sound.
func CheckTable(path string) (*Table, error) {
	t, err := mapTable(path)
	if _, missing := errors.AsType[Damage](err); missing {
		return &Table{damage: err}, nil
	}
	if err == nil {
		t.check()
	}
	return t, err
}

func mapTable(path string) (*Table, error) {
	t := &Table{name: filepath.Base(path)}
	f, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, damaged("table %s is missing", t.name)
	}
	if err != nil {
		return nil, err
	}
	defer func() { _ = f.Close() }()
	info, err := f.Stat()
	if err == nil && info.Size() > 0 {
		t.data, err = z.Mmap(f, false, info.Size())
	}
	if err != nil {
		return nil, err
	}
	return t, nil
}

func (t *Table) open() (err error) {
	opened := survives(func() {
		t.reader, err = table.OpenInMemoryTable(t.data, 0, &table.Options{ChkMode: options.OnBlockRead})
	})
	if !opened || err != nil {
		return damaged("table %s is unreadable", t.name)
	}
	const rootBytes, maxTrailerBytes = 96, 16 // with room to spare
	t.index = t.data[max(0, len(t.data)-t.reader.IndexSize()-maxTrailerBytes):]
	t.root, t.newestTs = bytes.Clone(t.index[:min(rootBytes, len(t.index))]), t.reader.MaxVersion()
	return nil
}

// rootIsSound comes before each use of the table by Badger, which goes on reading the index
// from its mapping, and exits the process if the root has lost the list of blocks.
func (t *Table) rootIsSound() bool { return bytes.HasPrefix(t.index, t.root) }

func (t *Table) check() {
	err := t.open()
	if err != nil || !survives(func() { err = t.reader.VerifyChecksum() }) || err != nil {
		t.reader = nil
		t.damage = t.salvage()
	}
}

// Damage returns what CheckTable has found wrong, or nil.
func (t *Table) Damage() error { return t.damage }

// survives reports whether a call into Badger returns. Badger trusts the lengths in a
// table before it checks them, so damage may show as a panic.
func survives(call func()) (returned bool) {
	defer func() {
		cause := recover()
		if _, fault := cause.(interface{ Addr() uintptr }); fault {
			panic(cause)
		}
	}()
	call()
	return true
}

// Close unmaps the table.
func (t *Table) Close() {
	if t.data != nil {
		_ = z.Munmap(t.data) // it fails only for what is not mapped
		*t = Table{}
	}
}

// Bytes returns the size of the file.
func (t *Table) Bytes() int { return len(t.data) }

// NewestTs returns the highest timestamp that the table is known to have held.
func (t *Table) NewestTs() uint64 { return t.newestTs }

// Each visits the entries in order, each valid until the next, until visit returns false.
// It fails at a block that has gone bad since the table was checked, if it was.
func (t *Table) Each(visit func(*Entry) bool) error {
	var e Entry
	if t.reader == nil {
		for _, block := range t.blocks {
			if !e.walkBlock(block, visit) {
				break
			}
		}
		return nil
	}
	it := t.reader.NewIterator(0)
	defer func() { _ = it.Close() }()
	// Badger takes a bad block for the end of the table, and only the count tells.
	move := it.Rewind
	for left, next := t.reader.KeyCount(), it.Next; left > 0; left, move = left-1, next {
		if !t.rootIsSound() {
			return t.badIndex()
		}
		if !survives(move) || !it.Valid() {
			return t.badBlock()
		}
		e = Entry{it.Key(), it.Value()}
		if !visit(&e) {
			break
		}
	}
	return nil
}

func (t *Table) badIndex() error { return damaged("the index of table %s is unreadable", t.name) }
func (t *Table) badBlock() error { return damaged("a block of table %s is unreadable", t.name) }

func (t *Table) firstKey() []byte { return y.ParseKey(t.reader.Smallest()) }
func (t *Table) lastKey() []byte  { return y.ParseKey(t.reader.Biggest()) }

// Filtered returns the file of a table with the entries that keep accepts, or nil if
// there are none.
func (t *Table) Filtered(keep func(*Entry) bool) ([]byte, error) {
	var b Builder
	err := t.Each(func(e *Entry) bool {
		if keep(e) {
			b.Add(e)
		}
		return true
	})
	return b.Finish(), err
}
