package diskstore

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
)

// A store that can be fetched from elsewhere is not repaired. Its files move to a
// directory below the data directory, and an empty store takes its place.
const (
	// SetAsideName is that directory.
	SetAsideName = "damaged"
	// movingName is there while the files move, so that a crash leaves no half of a store.
	movingName = SetAsideName + ".moving"
)

// MarkDamaged makes the next Open fail with ErrDamaged.
func (d *Disk) MarkDamaged(cause error) error { return d.dir.writeDamage(cause.Error()) }

// HasSetAside reports whether this store has taken a damaged one's place, whose files are
// still there.
func (d *Disk) HasSetAside() bool { return exists(d.dir.join(SetAsideName)) }

// DropSetAside deletes those files.
func (d *Disk) DropSetAside() error { return os.RemoveAll(d.dir.join(SetAsideName)) }

// SetAside moves the store in path out of the way, so that Open makes an empty one.
func SetAside(path string) error {
	dir, err := lockDirectory(path, false)
	if err == nil {
		err = errors.Join(dir.moveAside(), dir.unlock())
	}
	if err != nil {
		return fmt.Errorf("setting data directory %s aside: %w", path, err)
	}
	return nil
}

// moveAside also goes on with a move that was interrupted.
func (dir *directory) moveAside() error {
	moving := dir.join(movingName)
	if err := createDirectory(moving); err != nil {
		return err
	}
	entries, err := os.ReadDir(dir.path)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		switch name := entry.Name(); {
		case name == ballastName: // the new store needs the room
			err = os.Remove(dir.join(name))
		case ownName.MatchString(name) || slices.Contains([]string{witnessName, discardName}, name):
			err = os.Rename(dir.join(name), filepath.Join(moving, name))
		}
		if err != nil {
			return err
		}
	}
	if err := syncDirectory(dir.handle); err != nil {
		return err
	}
	if kept := dir.join(SetAsideName); exists(kept) {
		err = os.RemoveAll(moving) // this store never got the data that that one has
	} else {
		err = os.Rename(moving, kept)
	}
	return errors.Join(err, syncDirectory(dir.handle))
}
