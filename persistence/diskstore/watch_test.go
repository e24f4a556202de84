package diskstore

import (
	"bytes"
	"errors"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"testing"

	"github.com/settmq/settmq/persistence"
	"github.com/settmq/settmq/persistence/diskstore/internal/badgerfile"
)

// indexOf returns where a table's index starts, and the size of the file.
func indexOf(t *testing.T, path string) (start, end int64) {
	data, err := os.ReadFile(path)
	check(t, err)
	rest, _ := cutTrailer(data)
	blocks, _ := cutTrailer(rest)
	return int64(len(blocks)), int64(len(data))
}

// Badger exits the process on some of these flips, and panics on others.
func TestAFlipInTheIndexOfAnOpenTableStopsTheStore(t *testing.T) {
	t.Parallel()
	dir, _ := tableStore(t)
	d := open(t, dir, manual())
	path := glob(t, dir, "*.sst")[0]
	start, end := indexOf(t, path)
	f, err := os.OpenFile(path, os.O_RDWR, 0)
	check(t, err)
	defer func() { check(t, f.Close()) }()
	toggle := func(bit int64) {
		var b [1]byte
		_, readErr := f.ReadAt(b[:], bit/8)
		b[0] ^= 1 << (bit % 8)
		_, err := f.WriteAt(b[:], bit/8)
		check(t, errors.Join(readErr, err))
	}
	key := appendKey(nil, 0, persistence.Replicated, []byte(name(150)))
	const rootBytes = 64
	for what, use := range map[string]func(harm func()) error{
		"a get":   func(harm func()) error { harm(); _, err := d.get(key, d.ts); return err },
		"a scan":  func(harm func()) error { harm(); _, err := contents(d, persistence.Range{}); return err },
		"a flush": func(harm func()) error { harm(); _, err := d.tables(); return err },
		"a count": func(harm func()) error { harm(); return d.countGarbage() },
		"a merge under way": func(harm func()) error {
			return d.fail(d.readTable(1, func(table *badgerfile.Table) error {
				return table.Each(func(e *badgerfile.Entry) bool {
					if bytes.Equal(e.Key(), key) {
						harm()
					}
					return true
				})
			}))
		},
		"a put": func(harm func()) error {
			harm()
			return (&batch{d: d, before: d.ts}).put(key, []byte("new"))
		},
		"a scan under way": func(harm func()) error {
			return d.Scan(persistence.Range{}, func(key, _ []byte) bool {
				if string(key) == name(0) {
					harm()
				}
				return true
			})
		},
	} {
		for bit := 8 * start; bit < 8*(start+rootBytes); bit++ {
			err := use(func() { toggle(bit) })
			if !errors.Is(err, persistence.ErrDamaged) || !errors.Is(d.failed(), persistence.ErrDamaged) {
				t.Fatalf("after a flip of bit %d of the index, %s gives %v, and the store's failure is %v", bit-8*start, what, err, d.failed())
			}
			toggle(bit)
			d.failure.Store(nil)
		}
	}

	// The rest is checked by the first read that rests on it, and then every so often.
	for at := start + rootBytes; at < end; at += 7 {
		d.unwatchTables()
		check(t, d.syncTables())
		toggle(8*at + at%8)
		_, err := d.get(key, d.ts)
		expectDamaged(t, err)
		expectDamaged(t, d.failed())
		toggle(8*at + at%8)
		d.failure.Store(nil)
	}
}

// Badger would panic in a goroutine of its own as it opens these tables.
func TestAReopeningFindsDamageAtTheEndOfATable(t *testing.T) {
	t.Parallel()
	source, _ := tableStore(t)
	start, end := indexOf(t, glob(t, source, "*.sst")[0])
	for _, at := range []int64{start - 14, start - 4, end - 14, end - 4} {
		dir := copyFiles(t, source)
		d := open(t, dir, manual())
		flip(t, glob(t, dir, "*.sst")[0], at)
		expectDamaged(t, d.reopen(nil))
	}
}

