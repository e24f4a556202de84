package listener

import (
	"net"
	"sync"
	"time"
)

// greetingTimeout is how long a client may take over its greeting, and over TLS before it.
const greetingTimeout = 10 * time.Second

// greeting reads the start of a socket, and returns what to call Serve on and with. With
// no server, the socket is closed.
type greeting func(socket net.Conn, read []byte) (Server, net.Conn, []byte)

// greeter is a Server in front of others, which holds each socket for its greeting.
type greeter struct {
	servers []Server
	greet   greeting
	reading sync.WaitGroup

	mu        sync.Mutex // guards the rest
	undecided map[net.Conn]struct{}
	closed    bool
}

func newGreeter(servers []Server, greet greeting) *greeter {
	return &greeter{servers: servers, greet: greet, undecided: map[net.Conn]struct{}{}}
}

func (g *greeter) Serve(socket net.Conn, read []byte) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.closed {
		_ = Transport(socket).Close() // nothing was written
		return
	}
	g.undecided[socket] = struct{}{}
	g.reading.Go(func() { g.decide(socket, read) })
}

func (g *greeter) decide(socket net.Conn, read []byte) {
	_ = socket.SetDeadline(time.Now().Add(greetingTimeout)) // if it is closed, the read says so
	server, greeted, read := g.greet(socket, read)
	_ = socket.SetDeadline(time.Time{})

	// Under the lock, a socket is either undecided or some protocol's, so Drop misses none.
	g.mu.Lock()
	defer g.mu.Unlock()
	delete(g.undecided, socket)
	if server == nil {
		_ = Transport(socket).Close() // the client has been told what it can be
		return
	}
	server.Serve(greeted, read)
}

func (g *greeter) CatchUp() {
	for _, s := range g.servers {
		s.CatchUp()
	}
}

func (g *greeter) Drop() {
	g.cutUndecided(false)
	for _, s := range g.servers {
		s.Drop()
	}
}

func (g *greeter) Close(reason error) {
	g.cutUndecided(true)
	g.reading.Wait()
	var closing sync.WaitGroup
	for _, s := range g.servers {
		closing.Go(func() { s.Close(reason) })
	}
	closing.Wait()
}

func (g *greeter) cutUndecided(forGood bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.closed = g.closed || forGood
	for socket := range g.undecided {
		_ = Transport(socket).Close() // nothing was written
	}
}
