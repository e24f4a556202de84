package management

import (
	"bytes"
	"crypto/rand"
	"crypto/sha256"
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
}

// logins is the console's sessions. They live in memory only.
type logins struct {
	mu      sync.Mutex
	byToken map[token]login
}

func (ls *logins) add(u *auth.User) (cookie string) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	if ls.byToken == nil {
		ls.byToken = map[token]login{}
	}
	now, own := time.Now(), 0
	var oldest token
	for t, l := range ls.byToken {
		if now.After(l.expires) {
			delete(ls.byToken, t)
		} else if l.user == u.Name {
			own++
			if own == 1 || l.expires.Before(ls.byToken[oldest].expires) {
				oldest = t
			}
		}
	}
	if own >= loginsPerUser {
		delete(ls.byToken, oldest)
	}
	cookie = rand.Text()
	ls.byToken[sha256.Sum256([]byte(cookie))] = login{u.Name, u.Password.Hash, now.Add(loginLifetime)}
	return cookie
}

// user returns the user as it is now, or nil if the login has ended.
func (ls *logins) user(t token, users session.Users) *auth.User {
	ls.mu.Lock()
	l, ok := ls.byToken[t]
	ls.mu.Unlock()
	if u := users.Get(l.user); ok && u != nil && time.Now().Before(l.expires) && bytes.Equal(u.Password.Hash, l.password) {
		return u
	}
	return nil
}

func (ls *logins) remove(t token) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	delete(ls.byToken, t)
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
	if err == nil {
		err = manager.check(r.user)
	}
	if err != nil {
		return err
	}
	s.logins.remove(tokenOf(r.Request))
	r.setCookie(s.logins.add(r.user), int(loginLifetime.Seconds()))
	return s.whoami(r)
}

func (s *Server) logout(r *request) error {
	s.logins.remove(tokenOf(r.Request))
	r.setCookie("", -1)
	return r.done(nil)
}

func (s *Server) whoami(r *request) error {
	return r.ok(object{"name": r.user.Name, "tags": definitions.Strings(r.user.Tags), "is_internal_user": true})
}
