// Package listener owns the way from a port to a protocol's server: listening, the caps
// on connections, TLS, WebSocket, and telling apart the protocols that share a port.
package listener

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"
)

// Sockets caps the connections of all listeners together. The store cannot go on if
// it cannot open a file, so clients never get the last descriptors.
type Sockets struct {
	limit      int // of descriptors; 0 if there is none
	storeFiles func() int
	open       atomic.Int64
}

// Limit starts the cap, before the first connection. storeFiles, if not nil, returns how
// many descriptors the store uses.
func (s *Sockets) Limit(storeFiles func() int) { s.limit, s.storeFiles = descriptorLimit(), storeFiles }

// Count adds connections that no Listener has accepted, or takes them off.
func (s *Sockets) Count(delta int) { s.open.Add(int64(delta)) }

// Descriptors returns how many are used, and the limit or 0.
func (s *Sockets) Descriptors() (used, limit int) { return s.limit - s.spare(), s.limit }

// spare returns how many descriptors are used by neither a client nor the store.
func (s *Sockets) spare() int {
	used := int(s.open.Load())
	if s.storeFiles != nil {
		used += s.storeFiles()
	}
	return s.limit - used
}

// reserve is how many descriptors are kept from clients.
func (s *Sockets) reserve() int { return min(max(s.limit/8, 96), 4096, s.limit*3/4) }

// Alarm blocks publishers when a growing backlog's files have eaten far into the
// reserve. Draining it, or a client leaving, gives descriptors back.
func (s *Sockets) Alarm() string {
	if s.limit > 0 && s.spare() < s.reserve()*2/3 {
		return "low on file descriptors"
	}
	return ""
}

// Full reports whether clients have taken more than their share.
func (s *Sockets) Full() bool { return s.limit > 0 && s.spare() < s.reserve() }

// admit counts a new connection until it is closed, or returns nil at the cap.
func (s *Sockets) admit(conn *net.TCPConn) *Conn {
	s.open.Add(1)
	if s.Full() {
		s.open.Add(-1)
		return nil
	}
	return &Conn{TCPConn: conn, sockets: s}
}

// Conn counts until it is closed. It embeds the concrete type, so that writes stay vectored.
type Conn struct {
	*net.TCPConn
	sockets *Sockets
	once    sync.Once
}

func (c *Conn) Close() error {
	defer c.once.Do(func() { c.sockets.open.Add(-1) })
	return c.TCPConn.Close()
}

// Listen takes a port. what names its use in an error.
func Listen(what, address string) (*net.TCPListener, error) {
	l, err := net.Listen("tcp", address)
	if err != nil {
		return nil, fmt.Errorf("cannot listen for %s on %s: %w", what, address, listenFailure(address, err))
	}
	return l.(*net.TCPListener), nil
}

// Listener accepts connections up to the cap, and rides out errors.
type Listener struct {
	*net.TCPListener
	sockets *Sockets
	refusal []byte
	sampled zerolog.Logger
}

// Cap has the connections of l counted. refusal is written to one that is turned away.
func (s *Sockets) Cap(l *net.TCPListener, refusal []byte, logger zerolog.Logger) *Listener {
	return &Listener{l, s, refusal, logger.Sample(&zerolog.BurstSampler{Burst: 1, Period: 10 * time.Second})}
}

// Accept is AcceptConn for a net.Listener.
func (l *Listener) Accept() (net.Conn, error) {
	conn, err := l.AcceptConn()
	if err != nil {
		return nil, err
	}
	return conn, nil
}

// AcceptConn fails only once the listener is closed.
func (l *Listener) AcceptConn() (*Conn, error) {
	for {
		conn, err := l.AcceptTCP()
		if errors.Is(err, net.ErrClosed) {
			return nil, err
		}
		if err != nil {
			l.sampled.Error().Err(err).Msg("cannot accept a connection")
			time.Sleep(50 * time.Millisecond)
			continue
		}
		if admitted := l.sockets.admit(conn); admitted != nil {
			return admitted, nil
		}
		l.sampled.Warn().Int("descriptor_limit", l.sockets.limit).
			Msg("refusing connections: the limit on open files is near; raise it with ulimit -n")
		// A new socket has room for this, and a client that misses it sees the close.
		_, _ = conn.Write(l.refusal)
		_ = conn.Close()
	}
}

// Transport returns the socket under any WebSocket and TLS. Closing it never waits.
func Transport(socket net.Conn) net.Conn {
	switch socket := socket.(type) {
	case *tls.Conn:
		return socket.NetConn()
	case *WebSocket:
		return Transport(socket.socket)
	}
	return socket
}

// TLSState returns the state of a client's TLS, or nil. For a client that another node
// relays, that node has done the handshake.
func TLSState(socket net.Conn) *tls.ConnectionState {
	switch socket := socket.(type) {
	case *tls.Conn:
		return new(socket.ConnectionState())
	case *WebSocket:
		return TLSState(socket.socket)
	case interface{ ClientTLS() *tls.ConnectionState }:
		return socket.ClientTLS()
	}
	return nil
}
