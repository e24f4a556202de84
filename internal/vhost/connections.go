package vhost

import (
	"cmp"
	"crypto/tls"
	"net"
	"slices"
	"time"

	"github.com/settmq/settmq/internal/field"
	"github.com/settmq/settmq/internal/queue"
)

// Connection is a session that has a client.
type Connection struct {
	Client
	// ID is the Owner of its exclusive queues.
	ID          uint64
	User, VHost string
}

// Connections returns the sessions that have a client, oldest first.
func (r *Registry) Connections() []Connection {
	r.mu.RLock()
	all := make([]Connection, 0, len(r.sessions))
	for s := range r.sessions {
		all = append(all, Connection{s.client, s.id, s.userName, s.vhost.Name})
	}
	r.mu.RUnlock()
	slices.SortFunc(all, func(a, b Connection) int { return cmp.Compare(a.ID, b.ID) })
	return all
}

// Description is a client's state at one moment.
type Description struct {
	Protocol, Mechanism  string
	Local, Peer          net.Addr
	TLS                  *tls.ConnectionState
	Properties           field.Table
	ChannelMax, FrameMax int
	Heartbeat            time.Duration
	Since                time.Time
	// ContainerID is what a client of AMQP 1.0 calls itself.
	ContainerID string
	// Blocked says that an alarm holds its publishes back.
	Blocked bool
	// Unsent is the bytes that wait to be written to it.
	Unsent int
	// Publishers counts its open channels that have published.
	Publishers, Consumers, Unconfirmed int
	Taken                              Taken
	ClientCounts
}

// ChannelDescription is a channel's state at one moment.
type ChannelDescription struct {
	Number uint16
	// Serial tells it from the connection's earlier channels of that number.
	Serial                   int64
	Prefetch, SharedPrefetch int
	Confirm, Transactional   bool
	Unacked, Unconfirmed     int
	// TxMessages and TxSettles are what its open transaction holds.
	TxMessages, TxSettles int
	Traffic               Traffic
	Confirmed             int64
	// Taken counts its deliveries, gets and acks.
	Taken         queue.Counters
	ConsumerCount int
	// Consumers returns its present consumers, in no order.
	Consumers func() []*queue.Consumer
}
