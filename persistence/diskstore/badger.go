package diskstore

import (
	"errors"
	"fmt"
	"math"
	"os"
	"slices"
	"time"

	"github.com/dgraph-io/badger/v4"
	"github.com/dgraph-io/badger/v4/options"

	"github.com/settmq/settmq/persistence/diskstore/internal/badgerfile"
)

// Badger's syncs do nothing on Windows and do not reach the medium on macOS. It
// syncs no directory after creating a log or flushing a table, and only logs a
// failed sync of a value log. So the store syncs Badger's files itself, and keeps
// Badger from deleting a file until the one that replaces it is safe.

const (
	// A shorter value lies beside its key, and a longer one in a value log, where
	// it is reclaimed without rewriting a table.
	inlineBelowBytes = 256
	tableBytes       = 3 << 20
	tableEntryBytes  = badgerfile.TableEntryBytes
)

// writing names the files that Badger appends to.
type writing struct{ wal, valueLog uint64 }

func (d *Disk) badgerOptions(path string) badger.Options {
	o := badger.DefaultOptions(path)
	o.Logger = badgerLogger{d}
	o.ExternalMagicVersion = formatVersion
	o.BypassLockGuard = true
	o.ReadOnly = d.options.ReadOnly
	o.SyncWrites = false
	o.VerifyValueChecksum = true
	o.ChecksumVerificationMode = options.OnBlockRead
	o.ValueThreshold = inlineBelowBytes
	o.ValueLogFileSize = d.options.valueLogBytes
	o.MemTableSize = d.options.memtableBytes
	o.NumMemtables = 2
	o.MaxLevels = 2
	o.NumCompactors = 0
	o.NumLevelZeroTablesStall = math.MaxInt32 // reclaim waits for flushes, so they must not wait for it
	o.Compression = options.None
	o.BlockCacheSize = 0
	o.DetectConflicts = false
	o.MetricsEnabled = false
	return o
}

func (d *Disk) openBadger(path string) error {
	db, err := badger.OpenManaged(d.badgerOptions(path))
	if err != nil {
		return errors.New("opening Badger: " + logLine("%v", []any{err}))
	}
	d.db = db
	return nil
}

// startBadger opens Badger for writing. All that it holds is in synced tables.
func (d *Disk) startBadger() error {
	before, err := d.dir.list()
	if err != nil {
		return err
	}
	// Pointers to a value log may outlive it, so its number is never used again.
	// Badger cuts the newest one at its first bad entry, so it is given an empty one.
	if newest := max(uint64(d.head.valueLog), highest(before.valueLogs)); newest > 0 {
		if err := os.WriteFile(d.dir.valueLogPath(newest+1), make([]byte, badgerfile.LogHeaderBytes), 0o600); err != nil {
			return err
		}
	}
	// Badger opens tables in goroutines of its own, where damage to one may be a panic
	// that nobody recovers. So each is opened here first.
	tables, _, err := d.dir.readManifest()
	if err == nil {
		err = d.watchTables(tables)
	}
	if err != nil {
		return err
	}
	if err := d.openBadger(d.dir.path); err != nil {
		return err
	}
	found, err := d.dir.list()
	if err != nil {
		return err
	}
	d.writing = writing{highest(found.wals), highest(found.valueLogs)}
	d.space.walBytes.Store(0)
	setReadAhead(d.dir.walPath(d.writing.wal), false)
	setReadAhead(d.dir.valueLogPath(d.writing.valueLog), false)
	d.garbage.takeStock(d.dir, found.valueLogs)
	return d.syncTables()
}

func highest(sorted []uint64) uint64 {
	if len(sorted) == 0 {
		return 0
	}
	return sorted[len(sorted)-1]
}

// pin keeps Badger from deleting its present write-ahead log. An open iterator
// does that.
func (d *Disk) pin() (unpin func()) {
	txn := d.db.NewTransactionAt(math.MaxUint64, false)
	it := txn.NewIterator(badger.IteratorOptions{Prefix: []byte{0xff, 0xff}}) // past every key
	return func() {
		it.Close()
		txn.Discard()
	}
}

// commitTransaction commits at the next timestamp. What Badger has finished with
// by then is synced, but not the files that it goes on writing.
func (d *Disk) commitTransaction(txn *badger.Txn, inlineBytes int64, long tally) error {
	if err := d.badgerFailed(); err != nil {
		return err // after a failed rotation, one more write would exit the process
	}
	unpin := d.pin()
	if err := d.commitPinned(txn, long); err != nil {
		return err // and the write-ahead log stays
	}
	unpin()
	d.space.walBytes.Add(inlineBytes + entryOverheadBytes)
	return d.badgerFailed()
}

