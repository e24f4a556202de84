package diskstore

import (
	"errors"
	"fmt"
	"os"

	"github.com/dgraph-io/badger/v4"

	"github.com/settmq/settmq/persistence"
	"github.com/settmq/settmq/persistence/diskstore/internal/badgerfile"
)

// Badger's own collection deletes a value log before the values that it moved are
// synced, and stops at the first bad entry. Here the live values are written again
// in ordinary batches, and a file is removed once nothing in it is live.

// collect moves the live values out of value log n.
func (d *Disk) collect(n uint64) error {
	f, err := os.Open(d.dir.valueLogPath(n))
	if err != nil {
		return fmt.Errorf("%w: %w", errPostponed, err)
	}
	m := mover{d: d, from: n}
	if err := errors.Join(badgerfile.ValueLogKeys(f, m.consider), f.Close()); err != nil {
		return err
	}
	if err := m.move(); err != nil || d.garbage.liveIn(n).values == 0 {
		return err
	}
	// The file is damaged, or is charged with values that lie elsewhere (origins.go), so
	// only the tables can name the rest.
	var keys [][]byte
	err = d.versions(nil, d.readers.peek().ts, func(item *badger.Item, newest bool) error {
		if newest && d.garbage.charges(n, item) {
			keys = append(keys, item.KeyCopy(nil))
		}
		return d.halted()
	})
	for i := 0; err == nil && i < len(keys); i++ {
		err = m.consider(keys[i])
	}
	if err == nil {
		err = m.move()
	}
	if left := d.garbage.liveIn(n).values; err == nil && left != 0 {
		return damaged("the keys of %d values in %s cannot be read", left, valueLogName(n))
	}
	return err
}

// mover moves values out of one value log, a few at a time so that checkpoints
// get their turn.
type mover struct {
	d     *Disk
	from  uint64
	keys  map[string]struct{}
	bytes int64
}

// ifThere calls use if the value that key has at ts lies in the value log.
func (m *mover) ifThere(key []byte, ts uint64, use func(*badger.Item)) error {
	err := m.d.lookUp(key, ts, func(item *badger.Item) error {
		if m.d.garbage.charges(m.from, item) {
			use(item)
		}
		return nil
	})
	if errors.Is(err, persistence.ErrNotFound) {
		return nil
	}
	return err
}

func (m *mover) consider(key []byte) error {
	err := m.ifThere(key, m.d.readers.peek().ts, func(item *badger.Item) {
		if m.keys == nil {
			m.keys = map[string]struct{}{}
		}
		m.keys[string(key)] = struct{}{}
		m.bytes += diskBytes(len(key), int(item.EstimatedSize()))
	})
	if err != nil || m.bytes < min(2*partBytes, m.d.options.valueLogBytes/8) {
		return errors.Join(err, m.d.halted())
	}
	return m.move()
}

func (m *mover) move() error {
	d := m.d
	if len(m.keys) == 0 {
		return nil
	}
	d.writeMu.Lock()
	defer d.writeMu.Unlock()
	b, err := d.beginBatch(m.bytes)
	if err != nil {
		return err
	}
	defer b.end()
	for key := range m.keys {
		var value []byte
		err := m.ifThere([]byte(key), b.before, func(item *badger.Item) {
			value, _ = d.copyValue(item)
			if value == nil {
				value = []byte{} // stays unreadable
			}
		})
		if err == nil && value != nil {
			err = b.put([]byte(key), value)
		}
		if err != nil {
			return d.fail(err)
		}
	}
	m.keys, m.bytes = nil, 0
	return b.finish(d.head.number)
}

// removeValueLog gives back the space of a value log in which nothing is live.
// Badger keeps it mapped until it is reopened, so the file is emptied as well.
func (d *Disk) removeValueLog(n uint64) error {
	path := d.dir.valueLogPath(n)
	if os.Truncate(path, 0) != nil || os.Remove(path) != nil {
		// Windows allows neither while the file is mapped.
		return d.reopen(func() error { return removeIfThere(path) })
	}
	d.garbage.forget(n)
	return nil
}
