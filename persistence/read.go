package persistence

import (
	"bytes"
	"errors"
	"fmt"
	"runtime/debug"

	"github.com/dgraph-io/badger/v4"
)

// Get implements Store.
func (d *Disk) Get(s Space, key []byte) (value []byte, err error) {
	if err := s.check(); err != nil {
		return nil, err
	}
	v, err := d.readers.enter()
	if err != nil {
		return nil, err
	}
	defer d.readers.leave(v)
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if cause := recover(); cause != nil {
			value, err = nil, d.unreadable(cause)
		}
	}()
	value, _, err = d.get(appendKey(make([]byte, 0, maxPrefixBytes+len(key)), v.generation, s, key), v.ts)
	return value, err
}

// get returns the value that a Badger key had at ts, and when it was written.
//
// It uses an iterator, because that keeps value logs from being deleted. But an
// iterator picks its memtables just before it does so, and may hold a pointer
// to a value that has moved since: hence the second try.
func (d *Disk) get(key []byte, ts uint64) (value []byte, version uint64, err error) {
	if value, version, err = d.getOnce(key, ts); errors.Is(err, ErrDamaged) {
		return d.getOnce(key, ts)
	}
	return value, version, err
}

func (d *Disk) getOnce(key []byte, ts uint64) (value []byte, version uint64, err error) {
	txn := d.db.NewTransactionAt(ts, false)
	defer txn.Discard()
	it := txn.NewKeyIterator(key, badger.IteratorOptions{})
	defer it.Close()
	if it.Seek(key); it.Valid() {
		version = it.Item().Version()
	}
	if d.inHole(key, version) {
		return nil, version, errHole
	}
	if !it.Valid() || it.Item().IsDeletedOrExpired() {
		return nil, version, ErrNotFound
	}
	if value = copyValue(it.Item()); value == nil {
		return nil, version, fmt.Errorf("%w: a value cannot be read from the value log", ErrDamaged)
	}
	return value, version, nil
}

// copyValue returns nil for an unreadable value, which Badger gives as empty.
func copyValue(item *badger.Item) (value []byte) {
	err := item.Value(func(v []byte) error {
		value = bytes.Clone(v)
		return nil
	})
	if err != nil || len(value) == 0 {
		return nil
	}
	return value
}

// Scan implements Store.
func (d *Disk) Scan(r Range, visit func(key, value []byte) bool) (err error) {
	if err := r.Space.check(); err != nil {
		return err
	}
	v, err := d.readers.enter()
	if err != nil {
		return err
	}
	defer d.readers.leave(v)
	if r.endsBefore(r.From) {
		return nil
	}
	from := appendKey(make([]byte, 0, 2*maxPrefixBytes+len(r.From)+len(r.To)), v.generation, r.Space, r.From)
	skip := len(from) - len(r.From)
	to := appendKey(from[len(from):], v.generation, r.Space, r.To)
	if len(r.To) == 0 {
		to = successor(to)
	}

	visiting := false // a panic in visit is the caller's own
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if visiting {
			return
		}
		if cause := recover(); cause != nil {
			err = d.unreadable(cause)
		}
	}()
	end := d.walk(from, to, v.ts, func(item *badger.Item) bool {
		var value []byte
		if !r.KeysOnly && !d.inHole(item.Key(), item.Version()) {
			if value = copyValue(item); value == nil {
				value, _, _ = d.get(item.Key(), v.ts) // nil again if it is damaged
			}
		}
		visiting = true
		more := visit(item.Key()[skip:], value)
		visiting = false
		return more
	})
	if d.crossesHole(from, end) {
		return errHole
	}
	return nil
}

// walk visits the Badger keys in [from, to) that had a value at ts, and returns
// the key at which it stopped.
//
// It asks for all versions and skips them itself. Left to do that, Badger runs
// two live keys ahead, over any number of deleted ones, and ignores to.
func (d *Disk) walk(from, to []byte, ts uint64, visit func(*badger.Item) bool) (end []byte) {
	const seekAfterVersions = 16
	txn := d.db.NewTransactionAt(ts, false)
	defer txn.Discard()
	it := txn.NewIterator(badger.IteratorOptions{AllVersions: true, Prefix: commonPrefix(from, to)})
	defer it.Close()
	var key []byte
	older := 0
	for it.Seek(from); it.Valid(); {
		item := it.Item()
		switch {
		case bytes.Compare(item.Key(), to) >= 0:
			return to
		case !bytes.Equal(item.Key(), key):
			key, older = append(key[:0], item.Key()...), 0
			if !item.IsDeletedOrExpired() && !visit(item) {
				return key
			}
		case older == seekAfterVersions:
			it.Seek(append(key, 0))
			continue
		default:
			older++
		}
		it.Next()
	}
	return to
}

// unreadable explains a panic inside Badger, which trusts parts of a block
// before checking it and reads files through mappings.
func (d *Disk) unreadable(cause any) error {
	err := fmt.Errorf("%w: Badger cannot read its files: %v", ErrDamaged, cause)
	if _, fault := cause.(interface{ Addr() uintptr }); fault {
		_ = d.fail(err) // the disk is failing, and Badger may have kept a lock
	}
	return err
}

func commonPrefix(a, b []byte) []byte {
	n := 0
	for n < len(a) && n < len(b) && a[n] == b[n] {
		n++
	}
	return a[:n]
}

// successor changes a space's prefix into the first key after the space.
func successor(prefix []byte) []byte {
	for prefix[len(prefix)-1] == 0xff {
		prefix = prefix[:len(prefix)-1]
	}
	prefix[len(prefix)-1]++
	return prefix
}
