package commit

import (
	"cmp"
	"errors"
	"math"
	"slices"
	"sync/atomic"
	"time"
)

// The budget is the one door for whatever grows memory or the store: reserve,
// then act. It counts in bytes, and a key or a copy of a message counts for the
// bytes that would cost as much.
//
// It guards two things. The next commit has a size, which bounds the memory that
// waits for the disk and the time that everybody waits for a sync. The disk has a
// margin below its alarm, which is shared out by Purpose. What only frees, such as
// an ack, a purge or a delete, reserves nothing and is always let in.

var (
	// ErrNoRoom says that the disk has no room for a reservation until something
	// is consumed or deleted.
	ErrNoRoom = errors.New("low on disk space")
	// ErrBusy says that a reservation has to wait for a commit.
	ErrBusy = errors.New("the next commit is full")
)

// Purpose says how far into the disk's margin a reservation may reach. Each
// purpose has room left when the one before it has none, so a disk that is full of
// expired or delayed messages can still be drained. The last half of the margin is
// kept for acks and for reclaiming space.
type Purpose uint8

const (
	// Publish is for new messages. They wait while an alarm is raised.
	Publish Purpose = iota
	// Move is for messages that the broker already has.
	Move
	// Unblock is for the few moves that bring messages within a consumer's reach.
	Unblock
	// Rewrite is for what a queue writes without gaining a message, such as transient
	// ones that have to leave memory.
	Rewrite
	// Define is for definitions, which a consumer may need before it can drain.
	Define
)

var marginSixteenths = [...]int64{Publish: 2, Move: 4, Unblock: 6, Rewrite: 7, Define: 8}

// Limits are the sizes of a budget.
type Limits struct {
	// CommitBytes is the size at which the next commit is full. 0 means 8 MiB.
	CommitBytes int64
	// DiskRoom returns the bytes left above the disk's alarm, counting every commit
	// that is done. It is nil for a store that has no limit.
	DiskRoom func() int64
	// DiskMargin is what is free when DiskRoom is 0.
	DiskMargin int64
	// MembersRoom, in a cluster, takes the place of those two. It returns the least room of
	// any member, if each uses so many sixteenths of its own margin.
	MembersRoom func(marginSixteenths int64) int64
}

const (
	defaultCommitBytes = 8 << 20
	// roomPoll is how often those who wait for the disk look again. Space comes
	// back through the store's reclaim and through other programs, without a commit.
	roomPoll = 50 * time.Millisecond
)

type budget struct {
	Limits
	alarmed  atomic.Bool
	reserved atomic.Int64
	writing  atomic.Int64 // the size of the batches in flight
	express  atomic.Int64 // small reservations let into a batch that was full
	waiting  atomic.Int64 // len(line)

	// Guarded by the committer's mutex.
	line     []*request // oldest first
	watchers []func() bool
	polling  int // watchers that are being asked
	poll     *time.Timer
}

type request struct {
	purpose  Purpose
	bytes    int64
	answer   chan error
	answered bool
}

// Reservation is room in the next commit and on the disk. Its holder waits for no
// socket and no other reservation before it calls Release.
type Reservation struct {
	committer *Committer
	bytes     int64
}

// Bytes returns the size of the reservation.
func (r *Reservation) Bytes() int64 { return r.bytes }

// SetLimits replaces the defaults. It comes before any other use of c.
func (c *Committer) SetLimits(l Limits) {
	l.CommitBytes = cmp.Or(l.CommitBytes, defaultCommitBytes)
	c.budget.Limits = l
}

// CommitBytes returns the size at which the next commit is full.
func (c *Committer) CommitBytes() int64 { return c.budget.CommitBytes }

// StepBytes returns how much one operation should take on, unless it has to be
// atomic. Whatever is left goes on in later steps, so that others get their turn.
func (c *Committer) StepBytes() int64 { return c.budget.CommitBytes / 2 }

// Pending returns the bytes that are reserved or not yet synced.
func (c *Committer) Pending() int64 {
	return c.budget.reserved.Load() + c.unwritten.Load() + c.budget.writing.Load()
}

// SetAlarm says whether the store wants no new messages. Publishers that were
// waiting for a commit are turned away too.
func (c *Committer) SetAlarm(raised bool) {
	c.budget.alarmed.Store(raised)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.serveLine()
}

func (b *budget) diskRoom(p Purpose) int64 {
	switch {
	case p == Publish && b.alarmed.Load():
		return 0
	case b.MembersRoom != nil:
		return b.MembersRoom(marginSixteenths[p])
	case b.DiskRoom == nil:
		return math.MaxInt64
	}
	return b.DiskRoom() + b.DiskMargin/16*marginSixteenths[p]
}

// Room returns how many bytes the disk has for a purpose, once the commits that are
// pending are done.
func (c *Committer) Room(p Purpose) int64 { return c.budget.diskRoom(p) - c.Pending() }

