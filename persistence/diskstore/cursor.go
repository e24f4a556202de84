package diskstore

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"runtime/debug"
	"sync"

	"github.com/dgraph-io/badger/v4"

	"github.com/settmq/settmq/persistence"
	"github.com/settmq/settmq/persistence/diskstore/internal/badgerfile"
)

var errUnreadable = fmt.Errorf("%w: a value cannot be read from the value log", persistence.ErrDamaged)

// reading runs a short read of Badger, which is not reopened meanwhile.
func (d *Disk) reading(read func() error) error {
	d.dbMu.RLock()
	defer d.dbMu.RUnlock()
	if d.db == nil {
		return errors.Join(persistence.ErrClosed, d.failed())
	}
	return d.guarded(read)
}

// guarded stops the store if read panics. Badger trusts parts of a table before it checks
// them, and reads its files through mappings, so damage and a failing disk both show as that.
func (d *Disk) guarded(read func() error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("%w: Badger cannot read its files: %v", persistence.ErrDamaged, cause)
			_ = d.fail(err)
		}
	}()
	return read()
}

// lookUp shows use the version of a Badger key that counts at ts, or returns
// ErrNotFound.
func (d *Disk) lookUp(key []byte, ts uint64, use func(*badger.Item) error) error {
	return d.lookUpChecking(true, key, ts, use)
}

// lookUpChecking is lookUp, which without always may miss a version in a damaged block. But it
// never shows a long value in that one's place: counted as garbage twice, that would have its value
// log removed while another value lives there.
func (d *Disk) lookUpChecking(always bool, key []byte, ts uint64, use func(*badger.Item) error) error {
	return d.reading(func() error {
		if err := d.watch.Load().BeforeGet(key); err != nil {
			return d.fail(err)
		}
		txn := d.db.NewTransactionAt(ts, false)
		defer txn.Discard()
		item, err := txn.Get(key)
		if always || err == nil && isLong(item) {
			if err := d.watch.Load().AfterGet(key, ts); err != nil {
				return d.fail(err)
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
		value, err = d.copyValue(item)
		return err
	})
	return value, err
}

// copyValue knows that Badger gives an unreadable value as an empty one, and logs it.
func (d *Disk) copyValue(item *badger.Item) (value []byte, _ error) {
	err := item.Value(func(v []byte) error {
		value = bytes.Clone(v)
		return nil
	})
	if err != nil || len(value) == 0 {
		d.complaint.Store(nil)
		return nil, errUnreadable
	}
	return value, nil
}

// cursor walks Badger's keys. Between two steps it may lose its iterator to a
// reopening, and then it finds its place again. So a long scan holds up nothing.
type cursor struct {
	d        *Disk
	from, to []byte
	ts       uint64
	key      []byte // the last one passed
	shown    []byte // a copy, which a visitor may scribble on

	// If a value was asked for, the next step copies a short one while it has the lock.
	valueFunc func() []byte
	asked     bool
	short     []byte

	txn   *badger.Txn
	it    *badger.Iterator
	trail badgerfile.Trail
}

// cursors are those that have an iterator.
type cursors struct {
	mu   sync.Mutex
	open map[*cursor]struct{}
}

// idleCursors saves a short scan, which is the usual one, most of its allocations.
var idleCursors = sync.Pool{New: func() any {
	c := new(cursor)
	c.valueFunc = c.value
	return c
}}

// walk visits the Badger keys in [from, to) that had a value at ts.
func (d *Disk) walk(from, to []byte, ts uint64, visit lazyVisit) error {
	c := idleCursors.Get().(*cursor)
	c.d, c.from, c.to, c.ts = d, from, to, ts
	defer func() {
		d.dbMu.RLock()
		defer d.dbMu.RUnlock()
		c.release()
		*c = cursor{key: c.key[:0], shown: c.shown, valueFunc: c.valueFunc}
		idleCursors.Put(c)
	}()
	for {
		var found bool
		err := d.reading(func() (err error) {
			found, err = c.step()
			return err
		})
		if err != nil || !found {
			return err
		}
		c.shown = append(c.shown[:0], c.key...)
		if !visit(c.shown, c.valueFunc) {
			return nil
		}
	}
}

// step moves to the next key that has a value.
//
// It asks for all versions and skips them itself. Left to do that, Badger runs
// two live keys ahead, over any number of deleted ones, and ignores to.
func (c *cursor) step() (found bool, err error) {
	const seekAfterVersions = 16
	var item *badger.Item
	if c.it != nil {
		item, err = c.next()
	} else {
		c.acquire()
		item, err = c.seek()
	}
	for older := 0; item != nil; {
		switch {
		case !bytes.Equal(item.Key(), c.key):
			c.key, older = append(c.key[:0], item.Key()...), 0
			if !item.IsDeletedOrExpired() {
				c.short = nil
				if c.asked && !isLong(item) {
					c.short, _ = c.d.copyValue(item)
				}
				c.asked = false
				return true, nil
			}
		case older == seekAfterVersions:
			item, err = c.seek()
			continue
		default:
			older++
		}
		item, err = c.next()
	}
	return false, err
}

// seek moves to the first key that has not been passed. It returns no item at the end of
// the range, or with an error.
func (c *cursor) seek() (*badger.Item, error) {
	key := c.from
	if len(c.key) > 0 {
		key = append(c.key, 0)
	}
	if err := c.trail.Start(c.d.watch.Load(), key, c.ts); err != nil {
		return nil, c.d.fail(err)
	}
	c.it.Seek(key)
	return c.arrive()
}

// next is seek for the next version of any key.
func (c *cursor) next() (*badger.Item, error) {
	var err error
	if watch := c.d.watch.Load(); c.trail.Follows(watch) {
		err = c.trail.BeforeStep()
	} else { // the iterator may have had a flushed table before the watch did
		err = c.trail.Start(watch, c.key, c.it.Item().Version())
	}
	if err != nil {
		return nil, c.d.fail(err)
	}
	c.it.Next()
	return c.arrive()
}

// arrive checks the way that the iterator has come.
func (c *cursor) arrive() (item *badger.Item, _ error) {
	key, version := c.to, uint64(math.MaxUint64)
	if c.it.Valid() && bytes.Compare(c.it.Item().Key(), c.to) < 0 {
		item = c.it.Item()
		key, version = item.Key(), item.Version()
	}
	if err := c.trail.Reach(key, version); err != nil {
		return nil, c.d.fail(err)
	}
	return item, nil
}

// value returns nil if the value is unreadable.
func (c *cursor) value() (value []byte) {
	c.asked = true
	if c.short != nil {
		value, c.short = c.short, nil
		return value
	}
	placed := false
	_ = c.d.reading(func() (err error) {
		placed = c.it != nil
		if placed {
			value, err = c.d.copyValue(c.it.Item())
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
}

// release needs dbMu: shared for the cursor's owner, exclusive for anybody else.
func (c *cursor) release() {
	if c.it == nil {
		return
	}
	c.trail.Close()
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
	c := &cursor{d: d, from: prefix, to: []byte{0xff}, ts: ts} // past every key
	if len(prefix) > 0 {
		c.to = successor(bytes.Clone(prefix))
	}
	return d.reading(func() error {
		c.acquire()
		defer c.release()
		for item, err := c.seek(); ; item, err = c.next() {
			if item == nil {
				return err
			}
			newest := !bytes.Equal(item.Key(), c.key)
			c.key = append(c.key[:0], item.Key()...)
			if err := visit(item, newest); err != nil {
				return err
			}
		}
	})
}
