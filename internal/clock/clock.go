// Package clock owns the broker's time, which is real time plus an offset that
// tests move, and the one heap of deadlines that everything timed hangs on.
package clock

import (
	"container/heap"
	"sync"
	"sync/atomic"
	"time"
)

// Time is microseconds since the Unix epoch. As a deadline, zero means never.
type Time int64

// Add returns t+d.
func (t Time) Add(d time.Duration) Time { return t + Time(d.Microseconds()) }

// Sub returns t-u.
func (t Time) Sub(u Time) time.Duration { return time.Duration(t-u) * time.Microsecond }

// Std returns t as the standard library's type.
func (t Time) Std() time.Time { return time.UnixMicro(int64(t)) }

// Sooner returns the deadline that comes first.
func Sooner(a, b Time) Time {
	if a == 0 || (b != 0 && b < a) {
		return b
	}
	return a
}

// Timer is a place in the heap. Its owner sets Fire once, before the first use.
type Timer struct {
	// Fire runs with no lock held, and never beside another timer's. It can
	// still run just after Stop, so it checks for itself what is due.
	Fire func()

	at   Time
	slot int // one more than the index in the heap; 0 when not in it
}

// Clock tells the time and fires timers.
type Clock struct {
	source func() Time
	offset atomic.Int64 // microseconds; written under firing

	firing sync.Mutex // held while timers fire

	mu     sync.Mutex // guards timers
	timers timerHeap

	wake, stop, stopped chan struct{}
}

// New returns a clock that runs ahead of real time by offset. Timers fire by
// themselves from Start until Close.
func New(offset time.Duration) *Clock {
	c := &Clock{source: func() Time { return Time(time.Now().UnixMicro()) }}
	c.offset.Store(offset.Microseconds())
	return c
}

// Frozen returns a clock that moves, and fires timers, only in Advance.
func Frozen(at Time) *Clock { return &Clock{source: func() Time { return at }} }

// Now returns the broker's time.
func (c *Clock) Now() Time { return c.source() + Time(c.offset.Load()) }

// Offset returns how far the clock has been advanced.
func (c *Clock) Offset() time.Duration { return Time(c.offset.Load()).Sub(0) }

// Set makes t fire at the given time, instead of any time set before.
func (c *Clock) Set(t *Timer, at Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	t.at = at
	if t.slot == 0 {
		heap.Push(&c.timers, t)
	} else {
		heap.Fix(&c.timers, t.slot-1)
	}
	if t.slot == 1 {
		c.nudge()
	}
}

// Stop takes t out of the heap.
func (c *Clock) Stop(t *Timer) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if t.slot != 0 {
		heap.Remove(&c.timers, t.slot-1)
	}
}

// Advance moves the clock forward by d. It stops at each deadline on the way,
// so a timer set by another one fires too if it falls within d.
func (c *Clock) Advance(d time.Duration) {
	c.firing.Lock()
	defer c.firing.Unlock()
	target := Time(c.offset.Load()).Add(max(d, 0))
	for {
		t, at := c.popDue(c.source() + target)
		if t == nil {
			break
		}
		c.offset.Store(max(c.offset.Load(), int64(min(at-c.source(), target))))
		t.Fire()
	}
	c.offset.Store(int64(target))
	c.mu.Lock()
	defer c.mu.Unlock()
	c.nudge()
}

// Start begins firing timers as real time reaches them.
func (c *Clock) Start() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.wake, c.stop, c.stopped = make(chan struct{}, 1), make(chan struct{}), make(chan struct{})
	go c.run()
}

// Close returns once no timer is firing and none will.
func (c *Clock) Close() {
	if c.stop != nil {
		close(c.stop)
		<-c.stopped
	}
}

func (c *Clock) nudge() {
	select {
	case c.wake <- struct{}{}:
	default:
	}
}

// longestSleep bounds how late a timer fires when the wall clock jumps ahead,
// as it does when a laptop wakes.
const longestSleep = 5 * time.Second

func (c *Clock) run() {
	defer close(c.stopped)
	sleep := time.NewTimer(0)
	defer sleep.Stop()
	for {
		select {
		case <-c.stop:
			return
		case <-c.wake:
		case <-sleep.C:
		}
		sleep.Reset(c.fireNext())
	}
}

// fireNext fires one timer if any is due, and says how long to sleep.
func (c *Clock) fireNext() time.Duration {
	c.firing.Lock()
	defer c.firing.Unlock()
	t, at := c.popDue(c.Now())
	switch {
	case t != nil:
		t.Fire()
		return 0
	case at == 0:
		return longestSleep
	}
	return min(at.Sub(c.Now()), longestSleep)
}

// popDue returns the first deadline, and its timer if that is due by now.
func (c *Clock) popDue(now Time) (*Timer, Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.timers) == 0 {
		return nil, 0
	}
	t := c.timers[0]
	if t.at > now {
		return nil, t.at
	}
	heap.Pop(&c.timers)
	return t, t.at
}

type timerHeap []*Timer

func (h timerHeap) Len() int           { return len(h) }
func (h timerHeap) Less(i, j int) bool { return h[i].at < h[j].at }

func (h timerHeap) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	h[i].slot, h[j].slot = i+1, j+1
}

func (h *timerHeap) Push(x any) {
	t := x.(*Timer)
	*h = append(*h, t)
	t.slot = len(*h)
}

func (h *timerHeap) Pop() any {
	last := len(*h) - 1
	t := (*h)[last]
	(*h)[last], t.slot = nil, 0
	*h = (*h)[:last]
	return t
}
