package management

import (
	"slices"

	"github.com/settmq/settmq/internal/session"
)

// depths is the number of counts that depthCounts gives, and totalDepths that of the lengths in totalCounts.
const (
	depths      = 3
	totalDepths = depths + 1
)

// depthCounts leaves a stream's unacknowledged messages out of its messages, since they are among the ready ones.
func depthCounts(s *session.QueueStats) []count {
	return []count{
		{"messages", int64(s.Ready + s.Unacked + s.Scheduled + s.Moving)},
		{"messages_ready", int64(s.Ready)}, {"messages_unacknowledged", int64(s.Unacked + s.ReadersUnacked)},
	}
}

// queueCounts is the depths and then the message_stats of a queue.
func queueCounts(s *session.QueueStats) []count { return appendQueueCounts(make([]count, 0, 16), s) }

func appendQueueCounts(counts []count, s *session.QueueStats) []count {
	counts = append(counts, depthCounts(s)...)
	counts = append(counts, flowCounts(&s.Counters, s.Published)...)
	return append(counts, lossCounts(&s.Counters)...)
}

// totalCounts is the same for some vhosts, without the confirms, which connections count.
func totalCounts(t *session.Totals) []count {
	return slices.Concat(depthCounts(&t.Stats), []count{{"messages_in_streams", int64(t.InStreams)}},
		flowCounts(&t.Counters, t.Traffic.Published), lossCounts(&t.Counters), unroutableCounts(t.Traffic))
}

func exchangeCounts(x session.Exchange) []count {
	t := x.Traffic()
	counts := append([]count{
		{"publish_in", int64(t.Published)}, {"publish_out", int64(t.Published - t.Returned - t.Dropped - t.Duplicates)},
	}, unroutableCounts(t)...)
	if n, deduplicates := x.Duplicates(); deduplicates {
		counts = append(counts, count{"duplicate", int64(n)})
	}
	return counts
}

// flowCounts is message_stats, given what counts as published.
func flowCounts(n *session.Counters, published uint64) []count {
	return []count{
		{"publish", int64(published)},
		{"deliver_get", int64(n.Delivered + n.DeliveredNoAck + n.Got + n.GotNoAck)},
		{"deliver", int64(n.Delivered)}, {"deliver_no_ack", int64(n.DeliveredNoAck)},
		{"get", int64(n.Got)}, {"get_no_ack", int64(n.GotNoAck)}, {"get_empty", int64(n.GotEmpty)},
		{"redeliver", int64(n.Redelivered)}, {"ack", int64(n.Acked)},
	}
}

// lossCounts is what message_stats has beyond RabbitMQ's.
func lossCounts(n *session.Counters) []count {
	return []count{{"dead_letter", int64(n.DeadLettered)}, {"drop", int64(n.Dropped)}, {"duplicate", int64(n.Duplicates)}}
}

func unroutableCounts(t session.Traffic) []count {
	return []count{{"return_unroutable", int64(t.Returned)}, {"drop_unroutable", int64(t.Dropped + t.Lost)}}
}
