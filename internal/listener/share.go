package listener

import (
	"io"
	"net"
	"slices"
)

// Server speaks one protocol on the sockets that it is given.
type Server interface {
	// Serve takes over a socket, which may be a *tls.Conn or a *WebSocket, and returns at
	// once. read is the first bytes from the client, if any have been read already.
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
	servers := make([]Server, len(protocols))
	for i, p := range protocols {
		servers[i] = p.Server
	}
	return newGreeter(servers, func(socket net.Conn, read []byte) (Server, net.Conn, []byte) {
		rest := make([]byte, max(HeaderBytes-len(read), 0))
		if _, err := io.ReadFull(socket, rest); err != nil {
			return nil, nil, nil // health checks connect and leave all day
		}
		read = slices.Concat(read, rest)
		i := slices.IndexFunc(protocols, func(p Protocol) bool { return slices.Contains(p.Headers, string(read[:HeaderBytes])) })
		return servers[max(i, 0)], socket, read
	})
}
