package diskstore

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/dgraph-io/badger/v4"

	"github.com/settmq/settmq/persistence"
	"github.com/settmq/settmq/persistence/diskstore/internal/badgerfile"
)

// recoverStore brings the directory to its last whole commit, and opens Badger.
// A crash at any step leaves a directory that recovers to the same state.
func (d *Disk) recoverStore(in *inspection) error {
	if err := errors.Join(d.dir.removeTemporaries(), d.space.ballast.open(d.dir), d.witness.open(d.dir)); err != nil {
		return err
	}
	if err := d.makeRoom(0); err != nil {
		return err
	}
	if err := d.setAside(in); err != nil {
		return err
	}
	if err := d.mend(d.dir, in); err != nil {
		return err
	}
	if err := d.makeRoom(d.flushBytes()); err != nil {
		return err
	}
	d.ts, d.syncedTables = in.head.ts, map[uint64]bool{}
	for n := range in.tables {
		d.syncedTables[n] = true
	}
	d.publish(in.head, nil)
	d.reclaim.startTs = in.head.ts
	if err := d.startBadger(); err != nil {
		return err
	}
	var err error
	if len(in.losses) > 0 || !in.head.hasLog() {
		err = d.startAfresh(in)
	} else if err = in.log.file.SyncData(); err == nil { // a killed process may not have
		err = d.replay(in)
	}
	if err != nil {
		return err
	}
	d.definitions.stale.Store(d.definitions.kinds != "")
	d.logged.raise()
	d.tendSpace()
	return nil
}

// setAside keeps a copy of each damaged file.
func (d *Disk) setAside(in *inspection) (err error) {
	if len(in.losses) == 0 {
		return nil
	}
	if !exists(d.dir.join(damageName)) {
		err = d.dir.writeDamage("a repair did not finish: " + in.losses[0].Problem)
	}
	for i := range in.losses {
		if l := &in.losses[i]; err == nil && l.File != "" {
			if err = d.makeRoom(fileBytes(d.dir.join(l.File))); err == nil {
				l.KeptAs, err = d.dir.setAside(l.File)
			}
		}
	}
	return err
}

// mend leaves in dir the tables of in.head and no write-ahead log. It replaces
// and removes files but writes to none, so dir may be made of links.
func (d *Disk) mend(dir *directory, in *inspection) error {
	write := func(name string, data []byte) error {
		if !d.options.ReadOnly {
			if err := d.makeRoom(int64(len(data))); err != nil {
				return err
			}
		}
		return dir.replace(name, writeAll(data))
	}
	if !in.manifestCurrent {
		if err := dir.writeManifest(in.tables); err != nil {
			return err
		}
	}
	changed := false
	for _, n := range in.tables.numbers() {
		if in.tableTs[n] <= in.head.ts && !in.lost(tableName(n)) {
			continue
		}
		data, err := salvage(dir.tablePath(n), in.head.ts)
		if err == nil && data != nil {
			err = write(tableName(n), data)
		} else if err == nil {
			delete(in.tables, n)
			changed = true
		}
		if err != nil {
			return err
		}
	}
	if data := badgerfile.TableOf(in.walEntries, in.head.ts); data != nil {
		n := 1 + max(highest(in.files.tables), highest(in.tables.numbers()))
		if err := write(tableName(n), data); err != nil {
			return err
		}
		in.tables[n], changed = 0, true
	}
	if changed {
		if err := dir.writeManifest(in.tables); err != nil {
			return err
		}
	}
	return dir.removeLeftovers(in)
}

// salvage returns a table of the sound entries of another up to ts, or nil.
func salvage(path string, ts uint64) (data []byte, err error) {
	err = catchFault(func() error {
		t, err := badgerfile.CheckTable(path)
		if err != nil {
			return err
		}
		defer t.Close()
		data, err = t.Filtered(func(e *badgerfile.Entry) bool { return e.Ts() <= ts })
		return err
	})
	return data, err
}

func (dir *directory) removeLeftovers(in *inspection) (err error) {
	names := []string{discardName}
	for _, n := range in.files.wals {
		names = append(names, walName(n))
	}
	for _, n := range in.files.tables {
		if _, listed := in.tables[n]; !listed {
			names = append(names, tableName(n))
		}
	}
	if in.lost(badger.KeyRegistryFileName) {
		names = append(names, badger.KeyRegistryFileName) // Badger makes another
	}
	for _, n := range in.files.valueLogs {
		name, path := valueLogName(n), dir.valueLogPath(n)
		if info, statErr := os.Stat(path); statErr == nil && info.Size() < badgerfile.LogHeaderBytes {
			names = append(names, name)
		} else if in.lost(name) {
			err = errors.Join(err, dir.replace(name, func(f *os.File) error {
				return errors.Join(copyOf(path)(f), writeZeros(f, 0, badgerfile.LogHeaderBytes))
			}))
		}
	}
	for _, name := range names {
		err = errors.Join(err, removeIfThere(dir.join(name)))
	}
	return errors.Join(err, syncDirectory(dir.handle))
}