func (d *Disk) commitPinned(txn *badger.Txn, long tally) error {
	d.ts++
	if err := txn.CommitAt(d.ts, nil); err != nil {
		return fmt.Errorf("writing to Badger: %w", err)
	}
	d.garbage.wrote(long, d.ts)

	if long.values > 0 && exists(d.dir.valueLogPath(d.writing.valueLog+1)) {
		full := d.dir.valueLogPath(d.writing.valueLog)
		d.writing.valueLog++
		if err := errors.Join(syncMapped(full), syncDirectory(d.dir.handle)); err != nil {
			return err
		}
		d.garbage.rotate()
		setReadAhead(full, true)
		setReadAhead(d.dir.valueLogPath(d.writing.valueLog), false)
	}
	if exists(d.dir.walPath(d.writing.wal + 1)) {
		d.writing.wal++
		setReadAhead(d.dir.walPath(d.writing.wal), false)
		if err := d.awaitFlush(); err != nil {
			return err
		}
		if err := d.syncTables(); err != nil {
			return err
		}
		d.space.walBytes.Store(0)
	}
	return nil
}

// awaitFlush waits for the table of the transactions before the newest.
func (d *Disk) awaitFlush() error {
	for {
		tables, err := d.tables()
		if err != nil || slices.ContainsFunc(tables, func(t badger.TableInfo) bool { return t.MaxVersion >= d.ts-1 }) {
			return err
		}
		if err := d.badgerFailed(); err != nil {
			return err
		}
		time.Sleep(time.Millisecond)
	}
}

// tables lists Badger's tables, for which Badger reads their indexes.
func (d *Disk) tables() (tables []badger.TableInfo, err error) {
	err = d.guarded(func() error {
		if err := d.watch.Load().BeforeAll(); err != nil {
			return d.fail(err)
		}
		tables = d.db.Tables()
		return nil
	})
	return tables, err
}

// watchTables adds the tables that are new. It needs writeMu.
func (d *Disk) watchTables(tables manifest) error {
	return catchFault(func() error {
		watch, err := d.watch.Load().With(d.dir.path, badgerfile.Levels(tables))
		d.watch.Store(watch)
		return err
	})
}

// unwatchTables needs writeMu and dbMu.
func (d *Disk) unwatchTables() { d.watch.Swap(new(badgerfile.Watch)).Close() }

// syncTables syncs the tables that are new since the last call, and their names.
func (d *Disk) syncTables() error {
	tables, err := d.tables()
	if err != nil {
		return err
	}
	listed, synced := make(manifest, len(tables)), make(map[uint64]bool, len(tables))
	for _, t := range tables {
		if !d.syncedTables[t.ID] {
			if err := syncMapped(d.dir.tablePath(t.ID)); err != nil {
				return err
			}
		}
		listed[t.ID], synced[t.ID] = uint8(t.Level), true
	}
	d.syncedTables = synced
	if err := d.watchTables(listed); err != nil {
		return err
	}
	levels := d.db.Levels()
	d.space.tableBytes.Store(levels[0].Size + levels[1].Size)
	d.space.tables.Store(int64(len(tables)))
	return syncDirectory(d.dir.handle)
}

// stopBadger closes Badger, which flushes its memtable. It needs writeMu and dbMu,
// and room for a table.
func (d *Disk) stopBadger() error {
	const patience = 5 * time.Second
	for c := range d.cursors.open {
		c.release()
	}
	d.unwatchTables()
	db, unpin := d.db, d.pin()
	d.db = nil
	if d.options.ReadOnly {
		unpin()
		return db.Close()
	}
	closed := make(chan error, 1)
	go func() { closed <- db.Close() }()
	for {
		select {
		case err := <-closed:
			if err == nil {
				err = d.syncLastFlush()
			}
			if err == nil { // otherwise the write-ahead log stays
				unpin()
			}
			_ = d.heedComplaint() // Badger is closed all the same
			return err
		case <-time.After(patience):
			// Badger retries a failed flush for ever.
			if err := d.heedComplaint(); err != nil {
				d.abandoned = true
				return fmt.Errorf("store cannot be closed: %w", err)
			}
		}
	}
}

func (d *Disk) syncLastFlush() error {
	found, err := d.dir.list()
	if err != nil {
		return err
	}
	for _, n := range found.tables {
		if !d.syncedTables[n] {
			if err := syncMapped(d.dir.tablePath(n)); err != nil {
				return err
			}
			d.syncedTables[n] = true
		}
	}
	return syncDirectory(d.dir.handle)
}

// reopen closes and opens Badger, which is its way to flush the memtable, end the
// value log being written, and let go of files. Reads and checkpoints wait
// meanwhile; commits to the log do not.
func (d *Disk) reopen(whileClosed func() error) error {
	d.writeMu.Lock()
	defer d.writeMu.Unlock()
	if err := d.failed(); err != nil {
		return err
	}
	release, err := d.reserve(d.flushBytes())
	if err != nil {
		return err
	}
	defer release()
	d.dbMu.Lock()
	defer d.dbMu.Unlock()
	err = d.stopBadger()
	if err == nil && whileClosed != nil {
		err = whileClosed()
	}
	if err == nil {
		err = d.startBadger()
	}
	if err != nil {
		return d.fail(fmt.Errorf("reopening Badger: %w", err))
	}
	return nil
}
