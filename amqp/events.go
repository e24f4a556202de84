package amqp

import (
	"errors"
	"sync/atomic"
	"time"

	"github.com/settmq/settmq/internal/listener"
	"github.com/settmq/settmq/internal/session"
)

// These are the connection's own events, beside the session's.
const (
	eventAbort = session.FirstProtocolEvent << iota
	eventClose
	eventCatchUp
)

var errAborted = errors.New("cut by the broker")

// events is the reader's mailbox. Posting interrupts a read by moving its
// deadline, so the reader needs no goroutine beside it to listen.
type events struct {
	posted atomic.Uint32
	nudge  chan struct{}         // wakes a reader that waits for anything but the socket
	reason atomic.Pointer[error] // of the first Close

	watchers []chan struct{} // of a catch-up; guarded by the connection's mutex

	// The reader's own.
	interrupted  bool // the deadline needs clearing
	catchUpReads int  // how many more reads a catch-up may take
}

func (c *connection) Post(e session.Event) {
	c.events.posted.Or(uint32(e))
	_ = c.socket.SetReadDeadline(time.Unix(1, 0)) // a closed socket interrupts too
	signal(c.events.nudge)
}

func (c *connection) Close(reason error) {
	c.events.reason.CompareAndSwap(nil, &reason)
	c.Post(eventClose)
}

// takeEvents clears the deadline before it looks, so that whatever it misses
// interrupts the next read.
func (c *connection) takeEvents() session.Event {
	e := &c.events
	if !e.interrupted && e.posted.Load() == 0 {
		return 0
	}
	e.interrupted = false
	_ = c.socket.SetReadDeadline(time.Time{}) // if it is closed, the read says so
	return session.Event(e.posted.And(uint32(eventAbort)))
}

// attend acts on posted events. The reader calls it between runs of frames.
func (c *connection) attend() error {
	posted := c.takeEvents()
	switch {
	case posted&eventAbort != 0:
		return errAborted
	case posted&eventClose != 0:
		return *c.events.reason.Load()
	}
	if posted&session.EventTidy != 0 {
		c.in.shrink()
		c.settles = settleRun{}
		c.session.Tidy()
	}
	if posted&session.EventTimeout != 0 {
		c.failAll(c.session.Overdue())
	}
	if posted&session.EventRecheck != 0 {
		c.failAll(c.session.Recheck())
	}
	if posted&(session.EventRecheck|session.EventRoom) != 0 {
		c.resumeDeferred()
	}
	if posted != 0 {
		c.refund()
	}
	if posted&eventCatchUp != 0 {
		c.events.catchUpReads = 256
	}
	if e := &c.events; e.catchUpReads > 0 && len(c.replay) == 0 {
		e.catchUpReads--
		if e.catchUpReads == 0 || !readable(listener.Transport(c.socket)) {
			c.finishCatchUp()
		}
	}
	return nil
}

// probeInterval is how often a blocked connection without heartbeats is sent one
// all the same. While it is not read, only a failed write shows that the client
// has gone, and the messages it holds may be those that would clear the alarm.
const probeInterval = 10 * time.Second

// pause waits for a nudge while the reader must not read.
func (c *connection) pause() error {
	c.finishCatchUp()
	var probe <-chan time.Time
	if (c.deferred.full() || c.session.WaitsForMemory()) && c.login.heartbeat == 0 {
		probe = time.After(probeInterval)
	}
	c.session.AwaitInput()
	select {
	case <-c.events.nudge:
	case <-probe:
		c.mu.Lock()
		c.sendHeartbeat()
		c.mu.Unlock()
	}
	c.session.InputCame()
	if c.writerGone.Load() {
		return errors.New("the client no longer takes what is written")
	}
	return c.attend()
}

func (c *connection) catchUp() {
	caughtUp := make(chan struct{})
	c.mu.Lock()
	c.events.watchers = append(c.events.watchers, caughtUp)
	c.mu.Unlock()
	c.Post(eventCatchUp)
	select {
	case <-caughtUp:
	case <-c.done:
	}
}

func (c *connection) finishCatchUp() {
	e := &c.events
	e.catchUpReads = 0
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, w := range e.watchers {
		close(w)
	}
	e.watchers = nil
}
