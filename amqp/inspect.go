package amqp

import (
	"sync/atomic"

	"github.com/settmq/settmq/internal/session"
)

// traffic is what operators are shown of the socket.
type traffic struct {
	blocked        atomic.Bool // the client has been told so
	received, sent atomic.Int64
	reads, writes  atomic.Int64
}

// Name has the form that RabbitMQ's names have.
func (c *connection) Name() string {
	return c.socket.RemoteAddr().String() + " -> " + c.socket.LocalAddr().String()
}

func (c *connection) Describe() session.Description {
	l, t := &c.login, &c.traffic
	d := session.Description{
		Protocol: "AMQP 0-9-1", Local: c.socket.LocalAddr(), Peer: c.socket.RemoteAddr(), TLS: c.tlsState(),
		Mechanism: l.mechanism, Properties: l.properties, ChannelMax: l.channelMax, FrameMax: l.frameMax, Heartbeat: l.heartbeat,
		Since: l.at, Blocked: t.blocked.Load(),
		ClientCounts: session.ClientCounts{
			ReceivedBytes: t.received.Load(), SentBytes: t.sent.Load(), Reads: t.reads.Load(), Writes: t.writes.Load(),
		},
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	d.Unsent = c.out.size()
	return d
}
