package connection

import (
	"crypto/x509"
	"net"
	"net/netip"
	"time"

	"github.com/settmq/settmq/internal/auth"
	"github.com/settmq/settmq/internal/listener"
	"github.com/settmq/settmq/internal/session"
)

// Certificate returns the client's certificate if it has shown one that was verified.
func (c *Conn) Certificate() *x509.Certificate {
	if state := listener.TLSState(c.Socket); state != nil && len(state.VerifiedChains) > 0 {
		return state.VerifiedChains[0][0]
	}
	return nil
}

// WebSocket returns the socket if it is one, or nil.
func (c *Conn) WebSocket() *listener.WebSocket {
	ws, _ := c.Socket.(*listener.WebSocket)
	return ws
}

// Login is Broker.Login with where the client comes from filled in. A client that shows
// nothing is given guest's name and password by its protocol.
func (c *Conn) Login(credentials session.Credentials) (name string, user *auth.User, err error) {
	if tcp, ok := c.Socket.RemoteAddr().(*net.TCPAddr); ok {
		credentials.Peer = tcp.AddrPort().Addr()
	}
	if ws := c.WebSocket(); ws != nil {
		credentials.ForeignPage = ws.ForeignPage()
		if credentials.Peer.IsLoopback() && ws.ForwardedFromAfar() {
			credentials.Peer = netip.Addr{}
		}
	}
	credentials.Connection = c.Name()
	return c.Broker.Login(credentials)
}

// Open enters a vhost as a user that Login has returned. From then on operators see the
// connection.
func (c *Conn) Open(user *auth.User, vhost string) error {
	c.user, c.since = user.Name, time.Now()
	return c.Session.Open(user, vhost)
}
