// Package commit owns the way from the broker's memory to its store: the gate
// that makes a batch consistent, the one committer, the epochs that durable answers
// wait on, and the budget that whatever grows must reserve from.
//
// An operation holds the gate shared while it changes memory and tells the
// committer what changed. The committer takes the gate exclusively only to
// collect those changes, so every commit is a state that the broker was in.
// pipeline.go is the way from there to the disk.
//
// The lock order of the core:
//
//	gate, registry, sifting, vhost, queue, outbox, the stream that feeds that queue
//
// A connection's mutex is held with none of these but its own outbox, and comes first.
// The locks of the committer, the pools, the clock and the block store come last, and
// their holders take none of the others.
package commit

import (
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/settmq/settmq/persistence"
)

// lazyDelay is how long changes that nobody waits for, such as acks, may wait for
// a commit to ride along with.
const lazyDelay = 50 * time.Millisecond

// KeyBytes is what writing a key counts for, beyond its own bytes and its value.
const KeyBytes = 256

// ErrClosed is the error of a committer that was closed in good order.
var ErrClosed = errors.New("the broker has stopped")

// Epoch numbers a batch. The zero Epoch is always done.
type Epoch uint64

// Writer is state that describes its own changes when a batch is taken.
type Writer interface {
	// Collect runs with the gate held exclusively, once for each Touch.
	Collect(*Batch)
}

type waiter struct {
	epoch  Epoch
	notify func()
}

// Committer turns changes into commits.
type Committer struct {
	store   persistence.Store
	observe func(time.Duration)

	gate sync.RWMutex

	gathering    atomic.Uint64 // the epoch of the next batch; written under gate and mu
	done         atomic.Uint64 // the last epoch that is synced
	unwritten    atomic.Int64  // bytes counted for the next batch, those spared since included
	postponement postponement
	budget       budget

	mu       sync.Mutex
	progress sync.Cond // a batch was finished, or the committer ended
	records  []persistence.Write
	writers  []Writer
	waiters  []waiter
	lazy     *time.Timer
	lazySet  bool
	wanted   bool // the committer has been woken for the next batch
	closing  bool
	err      error

	wake  chan struct{}
	ended chan struct{}
}

// New starts a committer over store. observe, if not nil, is told how long each
// commit took.
func New(store persistence.Store, observe func(time.Duration)) *Committer {
	c := &Committer{store: store, observe: observe, wake: make(chan struct{}, 1), ended: make(chan struct{})}
	c.progress.L = &c.mu
	c.postponement.small = make(chan struct{}, 1)
	c.SetLimits(Limits{})
	c.gathering.Store(1)
	c.lazy = time.AfterFunc(time.Hour, func() { c.Sync() })
	c.lazy.Stop()
	go c.run()
	return c
}

// Store returns the store, for reading. It holds every batch that is done.
func (c *Committer) Store() persistence.Store { return c.store }

// Enter takes the gate for one operation and all its effects. It is not
// re-entrant, and the holder never waits for a commit or a socket.
func (c *Committer) Enter() { c.gate.RLock() }

// Leave releases the gate.
func (c *Committer) Leave() { c.gate.RUnlock() }

// Put stores a record with the next batch. The caller holds the gate, and the
// lock that orders changes to the record.
func (c *Committer) Put(key, value []byte) {
	c.record(persistence.Write{Space: persistence.Replicated, Key: key, Value: Seal(key, value)})
}

// Delete removes a record with the next batch, under the same locks as Put.
func (c *Committer) Delete(key []byte) {
	c.record(persistence.Write{Space: persistence.Replicated, Key: key})
}

func (c *Committer) record(w persistence.Write) {
	c.mu.Lock()
	c.records = append(c.records, w)
	c.soon()
	c.mu.Unlock()
	c.Grow(int64(KeyBytes + len(w.Key) + len(w.Value)))
}

// Touch has the next batch ask w for its changes.
func (c *Committer) Touch(w Writer) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.writers = append(c.writers, w)
	c.soon()
}

func (c *Committer) soon() {
	if !c.lazySet && !c.wanted && c.err == nil {
		c.lazySet = true
		c.lazy.Reset(lazyDelay)
	}
}

// Grow counts bytes that the next batch will write. A quarter of a full commit starts
// one although nobody waits. The caller holds the gate.
func (c *Committer) Grow(bytes int64) {
	eager := c.budget.CommitBytes / 4
	if n := c.unwritten.Add(bytes); n >= eager && n-bytes < eager {
		c.Sync()
	}
}

// Gathering returns the epoch of the batch that will hold the changes of an
// operation that is inside the gate now.
func (c *Committer) Gathering() Epoch { return Epoch(c.gathering.Load()) }

// Sync asks for a commit at once. Its epoch covers every change made so far,
// by anybody.
func (c *Committer) Sync() Epoch {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.want()
	return c.Gathering()
}

func (c *Committer) want() {
	if !c.wanted {
		c.wanted = true
		c.wake <- struct{}{}
	}
}

// Done reports whether t, and so every earlier epoch, is synced.
func (c *Committer) Done(t Epoch) bool { return uint64(t) <= c.done.Load() }

// Wait returns nil once an epoch from Sync is done, or the reason why it never
// will be.
func (c *Committer) Wait(t Epoch) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	for !c.Done(t) {
		if c.err != nil {
			return c.err
		}
		c.progress.Wait()
	}
	return nil
}

// Flush waits until every change made so far is synced.
func (c *Committer) Flush() error { return c.Wait(c.Sync()) }

// Notify calls notify, which must not block, once t is done. If t fails, it is
// never called.
func (c *Committer) Notify(t Epoch, notify func()) {
	c.mu.Lock()
	done := c.Done(t)
	if !done {
		c.waiters = append(c.waiters, waiter{t, notify})
	}
	c.mu.Unlock()
	if done {
		notify()
	}
}

// Ended is closed when the committer commits no more.
func (c *Committer) Ended() <-chan struct{} { return c.ended }

// Err returns why the committer ended: a failed commit, or ErrClosed.
func (c *Committer) Err() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.err
}

// Close commits what has changed and ends the committer. The store stays open.
func (c *Committer) Close() error {
	c.mu.Lock()
	c.closing = true
	c.mu.Unlock()
	c.Sync()
	<-c.ended
	if err := c.Err(); !errors.Is(err, ErrClosed) {
		return err
	}
	return nil
}