// replay makes layers of the commits that Badger lacks.
func (d *Disk) replay(in *inspection) error {
	var active, frozen *layer
	var buffer []byte
	last := in.head.number
	for _, r := range in.records {
		if active == nil || active.segment != r.segment {
			if frozen != nil {
				return damaged("the segments of %s are out of order", logName)
			}
			active, frozen = newLayer(in.log, r.segment), active
		}
		c, err := in.log.readAgain(r, &buffer)
		if err != nil {
			return err
		}
		active.add(r, &c, footprintOf(&c), d.options.CheckReads)
		last = r.number
	}
	if active == nil {
		active = newLayer(in.log, 0)
	}
	d.startLayers(active, frozen)
	d.last.Store(last)
	return nil
}

// remains returns what a damaged store can add to Badger, from its log and from
// the copy of its definitions, and the highest commit number that it has used.
func (d *Disk) remains(in *inspection) (changes *Overlay, last uint64, _ error) {
	changes, last = NewOverlay(), max(in.head.number, in.confirmed)
	if len(in.losses) == 0 {
		return changes, last, nil
	}
	copied, err := d.restoreDefinitions(changes)
	if err != nil {
		return nil, 0, err
	}
	for _, r := range in.records {
		c, err := in.log.readAgain(r, new([]byte))
		if err != nil {
			return nil, 0, err
		}
		if r.number <= copied.number {
			c.Writes = slices.DeleteFunc(c.Writes, func(w persistence.Write) bool { return isDefinition(copied.kinds, w.Space, w.Key) })
		}
		changes.Add(c.Writes)
		last = max(last, r.number)
	}
	return changes, max(last, copied.number), nil
}

// startAfresh gives a store that is new, upgraded or repaired an empty log.
func (d *Disk) startAfresh(in *inspection) error {
	changes, last, err := d.remains(in)
	if err != nil {
		return err
	}
	// The head says that there is a log, so that comes first. But a damaged one
	// stays until Badger has what is left of it.
	if len(in.losses) == 0 {
		if err := d.replaceLog(); err != nil {
			return err
		}
	}
	b, err := d.beginBatch(0)
	if err != nil {
		return err
	}
	defer b.end()
	if _, err := b.addLayer(layerView{changes: changes}, nil); err != nil {
		return err
	}
	if err := b.finish(last); err != nil {
		return err
	}
	d.last.Store(last)
	d.witness.noteCommit(last)
	if len(in.losses) == 0 {
		return nil
	}
	// The copy's timestamp may be one that was lost, and is about to be used again.
	if err := errors.Join(d.replaceLog(), d.witness.file.Sync(), d.copyDefinitions(d.head)); err != nil {
		return err
	}
	return d.dir.forgetDamage()
}

// replaceLog makes a log as large as the disk allows.
func (d *Disk) replaceLog() error {
	if d.active != nil {
		// Windows replaces no file that is open.
		if err := d.active.log.file.Close(); err != nil {
			return err
		}
		d.active = nil
	}
	d.measureSpace()
	segmentBytes := min(d.options.segmentBytes, roundUpToBlock(max(d.spareBytes()/16, minSegmentBytes)))
	if err := d.makeRoom(logFileBytes(segmentBytes)); err != nil {
		return err
	}
	log, err := d.dir.createLog(segmentBytes)
	if err == nil {
		d.startLayers(newLayer(log, 0), nil)
	}
	return err
}

// openView opens the store for reading. What recovery would change is changed in
// a temporary directory, of links to the store's files.
func (d *Disk) openView(in *inspection) (err error) {
	if d.shadow, err = os.MkdirTemp("", "settmq-view-"); err != nil {
		return fmt.Errorf("reading it without changing it needs a temporary directory: %w", err)
	}
	source, err := filepath.Abs(d.dir.path)
	if err != nil {
		return err
	}
	shadow := &directory{path: d.shadow}
	if shadow.handle, err = os.Open(d.shadow); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, shadow.handle.Close()) }()
	var names []string
	for _, n := range in.files.tables {
		names = append(names, tableName(n))
	}
	for _, n := range in.files.valueLogs {
		names = append(names, valueLogName(n))
	}
	for _, name := range names {
		// Windows lets few users make a symbolic link.
		if from, to := filepath.Join(source, name), shadow.join(name); os.Symlink(from, to) != nil {
			if err := os.Link(from, to); err != nil {
				return err
			}
		}
	}
	in.manifestCurrent = false
	if err := d.mend(shadow, in); err != nil {
		return err
	}
	if err := d.openBadger(d.shadow); err != nil {
		return err
	}
	d.publish(in.head, nil)
	if len(in.losses) == 0 {
		if in.log == nil {
			d.last.Store(in.head.number)
			return nil
		}
		return d.replay(in)
	}
	changes, last, err := d.remains(in)
	d.readers.update(func(v *view) { v.layers[0] = layerView{new(layer), changes} })
	d.last.Store(last)
	return err
}
