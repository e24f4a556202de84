// Package session is the broker as a client of any protocol uses it: log in, publish
// runs of messages and get their outcomes in order, subscribe, give credit, settle and
// transact. A protocol turns bytes into these calls, and their results into bytes.
//
// A connection has a Session, with one Channel or more. An HTTP request has a Request for
// what a client could do, and Admin for lists and administration.
//
// Below a Session is its core, which is local on a single node. On a cluster's member it is
// carried, and the leader's Host has the other half of it.
package session

import (
	"time"

	"github.com/settmq/settmq/internal/auth"
	"github.com/settmq/settmq/internal/carry"
	"github.com/settmq/settmq/internal/clock"
	"github.com/settmq/settmq/internal/commit"
	"github.com/settmq/settmq/internal/vhost"
)

// Config is what a Broker is made from.
type Config struct {
	Registry *vhost.Registry
	// Backends says whether tokens may log in, beside the registry's users or in their place.
	Backends auth.Backends
	// RemoteGuest lets the user guest log in from other machines.
	RemoteGuest bool
	// LoopbackUsers are further users who may not.
	LoopbackUsers []string
	// Mechanisms, if not empty, are the only SASL mechanisms that are offered.
	Mechanisms []string
	// CertificateLogin is FromSubject or FromCommonName, if only that may name a user.
	CertificateLogin string
	// HandshakeTimeout, if not 0, is how long a client may take to log in.
	HandshakeTimeout time.Duration
	// ConsumerTimeout is how long a delivery may go unacknowledged, unless its
	// queue says otherwise.
	ConsumerTimeout time.Duration
	// Incoming and Outgoing are the memory for what clients are sending and being sent.
	// A nil pool has no limit.
	Incoming, Outgoing *commit.Pool
}

// Broker opens sessions. All the protocols of a node share one.
type Broker struct {
	Logins         Logins
	config         Config
	clock          *clock.Clock
	maxMessageSize int64
	// carrier takes the registry's place in the broker of a cluster's member, which is only for protocols.
	carrier *Carrier
}

// NewBroker returns the one Broker of a registry.
func NewBroker(config Config) *Broker {
	config.Registry.Env.TimeoutChanged.Fire = func() {
		for _, c := range config.Registry.Connections() {
			if l, ok := c.Client.(interface{ post(Event) }); ok {
				l.post(EventTimeout)
			}
		}
	}
	return &Broker{config: config, clock: config.Registry.Env.Clock, maxMessageSize: config.Registry.MaxMessageSize()}
}

// ClusterName returns the name that is told to clients.
func (b *Broker) ClusterName() string {
	if b.carrier != nil {
		return b.carrier.text(carry.ClusterName, nil)
	}
	return b.config.Registry.ClusterName()
}

// HandshakeTimeout returns that of the Config.
func (b *Broker) HandshakeTimeout() time.Duration { return b.config.HandshakeTimeout }

// MaxMessageSize returns the size of the largest body that is accepted.
func (b *Broker) MaxMessageSize() int64 { return b.maxMessageSize }

// Affords reports whether read buffers of so many bytes in all are a small part of the
// memory for what clients send.
func (b *Broker) Affords(bufferBytes int64) bool { return b.config.Incoming.Dwarfs(bufferBytes) }
