package diskstore

import (
	"errors"
	"fmt"

	"github.com/settmq/settmq/persistence"
)

const (
	// bulkBytes is the size from which a commit costs more for its bytes than
	// for Badger's three syncs.
	bulkBytes = 192 << 10
	// manyWrites take about as long to index as a sync takes.
	manyWrites = 256
)

// Last implements Store.
func (d *Disk) Last() uint64 { return d.last.Load() }

// Apply implements Store. Most commits take one write and one sync of the log.
// If the log is full and Badger has no room, Apply waits, and after a minute fails; but
// see WaitForRoomUntil.
func (d *Disk) Apply(c *persistence.Commit) error {
	d.applyMu.Lock()
	defer d.applyMu.Unlock()
	if err := d.halted(); err != nil {
		return err
	}
	if d.options.ReadOnly {
		return errors.New("the store is open for reading only")
	}
	if err := c.CheckFollows(d.Last()); err != nil {
		return err
	}
	f := footprintOf(c)
	if err := d.apply(c, f); errors.Is(err, persistence.ErrClosed) {
		return err
	} else if err != nil {
		return d.fail(fmt.Errorf("commit %d: %w", c.Number, err))
	}
	d.last.Store(c.Number)
	d.witness.noteCommit(c.Number)
	d.updateRoom()
	return nil
}

func (d *Disk) apply(c *persistence.Commit, f footprint) error {
	if c.Swap || f.recordBytes > d.active.log.segmentBytes || f.memoryBytes > d.options.layerBytes {
		return d.onceThereIsRoom(func() error { return d.applyToBadger(c, f) })
	}
	if f.recordBytes >= max(min(bulkBytes, d.active.log.segmentBytes/4), 8*f.memoryBytes) && d.backlogBytes.Load() > 0 {
		d.backlogBytes.Add(-f.recordBytes)
		if err := d.applyToBadger(c, f); !d.postponed(err) {
			return err
		}
	}
	return d.applyToLog(c, f)
}

func (d *Disk) applyToLog(c *persistence.Commit, f footprint) error {
	l := d.active
	if l.usedBytes+f.recordBytes > l.log.segmentBytes || l.memoryBytes+f.memoryBytes > d.options.layerBytes {
		if err := d.onceThereIsRoom(d.checkpoint); err != nil {
			return err
		}
		d.freeze()
		l = d.active
	}
	r := record{previous: d.Last(), number: c.Number, segment: l.segment, at: l.usedBytes, bytes: f.recordBytes}
	if err := l.log.write(r, c); err != nil {
		return fmt.Errorf("writing the log: %w", err)
	}
	var err error
	if len(c.Writes) < manyWrites {
		l.add(r, c, f, d.options.CheckReads)
		err = l.log.file.SyncData()
	} else {
		synced := make(chan error)
		go func() { synced <- l.log.file.SyncData() }()
		l.add(r, c, f, d.options.CheckReads)
		err = <-synced
	}
	if err != nil {
		return fmt.Errorf("syncing the log: %w", err)
	}
	seen := l.view()
	d.readers.update(func(v *view) { v.layers[0] = seen })
	d.scheduleCheckpoint(r)
	return nil
}

// applyToBadger writes c to Badger, along with all that the log holds.
func (d *Disk) applyToBadger(c *persistence.Commit, f footprint) error {
	if err := d.checkpoint(); err != nil {
		return err
	}
	d.writeMu.Lock()
	defer d.writeMu.Unlock()
	old := d.active
	all := old.view()
	all.changes.Add(c.Writes)
	b, err := d.beginBatch(old.diskBytes.Load() + f.diskBytes)
	if err != nil {
		return err
	}
	defer b.end()
	b.layerBytes = old.diskBytes.Load()
	if _, err := b.addLayer(all, nil); err != nil {
		return err
	}
	next := newLayer(old.log, old.segment)
	b.swap, b.edit = c.Swap, func(v *view) { v.layers[0] = next.view() }
	if err := b.finish(c.Number); err != nil {
		return err
	}
	d.active = next
	if d.definitions.stale.Load() {
		d.logged.raise()
	}
	return d.retire(old)
}
