package persistence

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"os"

	"github.com/dgraph-io/badger/v4"
)

// recoverStore opens Badger and brings it to the last whole commit.
func (d *Disk) recoverStore() error {
	known, err := d.dir.readDamage()
	if err != nil && !d.options.AcceptLoss {
		return err
	}
	if known.Loss != "" && !d.options.AcceptLoss {
		return known.err()
	}
	if err := d.dir.upgrade(); err != nil {
		return err
	}
	tablesTs, err := d.checkTables(&known)
	if err != nil {
		return err
	}
	if err := d.prepareLogs(); err != nil {
		return err
	}
	db, err := badger.OpenManaged(d.badgerOptions())
	if err != nil {
		return errors.New("opening Badger: " + logLine("%v", []any{err}))
	}
	d.db = db
	newestTs := db.MaxVersion()
	d.ts.Store(newestTs)
	if err := d.survey(); err != nil {
		return err
	}

	h, loss := d.findHead(tablesTs, newestTs, d.dir.readWitness())
	if loss != "" {
		known.Loss = loss
	}
	if err := d.settleDamage(known); err != nil {
		return err
	}
	d.publish(h)
	if known.Loss == "" && h.ts == newestTs {
		return nil
	}
	return d.undoParts()
}

// prepareLogs removes what a crash can leave and Badger refuses to open, and
// seals the newest value log.
func (d *Disk) prepareLogs() error {
	const discardBytes = 1 << 20
	removeIfShorter := func(path string, size int64) error {
		if info, err := os.Stat(path); err != nil || info.Size() >= size {
			return nil
		}
		return os.Remove(path)
	}
	found, err := d.dir.list()
	if err != nil {
		return err
	}
	for _, n := range found.wals {
		err = errors.Join(err, removeIfShorter(d.dir.walPath(n), logHeaderBytes))
	}
	var newest uint64
	for _, n := range found.logs {
		newest = n
		err = errors.Join(err, removeIfShorter(d.dir.logPath(n), logHeaderBytes))
	}
	if err := errors.Join(err, removeIfShorter(d.dir.join(discardName), discardBytes)); err != nil || newest == 0 {
		return err
	}
	return d.sealLog(newest)
}

// findHead returns the last whole commit, and says what was lost if Badger cut
// a write-ahead log short, which it does in silence at the first bad entry.
// Transactions up to tablesTs are in tables; later ones came from those logs.
func (d *Disk) findHead(tablesTs, newestTs uint64, witness head) (h head, loss string) {
	txn := d.db.NewTransactionAt(math.MaxUint64, false)
	defer txn.Discard()
	it := txn.NewKeyIterator([]byte(headKey), badger.IteratorOptions{})
	defer it.Close()
	it.Rewind()
	if newestTs > 0 {
		err := ErrNotFound
		if it.Valid() && it.Item().Version() == newestTs {
			h, err = decodeHead(it.Item())
		}
		if err != nil {
			return head{number: witness.number, ts: newestTs}, "the record of the last commit is gone"
		}
	}
	if h.number < witness.number {
		return h, fmt.Sprintf("commit %d was synced, but the store ends at commit %d", witness.number, h.number)
	}
	for ts := newestTs; ts > tablesTs; ts-- {
		if !it.Valid() || it.Item().Version() != ts {
			return h, fmt.Sprintf("a write-ahead log is cut short, and commits before %d are missing", h.number)
		}
		it.Next()
	}
	return h, ""
}

// undoParts gives each key written by an unfinished batch the value it had
// before. That is a batch too, so a crash meanwhile only means doing it again.
func (d *Disk) undoParts() error {
	txn := d.db.NewTransactionAt(math.MaxUint64, false)
	defer txn.Discard()
	it := txn.NewIterator(badger.IteratorOptions{AllVersions: true, SinceTs: d.head.ts})
	defer it.Close()
	b := batch{d: d}
	var key []byte
	var garbage int64
	for it.Seek([]byte{localPrefix}); it.Valid(); it.Next() {
		garbage += it.Item().EstimatedSize()
		if bytes.Equal(it.Item().Key(), key) {
			continue
		}
		key = it.Item().KeyCopy(nil)
		value, _, err := d.get(key, d.head.ts)
		if errors.Is(err, ErrDamaged) {
			value = []byte{} // stays unreadable
		}
		if err := b.add(key, value); err != nil {
			return err
		}
	}
	return b.finish(d.head.number, garbage)
}
