package amqp

import (
	"crypto/tls"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"

	"github.com/settmq/settmq/internal/clock"
	"github.com/settmq/settmq/internal/commit"
	"github.com/settmq/settmq/internal/queue"
	"github.com/settmq/settmq/internal/vhost"
)

// connection is two goroutines. The reader parses frames and acts on them, and
// is the only one to change channels. The writer sends all that waits.
//
// mu is never held across a socket call or a call into a queue.
type connection struct {
	server  *Server
	socket  net.Conn
	env     *queue.Env
	outbox  *queue.Outbox
	wakeUp  func() // wakes the writer
	wake    chan struct{}
	done    chan struct{}
	events  events
	pulse   pulse
	timeout clock.Timer // of the consumer timeout

	// Fixed by the handshake.
	login   login
	session *vhost.Session

	// The reader's own.
	in        input
	last      *channel // where the last frame went
	publishes publishRun
	settles   settleRun
	held      held
	replay    []byte // frames that were held, and come before in
	retrying  bool   // the next frame has to be tried again after a pause
	memory    memory

	mu         sync.Mutex // guards the rest, and what channel says it does
	channels   map[uint16]*channel
	out        output
	spare      []queue.Delivery // the outbox's other array
	confirming []*channel       // those with confirms to send
	retired    closedChannels
	awaited    commit.Ticket
	timeoutAt  clock.Time
	lastWrite  bool // the writer ends when out is written

	writerGone atomic.Bool
}

func newConnection(s *Server, socket net.Conn) *connection {
	c := &connection{
		server: s, socket: socket, env: s.config.Registry.Env,
		wake: make(chan struct{}, 1), done: make(chan struct{}),
		channels: map[uint16]*channel{},
	}
	c.events.nudge = make(chan struct{}, 1)
	c.wakeUp = func() { signal(c.wake) }
	c.outbox = queue.NewOutbox(c.wakeUp)
	c.in.large = &s.largeInputs
	c.openAccounts()
	c.timeout.Fire = func() { c.post(eventTimeout) }
	return c
}

func signal(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// tlsState returns the state of the client's TLS, or nil. For a client that
// another node relays, that node has done the handshake.
func (c *connection) tlsState() *tls.ConnectionState {
	switch socket := c.socket.(type) {
	case *tls.Conn:
		return new(socket.ConnectionState())
	case interface{ ClientTLS() *tls.ConnectionState }:
		return socket.ClientTLS()
	}
	return nil
}

// transport returns the socket under any TLS.
func (c *connection) transport() net.Conn {
	if secure, ok := c.socket.(*tls.Conn); ok {
		return secure.NetConn()
	}
	return c.socket
}

// abort cuts the connection from any goroutine, without waiting.
func (c *connection) abort() {
	_ = c.transport().Close() // it may be closed already
	c.post(eventAbort)
}

func (c *connection) log(level zerolog.Level) *zerolog.Event {
	e := c.server.config.Logger.WithLevel(level).Stringer("peer", c.socket.RemoteAddr())
	if c.session != nil {
		e = e.Str("user", c.login.user).Str("vhost", c.session.VHost().Name)
	}
	return e
}

// serve is the reader's goroutine, from the first byte to the last.
func (c *connection) serve() {
	var writer sync.WaitGroup
	writer.Go(c.writeLoop)

	deadline := time.AfterFunc(handshakeTimeout, c.abort)
	err := c.handshake()
	if deadline.Stop(); err == nil {
		c.log(zerolog.InfoLevel).Msg("connection opened")
		c.startPulse()
		err = c.readLoop()
		c.stopPulse()
		c.release(err)
	}

	deadline.Reset(closeTimeout)
	c.sayGoodbye(err)
	c.mu.Lock()
	c.lastWrite = true
	c.mu.Unlock()
	c.wakeUp()
	writer.Wait()
	_ = c.socket.Close() // there is nobody left to tell
	deadline.Stop()

	c.env.Clock.Stop(&c.timeout)
	c.events.stopTidy()
	c.held.stopRetry()
	c.closeAccounts()
	c.in.release()
}
