package amqp

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/settmq/settmq/internal/queue"
	"github.com/settmq/settmq/internal/vhost"
)

// Name implements vhost.Client, in the form that RabbitMQ's names have.
func (c *connection) Name() string {
	return c.socket.RemoteAddr().String() + " -> " + c.socket.LocalAddr().String()
}

// ChannelCount implements vhost.Client.
func (c *connection) ChannelCount() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return len(c.channels)
}

// Describe implements vhost.Client.
func (c *connection) Describe() vhost.Description {
	d := vhost.Description{
		Protocol: "AMQP 0-9-1", Local: c.socket.LocalAddr(), Peer: c.socket.RemoteAddr(),
		Blocked: c.pulse.blocked.Load(), Received: c.pulse.received.Load(), Sent: c.pulse.sent.Load(),
	}
	d.TLS = c.tlsState()
	c.mu.Lock()
	defer c.mu.Unlock()
	l := &c.login
	d.Mechanism, d.Properties, d.ChannelMax, d.FrameMax, d.Heartbeat, d.Since = l.mechanism, l.properties, l.channelMax, l.frameMax, l.heartbeat, l.at
	for _, ch := range c.channels {
		d.Channels = append(d.Channels, vhost.ChannelDescription{
			Number: ch.number, Prefetch: ch.prefetch, SharedPrefetch: ch.limiter.Prefetch(),
			Confirm: ch.confirms.on, Transactional: ch.tx != nil,
			Unacked: ch.unacked.len(), Unconfirmed: ch.confirms.unconfirmed(), Delivered: ch.lastTag,
			Consumers: slices.SortedFunc(maps.Values(ch.consumers), func(a, b *queue.Consumer) int { return strings.Compare(a.Tag, b.Tag) }),
		})
	}
	slices.SortFunc(d.Channels, func(a, b vhost.ChannelDescription) int { return cmp.Compare(a.Number, b.Number) })
	return d
}
