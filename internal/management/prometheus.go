package management

import (
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/settmq/settmq/internal/management/metrics"
	"github.com/settmq/settmq/internal/session"
)

// ServePrometheus serves the port for Prometheus, which has no login.
func (s *Server) ServePrometheus(w http.ResponseWriter, hr *http.Request) {
	s.serve(w, hr, func(c *client, hr *http.Request) {
		r := &request{Request: hr, w: c, client: c, server: s, admin: s.admin}
		defer r.close()
		scrape, err := s.config.newScrape(r, s.admin.Alarms(), s.clusterName())
		if err == nil {
			err = s.serveScrape(r, scrape)
		}
		if err != nil {
			failureOf(err).write(c)
		}
	})
}

// ServePrometheus is that of Server, for a node that runs no broker.
func (s *Standby) ServePrometheus(w http.ResponseWriter, hr *http.Request) {
	_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(writeTimeout)) // a closed socket needs none
	r := &request{Request: hr, w: w}
	scrape, err := s.config.newScrape(r, s.config.Alarms(), s.config.ClusterName())
	if err == nil {
		err = s.config.writeScrape(r, scrape, false, s.config.Trouble() == nil)
	}
	if err != nil {
		failureOf(err).write(w)
	}
}

// clusterName is the same on all members of a cluster.
func (s *Server) clusterName() string {
	if s.config.ClusterName != nil {
		return s.config.ClusterName()
	}
	return s.admin.ClusterName()
}

// newScrape returns what a request asks for, with what any node has.
func (c *Config) newScrape(r *request, alarms map[string]string, clusterName string) (*metrics.Scrape, error) {
	setAPIHeaders(r.w)
	var endpoint string
	switch path := strings.TrimSuffix(r.URL.Path, "/"); {
	case path == "/metrics" && !c.PerObjectMetrics:
		endpoint = metrics.Aggregated
	case path == "/metrics", path == "/metrics/per-object":
		endpoint = metrics.PerObject
	case path == "/metrics/detailed":
		endpoint = metrics.Detailed
	default:
		return nil, missing("this port has only /metrics, /metrics/per-object and /metrics/detailed")
	}
	if r.Method != http.MethodGet && r.Method != http.MethodHead {
		r.w.Header().Set("Allow", http.MethodGet)
		return nil, &failure{http.StatusMethodNotAllowed, "method_not_allowed", "the path does not take " + r.Method}
	}
	return &metrics.Scrape{
		Endpoint: endpoint, Families: r.URL.Query()["family"], Node: c.nodeMetrics(alarms), Members: c.memberMetrics(),
		ClusterName: clusterName, NodeName: c.NodeName, Uptime: time.Since(c.Started),
	}, nil
}

func (s *Server) serveScrape(r *request, scrape *metrics.Scrape) error {
	scrape.Admin, scrape.VHosts, scrape.Commits = s.admin, s.admin.VHosts(), s.config.Commits
	scrape.Links = s.config.Links.Statuses()
	scrape.Logins, scrape.OldestAge = s.config.Broker.Logins.Read(), s.oldestAge
	scrape.HeadTimestamp = func(q *session.Queue, stats *session.QueueStats, highPriority int) (seconds uint64, found bool) {
		seconds, found = s.headTimestamp(q, stats, highPriority).(uint64)
		return seconds, found
	}
	if only := r.URL.Query()["vhost"]; len(only) > 0 && scrape.Endpoint == metrics.Detailed {
		slices.Sort(only)
		scrape.VHosts = slices.DeleteFunc(scrape.VHosts, func(v *session.VHost) bool {
			_, asked := slices.BinarySearch(only, v.Name)
			return !asked
		})
	}

	size := session.SizeOf(scrape.VHosts...)
	_, clients := s.admin.ClientCounts()
	rows := max(size.Queues, size.Exchanges, s.admin.MostGroups(),
		int(clients.ConnectionsOpened-clients.ConnectionsClosed), int(clients.ChannelsOpened-clients.ChannelsClosed))
	bytes, compress := int64(rows)*itemBytes, false
	if scrape.Endpoint != metrics.Aggregated {
		scrape.Rows, compress = rows, rows >= compressFrom && acceptsGzip(r.Header)
		bytes += int64(rows)*metrics.RowBytes + int64(size.Bindings)*referenceBytes
	}
	if compress {
		bytes += gzipBytes
	}
	if err := r.reserve(bytes); err != nil {
		return err
	}
	return s.config.writeScrape(r, scrape, compress, true)
}

func (c *Config) writeScrape(r *request, scrape *metrics.Scrape, compress, serving bool) error {
	return r.exposeOnly(compress, func(x *metrics.Writer) {
		scrape.Write(x)
		if scrape.Endpoint != metrics.Detailed {
			c.writeMemberMetrics(x, serving)
			x.Runtime()
		}
	})
}
