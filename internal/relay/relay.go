// Package relay gives the clients of a cluster's member to its leader, whether that is
// the same node or another, and on the leader takes those of the other members.
package relay

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/rs/zerolog"

	"github.com/settmq/settmq/internal/cluster"
	"github.com/settmq/settmq/internal/listener"
)

// Config is what a Relay is made from.
type Config struct {
	Logger zerolog.Logger
	// WithLeader runs do if this node runs a broker, which does not end meanwhile. The
	// servers are by service.
	WithLeader func(do func(*cluster.Leadership, map[string]listener.Server))
	// HTTP is this node's own API, and Unavailable answers a request that finds none.
	HTTP        http.Handler
	Unavailable func(w http.ResponseWriter, reason string)
}

// defaultService is that of a relayed client that names none.
const defaultService = "amqp"

// Relay is one member's.
type Relay struct {
	config  Config
	cluster *cluster.Cluster
	http    relayedHTTP

	// clients ends the holding and relaying of this node's own clients.
	clients    context.Context
	cutClients context.CancelFunc
}

// New returns a relay that can Serve at once, and Route after Join.
func New(config Config) *Relay {
	rl := &Relay{config: config}
	rl.clients, rl.cutClients = context.WithCancel(context.Background())
	rl.http.open(config)
	return rl
}

// Join names the cluster to whose leader clients go.
func (rl *Relay) Join(c *cluster.Cluster) { rl.cluster = c }

// CutClients ends every Route.
func (rl *Relay) CutClients() { rl.cutClients() }

// Close returns once the HTTP requests of other members' clients have ended.
func (rl *Relay) Close() { rl.http.server.Close() }

// leasedConn is a client of the leader itself. What it has read is acted on
// only while no other node can be leading.
type leasedConn struct {
	*listener.Conn
	leadership *cluster.Leadership // nil until the client is the instance's
}

func (c *leasedConn) Read(b []byte) (int, error) {
	n, err := c.Conn.Read(b)
	if n > 0 && c.leadership != nil {
		if err := c.leadership.Current(); err != nil {
			return 0, err
		}
	}
	return n, err
}

// Route gives a client to the leader's instance, here or on another node. If there is
// none, the client is sent what unavailable returns.
func (rl *Relay) Route(service string, conn *listener.Conn, secure *tls.Config, unavailable func(why string) []byte) {
	const handshakeTimeout = 10 * time.Second
	ctx, leased := rl.clients, &leasedConn{Conn: conn}
	var socket net.Conn = leased
	client := cluster.Client{Remote: conn.RemoteAddr().(*net.TCPAddr).AddrPort(), Local: conn.LocalAddr().(*net.TCPAddr).AddrPort()}
	if service != defaultService {
		client.Service = service
	}
	if secure != nil {
		ctx, cancel := context.WithTimeout(ctx, handshakeTimeout)
		defer cancel()
		server := tls.Server(leased, secure)
		if err := server.HandshakeContext(ctx); err != nil {
			rl.config.Logger.Warn().Stringer("peer", conn.RemoteAddr()).Err(err).Msg("TLS handshake failed")
			_ = conn.Close() // there is nobody to tell
			return
		}
		socket, client.TLS = server, tlsOf(new(server.ConnectionState()))
	}
	for {
		leader, err := rl.cluster.Relay(ctx, client)
		switch {
		case err == nil:
			splice(ctx, socket, conn, leader)
			return
		case !errors.Is(err, cluster.ErrLocal):
			refuse(socket, conn, unavailable(err.Error()))
			return
		}
		rl.config.WithLeader(func(leadership *cluster.Leadership, servers map[string]listener.Server) {
			leased.leadership = leadership
			servers[service].Serve(socket, nil)
		})
		if leased.leadership != nil {
			return
		}
		time.Sleep(time.Millisecond) // the instance has just ended, and the cluster is about to know
	}
}

// refuse tells a client why, once it has spoken: closing over unread bytes would
// reset the connection, and lose the reason.
func refuse(socket, transport net.Conn, why []byte) {
	_ = socket.SetDeadline(time.Now().Add(200 * time.Millisecond))
	_, _ = socket.Read(make([]byte, 32<<10))
	_, _ = socket.Write(why)
	_ = transport.Close() // the client learns of any of these failures by the close
}

// splice copies both ways until either side ends. What the leader has said last,
// such as why it closes, still reaches the client.
func splice(ctx context.Context, client, transport, leader net.Conn) {
	const lastWords = 2 * time.Second
	defer context.AfterFunc(ctx, func() { _ = transport.Close() })()
	var toLeader sync.WaitGroup
	toLeader.Go(func() {
		pipe(leader, client)
		// The leader reads what was sent, sees the end, and closes its side.
		_ = leader.(interface{ CloseWrite() error }).CloseWrite()
		_ = leader.SetReadDeadline(time.Now().Add(lastWords))
		_ = client.SetWriteDeadline(time.Now().Add(lastWords))
	})
	pipe(client, leader)
	_, _ = leader.Close(), transport.Close() // either may be closed already
	toLeader.Wait()
}

// pipe copies until an error. Its buffer is small while the connection is quiet.
func pipe(to io.Writer, from io.Reader) {
	const quietBytes, busyBytes = 2 << 10, 64 << 10
	buffer := make([]byte, quietBytes)
	for {
		n, err := from.Read(buffer)
		if n > 0 {
			if _, err := to.Write(buffer[:n]); err != nil {
				return
			}
		}
		if err != nil {
			return
		}
		if n == quietBytes && len(buffer) == quietBytes {
			buffer = make([]byte, busyBytes)
		}
	}
}

// Serve takes a client of another node.
func (rl *Relay) Serve(client *cluster.Relayed) {
	served := false
	if client.Client.HTTP {
		served = rl.http.offer(client)
	} else {
		rl.config.WithLeader(func(leadership *cluster.Leadership, servers map[string]listener.Server) {
			server := servers[cmp.Or(client.Client.Service, defaultService)]
			served = server != nil && leadership == client.Leadership
			if served {
				server.Serve(client, nil)
			}
		})
	}
	if !served {
		_ = client.Close() // nothing was written
	}
}

// tlsOf describes a client's TLS for the leader.
func tlsOf(state *tls.ConnectionState) *cluster.TLS {
	if state == nil {
		return nil
	}
	described := &cluster.TLS{Version: state.Version, CipherSuite: state.CipherSuite}
	if len(state.VerifiedChains) > 0 {
		described.Certificate = state.VerifiedChains[0][0].Raw
	}
	return described
}
