package amqp

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"

	"github.com/settmq/settmq/internal/wire"
)

// silentBeats is how many half intervals of silence end a connection. RabbitMQ
// allows between two and three whole ones.
const silentBeats = 5

// pulse sends heartbeats and notices a silent client. It runs on real time.
type pulse struct {
	heard atomic.Bool
	// listening is false while the broker itself keeps the reader from reading,
	// which must not count against the client.
	listening      atomic.Bool
	blocked        atomic.Bool // by an alarm
	received, sent atomic.Int64
	reads, writes  atomic.Int64

	mu     sync.Mutex // guards the rest
	timer  *time.Timer
	silent int
}

func (c *connection) startPulse() {
	c.pulse.mu.Lock()
	defer c.pulse.mu.Unlock()
	if c.login.heartbeat > 0 {
		c.pulse.timer = time.AfterFunc(c.login.heartbeat/2, c.beat)
	}
}

func (c *connection) stopPulse() {
	c.pulse.mu.Lock()
	defer c.pulse.mu.Unlock()
	if c.pulse.timer != nil {
		c.pulse.timer.Stop()
		c.pulse.timer = nil
	}
}

func (c *connection) beat() {
	p := &c.pulse
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.timer == nil {
		return
	}
	if p.silent++; p.heard.Swap(false) || !p.listening.Load() {
		p.silent = 0
	}
	if p.silent >= silentBeats {
		c.log(zerolog.WarnLevel).Stringer("timeout", c.login.heartbeat).Msg("missed heartbeats from client")
		c.abort()
		return
	}
	p.timer.Reset(c.login.heartbeat / 2)
	c.sendHeartbeat()
}

func (c *connection) sendHeartbeat() {
	c.mu.Lock()
	if c.out.size() == 0 {
		c.out.frames = wire.AppendHeartbeat(c.out.ready())
	}
	c.mu.Unlock()
	c.wakeUp()
}
