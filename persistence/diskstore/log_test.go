package diskstore

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"

	"github.com/settmq/settmq/persistence"
)

const sectorBytes = 512

// cutFile shows each sync of the log to a test first.
type cutFile struct {
	logFile
	beforeSync func()
}

func (f cutFile) SyncData() error {
	f.beforeSync()
	return f.logFile.SyncData()
}

// Each sector written since the last sync is old, new or noise. The segments are
// recycled many times, so the old ones hold records that were once sound.
func TestTornAndReorderedSectors(t *testing.T) {
	t.Parallel()
	random := rand.New(rand.NewPCG(3, 4))
	o := manual()
	o.segmentBytes = minSegmentBytes
	d := open(t, t.TempDir(), o)
	read := func() []byte {
		data, err := os.ReadFile(d.dir.join(logName))
		check(t, err)
		return data
	}
	synced, cut := read(), ""
	d.active.log.file = cutFile{d.active.log.file, func() {
		written := read()
		if random.IntN(3) == 0 {
			torn := bytes.Clone(written)
			for at := 0; at < len(torn); at += sectorBytes {
				if sector := torn[at : at+sectorBytes]; !bytes.Equal(sector, synced[at:at+sectorBytes]) && random.IntN(12) == 0 {
					copy(sector, [][]byte{synced[at:], noise(at, sectorBytes)}[random.IntN(2)])
				}
			}
			cut = crashCopy(t, d)
			check(t, os.WriteFile(filepath.Join(cut, logName), torn, 0o600))
		}
		synced = written
	}}
	want, outcomes := model{}, map[uint64]int{}
	for n := range 120 {
		writes := append(puts(n, n+1+random.IntN(3), 1+random.IntN(6000)), dels(n-5, n-4)...)
		cut = ""
		apply(t, d, writes...)
		if cut == "" {
			want.apply(persistence.Replicated, writes)
			continue
		}
		after := open(t, cut, o)
		lost := d.Last() - after.Last()
		outcomes[lost]++
		if lost == 1 {
			expect(t, after, persistence.Range{}, want)
			apply(t, after, writes...) // over the torn record
			after = open(t, crashCopy(t, after), o)
		}
		want.apply(persistence.Replicated, writes)
		expect(t, after, persistence.Range{}, want)
		check(t, after.Close())
	}
	if len(outcomes) != 2 || outcomes[0] == 0 || outcomes[1] == 0 {
		t.Fatalf("commits lost, and how often: %v", outcomes)
	}
}

func TestStaleRecordsInARecycledSegmentAreIgnored(t *testing.T) {
	t.Parallel()
	d := open(t, t.TempDir(), manual())
	for i := range 20 {
		apply(t, d, puts(i, i+1, 100)...)
	}
	check(t, d.checkpointAll())
	apply(t, d, dels(0, 20)...)
	check(t, d.checkpointAll())
	apply(t, d, puts(50, 51, 100)...)
	if stale, err := d.active.log.recordsAfter(0); err != nil || len(stale) != 21 {
		t.Fatalf("the log holds %d records: %v", len(stale), err)
	}
	expect(t, open(t, crashCopy(t, d), manual()), persistence.Range{}, modelOf(puts(50, 51, 100)))
}

// A body holds a record of another log, at every offset that a block may start at.
func TestAValueCannotPassForARecord(t *testing.T) {
	t.Parallel()
	other := open(t, t.TempDir(), manual())
	apply(t, other)
	apply(t, other, put("forged", []byte("1")))
	forged := make([]byte, logBlockBytes)
	check(t, other.active.log.readAt(forged, other.active.log.offset(0, logBlockBytes)))

	d := open(t, t.TempDir(), manual())
	c := persistence.Commit{Number: 1, Writes: []persistence.Write{put("k", make([]byte, 3*logBlockBytes))}}
	valueAt := recordPrefixBytes(&c) + encodedBytes(&c.Writes[0]) - 3*logBlockBytes
	copy(c.Writes[0].Value[logBlockBytes-valueAt:], forged)
	check(t, d.Apply(&c))
	expect(t, open(t, crashCopy(t, d), manual()), persistence.Range{}, modelOf(c.Writes))
}

type failingFile struct{ logFile }

var errSync = errors.New("input/output error")

func (failingFile) SyncData() error { return errSync }

func TestFailedSyncIsNeverConfirmedOrShown(t *testing.T) {
	t.Parallel()
	d := open(t, t.TempDir(), manual())
	sound := d.active.log.file
	for _, d.active.log.file = range []logFile{failingFile{sound}, sound} {
		if err := d.Apply(&persistence.Commit{Number: 1, Writes: puts(0, 1, 10)}); !errors.Is(err, errSync) || d.Last() != 0 {
			t.Fatalf("got %v, and Last is %d", err, d.Last())
		}
	}
	expect(t, d, persistence.Range{}, nil)
}

func TestACommitTakesOneSync(t *testing.T) {
	t.Parallel()
	d, syncs := open(t, t.TempDir(), manual()), 0
	d.active.log.file = cutFile{d.active.log.file, func() { syncs++ }}
	ts := d.ts
	for i := range 10 {
		apply(t, d, put(fmt.Sprint(i), noise(i, 5000)))
	}
	if syncs != 10 || d.ts != ts {
		t.Fatalf("%d syncs and %d transactions for 10 commits", syncs, d.ts-ts)
	}
}

func FuzzLog(f *testing.F) {
	f.Add([]byte("\x00\x00\x00\x20"))
	f.Fuzz(func(t *testing.T, afterSalt []byte) {
		path := filepath.Join(t.TempDir(), logName)
		data := make([]byte, logFileBytes(minSegmentBytes))
		copy(data[logBlockBytes+saltBytes:], afterSalt)
		check(t, os.WriteFile(path, data, 0o600))
		l, err := openLog(path, os.O_RDONLY)
		expectDamaged(t, err)
		_, err = l.recordsAfter(0)
		check(t, errors.Join(err, l.file.Close()))
	})
}
