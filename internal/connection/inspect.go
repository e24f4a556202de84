package connection

import (
	"sync/atomic"

	"github.com/settmq/settmq/internal/listener"
	"github.com/settmq/settmq/internal/session"
)

// traffic is what operators are shown of the socket.
type traffic struct {
	blocked        atomic.Bool // the client has been told so
	received, sent atomic.Int64
	reads, writes  atomic.Int64
}

// Name has the form that RabbitMQ's names have.
func (c *Conn) Name() string {
	return c.Socket.RemoteAddr().String() + " -> " + c.Socket.LocalAddr().String()
}

// Describe implements session.Client. Over a WebSocket, the protocol's name begins with Web.
func (c *Conn) Describe() session.Description {
	t := &c.traffic
	d := session.Description{
		Local: c.Socket.LocalAddr(), Peer: c.Socket.RemoteAddr(), TLS: listener.TLSState(c.Socket),
		Since: c.since, Blocked: t.blocked.Load(),
		ClientCounts: session.ClientCounts{
			ReceivedBytes: t.received.Load(), SentBytes: t.sent.Load(), Reads: t.reads.Load(), Writes: t.writes.Load(),
		},
	}
	c.protocol.DescribeLogin(&d)
	if c.WebSocket() != nil {
		d.Protocol = "Web " + d.Protocol
	}
	c.Mu.Lock()
	defer c.Mu.Unlock()
	d.Unsent = c.Out.Size()
	return d
}