// The tables are of both levels, and hold deletes and many versions of some keys.
func TestReadsAcrossDamagedTablesAreRightOrFail(t *testing.T) {
	t.Parallel()
	const keys = 6000
	random := rand.New(rand.NewPCG(3, 4))
	o, want := manual(), model{}
	d := open(t, t.TempDir(), o)
	commit := func(writes []persistence.Write) {
		apply(t, d, writes...)
		check(t, d.checkpointAll())
		want.apply(persistence.Replicated, writes)
	}
	commit(puts(0, keys, 200))
	check(t, d.mergeTables())
	for flush := range 2 {
		for range 20 {
			from := random.IntN(keys - 100)
			commit(slices.Concat(dels(from, from+50), puts(from+50, from+100, 100+flush), []persistence.Write{put(name(keys/2), noise(from, 200))}))
		}
		check(t, d.reopen(nil))
	}
	if len(d.watch.Load().Level1()) < 3 {
		t.Fatal("level 1 has too few tables")
	}
	tables, sorted, failures := glob(t, d.dir.path, "*.sst"), slices.Sorted(maps.Keys(want)), 0
	for range 100 {
		path := tables[random.IntN(len(tables))]
		blockBytes, _ := indexOf(t, path)
		at, from := random.Int64N(blockBytes), random.IntN(len(sorted))
		// A read before the damage leaves what the watch remembers of it.
		check(t, d.Scan(persistence.Range{From: []byte(sorted[from])}, func(_, _ []byte) bool { return false }))
		flip(t, path, at)
		left := sorted[from:]
		err := d.Scan(persistence.Range{From: []byte(left[0])}, func(key, value []byte) bool {
			if len(left) == 0 || string(key) != left[0] || !bytes.Equal(value, want[left[0]]) {
				t.Fatalf("after a flip at %d of %s, a scan from %s gives a wrong %s", at, path, sorted[from], key)
			}
			left = left[1:]
			return true
		})
		if err == nil && len(left) > 0 {
			t.Fatalf("after a flip at %d of %s, a scan ends before %s", at, path, left[0])
		}
		if err != nil {
			expectDamaged(t, err)
			failures++
			for _, key := range left[:min(20, len(left))] {
				if got, err := d.Get(persistence.Replicated, []byte(key)); !errors.Is(err, persistence.ErrDamaged) && !bytes.Equal(got, want[key]) {
					t.Fatalf("after a flip at %d of %s, %s reads as %q, %v", at, path, key, got, err)
				}
			}
		}
		flip(t, path, at)
		d.failure.Store(nil)
	}
	if failures == 0 {
		t.Fatal("no scan met the damage")
	}
}

// Behind the bad block lies a version that has been counted as garbage already. To count it
// again would be to take another value of its file for garbage.
func TestAPutOverABadBlockCostsNoOtherValue(t *testing.T) {
	t.Parallel()
	const size = 20_000
	dir := t.TempDir()
	d := open(t, dir, manual())
	other := put("other", noise(0, size))
	for _, writes := range [][]persistence.Write{
		{other, put(name(150), noise(1, size))},
		slices.Concat(puts(0, 150, 200), []persistence.Write{put(name(150), noise(2, size))}, puts(151, 300, 200)),
	} {
		apply(t, d, writes...)
		check(t, errors.Join(d.checkpointAll(), d.reopen(nil)))
	}
	check(t, d.countGarbage())
	flipIn(t, dir, "*.sst", noise(149, 200))
	flipIn(t, dir, "*.sst", noise(151, 200))

	apply(t, d, put(name(150), noise(3, size)))
	err := d.checkpointAll()
	if err == nil {
		err = (&reclaimPass{d: d}).removeEmpty()
	}
	if !errors.Is(err, persistence.ErrDamaged) {
		t.Errorf("the checkpoint gives %v", err)
	}
	o := manual()
	o.AcceptLoss = true
	got, err := open(t, crashCopy(t, d), o).Get(persistence.Replicated, other.Key)
	if err != nil || !bytes.Equal(got, other.Value) {
		t.Fatalf("the other value has %d bytes left: %v", len(got), err)
	}
}
