package metrics

import (
	"iter"
	"maps"
	"slices"

	"github.com/settmq/settmq/internal/session"
)

// families have RabbitMQ's names, unless those begin with settmq.
var families = slices.Concat(nodeFamilies, queueFamilies, clientFamilies, exchangeFamilies)

const churnFamily = "connection_churn_metrics"

var ofNode = family[Scrape]{few: true, rows: func(s *Scrape) iter.Seq2[labelValues, *Scrape] {
	return func(yield func(labelValues, *Scrape) bool) { yield(labelValues{}, s) }
}}

var ofLogins = family[session.Attempts]{few: true, labels: []string{"protocol"}, rows: func(s *Scrape) iter.Seq2[labelValues, *session.Attempts] {
	return func(yield func(labelValues, *session.Attempts) bool) {
		for _, protocol := range slices.Sorted(maps.Keys(s.Logins)) {
			if !yield(labelValues{protocol}, new(s.Logins[protocol])) {
				return
			}
		}
	}
}}

// limit leaves out one that there is none of, by which alerts would divide.
func limit(n int64) float64 {
	if n == 0 {
		return absent
	}
	return float64(n)
}

var nodeFamilies = []anyFamily{
	ofNode.with(churnFamily, []column[Scrape]{
		{"rabbitmq_connections_opened_total", "Connections opened.", func(s *Scrape) float64 { return float64(s.clients.ConnectionsOpened) }},
		{"rabbitmq_connections_closed_total", "Connections closed or lost.", func(s *Scrape) float64 { return float64(s.clients.ConnectionsClosed) }},
		{"rabbitmq_channels_opened_total", "Channels opened.", func(s *Scrape) float64 { return float64(s.clients.ChannelsOpened) }},
		{"rabbitmq_channels_closed_total", "Channels closed.", func(s *Scrape) float64 { return float64(s.clients.ChannelsClosed) }},
		{"rabbitmq_queues_declared_total", "Declares of queues, new or not.", func(s *Scrape) float64 { return float64(s.totals.Churn.Declared) }},
		{"rabbitmq_queues_created_total", "Queues created.", func(s *Scrape) float64 { return float64(s.totals.Churn.Created) }},
		{"rabbitmq_queues_deleted_total", "Queues deleted.", func(s *Scrape) float64 { return float64(s.totals.Churn.Deleted) }},
	}...),
	ofNode.with("node_coarse_metrics", []column[Scrape]{
		{"rabbitmq_process_open_fds", "Descriptors used by clients and kept for the store.", func(s *Scrape) float64 { return float64(s.Descriptors) }},
		{"rabbitmq_process_resident_memory_bytes", "Memory in use, without mapped files.", func(*Scrape) float64 { return float64(MemoryUsed()) }},
		{"rabbitmq_disk_space_available_bytes", "Free space on the data directory's disk.", func(s *Scrape) float64 {
			if s.DiskFreeLimit == 0 { // there is no disk
				return absent
			}
			return float64(s.DiskFree)
		}},
	}...),
	ofNode.with("node_metrics", []column[Scrape]{
		{"rabbitmq_process_max_fds", "The limit on descriptors.", func(s *Scrape) float64 { return limit(int64(s.DescriptorLimit)) }},
		{"rabbitmq_resident_memory_limit_bytes", "The memory limit.", func(s *Scrape) float64 { return limit(s.MemoryLimit) }},
		{"rabbitmq_disk_space_available_limit_bytes", "Free space below which publishers are blocked.", func(s *Scrape) float64 { return limit(s.DiskFreeLimit) }},
		// Dashboards list the nodes by this name.
		{"rabbitmq_erlang_uptime_seconds", "Time since the node started.", func(s *Scrape) float64 { return s.Uptime.Seconds() }},
	}...),
	ofLogins.with("auth_attempt_metrics", []column[session.Attempts]{
		{"rabbitmq_auth_attempts_total", "Attempts to log in.", func(n *session.Attempts) float64 { return float64(n.Succeeded + n.Failed) }},
		{"rabbitmq_auth_attempts_succeeded_total", "Logins accepted.", func(n *session.Attempts) float64 { return float64(n.Succeeded) }},
		{"rabbitmq_auth_attempts_failed_total", "Logins refused.", func(n *session.Attempts) float64 { return float64(n.Failed) }},
	}...),
}

// takenBy returns RabbitMQ's counts of deliveries, which it has for both a queue and a channel.
func takenBy[T any](kind string, of func(*T) *session.Counters) (all []column[T]) {
	for i, name := range []string{
		1: "messages_delivered_ack_total", "messages_delivered_total", "get_ack_total", "get_total",
		"get_empty_total", "messages_redelivered_total", "messages_acked_total",
	} {
		if c := takenColumns[i]; name != "" {
			all = append(all, column[T]{"rabbitmq_" + kind + "_" + name, c.help, func(row *T) float64 { return c.value(of(row)) }})
		}
	}
	return all
}

// publishedBy returns its counts of publishes, which it has for both an exchange and a channel.
func publishedBy[T any](kind string, of func(*T) *session.Traffic) []column[T] {
	prefix := "rabbitmq_" + kind + "_messages_"
	return []column[T]{
		{prefix + "published_total", "Messages received from publishers.", func(row *T) float64 { return float64(of(row).Published) }},
		{prefix + "unroutable_returned_total", "Unroutable messages returned to their publishers.", func(row *T) float64 { return float64(of(row).Returned) }},
		{prefix + "unroutable_dropped_total", "Unroutable messages that were not mandatory.", func(row *T) float64 { return float64(of(row).Dropped) }},
	}
}

// totalled returns f with a row for the whole broker.
func (f family[T]) totalled(total func(*Scrape) *T) family[T] {
	f.total = total
	return f
}

// onlyListed returns f without sums.
func (f family[T]) onlyListed() family[T] {
	f.unsummed = true
	return f
}
