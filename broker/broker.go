// Package broker runs a settmq broker inside a Go program. For tests, package
// brokertest is shorter.
package broker

import (
	"maps"
	"net/url"
	"time"

	"github.com/rs/zerolog"

	"github.com/settmq/settmq/internal/node"
	"github.com/settmq/settmq/internal/node/durable"
)

// Config configures a broker. The zero value is that of "settmq serve" with no
// flags, except that it logs nothing and has no HTTP listener.
type Config struct {
	// DataDir is where durable state lives; the default is "settmq-data".
	DataDir string
	// InMemory keeps durable state in memory instead, until the broker stops.
	InMemory bool

	// AMQPAddr is the address for AMQP; the default is "127.0.0.1:5672". With
	// port 0 a free one is taken, which URL tells. With "off" clients must use
	// AMQPSAddr.
	AMQPAddr string
	// AMQPSAddr, if set, is the address for AMQP over TLS.
	AMQPSAddr string
	// HTTPAddr, if set, is the address for the HTTP API, the console and metrics.
	HTTPAddr string
	// HTTPSAddr, if set, is the address for the same over TLS.
	HTTPSAddr string
	// Pprof serves Go's profiles to administrators, under /debug/pprof/.
	Pprof bool
	// TLSCert and TLSKey name the PEM files of the broker's certificate chain
	// and its key.
	TLSCert, TLSKey string
	// TLSClientCA, if set, names a PEM file of authorities. AMQPS clients must
	// then show a certificate from one, and can log in with it by SASL EXTERNAL.
	TLSClientCA string

	// DefaultVHost, DefaultUser and DefaultPass are the vhost and administrator
	// that a first start creates; the defaults are "/", "guest" and "guest". Any
	// other user needs a password.
	DefaultVHost, DefaultUser, DefaultPass string
	// Definitions, if set, names a file in the format of RabbitMQ's export, or a
	// directory of such files, which is imported at every start. If it has users,
	// no default user is created.
	Definitions string
	// RemoteGuest lets the user guest log in from other machines.
	RemoteGuest bool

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

	// Logger receives the broker's log.
	Logger zerolog.Logger
}

// Broker is a running broker. Its methods are safe for concurrent use, and any
// number of brokers can run in one process.
type Broker struct{ node *node.Node }

// Start starts a broker, and returns once it accepts clients. A cluster member
// returns once it listens, and serves clients when the cluster has a leader.
func Start(c Config) (*Broker, error) {
	n, err := durable.Start(node.Config{
		DataDir: c.DataDir, InMemory: c.InMemory,
		AMQPAddr: c.AMQPAddr, AMQPSAddr: c.AMQPSAddr, TLSCert: c.TLSCert, TLSKey: c.TLSKey, TLSClientCA: c.TLSClientCA,
		HTTPAddr: c.HTTPAddr, HTTPSAddr: c.HTTPSAddr, Pprof: c.Pprof, Definitions: c.Definitions,
		DefaultVHost: c.DefaultVHost, DefaultUser: c.DefaultUser, DefaultPass: c.DefaultPass, RemoteGuest: c.RemoteGuest,
		ProductName: c.ProductName, MaxMessageSize: c.MaxMessageSize, ConsumerTimeout: c.ConsumerTimeout,
		MemoryLimit: c.MemoryLimit, DiskFreeLimit: c.DiskFreeLimit, Logger: c.Logger,
		NodeID: c.NodeID, Peers: maps.Clone(c.Peers), ClusterSecretFile: c.ClusterSecretFile, ClusterAddr: c.ClusterAddr,
	})
	if err != nil {
		return nil, err
	}
	return &Broker{n}, nil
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
func (b *Broker) Close() error { return b.node.Close() }

// Done is closed once the broker has stopped: by Close, or by itself because
// its storage failed. Nothing that the failure touched was confirmed.
func (b *Broker) Done() <-chan struct{} { return b.node.Done() }

// Err returns the failure that stopped the broker. It is nil while the broker
// runs, and after a stop in good order.
func (b *Broker) Err() error { return b.node.Err() }

// Version returns the version of settmq.
func Version() string { return node.Version }
