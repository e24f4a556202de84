package diskstore

import (
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/settmq/settmq/persistence"
)

// A checkpoint moves a layer into Badger, which frees its segment. Commits go on
// into the other segment meanwhile, and wait only if that fills first.

const (
	checkpointTicks = 10  // how long a commit stays in the log alone; twice that at most
	fullDiskTicks   = 600 // how long a commit waits for room
	// backlogSegments is how much goes straight to Badger once a segment has shown
	// that values stay, before the log is tried again.
	backlogSegments = 32
)

// signal wakes one goroutine, now or when it next waits.
type signal chan struct{}

func newSignal() signal { return make(signal, 1) }

func (s signal) raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// freeze ends the active layer and starts one in the other segment. It needs
// applyMu, and that no layer is frozen.
func (d *Disk) freeze() {
	old := d.active
	d.active = newLayer(old.log, 1-old.segment)
	seen := d.active.view()
	d.readers.update(func(v *view) { v.layers = [2]layerView{seen, v.layers[0]} })
	d.frozen.Store(old)
}

// scheduleCheckpoint is told each record that is logged.
//
// A layer of long values waits until the next is half full, since many of them
// are deleted by then. One of many keys needs all the time that there is.
func (d *Disk) scheduleCheckpoint(r record) {
	if r.at == 0 {
		d.logged.raise()
		d.space.wake.raise()
	}
	frozen, active, limit := d.frozen.Load(), d.active, d.options.layerBytes
	if frozen != nil && (frozen.memoryBytes > limit/8 || active.memoryBytes > limit/8 || active.usedBytes >= active.log.segmentBytes/2) {
		frozen.due.Store(true)
		d.checkpointDue.raise()
	}
}

// runCheckpoints sleeps while the log is empty.
func (d *Disk) runCheckpoints() {
	var deadline <-chan time.Time
	busy := false // the segments have turned over since the deadline was set
	for {
		var err error
		select {
		case <-d.stop:
			return
		case <-d.logged:
			if deadline == nil {
				deadline = time.After(checkpointTicks * d.options.tick)
			}
		case <-d.checkpointDue:
			// The signal may be for a layer that a waiting commit has moved meanwhile.
			if l := d.frozen.Load(); l != nil && l.due.Load() {
				err = d.checkpointLayer(l)
			}
			busy = true
		case <-deadline:
			// Under load, what the log has now is recent, and much of it is about to be deleted.
			if busy {
				d.logged.raise()
			} else {
				err = d.checkpointAll()
			}
			deadline, busy = nil, false
			if err == nil {
				err = d.tidy()
			}
		}
		if d.postponed(err) {
			d.logged.raise()
			d.reclaim.wake.raise()
		} else if err != nil {
			_ = d.fail(err)
			return
		}
	}
}

// checkpointAll moves every commit applied so far into Badger.
func (d *Disk) checkpointAll() error {
	for done := false; !done; {
		d.applyMu.Lock()
		done = d.frozen.Load() == nil
		if done && d.active.usedBytes > 0 && d.failed() == nil {
			d.freeze()
		}
		d.applyMu.Unlock()
		if err := d.checkpoint(); err != nil {
			return err
		}
	}
	return nil
}

// checkpoint moves the frozen layer into Badger, if there is one.
func (d *Disk) checkpoint() error {
	if l := d.frozen.Load(); l != nil {
		return d.checkpointLayer(l)
	}
	return nil
}

// checkpointLayer does nothing if l has been moved while it waited for its turn.
func (d *Disk) checkpointLayer(l *layer) error {
	d.writeMu.Lock()
	defer d.writeMu.Unlock()
	if d.frozen.Load() != l {
		return nil
	}
	b, err := d.beginBatch(l.diskBytes.Load())
	if err != nil {
		return err
	}
	defer b.end()
	b.layerBytes = l.diskBytes.Load()
	layers := d.readers.peek().layers
	movedBytes, err := b.addLayer(layers[1], layers[0].changes)
	if err != nil {
		return err
	}
	b.edit = func(v *view) { v.layers[1] = layerView{} }
	if err := b.finish(l.number); err != nil {
		return err
	}
	if segment := l.log.segmentBytes; movedBytes >= segment/2 && movedBytes >= l.usedBytes*7/8 {
		d.backlogBytes.Store(backlogSegments * segment)
	}
	if err := d.retire(l); err != nil {
		return err
	}
	d.frozen.Store(nil)
	return nil
}

