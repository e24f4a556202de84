package diskstore

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/settmq/settmq/persistence"
)

// Badger writes through mappings, so a full disk is a fault and not an error.
// Hence the store asks for new data to be held back well before, keeps the last of
// its room as ballast, and makes sure of the room for each write.

const (
	defaultFreeLimit = 256 << 20
	inFlightBytes    = 32 << 20  // may still be committed after the alarm
	slackBytes       = 256 << 10 // for small files, and the filesystem's own needs
	floorInodes      = 8
	alarmInodes      = 128
	passingFiles     = 4 // the descriptors that one step may open
	unlimited        = math.MaxInt64 / 2
)

var errDiskFull = errors.New("disk is full")

// shortage is a step's lack of something that may come back.
type shortage struct{ error }

func (s shortage) Unwrap() []error { return []error{s.error, errPostponed} }

// filesystem is what is left for us on a filesystem.
type filesystem struct{ bytes, inodes, totalBytes int64 }

// space is the state of the guards.
type space struct {
	wake signal

	tableBytes, tables, walBytes atomic.Int64
	freeBytes, freeInodes        atomic.Int64 // as last measured; the bytes include the ballast
	room                         atomic.Int64
	alarmed                      atomic.Bool
	lowDescriptors               atomic.Bool // until a step finds enough

	diskMu        sync.Mutex // held to measure, to reserve, and to resize the ballast
	ballast       ballast
	reservedBytes int64

	alarmMu   sync.Mutex // guards the rest, and orders calls of OnAlarm
	lowBytes  bool
	lowInodes bool
	alarm     string
}

// Usage measures the directory. It takes a system call for each file.
func (d *Disk) Usage() (persistence.Usage, error) {
	free, err := statFilesystem(d.dir.path)
	if err != nil {
		return persistence.Usage{}, err
	}
	entries, err := os.ReadDir(d.dir.path)
	if err != nil {
		return persistence.Usage{}, err
	}
	u := persistence.Usage{Free: free.bytes + d.space.ballast.bytes.Load(), FreeLimit: d.freeLimit()}
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && entry.Name() != ballastName { // or it has just been deleted
			u.Bytes += allocatedBytes(info)
		}
	}
	return u, nil
}

// Room returns how many bytes of disk may still be filled before the alarm for
// space, and is negative past it. It is cheap. It accounts for every commit whose
// Apply has returned. It lags other programs by a second at most, or by ten while
// nothing is committed and there is much room.
func (d *Disk) Room() int64 { return d.space.room.Load() }

// OpenFiles returns how many descriptors the process must leave to the store:
// those it holds, and those that it may soon open. It is cheap.
func (d *Disk) OpenFiles() int {
	const fixed, growth = 10, 8
	present, removed := d.garbage.files()
	return int(d.space.tables.Load()) + present + removed + fixed + growth + 2*passingFiles
}

// flushBytes bounds the table that Badger may write unasked.
func (d *Disk) flushBytes() int64 { return d.space.walBytes.Load() + slackBytes }

// drainBytes is what acknowledgements may need before reclaim frees anything.
func (d *Disk) drainBytes() int64 { return 4 * d.options.memtableBytes }

func (d *Disk) freeLimit() int64 {
	toDrain := 2*d.drainBytes() + inFlightBytes + d.options.valueLogBytes/2
	limit := max(cmp.Or(d.options.FreeLimit, defaultFreeLimit), toDrain)
	return min(limit, unlimited) + 2*d.space.tableBytes.Load()
}

// pendingBytes bounds what the commits in the log will take in Badger.
func (d *Disk) pendingBytes() (bytes int64) {
	v := d.readers.peek()
	for _, l := range v.layers {
		if l.layer != nil {
			bytes += l.diskBytes.Load()
		}
	}
	return max(0, bytes-v.movedBytes)
}

// spareBytes is what reclaim may fill, as last measured.
func (d *Disk) spareBytes() int64 { return d.space.freeBytes.Load() - d.flushBytes() - slackBytes }

// measureSpace keeps the last figures if it fails. The next write reports that.
func (d *Disk) measureSpace() {
	d.space.diskMu.Lock()
	defer d.space.diskMu.Unlock()
	_, _ = d.measure()
}

func (d *Disk) measure() (filesystem, error) {
	free, err := statFilesystem(d.dir.path)
	if err == nil {
		d.space.freeBytes.Store(free.bytes + d.space.ballast.bytes.Load())
		d.space.freeInodes.Store(free.inodes)
	}
	return free, err
}

// makeRoom sees to it that so many bytes are free now, if need be from the ballast.
func (d *Disk) makeRoom(bytes int64) error {
	d.space.diskMu.Lock()
	defer d.space.diskMu.Unlock()
	return d.free(bytes)
}

