package connection

import (
	"errors"
	"fmt"
	"sync/atomic"
	"time"
)

// ErrSilent is among the causes of a connection that ends because its client was not heard.
var ErrSilent = errors.New("missed heartbeats from client")

// heartbeat sends heartbeats and notices a silent client. It runs on real time.
type heartbeat struct {
	heard atomic.Bool
	// listening is false while the broker itself keeps the reader from reading,
	// which must not count against the client.
	listening atomic.Bool

	send, timeout, tick time.Duration // fixed by StartHeartbeat

	// Guarded by the connection's mutex.
	timer          *time.Timer
	unsent, silent time.Duration
}

// StartHeartbeat has a heartbeat sent at least every send, and the connection closed
// once the client has been silent for timeout, or up to a fifth longer. Either may be 0.
func (c *Conn) StartHeartbeat(send, timeout time.Duration) {
	h := &c.heartbeat
	c.Mu.Lock()
	defer c.Mu.Unlock()
	h.send, h.timeout, h.tick = send, timeout, timeout/5
	if h.tick == 0 || (send > 0 && send < h.tick) {
		h.tick = send
	}
	if h.tick > 0 {
		h.timer = time.AfterFunc(h.tick, c.beat)
	}
}

func (c *Conn) stopHeartbeat() {
	c.Mu.Lock()
	defer c.Mu.Unlock()
	if c.heartbeat.timer != nil {
		c.heartbeat.timer.Stop()
		c.heartbeat.timer = nil
	}
}

func (c *Conn) beat() {
	if c.beatFindsSilence() {
		c.Close(fmt.Errorf("%w for %v", ErrSilent, c.heartbeat.timeout))
	}
}

// beatFindsSilence sends a heartbeat if one is due, unless the client has been silent for too long.
func (c *Conn) beatFindsSilence() bool {
	h := &c.heartbeat
	c.Mu.Lock()
	defer c.Mu.Unlock()
	if h.timer == nil {
		return false
	}
	h.silent += h.tick
	if h.heard.Swap(false) || !h.listening.Load() {
		h.silent = 0
	}
	if h.timeout > 0 && h.silent >= h.timeout {
		return true
	}
	h.timer.Reset(h.tick)
	h.unsent += h.tick
	if h.send > 0 && h.unsent+h.tick > h.send {
		h.unsent = 0
		c.sendHeartbeat()
	}
	return false
}

// sendHeartbeat needs the connection's mutex.
func (c *Conn) sendHeartbeat() {
	if c.Out.Size() == 0 {
		c.protocol.EncodeHeartbeat()
	}
	c.WakeWriter()
}
