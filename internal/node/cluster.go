package node

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"net"
	"net/http"

	"github.com/settmq/settmq/internal/listener"
	"github.com/settmq/settmq/internal/management"
	"github.com/settmq/settmq/internal/session"
	"github.com/settmq/settmq/persistence"
)

// Member is what a node has beyond a single one when it is in a cluster. Such a
// node has an instance only while it leads.
type Member interface {
	// Join starts taking part in the cluster.
	Join(Host) error
	// Lead calls serve each time this node becomes the leader. It returns nil once ctx has
	// ended, or the failure of its storage.
	Lead(ctx context.Context, serve func(Leadership) error) error
	// Leave hands over the leadership, if this node has it.
	Leave()
	// Describe adds the cluster to an instance's API.
	Describe(*management.Config)
	// ShareAlarm tells the other members this node's alarm, and returns theirs.
	ShareAlarm(own string) (others string)

	// Staying returns the members that are running and not about to stop.
	Staying() []string

	// Admit holds a new client until there is a leader, and reports whether to serve it.
	// Otherwise it has turned the client away.
	Admit(socket, transport net.Conn, unavailable func(why string) []byte) bool
	// ServeHTTP gives a request to the leader, here or on another node.
	http.Handler
	// ServePrometheus gives the metrics of a node that has no instance.
	ServePrometheus(http.ResponseWriter, *http.Request)
	// StopAdmitting ends every Admit.
	StopAdmitting()
	// Close follows the end of Lead, or a start that failed before it.
	Close() error
}

// Leadership is the store of a leader, for as long as it leads.
type Leadership interface {
	persistence.Store
	Open()
	Ending() <-chan struct{}
	// Room is for commit.Limits.MembersRoom.
	Room(marginSixteenths int64) int64
	Current() error
	Falters(back bool) bool
}

// Host is what a Member uses of its node.
type Host struct {
	Store   persistence.Store
	Sockets *listener.Sockets
	API     management.Config
	// HTTP is served by the present instance.
	HTTP http.Handler
	// Carrier has the sessions of this node's clients.
	Carrier *session.Carrier
	// WithInstance runs do on the present instance, if there is one.
	WithInstance func(do func(Leadership, *session.Host))
	// Alarms returns the raised alarms that are not other members'.
	Alarms func() map[string]string
}

func (c *Config) clustered() bool {
	return c.NodeID != "" || c.ClusterAddr != "" || len(c.Peers) > 0 || c.ClusterSecretFile != ""
}

func (c *Config) checkCluster() error {
	switch {
	case !c.clustered():
		return nil
	case c.NodeID == "" || len(c.Peers) == 0 || c.ClusterSecretFile == "":
		return errors.New("a cluster needs all of a node id, the peers and a secret file; set node-id, peers and cluster-secret-file")
	case c.InMemory:
		return errors.New("a cluster member needs a data directory, and cannot be in memory")
	}
	if c.ClusterAddr == "" {
		c.ClusterAddr = c.Peers[c.NodeID]
	}
	return nil
}

func (n *Node) joinCluster() error {
	return n.member.Join(Host{
		Store: n.store, Sockets: &n.sockets, API: n.managementConfig(), HTTP: http.HandlerFunc(n.serveHTTP), Alarms: n.ownAlarms,
		Carrier: n.front.carrier,
		WithInstance: func(do func(Leadership, *session.Host)) {
			n.with(func(in *instance) { do(in.leadership, in.host) })
		},
	})
}

// lead runs an instance for each leadership, until the node stops.
func (n *Node) lead() {
	ctx, cancel := context.WithCancel(context.Background())
	n.running.Go(func() {
		<-n.stop
		n.member.Leave()
		cancel()
	})
	if err := n.member.Lead(ctx, n.serveLeadership); err != nil {
		n.config.Logger.Error().Err(err).Msg("storage failed; stopping")
		go n.shutDown(err)
	}
}

func (n *Node) serveLeadership(leadership Leadership) error {
	// Importing at whichever failover makes this node the leader would undo later
	// changes at a moment that nobody chose.
	if n.definitions != nil && leadership.Last() > 0 {
		n.config.Logger.Info().Msg("the definitions file is not imported, since the cluster is not new")
		n.definitions = nil
	}
	n.peerRoom = leadership.Room
	in, err := n.openInstance(leadership, 0)
	if err != nil {
		return err
	}
	in.leadership, in.host = leadership, n.newHost(in.broker, leadership)
	n.adoptAlarms(in.registry)
	n.setInstance(in)
	leadership.Open()
	n.config.Logger.Info().Msg("this node leads the cluster and serves its clients")

	select {
	case <-leadership.Ending():
	case <-in.committer.Ended():
	}
	n.setInstance(nil)
	defer n.adoptAlarms(nil)
	return in.close(nil)
}

func (n *Node) setInstance(in *instance) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.instance = in
}

// ownAlarms returns the raised alarms that are not other members'.
func (n *Node) ownAlarms() map[string]string {
	n.alarmsMu.Lock()
	defer n.alarmsMu.Unlock()
	own := maps.Clone(n.alarms)
	maps.DeleteFunc(own, func(source, reason string) bool { return source == "cluster" || reason == "" })
	return own
}

// shareAlarms has any member's want of disk or descriptors block publishers.
func (n *Node) shareAlarms() {
	own := n.ownAlarms()
	n.setAlarm("cluster", n.member.ShareAlarm(cmp.Or(own["disk"], own["descriptors"])))
}
