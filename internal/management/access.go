package management

import (
	"errors"
	"net/http"
	"net/netip"

	"github.com/settmq/settmq/internal/auth"
	"github.com/settmq/settmq/internal/listener"
	"github.com/settmq/settmq/internal/session"
)

// access is who may use a route.
type access uint8

const (
	administrator access = iota
	// policymaker and manager also need permissions in the path's vhost, unless
	// they are administrators.
	policymaker
	monitor
	// observer is manager for what changes nothing and shows no message, which
	// monitoring may do in every vhost.
	observer
	manager
	anybody
)

func isAdministrator(u *auth.User) bool { return u.HasTag("administrator") }

func isMonitor(u *auth.User) bool { return u.HasTag("administrator", "monitoring") }

func (a access) check(u *auth.User) error {
	switch {
	case !u.HasTag("administrator", "monitoring", "policymaker", "management"):
		return refused("Not management user")
	case a == administrator && !isAdministrator(u):
		return refused("Not administrator user")
	case a == policymaker && !u.HasTag("administrator", "policymaker"):
		return refused("Not policymaker user")
	case a == monitor && !isMonitor(u):
		return refused("Not monitor user")
	}
	return nil
}

// sees reports whether the request's route is open to its user in a vhost.
func (r *request) sees(vhost string) bool {
	return isAdministrator(r.user) || (r.route.access == observer && isMonitor(r.user)) || r.user.CheckVHost(vhost) == nil
}

// creator returns the user who gets every right in the vhosts that the request makes, or "".
func (r *request) creator() string {
	if !r.user.IsStored() {
		return ""
	}
	return r.user.Name
}

// vhosts returns the vhosts that a list covers.
func (r *request) vhosts() (visible []*session.VHost) {
	if r.vhost != nil {
		return []*session.VHost{r.vhost}
	}
	for _, v := range r.admin.VHosts() {
		if r.sees(v.Name) {
			visible = append(visible, v)
		}
	}
	return visible
}

func (s *Server) authorise(r *request) (err error) {
	// A browser sends remembered Basic credentials along with another site's form.
	if s.origins.Check(r.Request) != nil {
		return &failure{http.StatusForbidden, "forbidden", "a request from another site's page is refused"}
	}
	if r.route.access == anybody {
		return nil
	}
	if r.user, err = s.authenticate(r); err != nil {
		if !fromConsole(r.Request) { // or the browser would open its own dialog
			r.askForLogin()
		}
		return err
	}
	r.admin = s.admin.As(r.user.Name)
	if err := r.route.access.check(r.user); err != nil || !r.has("vhost") {
		return err
	}
	name := r.PathValue("vhost")
	if !r.sees(name) {
		return refused("User not authorised to access virtual host")
	}
	r.vhost = s.admin.VHost(name)
	switch {
	case r.vhost != nil:
		return nil
	case r.Method == http.MethodPut || r.Method == http.MethodPost:
		return missing("vhost_not_found")
	}
	return errNotFound
}

var errBadLogin = &failure{http.StatusUnauthorized, "not_authorized", "Not_Authorized"}

func (s *Server) authenticate(r *request) (*auth.User, error) {
	if operator := auth.OperatorOf(r.Context()); operator != nil {
		return operator, nil
	}
	if name, password, ok := credentialsOf(r.Request); ok {
		return s.checkPassword(r, name, password)
	}
	if !fromConsole(r.Request) {
		return nil, &failure{status: http.StatusUnauthorized}
	}
	u := s.consoleUser(r)
	if u == nil || s.config.Broker.CheckOrigin(u, peerOf(r.Request)) != nil {
		return nil, errBadLogin
	}
	return u, nil
}

func (s *Server) checkPassword(r *request, name, password string) (*auth.User, error) {
	u, err := s.logIn(session.Credentials{Protocol: "http", Peer: peerOf(r.Request), User: name, Password: password})
	if err == nil {
		return u, nil
	}
	s.config.logRefusedLogin(r, name, err)
	if errors.Is(err, session.ErrRemoteGuest) || errors.Is(err, session.ErrLoopbackUser) {
		return nil, refused("User can only log in via localhost")
	}
	return nil, errBadLogin
}

func (c *Config) logRefusedLogin(r *request, name string, err error) {
	c.Logger.Warn().Str("peer", r.RemoteAddr).Str("user", name[:min(len(name), 255)]).Err(err).Msg("HTTP login refused")
}

func (r *request) askForLogin() {
	r.w.Header().Set("WWW-Authenticate", `Basic realm="RabbitMQ Management"`)
}

// peerOf returns the zero address, which is not loopback, if the client has none, or is
// behind a proxy on this machine.
func peerOf(r *http.Request) netip.Addr {
	peer, _ := netip.ParseAddrPort(r.RemoteAddr)
	if peer.Addr().IsLoopback() && listener.ForwardedFromAfar(r.Header) {
		return netip.Addr{}
	}
	return peer.Addr()
}
