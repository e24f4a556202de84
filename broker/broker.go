// Package broker runs a settmq broker inside a Go program. For tests, package
// brokertest is shorter.
package broker

import (
	"maps"
	"net/url"
	"slices"
	"time"

	"github.com/rs/zerolog"

	"github.com/settmq/settmq/internal/node"
	"github.com/settmq/settmq/internal/node/durable"
	"github.com/settmq/settmq/internal/oauth"
)

// Config configures a broker. The zero value is that of "settmq serve" with no
// flags, except that it logs nothing and has no HTTP listener.
type Config struct {
	// DataDir is where durable state lives; the default is "settmq-data".
	DataDir string
	// InMemory keeps durable state in memory instead, until the broker stops.
	InMemory bool
	// ControlDir, if set, is a directory in which the broker makes the socket for
	// "settmq ctl". The process's own user and root can do everything through it.
	ControlDir string

	// AMQPAddr is the address for AMQP; the default is "127.0.0.1:5672". With
	// port 0 a free one is taken, which URL tells. With "off" clients must use
	// AMQPSAddr. Each of the addresses may be a list, with commas.
	AMQPAddr string
	// AMQPSAddr, if set, is the address for AMQP over TLS.
	AMQPSAddr string
	// HTTPAddr, if set, is the address for the HTTP API, the console and metrics.
	HTTPAddr string
	// HTTPSAddr, if set, is the address for the same over TLS.
	HTTPSAddr string
	// MQTTAddr, MQTTSAddr, WebMQTTAddr and WebMQTTSAddr, if set, are the addresses for
	// MQTT: plain, over TLS, over WebSocket at /ws, and over both. Addrs tells their ports.
	MQTTAddr, MQTTSAddr, WebMQTTAddr, WebMQTTSAddr string
	// MQTTExchange is the topic exchange that MQTT goes through; the default is "amq.topic".
	MQTTExchange string
	// MQTTMaxSessionExpiry is the longest that an MQTT session outlasts its connection;
	// the default is a day.
	MQTTMaxSessionExpiry time.Duration
	// STOMPAddr, STOMPSAddr, WebSTOMPAddr and WebSTOMPSAddr, if set, are the addresses for
	// STOMP: plain, over TLS, over WebSocket at /ws, and over both.
	STOMPAddr, STOMPSAddr, WebSTOMPAddr, WebSTOMPSAddr string
	// PrometheusAddr and PrometheusTLSAddr, if set, are the addresses that serve metrics
	// with no login, as RabbitMQ's port 15692 does. Addrs tells their ports.
	PrometheusAddr, PrometheusTLSAddr string
	// PrometheusPerObject has /metrics there answer like /metrics/per-object.
	PrometheusPerObject bool
	// EventVHost, if set, has amq.rabbitmq.event for every user who may read it there. By
	// default that is in the default vhost, for administrators and monitors.
	EventVHost string
	// Pprof serves Go's profiles to administrators, under /debug/pprof/.
	Pprof bool
	// TLSCert and TLSKey name the PEM files of the broker's certificate chain
	// and its key.
	TLSCert, TLSKey string
	// TLSClientCA, if set, names a PEM file of authorities. AMQPS clients must
	// then show a certificate from one, and can log in with it by SASL EXTERNAL.
	TLSClientCA string
	// TLSClientOptional lets in clients that show no certificate too.
	TLSClientOptional bool
	// TLSClientChain, if not 0, is the most certificates in a client's chain, with
	// its own and the authority's.
	TLSClientChain int
	// TLSLoginFrom is what names a certificate's user: "subject", "common-name", or
	// by default "either".
	TLSLoginFrom string
	// TLSMinVersion is "1.2", the default, or "1.3".
	TLSMinVersion string
	// HTTPSCert and HTTPSKey, if set, replace TLSCert and TLSKey for HTTPS.
	HTTPSCert, HTTPSKey string
	// HTTPPathPrefix, if set, is the path under which the API and the console are.
	HTTPPathPrefix string

	// DefaultVHost, DefaultUser and DefaultPass are the vhost and administrator
	// that a first start creates; the defaults are "/", "guest" and "guest". Any
	// other user needs a password.
	DefaultVHost, DefaultUser, DefaultPass string
	// DefaultTags, if not nil, are that user's tags in place of "administrator".
	DefaultTags []string
	// DefaultConfigure, DefaultWrite and DefaultRead are its permissions; the
	// default of each is ".*".
	DefaultConfigure, DefaultWrite, DefaultRead string
	// DefaultQueueType is given to a vhost that is created with none.
	DefaultQueueType string
	// ClusterName is announced to clients, until one is set through the API.
	ClusterName string
	// DefinitionsOnly creates no default vhost or user if there are Definitions.
	DefinitionsOnly bool
	// DefinitionsIfChanged imports the Definitions only if they differ from those that a start
	// has last imported with this setting, so that later changes to users and policies last.
	DefinitionsIfChanged bool
	// Definitions, if set, names a file in the format of RabbitMQ's export, or a
	// directory of such files, which is imported at every start. If it has users,
	// no default user is created.
	Definitions string
	// RemoteGuest lets the user guest log in from other machines.
	RemoteGuest bool
	// LoopbackUsers are further users who may log in only from this one.
	LoopbackUsers []string
	// AuthMechanisms, if not empty, are the only SASL mechanisms that are offered.
	AuthMechanisms []string
	// OAuth lets clients log in with access tokens. It has an entry for each audience.
	OAuth []OAuth
	// AuthBackends is "internal" for the stored users, "oauth2" for tokens, or both. The
	// default is all that are set up.
	AuthBackends []string
	// HTTPTokensOnly lets no password open the API or the console.
	HTTPTokensOnly bool

	// Heartbeat, ChannelMax and FrameMax are proposed to AMQP clients. The defaults
	// are a minute, 2047 and 128 KiB. A negative Heartbeat proposes none.
	Heartbeat            time.Duration
	ChannelMax, FrameMax int
	// HandshakeTimeout is how long a client has to log in; the default is 10 s.
	HandshakeTimeout time.Duration
	// MaxConnections, if not 0, is the most clients of all protocols together.
	MaxConnections int

	// ProductName is the product announced to clients. The default is
	// "RabbitMQ", since some clients behave differently for any other.
	ProductName string
	// MaxMessageSize is the largest body in bytes, up to 512 MiB; the default is
	// 16 MiB.
	MaxMessageSize int64
	// ConsumerTimeout is how long a delivery may go unacknowledged before its
	// channel is closed; the default is 30 minutes.
	ConsumerTimeout time.Duration
	// MemoryLimit is how many bytes the whole process should stay under. Near it
	// messages are paged out, and then publishers blocked. The default is 60% of
	// the machine's or the container's memory, and a negative value turns it off.
	MemoryLimit int64
	// DiskFreeLimit is the free space in bytes below which publishers are
	// blocked; the default is 256 MiB.
	DiskFreeLimit int64

	// NodeID, Peers and ClusterSecretFile together make the broker a member of a
	// cluster. Peers has the HOST:PORT of each node by its id, this one's too, and
	// every node has the same secret, of at least 16 bytes, in its file.
	NodeID            string
	Peers             map[string]string
	ClusterSecretFile string
	// ClusterAddr is where to listen for the other nodes; the default is this
	// node's address in Peers.
	ClusterAddr string
	// ClusterElectionTimeout is how long a leader may be silent before it is replaced; the
	// default is 500 ms. The cluster's other timeouts follow from it.
	ClusterElectionTimeout time.Duration
	// ClusterScrubInterval is the rest between two readings of a member's whole store, which
	// find damage early; the default is an hour.
	ClusterScrubInterval time.Duration

	// Logger receives the broker's log.
	Logger zerolog.Logger
}

