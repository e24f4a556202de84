package management

import (
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/settmq/settmq/internal/definitions"
	"github.com/settmq/settmq/internal/queue"
)

// Commits records how long commits take.
type Commits struct{ seconds prometheus.Histogram }

// NewCommits returns an empty record.
func NewCommits() *Commits {
	return &Commits{prometheus.NewHistogram(prometheus.HistogramOpts{
		Name: "settmq_commit_duration_seconds", Help: "Time to write and sync one commit.",
		Buckets: prometheus.ExponentialBuckets(50e-6, 2, 18),
	})}
}

// Observe records one commit.
func (c *Commits) Observe(d time.Duration) { c.seconds.Observe(d.Seconds()) }

func (s *Server) metrics(perQueue bool) func(*request) error {
	return serveMetrics(func() []prometheus.Collector {
		return []prometheus.Collector{collector{s, perQueue}, s.config.Commits.seconds}
	})
}

// serveMetrics serves own's metrics and those of the Go runtime and the process.
// It sets them up at the first scrape, which most brokers in tests never get.
func serveMetrics(own func() []prometheus.Collector) func(*request) error {
	handler := sync.OnceValue(func() http.Handler {
		registry := prometheus.NewRegistry()
		registry.MustRegister(own()...)
		registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
		return promhttp.HandlerFor(registry, promhttp.HandlerOpts{MaxRequestsInFlight: 4})
	})
	return func(r *request) error { return mounted(handler())(r) }
}

// collector reads the broker's counts at each scrape.
type collector struct {
	*Server
	perQueue bool
}

// Describe sends nothing, which spares the registry a scrape at registration.
func (collector) Describe(chan<- *prometheus.Desc) {}

// family sends the series of one metric. Its name says whether it is a counter.
type family struct {
	out  chan<- prometheus.Metric
	desc *prometheus.Desc
	kind prometheus.ValueType
}

func newFamily(out chan<- prometheus.Metric, name, help string, labels ...string) family {
	f := family{out, prometheus.NewDesc(name, help, labels, nil), prometheus.GaugeValue}
	if strings.HasSuffix(name, "_total") {
		f.kind = prometheus.CounterValue
	}
	return f
}

func (f family) send(value float64, labels ...string) {
	for i := range labels {
		labels[i] = definitions.Text(labels[i])
	}
	f.out <- prometheus.MustNewConstMetric(f.desc, f.kind, value, labels...)
}

func (c collector) Collect(out chan<- prometheus.Metric) {
	t, has, alarms, connections := c.registry.Totals(), c.config.Resources(), c.registry.Alarms(), c.registry.Connections()
	for _, m := range []struct {
		name, help string
		value      float64
	}{
		{"rabbitmq_connections", "Connections open.", float64(len(connections))},
		{"rabbitmq_channels", "Channels open.", float64(countChannels(connections))},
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
		{"settmq_messages_dropped_total", "Messages that died in a queue with no dead-letter exchange.", float64(t.Dropped)},

		{"rabbitmq_alarms_memory_used_watermark", "1 while the memory alarm is raised.", oneIf(alarms["memory"] != "")},
		{"rabbitmq_resident_memory_limit_bytes", "The memory limit, or 0.", float64(has.MemoryLimit)},
		{"rabbitmq_process_open_fds", "Descriptors used by clients and kept for the store.", float64(has.Descriptors)},
		{"rabbitmq_process_max_fds", "The limit on descriptors, or 0.", float64(has.DescriptorLimit)},
		{"settmq_damaged_records_total", "Times that stored data was found damaged.", float64(c.registry.Damaged())},
		{"settmq_uptime_seconds", "Time since the broker started.", time.Since(c.started).Seconds()},
	} {
		newFamily(out, m.name, m.help).send(m.value)
	}
	newFamily(out, "rabbitmq_identity_info", "The names of the node and its cluster.", "rabbitmq_node", "rabbitmq_cluster").
		send(1, c.config.NodeName, c.registry.ClusterName())
	c.config.collectNode(out, has, alarms)
	c.config.collectMembers(out, true)

	if c.perQueue {
		c.collectQueues(out)
		return
	}
	for _, m := range queueMetrics {
		newFamily(out, m.name, m.help).send(m.value(&t.Stats))
	}
}

