// Package amqp speaks AMQP 0-9-1: its connection and channel state machines turn
// frames into calls on a session, and the session's answers and deliveries back
// into frames.
//
// Programs start a broker through package broker, not through this one.
package amqp

import (
	"errors"
	"maps"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"

	"github.com/settmq/settmq/internal/reply"
	"github.com/settmq/settmq/internal/session"
	"github.com/settmq/settmq/internal/wire"
)

// Config is what a Server is made from.
type Config struct {
	Broker *session.Broker
	Logger zerolog.Logger
	// Product is the product named to clients, and Version is settmq's own.
	Product, Version string
}

// Server speaks AMQP on the connections that it is given. It implements listener.Server.
type Server struct {
	config      Config
	running     sync.WaitGroup
	grownInputs atomic.Int64 // read buffers of the largest size

	mu          sync.Mutex // guards the rest
	connections map[*connection]struct{}
	closed      bool
}

// NewServer returns a server with no connections.
func NewServer(config Config) *Server {
	return &Server{config: config, connections: map[*connection]struct{}{}}
}

// Serve takes over a socket, of which read has been read, and returns at once.
func (s *Server) Serve(socket net.Conn, read []byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	c := newConnection(s, socket)
	if s.closed {
		c.Abort()
		c.session.Free()
		return
	}
	c.in.resize(0)
	c.in.end = copy(*c.in.buffer, read)
	s.connections[c] = struct{}{}
	s.running.Go(func() {
		c.serve()
		s.mu.Lock()
		delete(s.connections, c)
		s.mu.Unlock()
		close(c.done)
	})
}

func (s *Server) all() []*connection {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Collect(maps.Keys(s.connections))
}

// CatchUp returns once every connection has acted on what has reached its
// socket, as far as it can. With it a test can publish and then move the clock.
func (s *Server) CatchUp() {
	for _, c := range s.all() {
		c.catchUp()
	}
}

// Drop cuts every connection with no word, as a network fault would, and
// returns once what they held is released.
func (s *Server) Drop() {
	connections := s.all()
	for _, c := range connections {
		c.Abort()
	}
	for _, c := range connections {
		<-c.done
	}
}

// shutdownGrace is how long clients get to take in that the broker is stopping.
const shutdownGrace = time.Second

// Close closes every connection with the given reason, or if that is nil as a
// broker that stops does. It returns when all have ended.
func (s *Server) Close(reason error) {
	if reason == nil {
		reason = reply.ConnectionForced.Errorf("broker forced connection closure with reason 'shutdown'")
	}
	s.mu.Lock()
	s.closed = true
	s.mu.Unlock()
	for _, c := range s.all() {
		c.Close(reason)
	}
	grace := time.AfterFunc(shutdownGrace, func() {
		for _, c := range s.all() {
			c.Abort()
		}
	})
	defer grace.Stop()
	s.running.Wait()
}

// Refusal returns the frame that tells a client why the broker has no room for it.
func Refusal(why string) []byte {
	return closeFrame(reply.Error{Code: reply.ResourceError, Detail: why})
}

// Unavailable returns the frame that tells a client why it should try another node.
func Unavailable(why string) []byte {
	return closeFrame(reply.Error{Code: reply.ConnectionForced, Detail: why})
}

func closeFrame(refusal reply.Error) []byte {
	return wire.AppendMethod(nil, 0, &wire.ConnectionClose{ReplyCode: uint16(refusal.Code), ReplyText: refusal.Error()})
}

// errPeerClosed ends the reader after a close that the client began.
var errPeerClosed = errors.New("closed by the client")
