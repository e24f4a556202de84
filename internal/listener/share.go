package listener

import (
	"io"
	"net"
	"slices"
	"sync"
	"time"
)

// Server speaks one protocol on the sockets that it is given.
type Server interface {
	// Serve takes over a socket, which may be a *tls.Conn, and returns at once. read is
	// the first bytes from the client, if any have been read already.
	//
	// Setting a read deadline in the past interrupts a read of the socket, and it can be
	// read again afterwards. See Interruptible.
	Serve(socket net.Conn, read []byte)
	// CatchUp returns once every connection has acted on what has reached its socket.
	CatchUp()
	// Drop cuts every connection with no word, and returns once they have ended.
	Drop()
	// Close closes every connection with the given reason, or nil for a shutdown, and
	// returns once they have ended.
	Close(reason error)
}

// HeaderBytes is how much a client sends to say which protocol it speaks. Every version
// of AMQP begins with so many.
const HeaderBytes = 8

// headerTimeout is how long a client may take over that, and over TLS before it.
const headerTimeout = 10 * time.Second

// Protocol is one of the servers that share a port.
type Protocol struct {
	Server
	// Headers are what its clients may begin with. Each has HeaderBytes.
	Headers []string
}

// Share returns a server that gives each socket to the protocol whose header it begins
// with. The first protocol also gets those that match none, and tells them what it
// speaks. Alone, it gets every socket unread.
func Share(protocols ...Protocol) Server {
	if len(protocols) == 1 {
		return protocols[0].Server
	}
	return &shared{protocols: protocols, undecided: map[net.Conn]struct{}{}}
}

type shared struct {
	protocols []Protocol
	reading   sync.WaitGroup

	mu        sync.Mutex // guards the rest
	undecided map[net.Conn]struct{}
	closed    bool
}

func (s *shared) Serve(socket net.Conn, read []byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		_ = Transport(socket).Close() // nothing was written
		return
	}
	s.undecided[socket] = struct{}{}
	s.reading.Go(func() { s.decide(socket, read) })
}

func (s *shared) decide(socket net.Conn, read []byte) {
	rest := make([]byte, max(HeaderBytes-len(read), 0))
	_ = socket.SetDeadline(time.Now().Add(headerTimeout)) // if it is closed, the read says so
	_, err := io.ReadFull(socket, rest)
	_ = socket.SetDeadline(time.Time{})

	// Under the lock, a socket is either undecided or some protocol's, so Drop misses none.
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.undecided, socket)
	if err != nil {
		_ = Transport(socket).Close() // health checks connect and leave all day
		return
	}
	read = slices.Concat(read, rest)
	i := slices.IndexFunc(s.protocols, func(p Protocol) bool { return slices.Contains(p.Headers, string(read[:HeaderBytes])) })
	s.protocols[max(i, 0)].Serve(socket, read)
}

func (s *shared) CatchUp() {
	for _, p := range s.protocols {
		p.CatchUp()
	}
}

func (s *shared) Drop() {
	s.cutUndecided(false)
	for _, p := range s.protocols {
		p.Drop()
	}
}

func (s *shared) Close(reason error) {
	s.cutUndecided(true)
	s.reading.Wait()
	var closing sync.WaitGroup
	for _, p := range s.protocols {
		closing.Go(func() { p.Close(reason) })
	}
	closing.Wait()
}

func (s *shared) cutUndecided(forGood bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closed = s.closed || forGood
	for socket := range s.undecided {
		_ = Transport(socket).Close() // nothing was written
	}
}
