package diskstore

import (
	"encoding/binary"
	"reflect"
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

// tallies are by the number of the value log.
type tallies map[uint64]tally

func (ts tallies) add(n uint64, t tally) { ts[n] = ts[n].plus(t) }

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
}

// pointerField is the one thing that Badger's Item knows and does not tell: where
// its value lies. That starts with the number of the value log.
var pointerField, _ = reflect.TypeFor[badger.Item]().FieldByName("vptr")

// valueLogOf returns false for a value that lies beside its key. Only one in a
// value log has a header and a checksum to its size.
func valueLogOf(item *badger.Item) (n uint64, long bool) {
	if item.EstimatedSize() <= item.KeySize()+item.ValueSize() {
		return 0, false
	}
	return uint64(binary.NativeEndian.Uint32(reflect.ValueOf(item).Elem().Field(pointerField.Index[0]).Bytes())), true
}

// tableBytesOf is about what an item takes in a table.
func tableBytesOf(item *badger.Item) int64 {
	const pointerBytes = 12
	if _, long := valueLogOf(item); long {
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
func (g *garbage) wrote(t tally) {
	g.mu.Lock()
	defer g.mu.Unlock()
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
	for n, t := range values {
		if l := g.logs[n]; l != nil {
			l.live, l.buriedTs, l.buriedAt = l.live.plus(tally{-t.values, -t.bytes}), ts, now
		}
	}
	g.tableBytes, g.tablesAt = g.tableBytes+tableBytes, now
}

func (g *garbage) forget(n uint64) {
	g.mu.Lock()
	defer g.mu.Unlock()
	delete(g.logs, n)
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

// countGarbage adds what Badger held at the start. Until then the counts are only
// those of later batches, and nothing may be reclaimed.
func (d *Disk) countGarbage() error {
	live, tableBytes := tallies{}, int64(0)
	err := d.versions(nil, d.reclaim.startTs, func(item *badger.Item, newest bool) error {
		if !newest || item.IsDeletedOrExpired() {
			tableBytes += tableBytesOf(item)
		} else if n, long := valueLogOf(item); long {
			live.add(n, tally{1, item.EstimatedSize()})
		}
		return d.halted()
	})
	if err != nil {
		return err
	}
	g := &d.garbage
	g.mu.Lock()
	defer g.mu.Unlock()
	for n, t := range live {
		if l := g.logs[n]; l != nil {
			l.live = l.live.plus(t)
		}
	}
	g.tableBytes += tableBytes
	d.reclaim.counted = true
	return nil
}
