package amqp

import (
	"crypto/tls"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"

	"github.com/settmq/settmq/internal/listener"
	"github.com/settmq/settmq/internal/session"
)

// connection is two goroutines. The reader parses frames and makes calls on the
// session. The writer sends all that waits. It implements session.Client.
type connection struct {
	server    *Server
	socket    net.Conn
	session   *session.Session
	wake      chan struct{} // for the writer
	done      chan struct{}
	events    events
	heartbeat heartbeat
	traffic   traffic
	login     login // fixed by the handshake

	// The reader's own.
	in       input
	channels map[uint16]*channel
	last     *channel // where the last frame went
	settles  settleRun
	deferred deferred
	replay   []byte // frames that were deferred, and come before in
	retrying bool   // the next frame has to be tried again after a pause

	// mu guards the rest, and the session shares it. It is never held across a socket
	// call or a call into a queue.
	mu        sync.Mutex
	out       output
	deleting  *channel // whose queue.delete is not answered yet
	cancelled []string // its consumers that have ended meanwhile
	lastWrite bool     // the writer ends when out is written

	writerGone atomic.Bool
}

func newConnection(s *Server, socket net.Conn) *connection {
	c := &connection{
		server: s, socket: socket, wake: make(chan struct{}, 1), done: make(chan struct{}),
		channels: map[uint16]*channel{},
	}
	c.events.nudge = make(chan struct{}, 1)
	c.in.grown = &s.grownInputs
	c.session = s.config.Broker.NewSession(c, &c.mu)
	return c
}

func (c *connection) WakeWriter() { signal(c.wake) }

func (c *connection) WakeReader() { signal(c.events.nudge) }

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

// Abort cuts the connection from any goroutine, without waiting.
func (c *connection) Abort() {
	_ = listener.Transport(c.socket).Close() // it may be closed already
	c.Post(eventAbort)
}

func (c *connection) log(level zerolog.Level) *zerolog.Event {
	e := c.server.config.Logger.WithLevel(level).Stringer("peer", c.socket.RemoteAddr())
	if c.session.IsOpen() {
		e = e.Str("user", c.login.user).Str("vhost", c.session.VHost())
	}
	return e
}

// serve is the reader's goroutine, from the first byte to the last.
func (c *connection) serve() {
	var writer sync.WaitGroup
	writer.Go(c.writeLoop)

	deadline := time.AfterFunc(handshakeTimeout, c.Abort)
	err := c.handshake()
	deadline.Stop()
	if err == nil {
		c.log(zerolog.InfoLevel).Msg("connection opened")
		c.startHeartbeat()
		err = c.readLoop()
		c.stopHeartbeat()
		c.release(err)
	}

	deadline.Reset(closeTimeout)
	c.sayGoodbye(err)
	c.mu.Lock()
	c.lastWrite = true
	c.mu.Unlock()
	c.WakeWriter()
	writer.Wait()
	_ = c.socket.Close() // there is nobody left to tell
	deadline.Stop()

	c.session.Free()
	c.in.release()
}
