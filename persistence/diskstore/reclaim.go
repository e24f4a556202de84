package diskstore

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/settmq/settmq/persistence"
)

// Badger gives nothing back by itself. One goroutine removes the value logs that
// hold only garbage, collects those that hold mostly garbage (valuelog.go), and
// merges the tables once enough of them is garbage (merge.go). Each step costs in
// proportion to what it frees.

const (
	// Garbage is left alone until no more has come for a while, since a file that
	// is being drained empties itself. But not for ever.
	quietTicks, alarmQuietTicks, patienceTicks = 10, 3, 100
	retryTicks                                 = 10

	// Level 0, the flushed memtables, is merged when it is half the size of level
	// 1, which keeps the cost per byte constant, or when reads would suffer.
	minLevel0Tables, maxLevel0Tables = 4, 64
	// Each reopening of Badger ends a value log, which holds a descriptor.
	maxSmallValueLogs   = 8
	minRemovedValueLogs = 16
)

// reclaim is the state of the reclaim goroutine.
type reclaim struct {
	wake   signal
	merges atomic.Int64

	startTs      uint64    // of the head that the store opened with
	waitingSince time.Time // for garbage to stop coming, or zero
	keptBefore   uint64    // a reader from before this timestamp kept the last merge from dropping all
	thinnedAt    int64     // the tables' garbage after they were last thinned
}

// runReclaim looks every tick while something is due, and otherwise sleeps.
func (d *Disk) runReclaim() {
	tick := d.options.tick
	for pause := tick; ; {
		select {
		case <-d.stop:
			return
		case <-time.After(pause):
		}
		began := time.Now()
		waiting, err := d.reclaimRound(false)
		pause = tick
		switch {
		case d.postponed(err):
			d.logger.Debug().Err(err).Msg("reclaiming space")
			pause = max(retryTicks*tick, time.Since(began))
		case errors.Is(err, persistence.ErrClosed):
			return
		case err != nil:
			_ = d.fail(fmt.Errorf("reclaiming space: %w", err))
			return
		case !waiting:
			select {
			case <-d.stop:
			case <-d.reclaim.wake:
			}
		}
	}
}

// reclaimPass is one look at all garbage.
type reclaimPass struct {
	d       *Disk
	alarmed bool
	overdue bool // nothing waits for quiet
	waiting bool
}

// due reports whether garbage that last grew at some time is to be reclaimed now.
func (p *reclaimPass) due(grew time.Time) bool {
	quiet := quietTicks * p.d.options.tick
	if p.alarmed {
		quiet = alarmQuietTicks * p.d.options.tick
	}
	due := p.overdue || time.Since(grew) >= quiet
	p.waiting = p.waiting || !due
	return due
}

// reclaimRound does what is due, and reports whether more will be.
func (d *Disk) reclaimRound(atOnce bool) (waiting bool, _ error) {
	r := &d.reclaim
	if !d.garbage.counted { // which only this goroutine changes
		if err := d.countGarbage(); err != nil {
			return false, err
		}
	}
	p := reclaimPass{d: d, alarmed: d.space.alarmed.Load()}
	patience := patienceTicks * d.options.tick
	if p.alarmed {
		patience /= 10
	}
	p.overdue = atOnce || !r.waitingSince.IsZero() && time.Since(r.waitingSince) >= patience

	// A step that lacks room may get it from the next.
	var postponed error
	for _, step := range []func() error{p.removeEmpty, p.endValueLog, p.collect, p.tidyTables, p.releaseFiles} {
		if err := step(); d.postponed(err) {
			postponed = err
		} else if err != nil {
			return false, err
		}
	}
	if !p.waiting || p.overdue {
		r.waitingSince = time.Time{}
	} else if r.waitingSince.IsZero() {
		r.waitingSince = time.Now()
	}
	return p.waiting, postponed
}

func (p *reclaimPass) removeEmpty() error {
	d, removed := p.d, false
	for _, l := range d.garbage.valueLogs() {
		if l.isWritten || l.live.values != 0 {
			continue
		}
		if d.readers.oldest() < l.buriedTs {
			p.waiting = true
			continue
		}
		if err := errors.Join(d.halted(), d.removeValueLog(l.number)); err != nil {
			return err
		}
		removed = true
	}
	if removed {
		d.logger.Debug().Msg("reclaimed space in the value logs")
		d.tendSpace()
	}
	return nil
}

