package diskstore

import (
	"errors"
	"fmt"
	"sync"

	"github.com/dgraph-io/badger/v4"

	"github.com/settmq/settmq/persistence"
	"github.com/settmq/settmq/persistence/diskstore/internal/badgerfile"
)

// partBytes bounds the long values of one transaction.
const partBytes = 2 * persistence.MaxValueBytes

var partBuffers = sync.Pool{New: func() any { return new([partBytes]byte) }}

// batch writes any amount to Badger atomically, with writeMu held.
//
// The writes go in parts, each a transaction at its own timestamp. Once all are
// synced, one more transaction moves the head. Readers and the discard timestamp
// stay at the head's timestamp, so a crash before that leaves both the parts and
// what they replaced, and recovery removes the former.
type batch struct {
	d       *Disk
	release func()
	before  uint64 // the timestamp that it started from

	// swap has finish turn to the other generation, and edit changes the view in
	// the same step as the timestamp.
	swap bool
	edit func(*view)

	tableGarbage int64
	buried       tallies // the values that it makes garbage
	wroteValues  bool
	writtenBytes int64 // at least, by its parts
	layerBytes   int64 // that Room counts for the layer that it moves

	// The part being gathered.
	txn                  *badger.Txn
	entries, inlineBytes int64
	long                 tally
	values               *[partBytes]byte
	valuesUsed           int
}

// beginBatch makes sure of room for so many bytes, or returns errPostponed. The
// caller ends the batch.
func (d *Disk) beginBatch(bytes int64) (*batch, error) {
	if err := d.failed(); err != nil {
		return nil, err
	}
	// Short entries lie in the write-ahead log as well, until it is flushed.
	release, err := d.reserve(bytes + min(bytes, d.options.memtableBytes) + d.flushBytes())
	if err != nil {
		return nil, err
	}
	return &batch{d: d, release: release, before: d.ts, buried: tallies{}}, nil
}

func (b *batch) end() {
	if b.txn != nil {
		b.txn.Discard()
	}
	if b.values != nil {
		partBuffers.Put(b.values)
	}
	b.release()
}

// buffer returns room for the value that is added next.
func (b *batch) buffer(size int) ([]byte, error) {
	if b.values == nil {
		b.values = partBuffers.Get().(*[partBytes]byte)
	}
	if b.valuesUsed+size > partBytes {
		if err := b.commitPart(); err != nil {
			return nil, err
		}
		b.valuesUsed = 0
	}
	b.valuesUsed += size
	return b.values[b.valuesUsed-size : b.valuesUsed], nil
}

// put gives a Badger key a value, or deletes it if value is nil. A batch does that
// once for a key at most. It counts what the key held as garbage, and spares
// Badger the delete of a key that it never had.
func (b *batch) put(key, value []byte) error {
	// A new value is written whatever is found, so only a delete rests on finding nothing.
	err := b.d.lookUpChecking(value == nil, key, b.before, func(item *badger.Item) error {
		b.tableGarbage += tableBytesOf(item)
		if isLong(item) {
			b.buried.add(item.Version(), tally{1, item.EstimatedSize()})
		}
		return nil
	})
	switch {
	case errors.Is(err, persistence.ErrNotFound):
		if value == nil {
			return nil
		}
	case err != nil:
		return b.d.fail(err)
	case value == nil:
		b.tableGarbage += int64(len(key)) + tableEntryBytes
	}
	b.d.definitions.notice(key)
	return b.add(key, value)
}

// putFresh is put without the look at what the key held. That can only be a short value,
// and a merge of the tables, which their growth brings about, drops it uncounted.
func (b *batch) putFresh(key, value []byte) error {
	b.d.definitions.notice(key)
	return b.add(key, value)
}

