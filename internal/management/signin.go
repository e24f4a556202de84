package management

import (
	"net/http"
	"net/url"
	"strings"

	"github.com/settmq/settmq/internal/auth"
	"github.com/settmq/settmq/internal/definitions"
	"github.com/settmq/settmq/internal/session"
)

// callbackPath is RabbitMQ's, so that a client which is registered for its console serves here too.
const callbackPath = "js/oidc-oauth/login-callback.html"

// Tokens is the part of Config that is about OAuth 2.
type Tokens struct {
	// SignIns are the console's buttons.
	SignIns []auth.SignIn
	// Backends are those of HTTP, which may refuse passwords that the other protocols take.
	Backends auth.Backends
}

// credentialsOf returns what the Authorization header has. A bearer token comes with no name.
func credentialsOf(r *http.Request) (name, password string, given bool) {
	if scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		return "", strings.TrimSpace(token), true
	}
	return r.BasicAuth()
}

// logIn is Broker.Login under the backends of HTTP.
func (s *Server) logIn(c session.Credentials) (*auth.User, error) {
	tokensOnly := s.config.Backends.TokensOnly
	if tokensOnly && !auth.LooksLikeToken(c.Password) {
		s.config.Broker.Logins.Count(c.Protocol, auth.ErrTokensOnly)
		return nil, auth.ErrTokensOnly
	}
	_, u, err := s.config.Broker.Login(c)
	if err == nil && tokensOnly && u.Token == nil {
		return nil, auth.ErrTokensOnly
	}
	return u, err
}

func (s *Server) getLoginMethods(r *request) error {
	methods := object{"oauth_enabled": len(s.config.SignIns) > 0}
	if len(s.config.SignIns) > 0 {
		servers := object{}
		for _, in := range s.config.SignIns {
			servers[in.Audience()] = object{"id": in.Audience(), "label": in.Label()}
		}
		methods["oauth_resource_servers"], methods["oauth_disable_basic_auth"] = servers, s.config.Backends.TokensOnly
	}
	return r.ok(methods)
}

// readSignIn reads which sign-in the console means, and where that is to end. Only the browser
// knows the console's address behind a proxy, and the issuer holds it to those registered.
func (s *Server) readSignIn(r *request, more func(*definitions.Object)) (in auth.SignIn, console string, err error) {
	var audience string
	err = r.readUpTo(16<<10, func(o *definitions.Object) {
		audience, console = o.Text("audience"), o.Text("console")
		more(o)
	})
	if err != nil {
		return nil, "", err
	}
	if u, err := url.Parse(console); err != nil || (u.Scheme != "http" && u.Scheme != "https") || u.RawQuery+u.Fragment != "" || !strings.HasSuffix(console, "/") {
		return nil, "", badRequest("console must be the console's URL, with a slash at its end")
	}
	for _, in := range s.config.SignIns {
		if in.Audience() == audience {
			return in, console, nil
		}
	}
	return nil, "", missing("there is no such sign-in")
}

func (s *Server) beginSignIn(r *request) error {
	in, console, err := s.readSignIn(r, func(*definitions.Object) {})
	if err != nil {
		return err
	}
	a, err := in.Begin(r.Context(), console+callbackPath)
	if err != nil {
		s.config.logRefusedLogin(r, "", err)
		return unavailable("The broker cannot reach the issuer. Its log says why.")
	}
	return r.ok(object{"url": a.URL, "state": a.State, "verifier": a.Verifier})
}

func (s *Server) finishSignIn(r *request) error {
	var c auth.Callback
	in, console, err := s.readSignIn(r, func(o *definitions.Object) {
		c.Code, c.Verifier, c.Issuer = o.Text("code"), o.Text("verifier"), o.Text("iss")
	})
	if err != nil {
		return err
	}
	c.Redirect = console + callbackPath
	grant, err := in.Finish(r.Context(), c)
	if err == nil {
		r.user, err = grant.User(s.config.Broker.Now())
	}
	if err == nil {
		err = s.config.Broker.CheckOrigin(r.user, peerOf(r.Request))
	}
	s.config.Broker.Logins.Count("http", err)
	if err != nil {
		s.config.logRefusedLogin(r, "", err)
		return refused("The sign-in was refused. The broker's log says why.")
	}
	return s.enter(r, login{grant: grant, console: console})
}
