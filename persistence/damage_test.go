package persistence

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/dgraph-io/badger/v4"
)

func expectDamaged(t *testing.T, err error) {
	t.Helper()
	if !errors.Is(err, ErrDamaged) {
		t.Fatalf("got %v, want ErrDamaged", err)
	}
}

func acceptLoss() Options {
	o := manual()
	o.AcceptLoss = true
	return o
}

func TestDamagedValueIsConfined(t *testing.T) {
	const size = 20_000
	d := open(t, t.TempDir(), manual())
	for i := range 50 {
		apply(t, d, puts(i, i+1, size)...)
	}
	dir := crashCopy(t, d)
	log := flipIn(t, dir, "*.vlog", noise(3, size))

	d = open(t, dir, manual())
	_, err := d.Get(Replicated, []byte(name(3)))
	expectDamaged(t, err)
	want := modelOf(puts(0, 50, size))
	want[name(3)] = nil
	expect(t, d, Range{}, want)

	apply(t, d, dels(5, 45)...)
	want.apply(Replicated, dels(5, 45))
	round(t, d)
	if exists(log) {
		t.Fatal("the damaged log was not collected")
	}
	expect(t, d, Range{}, want)
}

// tableStore returns a closed store with one table of many blocks.
func tableStore(t *testing.T) (dir string, want model) {
	dir = t.TempDir()
	d := open(t, dir, manual())
	apply(t, d, puts(0, 300, 200)...)
	check(t, d.Close())
	return dir, modelOf(puts(0, 300, 200))
}

func TestDamagedTableBlockIsConfined(t *testing.T) {
	dir, want := tableStore(t)
	flipIn(t, dir, "*.sst", noise(150, 200))
	for range 2 { // it is remembered after the table is gone
		d := open(t, dir, manual())
		_, err := d.Get(Replicated, []byte(name(150)))
		expectDamaged(t, err)
		got, err := contents(d, Range{})
		expectDamaged(t, err)
		if len(got) < 270 {
			t.Fatalf("only %d keys are left", len(got))
		}
		expect(t, d, Range{To: []byte(name(120))}, modelOf(puts(0, 120, 200)))
		expect(t, d, Range{From: []byte(name(180))}, modelOf(puts(180, 300, 200)))
		apply(t, d, puts(151, 152, 200)...)
		round(t, d)
		if value, err := d.Get(Replicated, []byte(name(151))); !bytes.Equal(value, want[name(151)]) {
			t.Fatalf("a key written after the damage: %v", err)
		}
		check(t, d.Close())
	}
	check(t, open(t, dir, acceptLoss()).Close())
	if _, err := open(t, dir, manual()).Get(Replicated, []byte(name(150))); !errors.Is(err, ErrNotFound) {
		t.Fatalf("after accepting the loss: %v", err)
	}
}

func TestNoFlipInATableIsSilent(t *testing.T) {
	original, want := tableStore(t)
	table := glob(t, original, "*.sst")[0]
	data, err := os.ReadFile(table)
	check(t, err)
	rest, checksum := cutTrailer(data)
	blocks, _ := cutTrailer(rest)
	end := len(blocks) // of the last block, whose trailer Badger trusts
	for _, at := range []int{0, 20, len(data) / 3, end - 200, end - 15, end - 13, end - 6, end - 4, end - 1, end + 9, len(rest) - 4, len(rest) + len(checksum)/2, len(data) - 4} {
		dir := t.TempDir()
		check(t, os.CopyFS(dir, os.DirFS(original)))
		flip(t, filepath.Join(dir, filepath.Base(table)), int64(at))
		d, err := Open(dir, manual())
		if err != nil {
			expectDamaged(t, err)
			d = open(t, dir, acceptLoss())
			apply(t, d)
			round(t, d)
			check(t, d.Close())
			continue
		}
		for key, value := range want {
			if got, err := d.Get(Replicated, []byte(key)); !bytes.Equal(got, value) {
				expectDamaged(t, err)
			}
		}
		_, err = contents(d, Range{})
		expectDamaged(t, err)
		check(t, d.Close())
	}
}

func TestTableDamagedWhileOpenIsNotCompacted(t *testing.T) {
	dir, _ := tableStore(t)
	d := open(t, dir, small())
	table := flipIn(t, dir, "*.sst", noise(150, 200))
	apply(t, d, put("big", noise(0, maxValueBytes)))
	apply(t, d, del("big"))
	eventually(t, "the store stops", func() bool { return d.failed() != nil })
	expectDamaged(t, d.Apply(&Commit{Number: d.Last() + 1}))
	if !exists(table) {
		t.Fatal("the table is gone")
	}
}

func TestMissingFilesAreReported(t *testing.T) {
	for _, pattern := range []string{"*.sst", badger.ManifestFilename} {
		for _, lose := range []func(string) error{os.Remove, func(path string) error { return os.Truncate(path, 0) }} {
			dir, _ := tableStore(t)
			path := glob(t, dir, pattern)[0]
			check(t, lose(path))
			expectDamaged(t, expectRefusal(t, dir, manual(), filepath.Base(path)))
		}
	}
}

func TestWriteAheadLogCutShortIsReported(t *testing.T) {
	d := open(t, t.TempDir(), manual())
	for i := range 10 {
		apply(t, d, puts(i, i+1, 100)...)
	}
	dir := crashCopy(t, d)
	flipIn(t, dir, "*.mem", noise(6, 100))
	for range 2 {
		expectDamaged(t, expectRefusal(t, dir, manual(), "commit 10 was synced, but the store ends at commit 6"))
	}
	check(t, open(t, dir, acceptLoss()).Close())
	expect(t, open(t, dir, manual()), Range{}, modelOf(puts(0, 6, 100)))
}

func TestOlderWriteAheadLogCutShortIsReported(t *testing.T) {
	d := open(t, t.TempDir(), manual())
	for i := range 10 {
		apply(t, d, puts(i, i+1, 100)...)
	}
	unflushed := crashCopy(t, d)
	_, err := d.flush()
	check(t, err)
	apply(t, d, puts(10, 11, 100)...)
	newer := slices.Max(glob(t, crashCopy(t, d), "*.mem"))
	check(t, os.Rename(newer, filepath.Join(unflushed, filepath.Base(newer))))
	flipIn(t, unflushed, "*.mem", noise(6, 100))
	expectDamaged(t, expectRefusal(t, unflushed, manual(), "cut short"))
}