// add needs key and value to stay unchanged until the part is committed.
func (b *batch) add(key, value []byte) error {
	const headRoom = 256
	db := b.d.db
	inline, long := int64(entryOverheadBytes+len(key)), tally{}
	if len(value) < inlineBelowBytes {
		inline += int64(len(value))
	} else {
		long = tally{1, badgerfile.ValueEntryBytes(len(key), len(value))}
	}
	// Badger starts a new value log only between transactions. If one outgrows the
	// mapping, twice the file's size, the file is remapped under its readers.
	if b.entries+4 >= db.MaxBatchCount() || b.inlineBytes+inline+headRoom >= db.MaxBatchSize() ||
		b.long.values > 0 && b.long.bytes+long.bytes > min(partBytes, b.d.options.valueLogBytes/2) {
		if err := b.commitPart(); err != nil {
			return err
		}
	}
	b.entries++
	b.inlineBytes += inline
	b.long = b.long.plus(long)
	var err error
	if value == nil {
		err = b.transaction().Delete(key)
	} else {
		err = b.transaction().Set(key, value)
	}
	if err != nil {
		return b.d.fail(fmt.Errorf("writing to Badger: %w", err))
	}
	return nil
}

func (b *batch) transaction() *badger.Txn {
	if b.txn == nil {
		b.txn = b.d.db.NewTransactionAt(b.d.ts, true)
	}
	return b.txn
}

func (b *batch) commitPart() error {
	d := b.d
	if b.txn == nil {
		return nil
	}
	// Something else may fill the disk during a long batch, which cannot be taken back.
	err := d.onceThereIsRoom(func() error { return d.makeRoom(2*b.inlineBytes + b.long.bytes + d.flushBytes()) })
	if err == nil {
		// The earlier parts have just been measured, so Room need not count them twice.
		d.readers.update(func(v *view) { v.movedBytes = min(b.writtenBytes, b.layerBytes) })
		b.writtenBytes += b.long.bytes + b.inlineBytes/2
		b.wroteValues = b.wroteValues || b.long.values > 0
		err = b.commit(d.head)
	}
	if err == nil && d.options.afterPart != nil {
		err = d.options.afterPart()
	}
	if err != nil {
		return d.fail(err)
	}
	return nil
}

func (b *batch) commit(h head) error {
	d, txn := b.d, b.transaction()
	if err := txn.Set([]byte(headKey), h.encode()); err != nil {
		return fmt.Errorf("writing to Badger: %w", err)
	}
	inlineBytes, long := b.inlineBytes, b.long
	b.txn, b.entries, b.inlineBytes, b.long = nil, 0, 0, tally{}
	b.tableGarbage += headBytes + tableEntryBytes
	if long.values > 0 {
		end := badgerfile.LogHeaderBytes + d.garbage.written()
		preparePages(d.dir.valueLogPath(d.writing.valueLog), end, end+long.bytes)
	}
	return d.commitTransaction(txn, inlineBytes, long)
}

// finish completes the batch as commit number, and shows it to readers.
func (b *batch) finish(number uint64) error {
	d := b.d
	if err := b.commitPart(); err != nil {
		return err
	}
	next := head{number: number, ts: d.ts + 1, generation: d.head.generation, valueLog: uint32(d.writing.valueLog)}
	if b.swap {
		next.generation ^= 1
		d.definitions.stale.Store(true)
	}
	if err := b.moveHead(next); err != nil {
		return d.fail(err)
	}
	d.witness.noteHead(next)
	d.garbage.bury(b.buried, b.tableGarbage, next.ts)
	// Room counts these bytes twice for a moment, and never not at all.
	d.measureSpace()
	d.publish(next, b.edit)
	d.updateRoom()
	d.reclaim.wake.raise()
	return nil
}

// moveHead syncs the parts first, because the pages of a mapping reach the disk
// in any order.
func (b *batch) moveHead(next head) error {
	d := b.d
	var valuesErr, keysErr error
	var values sync.WaitGroup
	if b.wroteValues {
		values.Go(func() { valuesErr = syncMapped(d.dir.valueLogPath(d.writing.valueLog)) })
	}
	if d.ts > b.before {
		keysErr = syncMapped(d.dir.walPath(d.writing.wal))
	}
	values.Wait()
	if err := errors.Join(valuesErr, keysErr); err != nil {
		return err
	}
	if err := b.commit(next); err != nil {
		return err
	}
	return syncMapped(d.dir.walPath(d.writing.wal))
}

func (d *Disk) publish(h head, edit func(*view)) {
	d.head = h
	d.readers.update(func(v *view) {
		v.ts, v.generation, v.movedBytes = h.ts, h.generation, 0
		if edit != nil {
			edit(v)
		}
	})
}
