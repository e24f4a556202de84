package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/http"
	"strings"

	"github.com/settmq/settmq/internal/auth"
	"github.com/settmq/settmq/internal/cluster"
	"github.com/settmq/settmq/internal/commit"
	"github.com/settmq/settmq/internal/listener"
	"github.com/settmq/settmq/internal/management"
	"github.com/settmq/settmq/internal/management/members"
	"github.com/settmq/settmq/internal/relay"
	"github.com/settmq/settmq/internal/reply"
)

// membership is what a node has beyond a single one when it is in a cluster. It
// has an instance only while it leads.
type membership struct {
	*cluster.Cluster
	key      *cluster.Key
	listener net.Listener
	relay    *relay.Relay
	standby  *management.Standby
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
	return cluster.CheckPeers(c.NodeID, c.Peers)
}

// listenCluster takes the port for the other nodes. It has no cap: members must
// get through when clients have used up theirs.
func (n *Node) listenCluster() (err error) {
	if !n.config.clustered() {
		return nil
	}
	m := new(membership)
	if m.key, err = cluster.LoadKey(n.config.ClusterSecretFile); err != nil {
		return err
	}
	l, err := listener.Listen("the cluster", n.config.ClusterAddr)
	if err != nil {
		return err
	}
	m.listener, n.member = l, m
	return nil
}

// checkSingle refuses a member's store, which is behind its log and would part
// from the other members' for good.
func (n *Node) checkSingle() error {
	name, err := cluster.MemberName(n.store)
	if err != nil || name == "" {
		return err
	}
	return fmt.Errorf("data directory %s belongs to cluster member %s; start it with its cluster settings, or see settmq cluster recover --help",
		n.config.DataDir, name)
}

func (n *Node) joinCluster() (err error) {
	m, c := n.member, &n.config
	m.relay = relay.New(relay.Config{
		Logger: c.Logger, HTTP: http.HandlerFunc(n.serveHTTP), Unavailable: management.Unavailable,
		WithLeader: func(do func(*cluster.Leadership, map[string]listener.Server)) {
			n.with(func(in *instance) { do(in.leadership, in.servers) })
		},
	})
	m.Cluster, err = cluster.Start(cluster.Config{
		Name: c.NodeID, Peers: c.Peers, Key: m.key, Store: n.store, Listener: m.listener, Logger: c.Logger,
		Count: n.sockets.Count, Full: n.sockets.Full, Serve: m.relay.Serve,
	})
	if err != nil {
		m.relay.Close()
		return err
	}
	m.standby = n.newStandby()
	m.relay.Join(m.Cluster)
	return nil
}

// lead runs an instance for each leadership, until the node stops.
func (n *Node) lead() {
	m := n.member
	ctx, cancel := context.WithCancel(context.Background())
	n.running.Go(func() {
		<-n.stop
		m.Leave()
		cancel()
	})
	for {
		leadership, err := m.Lead(ctx)
		if err == nil {
			err = errors.Join(n.serveLeadership(leadership), leadership.Close())
		}
		if ctx.Err() != nil {
			return
		}
		if err != nil && (m.Err() != nil || !errors.Is(err, cluster.ErrDeposed)) {
			if m.Err() != nil {
				err = m.Err()
			}
			n.config.Logger.Error().Err(err).Msg("storage failed; stopping")
			go n.shutDown(err)
			return
		}
	}
}

func (n *Node) serveLeadership(leadership *cluster.Leadership) error {
	// Importing at whichever failover makes this node the leader would undo later
	// changes at a moment that nobody chose.
	if n.definitions != nil && leadership.Last() > 0 {
		n.config.Logger.Info().Msg("the definitions file is not imported, since the cluster is not new")
		n.definitions = nil
	}
	in, err := n.openInstance(leadership, 0)
	if err != nil {
		return err
	}
	in.leadership = leadership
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
	return in.close(reply.ConnectionForced.Errorf("the cluster's leader is changing"))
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
	n.member.SetAlarm(cmp.Or(own["disk"], own["descriptors"]))

	var others []string
	for _, m := range n.member.Status().Members {
		if m.Alarm != "" && m.Name != n.config.NodeID {
			others = append(others, m.Name+" is "+m.Alarm)
		}
	}
	alarm := strings.Join(others, " & ")
	n.setAlarm("cluster", alarm)
	if n.disk != nil {
		n.peerRoom.note(strings.Contains(alarm, commit.ErrNoRoom.Error()), n.disk.Room())
	}
}

// leaveCluster follows the end of lead.
func (n *Node) leaveCluster() error {
	n.member.relay.Close()
	return n.member.Close()
}

// newStandby returns what answers for this node while it has no instance.
func (n *Node) newStandby() *management.Standby {
	api := n.managementConfig()
	n.describeCluster(&api)
	return management.NewStandby(management.StandbyConfig{
		Config: api, RemoteGuest: n.config.RemoteGuest, Alarms: n.ownAlarms,
		Trouble: func() error { return n.member.Status().Trouble },
		Login:   func(name, password string) (*auth.User, error) { return auth.LoginFrom(n.member.Get, name, password) },
	})
}

// describeCluster adds the cluster to an instance's API.
func (n *Node) describeCluster(api *management.Config) {
	api.NodeName = n.config.NodeID
	members.Describe(n.member.Cluster, api)
}

// routeHTTP answers what is about this node, and has the leader answer the rest.
func (n *Node) routeHTTP(w http.ResponseWriter, r *http.Request) {
	if n.Registry() != nil || !n.member.standby.Answer(w, r) {
		n.member.relay.RouteHTTP(w, r)
	}
}
