package diskstore

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/dgraph-io/badger/v4"
	"github.com/rs/zerolog"

	"github.com/settmq/settmq/persistence"
	"github.com/settmq/settmq/persistence/diskstore/internal/badgerfile"
)

const (
	// Lowering this needs a new format: Badger exits the process when it
	// replays a write-ahead log larger than its memtable.
	defaultMemtableBytes = 4 << 20
	// defaultLayerBytes bounds the memory of each of the two layers.
	defaultLayerBytes = 6 << 20
	minValueLogBytes  = 4 << 20
	maxValueLogBytes  = 64 << 20
)

// Options configures a Disk. The zero value is ready to use.
type Options struct {
	Logger zerolog.Logger

	// FreeLimit is the free space, in bytes, below which the alarm is raised;
	// 0 means 256 MiB. It is increased to what may still be committed after the
	// alarm, if that is more, and twice the size of Badger's tables is added.
	FreeLimit int64

	// OnAlarm is told why new data should be held back, and "" once it need
	// not be. It is called from Open, Apply or the store's own goroutines, one
	// call at a time, and must not wait for Apply or Close.
	OnAlarm func(reason string)

	// Definitions holds the first bytes of those Replicated keys that are also
	// copied to a file of their own, from which AcceptLoss restores them.
	Definitions string

	// AcceptLoss opens a directory that is damaged. What can be read is kept, each
	// damaged file is set aside, and what was lost reads as absent from then on.
	AcceptLoss bool

	// CheckReads has a read find all damage that bears on it, also in the
	// log, and stop the store for that. It is for a store whose reads decide what others
	// store, and which can be replaced.
	CheckReads bool

	// ReadOnly changes no byte of the directory, and Apply fails. With AcceptLoss
	// it shows what that would leave.
	ReadOnly bool

	// Tests shrink sizes and times, and stop between a batch's parts.
	memtableBytes, valueLogBytes, segmentBytes, layerBytes int64
	tick                                                   time.Duration
	afterPart                                              func() error
}

// Disk is a Store in a directory: a short log in front of Badger.
//
// A commit is durable once it is in the log (log.go), and is read from there
// (layer.go) until a checkpoint moves it into Badger (checkpoint.go, batch.go).
// Badger runs in managed mode, with its compactors off: every transaction gets the
// next timestamp, and the reclaim goroutine alone gives space back (reclaim.go).
//
// Locks are taken in this order: applyMu, writeMu, dbMu.
type Disk struct {
	options Options
	logger  zerolog.Logger
	dir     *directory
	shadow  string // what Badger has open in place of dir, if ReadOnly
	losses  []Loss

	applyMu      sync.Mutex // held while a commit is applied; guards active
	active       *layer
	frozen       atomic.Pointer[layer] // until its segment is free again
	last         atomic.Uint64
	backlogBytes atomic.Int64 // of bulk commits that may still bypass the log
	definitions  definitions
	waitUntil    <-chan struct{} // see WaitForRoomUntil

	logged, checkpointDue signal

	writeMu      sync.Mutex // held while writing to Badger; guards this group
	head         head
	ts           uint64 // of the newest transaction, whole batch or not
	writing      writing
	syncedTables map[uint64]bool
	abandoned    bool // Badger could not be closed, and may yet write

	// db changes with both writeMu and dbMu held, in the reclaim goroutine or Close.
	dbMu    sync.RWMutex
	db      *badger.DB
	cursors cursors
	watch   atomic.Pointer[badgerfile.Watch] // grows with writeMu held

	complaint atomic.Pointer[error] // see logger.go

	readers readers
	failure atomic.Pointer[error]
	witness witness
	garbage garbage
	space   space
	reclaim reclaim

	stop      chan struct{}
	workers   sync.WaitGroup
	closeOnce sync.Once
	closeErr  error
}

// Open opens the store in dir, creating both if need be, and recovers from any
// crash. An error that wraps ErrDamaged means that a file is not as it was
// written, and that the directory has not been changed.
func Open(dir string, o Options) (*Disk, error) {
	o.memtableBytes = cmp.Or(o.memtableBytes, defaultMemtableBytes)
	o.layerBytes = cmp.Or(o.layerBytes, defaultLayerBytes)
	o.tick = cmp.Or(o.tick, 100*time.Millisecond)
	d := &Disk{options: o, logger: o.Logger, stop: make(chan struct{}), logged: newSignal(), checkpointDue: newSignal()}
	d.reclaim.wake, d.space.wake = newSignal(), newSignal()
	d.definitions.kinds = o.Definitions
	d.garbage.origins, d.garbage.early = origins{}, tallies{}
	d.watch.Store(new(badgerfile.Watch))
	if err := d.open(dir); err != nil {
		d.failure.CompareAndSwap(nil, &err)
		_ = d.Close() // err is the cause
		return nil, fmt.Errorf("data directory %s: %w", dir, err)
	}
	if !o.ReadOnly {
		d.workers.Go(d.watchSpace)
		d.workers.Go(d.runCheckpoints)
		d.workers.Go(d.runReclaim)
	}
	return d, nil
}

