package badgerfile

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/dgraph-io/badger/v4"
	"github.com/dgraph-io/badger/v4/options"
)

// These tests have Badger write each kind of file, so one that fails after an upgrade of
// Badger names the format that has changed.

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func readFile(t testing.TB, path ...string) []byte {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(path...))
	check(t, err)
	return data
}

const (
	version          = 7
	inlineBelowBytes = 256
)

func openBadger(t testing.TB, dir string) *badger.DB {
	t.Helper()
	db, err := badger.OpenManaged(badger.DefaultOptions(dir).WithLogger(nil).WithExternalMagic(version).
		WithCompression(options.None).WithBlockCacheSize(0).WithChecksumVerificationMode(options.OnBlockRead).WithNumCompactors(0).
		WithMemTableSize(1 << 20).WithValueLogFileSize(1 << 20).WithValueThreshold(inlineBelowBytes))
	check(t, err)
	t.Cleanup(func() { check(t, db.Close()) })
	return db
}

func key(i int) []byte { return fmt.Appendf(nil, "key%04d", i) }

// write commits the keys [from, to) at ts, and returns what describe should say of them.
// Some are deletes, and some have values that go to value log n.
func write(t testing.TB, db *badger.DB, from, to int, ts, n uint64) (want []string) {
	t.Helper()
	txn := db.NewTransactionAt(ts, true)
	for i := from; i < to; i++ {
		what := fmt.Sprintf("%060d", i)
		switch i % 10 {
		case 3:
			check(t, txn.Delete(key(i)))
			what = "deleted"
		case 7:
			check(t, txn.Set(key(i), bytes.Repeat([]byte{1}, longBytes(i))))
			what = fmt.Sprint("in value log ", n)
		default:
			check(t, txn.Set(key(i), []byte(what)))
		}
		want = append(want, fmt.Sprintf("%s at %d: %s", key(i), ts, what))
	}
	check(t, txn.CommitAt(ts, nil))
	return want
}

func longBytes(i int) int { return inlineBelowBytes + 80*i }

func describe(e *Entry) string {
	what := string(e.Value())
	if n, long := e.ValueLog(); long {
		what = fmt.Sprint("in value log ", n)
	} else if e.Deletes() {
		what = "deleted"
	}
	return fmt.Sprintf("%s at %d: %s", e.Key(), e.Ts(), what)
}

func describeAll(entries []Entry) (got []string) {
	for i := range entries {
		got = append(got, describe(&entries[i]))
	}
	slices.Sort(got)
	return got
}

func entriesOf(t testing.TB, table *Table) (got []string) {
	t.Helper()
	check(t, table.Each(func(e *Entry) bool {
		got = append(got, describe(e))
		return true
	}))
	return got
}

func expectFormat(t testing.TB, format string, got, want []string) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Fatalf("Badger has changed the format of %s: %d entries were read, want %d\ngot  %q\nwant %q", format, len(got), len(want), got[:min(8, len(got))], want[:min(8, len(want))])
	}
}

// flushed returns a directory whose table 1 has so many keys.
func flushed(t testing.TB, keys int) (dir string, want []string) {
	dir = t.TempDir()
	db := openBadger(t, dir)
	want = write(t, db, 0, keys, 5, 1)
	check(t, db.Close())
	return dir, want
}

func TestFormatOfATable(t *testing.T) {
	dir, want := flushed(t, 300)
	table, err := CheckTable(filepath.Join(dir, TableName(1)))
	check(t, err)
	defer table.Close()
	check(t, table.Damage())
	expectFormat(t, "flags or value pointers", entriesOf(t, table), want)

	indexed := &Table{data: table.data}
	_ = indexed.salvage() // it is for a damaged table, and so always fails
	expectFormat(t, "a table's index or blocks", entriesOf(t, indexed), want)
	expectFormat(t, "a block's checksum", entriesOf(t, &Table{blocks: findBlocks(table.data)}), want)
	if len(indexed.blocks) < 3 || indexed.NewestTs() != 5 || table.NewestTs() != 5 {
		t.Fatalf("%d blocks, up to timestamp %d or %d", len(indexed.blocks), indexed.NewestTs(), table.NewestTs())
	}
}

