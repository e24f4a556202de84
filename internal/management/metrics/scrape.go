package metrics

import (
	"slices"
	"strconv"
	"time"

	"github.com/settmq/settmq/internal/definitions"
	"github.com/settmq/settmq/internal/session"
	"github.com/settmq/settmq/internal/shovel"
)

// The endpoints of the port for Prometheus, by the names that RabbitMQ gives them.
const (
	Aggregated = "aggregated"
	PerObject  = "per-object"
	Detailed   = "detailed"
)

// Scrape is one answer on the port for Prometheus, with RabbitMQ's names and labels.
type Scrape struct {
	Endpoint string
	// Families are those that a Detailed scrape has.
	Families []string
	// Rows is about how many objects there are of the largest kind that it lists.
	Rows int

	Node
	ClusterName, NodeName string
	Uptime                time.Duration
	Members               []Member // nil on a single node

	// The rest is zero on a member of a cluster that does not lead. Its counts are 0 then, so
	// that a sum over the members has everything once.

	Admin *session.Admin
	// VHosts are those whose queues and exchanges are listed.
	VHosts  []*session.VHost
	Logins  map[string]session.Attempts
	Commits *Commits
	Links   []shovel.Status
	// OldestAge and HeadTimestamp may read the disk, and are not for an Aggregated scrape.
	OldestAge     func(*session.Queue, *session.QueueStats) time.Duration
	HeadTimestamp func(q *session.Queue, stats *session.QueueStats, highPriority int) (seconds uint64, found bool)

	totals  session.Totals
	clients session.ClientCounts
	flows   []session.Flow
	labels  []labelValues
	values  []float64
}

// Write writes all of the scrape but the metrics of Go's runtime.
func (s *Scrape) Write(x *Writer) {
	s.flows = session.NoFlows()
	if s.Admin != nil && (s.Endpoint != Detailed || slices.Contains(s.Families, churnFamily)) {
		s.totals = s.Admin.Totals()
		_, s.clients = s.Admin.ClientCounts()
		s.flows = s.Admin.Flows()
	}
	if s.Endpoint != Aggregated {
		s.labels, s.values = make([]labelValues, 0, s.Rows), make([]float64, 0, s.Rows*maxColumns)
	}
	x.Identity(s.ClusterName, s.NodeName, "rabbitmq_endpoint", s.Endpoint)
	x.untyped(metric{"rabbitmq_build_info", "The version of RabbitMQ that the broker stands in for, and its own.", 1},
		"product_name", "settmq", "product_version", s.Version, "rabbitmq_version", definitions.RabbitMQVersion)
	if s.Endpoint == Detailed {
		s.writeDetailed(x)
		return
	}
	for _, f := range families {
		f.write(x, s)
	}
	queueInfo.write(x, s)
	s.writeFlows(x)
	s.writeNode(x)
}

// writeDetailed gives the metrics other names, so that they can be scraped beside their sums.
func (s *Scrape) writeDetailed(x *Writer) {
	asked := func(name string) bool { return slices.Contains(s.Families, name) }
	x.infix = "detailed_"
	for _, f := range families {
		if asked(f.named()) {
			f.write(x, s)
		}
	}
	if asked(consumerCount.name) && !asked(queueFamily) { // which has the same metric
		consumerCount.write(x, s)
	}
	if asked(consumerCount.name) || asked(queueFamily) || asked(coarseQueueFamily) {
		queueInfo.write(x, s)
	}
	x.infix = "cluster_"
	for _, f := range clusterFamilies {
		if asked(f.named()) {
			f.write(x, s)
		}
	}
	x.infix = ""
}

// Identity writes the metric that dashboards join all others with.
func (x *Writer) Identity(cluster, node string, more ...string) {
	x.untyped(metric{"rabbitmq_identity_info", "The names of the node and its cluster.", 1},
		append([]string{"rabbitmq_cluster", cluster, "rabbitmq_node", node}, more...)...)
}

// writeNode writes what belongs to no family.
func (s *Scrape) writeNode(x *Writer) {
	var unreachable float64
	for _, m := range s.Members {
		unreachable += oneIf(!m.Running)
	}
	x.untyped(metric{"rabbitmq_alarms_memory_used_watermark", "1 while the memory alarm is raised.", oneIf(s.Alarms["memory"] != "")})
	x.untyped(metric{"rabbitmq_alarms_free_disk_space_watermark", "1 while the disk alarm is raised.", oneIf(s.Alarms["disk"] != "")})
	x.untyped(metric{"rabbitmq_alarms_file_descriptor_limit", "1 while the descriptor alarm is raised.", oneIf(s.Alarms["descriptors"] != "")})
	x.all([]metric{
		{"rabbitmq_unreachable_cluster_peers_count", "Members of the cluster that this node does not hear from.", unreachable},
		{"settmq_disk_used_bytes", "Space that the data directory takes.", float64(s.DiskUsed)},
	})
	x.single(metric{"settmq_build_info", "The version of settmq.", 1}, "version", s.Version)
	x.all(clientMetrics(&s.clients, &s.totals))
	x.all(fateMetrics(&s.totals))
	if a := s.Admin; a != nil {
		x.single(damageMetric(a.Damaged()))
		x.budget(&Broker{Shares: a.Shares(), WaitingForRoom: int64(a.WaitingForRoom())})
		s.Commits.write(x)
		x.History(a.HistoryStats())
		if s.Endpoint == PerObject {
			x.HistorySizes(a.HistorySizes())
			x.Links(s.Links)
		}
		x.LinkTotals(s.Links)
		x.notices(a.Notices())
	}
}

