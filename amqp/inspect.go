package amqp

import (
	"cmp"
	"slices"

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
		Protocol: "AMQP 0-9-1", Local: c.socket.LocalAddr(), Peer: c.socket.RemoteAddr(), TLS: c.tlsState(),
		Blocked: c.pulse.blocked.Load(),
		ClientCounts: vhost.ClientCounts{
			ReceivedBytes: c.pulse.received.Load(), SentBytes: c.pulse.sent.Load(),
			Reads: c.pulse.reads.Load(), Writes: c.pulse.writes.Load(), ConnectionsOpened: 1,
		},
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	l := &c.login
	d.Mechanism, d.Properties, d.ChannelMax, d.FrameMax, d.Heartbeat, d.Since = l.mechanism, l.properties, l.channelMax, l.frameMax, l.heartbeat, l.at
	d.Unsent, d.Confirmed = c.out.size(), c.retired.confirmed
	d.ChannelsOpened, d.ChannelsClosed = c.retired.count+int64(len(c.channels)), c.retired.count
	for _, ch := range c.channels {
		d.Confirmed += ch.confirms.answered()
	}
	return d
}

// Channels implements vhost.Client.
func (c *connection) Channels() []vhost.ChannelDescription {
	c.mu.Lock()
	all := make([]vhost.ChannelDescription, 0, len(c.channels))
	for _, ch := range c.channels {
		all = append(all, vhost.ChannelDescription{
			Number: ch.number, Serial: ch.counts.serial, Prefetch: ch.prefetch, SharedPrefetch: ch.limiter.Prefetch(),
			Confirm: ch.confirms.on, Transactional: ch.tx != nil,
			Unacked: ch.unacked.len(), Unconfirmed: ch.confirms.unconfirmed(),
			TxMessages: int(ch.counts.txMessages.Load()), TxSettles: int(ch.counts.txSettles.Load()),
			Traffic: ch.counts.published.Read(), Confirmed: ch.confirms.answered(), Taken: ch.counts.taken,
			ConsumerCount: len(ch.consumers), Consumers: ch.consumerList,
		})
	}
	c.mu.Unlock()
	slices.SortFunc(all, func(a, b vhost.ChannelDescription) int { return cmp.Compare(a.Number, b.Number) })
	return all
}