func (d *Disk) free(bytes int64) error {
	b, need := &d.space.ballast, bytes+slackBytes
	for {
		free, err := d.measure()
		switch held := b.bytes.Load(); {
		case err != nil:
			return err
		case free.inodes < floorInodes:
			return shortage{fmt.Errorf("disk is out of inodes: %d free, %d needed", free.inodes, floorInodes)}
		case free.bytes >= need:
			return nil
		case free.bytes+held < need:
			return shortage{fmt.Errorf("%w: %s free, %s needed", errDiskFull, mebibytes(free.bytes+held), mebibytes(need))}
		default:
			if err := b.resize(max(0, held-roundUpToBlock(need-free.bytes+slackBytes))); err != nil {
				return fmt.Errorf("shrinking %s: %w", ballastName, err)
			}
		}
	}
}

// reserve is makeRoom for a step that takes a while. It keeps the room from other
// steps and from the ballast, and makes sure of descriptors too.
func (d *Disk) reserve(bytes int64) (release func(), _ error) {
	s := &d.space
	err := probeDescriptors()
	if low := err != nil; s.lowDescriptors.Swap(low) != low {
		d.updateRoom()
	}
	if err != nil {
		return nil, shortage{err}
	}
	s.diskMu.Lock()
	defer s.diskMu.Unlock()
	if err := d.free(s.reservedBytes + bytes); err != nil {
		s.wake.raise()
		return nil, err
	}
	s.reservedBytes += bytes
	return func() {
		s.diskMu.Lock()
		defer s.diskMu.Unlock()
		s.reservedBytes -= bytes
	}, nil
}

func probeDescriptors() error {
	for range passingFiles {
		f, err := os.Open(os.DevNull)
		if err != nil {
			return err
		}
		defer func() { _ = f.Close() }()
	}
	return nil
}

// ballastBytes is enough to empty the log, to commit what is on its way, and then
// to drain. A store that holds little needs little.
func (d *Disk) ballastBytes() int64 {
	stored := d.space.tableBytes.Load() + d.pendingBytes()
	for _, l := range d.garbage.valueLogs() {
		stored += l.bytes
	}
	const step = 1 << 20
	return d.drainBytes() + min(d.options.valueLogBytes, 2*stored)&^(step-1)
}

// tendSpace measures, gives the ballast its size, and sets the alarm.
func (d *Disk) tendSpace() {
	s, want := &d.space, d.ballastBytes()
	s.diskMu.Lock()
	if free, err := d.measure(); err == nil {
		held := s.ballast.bytes.Load()
		size := min(want, held+max(0, free.bytes-s.reservedBytes-4*slackBytes)&^(logBlockBytes-1))
		if size > held || size < held/2 {
			_ = s.ballast.resize(size) // it is tried again
			_, _ = d.measure()
		}
	}
	s.diskMu.Unlock()
	d.updateRoom()
}

// updateRoom raises or clears the alarm, with no system call. It clears a little
// above the limit at which it is raised, so that it does not flap.
func (d *Disk) updateRoom() {
	s := &d.space
	s.alarmMu.Lock()
	defer s.alarmMu.Unlock()
	// A checkpoint measures before it drops its layer, so read them the other way round.
	pending := d.pendingBytes()
	free, inodes := s.freeBytes.Load()-pending, s.freeInodes.Load()
	byteLimit, inodeLimit := d.freeLimit(), alarmInodes+2*s.tables.Load()
	s.lowBytes = free < byteLimit || s.lowBytes && free-byteLimit < min(byteLimit/16, 64<<20)
	s.lowInodes = inodes < inodeLimit || s.lowInodes && inodes-inodeLimit < inodeLimit/16
	s.room.Store(free - byteLimit)

	var alarm string
	switch {
	case s.lowBytes:
		alarm = "low on disk space"
	case s.lowInodes:
		alarm = "low on inodes"
	case s.lowDescriptors.Load():
		alarm = "low on file descriptors"
	}
	if alarm == s.alarm {
		return
	}
	s.alarm = alarm
	s.alarmed.Store(alarm != "")
	if alarm == "" {
		d.logger.Info().Str("free", mebibytes(free)).Msg("storage alarm cleared")
	} else {
		d.logger.Warn().Str("free", mebibytes(free)).Str("limit", mebibytes(byteLimit)).Msg("storage alarm: " + alarm)
		d.reclaim.wake.raise()
	}
	if d.options.OnAlarm != nil {
		d.options.OnAlarm(alarm)
	}
}

// watchSpace notices what other programs do to the disk.
func (d *Disk) watchSpace() {
	const busyTicks, idleTicks, muchRoom = 10, 100, 1 << 30
	s := &d.space
	for pause, last := busyTicks*d.options.tick, d.Last(); ; {
		select {
		case <-d.stop:
			return
		case <-s.wake:
		case <-time.After(pause):
		}
		if s.lowDescriptors.Load() && probeDescriptors() == nil {
			s.lowDescriptors.Store(false)
		}
		before := s.freeBytes.Load()
		d.tendSpace()
		if s.alarmed.Load() && s.freeBytes.Load() != before {
			d.reclaim.wake.raise() // what fits has changed
		}
		pause = busyTicks * d.options.tick
		if d.Last() == last && d.Room() > muchRoom && !s.alarmed.Load() {
			pause = idleTicks * d.options.tick
		}
		last = d.Last()
	}
}

func mebibytes(n int64) string { return fmt.Sprintf("%.1f MiB", float64(n)/(1<<20)) }