// retire frees the segment of a layer that Badger has, and that has left the view.
func (d *Disk) retire(l *layer) error {
	const patience = 20
	for i := 0; i < patience && l.readers.Load() > 0; i++ {
		time.Sleep(100 * time.Microsecond)
	}
	if err := l.detach(); err != nil {
		return d.fail(fmt.Errorf("reading the log: %w", err))
	}
	return nil
}

// addLayer adds l's changes, and returns the bytes of the long values among them.
//
// A long value that newer has deleted is left out. Badger then lacks it until
// newer's checkpoint, which no reader can tell: newer is in the log, and synced.
func (b *batch) addLayer(l layerView, newer *Overlay) (movedBytes int64, err error) {
	l.changes.tree.Ascend(func(s slot) bool {
		c, value := s.change, s.Value
		if c.size > 0 && !deletedIn(newer, c) {
			movedBytes += int64(c.size)
			if value, err = b.buffer(int(c.size)); err != nil {
				return false
			}
			if err = l.read(c, value); err != nil {
				err = b.d.fail(fmt.Errorf("reading the log: %w", err))
				return false
			}
		}
		if key := appendKey(make([]byte, 0, maxPrefixBytes+len(c.Key)), b.d.head.generation, c.Space, c.Key); c.Fresh {
			err = b.putFresh(key, value)
		} else {
			err = b.put(key, value)
		}
		return err == nil
	})
	return movedBytes, err
}

func deletedIn(o *Overlay, c *change) bool {
	if o == nil {
		return false
	}
	later := o.find(c.Space, c.Key)
	return later != nil && later.deletes()
}

// WaitForRoomUntil has Apply wait for room on a full disk for any length of time, until
// done is closed.
func (d *Disk) WaitForRoomUntil(done <-chan struct{}) {
	d.applyMu.Lock()
	defer d.applyMu.Unlock()
	d.waitUntil = done
}

// onceThereIsRoom repeats step for as long as it is postponed, within reason.
func (d *Disk) onceThereIsRoom(step func() error) error {
	err := step()
	for ticks := 0; d.postponed(err) && (ticks < fullDiskTicks || d.waitUntil != nil); ticks++ {
		if ticks == 0 {
			d.logger.Warn().Err(err).Msg("commits are waiting")
		}
		d.reclaim.wake.raise()
		select {
		case <-d.stop:
			return persistence.ErrClosed
		case <-d.waitUntil:
			return persistence.ErrClosed
		case <-time.After(d.options.tick):
		}
		err = step()
	}
	return err
}

// tidy does what can wait for a checkpoint: it copies the definitions, and gives
// a log that was made on a full disk its proper size.
func (d *Disk) tidy() error {
	if d.definitions.stale.Load() {
		const restPerWork = 20 // many definitions are copied less often
		if began := time.Now(); began.After(d.definitions.notBefore) {
			d.saveDefinitions()
			d.definitions.notBefore = time.Now().Add(restPerWork * time.Since(began))
		}
		if d.definitions.stale.Load() {
			d.logged.raise()
		}
	}
	d.applyMu.Lock()
	defer d.applyMu.Unlock()
	want := d.options.segmentBytes
	if d.active.log.segmentBytes >= want || d.Room() < logFileBytes(want) || d.failed() != nil {
		return nil
	}
	return d.renewLog(want)
}

// renewLog empties the log into Badger and starts another. It needs applyMu.
func (d *Disk) renewLog(segmentBytes int64) error {
	if err := d.applyToBadger(&persistence.Commit{Number: d.Last()}, footprint{}); err != nil {
		return err
	}
	// Windows replaces no file that is open.
	if err := d.active.log.file.Close(); err != nil {
		return err
	}
	log, err := d.dir.createLog(segmentBytes)
	if err != nil {
		d.logger.Warn().Err(err).Msg("the log keeps its size")
		log, err = openLog(d.dir.join(logName), os.O_RDWR)
		if err = errors.Join(err, syncDirectory(d.dir.handle)); err != nil {
			return err
		}
	}
	d.startLayers(newLayer(log, 0), nil)
	return nil
}

func (d *Disk) startLayers(active, frozen *layer) {
	d.active = active
	layers := [2]layerView{active.view()}
	if frozen != nil {
		layers[1] = frozen.view()
	}
	d.readers.update(func(v *view) { v.layers = layers })
	d.frozen.Store(frozen)
}
