package diskstore

import (
	"slices"
	"sync"
	"time"

	"github.com/dgraph-io/badger/v4"
)

// Badger learns of garbage only by compacting, and a power cut loses what it has
// learnt. So the store counts for itself: each batch counts what it writes and
// what it replaces, and after a start the keys are read once for the rest.

// tally counts values in a value log.
type tally struct{ values, bytes int64 }

func (t tally) plus(u tally) tally { return tally{t.values + u.values, t.bytes + u.bytes} }

// tallies are by the timestamp of the transaction that wrote the values.
type tallies map[uint64]tally

func (all tallies) add(ts uint64, t tally) { all[ts] = all[ts].plus(t) }

// valueLog is the account of one file.
type valueLog struct {
	number    uint64
	bytes     int64
	live      tally
	buriedTs  uint64 // when a value last became garbage; earlier readers may want it
	buriedAt  time.Time
	isWritten bool
}

func (l *valueLog) garbageBytes() int64 { return l.bytes - l.live.bytes }

type garbage struct {
	mu         sync.Mutex
	logs       map[uint64]*valueLog
	writing    *valueLog
	removed    int   // files that Badger still has open
	tableBytes int64 // of garbage in the tables and the memtable
	tablesAt   time.Time
	origins    origins

	// Until the origins of Badger's values at the start are known, what is buried waits here.
	counted bool
	early   tallies
	earlyTs uint64
	earlyAt time.Time
}

// isLong reports whether a value lies in a value log, where it has a header and a
// checksum to its size.
func isLong(item *badger.Item) bool { return item.EstimatedSize() > item.KeySize()+item.ValueSize() }

// charges reports whether an item's value counts as one of value log n.
func (g *garbage) charges(n uint64, item *badger.Item) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return isLong(item) && slices.Contains(slices.Collect(g.origins.of(item.Version())), n)
}

// charge adds the values of some transactions to their value logs. It needs mu.
func (g *garbage) charge(values tallies, edit func(*valueLog, tally)) {
	for ts, t := range values {
		for n := range g.origins.of(ts) {
			if l := g.logs[n]; l != nil {
				edit(l, t)
			}
		}
	}
}

// tableBytesOf is about what an item takes in a table.
func tableBytesOf(item *badger.Item) int64 {
	const pointerBytes = 12
	if isLong(item) {
		return item.KeySize() + pointerBytes + tableEntryBytes
	}
	return item.KeySize() + item.ValueSize() + tableEntryBytes
}

// takeStock is given the value logs each time that Badger has opened.
func (g *garbage) takeStock(dir *directory, numbers []uint64) {
	g.mu.Lock()
	defer g.mu.Unlock()
	logs := make(map[uint64]*valueLog, len(numbers))
	for _, n := range numbers {
		l := g.logs[n]
		if l == nil {
			l = &valueLog{number: n, bytes: fileBytes(dir.valueLogPath(n))}
		}
		l.isWritten, logs[n] = false, l
	}
	g.logs, g.writing, g.removed = logs, logs[highest(numbers)], 0
	g.writing.bytes, g.writing.isWritten = 0, true
}

// wrote counts values as soon as they are in the file, which may be full before
// their batch ends.
func (g *garbage) wrote(t tally, ts uint64) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if t.values > 0 {
		g.origins.add(ts, g.writing.number)
	}
	g.writing.bytes += t.bytes
	g.writing.live = g.writing.live.plus(t)
}

// written returns the bytes of the values in the file that is being written.
func (g *garbage) written() int64 {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.writing.bytes
}

func (g *garbage) rotate() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.writing.isWritten = false
	g.writing = &valueLog{number: g.writing.number + 1, isWritten: true}
	g.logs[g.writing.number] = g.writing
}

// bury counts the garbage of a batch that is synced, with its head at ts.
func (g *garbage) bury(values tallies, tableBytes int64, ts uint64) {
	now := time.Now()
	g.mu.Lock()
	defer g.mu.Unlock()
	g.tableBytes, g.tablesAt = g.tableBytes+tableBytes, now
	if g.counted {
		g.deduct(values, ts, now)
		return
	}
	for written, t := range values {
		g.early.add(written, t)
		g.earlyTs, g.earlyAt = ts, now
	}
}

func (g *garbage) deduct(values tallies, ts uint64, at time.Time) {
	g.charge(values, func(l *valueLog, t tally) {
		l.live, l.buriedTs, l.buriedAt = l.live.plus(tally{-t.values, -t.bytes}), ts, at
	})
}

func (g *garbage) forget(n uint64) {
	g.mu.Lock()
	defer g.mu.Unlock()
	delete(g.logs, n)
	g.origins.forget(n)
	g.removed++
}

func (g *garbage) inTables() (bytes int64, lastAdded time.Time) {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.tableBytes, g.tablesAt
}

func (g *garbage) dropFromTables(bytes int64) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.tableBytes = max(0, g.tableBytes-bytes)
}

func (g *garbage) valueLogs() []valueLog {
	g.mu.Lock()
	defer g.mu.Unlock()
	logs := make([]valueLog, 0, len(g.logs))
	for _, l := range g.logs {
		logs = append(logs, *l)
	}
	return logs
}

func (g *garbage) liveIn(n uint64) tally {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.logs[n].live
}

// files returns how many value logs there are, and how many more Badger has open.
func (g *garbage) files() (present, removed int) {
	g.mu.Lock()
	defer g.mu.Unlock()
	return len(g.logs), g.removed
}

// countGarbage adds what Badger held at the start. Until then nothing may be reclaimed.
func (d *Disk) countGarbage() error {
	if err := d.findOrigins(); err != nil {
		return err
	}
	g := &d.garbage
	live, tableBytes := tallies{}, int64(0)
	err := d.versions(nil, d.reclaim.startTs, func(item *badger.Item, newest bool) error {
		if !newest || item.IsDeletedOrExpired() {
			tableBytes += tableBytesOf(item)
		} else if isLong(item) {
			live.add(item.Version(), tally{1, item.EstimatedSize()})
		}
		return d.halted()
	})
	if err != nil {
		return err
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	g.charge(live, func(l *valueLog, t tally) { l.live = l.live.plus(t) })
	g.deduct(g.early, g.earlyTs, g.earlyAt)
	g.tableBytes += tableBytes
	g.counted, g.early = true, nil
	return nil
}
