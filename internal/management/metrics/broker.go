package metrics

import (
	"time"

	"github.com/settmq/settmq/internal/session"
)

// Queue is a queue at one moment. The format wants each metric's series
// together, so all queues are read before any is written.
type Queue struct {
	queue  *session.Queue
	values [len(queueMetrics)]float64
	age    time.Duration
}

// QueueOf returns the figures of a queue whose oldest ready message has the given age.
func QueueOf(q *session.Queue, stats *session.QueueStats, age time.Duration) Queue {
	figures := Queue{queue: q, age: age}
	for i, m := range queueMetrics {
		figures.values[i] = m.value(stats)
	}
	return figures
}

// Queues writes the metrics of each queue.
func (x *Writer) Queues(all []Queue) {
	for i, m := range queueMetrics {
		x.byQueue(m.name, m.help, all, func(f *Queue) float64 { return f.values[i] })
	}
	x.byQueue("settmq_queue_oldest_message_age_seconds", "How long the oldest ready message has waited, or 0.",
		all, func(f *Queue) float64 { return f.age.Seconds() })
}

// QueueTotals writes the same metrics for all queues together.
func (x *Writer) QueueTotals(sum *session.QueueStats) {
	for _, m := range queueMetrics {
		x.single(metric{m.name, m.help, m.value(sum)})
	}
}

func (x *Writer) byQueue(name, help string, all []Queue, value func(*Queue) float64) {
	if len(all) > 0 {
		x.family(name, help)
	}
	for i := 0; i < len(all) && x.err == nil; i++ {
		x.series(name, value(&all[i]), "queue", all[i].queue.Name, "vhost", all[i].queue.VHost)
	}
}

// Broker is a running broker at one moment.
type Broker struct {
	Node
	ClusterName, NodeName string
	Totals                session.Totals
	Clients               session.ClientCounts
	Damaged               int64
	Uptime                time.Duration
	Shares                []session.Share
	WaitingForRoom        int64
	Commits               *Commits
}

// Broker writes all but the metrics of queues and members.
func (x *Writer) Broker(b *Broker) {
	t := &b.Totals
	x.all(clientMetrics(&b.Clients, t))
	x.all(fateMetrics(t))
	for _, c := range takenColumns {
		x.single(metric{globalPrefix + c.name, c.help, c.value(&t.Counters)})
	}
	x.all([]metric{
		{"rabbitmq_global_messages_received_total", "Messages received from publishers.", float64(t.Traffic.Published)},
		{"rabbitmq_global_messages_routed_total", "Messages put in queues, each copy counted.", float64(t.Published)},
		{"rabbitmq_global_messages_unroutable_dropped_total", "Unroutable messages that were not mandatory.", float64(t.Traffic.Dropped)},
		{"rabbitmq_global_messages_unroutable_returned_total", "Unroutable messages returned to their publishers.", float64(t.Traffic.Returned)},

		{"rabbitmq_alarms_memory_used_watermark", "1 while the memory alarm is raised.", oneIf(b.Alarms["memory"] != "")},
		{"rabbitmq_resident_memory_limit_bytes", "The memory limit, or 0.", float64(b.MemoryLimit)},
		{"rabbitmq_process_open_fds", "Descriptors used by clients and kept for the store.", float64(b.Descriptors)},
		{"rabbitmq_process_max_fds", "The limit on descriptors, or 0.", float64(b.DescriptorLimit)},
		damageMetric(b.Damaged),
		{"settmq_uptime_seconds", "Time since the broker started.", b.Uptime.Seconds()},
	})
	x.single(metric{"rabbitmq_identity_info", "The names of the node and its cluster.", 1},
		"rabbitmq_cluster", b.ClusterName, "rabbitmq_node", b.NodeName)
	x.budget(b)
	b.Commits.write(x)
	x.Node(b.Node)
}

func clientMetrics(clients *session.ClientCounts, t *session.Totals) []metric {
	return []metric{
		{"rabbitmq_connections", "Connections open.", float64(clients.ConnectionsOpened - clients.ConnectionsClosed)},
		{"rabbitmq_channels", "Channels open.", float64(clients.ChannelsOpened - clients.ChannelsClosed)},
		{"rabbitmq_consumers", "Consumers subscribed.", float64(t.Consumers)},
		{"rabbitmq_queues", "Queues declared.", float64(t.Queues)},
	}
}

// fateMetrics count the messages that no consumer has taken from where they were sent.
func fateMetrics(t *session.Totals) []metric {
	return []metric{
		{"settmq_messages_dead_lettered_total", "Messages sent to a dead-letter exchange.", float64(t.DeadLettered)},
		{"settmq_messages_duplicate_total", "Messages dropped as duplicates.", float64(t.Duplicates)},
		{"settmq_messages_lost_total", "Dead letters and due delayed messages that reached no queue.", float64(t.Traffic.Lost)},
		{"settmq_messages_dropped_total", "Messages that died in a queue with no dead-letter exchange.", float64(t.Dropped)},
	}
}

func damageMetric(times int64) metric {
	return metric{"settmq_damaged_records_total", "Times that stored data was found damaged.", float64(times)}
}

