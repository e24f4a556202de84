package amqp

import (
	"errors"
	"sync"
	"sync/atomic"
	"time"
)

// event is something that another goroutine needs the reader to do.
type event uint32

const (
	eventAbort event = 1 << iota
	eventClose
	eventRecheck // alarms or permissions have changed
	eventRoom    // the disk may have room for what is held
	eventWritten // returned messages have left memory
	eventTimeout // a delivery may have gone unacknowledged for too long
	eventTidy
	eventCatchUp
)

var errAborted = errors.New("cut by the broker")

// events is the reader's mailbox. Posting interrupts a read by moving its
// deadline, so the reader needs no goroutine beside it to listen.
type events struct {
	posted      atomic.Uint32
	nudge       chan struct{} // wakes a reader that waits for anything but the socket
	tidying     atomic.Bool
	interrupted bool // the reader's own: the deadline needs clearing

	mu       sync.Mutex // guards the rest
	reason   error
	tidy     *time.Timer
	watchers []chan struct{}

	catchUpReads int // the reader's own: how many more reads a catch-up may take
}

func (c *connection) post(e event) {
	c.events.posted.Or(uint32(e))
	_ = c.socket.SetReadDeadline(time.Unix(1, 0)) // a closed socket interrupts too
	signal(c.events.nudge)
}

// Close implements vhost.Client.
func (c *connection) Close(reason error) {
	c.events.mu.Lock()
	if c.events.reason == nil {
		c.events.reason = reason
	}
	c.events.mu.Unlock()
	c.post(eventClose)
}

// Recheck implements vhost.Client.
func (c *connection) Recheck() { c.post(eventRecheck) }

// takeEvents clears the deadline before it looks, so that whatever it misses
// interrupts the next read.
func (c *connection) takeEvents() event {
	e := &c.events
	if !e.interrupted && e.posted.Load() == 0 {
		return 0
	}
	e.interrupted = false
	_ = c.socket.SetReadDeadline(time.Time{}) // if it is closed, the read says so
	return event(e.posted.And(uint32(eventAbort)))
}

// attend acts on posted events. The reader calls it between runs of frames.
func (c *connection) attend() error {
	posted := c.takeEvents()
	switch {
	case posted&eventAbort != 0:
		return errAborted
	case posted&eventClose != 0:
		c.events.mu.Lock()
		defer c.events.mu.Unlock()
		return c.events.reason
	}
	if posted&eventTidy != 0 {
		c.in.shrink()
		c.settles = settleRun{}
		if !c.held.blocked() {
			c.publishes = publishRun{}
		}
		c.tidy()
		c.events.tidying.Store(false)
	}
	// While acks are held, it is not the consumer that is late.
	if posted&eventTimeout != 0 && !c.held.blocked() {
		c.checkTimeouts()
	}
	if posted&eventRecheck != 0 && c.session != nil {
		c.recheck()
	}
	if posted&(eventRecheck|eventRoom) != 0 {
		c.releaseHeld()
	}
	if posted != 0 {
		c.refund()
	}
	if posted&eventCatchUp != 0 {
		c.events.catchUpReads = 256
	}
	if e := &c.events; e.catchUpReads > 0 && len(c.replay) == 0 {
		if e.catchUpReads--; e.catchUpReads == 0 || !readable(c.transport()) {
			c.finishCatchUp()
		}
	}
	return nil
}

// recheck holds the connection to the present permissions.
func (c *connection) recheck() {
	for _, ch := range c.channels {
		for _, consumer := range ch.consumerList() {
			if err := c.session.CheckConsumer(consumer); err != nil && !ch.closing {
				ch.fail(err)
			}
		}
	}
}

// probeInterval is how often a blocked connection without heartbeats is sent one
// all the same. While it is not read, only a failed write shows that the client
// has gone, and the messages it holds may be those that would clear the alarm.
const probeInterval = 10 * time.Second

// pause waits for a nudge while the reader must not read.
func (c *connection) pause() error {
	c.finishCatchUp()
	var probe <-chan time.Time
	if (c.held.full() || c.memory.waiting) && c.login.heartbeat == 0 {
		probe = time.After(probeInterval)
	}
	c.awaitClient()
	select {
	case <-c.events.nudge:
	case <-probe:
		c.sendHeartbeat()
	}
	c.memory.account.ClientAnswered()
	if c.writerGone.Load() {
		return errors.New("the client no longer takes what is written")
	}
	return c.attend()
}

func (c *connection) catchUp() {
	caughtUp := make(chan struct{})
	c.events.mu.Lock()
	c.events.watchers = append(c.events.watchers, caughtUp)
	c.events.mu.Unlock()
	c.post(eventCatchUp)
	select {
	case <-caughtUp:
	case <-c.done:
	}
}

func (c *connection) finishCatchUp() {
	e := &c.events
	e.catchUpReads = 0
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, w := range e.watchers {
		close(w)
	}
	e.watchers = nil
}
