package persistence

import (
	"fmt"

	"github.com/dgraph-io/badger/v4"
)

// Last implements Store.
func (d *Disk) Last() uint64 { return d.last.Load() }

// Apply implements Store. It fails, rather than fault, if the disk has no room
// for c.
func (d *Disk) Apply(c *Commit) error {
	if err := d.halted(); err != nil {
		return err
	}
	if err := c.checkFollows(d.Last()); err != nil {
		return err
	}
	var keyBytes, diskBytes int
	for i := range c.Writes {
		w := &c.Writes[i]
		keyBytes += maxPrefixBytes + len(w.Key)
		diskBytes += 2*(entryOverheadBytes+len(w.Key)) + len(w.Value)
	}
	free, err := d.awaitRoom(int64(diskBytes))
	if err != nil {
		return d.fail(fmt.Errorf("commit %d: %w", c.Number, err))
	}
	if free.bytes-int64(diskBytes) < d.freeLimit() {
		// Left to the next commit, the alarm would come one commit later.
		defer d.noticeSpace()
	}
	garbage := d.estimateGarbage(c)

	d.writeMu.Lock()
	defer d.writeMu.Unlock()
	if err := d.halted(); err != nil {
		return err
	}
	b := batch{d: d}
	keys := make([]byte, 0, keyBytes)
	for _, w := range c.Writes {
		start := len(keys)
		keys = appendKey(keys, d.head.generation, w.Space, w.Key)
		if err := b.add(keys[start:len(keys):len(keys)], w.Value); err != nil {
			return err
		}
	}
	b.swap = c.Swap
	return b.finish(c.Number, garbage)
}

// entryOverheadBytes bounds what Badger adds to a key and value, wherever it
// counts or stores them.
const entryOverheadBytes = 48

// batch writes any amount atomically, with writeMu held.
//
// What does not fit one transaction goes in parts, each under its real keys at
// its own timestamp, so nothing is written twice. Readers and the discard
// timestamp stay at the head's timestamp, which only the final part moves. A
// crash before that leaves both the parts and what they replaced, and recovery
// puts the latter back.
type batch struct {
	d   *Disk
	txn *badger.Txn
	// swap has finish turn to the other generation. It is set after the last add.
	swap bool

	// What txn holds.
	entries, inlineBytes, logBytes int64
}

// add puts value under a Badger key, or deletes the key if value is nil. Both
// must stay unchanged until finish returns.
func (b *batch) add(key, value []byte) error {
	const headRoom = 256
	d := b.d
	inline, logged := int64(entryOverheadBytes+len(key)), int64(0)
	if len(value) < inlineBelowBytes {
		inline += int64(len(value))
	} else {
		logged = inline + int64(len(value))
	}
	// Badger rotates the value log only between transactions. If one outgrows
	// the mapping, twice logBytes, the file is remapped under its readers.
	if b.entries+4 >= d.db.MaxBatchCount() ||
		b.inlineBytes+inline+headRoom >= d.db.MaxBatchSize() ||
		b.logBytes > 0 && b.logBytes+logged > d.options.logBytes/2 {
		if err := b.commitPart(d.head); err != nil {
			return err
		}
		if err := d.betweenParts(); err != nil {
			return d.fail(err)
		}
	}
	b.entries++
	b.inlineBytes += inline
	b.logBytes += logged
	var err error
	if value == nil {
		err = b.transaction().Delete(key)
	} else {
		err = b.transaction().Set(key, value)
	}
	if err != nil {
		return d.fail(fmt.Errorf("writing to Badger: %w", err))
	}
	return nil
}

// betweenParts notices a disk that something else fills during a long batch.
func (d *Disk) betweenParts() error {
	if d.options.afterPart != nil {
		if err := d.options.afterPart(); err != nil {
			return err
		}
	}
	free, err := statFilesystem(d.dir.path)
	if err != nil {
		return err
	}
	return d.checkRoom(free, 0)
}

// finish completes the batch as commit number, and shows it to readers.
func (b *batch) finish(number uint64, garbageBytes int64) error {
	d := b.d
	next := d.head
	next.number, next.ts = number, d.ts.Load()+1
	if b.swap {
		next.generation ^= 1
	}
	next.garbageBytes = max(0, next.garbageBytes+garbageBytes)
	if err := b.commitPart(next); err != nil {
		return err
	}
	if err := d.dir.writeWitness(next); err != nil {
		return d.fail(err)
	}
	d.publish(next)
	if garbageBytes > 0 {
		d.reclaim.nudge()
	}
	return nil
}

func (d *Disk) publish(h head) {
	d.head = h
	d.readers.advance(view{h.ts, h.generation})
	d.last.Store(h.number)
	d.reclaim.garbageBytes.Store(h.garbageBytes)
}

func (b *batch) transaction() *badger.Txn {
	if b.txn == nil {
		b.txn = b.d.db.NewTransactionAt(b.d.ts.Load(), true)
	}
	return b.txn
}

func (b *batch) commitPart(h head) error {
	d, txn := b.d, b.transaction()
	*b = batch{d: d}
	if err := txn.Set([]byte(headKey), h.encode()); err != nil {
		return d.fail(fmt.Errorf("writing to Badger: %w", err))
	}
	return d.commitAt(txn, d.ts.Add(1))
}

// commitAt returns nil only if txn, and the names of the files it went to, are
// on disk.
func (d *Disk) commitAt(txn *badger.Txn, ts uint64) error {
	if err := d.failed(); err != nil {
		return err // after a failed rotation, one more write would exit the process
	}
	if err := txn.CommitAt(ts, nil); err != nil {
		return d.fail(fmt.Errorf("writing to Badger: %w", err))
	}
	if d.dir.rotated() {
		if err := d.survey(); err != nil {
			return d.fail(err)
		}
		d.reclaim.nudge()
	}
	return d.failed() // a failed sync of the value log is only logged
}
