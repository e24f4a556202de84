package metrics

import (
	"iter"

	"github.com/settmq/settmq/internal/session"
)

// queueRow is a queue at one moment.
type queueRow struct {
	session.QueueStats
	scrape *Scrape
	queue  *session.Queue
	detail *session.QueueDetails // once it has been asked for
}

func (r *queueRow) details() *session.QueueDetails {
	if r.detail == nil {
		r.detail = new(r.queue.Details())
	}
	return r.detail
}

func (s *Scrape) queues(yield func(*session.Queue) bool) {
	for _, v := range s.VHosts {
		for _, q := range v.Queues() {
			if !yield(q) {
				return
			}
		}
	}
}

func queueRows(s *Scrape) iter.Seq2[labelValues, *queueRow] {
	return func(yield func(labelValues, *queueRow) bool) {
		var row queueRow
		for q := range s.queues {
			row = queueRow{QueueStats: q.Stats(), scrape: s, queue: q}
			if !yield(labelValues{q.VHost, q.Name}, &row) {
				return
			}
		}
	}
}

func allQueues(s *Scrape) *queueRow { return &queueRow{QueueStats: s.totals.Stats} }

const coarseQueueFamily, queueFamily = "queue_coarse_metrics", "queue_metrics"

var (
	ofQueues = family[queueRow]{labels: []string{"vhost", "queue"}, rows: queueRows}

	consumersColumn = column[queueRow]{"rabbitmq_queue_consumers", "Consumers subscribed.", func(r *queueRow) float64 { return float64(r.Consumers) }}
	consumerCount   = ofQueues.with("queue_consumer_count", consumersColumn)
)

func consumerCapacity(r *queueRow) float64 { return oneIf(r.Consumers > 0 && r.details().Receptive) }

func enqueued(r *queueRow) float64 { return float64(r.Published) }