// Broker is a running broker. Its methods are safe for concurrent use, and any
// number of brokers can run in one process.
type Broker struct {
	node   *node.Node
	tokens *oauth.Verifier
}

// Start starts a broker, and returns once it accepts clients. A cluster member
// returns once it listens, and serves clients when the cluster has a leader.
func Start(c Config) (*Broker, error) {
	config, tokens, err := c.withTokens()
	if err != nil {
		return nil, err
	}
	n, err := durable.Start(config)
	if err != nil {
		return nil, err
	}
	tokens.Prefetch(c.Logger)
	return &Broker{n, tokens}, nil
}

// Check reports what Start would refuse in c, its certificates and keys, or its definitions. It
// listens nowhere, and leaves the data directory alone.
func (c Config) Check() error {
	config, _, err := c.withTokens()
	if err != nil {
		return err
	}
	return node.Check(config)
}

func (c *Config) ofNode() node.Config {
	return node.Config{
		DataDir: c.DataDir, InMemory: c.InMemory, ControlDir: c.ControlDir,
		Clients: node.Clients{
			Heartbeat: c.Heartbeat, HandshakeTimeout: c.HandshakeTimeout, ChannelMax: c.ChannelMax, FrameMax: c.FrameMax,
			MaxConnections: c.MaxConnections, LoopbackUsers: slices.Clone(c.LoopbackUsers), AuthMechanisms: slices.Clone(c.AuthMechanisms),
			TLSClientOptional: c.TLSClientOptional, TLSClientChain: c.TLSClientChain, TLSMinVersion: c.TLSMinVersion, TLSLoginFrom: c.TLSLoginFrom,
			HTTPSCert: c.HTTPSCert, HTTPSKey: c.HTTPSKey, HTTPPathPrefix: c.HTTPPathPrefix,
		},
		FirstStart: node.FirstStart{
			DefaultTags: slices.Clone(c.DefaultTags), DefaultConfigure: c.DefaultConfigure, DefaultWrite: c.DefaultWrite, DefaultRead: c.DefaultRead,
			DefinitionsOnly: c.DefinitionsOnly, DefinitionsIfChanged: c.DefinitionsIfChanged,
			DefaultQueueType: c.DefaultQueueType, ClusterName: c.ClusterName,
		},
		AMQPAddr: c.AMQPAddr, AMQPSAddr: c.AMQPSAddr, TLSCert: c.TLSCert, TLSKey: c.TLSKey, TLSClientCA: c.TLSClientCA,
		MQTTAddr: c.MQTTAddr, MQTTSAddr: c.MQTTSAddr, WebMQTTAddr: c.WebMQTTAddr, WebMQTTSAddr: c.WebMQTTSAddr,
		MQTTExchange: c.MQTTExchange, MQTTMaxSessionExpiry: c.MQTTMaxSessionExpiry,
		STOMPAddr: c.STOMPAddr, STOMPSAddr: c.STOMPSAddr, WebSTOMPAddr: c.WebSTOMPAddr, WebSTOMPSAddr: c.WebSTOMPSAddr,
		PrometheusAddr: c.PrometheusAddr, PrometheusTLSAddr: c.PrometheusTLSAddr, PrometheusPerObject: c.PrometheusPerObject, EventVHost: c.EventVHost,
		HTTPAddr: c.HTTPAddr, HTTPSAddr: c.HTTPSAddr, Pprof: c.Pprof, Definitions: c.Definitions,
		DefaultVHost: c.DefaultVHost, DefaultUser: c.DefaultUser, DefaultPass: c.DefaultPass, RemoteGuest: c.RemoteGuest,
		ProductName: c.ProductName, MaxMessageSize: c.MaxMessageSize, ConsumerTimeout: c.ConsumerTimeout,
		MemoryLimit: c.MemoryLimit, DiskFreeLimit: c.DiskFreeLimit, Logger: c.Logger,
		NodeID: c.NodeID, Peers: maps.Clone(c.Peers), ClusterSecretFile: c.ClusterSecretFile, ClusterAddr: c.ClusterAddr,
		ClusterElectionTimeout: c.ClusterElectionTimeout, ClusterScrubInterval: c.ClusterScrubInterval,
	}
}

