package auth

import (
	"errors"
	"slices"
	"strings"
	"time"
)

// Token is what a verified OAuth 2 access token allows. It is plain data, without the
// token's own text, so a User that has one can be sent to another node as JSON.
type Token struct {
	// Expires is zero if the token never does.
	Expires time.Time `json:"expires,omitzero"`
	Scopes  []Scope   `json:"scopes,omitempty"`
}

// Scope gives one right on the queues and exchanges that it matches.
type Scope struct {
	Right Right    `json:"right"`
	VHost Wildcard `json:"vhost"`
	Name  Wildcard `json:"name"`
	// Key is nil if the scope allows no routing key of a topic exchange.
	Key *Wildcard `json:"key,omitempty"`
}

// Bytes estimates the memory that t takes. A nil Token takes none.
func (t *Token) Bytes() (n int64) {
	if t == nil {
		return 0
	}
	const perScope = 96
	for _, s := range t.Scopes {
		n += perScope + int64(len(s.VHost)+len(s.Name))
		if s.Key != nil {
			n += int64(len(*s.Key))
		}
	}
	return n
}

// Expired reports whether the token has ended by now.
func (t *Token) Expired(now time.Time) bool { return !t.Expires.IsZero() && !now.Before(t.Expires) }

func (t *Token) opens(vhost string) bool {
	return slices.ContainsFunc(t.Scopes, func(s Scope) bool { return s.VHost.Match(vhost, vhost) })
}

func (s Scope) allows(right Right, vhost, name string) bool {
	return s.Right == right && s.VHost.Match(vhost, vhost) && s.Name.Match(name, vhost)
}

func (t *Token) allows(right Right, vhost, name string) bool {
	return slices.ContainsFunc(t.Scopes, func(s Scope) bool { return s.allows(right, vhost, name) })
}

// keys returns the routing keys that are allowed on a topic exchange, unless all are.
func (t *Token) keys(right Right, vhost, exchange string) (some []segments, all bool) {
	for _, s := range t.Scopes {
		if s.Key == nil || !s.allows(right, vhost, exchange) {
			continue
		}
		if *s.Key == "*" {
			return nil, true
		}
		some = append(some, s.Key.appendSegments(nil, vhost))
	}
	return some, false
}

// Verifier checks access tokens. Package oauth has the one that a broker uses.
type Verifier interface {
	// Verify returns the token's user, whose Token is set. It may wait for a key server, so
	// the caller holds no lock. No error has the token in it.
	Verify(token string, now time.Time) (*User, error)
}

// Backends says where logins are checked. The zero value knows only the stored users.
type Backends struct {
	// Tokens, if not nil, checks the passwords that are JSON Web Tokens.
	Tokens Verifier
	// TokensOnly refuses the stored users.
	TokensOnly bool
}

// ErrTokensOnly refuses a stored user.
var ErrTokensOnly = errors.New("only OAuth 2 tokens may log in, as the setting auth-backends or http-tokens-only says")

// Login checks a password with stored, and failing that as a token. A token names its user
// itself, whatever name came with it.
func (b Backends) Login(stored func(name, password string) (*User, error), name, password string, now time.Time) (*User, error) {
	err := ErrTokensOnly
	if !b.TokensOnly {
		var u *User
		if u, err = stored(name, password); err == nil {
			return u, nil
		}
	}
	if b.Tokens == nil || !LooksLikeToken(password) {
		return nil, err
	}
	return b.Tokens.Verify(password, now)
}

// LooksLikeToken only chooses which refusal a wrong password gets in the log. A token has
// three parts, and the first is a JSON object in base64.
func LooksLikeToken(password string) bool {
	return strings.Count(password, ".") == 2 && (strings.HasPrefix(password, "ey") || strings.HasPrefix(password, "ew"))
}
