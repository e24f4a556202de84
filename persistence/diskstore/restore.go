package diskstore

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/settmq/settmq/persistence"
)

// Restore creates a store in dir, which must be empty or missing, with the
// Replicated keys that fill puts, each once. fill returns the number of the commit that
// they stand for, and the store continues from there.
//
// If Restore fails, dir is emptied again. If the process dies instead, Open
// refuses dir, and none of the keys is in it.
func Restore(dir string, o Options, fill func(put func(key, value []byte) error) (last uint64, err error)) error {
	entries, err := os.ReadDir(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("data directory %s: %w", dir, withoutPath(err))
	}
	for _, entry := range entries {
		if entry.Name() != lostAndFound {
			return fmt.Errorf("data directory %s is not empty: it holds %s", dir, entry.Name())
		}
	}
	d, err := Open(dir, o)
	if err != nil {
		return err
	}
	if d.Last() > 0 {
		return errors.Join(fmt.Errorf("data directory %s has just been used by another settmq", dir), d.Close())
	}
	err = d.dir.writeDamage("a restore did not finish; empty the directory and restore again")
	if err == nil {
		err = d.load(fill)
	}
	if err = errors.Join(err, d.Close()); err != nil {
		return errors.Join(err, d.dir.empty())
	}
	return d.dir.forgetDamage()
}

// lostAndFound is at the root of many an empty volume.
const lostAndFound = "lost+found"

// load writes all that fill puts as one commit.
func (d *Disk) load(fill func(put func(key, value []byte) error) (uint64, error)) error {
	d.writeMu.Lock()
	defer d.writeMu.Unlock()
	b, err := d.beginBatch(0) // each part makes sure of its own room
	if err != nil {
		return err
	}
	defer b.end()
	last, err := fill(func(key, value []byte) error {
		w := persistence.Write{Space: persistence.Replicated, Key: key, Value: value}
		if err := w.Check(); err != nil {
			return err
		}
		return b.put(appendKey(nil, d.head.generation, persistence.Replicated, key), bytes.Clone(value))
	})
	if err != nil {
		return err
	}
	return b.finish(last)
}

// empty removes a closed store, and the note of its damage last.
func (dir *directory) empty() error {
	entries, err := os.ReadDir(dir.path)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if name := entry.Name(); name != damageName && name != lostAndFound {
			if err := os.Remove(dir.join(name)); err != nil {
				return err
			}
		}
	}
	return dir.forgetDamage()
}

// forgetDamage durably removes the note of a store's damage.
func (dir *directory) forgetDamage() error {
	if err := removeIfThere(dir.join(damageName)); err != nil {
		return err
	}
	handle, err := os.Open(dir.path)
	if err != nil {
		return err
	}
	return errors.Join(syncDirectory(handle), handle.Close())
}
