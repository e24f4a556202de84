package persistence

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/dgraph-io/badger/v4"
	"github.com/dgraph-io/badger/v4/options"
	"github.com/rs/zerolog"
)

const (
	// A value shorter than this lies beside its key, and so needs one sync
	// where one in the value log needs two.
	inlineBelowBytes = 2 << 10
	// Lowering this needs a new format: Badger exits the process when it
	// replays a write-ahead log larger than its memtable.
	defaultMemtableBytes = 4 << 20
	tableBytes           = 3 << 20
	minLogBytes          = 4 << 20
	maxLogBytes          = 64 << 20
)

// Options configures a Disk. The zero value is ready to use.
type Options struct {
	Logger zerolog.Logger

	// FreeLimit is the free space, in bytes, below which the alarm is raised;
	// 0 means 256 MiB. It is increased to what the store needs to drain, if
	// that is more, and twice the size of Badger's tables is added.
	FreeLimit int64

	// OnAlarm is told why new data should be held back, and "" once it need
	// not be. It is called from Open, Apply or the store's own goroutines, one
	// call at a time, and must not wait for Apply or Close.
	OnAlarm func(reason string)

	// AcceptLoss opens a directory that is known to have lost data. The losses
	// are logged one last time, and what was lost reads as absent from then on.
	AcceptLoss bool

	// Tests shrink sizes and times, and stop between a commit's parts.
	memtableBytes, logBytes int64
	tick                    time.Duration
	afterPart               func() error
}

// Disk is a Store in a directory.
//
// Badger runs in managed mode: every transaction gets the next timestamp, and
// readers read at that of the last whole commit. Badger's compactors are off;
// the reclaim goroutine alone compacts and collects.
type Disk struct {
	options Options
	log     zerolog.Logger
	dir     *directory
	db      *badger.DB

	// writeMu is held while writing a batch. It guards head, and changes of ts.
	writeMu sync.Mutex
	head    head
	ts      atomic.Uint64 // of the newest transaction, whole commit or not

	last    atomic.Uint64
	readers readers
	holes   atomic.Pointer[[]hole]
	failure atomic.Pointer[error]
	space   space
	reclaim reclaim

	stop      chan struct{}
	workers   sync.WaitGroup
	closeOnce sync.Once
	closeErr  error
}

// Open opens the store in dir, creating both if need be, and recovers from any
// crash. An error that wraps ErrDamaged means that stored data was lost.
func Open(dir string, o Options) (*Disk, error) {
	o.memtableBytes = cmp.Or(o.memtableBytes, defaultMemtableBytes)
	o.tick = cmp.Or(o.tick, 100*time.Millisecond)
	d := &Disk{options: o, log: o.Logger, stop: make(chan struct{})}
	d.reclaim.wake = make(chan struct{}, 1)
	if err := d.open(dir); err != nil {
		_ = d.Close() // err is the cause
		return nil, fmt.Errorf("data directory %s: %w", dir, err)
	}
	d.workers.Go(d.watchSpace)
	d.workers.Go(d.runReclaim)
	return d, nil
}

func (d *Disk) open(path string) (err error) {
	if d.options.FreeLimit < 0 {
		return fmt.Errorf("free space limit %d is negative", d.options.FreeLimit)
	}
	if d.dir, err = lockDirectory(path); err != nil {
		return err
	}
	free, err := statFilesystem(path)
	if err != nil {
		return err
	}
	// The log being written cannot be reclaimed, so keep it a small share.
	d.options.logBytes = cmp.Or(d.options.logBytes, min(max(free.totalBytes/16, minLogBytes), maxLogBytes))
	if err := d.checkRoom(free, 0); err != nil {
		return err
	}
	if err := d.recoverStore(); err != nil {
		return err
	}
	_, err = d.checkSpace()
	return err
}

func (d *Disk) badgerOptions() badger.Options {
	o := badger.DefaultOptions(d.dir.path)
	o.Logger = badgerLogger{d}
	o.ExternalMagicVersion = formatVersion
	o.BypassLockGuard = true
	o.SyncWrites = true
	o.VerifyValueChecksum = true
	o.ChecksumVerificationMode = options.OnBlockRead
	o.ValueThreshold = inlineBelowBytes
	o.ValueLogFileSize = d.options.logBytes
	o.MemTableSize = d.options.memtableBytes
	o.NumMemtables = 2
	o.BaseTableSize = tableBytes
	o.MaxLevels = 2
	o.NumCompactors = 0
	o.NumLevelZeroTables = 1
	o.NumLevelZeroTablesStall = math.MaxInt32 // reclaim waits for flushes, so they must not wait for it
	o.Compression = options.None
	o.BlockCacheSize = 0
	o.DetectConflicts = false
	o.MetricsEnabled = false
	return o
}

// fail stops all further writing. The first cause is kept.
func (d *Disk) fail(err error) error {
	if d.failure.CompareAndSwap(nil, &err) {
		d.log.Error().Err(err).Msg("storage failed")
	}
	return d.failed()
}

func (d *Disk) failed() error {
	if err := d.failure.Load(); err != nil {
		return *err
	}
	return nil
}

// halted reports why no new work may start.
func (d *Disk) halted() error {
	select {
	case <-d.stop:
		return errClosed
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
		d.readers.close()
		d.writeMu.Lock()
		defer d.writeMu.Unlock()
		if d.dir == nil {
			return
		}
		inert, err := d.closeBadger()
		if inert {
			err = errors.Join(err, d.dir.unlock())
		}
		d.closeErr = err
	})
	return d.closeErr
}

// closeBadger closes Badger if that can be done safely, which takes room for a
// table. Otherwise it is left as a crash would leave it, and that loses
// nothing. inert is false if Badger may yet write to the directory.
func (d *Disk) closeBadger() (inert bool, err error) {
	const patience = 5 * time.Second
	if d.db == nil {
		return true, nil
	}
	if free, err := statFilesystem(d.dir.path); err == nil && (free.bytes < 2*d.options.memtableBytes || free.inodes < 2) {
		files, err := d.dir.list()
		return err == nil && len(files.wals) == 1, errors.New("disk is full: the store will recover at the next start")
	}
	closed := make(chan error, 1)
	go func() { closed <- d.db.Close() }()
	for {
		select {
		case err := <-closed:
			return true, err
		case <-time.After(patience):
			// Badger retries a failed flush for ever.
			if err := d.failed(); err != nil {
				return false, fmt.Errorf("store cannot be closed: %w", err)
			}
		}
	}
}
