// Package journal owns the way from the broker's memory to its store: the gate
// that makes a cut consistent, the one committer, and the tickets that durable
// answers wait on.
//
// An operation holds the gate shared while it changes memory and tells the
// journal what changed. The committer takes the gate exclusively only to
// collect those changes, so every commit is a state that the broker was in.
package journal

import (
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/settmq/settmq/persistence"
)

const (
	// lazyDelay is how long changes that nobody waits for, such as acks, may
	// wait for a commit to ride along with.
	lazyDelay = 50 * time.Millisecond
	// eagerBytes of unwritten messages start a commit although nobody waits.
	eagerBytes = 2 << 20
	// fullBytes of unwritten messages stop publishers until the next cut.
	fullBytes = 8 << 20
)

// ErrClosed is the error of a journal that was closed in good order.
var ErrClosed = errors.New("the broker has stopped")

// Ticket numbers a cut. The zero Ticket is always done.
type Ticket uint64

// Writer is state that describes its own changes when a cut is taken.
type Writer interface {
	// Cut runs with the gate held exclusively, once for each Touch.
	Cut(*Cut)
}

type waiter struct {
	ticket Ticket
	notify func()
}

// Journal turns changes into commits. Lock order: gate, any owner's lock, mu.
type Journal struct {
	store   persistence.Store
	observe func(time.Duration)

	gate sync.RWMutex

	gathering atomic.Uint64 // the ticket of the next cut; written under gate and mu
	done      atomic.Uint64 // the last ticket that is synced
	unwritten atomic.Int64  // bytes counted for the next cut, those spared since included
	drain     drain
	room      room

	mu       sync.Mutex
	progress sync.Cond // a cut was taken or finished, room was released, or the journal ended
	records  []persistence.Write
	writers  []Writer
	waiters  []waiter
	lazy     *time.Timer
	lazySet  bool
	wanted   bool // the committer has been woken for the next cut
	closing  bool
	err      error

	wake  chan struct{}
	ended chan struct{}
}

// New starts a journal over store. observe, if not nil, is told how long each
// commit took.
func New(store persistence.Store, observe func(time.Duration)) *Journal {
	j := &Journal{store: store, observe: observe, wake: make(chan struct{}, 1), ended: make(chan struct{})}
	j.progress.L = &j.mu
	j.drain.small = make(chan struct{}, 1)
	j.room.turn = make(chan struct{}, 1)
	j.gathering.Store(1)
	j.lazy = time.AfterFunc(time.Hour, func() { j.Sync() })
	j.lazy.Stop()
	go j.run()
	return j
}

// Store returns the store, for reading. It holds every cut that is done.
func (j *Journal) Store() persistence.Store { return j.store }

// Enter takes the gate for one operation and all its effects. It is not
// re-entrant, and the holder never waits for a commit or a socket.
func (j *Journal) Enter() { j.gate.RLock() }

// Leave releases the gate.
func (j *Journal) Leave() { j.gate.RUnlock() }

// Put stores a record with the next cut. The caller holds the gate, and the
// lock that orders changes to the record.
func (j *Journal) Put(key, value []byte) {
	j.record(persistence.Write{Space: persistence.Replicated, Key: key, Value: Seal(key, value)})
}

// Delete removes a record with the next cut, under the same locks as Put.
func (j *Journal) Delete(key []byte) {
	j.record(persistence.Write{Space: persistence.Replicated, Key: key})
}

func (j *Journal) record(w persistence.Write) {
	j.mu.Lock()
	j.records = append(j.records, w)
	j.soon()
	j.mu.Unlock()
	j.Grow(int64(len(w.Key) + len(w.Value)))
}

// Touch has the next cut ask w for its changes.
func (j *Journal) Touch(w Writer) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.writers = append(j.writers, w)
	j.soon()
}

func (j *Journal) soon() {
	if !j.lazySet && !j.wanted && j.err == nil {
		j.lazySet = true
		j.lazy.Reset(lazyDelay)
	}
}

// Grow counts bytes that the next cut will write. The caller holds the gate.
func (j *Journal) Grow(bytes int64) {
	if n := j.unwritten.Add(bytes); n >= eagerBytes && n-bytes < eagerBytes {
		j.Sync()
	}
}

// Gathering returns the ticket of the cut that will hold the changes of an
// operation that is inside the gate now.
func (j *Journal) Gathering() Ticket { return Ticket(j.gathering.Load()) }

// Sync asks for a commit at once. Its ticket covers every change made so far,
// by anybody.
func (j *Journal) Sync() Ticket {
	j.mu.Lock()
	defer j.mu.Unlock()
	if !j.wanted {
		j.wanted = true
		j.wake <- struct{}{}
	}
	return j.Gathering()
}

// Done reports whether t, and so every earlier ticket, is synced.
func (j *Journal) Done(t Ticket) bool { return uint64(t) <= j.done.Load() }

// Wait returns nil once a ticket from Sync is done, or the reason why it never
// will be.
func (j *Journal) Wait(t Ticket) error {
	j.mu.Lock()
	defer j.mu.Unlock()
	for !j.Done(t) {
		if j.err != nil {
			return j.err
		}
		j.progress.Wait()
	}
	return nil
}

// Flush waits until every change made so far is synced.
func (j *Journal) Flush() error { return j.Wait(j.Sync()) }

// Notify calls notify, which must not block, once t is done. If t fails, it is
// never called.
func (j *Journal) Notify(t Ticket, notify func()) {
	j.mu.Lock()
	done := j.Done(t)
	if !done {
		j.waiters = append(j.waiters, waiter{t, notify})
	}
	j.mu.Unlock()
	if done {
		notify()
	}
}

// Ended is closed when the journal commits no more.
func (j *Journal) Ended() <-chan struct{} { return j.ended }

// Err returns why the journal ended: a failed commit, or ErrClosed.
func (j *Journal) Err() error {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.err
}

// Close commits what has changed and ends the journal. The store stays open.
func (j *Journal) Close() error {
	j.mu.Lock()
	j.closing = true
	j.mu.Unlock()
	j.Sync()
	<-j.ended
	if err := j.Err(); !errors.Is(err, ErrClosed) {
		return err
	}
	return nil
}
