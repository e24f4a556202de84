package diskstore

import (
	"errors"
	"math/rand/v2"
	"os"
	"slices"
	"testing"

	"github.com/dgraph-io/badger/v4"

	"github.com/settmq/settmq/persistence"
)

const blockBytes = 64 << 10

func TestSpaceComesBackAfterADrain(t *testing.T) {
	t.Parallel()
	for name, shape := range map[string]struct{ count, size int }{"blocks": {400, blockBytes}, "inline": {40_000, 200}} {
		t.Run(name, func(t *testing.T) {
			d := open(t, t.TempDir(), small())
			apply(t, d, puts(0, shape.count, shape.size)...)
			if used := usedBytes(t, d); used < int64(shape.count*shape.size) {
				t.Fatalf("only %d bytes in use", used)
			}
			apply(t, d, dels(1, shape.count)...)
			eventually(t, "space comes back", func() bool { return usedBytes(t, d) < 3<<20 })
			expect(t, d, persistence.Range{}, modelOf(puts(0, 1, shape.size)))
		})
	}
}

// Nothing but the keys says what is garbage, so no crash can lose the counts.
func TestGarbageOfAnEarlierRunIsReclaimed(t *testing.T) {
	t.Parallel()
	d := open(t, t.TempDir(), manual())
	apply(t, d, slices.Concat(puts(0, 300, blockBytes), puts(300, 20_000, 200))...)
	apply(t, d, dels(0, 20_000)...)
	for _, step := range []func() error{d.checkpointAll, d.mergeTables} {
		check(t, step())
		after := open(t, crashCopy(t, d), small())
		eventually(t, "space comes back", func() bool { return usedBytes(t, after) < 3<<20 })
	}
}

func TestSpaceLevelsOffUnderLoad(t *testing.T) {
	t.Parallel()
	const perCommit, backlog = 4, 40
	d := open(t, t.TempDir(), small())
	old := put("old", noise(0, blockBytes))
	apply(t, d, old)
	// Load goes on until space is low although much has been written.
	n := 0
	eventually(t, "space levels off", func() bool {
		apply(t, d, append(puts(n, n+perCommit, blockBytes), dels(n-backlog, n-backlog+perCommit)...)...)
		n += perCommit
		return n*blockBytes > 64<<20 && usedBytes(t, d) < 20<<20
	})
	expect(t, d, persistence.Range{}, modelOf([]persistence.Write{old}, puts(n-backlog, n, blockBytes)))
}

func TestSpaceLevelsOffThoughFreshKeysAreNot(t *testing.T) {
	t.Parallel()
	const keys, size = 2000, persistence.MaxFreshBytes
	d := open(t, t.TempDir(), manual())
	writes := puts(0, keys, size)
	var level int64
	for n := range 60 {
		for i := range writes {
			writes[i].Fresh, writes[i].Value = true, append(writes[i].Value[1:], byte(n))
		}
		apply(t, d, writes...)
		round(t, d)
		if n == 0 {
			level = usedBytes(t, d)
		}
	}
	if used := usedBytes(t, d); used > level+20*keys*size {
		t.Fatalf("%d bytes in use, and %d at first", used, level)
	}
	expect(t, d, persistence.Range{}, modelOf(writes))
}

func TestWhatIsSoonDeletedNeverReachesBadger(t *testing.T) {
	t.Parallel()
	d := open(t, t.TempDir(), manual())
	for n := range 200 {
		apply(t, d, append(puts(n, n+1, blockBytes), del(name(n-1)))...)
	}
	check(t, d.checkpointAll())
	var written int64
	for _, l := range d.garbage.valueLogs() {
		written += l.bytes
	}
	if written > 2*blockBytes {
		t.Fatalf("the value logs got %d bytes", written)
	}
	expect(t, d, persistence.Range{}, modelOf(puts(199, 200, blockBytes)))
}

func TestReclaimFollowsTheGarbage(t *testing.T) {
	t.Parallel()
	d := open(t, t.TempDir(), manual())
	apply(t, d, puts(1000, 30_000, 200)...)
	round(t, d)
	tables, merges := glob(t, d.dir.path, "*.sst"), d.reclaim.merges.Load()
	level := usedBytes(t, d)
	for range 3 {
		apply(t, d, puts(0, 200, blockBytes)...)
		apply(t, d, dels(0, 200)...)
		round(t, d)
	}
	if used := usedBytes(t, d); used > level+1<<20 {
		t.Fatalf("%d bytes in use, and %d before", used, level)
	}
	if d.reclaim.merges.Load() != merges || slices.ContainsFunc(tables, func(path string) bool { return !exists(path) }) {
		t.Fatal("tables without garbage were rewritten")
	}
}

