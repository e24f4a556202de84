package durable

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"net"
	"net/http"
	"slices"
	"strings"

	"github.com/settmq/settmq/internal/auth"
	"github.com/settmq/settmq/internal/cluster"
	"github.com/settmq/settmq/internal/listener"
	"github.com/settmq/settmq/internal/management"
	"github.com/settmq/settmq/internal/management/members"
	"github.com/settmq/settmq/internal/node"
	"github.com/settmq/settmq/internal/relay"
	"github.com/settmq/settmq/internal/session"
	"github.com/settmq/settmq/internal/vhost"
)

// member implements node.Member.
type member struct {
	config   *node.Config
	key      *cluster.Key
	listener net.Listener

	// These are set by Join.
	*relay.Relay
	host    node.Host
	cluster *cluster.Cluster
	standby *management.Standby // answers for this node while it has no instance
}

// Listen puts no cap on the port: members must get through when clients have used up theirs.
func (parts) Listen(c *node.Config) (_ node.Member, err error) {
	if err := cluster.CheckPeers(c.NodeID, c.Peers); err != nil {
		return nil, err
	}
	if err := errors.Join(cluster.CheckElectionTimeout(c.ClusterElectionTimeout), cluster.CheckScrubInterval(c.ClusterScrubInterval)); err != nil {
		return nil, err
	}
	m := &member{config: c}
	if m.key, err = cluster.LoadKey(c.ClusterSecretFile); err != nil {
		return nil, err
	}
	if m.listener, err = listener.Listen("the cluster", c.ClusterAddr); err != nil {
		return nil, err
	}
	return m, nil
}

func (m *member) Join(host node.Host) (err error) {
	c := m.config
	m.host = host
	m.Relay = relay.New(relay.Config{
		Logger: c.Logger, Name: c.NodeID, Carrier: host.Carrier, HTTP: host.HTTP, Unavailable: management.Unavailable,
		WithLeader: func(do func(*cluster.Leadership, *session.Host)) {
			host.WithInstance(func(t node.Leadership, sessions *session.Host) { do(t.(*cluster.Leadership), sessions) })
		},
	})
	m.cluster, err = cluster.Start(cluster.Config{
		Name: c.NodeID, Peers: c.Peers, Key: m.key, Store: host.Store, Listener: m.listener, Logger: c.Logger,
		ElectionTimeout: c.ClusterElectionTimeout, ScrubInterval: c.ClusterScrubInterval,
		Count: host.Sockets.Count, Full: host.Sockets.Full, Serve: m.Serve,
	})
	if err != nil {
		m.Relay.Close()
		return err
	}
	api := host.API
	m.Describe(&api)
	m.standby = management.NewStandby(management.StandbyConfig{
		Config: api, RemoteGuest: c.RemoteGuest, LoopbackUsers: c.LoopbackUsers, Alarms: host.Alarms,
		Trouble: func() error { return m.cluster.Status().Trouble },
		Login:   func(name, password string) (*auth.User, error) { return auth.LoginFrom(m.cluster.Get, name, password) },
	})
	m.Relay.Join(m.cluster)
	return nil
}

func (m *member) Lead(ctx context.Context, serve func(node.Leadership) error) error {
	for {
		leadership, err := m.cluster.Lead(ctx)
		if err == nil {
			err = errors.Join(serve(leadership), leadership.Close())
		}
		switch {
		case ctx.Err() != nil:
			return nil
		case err != nil && m.cluster.Err() != nil:
			return m.cluster.Err()
		case err != nil && !errors.Is(err, cluster.ErrDeposed):
			return err
		}
	}
}

func (m *member) Leave() { m.cluster.Leave() }

func (m *member) Staying() []string { return m.cluster.Staying() }

func (m *member) Describe(api *management.Config) {
	api.NodeName, api.ClusterName = m.config.NodeID, m.clusterName
	members.Describe(m.cluster, api)
}

// clusterName is by default after the member whose name comes first, on which all agree whoever leads.
func (m *member) clusterName() string {
	first := slices.Min(slices.Collect(maps.Keys(m.config.Peers)))
	if all := m.cluster.Status().Members; len(all) > 0 {
		first = slices.MinFunc(all, func(a, b cluster.Member) int { return cmp.Compare(a.Name, b.Name) }).Name
	}
	return cmp.Or(vhost.StoredClusterName(m.cluster.Get), m.config.ClusterName, "settmq@"+first)
}

func (m *member) ShareAlarm(own string) string {
	m.cluster.SetAlarm(own)
	var others []string
	for _, other := range m.cluster.Status().Members {
		if other.Alarm != "" && other.Name != m.config.NodeID {
			others = append(others, other.Name+" is "+other.Alarm)
		}
	}
	return strings.Join(others, " & ")
}

// ServeHTTP answers what is about this node, and has the leader answer the rest.
func (m *member) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	// An instance that stops interrupts its requests by a read deadline. Package http then cancels
	// every later request on those connections, and yet keeps them open.
	if r.Context().Err() != nil {
		w.Header().Set("Connection", "close")
		r = r.WithContext(context.WithoutCancel(r.Context()))
	}
	leads := false
	m.host.WithInstance(func(node.Leadership, *session.Host) { leads = true })
	if leads || !m.standby.Answer(w, r) {
		m.RouteHTTP(w, r)
	}
}

func (m *member) ServePrometheus(w http.ResponseWriter, r *http.Request) {
	m.standby.ServePrometheus(w, r)
}

func (m *member) Close() error {
	if m.cluster == nil {
		return m.listener.Close()
	}
	m.Relay.Close()
	return m.cluster.Close()
}
