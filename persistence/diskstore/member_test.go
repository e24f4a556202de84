package diskstore

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/settmq/settmq/persistence"
)

func checking() Options {
	o := manual()
	o.CheckReads = true
	return o
}

// Wherever a table goes bad under an open store, each read is right or says that it is not.
func TestCheckedReadsMissNoKey(t *testing.T) {
	t.Parallel()
	source, want := tableStore(t)
	size := fileBytes(glob(t, source, "*.sst")[0])
	for at := int64(7); at < size; at += size / 9 {
		dir := copyFiles(t, source)
		d := open(t, dir, manual())
		flip(t, glob(t, dir, "*.sst")[0], at)
		for key, value := range want {
			if got, err := d.Get(persistence.Replicated, []byte(key)); !errors.Is(err, persistence.ErrDamaged) && string(got) != string(value) {
				t.Fatalf("after a flip at %d, %s reads as %q, %v", at, key, got, err)
			}
		}
		got, err := contents(d, persistence.Range{})
		if !errors.Is(err, persistence.ErrDamaged) {
			t.Fatalf("after a flip at %d, a scan gives %d of %d keys, and %v", at, len(got), len(want), err)
		}
		expectDamaged(t, d.Apply(&persistence.Commit{Number: d.Last() + 1, Writes: puts(0, 1, 1)}))
	}
}

func TestCheckedReadsFindAFlipInTheLog(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	d := open(t, dir, checking())
	apply(t, d, puts(0, 3, 1000)...)
	expect(t, d, persistence.Range{}, modelOf(puts(0, 3, 1000)))
	flipIn(t, dir, logName, noise(1, 1000))
	_, err := d.Get(persistence.Replicated, []byte(name(1)))
	expectDamaged(t, err)
}

func TestSetAsideLeavesAnEmptyStoreAndKeepsTheOld(t *testing.T) {
	t.Parallel()
	for _, interrupted := range []bool{false, true} {
		dir := t.TempDir()
		check(t, os.WriteFile(filepath.Join(dir, "cluster.secret"), nil, 0o600))
		d := open(t, dir, manual())
		apply(t, d, puts(0, 10, 1000)...)
		check(t, errors.Join(d.MarkDamaged(errors.New("a test says so")), d.Close()))
		_, err := Open(dir, manual())
		expectDamaged(t, err)

		if interrupted {
			check(t, os.Mkdir(filepath.Join(dir, movingName), 0o700))
			check(t, os.Rename(filepath.Join(dir, damageName), filepath.Join(dir, movingName, damageName)))
		} else {
			check(t, SetAside(dir))
		}
		d = open(t, dir, manual())
		if d.Last() != 0 || !d.HasSetAside() || !exists(filepath.Join(dir, "cluster.secret")) {
			t.Fatalf("the new store is at commit %d, beside %v", d.Last(), glob(t, dir, "*"))
		}
		old := open(t, filepath.Join(dir, SetAsideName), Options{AcceptLoss: true, ReadOnly: true})
		expect(t, old, persistence.Range{}, modelOf(puts(0, 10, 1000)))
		check(t, errors.Join(old.Close(), d.DropSetAside()))
		if d.HasSetAside() {
			t.Fatal("the old files are still there")
		}
	}
}
