package persistence

import (
	"errors"
	"os"
	"strings"
	"testing"

	"github.com/dgraph-io/badger/v4"
	"github.com/dgraph-io/badger/v4/y"
)

const blockBytes = 64 << 10

func TestSpaceComesBackAfterADrain(t *testing.T) {
	for name, shape := range map[string]struct{ count, size int }{"blocks": {400, blockBytes}, "inline": {8000, 1500}} {
		t.Run(name, func(t *testing.T) {
			d := open(t, t.TempDir(), small())
			apply(t, d, puts(0, shape.count, shape.size)...)
			if used := usedBytes(t, d); used < int64(shape.count*shape.size) {
				t.Fatalf("only %d bytes in use", used)
			}
			apply(t, d, dels(1, shape.count)...)
			eventually(t, "space comes back", func() bool { return usedBytes(t, d) < 7<<20 })
			expect(t, d, Range{}, modelOf(puts(0, 1, shape.size)))
			eventually(t, "nothing is left to do", func() bool { return d.reclaim.garbageBytes.Load() == 0 })
		})
	}
}

func TestGarbageOfAnEarlierRunIsReclaimed(t *testing.T) {
	d := open(t, t.TempDir(), manual())
	apply(t, d, puts(0, 300, blockBytes)...)
	apply(t, d, dels(0, 300)...)
	d = open(t, crashCopy(t, d), small())
	eventually(t, "space comes back", func() bool { return usedBytes(t, d) < 4<<20 })
}

func TestSpaceLevelsOffUnderLoad(t *testing.T) {
	const perCommit = 8
	d := open(t, t.TempDir(), small())
	old := put("old", noise(0, blockBytes))
	apply(t, d, old)
	// Load goes on until space is low although much has been written.
	n := 0
	eventually(t, "space levels off", func() bool {
		apply(t, d, append(puts(n+perCommit, n+2*perCommit, blockBytes), dels(n, n+perCommit)...)...)
		n += perCommit
		return n*blockBytes > 64<<20 && usedBytes(t, d) < 20<<20
	})
	expect(t, d, Range{}, modelOf([]Write{old}, puts(n, n+perCommit, blockBytes)))
}

func TestReclaimSparesAnOpenReader(t *testing.T) {
	d := open(t, t.TempDir(), manual())
	apply(t, d, puts(0, 100, blockBytes)...)
	v, err := d.readers.enter()
	check(t, err)
	apply(t, d, dels(0, 100)...)
	if _, err := d.reclaimRound(); !errors.Is(err, errPostponed) {
		t.Errorf("got %v", err)
	}
	_, _, err = d.get(appendKey(nil, 0, Replicated, []byte(name(0))), v.ts)
	d.readers.leave(v)
	check(t, err)
	round(t, d)
	if used := usedBytes(t, d); used > 5<<20 {
		t.Fatalf("%d bytes in use", used)
	}
}

// A delete is in a table when its value's log is collected, so Badger copies
// the value into the memtable, above the delete.
func TestCollectingBringsNothingBack(t *testing.T) {
	d := open(t, t.TempDir(), manual())
	apply(t, d, puts(0, 100, blockBytes)...)
	var most, rest []Write
	for i, w := range dels(0, 100) {
		if i%5 == 0 {
			rest = append(rest, w)
		} else {
			most = append(most, w)
		}
	}
	apply(t, d, most...)
	check(t, d.compactAll())
	apply(t, d, rest...)
	_, err := d.flush()
	check(t, err)
	first := glob(t, d.dir.path, "*.vlog")[0]
	check(t, d.collectLogs())
	if exists(first) {
		t.Fatal("nothing was collected")
	}
	round(t, d)
	expect(t, d, Range{}, nil)
}

func TestTakesAllOfLevel0(t *testing.T) {
	for ranges, want := range map[string]bool{"ac": true, "ac ce": true, "ac df": false, "df ac": false, "ac cf ef": true, "ab ef af": false} {
		var tables []badger.TableInfo
		for i, r := range strings.Fields(ranges) {
			ts := uint64(i + 1)
			tables = append(tables, badger.TableInfo{Left: y.KeyWithTs([]byte(r[:1]), ts), Right: y.KeyWithTs([]byte(r[1:]), ts)})
		}
		if got := takesAllOfLevel0(append(tables, badger.TableInfo{Level: 1})); got != want {
			t.Errorf("%s: got %v", ranges, got)
		}
	}
}

// A file in the way makes creating a table fail, as a lack of descriptors would.
func TestKeysDroppedByACompactionAreReported(t *testing.T) {
	dir := t.TempDir()
	d := open(t, dir, manual())
	apply(t, d, puts(0, 10, 10)...)
	round(t, d)
	_, err := d.flush()
	check(t, err)
	tables := d.db.Tables()
	check(t, os.WriteFile(d.dir.tablePath(tables[0].ID+1), nil, 0o600))
	expectDamaged(t, d.compact(tables, 0))
	_, err = d.Get(Replicated, []byte(name(0)))
	expectDamaged(t, err)
	check(t, d.Close())
	expectDamaged(t, expectRefusal(t, dir, manual(), "could not create a table"))
}

func TestIdleStoreDoesNothing(t *testing.T) {
	d := open(t, t.TempDir(), small())
	apply(t, d, puts(0, 100, blockBytes)...)
	apply(t, d, dels(0, 1)...) // too little to be worth a round
	// Two nudges are taken only by a goroutine that went to sleep in between.
	for range 3 {
		d.reclaim.wake <- struct{}{}
	}
	if rounds := d.reclaim.rounds.Load(); rounds != 0 {
		t.Fatalf("%d rounds", rounds)
	}
}

func TestCloseInterruptsReclaim(t *testing.T) {
	dir := t.TempDir()
	d := open(t, dir, manual())
	apply(t, d, puts(0, 200, blockBytes)...)
	apply(t, d, dels(1, 200)...)
	check(t, d.compactAll())
	logs := len(glob(t, dir, "*.vlog"))
	var err error
	d.workers.Go(func() {
		<-d.stop
		err = d.collectLogs()
	})
	check(t, d.Close())
	if left := len(glob(t, dir, "*.vlog")); !errors.Is(err, errClosed) || left != logs {
		t.Fatalf("got %v, with %d of %d logs left", err, left, logs)
	}
	d = open(t, dir, small())
	eventually(t, "the next run finishes", func() bool { return usedBytes(t, d) < 4<<20 })
	expect(t, d, Range{}, modelOf(puts(0, 1, blockBytes)))
}