var queueFamilies = []anyFamily{
	ofQueues.totalled(allQueues).with(coarseQueueFamily, []column[queueRow]{
		{"rabbitmq_queue_messages_ready", "Messages waiting for a consumer.", func(r *queueRow) float64 { return float64(r.Ready) }},
		{"rabbitmq_queue_messages_unacked", "Messages delivered and not yet settled.", func(r *queueRow) float64 { return float64(r.Unacked) }},
		{"rabbitmq_queue_messages", "Messages ready or unacknowledged.", func(r *queueRow) float64 { return float64(r.Ready + r.Unacked) }},
	}...),
	ofQueues.with(queueFamily, []column[queueRow]{
		consumersColumn,
		{"rabbitmq_queue_consumer_capacity", "1 while a consumer can take a message at once.", consumerCapacity},
		{"rabbitmq_queue_consumer_utilisation", "The same as the consumer capacity.", consumerCapacity},
		{"rabbitmq_queue_process_memory_bytes", "Memory that the queue holds.", func(r *queueRow) float64 { return float64(r.details().Resident) }},
		{"rabbitmq_queue_messages_ram", "Messages in memory.", func(r *queueRow) float64 { return float64(r.details().UnreadInMemory + r.details().TakenInMemory) }},
		{"rabbitmq_queue_messages_ram_bytes", "Body bytes in memory.", func(r *queueRow) float64 { return float64(r.details().InMemoryBytes) }},
		{"rabbitmq_queue_messages_ready_ram", "Ready messages in memory.", func(r *queueRow) float64 { return float64(r.details().UnreadInMemory) }},
		{"rabbitmq_queue_messages_unacked_ram", "Unacknowledged messages in memory.", func(r *queueRow) float64 { return float64(min(r.details().TakenInMemory, r.Unacked)) }},
		{"rabbitmq_queue_messages_persistent", "Messages that survive a restart.", func(r *queueRow) float64 { return float64(r.details().Durable) }},
		{"rabbitmq_queue_messages_persistent_bytes", "Body bytes that survive a restart.", func(r *queueRow) float64 { return float64(r.details().DurableBytes) }},
		{"rabbitmq_queue_messages_bytes", "Body bytes ready or unacknowledged.", func(r *queueRow) float64 { return float64(r.ReadyBytes + r.UnackedBytes) }},
		{"rabbitmq_queue_messages_ready_bytes", "Body bytes waiting for a consumer.", func(r *queueRow) float64 { return float64(r.ReadyBytes) }},
		{"rabbitmq_queue_messages_unacked_bytes", "Body bytes delivered and not yet settled.", func(r *queueRow) float64 { return float64(r.UnackedBytes) }},
		{"rabbitmq_queue_messages_paged_out", "Messages that are on disk only to save memory.", func(r *queueRow) float64 { return float64(r.details().Spilled) }},
		{"rabbitmq_queue_messages_paged_out_bytes", "Body bytes that are on disk only to save memory.", func(r *queueRow) float64 { return float64(r.details().SpilledBytes) }},
	}...),
	ofQueues.onlyListed().with(queueFamily, column[queueRow]{"rabbitmq_queue_head_message_timestamp", "The timestamp property of the next message.", func(r *queueRow) float64 {
		if r.Ready == 0 || r.queue.IsStream() {
			return absent
		}
		if seconds, found := r.scrape.HeadTimestamp(r.queue, &r.QueueStats, r.details().HighPriority); found {
			return float64(seconds)
		}
		return absent
	}}),
	ofQueues.totalled(allQueues).with("queue_delivery_metrics", takenBy("queue", func(r *queueRow) *session.Counters { return &r.Counters })...),
	ofQueues.totalled(allQueues).with("queue_exchange_metrics", column[queueRow]{"rabbitmq_queue_exchange_messages_published_total", "Messages put in the queue.", enqueued}),
	family[queueRow]{labels: []string{"queue_vhost", "queue"}, rows: queueRows, total: allQueues}.
		with("channel_queue_exchange_metrics", column[queueRow]{"rabbitmq_queue_messages_published_total", "Messages put in the queue.", enqueued}),

	ofQueues.with("settmq_queue_metrics", []column[queueRow]{
		{"settmq_queue_messages_retrying", "Messages that wait for their next attempt.", func(r *queueRow) float64 { return float64(r.Scheduled) }},
		{"settmq_queue_messages_waiting_for_key", "Ready messages that are known to be held behind another of their key.", func(r *queueRow) float64 { return float64(r.WaitingForKey) }},
		{"settmq_queue_held_keys", "Keys whose messages wait until a dead letter is replayed.", func(r *queueRow) float64 { return float64(r.HeldKeys) }},
		{"settmq_queue_messages_parked", "Dead letters that are held until they have a queue to go to.", func(r *queueRow) float64 { return float64(r.Parked) }},
		{"settmq_queue_messages_waiting_for_room", "Dead letters and returned messages that wait to be written elsewhere.", func(r *queueRow) float64 { return float64(r.Moving) }},
	}...),
	ofQueues.onlyListed().with("settmq_queue_metrics", column[queueRow]{"settmq_queue_oldest_message_age_seconds", "How long the oldest ready message has waited, or 0.",
		func(r *queueRow) float64 { return r.scrape.OldestAge(r.queue, &r.QueueStats).Seconds() }}),
	family[session.GroupStats]{labels: []string{"vhost", "queue", "group"}, rows: groupRows}.with("settmq_group_metrics", []column[session.GroupStats]{
		{"settmq_group_lag_messages", "Messages of the stream that the group has yet to acknowledge.", func(g *session.GroupStats) float64 { return float64(g.Lag) }},
		{"settmq_group_messages_unacked", "Messages delivered to the group and not yet settled.", func(g *session.GroupStats) float64 { return float64(g.Unacked) }},
		{"settmq_group_consumers", "Consumers in the group.", func(g *session.GroupStats) float64 { return float64(g.Consumers) }},
	}...),
}

var queueInfo = family[session.Queue]{
	labels: []string{"vhost", "queue", "queue_type", "membership"}, unsummed: true,
	rows: func(s *Scrape) iter.Seq2[labelValues, *session.Queue] {
		return func(yield func(labelValues, *session.Queue) bool) {
			s.queues(func(q *session.Queue) bool { return yield(labelValues{q.VHost, q.Name, q.TypeModule(), "leader"}, q) })
		}
	},
}.with("", column[session.Queue]{"rabbitmq_queue_info", "The type of the queue.", one[session.Queue]})

func one[T any](*T) float64 { return 1 }

func groupRows(s *Scrape) iter.Seq2[labelValues, *session.GroupStats] {
	return func(yield func(labelValues, *session.GroupStats) bool) {
		for q := range s.queues {
			if !q.IsStream() {
				continue
			}
			for _, g := range q.Groups() {
				if !yield(labelValues{q.VHost, q.Name, g.Name}, &g) {
					return
				}
			}
		}
	}
}
