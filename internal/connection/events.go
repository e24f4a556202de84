package connection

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
	// FirstProtocolEvent and the bits above it go to Protocol.Attend.
	FirstProtocolEvent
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

// Post implements session.Client.
func (c *Conn) Post(e session.Event) {
	c.events.posted.Or(uint32(e))
	_ = c.Socket.SetReadDeadline(time.Unix(1, 0)) // a closed socket interrupts too
	signal(c.events.nudge)
}

// Close implements session.Client. The first reason goes to Protocol.Release and Goodbye.
func (c *Conn) Close(reason error) {
	c.events.reason.CompareAndSwap(nil, &reason)
	c.Post(eventClose)
}

// takeEvents clears the deadline before it looks, so that whatever it misses
// interrupts the next read.
func (c *Conn) takeEvents() session.Event {
	e := &c.events
	if !e.interrupted && e.posted.Load() == 0 {
		return 0
	}
	e.interrupted = false
	_ = c.Socket.SetReadDeadline(time.Time{}) // if it is closed, the read says so
	return session.Event(e.posted.And(uint32(eventAbort)))
}

// attend acts on posted events. The reader calls it between runs of frames.
func (c *Conn) attend() error {
	interrupted := c.events.interrupted
	posted := c.takeEvents()
	switch {
	case posted&eventAbort != 0:
		return errAborted
	case posted&eventClose != 0:
		return *c.events.reason.Load()
	case posted != 0:
		if err := c.attendTo(posted); err != nil {
			return err
		}
	}
	if posted&eventCatchUp != 0 {
		c.events.catchUpReads = 256
	}
	if e := &c.events; e.catchUpReads > 0 && len(c.replay) == 0 {
		e.catchUpReads--
		if e.catchUpReads == 0 || !c.expectsInput(interrupted && posted == 0) {
			c.finishCatchUp()
		}
	}
	return nil
}

func (c *Conn) attendTo(posted session.Event) error {
	defer c.refund()
	if posted&session.EventTidy != 0 {
		c.In.shrink()
		c.Session.Tidy()
	}
	if posted&session.EventTimeout != 0 {
		if err := c.fail(c.Session.Overdue()); err != nil {
			return err
		}
	}
	if posted&session.EventRecheck != 0 {
		if err := c.fail(c.Session.Recheck()); err != nil {
			return err
		}
	}
	if posted&(session.EventRecheck|session.EventRoom) != 0 {
		c.resume()
	}
	return c.protocol.Attend(posted)
}

func (c *Conn) fail(failures []session.Failure) error {
	for _, f := range failures {
		if err := c.protocol.Fail(f); err != nil {
			return err
		}
	}
	return nil
}

// expectsInput reports whether a catch-up has to read again. Bytes may be anywhere on
// their way through a WebSocket, so that is read until it has been quiet for a moment.
func (c *Conn) expectsInput(timedOut bool) bool {
	const quiet = 20 * time.Millisecond
	waiting := readable(listener.Transport(c.Socket))
	if c.WebSocket() == nil || (timedOut && !waiting) {
		return waiting
	}
	_ = c.Socket.SetReadDeadline(time.Now().Add(quiet)) // if it is closed, the read says so
	return true
}

// CatchUp returns once the reader has acted on what has reached the socket, as far as it can.
func (c *Conn) CatchUp() {
	caughtUp := make(chan struct{})
	c.Mu.Lock()
	c.events.watchers = append(c.events.watchers, caughtUp)
	c.Mu.Unlock()
	c.Post(eventCatchUp)
	select {
	case <-caughtUp:
	case <-c.done:
	}
}

func (c *Conn) finishCatchUp() {
	e := &c.events
	e.catchUpReads = 0
	c.Mu.Lock()
	defer c.Mu.Unlock()
	for _, w := range e.watchers {
		close(w)
	}
	e.watchers = nil
}