// worthCollecting is true of a value log that is half garbage, or under an alarm
// a quarter.
func (p *reclaimPass) worthCollecting(l *valueLog) bool {
	return l.garbageBytes() >= l.bytes/2 || p.alarmed && l.garbageBytes() >= l.bytes/4
}

// endValueLog has Badger start another value log if the one being written has much
// garbage and is not filling up.
func (p *reclaimPass) endValueLog() error {
	d := p.d
	least := d.options.valueLogBytes / 8
	if p.alarmed {
		least /= 8
	}
	for _, l := range d.garbage.valueLogs() {
		if l.isWritten && l.garbageBytes() >= least && p.worthCollecting(&l) && p.due(l.buriedAt) {
			if err := d.reopen(nil); err != nil {
				return err
			}
			return p.removeEmpty()
		}
	}
	return nil
}

// collect starts with the value logs that have least to move.
func (p *reclaimPass) collect() error {
	d := p.d
	logs := slices.DeleteFunc(d.garbage.valueLogs(), func(l valueLog) bool { return l.isWritten || l.live.values == 0 })
	slices.SortFunc(logs, func(a, b valueLog) int { return cmp.Compare(a.live.bytes, b.live.bytes) })
	smallBytes := d.options.valueLogBytes / 16
	tooManySmall := len(logs) > maxSmallValueLogs && logs[maxSmallValueLogs].live.bytes < smallBytes
	for _, l := range logs {
		if wanted := p.worthCollecting(&l) || tooManySmall && l.live.bytes < smallBytes; !wanted || !p.due(l.buriedAt) {
			continue
		}
		d.measureSpace()
		if d.spareBytes() < l.live.bytes+2*entryOverheadBytes*l.live.values {
			return fmt.Errorf("%w: no room to collect %s", errPostponed, valueLogName(l.number))
		}
		if err := d.collect(l.number); err != nil {
			return err
		}
		if err := p.removeEmpty(); err != nil {
			return err
		}
	}
	return nil
}

func (p *reclaimPass) tidyTables() error {
	d, r := p.d, &p.d.reclaim
	levels, unit := d.db.Levels(), d.options.memtableBytes
	all := levels[0].Size + levels[1].Size + d.space.walBytes.Load()
	garbage, grew := d.garbage.inTables()
	crowded := levels[0].NumTables >= maxLevel0Tables ||
		levels[0].NumTables >= minLevel0Tables && levels[0].Size >= max(levels[1].Size/2, 2*unit)
	much := garbage >= max(4*unit, all/2)
	some := garbage >= max(unit, all/4) || p.alarmed && garbage >= max(unit/4, all/16)
	if !crowded && d.readers.oldest() < r.keptBefore {
		p.waiting = true
		return nil
	}
	d.measureSpace()
	fits := d.spareBytes() >= (all-garbage)*9/8
	if fits && (crowded || much || some && p.due(grew)) {
		err := d.mergeTables()
		d.tendSpace()
		if err == nil {
			r.merges.Add(1)
			r.thinnedAt = 0
		}
		if !errors.Is(err, errDiskFull) {
			return err
		}
		fits = false
	}
	if fits || garbage-r.thinnedAt < unit/4 {
		return nil
	}
	// Thinning reads every table, so it waits for more garbage unless that has
	// stopped coming, as it does when commits have no room.
	if garbage-r.thinnedAt < all/8 && !p.due(grew) {
		return nil
	}
	err := d.thinTables()
	d.tendSpace()
	if err == nil {
		r.thinnedAt, _ = d.garbage.inTables()
		p.waiting = true // a merge may fit now
	}
	return err
}

// releaseFiles has Badger close the value logs that were removed.
func (p *reclaimPass) releaseFiles() error {
	if present, removed := p.d.garbage.files(); removed < max(minRemovedValueLogs, present/4) {
		return nil
	}
	return p.d.reopen(nil)
}