// tryReserve lets a reservation of any size into a commit that is not yet full,
// since one that has to be atomic could otherwise never be made.
func (c *Committer) tryReserve(p Purpose, bytes, full int64) error {
	b := &c.budget
	for {
		// Bytes pass from each of these to the next, so in this order none is missed.
		reserved := b.reserved.Load()
		next := reserved + c.unwritten.Load()
		pending := next + b.writing.Load()
		room := b.diskRoom(p)
		switch {
		case bytes > 0 && bytes > room:
			return ErrNoRoom
		case next >= full, bytes > 0 && bytes+pending > room:
			return ErrBusy
		case b.reserved.CompareAndSwap(reserved, reserved+bytes):
			return nil
		}
	}
}

// Reserve waits until the next commit has room. It returns ErrNoRoom if the disk
// has none, and the committer's error if that has ended. The caller holds neither
// the gate nor another reservation.
func (c *Committer) Reserve(p Purpose, bytes int64) (Reservation, error) {
	b := &c.budget
	err := ErrBusy
	if b.waiting.Load() == 0 {
		err = c.tryReserve(p, bytes, b.CommitBytes)
	}
	// A modest publisher does not queue behind those who fill the commits.
	if errors.Is(err, ErrBusy) && bytes > 0 && bytes <= b.CommitBytes/256 && b.express.Add(bytes) <= b.CommitBytes/8 {
		err = c.tryReserve(p, bytes, math.MaxInt64)
	}
	if errors.Is(err, ErrBusy) {
		err = c.waitInLine(p, bytes)
	}
	if err != nil {
		return Reservation{}, err
	}
	return Reservation{c, bytes}, nil
}

// Throttle waits until the next commit has room. It is for those who learn their
// cost only inside the gate, and call Extend there.
func (c *Committer) Throttle() {
	if r, err := c.Reserve(Move, 0); err == nil {
		r.Release()
	}
}

// Extend adds to r, which may be the zero Reservation. It never waits,
// so it can be called inside the gate. It may fill the commit twice over: work that
// has been let in goes before work that has not.
func (c *Committer) Extend(r *Reservation, p Purpose, bytes int64) error {
	if bytes == 0 {
		return nil
	}
	if err := c.tryReserve(p, bytes, 2*c.budget.CommitBytes+r.bytes); err != nil {
		return err
	}
	r.committer, r.bytes = c, r.bytes+bytes
	return nil
}

// Release ends the reservation, once Grow has counted what came of it.
func (r *Reservation) Release() {
	c, bytes := r.committer, r.bytes
	if c == nil {
		return
	}
	*r = Reservation{}
	c.budget.reserved.Add(-bytes)
	if c.budget.waiting.Load() > 0 {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.serveLine()
	}
}

func (c *Committer) waitInLine(p Purpose, bytes int64) error {
	r := &request{purpose: p, bytes: bytes, answer: make(chan error, 1)}
	c.mu.Lock()
	c.budget.line = append(c.budget.line, r)
	c.budget.waiting.Add(1)
	c.serveLine()
	c.mu.Unlock()
	return <-r.answer
}

// serveLine answers the oldest request, so that none waits for ever, and then the
// smallest, so that a few large ones do not hold up many. It needs the mutex.
func (c *Committer) serveLine() {
	b := &c.budget
	if len(b.line) == 0 {
		return
	}
	answer := func(r *request) bool {
		err := c.err
		if err == nil {
			err = c.tryReserve(r.purpose, r.bytes, b.CommitBytes)
		}
		if errors.Is(err, ErrBusy) {
			return false
		}
		r.answered = true
		r.answer <- err
		return true
	}
	if answer(b.line[0]) || b.alarmed.Load() {
		for _, r := range slices.SortedStableFunc(slices.Values(b.line[1:]), func(x, y *request) int { return cmp.Compare(x.bytes, y.bytes) }) {
			answer(r)
		}
		b.line = slices.DeleteFunc(b.line, func(r *request) bool { return r.answered })
		b.waiting.Store(int64(len(b.line)))
	}
	if len(b.line) > 0 && c.unwritten.Load() > 0 {
		c.want()
	}
}

// Poll calls done now and then, with no lock held, until it reports true. It is for
// work that waits for room on the disk.
func (c *Committer) Poll(done func() bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	b := &c.budget
	b.watchers = append(b.watchers, done)
	if len(b.watchers) == 1 && b.polling == 0 && c.err == nil {
		b.poll = time.AfterFunc(roomPoll, c.askWatchers)
	}
}

func (c *Committer) askWatchers() {
	b := &c.budget
	c.mu.Lock()
	asked := b.watchers
	b.watchers, b.polling = nil, len(asked)
	c.mu.Unlock()

	asked = slices.DeleteFunc(asked, func(done func() bool) bool { return done() })

	c.mu.Lock()
	defer c.mu.Unlock()
	b.watchers, b.polling = append(asked, b.watchers...), 0
	if len(b.watchers) > 0 && c.err == nil {
		b.poll = time.AfterFunc(roomPoll, c.askWatchers)
	}
}

// Waiting returns how many queues wait for room on the disk.
func (c *Committer) Waiting() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return len(c.budget.watchers) + c.budget.polling
}

// Spill reserves the disk for transient messages that the batch writes to save
// memory. If there is no room they have to stay where they are.
func (c *Batch) Spill(bytes int64) bool {
	b := &c.pipeline.budget
	if b.writing.Load()+bytes > b.diskRoom(Rewrite) {
		return false
	}
	b.writing.Add(bytes)
	c.bytes += bytes
	return true
}
