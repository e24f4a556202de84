package diskstore

import (
	"bytes"
	"errors"
	"fmt"
	"runtime/debug"
	"sync"

	"github.com/dgraph-io/badger/v4"

	"github.com/settmq/settmq/persistence"
)

var errUnreadable = fmt.Errorf("%w: a value cannot be read from the value log", persistence.ErrDamaged)

// reading runs a short read of Badger, which is not reopened meanwhile.
//
// Badger trusts parts of a block before it checks them, and reads its files
// through mappings, so damage and a failing disk both show as a panic.
func (d *Disk) reading(read func() error) (err error) {
	d.dbMu.RLock()
	defer d.dbMu.RUnlock()
	if d.db == nil {
		return errors.Join(persistence.ErrClosed, d.failed())
	}
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("%w: Badger cannot read its files: %v", persistence.ErrDamaged, cause)
			if _, fault := cause.(interface{ Addr() uintptr }); fault || d.options.CheckReads {
				_ = d.fail(err) // Badger may have kept a lock
			}
		}
	}()
	return read()
}

// lookUp shows use the version of a Badger key that counts at ts, or returns
// ErrNotFound.
func (d *Disk) lookUp(key []byte, ts uint64, use func(*badger.Item) error) error {
	return d.lookUpChecking(true, key, ts, use)
}

// lookUpChecking is lookUp, which without check may miss a version in a damaged block.
func (d *Disk) lookUpChecking(check bool, key []byte, ts uint64, use func(*badger.Item) error) error {
	return d.reading(func() error {
		txn := d.db.NewTransactionAt(ts, false)
		defer txn.Discard()
		item, err := txn.Get(key)
		if check {
			if _, err := d.checkBlocks(key, key); err != nil {
				return err
			}
		}
		if errors.Is(err, badger.ErrKeyNotFound) {
			return persistence.ErrNotFound
		}
		if err != nil {
			return err
		}
		return use(item)
	})
}

// get returns the value that a Badger key had at ts.
func (d *Disk) get(key []byte, ts uint64) (value []byte, err error) {
	err = d.lookUp(key, ts, func(item *badger.Item) (err error) {
		value, err = copyValue(item)
		return err
	})
	return value, err
}

// copyValue knows that Badger gives an unreadable value as an empty one.
func copyValue(item *badger.Item) (value []byte, _ error) {
	err := item.Value(func(v []byte) error {
		value = bytes.Clone(v)
		return nil
	})
	if err != nil || len(value) == 0 {
		return nil, errUnreadable
	}
	return value, nil
}

// cursor walks Badger's keys. Between two steps it may lose its iterator to a
// reopening, and then it finds its place again. So a long scan holds up nothing.
type cursor struct {
	d         *Disk
	from, to  []byte
	ts        uint64
	key       []byte // the last one passed
	unchecked []byte // where the blocks begin that it has yet to check; nil if there are none

	txn *badger.Txn
	it  *badger.Iterator
}

// cursors are those that have an iterator.
type cursors struct {
	mu   sync.Mutex
	open map[*cursor]struct{}
}

// walk visits the Badger keys in [from, to) that had a value at ts.
func (d *Disk) walk(from, to []byte, ts uint64, visit lazyVisit) error {
	c := &cursor{d: d, from: from, to: to, ts: ts, unchecked: from}
	defer func() {
		d.dbMu.RLock()
		defer d.dbMu.RUnlock()
		c.release()
	}()
	var found bool
	var key []byte
	value, step := c.value, func() error {
		found = c.step()
		return c.checkBlocks(found)
	}
	for {
		if err := d.reading(step); err != nil || !found {
			return err
		}
		key = append(key[:0], c.key...)
		if !visit(key, value) {
			return nil
		}
	}
}

// step moves to the next key that has a value.
//
// It asks for all versions and skips them itself. Left to do that, Badger runs
// two live keys ahead, over any number of deleted ones, and ignores to.
func (c *cursor) step() bool {
	const seekAfterVersions = 16
	if c.it != nil {
		c.it.Next()
	} else {
		c.acquire()
	}
	for older := 0; c.it.Valid(); {
		item := c.it.Item()
		switch {
		case bytes.Compare(item.Key(), c.to) >= 0:
			return false
		case !bytes.Equal(item.Key(), c.key):
			c.key, older = append(c.key[:0], item.Key()...), 0
			if !item.IsDeletedOrExpired() {
				return true
			}
		case older == seekAfterVersions:
			c.it.Seek(append(c.key, 0))
			continue
		default:
			older++
		}
		c.it.Next()
	}
	return false
}

// checkBlocks covers the way that a step has come.
func (c *cursor) checkBlocks(found bool) (err error) {
	reached := c.to
	if found {
		reached = c.key
	}
	if c.unchecked != nil && bytes.Compare(reached, c.unchecked) >= 0 {
		c.unchecked, err = c.d.checkBlocks(c.unchecked, reached)
	}
	return err
}

// value returns nil if the value is unreadable.
func (c *cursor) value() (value []byte) {
	placed := false
	_ = c.d.reading(func() (err error) {
		placed = c.it != nil
		if placed {
			value, err = copyValue(c.it.Item())
		}
		return err
	})
	if !placed {
		value, _ = c.d.get(c.key, c.ts)
	}
	return value
}

func (c *cursor) acquire() {
	shared := 0
	for shared < min(len(c.from), len(c.to)) && c.from[shared] == c.to[shared] {
		shared++
	}
	c.txn = c.d.db.NewTransactionAt(c.ts, false)
	c.it = c.txn.NewIterator(badger.IteratorOptions{AllVersions: true, Prefix: c.from[:shared]})
	all := &c.d.cursors
	all.mu.Lock()
	if all.open == nil {
		all.open = make(map[*cursor]struct{})
	}
	all.open[c] = struct{}{}
	all.mu.Unlock()
	if c.key == nil {
		c.it.Seek(c.from)
	} else {
		c.unchecked = bytes.Clone(c.key) // the tables are others now
		c.it.Seek(append(c.key, 0))
	}
}

// release needs dbMu: shared for the cursor's owner, exclusive for anybody else.
func (c *cursor) release() {
	if c.it == nil {
		return
	}
	c.it.Close()
	c.txn.Discard()
	c.it, c.txn = nil, nil
	all := &c.d.cursors
	all.mu.Lock()
	defer all.mu.Unlock()
	delete(all.open, c)
}

// versions visits every version up to ts of the Badger keys with a prefix, deletes
// included. Badger cannot be reopened meanwhile.
func (d *Disk) versions(prefix []byte, ts uint64, visit func(item *badger.Item, newest bool) error) error {
	return d.reading(func() error {
		txn := d.db.NewTransactionAt(ts, false)
		defer txn.Discard()
		it := txn.NewIterator(badger.IteratorOptions{AllVersions: true, Prefix: prefix})
		defer it.Close()
		var key []byte
		for it.Rewind(); it.Valid(); it.Next() {
			item := it.Item()
			newest := !bytes.Equal(item.Key(), key)
			key = append(key[:0], item.Key()...)
			if err := visit(item, newest); err != nil {
				return err
			}
		}
		return nil
	})
}