func TestReclaimSparesAnOpenReader(t *testing.T) {
	t.Parallel()
	d := open(t, t.TempDir(), manual())
	writes := slices.Concat(puts(0, 100, blockBytes), puts(100, 10_000, 200))
	apply(t, d, writes...)
	apply(t, d, puts(10_000, 10_001, 5000)...) // is read from the log, which is then overwritten
	got := model{}
	check(t, d.Scan(persistence.Range{}, func(key, value []byte) bool {
		if len(got) == 0 {
			done := make(chan error)
			go func() {
				err := d.Apply(&persistence.Commit{Number: 3, Writes: dels(0, 10_001)})
				for i := 0; err == nil && i < 10; i++ {
					err = d.Apply(&persistence.Commit{Number: d.Last() + 1, Writes: []persistence.Write{put("z", noise(i, 200_000))}})
				}
				_, roundErr := d.reclaimRound(true)
				done <- errors.Join(err, roundErr)
			}()
			if err := <-done; !d.postponed(err) {
				t.Errorf("got %v", err)
			}
		}
		got[string(key)] = value
		return true
	}))
	want := persistence.NewMemory()
	apply(t, want, append(writes, puts(10_000, 10_001, 5000)...)...)
	expect(t, want, persistence.Range{}, got)
	round(t, d)
	if used := usedBytes(t, d); used > 3<<20 {
		t.Fatalf("%d bytes in use", used)
	}
}

func TestMergeAndThinningBringNothingBack(t *testing.T) {
	t.Parallel()
	d, want := open(t, t.TempDir(), manual()), model{}
	for i, step := range []func() error{d.mergeTables, d.thinTables, d.thinTables, d.mergeTables, d.mergeTables} {
		writes := slices.Concat(puts(1000*i, 1000*i+6000, 50+100*(i%4)), dels(500*i, 900*i))
		apply(t, d, writes...)
		want.apply(persistence.Replicated, writes)
		check(t, errors.Join(d.checkpointAll(), step()))
		expect(t, d, persistence.Range{}, want)
		expect(t, open(t, crashCopy(t, d), manual()), persistence.Range{}, want)
	}
}

// A directory in the way makes creating a table fail, as a lack of descriptors would.
func TestAMergeThatCannotWriteLosesNothing(t *testing.T) {
	t.Parallel()
	d := open(t, t.TempDir(), manual())
	apply(t, d, puts(0, 10_000, 100)...)
	check(t, os.Mkdir(d.dir.join("1.merge"+temporarySuffix), 0o700))
	if err := d.mergeTables(); !d.postponed(err) {
		t.Fatalf("got %v", err)
	}
	expect(t, d, persistence.Range{}, modelOf(puts(0, 10_000, 100)))
}

func TestIdleStoreDoesNothing(t *testing.T) {
	t.Parallel()
	d := open(t, t.TempDir(), small())
	apply(t, d, puts(0, 100, blockBytes)...)
	apply(t, d, dels(0, 1)...) // too little to be worth anything
	check(t, d.checkpointAll())
	files := glob(t, d.dir.path, "0*")
	// Two signals are taken only by a goroutine that went to sleep in between.
	for range 3 {
		d.reclaim.wake <- struct{}{}
	}
	for _, path := range glob(t, d.dir.path, "0*") {
		if !slices.Contains(files, path) {
			t.Fatalf("%s is new", path)
		}
	}
}

func TestRestartsLeaveFewFiles(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	for i := range 30 {
		d := open(t, dir, manual())
		apply(t, d, puts(i, i+1, 1000)...)
		round(t, d)
		check(t, d.Close())
	}
	if logs := glob(t, dir, "*.vlog"); len(logs) > maxSmallValueLogs+3 {
		t.Fatalf("%d value logs", len(logs))
	}
	expect(t, open(t, dir, manual()), persistence.Range{}, modelOf(puts(0, 30, 1000)))
}

// In format 1 Badger's own collection wrote values again under their old timestamps, and
// may have been cut short. So one transaction's values can lie in any value logs.
func TestValuesThatBadgerMovedAreKeptAndReclaimed(t *testing.T) {
	t.Parallel()
	const count, size = 60, 20_000
	dir := t.TempDir()
	d := open(t, dir, manual())
	apply(t, d, puts(0, count, size)...)
	check(t, errors.Join(d.checkpointAll(), d.reopen(nil)))
	apply(t, d, puts(count, 2*count, size)...)
	check(t, errors.Join(d.checkpointAll(), d.reopen(nil)))
	for i := 0; i < count; i += 3 {
		key := appendKey(nil, 0, persistence.Replicated, []byte(name(i)))
		var ts uint64
		check(t, d.lookUp(key, d.ts, func(item *badger.Item) error { ts = item.Version(); return nil }))
		txn := d.db.NewTransactionAt(ts, true)
		check(t, errors.Join(txn.Set(key, noise(i, size)), txn.CommitAt(ts, nil)))
	}
	check(t, d.Close())

	for _, merged := range []bool{false, true} { // which drops the pointers to the old copies
		d := open(t, copyFiles(t, dir), manual())
		if merged {
			check(t, d.mergeTables())
		}
		want, random := modelOf(puts(0, 2*count, size)), rand.New(rand.NewPCG(1, 2))
		for some := range slices.Chunk(random.Perm(2*count), count/4) {
			var writes []persistence.Write
			for _, i := range some {
				writes = append(writes, del(name(i)))
			}
			apply(t, d, writes...)
			want.apply(persistence.Replicated, writes)
			round(t, d)
			expect(t, d, persistence.Range{}, want)
		}
		for _, l := range d.garbage.valueLogs() {
			if !l.isWritten || l.live != (tally{}) {
				t.Fatalf("value log %d is left, and counted as %v", l.number, l.live)
			}
		}
		for _, group := range d.garbage.origins {
			if len(group) != 1 || group[0].valueLog != d.writing.valueLog {
				t.Fatalf("the origins of removed files are kept: %v", group)
			}
		}
	}
}
