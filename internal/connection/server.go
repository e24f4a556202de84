// Package connection is what a client's connection needs in every protocol: the reader and
// the writer with their buffers, the reader's events, blocking, heartbeats, and the set of
// connections that a server closes when it stops. A Protocol adds the frames.
package connection

import (
	"maps"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"

	"github.com/settmq/settmq/internal/reply"
	"github.com/settmq/settmq/internal/session"
)

// Server runs one protocol on the sockets that it is given. It implements listener.Server.
type Server struct {
	broker      *session.Broker
	logger      zerolog.Logger
	newProtocol func(*Conn) Protocol
	running     sync.WaitGroup
	grownInputs atomic.Int64 // the bytes of all read buffers, beyond their least size

	mu          sync.Mutex // guards the rest
	connections map[*Conn]struct{}
	closed      bool
}

// NewServer returns a server with no connections. newProtocol is called for each.
func NewServer(broker *session.Broker, logger zerolog.Logger, newProtocol func(*Conn) Protocol) *Server {
	return &Server{broker: broker, logger: logger, newProtocol: newProtocol, connections: map[*Conn]struct{}{}}
}

// Serve takes over a socket, of which read has been read, and returns at once.
func (s *Server) Serve(socket net.Conn, read []byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	c := newConn(s, socket)
	if s.closed {
		c.Abort()
		c.Session.Free()
		return
	}
	c.protocol = s.newProtocol(c)
	c.In.resize(0)
	c.In.Replace(read)
	s.connections[c] = struct{}{}
	s.running.Go(func() {
		c.serve()
		s.mu.Lock()
		delete(s.connections, c)
		s.mu.Unlock()
		close(c.done)
	})
}

// Connections returns those that have not ended, logged in or not.
func (s *Server) Connections() []*Conn {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Collect(maps.Keys(s.connections))
}

// CatchUp returns once every connection has acted on what has reached its
// socket, as far as it can. With it a test can publish and then move the clock.
func (s *Server) CatchUp() {
	for _, c := range s.Connections() {
		c.CatchUp()
	}
}

// Drop cuts every connection with no word, as a network fault would, and
// returns once what they held is released.
func (s *Server) Drop() {
	connections := s.Connections()
	for _, c := range connections {
		c.Abort()
	}
	for _, c := range connections {
		<-c.done
	}
}

// shutdownGrace is how long clients get to take in that the broker is stopping.
const shutdownGrace = time.Second

// ErrShutdown is why connections are closed when the broker stops in good order.
var ErrShutdown = reply.ConnectionForced.Errorf("broker forced connection closure with reason 'shutdown'")

// Close closes every connection with the given reason, or if that is nil with
// ErrShutdown. It returns when all have ended.
func (s *Server) Close(reason error) {
	if reason == nil {
		reason = ErrShutdown
	}
	s.mu.Lock()
	s.closed = true
	s.mu.Unlock()
	for _, c := range s.Connections() {
		c.Close(reason)
	}
	grace := time.AfterFunc(shutdownGrace, func() {
		for _, c := range s.Connections() {
			c.Abort()
		}
	})
	defer grace.Stop()
	s.running.Wait()
}
