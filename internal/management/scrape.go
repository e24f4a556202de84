package management

import (
	"compress/gzip"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"
	"unsafe"

	"github.com/settmq/settmq/internal/management/metrics"
	"github.com/settmq/settmq/internal/session"
)

// compressFrom is the number of queues whose metrics are worth compressing.
const compressFrom = 100

// gzipBytes is about what a gzip writer takes.
const gzipBytes = 1200 << 10

func (s *Server) getTotalMetrics(r *request) error {
	return r.expose(false, func(x *metrics.Writer) {
		totals := s.writeBrokerMetrics(x)
		x.QueueTotals(&totals.Stats)
	})
}

func (s *Server) getMetrics(r *request) error {
	vhosts := s.admin.VHosts()
	n := session.SizeOf(vhosts...).Queues
	compress, bytes := n >= compressFrom && acceptsGzip(r.Header), int64(n)*int64(unsafe.Sizeof(metrics.Queue{})+referenceBytes)
	if compress {
		bytes += gzipBytes
	}
	if err := r.reserve(bytes); err != nil {
		return err
	}
	queues := queuesOf(vhosts)
	all := make([]metrics.Queue, len(queues))
	var stats session.QueueStats
	for i, q := range queues {
		stats = q.Stats()
		all[i] = metrics.QueueOf(q, &stats, s.oldestAge(q, &stats))
	}
	return r.expose(compress, func(x *metrics.Writer) {
		s.writeBrokerMetrics(x)
		x.Queues(all)
		x.Links(s.config.Links.Statuses())
		x.HistorySizes(s.admin.HistorySizes())
	})
}

// writeBrokerMetrics writes all but the metrics of queues, and returns their sums.
func (s *Server) writeBrokerMetrics(x *metrics.Writer) session.Totals {
	totals, node := s.brokerTotals(), s.config.nodeMetrics(s.admin.Alarms())
	_, clients := s.admin.ClientCounts()
	x.Broker(&metrics.Broker{
		Node: node, Totals: totals, Clients: clients, Damaged: s.admin.Damaged(), Uptime: time.Since(s.started),
		ClusterName: s.clusterName(), NodeName: s.config.NodeName,
		Shares: s.admin.Shares(), WaitingForRoom: int64(s.admin.WaitingForRoom()), Commits: s.config.Commits,
	})
	x.Connections(s.admin.Connections())
	x.Holds(s.admin.Holds())
	x.LinkTotals(s.config.Links.Statuses())
	x.History(s.admin.HistoryStats())
	s.config.writeMemberMetrics(x, true)
	return totals
}

func (c *Config) nodeMetrics(alarms map[string]string) metrics.Node {
	has := c.Resources()
	return metrics.Node{
		Version: c.Version, Alarms: alarms, MemoryLimit: has.MemoryLimit,
		DiskUsed: has.DiskUsed, DiskFree: has.DiskFree, DiskFreeLimit: has.DiskFreeLimit,
		Descriptors: has.Descriptors, DescriptorLimit: has.DescriptorLimit,
	}
}

// writeMemberMetrics writes nothing on a single node.
func (c *Config) writeMemberMetrics(x *metrics.Writer, serving bool) {
	if c.Members != nil {
		x.Members(c.memberMetrics(), serving)
	}
}

func (c *Config) memberMetrics() (members []metrics.Member) {
	if c.Members == nil {
		return nil
	}
	for _, m := range c.Members() {
		members = append(members, metrics.Member{Name: m.Name, Role: m.Role, Running: m.Running, Lag: m.Lag})
	}
	return members
}

// expose answers with the metrics that write gives, and those of Go's runtime.
func (r *request) expose(compress bool, write func(*metrics.Writer)) error {
	return r.exposeOnly(compress, func(x *metrics.Writer) {
		write(x)
		x.Runtime()
	})
}

func (r *request) exposeOnly(compress bool, write func(*metrics.Writer)) error {
	r.w.Header().Set("Content-Type", metrics.ContentType)
	var to io.Writer = r.w
	var zipped *gzip.Writer
	if compress {
		r.w.Header().Set("Content-Encoding", "gzip")
		zipped, _ = gzip.NewWriterLevel(r.w, gzip.BestSpeed) // the level is valid
		to = zipped
	}
	x := metrics.NewWriter(to)
	write(x)
	if x.Flush() != nil {
		panic(http.ErrAbortHandler) // or the answer would end like a whole one
	}
	if zipped != nil {
		_ = zipped.Close() // without its trailer nobody takes the answer for whole
	}
	return nil
}

func acceptsGzip(h http.Header) bool {
	for coding := range strings.SplitSeq(strings.Join(h.Values("Accept-Encoding"), ","), ",") {
		name, quality, _ := strings.Cut(strings.ReplaceAll(coding, " ", ""), ";q=")
		if q, err := strconv.ParseFloat(quality, 64); strings.EqualFold(name, "gzip") {
			return err != nil || q > 0
		}
	}
	return false
}
