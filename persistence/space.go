package persistence

import (
	"cmp"
	"fmt"
	"os"
	"sync"
	"sync/atomic"
	"time"
)

// Badger writes through mappings, so a full disk is a fault and not an error,
// and a compaction that cannot create a file drops its keys. Hence the store
// asks for new data to be held back well before either, and in the end stops.

const (
	defaultFreeLimit = 256 << 20
	inFlightBytes    = 32 << 20 // may still be committed after the alarm
	floorInodes      = 8
	alarmInodes      = 128
)

// filesystem is what is left for us on a filesystem.
type filesystem struct{ bytes, inodes, totalBytes int64 }

// space is the state of the guards.
type space struct {
	// As of the last survey.
	lsmBytes, files atomic.Int64

	room           atomic.Int64 // as of the last check
	alarmed        atomic.Bool
	lowDescriptors atomic.Bool // until a compaction finds enough

	// stepMu is held during a step of reclaim that may fill reservedBytes.
	stepMu        sync.Mutex
	reservedBytes atomic.Int64

	mu        sync.Mutex // guards the rest, and orders calls of OnAlarm
	lowBytes  bool
	lowInodes bool
	alarm     string
}

// Usage describes a store's disk, in bytes.
type Usage struct {
	Bytes     int64 // allocated to the store's files
	Free      int64
	FreeLimit int64 // the alarm is raised when Free is less
}

// Usage measures the directory. It takes a system call for each file.
func (d *Disk) Usage() (Usage, error) {
	free, err := statFilesystem(d.dir.path)
	if err != nil {
		return Usage{}, err
	}
	entries, err := os.ReadDir(d.dir.path)
	if err != nil {
		return Usage{}, err
	}
	u := Usage{Free: free.bytes, FreeLimit: d.freeLimit()}
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil { // or it has just been deleted
			u.Bytes += allocatedBytes(info)
		}
	}
	return u, nil
}

// Room returns how many bytes of disk may still be filled before the alarm for
// space, and is negative past it. It is cheap. It accounts for every commit whose
// Apply has returned, and lags other programs by a second at most.
func (d *Disk) Room() int64 { return d.space.room.Load() }

// OpenFiles returns how many descriptors the process must leave to the store:
// those it holds, and those that its next compaction may open. It is cheap.
func (d *Disk) OpenFiles() int {
	const fixedAndPassing = 16
	return int(d.space.files.Load()+tablesFor(d.space.lsmBytes.Load())) + fixedAndPassing
}

// tablesFor bounds the tables that a compaction of so many bytes creates.
func tablesFor(lsmBytes int64) int64 {
	const splits = 6 // each may end in a small table
	return lsmBytes/(tableBytes*3/4) + splits
}

// survey syncs the directory and takes stock of it.
func (d *Disk) survey() error {
	found, err := d.dir.sync(d.ts.Load())
	if err != nil {
		return err
	}
	levels := d.db.Levels()
	d.space.lsmBytes.Store(levels[0].Size + levels[1].Size)
	d.space.files.Store(int64(len(found.wals) + len(found.logs) + len(found.tables)))
	return nil
}

// floorBytes is what Badger may write unasked: tables for all its memtables.
func (d *Disk) floorBytes() int64 { return 4 * d.options.memtableBytes }

func (d *Disk) freeLimit() int64 {
	toDrain := 2*d.floorBytes() + inFlightBytes + d.options.logBytes/2
	limit := max(cmp.Or(d.options.FreeLimit, defaultFreeLimit), toDrain)
	return max(limit, limit+2*d.space.lsmBytes.Load()) // even if that overflows
}

// checkRoom reports why it is not safe to write so many bytes.
func (d *Disk) checkRoom(free filesystem, bytes int64) error {
	if need := d.floorBytes() + bytes; free.bytes < need {
		return fmt.Errorf("disk is full: %s free, %s needed", mebibytes(free.bytes), mebibytes(need))
	}
	if need := floorInodes + bytes/d.options.logBytes; free.inodes < need {
		return fmt.Errorf("disk is out of inodes: %d free, %d needed", free.inodes, need)
	}
	return nil
}

// awaitRoom is checkRoom for a commit. If reclaim may take the room, it waits
// for that step to end.
func (d *Disk) awaitRoom(bytes int64) (filesystem, error) {
	free, err := d.checkSpace()
	if err != nil || d.checkRoom(free, bytes+d.space.reservedBytes.Load()) == nil {
		return free, err
	}
	d.space.stepMu.Lock()
	defer d.space.stepMu.Unlock()
	if free, err = statFilesystem(d.dir.path); err != nil {
		return free, err
	}
	return free, d.checkRoom(free, bytes)
}

// reserve keeps commits from the room that a step of reclaim needs.
func (d *Disk) reserve(bytes int64) (release func()) {
	d.space.stepMu.Lock()
	d.space.reservedBytes.Store(bytes)
	return func() {
		d.space.reservedBytes.Store(0)
		d.space.stepMu.Unlock()
	}
}

// checkSpace raises or clears the alarm. It clears a little above the limit at
// which it is raised, so that it does not flap.
func (d *Disk) checkSpace() (filesystem, error) {
	s := &d.space
	s.mu.Lock()
	defer s.mu.Unlock()
	free, err := statFilesystem(d.dir.path)
	if err != nil {
		return free, err
	}
	byteLimit, inodeLimit := d.freeLimit(), alarmInodes+2*tablesFor(s.lsmBytes.Load())
	lowBytes := free.bytes < byteLimit || s.lowBytes && free.bytes-byteLimit < min(byteLimit/16, 64<<20)
	lowInodes := free.inodes < inodeLimit || s.lowInodes && free.inodes-inodeLimit < inodeLimit/16
	s.lowBytes, s.lowInodes = lowBytes, lowInodes
	s.room.Store(free.bytes - byteLimit)

	var alarm string
	switch {
	case lowBytes:
		alarm = "low on disk space"
	case lowInodes:
		alarm = "low on inodes"
	case s.lowDescriptors.Load():
		alarm = "low on file descriptors"
	}
	if alarm == s.alarm {
		return free, nil
	}
	s.alarm = alarm
	s.alarmed.Store(alarm != "")
	if alarm == "" {
		d.log.Info().Str("free", mebibytes(free.bytes)).Msg("storage alarm cleared")
	} else {
		d.log.Warn().Str("free", mebibytes(free.bytes)).Str("limit", mebibytes(byteLimit)).Msg("storage alarm: " + alarm)
		d.reclaim.nudge()
	}
	if d.options.OnAlarm != nil {
		d.options.OnAlarm(alarm)
	}
	return free, nil
}

// noticeSpace is checkSpace for the alarm alone. The next commit reports an error.
func (d *Disk) noticeSpace() { _, _ = d.checkSpace() }

// watchSpace notices what other programs do to the disk while nothing is
// committed. Every commit checks for itself.
func (d *Disk) watchSpace() {
	ticker := time.NewTicker(10 * d.options.tick)
	defer ticker.Stop()
	for {
		select {
		case <-d.stop:
			return
		case <-ticker.C:
			d.noticeSpace()
		}
	}
}

func mebibytes(n int64) string { return fmt.Sprintf("%.1f MiB", float64(n)/(1<<20)) }