func (d *Disk) open(path string) (err error) {
	o := &d.options
	if o.FreeLimit < 0 {
		return fmt.Errorf("free space limit %d is negative", o.FreeLimit)
	}
	if d.dir, err = lockDirectory(path, o.ReadOnly); err != nil {
		return err
	}
	free, err := statFilesystem(path)
	if err != nil {
		return err
	}
	// The log and the ballast follow this size, so keep it a small share of the disk.
	o.valueLogBytes = cmp.Or(o.valueLogBytes, min(max(free.totalBytes/16, minValueLogBytes), maxValueLogBytes))
	o.segmentBytes = cmp.Or(o.segmentBytes, roundUpToBlock(o.valueLogBytes/4))

	if exists(d.dir.join(movingName)) && !o.ReadOnly {
		if err := d.dir.moveAside(); err != nil {
			return err
		}
	}
	found, err := inspect(d.dir, o.ReadOnly)
	if found.log != nil {
		d.active = newLayer(found.log, 0) // so that Close closes it
	}
	if err != nil {
		return err
	}
	if len(found.losses) > 0 && !o.AcceptLoss {
		return fmt.Errorf("%w: %s", persistence.ErrDamaged, found.losses[0].Problem)
	}
	d.losses = found.losses
	if o.ReadOnly {
		return d.openView(found)
	}
	return d.recoverStore(found)
}

// fail stops all further writing. The first cause is kept.
func (d *Disk) fail(err error) error {
	if d.failure.CompareAndSwap(nil, &err) {
		d.logger.Error().Err(err).Msg("storage failed")
	}
	return d.failed()
}

func (d *Disk) failed() error {
	if err := d.failure.Load(); err != nil {
		return *err
	}
	return nil
}

// errPostponed means that something cannot be done now, and that nothing is amiss.
var errPostponed = errors.New("postponed")

// postponed reports whether the step that returned err may be tried again. One
// that ran out of room half way has stopped the store instead.
func (d *Disk) postponed(err error) bool { return errors.Is(err, errPostponed) && d.failed() == nil }

// Losses returns the damage that Options.AcceptLoss has accepted.
func (d *Disk) Losses() []Loss { return d.losses }

// halted reports why no new work may start.
func (d *Disk) halted() error {
	select {
	case <-d.stop:
		return persistence.ErrClosed
	default:
		return d.failed()
	}
}

// Close implements Store. It waits for calls in progress, and for the step that
// reclaim is taking.
func (d *Disk) Close() error {
	d.closeOnce.Do(func() {
		close(d.stop)
		d.workers.Wait()
		if d.dir != nil {
			d.closeErr = d.close()
		}
	})
	return d.closeErr
}

func (d *Disk) close() error {
	var err error
	if d.failed() == nil && !d.options.ReadOnly {
		// What finds no room in Badger is as safe in the log.
		err = d.checkpointAll()
		if d.postponed(err) {
			err = nil
		}
		d.saveDefinitions()
	}
	d.readers.close()
	d.applyMu.Lock()
	defer d.applyMu.Unlock()
	err = errors.Join(err, d.closeBadger())
	if d.active != nil {
		err = errors.Join(err, d.active.log.file.Close())
	}
	err = errors.Join(err, d.witness.close(), d.space.ballast.close())
	if d.shadow != "" {
		err = errors.Join(err, os.RemoveAll(d.shadow))
	}
	if d.abandoned {
		return err
	}
	return errors.Join(err, d.dir.unlock())
}

// closeBadger closes Badger if there is room for the table that this flushes.
// Otherwise it is left as a crash would leave it, and that loses nothing.
func (d *Disk) closeBadger() error {
	d.writeMu.Lock()
	defer d.writeMu.Unlock()
	d.dbMu.Lock()
	defer d.dbMu.Unlock()
	if d.db == nil {
		d.unwatchTables() // of a start that failed
		return nil
	}
	if !d.options.ReadOnly && d.makeRoom(d.flushBytes()) != nil {
		return nil
	}
	return d.stopBadger()
}
