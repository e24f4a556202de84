package diskstore

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/gofrs/flock"

	"github.com/settmq/settmq/persistence/diskstore/internal/badgerfile"
)

const (
	lockName        = "LOCK"
	logName         = "LOG"
	ballastName     = "BALLAST"
	definitionsName = "DEFINITIONS"
	witnessName     = "WITNESS"
	damageName      = "DAMAGE"
	discardName     = "DISCARD" // Badger's count of garbage in each value log, which is not used

	temporarySuffix = ".tmp"
	damagedSuffix   = ".damaged"
)

// directory is a data directory.
type directory struct {
	path   string
	lock   *flock.Flock
	handle *os.File // kept open so that syncing needs no new descriptor
}

// files lists the numbers of Badger's files, in order.
type files struct{ wals, valueLogs, tables []uint64 }

func lockDirectory(path string, readOnly bool) (_ *directory, err error) {
	info, err := os.Stat(path)
	switch {
	case err == nil && !info.IsDir():
		return nil, errors.New("it is a file, not a directory")
	case err != nil && readOnly:
		return nil, fmt.Errorf("cannot read it: %w", withoutPath(err))
	case err != nil:
		if err := createDirectory(path); err != nil {
			return nil, fmt.Errorf("cannot create it: %w", withoutPath(err))
		}
	}
	dir := &directory{path: path, lock: flock.New(filepath.Join(path, lockName))}
	if _, err := dir.readFormat(); err != nil {
		return nil, err
	}
	locked, err := dir.lock.TryLock()
	if err != nil {
		return nil, fmt.Errorf("cannot write to it: %w", withoutPath(err))
	}
	if !locked {
		return nil, errors.New("it is locked by another settmq")
	}
	defer func() {
		if err != nil {
			_ = dir.unlock()
		}
	}()
	if !readOnly {
		probe := dir.join(lockName + temporarySuffix)
		if err := errors.Join(os.WriteFile(probe, nil, 0o600), os.Remove(probe)); err != nil {
			return nil, fmt.Errorf("cannot write to it: %w", withoutPath(err))
		}
	}
	dir.handle, err = os.Open(path)
	return dir, err
}

// createDirectory makes path and its parents, and syncs the name of each.
func createDirectory(path string) error {
	path = filepath.Clean(path)
	parent := filepath.Dir(path)
	if _, err := os.Stat(parent); errors.Is(err, fs.ErrNotExist) && parent != path {
		if err := createDirectory(parent); err != nil {
			return err
		}
	}
	if err := os.MkdirAll(path, 0o700); err != nil {
		return err
	}
	handle, err := os.Open(parent)
	if err != nil {
		return err
	}
	return errors.Join(syncDirectory(handle), handle.Close())
}

func withoutPath(err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return pathErr.Err
	}
	return err
}

func (dir *directory) unlock() error {
	var err error
	if dir.handle != nil {
		err = dir.handle.Close()
	}
	return errors.Join(err, dir.lock.Unlock())
}

func walName(n uint64) string      { return fmt.Sprintf("%05d.mem", n) }
func valueLogName(n uint64) string { return fmt.Sprintf("%06d.vlog", n) }
func tableName(n uint64) string    { return badgerfile.TableName(n) }

func (dir *directory) join(name string) string      { return filepath.Join(dir.path, name) }
func (dir *directory) walPath(n uint64) string      { return dir.join(walName(n)) }
func (dir *directory) valueLogPath(n uint64) string { return dir.join(valueLogName(n)) }
func (dir *directory) tablePath(n uint64) string    { return dir.join(tableName(n)) }

func (dir *directory) list() (found files, err error) {
	entries, err := os.ReadDir(dir.path)
	if err != nil {
		return found, err
	}
	for _, entry := range entries {
		digits, kind, _ := strings.Cut(entry.Name(), ".")
		n, err := strconv.ParseUint(digits, 10, 64)
		switch {
		case err != nil:
		case kind == "mem":
			found.wals = append(found.wals, n)
		case kind == "vlog":
			found.valueLogs = append(found.valueLogs, n)
		case kind == "sst":
			found.tables = append(found.tables, n)
		}
	}
	slices.Sort(found.wals)
	slices.Sort(found.valueLogs)
	slices.Sort(found.tables)
	return found, nil
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

func removeIfThere(path string) error {
	if err := os.Remove(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// fileBytes returns what a file takes on disk, or 0 if it is not there.
func fileBytes(path string) int64 {
	info, err := os.Stat(path)
	if err != nil {
		return 0
	}
	return min(info.Size(), allocatedBytes(info))
}

// writeSynced creates a file, or leaves none.
func writeSynced(path string, fill func(*os.File) error) error {
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	if err = fill(f); err == nil {
		err = f.Sync()
	}
	if err = errors.Join(err, f.Close()); err != nil {
		return errors.Join(err, os.Remove(path))
	}
	return nil
}

func writeAll(data []byte) func(*os.File) error {
	return func(f *os.File) error {
		_, err := f.Write(data)
		return err
	}
}

func copyOf(path string) func(*os.File) error {
	return func(to *os.File) error {
		from, err := os.Open(path)
		if err != nil {
			return err
		}
		_, err = io.Copy(to, from)
		return errors.Join(err, from.Close())
	}
}

// zeros is never written to, and so takes no memory.
var zeros [partBytes]byte

func writeZeros(f *os.File, from, to int64) error {
	for at := from; at < to; at += int64(len(zeros)) {
		if _, err := f.WriteAt(zeros[:min(to-at, int64(len(zeros)))], at); err != nil {
			return err
		}
	}
	return nil
}

// replace writes a file so that a crash leaves either the old one or the new.
func (dir *directory) replace(name string, fill func(*os.File) error) error {
	temporary := dir.join(name + temporarySuffix)
	if err := writeSynced(temporary, fill); err != nil {
		return err
	}
	if err := os.Rename(temporary, dir.join(name)); err != nil {
		return err
	}
	return syncDirectory(dir.handle)
}

// setAside copies a damaged file to a name that the store never reads or reuses,
// and returns that name, or "" if the file is missing.
func (dir *directory) setAside(name string) (string, error) {
	if !exists(dir.join(name)) {
		return "", nil
	}
	kept := name + damagedSuffix
	for n := 2; exists(dir.join(kept)); n++ {
		kept = fmt.Sprintf("%s.%d%s", name, n, damagedSuffix)
	}
	return kept, dir.replace(kept, copyOf(dir.join(name)))
}

// removeTemporaries removes the files that a crash left half made.
func (dir *directory) removeTemporaries() error {
	entries, err := os.ReadDir(dir.path)
	for _, entry := range entries {
		name, temporary := strings.CutSuffix(entry.Name(), temporarySuffix)
		if temporary && ownName.MatchString(name) {
			err = errors.Join(err, removeIfThere(dir.join(entry.Name())))
		}
	}
	return err
}

var ownName = regexp.MustCompile(`^(\d+\.(sst|vlog|mem|merge)|LOG|MANIFEST|KEYREGISTRY|DEFINITIONS|DAMAGE|REPLACE)\b`)
