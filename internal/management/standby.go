package management

import (
	"net/http"
	"strings"
	"time"

	"github.com/settmq/settmq/internal/auth"
	"github.com/settmq/settmq/internal/management/metrics"
	"github.com/settmq/settmq/internal/session"
)

// StandbyConfig is what a Standby is made from. Config's Broker is nil.
type StandbyConfig struct {
	Config
	// Trouble returns why the node cannot serve clients, or nil.
	Trouble func() error
	// Alarms returns the reason of each of the node's own alarms, by source.
	Alarms func() map[string]string
	// Login checks a password against the node's copy of the users.
	Login         func(name, password string) (*auth.User, error)
	RemoteGuest   bool
	LoopbackUsers []string
}

// Standby is the HTTP side of a cluster member that runs no broker. It answers
// what is about that node, which must work with no leader too.
type Standby struct {
	config StandbyConfig
	server Server // for its routing, and the checks that need no broker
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
	add(checks+"metadata-store/initialized/with-data", manager, serves)
	add(checks+"below-node-connection-limit", manager, s.server.checkConnectionLimit)
	add(checks+"local-alarms", manager, s.checkAlarms)
	add(checks+"node-is-quorum-critical", manager, s.server.checkQuorum)
	add(checks+"port-listener/{port}", manager, s.server.checkPort)
	add(checks+"protocol-listener/{protocols}", manager, s.server.checkProtocols)
	add(checks+"certificate-expiration/{within}/{unit}", manager, s.server.checkCertificate)

	for _, path := range []string{"metrics", "metrics/per-object", "metrics/totals"} {
		add(path, monitor, s.getMetrics)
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
	setAPIHeaders(w)
	if err = s.authorise(r); err == nil {
		err = r.route.handle(r)
	}
	if err != nil {
		failureOf(err).write(w)
	}
	return true
}

func (s *Standby) authorise(r *request) error {
	if r.route.access == anybody || auth.OperatorOf(r.Context()) != nil {
		return nil
	}
	name, password, given := credentialsOf(r.Request)
	u, err := s.config.Backends.Login(s.config.Login, name, password, time.Now())
	if given && err == nil && session.CheckOrigin(u, peerOf(r.Request), s.config.RemoteGuest, s.config.LoopbackUsers) == nil {
		return r.route.access.check(u)
	}
	if given {
		s.config.logRefusedLogin(r, name, err)
	}
	r.askForLogin()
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
		all = append(all, memberObject(m))
	}
	return r.ok(all)
}

// getMetrics leaves out the broker's counts, so that a sum over the members has
// each queue once.
func (s *Standby) getMetrics(r *request) error {
	return r.expose(false, func(x *metrics.Writer) {
		x.Identity(s.config.ClusterName(), s.config.NodeName)
		x.Node(s.config.nodeMetrics(s.config.Alarms()))
		s.config.writeMemberMetrics(x, s.config.Trouble() == nil)
	})
}
