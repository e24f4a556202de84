package persistence

import (
	"errors"
	"fmt"
	"math"
	"os"
	"time"

	"github.com/dgraph-io/badger/v4"
	"github.com/dgraph-io/badger/v4/y"
)

// The tables lie in two levels. Level 0, the flushed memtables, is merged into
// level 1 when it is half that one's size, which keeps the cost per byte
// constant, or when it has so many tables that reads suffer.
const (
	minLevel0Tables = 4
	maxLevel0Tables = 64
)

// compactAll merges all that has been written into level 1, dropping what no
// reader can see.
//
// Collecting a log copies even a deleted value, under its old timestamp, if the
// delete has not met it yet. The copy lands in the memtable, above the delete,
// and a compaction that dropped the delete without seeing the copy would bring
// the value back. So Badger's own compactors cannot be used, the memtable is
// flushed first, and only a compaction of all of level 0 may drop anything.
func (d *Disk) compactAll() error {
	for {
		spares, err := d.prepareCompaction()
		if err != nil {
			return err
		}
		closeAll(spares)
		flushed, err := d.flush()
		if err != nil {
			return err
		}
		tables := d.db.Tables()
		if len(tables) < 2 {
			continue // Badger sees no point in compacting a lone table
		}
		var discardTs uint64
		whole := takesAllOfLevel0(tables)
		if whole {
			discardTs = d.readers.oldest()
		}
		if err := d.compact(tables, discardTs); err != nil {
			return err
		}
		if !whole {
			continue
		}
		if discardTs < flushed.ts {
			return fmt.Errorf("%w: a long read keeps old values", errPostponed)
		}
		d.writeMu.Lock()
		defer d.writeMu.Unlock()
		b := batch{d: d}
		return b.finish(d.head.number, -flushed.garbageBytes)
	}
}

// takesAllOfLevel0 foretells Badger's choice: the tables of level 0 from the
// oldest, for as long as each overlaps those before it.
func takesAllOfLevel0(tables []badger.TableInfo) bool {
	var left, right []byte
	for _, t := range tables { // in order of level, then of age
		if t.Level > 0 {
			break
		}
		l, r := y.KeyWithTs(y.ParseKey(t.Left), math.MaxUint64), y.KeyWithTs(y.ParseKey(t.Right), 0)
		if left != nil && (y.CompareKeys(l, right) > 0 || y.CompareKeys(r, left) < 0) {
			return false
		}
		if left == nil || y.CompareKeys(l, left) < 0 {
			left = l
		}
		if right == nil || y.CompareKeys(r, right) > 0 {
			right = r
		}
	}
	return true
}

// flush returns once all up to the returned head is in tables.
//
// Badger's only call that flushes, DropPrefix, blocks reads and writes for a
// whole compaction. Instead, fill the write-ahead log until it rotates. Deletes
// of the same long keys at the same timestamp do that and take little memory.
func (d *Disk) flush() (head, error) {
	const paddingKeyBytes = 16 << 10
	d.writeMu.Lock()
	b := batch{d: d}
	// With this key the table spans the key space, so all of level 1 is merged.
	err := b.add([]byte{paddingPrefix}, nil)
	if err == nil {
		err = b.finish(d.head.number, 0)
	}
	h, wal := d.head, d.dir.active.Load().wal
	d.writeMu.Unlock()

	keys := make([][]byte, min(16, d.db.MaxBatchSize()/(paddingKeyBytes+entryOverheadBytes)-1))
	for i := range keys {
		keys[i] = make([]byte, paddingKeyBytes)
		keys[i][0], keys[i][1] = paddingPrefix, byte(i)
	}
	for err == nil && d.dir.active.Load().wal == wal {
		err = d.pad(keys)
	}
	for err == nil && !d.inTables(h.ts) {
		time.Sleep(time.Millisecond)
		err = d.halted()
	}
	return h, err
}

func (d *Disk) pad(keys [][]byte) error {
	d.writeMu.Lock()
	defer d.writeMu.Unlock()
	if err := d.halted(); err != nil {
		return err
	}
	txn := d.db.NewTransactionAt(1, true)
	defer txn.Discard()
	for _, key := range keys {
		if err := txn.Delete(key); err != nil {
			return err
		}
	}
	return d.commitAt(txn, 1)
}