var queueMetrics = []struct {
	name, help string
	value      func(*queue.Stats) float64
}{
	{"rabbitmq_queue_messages", "Messages ready or unacknowledged.", func(s *queue.Stats) float64 { return float64(s.Ready + s.Unacked) }},
	{"rabbitmq_queue_messages_ready", "Messages waiting for a consumer.", func(s *queue.Stats) float64 { return float64(s.Ready) }},
	{"rabbitmq_queue_messages_unacked", "Messages delivered and not yet settled.", func(s *queue.Stats) float64 { return float64(s.Unacked) }},
	{"rabbitmq_queue_messages_bytes", "Body bytes ready or unacknowledged.", func(s *queue.Stats) float64 { return float64(s.ReadyBytes + s.UnackedBytes) }},
	{"rabbitmq_queue_messages_ready_bytes", "Body bytes waiting for a consumer.", func(s *queue.Stats) float64 { return float64(s.ReadyBytes) }},
	{"rabbitmq_queue_messages_unacked_bytes", "Body bytes delivered and not yet settled.", func(s *queue.Stats) float64 { return float64(s.UnackedBytes) }},
	{"rabbitmq_queue_consumers", "Consumers subscribed.", func(s *queue.Stats) float64 { return float64(s.Consumers) }},
	{"rabbitmq_queue_messages_published_total", "Messages put in the queue.", func(s *queue.Stats) float64 { return float64(s.Published) }},
	{"rabbitmq_queue_messages_acked_total", "Messages acknowledged by consumers.", func(s *queue.Stats) float64 { return float64(s.Acked) }},
}

func (c collector) collectQueues(out chan<- prometheus.Metric) {
	families := make([]family, len(queueMetrics))
	for i, m := range queueMetrics {
		families[i] = newFamily(out, m.name, m.help, "vhost", "queue")
	}
	age := newFamily(out, "settmq_queue_oldest_message_age_seconds", "How long the oldest ready message has waited, or 0.", "vhost", "queue")
	for _, v := range c.registry.VHosts() {
		for _, q := range v.Queues() {
			stats := q.Stats()
			for i, m := range queueMetrics {
				families[i].send(m.value(&stats), v.Name, q.Name)
			}
			age.send(c.samples.oldestAge(q, &stats, c.registry.Env.Clock.Now()).Seconds(), v.Name, q.Name)
		}
	}
}

// collectNode sends what a node has whether or not it runs a broker.
func (c *Config) collectNode(out chan<- prometheus.Metric, has Resources, alarms map[string]string) {
	for _, m := range []struct {
		name, help string
		value      float64
	}{
		{"rabbitmq_alarms_free_disk_space_watermark", "1 while the disk alarm is raised.", oneIf(alarms["disk"] != "")},
		{"rabbitmq_alarms_file_descriptor_limit", "1 while the descriptor alarm is raised.", oneIf(alarms["descriptors"] != "")},
		{"rabbitmq_process_resident_memory_bytes", "Memory in use, without mapped files.", float64(memoryUsed())},
		{"rabbitmq_disk_space_available_bytes", "Free space on the data directory's disk.", float64(has.DiskFree)},
		{"rabbitmq_disk_space_available_limit_bytes", "Free space below which publishers are blocked.", float64(has.DiskFreeLimit)},
		{"settmq_disk_used_bytes", "Space that the data directory takes.", float64(has.DiskUsed)},
	} {
		newFamily(out, m.name, m.help).send(m.value)
	}
	newFamily(out, "settmq_build_info", "The version of settmq.", "version").send(1, c.Version)
}

// collectMembers sends nothing on a single node.
func (c *Config) collectMembers(out chan<- prometheus.Metric, serving bool) {
	if c.Members == nil {
		return
	}
	newFamily(out, "settmq_cluster_serving", "1 while this node can serve clients.").send(oneIf(serving))
	running := newFamily(out, "settmq_cluster_member_running", "1 while this node hears from the member.", "member")
	leader := newFamily(out, "settmq_cluster_member_leader", "1 for the member that this node takes for the leader.", "member")
	voter := newFamily(out, "settmq_cluster_member_voter", "1 unless the member is still catching up.", "member")
	lag := newFamily(out, "settmq_cluster_member_lag_entries", "Committed entries of the log that the member lacks.", "member")
	for _, m := range c.Members() {
		running.send(oneIf(m.Running), m.Name)
		leader.send(oneIf(m.Role == "leader"), m.Name)
		voter.send(oneIf(m.Role != "learner"), m.Name)
		lag.send(float64(m.Lag), m.Name)
	}
}

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}
