package management

import (
	"time"
	"unsafe"

	"github.com/settmq/settmq/internal/queue"
	"github.com/settmq/settmq/internal/vhost"
)

// compressFrom is the number of queues whose metrics are worth compressing.
const compressFrom = 100

func (s *Server) getTotalMetrics(r *request) error {
	return r.expose(false, func(x *exposition) {
		t := s.writeBrokerMetrics(x)
		for _, m := range queueMetrics {
			x.single(metric{m.name, m.help, m.value(&t.Stats)})
		}
	})
}

func (s *Server) getMetrics(r *request) error {
	vhosts := s.registry.VHosts()
	n := vhost.SizeOf(vhosts...).Queues
	compress, bytes := n >= compressFrom && acceptsGzip(r.Header), int64(n)*int64(unsafe.Sizeof(queueFigures{})+referenceBytes)
	if compress {
		bytes += gzipBytes
	}
	if err := r.reserve(bytes); err != nil {
		return err
	}
	all := s.figuresOf(queuesOf(vhosts))
	return r.expose(compress, func(x *exposition) {
		s.writeBrokerMetrics(x)
		for i, m := range queueMetrics {
			x.byQueue(m.name, m.help, all, func(f *queueFigures) float64 { return f.values[i] })
		}
		x.byQueue("settmq_queue_oldest_message_age_seconds", "How long the oldest ready message has waited, or 0.",
			all, func(f *queueFigures) float64 { return f.age.Seconds() })
	})
}

// queueFigures is a queue at one moment. The format wants each metric's series
// together, so all queues are read before any is written.
type queueFigures struct {
	queue  *queue.Queue
	values [len(queueMetrics)]float64
	age    time.Duration
}

func (s *Server) figuresOf(queues []*queue.Queue) []queueFigures {
	all := make([]queueFigures, len(queues))
	var stats queue.Stats
	for i, q := range queues {
		stats = q.Stats()
		all[i].queue, all[i].age = q, s.oldestAge(q, &stats)
		for k, m := range queueMetrics {
			all[i].values[k] = m.value(&stats)
		}
	}
	return all
}

func (x *exposition) byQueue(name, help string, all []queueFigures, value func(*queueFigures) float64) {
	if len(all) > 0 {
		x.family(name, help)
	}
	for i := 0; i < len(all) && x.more(); i++ {
		x.series(name, value(&all[i]), "queue", all[i].queue.Name, "vhost", all[i].queue.VHost)
	}
}

// writeBrokerMetrics writes all but the metrics of queues, and returns their sums.
func (s *Server) writeBrokerMetrics(x *exposition) vhost.Totals {
	t, has, alarms := s.brokerTotals(), s.config.Resources(), s.registry.Alarms()
	_, clients := s.registry.ClientCounts()
	x.all([]metric{
		{"rabbitmq_connections", "Connections open.", float64(clients.ConnectionsOpened - clients.ConnectionsClosed)},
		{"rabbitmq_channels", "Channels open.", float64(clients.ChannelsOpened - clients.ChannelsClosed)},
		{"rabbitmq_consumers", "Consumers subscribed.", float64(t.Consumers)},
		{"rabbitmq_queues", "Queues declared.", float64(t.Queues)},

		{"rabbitmq_global_messages_received_total", "Messages received from publishers.", float64(t.Traffic.Published)},
		{"rabbitmq_global_messages_routed_total", "Messages put in queues, each copy counted.", float64(t.Published)},
		{"rabbitmq_global_messages_unroutable_dropped_total", "Unroutable messages that were not mandatory.", float64(t.Traffic.Dropped)},
		{"rabbitmq_global_messages_unroutable_returned_total", "Unroutable messages returned to their publishers.", float64(t.Traffic.Returned)},
		{"rabbitmq_global_messages_delivered_total", "Messages delivered in any way.", float64(t.Delivered + t.DeliveredNoAck + t.Got + t.GotNoAck)},
		{"rabbitmq_global_messages_delivered_consume_manual_ack_total", "Deliveries to consumers that acknowledge.", float64(t.Delivered)},
		{"rabbitmq_global_messages_delivered_consume_auto_ack_total", "Deliveries to consumers that do not acknowledge.", float64(t.DeliveredNoAck)},
		{"rabbitmq_global_messages_delivered_get_manual_ack_total", "Gets that need an acknowledgement.", float64(t.Got)},
		{"rabbitmq_global_messages_delivered_get_auto_ack_total", "Gets that need no acknowledgement.", float64(t.GotNoAck)},
		{"rabbitmq_global_messages_get_empty_total", "Gets that found no message.", float64(t.GotEmpty)},
		{"rabbitmq_global_messages_redelivered_total", "Deliveries flagged as redelivered.", float64(t.Redelivered)},
		{"rabbitmq_global_messages_acknowledged_total", "Messages acknowledged by consumers.", float64(t.Acked)},
		{"settmq_messages_dead_lettered_total", "Messages sent to a dead-letter exchange.", float64(t.DeadLettered)},
		{"settmq_messages_duplicate_total", "Messages dropped as duplicates.", float64(t.Duplicates)},
		{"settmq_messages_lost_total", "Dead letters and due delayed messages that reached no queue.", float64(t.Traffic.Lost)},
		{"settmq_messages_dropped_total", "Messages that died in a queue with no dead-letter exchange.", float64(t.Dropped)},

		{"rabbitmq_alarms_memory_used_watermark", "1 while the memory alarm is raised.", oneIf(alarms["memory"] != "")},
		{"rabbitmq_resident_memory_limit_bytes", "The memory limit, or 0.", float64(has.MemoryLimit)},
		{"rabbitmq_process_open_fds", "Descriptors used by clients and kept for the store.", float64(has.Descriptors)},
		{"rabbitmq_process_max_fds", "The limit on descriptors, or 0.", float64(has.DescriptorLimit)},
		{"settmq_damaged_records_total", "Times that stored data was found damaged.", float64(s.registry.Damaged())},
		{"settmq_uptime_seconds", "Time since the broker started.", time.Since(s.started).Seconds()},
	})
	x.single(metric{"rabbitmq_identity_info", "The names of the node and its cluster.", 1},
		"rabbitmq_cluster", s.registry.ClusterName(), "rabbitmq_node", s.config.NodeName)
	s.writeBudgetMetrics(x)
	s.config.Commits.write(x)
	s.config.writeNodeMetrics(x, has, alarms)
	s.config.writeMemberMetrics(x, true)
	return t
}

