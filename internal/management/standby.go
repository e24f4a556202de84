package management

import (
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/settmq/settmq/internal/auth"
)

// StandbyConfig is what a Standby is made from. Config's Registry is nil.
type StandbyConfig struct {
	Config
	// Trouble returns why the node cannot serve clients, or nil.
	Trouble func() error
	// Alarms returns the reason of each of the node's own alarms, by source.
	Alarms func() map[string]string
	// Login checks a password against the node's copy of the users.
	Login       func(name, password string) (*auth.User, error)
	RemoteGuest bool
}

// Standby is the HTTP side of a cluster member that runs no broker. It answers
// what is about that node, which must work with no leader too.
type Standby struct {
	config StandbyConfig
	server Server // for its routing, and the checks that need no registry
}

// NewStandby returns a Standby. It starts no goroutine.
func NewStandby(config StandbyConfig) *Standby {
	s := &Standby{config: config, server: Server{config: config.Config}}
	add := func(path string, a access, handle func(*request) error) {
		s.server.routes = append(s.server.routes, route{http.MethodGet, strings.Split(path, "/"), a, handle})
	}
	const checks = "api/health/checks/"
	serves := func(r *request) error { return r.health("", nil) } // or Answer would have said so
	add(checks+"live", anybody, serves)
	add(checks+"is-in-service", manager, serves)
	add(checks+"ready-to-serve-clients", manager, serves)
	add(checks+"metadata-store/initialized", manager, serves)
	add(checks+"local-alarms", manager, s.checkAlarms)
	add(checks+"node-is-quorum-critical", manager, s.server.checkQuorum)
	add(checks+"port-listener/{port}", manager, s.server.checkPort)
	add(checks+"protocol-listener/{protocols}", manager, s.server.checkProtocols)
	add(checks+"certificate-expiration/{within}/{unit}", manager, s.server.checkCertificate)

	metrics := sync.OnceValue(func() http.Handler {
		registry := prometheus.NewRegistry()
		registry.MustRegister(standbyCollector{s}, collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
		return promhttp.HandlerFor(registry, promhttp.HandlerOpts{MaxRequestsInFlight: 4})
	})
	for _, path := range []string{"metrics", "metrics/per-object", "metrics/totals"} {
		add(path, monitor, func(r *request) error { return mounted(metrics())(r) })
	}
	add("api/nodes", monitor, s.listNodes)
	return s
}

// Answer reports whether it has answered. Any other request is the leader's.
func (s *Standby) Answer(w http.ResponseWriter, hr *http.Request) bool {
	if hr.Method != http.MethodGet && hr.Method != http.MethodHead {
		return false
	}
	r := &request{Request: hr, w: w}
	trouble := s.config.Trouble()
	var err error
	switch {
	case trouble != nil && strings.HasPrefix(hr.URL.Path, "/api/health/"):
		// This needs no login, since a new node has no users yet.
		r.route = &route{access: anybody, handle: func(r *request) error { return r.health(trouble.Error(), nil) }}
	case trouble != nil && len(s.config.Members()) == 0:
		return false // it has no users either, and the caller tells why
	case strings.HasPrefix(hr.URL.Path, "/api/nodes") && (trouble == nil || fromConsole(hr)):
		return false
	default:
		if r.route, err = s.server.find(w, hr); err != nil {
			return false
		}
	}
	control := http.NewResponseController(w)
	_ = control.SetWriteDeadline(time.Now().Add(writeTimeout)) // a closed socket needs none
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	if err = s.authorise(r); err == nil {
		err = r.route.handle(r)
	}
	if err != nil {
		failureOf(err).write(w)
	}
	return true
}

func (s *Standby) authorise(r *request) error {
	if r.route.access == anybody {
		return nil
	}
	name, password, given := r.BasicAuth()
	u, err := s.config.Login(name, password)
	if given && err == nil && (u.Name != auth.Guest || s.config.RemoteGuest || fromLoopback(r.Request)) {
		return r.route.access.check(u)
	}
	if given {
		s.config.Logger.Warn().Str("peer", r.RemoteAddr).Str("user", name[:min(len(name), 255)]).Err(err).Msg("HTTP login refused")
	}
	r.w.Header().Set("WWW-Authenticate", `Basic realm="RabbitMQ Management"`)
	return errBadLogin
}

func (s *Standby) checkAlarms(r *request) error {
	if len(s.config.Alarms()) > 0 {
		return r.health("There are alarms in effect on the node", nil)
	}
	return r.health("", nil)
}

func (s *Standby) listNodes(r *request) error {
	all := []object{}
	for _, m := range s.config.Members() {
		all = append(all, object{"name": m.Name, "type": "disc", "running": m.Running, "cluster": m})
	}
	writeJSON(r.w, http.StatusOK, all)
	return nil
}

// standbyCollector leaves out the broker's counts, so that a sum over the
// members has each queue once.
type standbyCollector struct{ *Standby }

func (standbyCollector) Describe(chan<- *prometheus.Desc) {}

func (c standbyCollector) Collect(out chan<- prometheus.Metric) {
	has, alarms := c.config.Resources(), c.config.Alarms()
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
	newFamily(out, "settmq_build_info", "The version of settmq.", "version").send(1, c.config.Version)
	c.config.collectMembers(out, c.config.Trouble() == nil)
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
