package persistence

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/dgraph-io/badger/v4"
	"github.com/gofrs/flock"
)

const (
	lockName    = "LOCK"
	witnessName = "WITNESS"
	damageName  = "DAMAGE"
	discardName = "DISCARD" // Badger's count of garbage in each value log
)

// directory is a locked data directory.
type directory struct {
	path    string
	lock    *flock.Flock
	handle  *os.File // kept open so that syncing needs no new descriptor
	witness *os.File

	mu     sync.Mutex // orders calls of sync
	active atomic.Pointer[activeLogs]
}

// activeLogs names the logs that Badger wrote to at the last sync.
type activeLogs struct {
	wal, log, nextWAL, nextLog string
	logStartTs                 uint64 // about when log was started
}

// files lists the numbers of Badger's files, in order.
type files struct{ wals, logs, tables []uint64 }

func lockDirectory(path string) (_ *directory, err error) {
	info, err := os.Stat(path)
	if err == nil && !info.IsDir() {
		return nil, errors.New("it is a file, not a directory")
	}
	if err != nil {
		if err := createDirectory(path); err != nil {
			return nil, fmt.Errorf("cannot create it: %w", withoutPath(err))
		}
	}
	dir := &directory{path: path, lock: flock.New(filepath.Join(path, lockName))}
	if err := dir.checkFormat(); err != nil {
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
	probe := dir.join(lockName + ".tmp")
	if err := errors.Join(os.WriteFile(probe, nil, 0o600), os.Remove(probe)); err != nil {
		return nil, fmt.Errorf("cannot write to it: %w", withoutPath(err))
	}
	if dir.handle, err = os.Open(path); err != nil {
		return nil, err
	}
	dir.witness, err = os.OpenFile(dir.join(witnessName), os.O_RDWR|os.O_CREATE, 0o600)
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

func (dir *directory) checkFormat() error {
	f, err := os.Open(dir.join(badger.ManifestFilename))
	if errors.Is(err, fs.ErrNotExist) {
		// Badger would start afresh and delete every table.
		found, err := dir.list()
		if err == nil && len(found.wals)+len(found.logs)+len(found.tables) > 0 {
			return fmt.Errorf("%w: %s is missing", ErrDamaged, badger.ManifestFilename)
		}
		return err
	}
	if err != nil {
		return fmt.Errorf("cannot read it: %w", withoutPath(err))
	}
	defer func() { _ = f.Close() }()
	var header [6]byte
	if _, err := io.ReadFull(f, header[:]); err != nil || string(header[:4]) != "Bdgr" {
		return fmt.Errorf("%w: %s has no header", ErrDamaged, badger.ManifestFilename)
	}
	if version := binary.BigEndian.Uint16(header[4:]); version < 1 || version > formatVersion {
		return fmt.Errorf("it is in format %d, and this settmq reads only formats 1 to %d", version, formatVersion)
	}
	return nil
}

// upgrade raises the format version, after which earlier releases refuse the
// directory. One byte changes, so a crash leaves either version.
func (dir *directory) upgrade() error {
	f, err := os.OpenFile(dir.join(badger.ManifestFilename), os.O_RDWR, 0)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	_, err = f.WriteAt(binary.BigEndian.AppendUint16(nil, formatVersion), 4)
	return errors.Join(err, f.Sync(), f.Close())
}

func (dir *directory) unlock() error {
	var err error
	if dir.witness != nil {
		err = errors.Join(dir.witness.Sync(), dir.witness.Close())
	}
	if dir.handle != nil {
		err = errors.Join(err, dir.handle.Close())
	}
	return errors.Join(err, dir.lock.Unlock())
}

func (dir *directory) join(name string) string   { return filepath.Join(dir.path, name) }
func (dir *directory) walPath(n uint64) string   { return dir.join(fmt.Sprintf("%05d.mem", n)) }
func (dir *directory) logPath(n uint64) string   { return dir.join(fmt.Sprintf("%06d.vlog", n)) }
func (dir *directory) tablePath(n uint64) string { return dir.join(fmt.Sprintf("%06d.sst", n)) }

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
			found.logs = append(found.logs, n)
		case kind == "sst":
			found.tables = append(found.tables, n)
		}
	}
	slices.Sort(found.wals)
	slices.Sort(found.logs)
	slices.Sort(found.tables)
	return found, nil
}

// sync makes the names of Badger's files durable, which Badger does not do for
// a new log, and returns them. ts is the present timestamp.
func (dir *directory) sync(ts uint64) (files, error) {
	dir.mu.Lock()
	defer dir.mu.Unlock()
	found, err := dir.list()
	if err != nil {
		return found, err
	}
	if err := syncDirectory(dir.handle); err != nil {
		return found, err
	}
	if len(found.logs) == 0 {
		return found, fmt.Errorf("%w: the value log has been removed", ErrDamaged)
	}
	wal, log := uint64(0), slices.Max(found.logs)
	if len(found.wals) > 0 { // there is none for a moment during a rotation
		wal = slices.Max(found.wals)
	}
	next := activeLogs{dir.walPath(wal), dir.logPath(log), dir.walPath(wal + 1), dir.logPath(log + 1), ts}
	previous := dir.active.Load()
	if previous != nil && previous.log == next.log {
		next.logStartTs = previous.logStartTs
	}
	dir.active.Store(&next)
	adviseLogs(next, previous)
	return found, nil
}

// rotated reports whether Badger has started a log since the last sync.
func (dir *directory) rotated() bool {
	active := dir.active.Load()
	return exists(active.nextWAL) || exists(active.nextLog) || !exists(active.wal)
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

// replace writes a file so that a crash leaves either the old one or the new.
func (dir *directory) replace(path string, data []byte) error {
	temporary := dir.join("REPLACE.tmp")
	f, err := os.OpenFile(temporary, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	_, err = f.Write(data)
	if err := errors.Join(err, f.Sync(), f.Close()); err != nil {
		return err
	}
	if err := os.Rename(temporary, path); err != nil {
		return err
	}
	return syncDirectory(dir.handle)
}

// writeWitness notes a head that is already synced. The note is not synced, so
// it may lag behind Badger but is never ahead: if it is, Badger has lost data.
func (dir *directory) writeWitness(h head) error {
	b := binary.BigEndian.AppendUint64(make([]byte, 0, 20), h.number)
	b = binary.BigEndian.AppendUint64(b, h.ts)
	_, err := dir.witness.WriteAt(binary.BigEndian.AppendUint32(b, crc32.ChecksumIEEE(b)), 0)
	return err
}

// readWitness returns the zero head if there is no sound note.
func (dir *directory) readWitness() head {
	var b [20]byte
	if _, err := dir.witness.ReadAt(b[:], 0); err != nil || crc32.ChecksumIEEE(b[:16]) != binary.BigEndian.Uint32(b[16:]) {
		return head{}
	}
	return head{number: binary.BigEndian.Uint64(b[:]), ts: binary.BigEndian.Uint64(b[8:])}
}