// inTables reports whether the transaction at ts has been flushed, and with it
// all that was written earlier.
func (d *Disk) inTables(ts uint64) bool {
	for _, t := range d.db.Tables() {
		if t.MaxVersion >= ts {
			return true
		}
	}
	return false
}

// compactionBytes bounds what a flush and a compaction write.
func (d *Disk) compactionBytes() int64 {
	levels := d.db.Levels()
	return levels[0].Size + levels[1].Size + 2*d.options.memtableBytes
}

// prepareCompaction makes sure of the space and inodes for a compaction, and
// returns a descriptor for each table that it may create.
func (d *Disk) prepareCompaction() (chan *os.File, error) {
	bytes := d.compactionBytes()
	free, err := d.checkSpace()
	if err != nil {
		return nil, err
	}
	free.inodes -= tablesFor(bytes)
	if err := d.checkRoom(free, bytes); err != nil {
		return nil, fmt.Errorf("%w: %w", errPostponed, err)
	}
	const passing = 4 // left free for commits meanwhile
	spares, err := d.holdDescriptors(int(tablesFor(bytes)) + passing)
	if err != nil {
		return nil, err
	}
	for range passing {
		closeOne(spares)
	}
	d.space.lowDescriptors.Store(false)
	return spares, nil
}

// compact runs one compaction of level 0 into level 1.
func (d *Disk) compact(before []badger.TableInfo, discardTs uint64) error {
	r := &d.reclaim
	if err := d.verifyTables(before); err != nil {
		return err
	}
	spares, err := d.prepareCompaction()
	if err != nil {
		return err
	}
	defer closeAll(spares)
	defer d.reserve(d.compactionBytes())()
	r.spares, r.compactions = spares, 0
	r.keysOut.Store(0)
	d.db.SetDiscardTs(discardTs)
	if err := d.interruptible(func() error { return d.db.Flatten(1) }); err != nil {
		return err
	}

	old := make(map[uint64]bool, len(before))
	for _, t := range before {
		old[t.ID] = true
	}
	var stored uint64
	for _, t := range d.db.Tables() {
		if t.Level > 0 && !old[t.ID] {
			stored += uint64(t.KeyCount)
		}
	}
	if stored >= r.keysOut.Load() {
		return nil
	}
	d.holes.Store(&[]hole{{To: []byte(lastKey), Ts: math.MaxUint64}})
	closeAll(spares)
	known, _ := d.dir.readDamage() // this loss outweighs any other
	known.Loss = fmt.Sprintf("a compaction could not create a table and dropped %d keys", r.keysOut.Load()-stored)
	return errors.Join(known.err(), d.dir.writeDamage(known))
}

// beforeCompaction ends Flatten after one compaction. It would go on for as
// long as commits fill level 0, with tables that nothing was checked for.
func (d *Disk) beforeCompaction() {
	if d.reclaim.compactions++; d.reclaim.compactions > 1 {
		panic(interruption{})
	}
}

// beforeTable is called just before a compaction creates a table of so many
// keys. If that fails, Badger drops them and reports success.
func (d *Disk) beforeTable(keys uint64) {
	d.reclaim.keysOut.Add(keys)
	closeOne(d.reclaim.spares)
}

// holdDescriptors opens n descriptors, or raises the alarm.
func (d *Disk) holdDescriptors(n int) (chan *os.File, error) {
	spares := make(chan *os.File, n)
	for range n {
		f, err := os.Open(os.DevNull)
		if err != nil {
			closeAll(spares)
			d.space.lowDescriptors.Store(true)
			return nil, fmt.Errorf("%w: %w", errPostponed, err)
		}
		spares <- f
	}
	return spares, nil
}

func closeOne(spares chan *os.File) bool {
	select {
	case f := <-spares:
		_ = f.Close()
		return true
	default:
		return false
	}
}

func closeAll(spares chan *os.File) {
	for closeOne(spares) {
	}
}