func TestFormatOfAWriteAheadLog(t *testing.T) {
	dir := t.TempDir()
	db := openBadger(t, dir)
	first, second := write(t, db, 0, 20, 1, 1), write(t, db, 20, 40, 2, 1)
	data := TrimZeros(readFile(t, dir, "00001.mem"))
	whole, beyond := ParseWAL(append(data, 0, 0, 0, 0))
	expectFormat(t, "a write-ahead log", describeAll(slices.Concat(whole, beyond)), slices.Concat(first, second))
	expectFormat(t, "a transaction's end", describeAll(beyond), nil)

	whole, beyond = ParseWAL(data[:len(data)-1])
	expectFormat(t, "a transaction", describeAll(whole), first)
	expectFormat(t, "an unfinished transaction", describeAll(beyond), second)
}

func TestFormatOfAValueLog(t *testing.T) {
	dir, _ := flushed(t, 300)
	data := readFile(t, dir, "000001.vlog")
	var got, want []string
	check(t, ValueLogKeys(bytes.NewReader(data), func(key []byte) error {
		got = append(got, string(key))
		return nil
	}))
	size := int64(LogHeaderBytes)
	for i := 7; i < 300; i += 10 {
		want, size = append(want, string(key(i))), size+ValueEntryBytes(len(key(i)), longBytes(i))
	}
	slices.Sort(got)
	expectFormat(t, "a value log", got, want)
	if size != int64(len(data)) || !SoundLogHeader([LogHeaderBytes]byte(data)) {
		t.Fatalf("Badger has changed the format of a value log: it has %d bytes, want %d, and starts with %x", len(data), size, data[:LogHeaderBytes])
	}

	clear(data[:LogHeaderBytes])
	check(t, os.WriteFile(filepath.Join(dir, "000001.vlog"), data, 0o600))
	if value, err := get(openBadger(t, dir), key(7)); err != nil || len(value) != longBytes(7) {
		t.Fatalf("Badger no longer reads a value log whose header is zeros: %d bytes, %v", len(value), err)
	}
}

func get(db *badger.DB, key []byte) ([]byte, error) {
	txn := db.NewTransactionAt(math.MaxUint64, false)
	defer txn.Discard()
	item, err := txn.Get(key)
	if err != nil {
		return nil, err
	}
	return item.ValueCopy(nil)
}

func TestFormatOfTheManifest(t *testing.T) {
	dir := t.TempDir()
	check(t, openBadger(t, dir).Close())
	theirs := readFile(t, dir, badger.ManifestFilename)
	ours, err := Manifest(version, nil)
	if err != nil || !bytes.Equal(ours, theirs) || ManifestVersion(bytes.NewReader(theirs)) != version {
		t.Fatalf("Badger has changed the format of the manifest: an empty one is %x, want %x: %v", theirs, ours, err)
	}

	want := Levels{3: 0, 9: 1}
	for n := range want {
		check(t, os.WriteFile(filepath.Join(dir, TableName(n)), TableOf([]Entry{entry(key(int(n)), 1)}, 1), 0o600))
	}
	ours, err = Manifest(version, want)
	check(t, errors.Join(err, os.WriteFile(filepath.Join(dir, badger.ManifestFilename), ours, 0o600)))
	db, got := openBadger(t, dir), Levels{}
	for _, info := range db.Tables() {
		got[info.ID] = uint8(info.Level)
	}
	if value, err := get(db, key(9)); !maps.Equal(got, want) || err != nil || string(value) != "value" {
		t.Fatalf("Badger no longer reads the manifest and tables that are written here: it has %v, and reads %q, %v", got, value, err)
	}
}
