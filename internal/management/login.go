package management

import (
	"bytes"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/settmq/settmq/internal/auth"
	"github.com/settmq/settmq/internal/definitions"
	"github.com/settmq/settmq/internal/session"
)

const (
	loginLifetime = 8 * time.Hour
	// loginsPerUser bounds the table; past it a user's oldest login ends.
	loginsPerUser = 64
)

// fromConsole reports whether the request has the header that no form and no
// other site's script can send, without which the cookie is ignored.
func fromConsole(r *http.Request) bool { return r.Header.Get("X-Settmq-Console") == "1" }

// cookieName has the port in it, since a host's ports share their cookies.
func cookieName(r *http.Request) string {
	_, port, _ := net.SplitHostPort(r.Host)
	return "settmq_session" + port
}

// token is the hash of a cookie, so that looking one up tells nothing by its timing.
type token [sha256.Size]byte

func tokenOf(r *http.Request) token {
	cookie, err := r.Cookie(cookieName(r))
	if err != nil {
		return token{}
	}
	return sha256.Sum256([]byte(cookie.Value))
}

type login struct {
	user     string
	password []byte // its hash: a new password ends the login
	expires  time.Time

	// One of these stands in for the stored user: a token that was typed as the password, or
	// a sign-in at an issuer.
	token *auth.User
	grant auth.Grant
	// console is where the issuer sends the browser after signing it out.
	console string
}

var errLoginEnded = errors.New("the login has ended")

// current returns the user as it is now. now is the broker's time, by which tokens expire.
func (l login) current(users session.Users, now time.Time) (*auth.User, error) {
	switch {
	case !time.Now().Before(l.expires):
	case l.grant != nil:
		return l.grant.User(now)
	case l.token != nil:
		if !l.token.Token.Expired(now) {
			return l.token, nil
		}
	default:
		if u := users.Get(l.user); u != nil && bytes.Equal(u.Password.Hash, l.password) {
			return u, nil
		}
	}
	return nil, errLoginEnded
}

// logins is the console's sessions. A single node has them in memory only.
type logins struct {
	store session.KeptLogins

	mu      sync.Mutex
	byToken map[token]login
}

func (ls *logins) add(added login) (cookie string) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	now, own := time.Now(), 0
	var oldest token
	for t, l := range ls.byToken {
		if now.After(l.expires) {
			ls.forget(t)
		} else if l.user == added.user {
			own++
			if own == 1 || l.expires.Before(ls.byToken[oldest].expires) {
				oldest = t
			}
		}
	}
	if own >= loginsPerUser {
		ls.forget(oldest)
	}
	cookie = rand.Text()
	added.expires = now.Add(loginLifetime)
	ls.put(sha256.Sum256([]byte(cookie)), added)
	return cookie
}

// get returns a login that has ended if there is none.
func (ls *logins) get(t token) login {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	return ls.byToken[t]
}

// consoleUser returns the user of the request's cookie, or nil if the login has ended.
func (s *Server) consoleUser(r *request) *auth.User {
	t := tokenOf(r.Request)
	l := s.logins.get(t)
	u, err := l.current(s.admin.Users, s.config.Broker.Now())
	if err != nil && !errors.Is(err, errLoginEnded) {
		s.config.logRefusedLogin(r, l.user, err)
		s.logins.remove(t)
	}
	return u
}

func (ls *logins) remove(t token) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	ls.forget(t)
}

func (r *request) setCookie(value string, maxAge int) {
	http.SetCookie(r.w, &http.Cookie{
		Name: cookieName(r.Request), Value: value, Path: "/", MaxAge: maxAge,
		HttpOnly: true, SameSite: http.SameSiteStrictMode, Secure: r.TLS != nil,
	})
}

func (s *Server) login(r *request) error {
	var name, password string
	err := r.readUpTo(16<<10, func(o *definitions.Object) { name, password = o.Text("username"), o.Text("password") })
	if err == nil {
		r.user, err = s.checkPassword(r, name, password)
	}
	if err != nil {
		return err
	}
	if r.user.Token != nil {
		return s.enter(r, login{token: r.user})
	}
	return s.enter(r, login{password: r.user.Password.Hash})
}

// enter gives the request's user a cookie.
func (s *Server) enter(r *request, l login) error {
	if err := manager.check(r.user); err != nil {
		return err
	}
	l.user = r.user.Name
	s.logins.remove(tokenOf(r.Request))
	cookie := s.logins.add(l)
	if err := s.logins.store.SyncLogins(); err != nil {
		return err
	}
	r.setCookie(cookie, int(loginLifetime.Seconds()))
	return s.whoami(r)
}

func (s *Server) logout(r *request) error {
	l := s.logins.get(tokenOf(r.Request))
	s.logins.remove(tokenOf(r.Request))
	r.setCookie("", -1)
	if l.user != "" {
		if err := s.logins.store.SyncLogins(); err != nil {
			return err
		}
	}
	if l.grant != nil {
		if url := l.grant.EndURL(l.console); url != "" {
			return r.ok(object{"url": url})
		}
	}
	return r.done(nil)
}

func (s *Server) whoami(r *request) error {
	return r.ok(object{"name": r.user.Name, "tags": definitions.Strings(r.user.Tags), "is_internal_user": r.user.Token == nil})
}
