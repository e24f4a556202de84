package connection

import (
	"cmp"
	"crypto/tls"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"

	"github.com/settmq/settmq/internal/listener"
	"github.com/settmq/settmq/internal/session"
)

const (
	// HandshakeTimeout is how long a client may take to log in, unless the broker says otherwise.
	HandshakeTimeout = 10 * time.Second
	// CloseTimeout is how long a closing connection waits for the client to read
	// what is left and answer.
	CloseTimeout = 30 * time.Second
	// DiscardTimeout is how long a client that has been told all may go on sending.
	DiscardTimeout = time.Second

	longestLoggedID = 256
)

// Conn is two goroutines. The reader parses frames and makes calls on the
// session. The writer sends all that waits. It implements session.Client.
type Conn struct {
	Broker  *session.Broker
	Session *session.Session
	Socket  net.Conn
	// ClientID is fixed before Open by a protocol that has one, and goes into the log.
	ClientID string

	server    *Server
	protocol  Protocol
	wake      chan struct{} // for the writer
	done      chan struct{}
	deadline  *time.Timer // of the handshake, and then of the close
	events    events
	heartbeat heartbeat
	traffic   traffic
	user      string    // fixed by Open
	since     time.Time // likewise

	// The reader's own.
	In       Input
	deferred []byte // frames that wait for the end of a block
	replay   []byte // frames that were deferred, and come before In
	retrying bool   // the next frame has to be tried again after a pause

	// Mu guards the rest, and the session shares it. It is never held across a socket
	// call or a call into a queue.
	Mu        sync.Mutex
	Out       Output
	lastWrite bool // the writer ends when Out is written
	hangingUp bool // and then ends its side of the socket

	writerGone  atomic.Bool
	writerRests atomic.Bool // see RestWriter
	resting     atomic.Bool // it has no goroutine now
	writer      sync.WaitGroup
}

func newConn(s *Server, socket net.Conn) *Conn {
	c := &Conn{Broker: s.broker, Socket: socket, server: s, wake: make(chan struct{}, 1), done: make(chan struct{})}
	c.events.nudge = make(chan struct{}, 1)
	c.In.grown = &s.grownInputs
	c.Session = s.broker.NewSession(c, &c.Mu)
	return c
}

// WakeWriter implements session.Client. It also follows anything appended to Out.
func (c *Conn) WakeWriter() {
	signal(c.wake)
	if c.resting.Load() && c.resting.CompareAndSwap(true, false) {
		go c.writeLoop()
	}
}

// WakeReader implements session.Client.
func (c *Conn) WakeReader() { signal(c.events.nudge) }

func signal(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// Abort cuts the connection from any goroutine, without waiting.
func (c *Conn) Abort() {
	_ = listener.Transport(c.Socket).Close() // it may be closed already
	c.Post(eventAbort)
}

// Done is closed once the connection has ended and holds nothing.
func (c *Conn) Done() <-chan struct{} { return c.done }

// Log begins a line about the connection. It is the reader's.
func (c *Conn) Log(level zerolog.Level) *zerolog.Event {
	e := c.server.logger.WithLevel(level).Stringer("peer", c.Socket.RemoteAddr())
	if c.Session.IsOpen() {
		e = e.Str("user", c.user).Str("vhost", c.Session.VHost())
	}
	if c.ClientID != "" {
		e = e.Str("client_id", c.ClientID[:min(len(c.ClientID), longestLoggedID)])
	}
	return e
}

// serve is the reader's goroutine, from the first byte to the last.
func (c *Conn) serve() {
	c.deadline = time.AfterFunc(cmp.Or(c.server.broker.HandshakeTimeout(), HandshakeTimeout), c.Abort)
	c.writer.Add(1)
	go c.writeLoop()

	err := c.handshake()
	c.deadline.Stop()
	if err == nil {
		c.Log(zerolog.InfoLevel).Msg("connection opened")
		err = c.readLoop()
	}
	c.stopHeartbeat()
	if c.Session.IsOpen() {
		c.protocol.Release(err)
	}

	c.deadline.Reset(CloseTimeout)
	c.protocol.Goodbye(err)
	c.endWriter(false)
	c.writer.Wait()
	_ = c.Socket.Close() // there is nobody left to tell
	c.deadline.Stop()

	c.Session.Free()
	c.In.release()
}

func (c *Conn) handshake() error {
	if secure, ok := c.Socket.(*tls.Conn); ok {
		if err := secure.Handshake(); err != nil {
			c.Log(zerolog.WarnLevel).Err(err).Msg("TLS handshake failed")
			return err
		}
	}
	return c.protocol.Handshake()
}
