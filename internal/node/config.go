package node

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/rs/zerolog"

	"github.com/settmq/settmq/internal/auth"
	"github.com/settmq/settmq/internal/blocklog"
	"github.com/settmq/settmq/persistence"
)

// The defaults of Config, and its bounds.
const (
	DefaultDataDir         = "settmq-data"
	DefaultAMQPAddr        = "127.0.0.1:5672"
	DefaultProductName     = "RabbitMQ"
	DefaultMaxMessageSize  = 16 << 20
	DefaultConsumerTimeout = 30 * time.Minute

	LargestMessageSize = 512 << 20
	leastMemoryLimit   = 32 << 20
	maxNameBytes       = 255
)

// Config is broker.Config, which documents the fields, with a few more for tests.
type Config struct {
	DataDir    string
	InMemory   bool
	ControlDir string

	Clients
	FirstStart
	Tokens

	AMQPAddr, AMQPSAddr          string
	HTTPAddr, HTTPSAddr          string
	TLSCert, TLSKey, TLSClientCA string
	Pprof                        bool

	STOMPAddr, STOMPSAddr, WebSTOMPAddr, WebSTOMPSAddr string

	MQTTAddr, MQTTSAddr, WebMQTTAddr, WebMQTTSAddr string
	MQTTExchange                                   string
	MQTTMaxSessionExpiry                           time.Duration

	PrometheusAddr, PrometheusTLSAddr string
	EventVHost                        string
	PrometheusPerObject               bool

	DefaultVHost, DefaultUser, DefaultPass string
	Definitions                            string
	RemoteGuest                            bool

	ProductName     string
	MaxMessageSize  int64
	ConsumerTimeout time.Duration
	// MemoryLimit is negative if memory is not to be watched.
	MemoryLimit   int64
	DiskFreeLimit int64

	NodeID, ClusterAddr, ClusterSecretFile string
	Peers                                  map[string]string

	ClusterElectionTimeout, ClusterScrubInterval time.Duration

	Logger zerolog.Logger

	// Durable is needed for a data directory or a cluster. Package durable sets it.
	Durable Durable
	// Store, if not nil, is used in place of DataDir, and closed with the node.
	Store persistence.Store
	// Tuning, if not nil, replaces the sizes that decide when messages are paged.
	Tuning *blocklog.Tuning
}

func (c *Config) complete() error {
	c.DataDir = cmp.Or(c.DataDir, DefaultDataDir)
	c.AMQPAddr = cmp.Or(c.AMQPAddr, DefaultAMQPAddr)
	c.DefaultVHost = cmp.Or(c.DefaultVHost, "/")
	c.DefaultUser = cmp.Or(c.DefaultUser, auth.Guest)
	if c.DefaultUser == auth.Guest { // who alone is kept to this machine
		c.DefaultPass = cmp.Or(c.DefaultPass, auth.Guest)
	}
	c.ProductName = cmp.Or(c.ProductName, DefaultProductName)
	c.MaxMessageSize = cmp.Or(c.MaxMessageSize, DefaultMaxMessageSize)
	c.ConsumerTimeout = cmp.Or(c.ConsumerTimeout, DefaultConsumerTimeout)
	if c.MemoryLimit == 0 {
		c.MemoryLimit = DefaultMemoryLimit()
	}
	if c.Tuning == nil {
		c.Tuning = new(c.tuning())
	}

	services := c.services()
	switch {
	case c.DefaultPass == "":
		return fmt.Errorf("the default user %q has no password; set default-pass or default-pass-file, or once the user exists leave out default-user", c.DefaultUser)
	case !slices.ContainsFunc(services, func(s service) bool { return s.protocols != nil && s.addr+s.secureAddr != "" }):
		return errors.New("plain AMQP is off and there is no address for AMQP over TLS, so no client could connect; set amqps-addr")
	case c.MaxMessageSize < 0 || c.MaxMessageSize > LargestMessageSize:
		return fmt.Errorf("the largest message size is %d bytes, but must be between 1 byte and %s", c.MaxMessageSize, humanize.IBytes(LargestMessageSize))
	case c.MQTTMaxSessionExpiry < 0:
		return fmt.Errorf("the longest MQTT session expiry is %v, but must be positive", c.MQTTMaxSessionExpiry)
	case c.ConsumerTimeout < 0:
		return fmt.Errorf("the consumer timeout is %v, but must be positive", c.ConsumerTimeout)
	case c.MemoryLimit > 0 && c.MemoryLimit < leastMemoryLimit:
		return fmt.Errorf("the memory limit is %s, but must be at least %s", humanize.IBytes(uint64(c.MemoryLimit)), humanize.IBytes(leastMemoryLimit))
	case c.DiskFreeLimit < 0:
		return fmt.Errorf("the disk free limit is %d bytes, but must be positive", c.DiskFreeLimit)
	case len(c.DefaultVHost) > maxNameBytes || len(c.DefaultUser) > maxNameBytes:
		return fmt.Errorf("the names of the default vhost and user have at most %d bytes", maxNameBytes)
	case (c.TLSCert == "") != (c.TLSKey == ""):
		return errors.New("TLS needs both a certificate and its key; set tls-cert and tls-key")
	case c.TLSCert == "" && (slices.ContainsFunc(services, func(s service) bool { return s.secureAddr != "" }) || c.TLSClientCA != ""):
		return errors.New("TLS needs a certificate and its key; set tls-cert and tls-key")
	}
	return cmp.Or(c.checkClients(), c.checkTokens(), c.checkCluster())
}
