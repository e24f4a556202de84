package node

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"sync"
	"time"

	"github.com/settmq/settmq/amqp"
	"github.com/settmq/settmq/internal/cluster"
)

// leasedConn is a client of the leader itself. What it has read is acted on
// only while no other node can be leading.
type leasedConn struct {
	*countedConn
	tenure *cluster.Tenure // nil until the client is the instance's
}

func (c *leasedConn) Read(b []byte) (int, error) {
	n, err := c.countedConn.Read(b)
	if n > 0 && c.tenure != nil {
		if err := c.tenure.Current(); err != nil {
			return 0, err
		}
	}
	return n, err
}

// routeAMQP gives a client to the leader's instance, here or on another node.
func (n *Node) routeAMQP(conn *countedConn, secure *tls.Config) {
	const handshakeTimeout = 10 * time.Second
	ctx, leased := n.member.clients, &leasedConn{countedConn: conn}
	var socket net.Conn = leased
	client := cluster.Client{Remote: conn.RemoteAddr().(*net.TCPAddr).AddrPort(), Local: conn.LocalAddr().(*net.TCPAddr).AddrPort()}
	if secure != nil {
		ctx, cancel := context.WithTimeout(ctx, handshakeTimeout)
		defer cancel()
		server := tls.Server(leased, secure)
		if err := server.HandshakeContext(ctx); err != nil {
			n.config.Logger.Warn().Stringer("peer", conn.RemoteAddr()).Err(err).Msg("TLS handshake failed")
			_ = conn.Close() // there is nobody to tell
			return
		}
		socket, client.TLS = server, tlsOf(new(server.ConnectionState()))
	}
	for {
		leader, err := n.member.Relay(ctx, client)
		switch {
		case err == nil:
			splice(ctx, socket, conn, leader)
			return
		case !errors.Is(err, cluster.ErrLocal):
			refuse(socket, conn, err)
			return
		}
		n.with(func(in *instance) {
			leased.tenure = in.tenure
			in.amqp.Serve(socket)
		})
		if leased.tenure != nil {
			return
		}
		time.Sleep(time.Millisecond) // the instance has just ended, and the cluster is about to know
	}
}

// refuse tells a client why, once it has spoken: closing over unread bytes would
// reset the connection, and lose the reason.
func refuse(socket, transport net.Conn, why error) {
	_ = socket.SetDeadline(time.Now().Add(200 * time.Millisecond))
	_, _ = socket.Read(make([]byte, 64))
	_, _ = socket.Write(amqp.Unavailable(why.Error()))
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

// serveRelayed takes a client of another node.
func (n *Node) serveRelayed(client *cluster.Relayed) {
	served := false
	if client.Client.HTTP {
		served = n.member.relayed.offer(client)
	} else {
		n.with(func(in *instance) {
			if served = in.tenure == client.Tenure; served {
				in.amqp.Serve(client)
			}
		})
	}
	if !served {
		_ = client.Close() // nothing was written
	}
}

// httpPatience is how long a relayed client may take over its body, or over one
// piece of the answer.
const httpPatience = time.Minute
