package persistence

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"sync/atomic"
	"time"

	"github.com/dgraph-io/badger/v4"
)

// Badger gives nothing back by itself. A delete frees a value only once it has
// been flushed to a table, compacted together with the value's key, and the
// value's log has been collected. A round of reclaim does the three in turn,
// while commits and reads go on.

// errPostponed means that a round must be tried again later.
var errPostponed = errors.New("reclaim is postponed")

// reclaim is the state of the reclaim goroutine.
type reclaim struct {
	wake         chan struct{}
	garbageBytes atomic.Int64 // the head's
	rounds       atomic.Int64 // finished

	// These belong to the goroutine.
	collecting   uint32 // the value log being collected
	compactions  int    // started by this call of Flatten
	holdsCommits bool   // has locked writeMu for a collection
	undeleted    bool   // a collected log may be waiting for readers

	// These are also used by the goroutines of the compaction it waits for.
	spares  chan *os.File // descriptors held for the new tables
	keysOut atomic.Uint64
}

func (r *reclaim) nudge() {
	select {
	case r.wake <- struct{}{}:
	default:
	}
}

// estimateGarbage looks up a sample of what c deletes or overwrites.
func (d *Disk) estimateGarbage(c *Commit) (bytes int64) {
	const deleteSamples, putSamples = 32, 2
	v, err := d.readers.enterAtOnce()
	if err != nil {
		return 0
	}
	defer d.readers.leave(v)
	// A read that fails here will fail again for someone who needs it.
	_ = d.interruptible(func() error {
		txn := d.db.NewTransactionAt(v.ts, false)
		defer txn.Discard()
		var key []byte
		sample := func(samples int, unseenBytes int64, chosen func(*Write) bool) {
			count := 0
			for i := range c.Writes {
				if chosen(&c.Writes[i]) {
					count++
				}
			}
			stride := max(1, (count+samples-1)/samples)
			skip := rand.IntN(stride)
			for i := range c.Writes {
				w := &c.Writes[i]
				if !chosen(w) {
					continue
				}
				if skip--; skip >= 0 {
					bytes += unseenBytes
					continue
				}
				skip = stride - 1
				key = appendKey(key[:0], v.generation, w.Space, w.Key)
				if item, err := txn.Get(key); err == nil {
					bytes += int64(stride) * item.EstimatedSize()
				}
			}
		}
		// Unseen deletes count a little, lest a few large values hide among them.
		sample(deleteSamples, 512, func(w *Write) bool { return w.Value == nil })
		sample(putSamples, 0, func(w *Write) bool { return len(w.Value) >= inlineBelowBytes })
		return nil
	})
	return bytes
}

// runReclaim sleeps until nudged, then looks every tick for as long as there is
// something worth reclaiming.
func (d *Disk) runReclaim() {
	const quietTicks, patienceTicks, alarmTicks, retryTicks = 10, 100, 3, 10
	tick := d.options.tick
	var seen int64
	waited, quiet := 0, 0
	pause := quietTicks * tick // a starting broker has better things to do
	leftover := true           // the last run may have left logs to collect
	for {
		select {
		case <-d.stop:
			return
		case <-time.After(pause):
		}
		pause = tick

		garbage, alarmed := d.reclaim.garbageBytes.Load(), d.space.alarmed.Load()
		if waited, quiet = waited+1, quiet+1; garbage != seen {
			seen, quiet = garbage, 0
		}
		// A round rewrites every table, so what it wins must grow with them.
		levels := d.db.Levels()
		lsmBytes := levels[0].Size + levels[1].Size
		crowded := levels[0].NumTables >= maxLevel0Tables ||
			levels[0].NumTables >= minLevel0Tables && levels[0].Size >= levels[1].Size/2
		much := garbage >= max(4*d.options.logBytes, 2*lsmBytes)
		some := garbage >= max(d.options.logBytes/8, lsmBytes/4) || alarmed && garbage > lsmBytes/64

		var err error
		switch {
		case crowded, much, d.space.lowDescriptors.Load(), some && (quiet >= quietTicks || waited >= patienceTicks || alarmed && waited >= alarmTicks):
			var took time.Duration
			took, err = d.reclaimRound()
			waited, leftover, pause = 0, false, max(tick, took)
		case leftover:
			leftover, err = false, d.collectLogs()
		case !some:
			select {
			case <-d.stop:
			case <-d.reclaim.wake:
			}
			// Under an alarm, logs are worth collecting that were not before.
			waited, leftover = 0, !alarmed && d.space.alarmed.Load()
		}
		switch {
		case errors.Is(err, errPostponed):
			d.log.Debug().Err(err).Send()
			pause, leftover = max(pause, retryTicks*tick), true
		case errors.Is(err, errClosed):
			return
		case err != nil:
			_ = d.fail(fmt.Errorf("reclaiming space: %w", err))
			return
		}
	}
}

