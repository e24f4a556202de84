package node

import (
	"errors"
	"time"

	"github.com/settmq/settmq/internal/clock"
	"github.com/settmq/settmq/internal/commit"
	"github.com/settmq/settmq/internal/listener"
	"github.com/settmq/settmq/internal/management"
	"github.com/settmq/settmq/internal/management/metrics"
	"github.com/settmq/settmq/internal/queue"
	"github.com/settmq/settmq/internal/session"
	"github.com/settmq/settmq/internal/shovel"
	"github.com/settmq/settmq/internal/vhost"
	"github.com/settmq/settmq/persistence"
)

// instance is one life of a broker over an open store: all the state that is
// rebuilt from the store at a start.
type instance struct {
	budget     budget
	committer  *commit.Committer
	clock      *clock.Clock
	registry   *vhost.Registry
	broker     *session.Broker
	links      *shovel.Links
	management *management.Server

	servers servers // of a single node
	// A leader has these instead, and its node's front has the clients.
	leadership Leadership
	host       *session.Host
}

func (n *Node) openInstance(store persistence.Store, clockOffset time.Duration) (*instance, error) {
	c, api := &n.config, n.managementConfig()
	clusterName := c.ClusterName
	if n.member != nil {
		n.member.Describe(&api)
		clusterName = api.ClusterName()
	}
	api.Commits = metrics.NewCommits()
	seed, err := c.seed()
	if err != nil {
		return nil, err
	}
	in := &instance{committer: commit.New(store, api.Commits.Observe), clock: clock.New(clockOffset)}
	budget := n.budget()
	in.committer.SetLimits(budget.commit)
	in.registry, err = vhost.Open(vhost.Config{
		Committer: in.committer, Clock: in.clock, Logger: c.Logger, Tuning: *c.Tuning,
		Seed: seed, DefaultQueueType: queue.Type(c.DefaultQueueType), ClusterName: clusterName, MaxConnections: c.MaxConnections,
		NodeName: api.NodeName, EventVHost: c.EventVHost,
		Import: c.importAtStart(n.definitions), MaxMessageSize: c.MaxMessageSize,
		TransactionBytes: budget.transaction, Quota: budget.quota, Replicated: n.member != nil,
	})
	if err != nil {
		_ = in.committer.Close() // the first error is the one to tell
		return nil, err
	}
	n.definitions = nil
	sessions := c.sessionConfig(budget.incoming, budget.outgoing)
	sessions.Registry = in.registry
	in.broker = session.NewBroker(sessions)
	if n.member == nil {
		in.servers = c.newServers(in.broker)
	}
	in.budget = budget
	in.links = n.startLinks(in)
	api.Broker, api.Links = in.broker, in.links
	in.management = management.New(api)
	in.clock.Start()
	return in, nil
}

func (c *Config) sessionConfig(incoming, outgoing *commit.Pool) session.Config {
	return session.Config{
		Backends: c.backends(), RemoteGuest: c.RemoteGuest, ConsumerTimeout: c.ConsumerTimeout,
		LoopbackUsers: c.LoopbackUsers, Mechanisms: c.AuthMechanisms, CertificateLogin: c.TLSLoginFrom, HandshakeTimeout: c.HandshakeTimeout,
		Incoming: incoming, Outgoing: outgoing,
	}
}

// failure waits for the instance's last commit, and returns why it failed, or
// nil after a stop in good order.
func (in *instance) failure() error {
	<-in.committer.Ended()
	if err := in.committer.Err(); !errors.Is(err, commit.ErrClosed) {
		return err
	}
	return nil
}

// close closes the clients with the given reason, or nil for a shutdown, and
// commits what they have left.
func (in *instance) close(reason error) error {
	in.links.Close()
	in.registry.Env.StopDeliveries()
	in.management.Close()
	in.servers.each(func(s listener.Server) { s.Close(reason) })
	if in.host != nil {
		in.host.Close()
	}
	in.clock.Close()
	in.registry.Stop()
	return in.committer.Close()
}
