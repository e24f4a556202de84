package session

import (
	"errors"
	"net/netip"
	"sync"
	"testing"
	"time"

	"github.com/settmq/settmq/internal/auth"
)

// tokens is a verifier that knows its tokens by heart.
type tokens map[string]*auth.User

func (ts tokens) Verify(token string, _ time.Time) (*auth.User, error) {
	if u := ts[token]; u != nil {
		return u, nil
	}
	return nil, errors.New("bad signature")
}

// closable notes why it was closed.
type closable struct {
	poller
	reason error
}

func (c *closable) Close(reason error) { c.reason = reason }

func TestTokenIsRenewedAndExpires(t *testing.T) {
	b := newBroker(t)
	clock := b.config.Registry.Env.Clock
	user := func(name string, life time.Duration, vhost, queues auth.Wildcard) *auth.User {
		scopes := []auth.Scope{{Right: auth.Configure, VHost: vhost, Name: queues}}
		return &auth.User{Name: name, Token: &auth.Token{Expires: clock.Now().Add(life).Std(), Scopes: scopes}}
	}
	// The name is that of a stored user who has every right.
	b.config.Backends.Tokens = tokens{
		"ey.first.": user("guest", time.Minute, "*", "a"), "ey.second.": user("guest", time.Hour, "*", "b"),
		"ey.stranger.": user("other", 2*time.Hour, "*", "*"), "ey.elsewhere.": user("guest", 2*time.Hour, "other", "*"),
	}
	name, u, err := b.Login(Credentials{Peer: netip.IPv6Loopback(), User: "ignored", Password: "ey.first."})
	if err != nil || name != "guest" {
		t.Fatalf("logged in as %q: %v", name, err)
	}
	client := new(closable)
	s := b.NewSession(client, new(sync.Mutex))
	must(t, s.Open(u, "/"))
	defer s.Free()
	defer s.Close(Closed, false)
	mayDeclare := func(name string) bool {
		_, err := s.DeclareQueue(QueueDeclaration{Name: name, Durable: true})
		return err == nil
	}
	must(t, b.config.Registry.UpdateUser("guest", func(*auth.User, bool) error { return nil }))
	if !mayDeclare("a") || mayDeclare("b") {
		t.Error("the rights are not the first token's")
	}
	must(t, s.Renew("ey.second."))
	for _, bad := range []string{"ey.stranger.", "ey.elsewhere.", "ey.forged.", "guest"} {
		if s.Renew(bad) == nil {
			t.Errorf("renewed with %s", bad)
		}
	}
	if mayDeclare("a") || !mayDeclare("b") {
		t.Error("the rights are not the second token's")
	}
	clock.Advance(time.Hour - time.Second)
	must(t, client.reason)
	clock.Advance(time.Second)
	if client.reason != ErrTokenExpired {
		t.Errorf("closed for %v", client.reason)
	}
}

func TestTokensOnlyRefusesStoredUsers(t *testing.T) {
	b := newBroker(t)
	b.config.Backends = auth.Backends{Tokens: tokens{}, TokensOnly: true}
	if _, _, err := b.Login(guestFrom(netip.IPv6Loopback())); err != auth.ErrTokensOnly {
		t.Errorf("got %v", err)
	}
}