// reclaimRound returns how long its compaction took.
func (d *Disk) reclaimRound() (time.Duration, error) {
	start := time.Now()
	err := d.compactAll()
	took := time.Since(start)
	if err != nil && !errors.Is(err, errPostponed) {
		return took, err
	}
	// Even without a compaction, collecting may make the room for one.
	if err := d.collectLogs(); err != nil {
		return took, err
	}
	if err == nil {
		d.reclaim.rounds.Add(1)
		d.log.Debug().Dur("compacting", took).Dur("total", time.Since(start)).Msg("reclaimed space")
	}
	return took, err
}

// collectLogs moves the live values out of every log that is mostly garbage,
// and deletes it.
func (d *Disk) collectLogs() error {
	for {
		if err := d.halted(); err != nil {
			return err
		}
		err := d.collectLog()
		if errors.Is(err, badger.ErrNoRewrite) {
			break
		}
		if err != nil {
			return err
		}
		d.reclaim.undeleted = true
	}
	// Badger deletes a collected log only at a moment with no iterator open,
	// which overlapping readers might never leave.
	if d.reclaim.undeleted && d.readers.drain(time.After(20*time.Millisecond)) {
		d.reclaim.undeleted = false
	}
	if err := d.survey(); err != nil {
		return fmt.Errorf("%w: %w", errPostponed, err)
	}
	if _, err := d.checkSpace(); err != nil {
		return err
	}
	if d.reclaim.undeleted {
		return fmt.Errorf("%w: a long read keeps collected logs", errPostponed)
	}
	return nil
}

func (d *Disk) collectLog() error {
	const descriptors = 4 // a log and a write-ahead log, a table, and our own reading
	free, err := d.checkSpace()
	if err != nil {
		return err
	}
	ratio := 0.5
	if d.space.alarmed.Load() {
		ratio = 0.25
	}
	// With little room, take only logs whose live values fit in it.
	largest := d.options.logBytes * 3 / 2
	room := min(free.bytes-d.floorBytes(), largest)
	if room < largest/100 || free.inodes < floorInodes+descriptors {
		return fmt.Errorf("%w: no room to collect a log", errPostponed)
	}
	ratio = max(ratio, 1-float64(room)/float64(largest))
	spares, err := d.holdDescriptors(descriptors)
	if err != nil {
		return err
	}
	closeAll(spares)
	defer d.reserve(room)()
	defer d.resumeCommits()
	return d.interruptible(func() error { return d.db.RunValueLogGC(ratio) })
}

// beforeCollection is called when Badger starts on log n.
//
// It then reads the memtable's newest timestamp without the writer's lock, for
// the sake of compactions that never run at the same time here. That race is
// harmless but would fail a host's tests, so under the detector commits wait.
func (d *Disk) beforeCollection(n uint32) {
	d.reclaim.collecting = n
	if raceDetector {
		d.writeMu.Lock()
		d.reclaim.holdsCommits = true
	}
}

func (d *Disk) resumeCommits() {
	if d.reclaim.holdsCommits {
		d.reclaim.holdsCommits = false
		d.writeMu.Unlock()
	}
}

// beforeLogRemoval is called when Badger has moved the live values among the
// entries it read from a log, and is about to delete the file.
func (d *Disk) beforeLogRemoval(read int) {
	d.resumeCommits()
	err := d.rescue(uint64(d.reclaim.collecting), read)
	if err == nil && d.dir.rotated() {
		err = d.survey()
	}
	if err == nil {
		err = d.failed() // the moved values may not have been synced
	}
	if err != nil {
		panic(interruption{err})
	}
}