var queueMetrics = [...]struct {
	name, help string
	value      func(*queue.Stats) float64
}{
	{"rabbitmq_queue_messages", "Messages ready or unacknowledged.", func(s *queue.Stats) float64 { return float64(s.Ready + s.Unacked) }},
	{"rabbitmq_queue_messages_ready", "Messages waiting for a consumer.", func(s *queue.Stats) float64 { return float64(s.Ready) }},
	{"rabbitmq_queue_messages_unacked", "Messages delivered and not yet settled.", func(s *queue.Stats) float64 { return float64(s.Unacked) }},
	{"rabbitmq_queue_messages_bytes", "Body bytes ready or unacknowledged.", func(s *queue.Stats) float64 { return float64(s.ReadyBytes + s.UnackedBytes) }},
	{"rabbitmq_queue_messages_ready_bytes", "Body bytes waiting for a consumer.", func(s *queue.Stats) float64 { return float64(s.ReadyBytes) }},
	{"rabbitmq_queue_messages_unacked_bytes", "Body bytes delivered and not yet settled.", func(s *queue.Stats) float64 { return float64(s.UnackedBytes) }},
	{"settmq_queue_messages_waiting_for_room", "Dead letters and returned messages that wait to be written elsewhere.", func(s *queue.Stats) float64 { return float64(s.Moving) }},
	{"rabbitmq_queue_consumers", "Consumers subscribed.", func(s *queue.Stats) float64 { return float64(s.Consumers) }},
	{"rabbitmq_queue_messages_published_total", "Messages put in the queue.", func(s *queue.Stats) float64 { return float64(s.Published) }},
	{"rabbitmq_queue_messages_acked_total", "Messages acknowledged by consumers.", func(s *queue.Stats) float64 { return float64(s.Acked) }},
}

// writeNodeMetrics writes what a node has whether or not it runs a broker.
func (c *Config) writeNodeMetrics(x *exposition, has Resources, alarms map[string]string) {
	x.all([]metric{
		{"rabbitmq_alarms_free_disk_space_watermark", "1 while the disk alarm is raised.", oneIf(alarms["disk"] != "")},
		{"rabbitmq_alarms_file_descriptor_limit", "1 while the descriptor alarm is raised.", oneIf(alarms["descriptors"] != "")},
		{"rabbitmq_process_resident_memory_bytes", "Memory in use, without mapped files.", float64(memoryUsed())},
		{"rabbitmq_disk_space_available_bytes", "Free space on the data directory's disk.", float64(has.DiskFree)},
		{"rabbitmq_disk_space_available_limit_bytes", "Free space below which publishers are blocked.", float64(has.DiskFreeLimit)},
		{"settmq_disk_used_bytes", "Space that the data directory takes.", float64(has.DiskUsed)},
	})
	x.single(metric{"settmq_build_info", "The version of settmq.", 1}, "version", c.Version)
}

// writeMemberMetrics writes nothing on a single node.
func (c *Config) writeMemberMetrics(x *exposition, serving bool) {
	if c.Members == nil {
		return
	}
	x.single(metric{"settmq_cluster_serving", "1 while this node can serve clients.", oneIf(serving)})
	members := c.Members()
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