// URL returns the AMQP URL of the default vhost, with the default user's name
// and password unless the stored users or Definitions have ruled them out. It
// is "" if plain AMQP is off.
func (b *Broker) URL() string { return text(b.node.URL()) }

// TLSURL is URL for the TLS listener, or "" if there is none.
func (b *Broker) TLSURL() string { return text(b.node.TLSURL()) }

// HTTPURL returns the address of the HTTP API and the console, such as
// "http://127.0.0.1:15672", or "" if there is no such listener.
func (b *Broker) HTTPURL() string { return text(b.node.HTTPURL()) }

// HTTPSURL is HTTPURL for the TLS listener.
func (b *Broker) HTTPSURL() string { return text(b.node.HTTPSURL()) }

// Addrs returns the HOST:PORT of each listener, by the name that its flag begins
// with, such as "amqp" or "https".
func (b *Broker) Addrs() map[string]string { return b.node.Addrs() }

func text(u *url.URL) string {
	if u == nil {
		return ""
	}
	return u.String()
}

// ReloadTLS reads the TLS files again, for new connections. If that fails, the
// old certificates stay in use.
func (b *Broker) ReloadTLS() error { return b.node.ReloadTLS() }

// Close closes the clients with reply code 320, saves the broker's state, and
// returns once every goroutine of the broker has ended. It can be called again,
// and returns what Err then does.
func (b *Broker) Close() error {
	b.tokens.Close() // first, since a login may be waiting for keys
	return b.node.Close()
}

// Done is closed once the broker has stopped: by Close, or by itself because
// its storage failed. Nothing that the failure touched was confirmed.
func (b *Broker) Done() <-chan struct{} { return b.node.Done() }

// Err returns the failure that stopped the broker. It is nil while the broker
// runs, and after a stop in good order.
func (b *Broker) Err() error { return b.node.Err() }

// Version returns the version of settmq.
func Version() string { return node.Version }