func (x *Writer) budget(b *Broker) {
	byShare := func(name, help string, value func(session.Share) int64) {
		x.family(name, help)
		for _, u := range b.Shares {
			x.series(name, float64(value(u)), "share", u.Name)
		}
	}
	byShare("settmq_budget_used_bytes", "What is taken of a share of the broker's memory.", func(u session.Share) int64 { return u.Used })
	byShare("settmq_budget_limit_bytes", "The size of that share, or 0 for no limit.", func(u session.Share) int64 { return u.Limit })
	x.single(metric{"settmq_queues_waiting_for_room", "Queues and delayed exchanges whose work waits for room on the disk.", float64(b.WaitingForRoom)})
}

var queueMetrics = [...]struct {
	name, help string
	value      func(*session.QueueStats) float64
}{
	{"rabbitmq_queue_messages", "Messages ready or unacknowledged.", func(s *session.QueueStats) float64 { return float64(s.Ready + s.Unacked) }},
	{"rabbitmq_queue_messages_ready", "Messages waiting for a consumer.", func(s *session.QueueStats) float64 { return float64(s.Ready) }},
	{"rabbitmq_queue_messages_unacked", "Messages delivered and not yet settled.", func(s *session.QueueStats) float64 { return float64(s.Unacked) }},
	{"rabbitmq_queue_messages_bytes", "Body bytes ready or unacknowledged.", func(s *session.QueueStats) float64 { return float64(s.ReadyBytes + s.UnackedBytes) }},
	{"rabbitmq_queue_messages_ready_bytes", "Body bytes waiting for a consumer.", func(s *session.QueueStats) float64 { return float64(s.ReadyBytes) }},
	{"rabbitmq_queue_messages_unacked_bytes", "Body bytes delivered and not yet settled.", func(s *session.QueueStats) float64 { return float64(s.UnackedBytes) }},
	{"settmq_queue_messages_waiting_for_room", "Dead letters and returned messages that wait to be written elsewhere.", func(s *session.QueueStats) float64 { return float64(s.Moving) }},
	{"settmq_queue_held_keys", "Keys whose messages wait until a dead letter is replayed.", func(s *session.QueueStats) float64 { return float64(s.HeldKeys) }},
	{"rabbitmq_queue_consumers", "Consumers subscribed.", func(s *session.QueueStats) float64 { return float64(s.Consumers) }},
	{"rabbitmq_queue_messages_published_total", "Messages put in the queue.", func(s *session.QueueStats) float64 { return float64(s.Published) }},
	{"rabbitmq_queue_messages_acked_total", "Messages acknowledged by consumers.", func(s *session.QueueStats) float64 { return float64(s.Acked) }},
}

// Node is what a node has whether or not it runs a broker. A limit of 0 is none.
type Node struct {
	Version                           string
	Alarms                            map[string]string // by source
	MemoryLimit                       int64
	DiskUsed, DiskFree, DiskFreeLimit int64
	Descriptors, DescriptorLimit      int
}

// Node writes the metrics of a node.
func (x *Writer) Node(n Node) {
	x.all([]metric{
		{"rabbitmq_alarms_free_disk_space_watermark", "1 while the disk alarm is raised.", oneIf(n.Alarms["disk"] != "")},
		{"rabbitmq_alarms_file_descriptor_limit", "1 while the descriptor alarm is raised.", oneIf(n.Alarms["descriptors"] != "")},
		{"rabbitmq_process_resident_memory_bytes", "Memory in use, without mapped files.", float64(MemoryUsed())},
		{"rabbitmq_disk_space_available_bytes", "Free space on the data directory's disk.", float64(n.DiskFree)},
		{"rabbitmq_disk_space_available_limit_bytes", "Free space below which publishers are blocked.", float64(n.DiskFreeLimit)},
		{"settmq_disk_used_bytes", "Space that the data directory takes.", float64(n.DiskUsed)},
	})
	x.single(metric{"settmq_build_info", "The version of settmq.", 1}, "version", n.Version)
}

// Member is one node of a cluster, as this one sees it.
type Member struct {
	Name, Role string
	Running    bool
	Lag        uint64
}

// Members writes the metrics of a cluster.
func (x *Writer) Members(members []Member, serving bool) {
	x.single(metric{"settmq_cluster_serving", "1 while this node can serve clients.", oneIf(serving)})
	byMember := func(name, help string, value func(Member) float64) {
		x.family(name, help)
		for _, m := range members {
			x.series(name, value(m), "member", m.Name)
		}
	}
	byMember("settmq_cluster_member_running", "1 while this node hears from the member.", func(m Member) float64 { return oneIf(m.Running) })
	byMember("settmq_cluster_member_leader", "1 for the member that this node takes for the leader.", func(m Member) float64 { return oneIf(m.Role == "leader") })
	byMember("settmq_cluster_member_voter", "1 unless the member is still catching up.", func(m Member) float64 { return oneIf(m.Role != "learner") })
	byMember("settmq_cluster_member_lag_entries", "Committed entries of the log that the member lacks.", func(m Member) float64 { return float64(m.Lag) })
}

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}
