package session

import (
	"strings"
	"time"

	"github.com/settmq/settmq/internal/field"
	"github.com/settmq/settmq/internal/queue"
	"github.com/settmq/settmq/internal/vhost"
)

// Connection is a client's session as an operator sees it.
type Connection struct {
	// ID is the Owner of its exclusive queues.
	ID          uint64
	User, VHost string
	client      vhost.Client
}

// Connections returns the connections of all protocols, oldest first.
func (a *Admin) Connections() []Connection {
	return each(a.registry.Connections(), func(c vhost.Connection) Connection { return Connection{c.ID, c.User, c.VHost, c.Client} })
}

// Name returns the name that the connection's protocol has given it.
func (c Connection) Name() string { return c.client.Name() }

// Describe returns the connection's present state.
func (c Connection) Describe() Description { return c.client.Describe() }

// Close has the client closed, and does not wait for that.
func (c Connection) Close(reason error) { c.client.Close(reason) }

// ChannelCount returns how many channels are open.
func (c Connection) ChannelCount() int { return c.client.ChannelCount() }

// ChannelState is a channel's state at one moment.
type ChannelState struct{ channelDescription }

// channelDescription is embedded under a private name, which keeps its consumers in here.
type channelDescription = vhost.ChannelDescription

// Channels returns the open channels by number.
func (c Connection) Channels() []ChannelState {
	return each(c.client.Channels(), func(d vhost.ChannelDescription) ChannelState { return ChannelState{d} })
}

// ListedConsumer stands for a consumer in a list.
type ListedConsumer struct{ core *queue.Consumer }

// Consumers returns the channel's present consumers, in no order: those of q, unless it is nil.
func (ch ChannelState) Consumers(q *Queue) (all []ListedConsumer) {
	for _, c := range ch.channelDescription.Consumers() {
		if q == nil || c.Source() == q.core() {
			all = append(all, ListedConsumer{c})
		}
	}
	return all
}

// Tag returns the consumer's tag.
func (c ListedConsumer) Tag() string { return c.core.Tag }

// ConsumerState is a consumer's state at one moment.
type ConsumerState struct {
	VHost, Queue     string
	NoAck, Exclusive bool
	Prefetch         int
	Arguments        field.Table
	// Single says that the queue has a single active consumer, and Active that this one gets messages.
	Single, Active bool
	// Timeout is negative if that is left to the broker.
	Timeout time.Duration
}

// State returns the consumer's present state.
func (c ListedConsumer) State() ConsumerState {
	core := c.core
	s := ConsumerState{
		VHost: core.Queue.VHost, Queue: core.Queue.Name, NoAck: core.NoAck, Exclusive: core.Exclusive,
		Prefetch: core.Prefetch, Arguments: core.Arguments, Timeout: core.Timeout(),
	}
	s.Single, s.Active = core.Activity()
	if strings.HasPrefix(s.Queue, vhost.ReplyTo) {
		s.Queue = vhost.ReplyTo // the rest is a secret address
	}
	return s
}

// KeptLogins is where a cluster has the console's logins; see vhost.Registry.KeepLogin.
type KeptLogins interface {
	TakeLogins() map[string][]byte
	KeepLogin(token string, record []byte)
	SyncLogins() error
}

// KeptLogins returns the broker's.
func (a *Admin) KeptLogins() KeptLogins { return a.registry }
