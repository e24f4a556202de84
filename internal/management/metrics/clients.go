package metrics

import (
	"iter"

	"github.com/settmq/settmq/internal/session"
)

func (s *Scrape) connections() []session.Connection {
	if s.Admin == nil {
		return nil
	}
	return s.Admin.Connections()
}

// RabbitMQ calls the label of a connection channel too.
var clientLabels = []string{"channel"}

var ofConnections = family[session.Description]{labels: clientLabels, rows: func(s *Scrape) iter.Seq2[labelValues, *session.Description] {
	return func(yield func(labelValues, *session.Description) bool) {
		var d session.Description
		for _, c := range s.connections() {
			d = c.Describe()
			if !yield(labelValues{c.PID(0)}, &d) {
				return
			}
		}
	}
}}.totalled(func(s *Scrape) *session.Description { return &session.Description{ClientCounts: s.clients} })

var ofChannels = family[session.ChannelState]{labels: clientLabels, rows: func(s *Scrape) iter.Seq2[labelValues, *session.ChannelState] {
	return func(yield func(labelValues, *session.ChannelState) bool) {
		for _, c := range s.connections() {
			channels := c.Channels()
			for i := range channels {
				if !yield(labelValues{c.PID(channels[i].Number)}, &channels[i]) {
					return
				}
			}
		}
	}
}}

func allChannels(s *Scrape) *session.ChannelState {
	var all session.ChannelState
	all.Traffic, all.Confirmed = s.totals.Traffic, s.clients.Confirmed
	for _, f := range s.flows {
		for i := range f.Taken {
			all.Taken.Add(&f.Taken[i])
		}
	}
	return &all
}

var clientFamilies = []anyFamily{
	ofConnections.with("connection_coarse_metrics", []column[session.Description]{
		{"rabbitmq_connection_incoming_bytes_total", "Bytes received.", func(d *session.Description) float64 { return float64(d.ReceivedBytes) }},
		{"rabbitmq_connection_outgoing_bytes_total", "Bytes sent.", func(d *session.Description) float64 { return float64(d.SentBytes) }},
	}...),
	ofConnections.with("connection_metrics", []column[session.Description]{
		{"rabbitmq_connection_incoming_packets_total", "Reads of the socket.", func(d *session.Description) float64 { return float64(d.Reads) }},
		{"rabbitmq_connection_outgoing_packets_total", "Writes to the socket.", func(d *session.Description) float64 { return float64(d.Writes) }},
		{"rabbitmq_connection_channels", "Channels open.", func(d *session.Description) float64 { return float64(d.ChannelsOpened - d.ChannelsClosed) }},
	}...),
	ofChannels.with("channel_metrics", []column[session.ChannelState]{
		{"rabbitmq_channel_consumers", "Consumers subscribed.", func(ch *session.ChannelState) float64 { return float64(ch.ConsumerCount) }},
		{"rabbitmq_channel_messages_unacked", "Messages delivered and not yet settled.", func(ch *session.ChannelState) float64 { return float64(ch.Unacked) }},
		{"rabbitmq_channel_messages_unconfirmed", "Publishes that wait for their confirms.", func(ch *session.ChannelState) float64 { return float64(ch.Unconfirmed) }},
		{"rabbitmq_channel_messages_uncommitted", "Publishes in the open transaction.", func(ch *session.ChannelState) float64 { return float64(ch.TxMessages) }},
		{"rabbitmq_channel_acks_uncommitted", "Acknowledgements in the open transaction.", func(ch *session.ChannelState) float64 { return float64(ch.TxSettles) }},
		{"rabbitmq_consumer_prefetch", "The prefetch of each new consumer.", func(ch *session.ChannelState) float64 { return float64(ch.Prefetch) }},
		{"rabbitmq_channel_prefetch", "The prefetch of all its consumers together.", func(ch *session.ChannelState) float64 { return float64(ch.SharedPrefetch) }},
	}...),
	ofChannels.totalled(allChannels).with("channel_exchange_metrics", append(
		publishedBy("channel", func(ch *session.ChannelState) *session.Traffic { return &ch.Traffic }),
		column[session.ChannelState]{"rabbitmq_channel_messages_confirmed_total", "Messages confirmed to publishers.", func(ch *session.ChannelState) float64 { return float64(ch.Confirmed) }},
	)...),
	ofChannels.totalled(allChannels).with("channel_queue_metrics", takenBy("channel", func(ch *session.ChannelState) *session.Counters { return &ch.Taken })...),
}
