package amqp

import (
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"

	"github.com/settmq/settmq/internal/wire"
)

// silentBeats is how many half intervals of silence end a connection. RabbitMQ
// allows between two and three whole ones.
const silentBeats = 5

// heartbeat sends heartbeats and notices a silent client. It runs on real time.
type heartbeat struct {
	heard atomic.Bool
	// listening is false while the broker itself keeps the reader from reading,
	// which must not count against the client.
	listening atomic.Bool

	// Guarded by the connection's mutex.
	timer  *time.Timer
	silent int
}

func (c *connection) startHeartbeat() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.login.heartbeat > 0 {
		c.heartbeat.timer = time.AfterFunc(c.login.heartbeat/2, c.beat)
	}
}

func (c *connection) stopHeartbeat() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.heartbeat.timer != nil {
		c.heartbeat.timer.Stop()
		c.heartbeat.timer = nil
	}
}

func (c *connection) beat() {
	if c.beatFindsSilence() {
		c.log(zerolog.WarnLevel).Stringer("timeout", c.login.heartbeat).Msg("missed heartbeats from client")
		c.Abort()
	}
}

// beatFindsSilence sends a heartbeat, unless the client has been silent for too long.
func (c *connection) beatFindsSilence() bool {
	h := &c.heartbeat
	c.mu.Lock()
	defer c.mu.Unlock()
	if h.timer == nil {
		return false
	}
	h.silent++
	if h.heard.Swap(false) || !h.listening.Load() {
		h.silent = 0
	}
	if h.silent >= silentBeats {
		return true
	}
	h.timer.Reset(c.login.heartbeat / 2)
	c.sendHeartbeat()
	return false
}

// sendHeartbeat needs the connection's mutex.
func (c *connection) sendHeartbeat() {
	if c.out.size() == 0 {
		c.out.frames = wire.AppendHeartbeat(c.out.ready())
	}
	c.WakeWriter()
}
