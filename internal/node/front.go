package node

import (
	"net"

	"github.com/settmq/settmq/internal/amqp10"
	"github.com/settmq/settmq/internal/commit"
	"github.com/settmq/settmq/internal/listener"
	"github.com/settmq/settmq/internal/session"
)

// front is where a cluster's member ends its own clients' connections. It lasts as long as
// the node, whoever leads.
type front struct {
	carrier *session.Carrier
	servers servers
	// The node's instances share these.
	incoming, outgoing *commit.Pool
}

func (c *Config) newFront() *front {
	f := new(front)
	f.incoming, f.outgoing = c.pools()
	f.carrier = session.NewCarrier(c.sessionConfig(f.incoming, f.outgoing), c.MaxMessageSize, c.ClusterElectionTimeout)
	f.servers = c.newServers(f.carrier.Broker())
	return f
}

// close closes the clients with the given reason, or nil for a shutdown.
func (f *front) close(reason error) {
	f.carrier.Stop()
	f.servers.each(func(s listener.Server) { s.Close(reason) })
	f.carrier.Close()
}

// admit serves a member's client once there is a leader.
func (n *Node) admit(s service, socket, transport net.Conn) {
	if n.member.Admit(socket, transport, s.unavailable) {
		n.front.servers[s.name].Serve(socket, nil)
	}
}

// newHost returns where a leader's instance has the sessions of all members.
func (n *Node) newHost(broker *session.Broker, leadership Leadership) *session.Host {
	return session.NewHost(broker, session.HostConfig{
		Dialect: amqp10.Dialect(), Members: n.member.Staying, Current: leadership.Current, Falters: leadership.Falters,
	})
}