func (x *Writer) notices(traces, events session.NoticeCounts) {
	x.all([]metric{
		{"settmq_traces_published_total", "Messages published to amq.rabbitmq.trace.", float64(traces.Published)},
		{"settmq_traces_dropped_total", "Traces left out for lack of room.", float64(traces.Dropped)},
		{"settmq_events_published_total", "Messages published to amq.rabbitmq.event.", float64(events.Published)},
		{"settmq_events_dropped_total", "Events left out for lack of room.", float64(events.Dropped)},
	})
}

var flowColumns = []column[session.Flow]{
	{"rabbitmq_global_messages_received_total", "Messages received from publishers.", func(f *session.Flow) float64 { return float64(f.Published()) }},
	{"rabbitmq_global_messages_received_confirm_total", "Those of them that asked for a confirm.", func(f *session.Flow) float64 { return float64(f.Confirmable) }},
	{"rabbitmq_global_messages_confirmed_total", "Messages confirmed to publishers.", func(f *session.Flow) float64 { return float64(f.Confirmed) }},
	{"rabbitmq_global_messages_routed_total", "Messages routed to queues, each copy counted.", func(f *session.Flow) float64 { return float64(f.Routed) }},
	{"rabbitmq_global_messages_unroutable_dropped_total", "Unroutable messages that were not mandatory.", func(f *session.Flow) float64 { return float64(f.Dropped) }},
	{"rabbitmq_global_messages_unroutable_returned_total", "Unroutable messages returned to their publishers.", func(f *session.Flow) float64 { return float64(f.Returned) }},
	{"rabbitmq_global_publishers", "Open channels that have published.", func(f *session.Flow) float64 { return float64(f.Publishers) }},
	{"rabbitmq_global_consumers", "Consumers subscribed.", func(f *session.Flow) float64 { return float64(f.Consumers) }},
}

// takenColumns are the counts of what is taken from queues, by the ends of their global names.
var takenColumns = []column[session.Counters]{
	{"delivered_total", "Messages delivered in any way.", func(n *session.Counters) float64 { return float64(n.Delivered + n.DeliveredNoAck + n.Got + n.GotNoAck) }},
	{"delivered_consume_manual_ack_total", "Deliveries to consumers that acknowledge.", func(n *session.Counters) float64 { return float64(n.Delivered) }},
	{"delivered_consume_auto_ack_total", "Deliveries to consumers that do not acknowledge.", func(n *session.Counters) float64 { return float64(n.DeliveredNoAck) }},
	{"delivered_get_manual_ack_total", "Gets that need an acknowledgement.", func(n *session.Counters) float64 { return float64(n.Got) }},
	{"delivered_get_auto_ack_total", "Gets that need no acknowledgement.", func(n *session.Counters) float64 { return float64(n.GotNoAck) }},
	{"get_empty_total", "Gets that found no message.", func(n *session.Counters) float64 { return float64(n.GotEmpty) }},
	{"redelivered_total", "Deliveries flagged as redelivered.", func(n *session.Counters) float64 { return float64(n.Redelivered) }},
	{"acknowledged_total", "Messages acknowledged by consumers.", func(n *session.Counters) float64 { return float64(n.Acked) }},
}

const globalPrefix = "rabbitmq_global_messages_"

func (s *Scrape) writeFlows(x *Writer) {
	for _, c := range flowColumns {
		x.family(c.name, c.help)
		for i := range s.flows {
			x.series(c.name, c.value(&s.flows[i]), "protocol", s.flows[i].Protocol)
		}
	}
	for _, c := range takenColumns {
		x.family(globalPrefix+c.name, c.help)
		for _, f := range s.flows {
			for i := range f.Taken {
				x.series(globalPrefix+c.name, c.value(&f.Taken[i]), "protocol", f.Protocol, "queue_type", session.TakenFrom(i))
			}
		}
	}
	const sizes = "rabbitmq_message_size_bytes"
	x.header(sizes, "The sizes of the bodies that publishers have sent.", "histogram")
	for _, f := range s.flows {
		var n uint64
		for class, count := range f.Sizes {
			bound := "+Inf"
			if bounds := session.SizeBounds(); class < len(bounds) {
				bound = strconv.Itoa(bounds[class])
			}
			n += count
			x.series(sizes+"_bucket", float64(n), "protocol", f.Protocol, "le", bound)
		}
		x.series(sizes+"_sum", float64(f.Bytes), "protocol", f.Protocol)
		x.series(sizes+"_count", float64(n), "protocol", f.Protocol)
	}
}
