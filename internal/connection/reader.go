package connection

import (
	"errors"
	"time"
)

// readLoop acts on frames until the connection has to end, and returns why.
func (c *Conn) readLoop() error {
	for {
		more, err := c.handleInput()
		c.announceUnblocked()
		c.refund()
		for err == nil && (c.retrying || c.deferredFull() || c.BackedUp() || !c.Pay()) {
			c.retrying = false
			err = c.pause()
		}
		if err == nil && !more {
			err = c.Fill()
		}
		if err != nil {
			return err
		}
	}
}

// handleInput acts on frames that have been read, and reports whether any may be left.
func (c *Conn) handleInput() (more bool, err error) {
	if replay := c.replay; len(replay) > 0 {
		n, err := c.protocol.Handle(replay)
		c.replay = replay[n:]
		if len(c.replay) == 0 {
			c.replay = nil
		}
		return true, err
	}
	n, err := c.protocol.Handle(c.In.Unread())
	c.In.Consume(n)
	return c.retrying || (n > 0 && len(c.In.Unread()) > 0), err
}

// Fill attends to what other goroutines have posted, then reads. It may return
// with nothing new.
func (c *Conn) Fill() error {
	if err := c.attend(); err != nil || len(c.replay) > 0 {
		return err
	}
	return c.protocol.Read()
}

// Retry has the reader wait for WakeReader or an event when Handle has returned, and then
// call Handle again without reading.
func (c *Conn) Retry() { c.retrying = true }

// Retrying reports whether Retry has been called during this Handle.
func (c *Conn) Retrying() bool { return c.retrying }

// Pay charges the connection for what it holds, and reports whether it may read on.
func (c *Conn) Pay() bool { return c.Session.Pay(c.buffered()) }

func (c *Conn) refund() { c.Session.Refund(c.buffered()) }

func (c *Conn) buffered() int { return len(c.deferred) + len(c.replay) + c.protocol.Unfinished() }

// probeInterval is how often a blocked connection without heartbeats is sent one
// all the same. While it is not read, only a failed write shows that the client
// has gone, and the messages it holds may be those that would clear the alarm.
const probeInterval = 10 * time.Second

// pause waits for a nudge while the reader must not read.
func (c *Conn) pause() error {
	c.finishCatchUp()
	var probe <-chan time.Time
	if (c.Session.Blocked() || c.Session.WaitsForMemory()) && c.heartbeat.send == 0 {
		probe = time.After(probeInterval)
	}
	c.Session.AwaitInput()
	select {
	case <-c.events.nudge:
	case <-probe:
		c.Mu.Lock()
		c.sendHeartbeat()
		c.Mu.Unlock()
	}
	c.Session.InputCame()
	if c.writerGone.Load() {
		return errors.New("the client no longer takes what is written")
	}
	return c.attend()
}
