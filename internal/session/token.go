package session

import (
	"time"

	"github.com/settmq/settmq/internal/auth"
	"github.com/settmq/settmq/internal/clock"
	"github.com/settmq/settmq/internal/reply"
)

// ErrTokenExpired is the reason with which a client is closed when its token ends.
var ErrTokenExpired = reply.ConnectionForced.Errorf("credential expired")

// Now returns the broker's time, by which tokens expire.
func (b *Broker) Now() time.Time { return b.clock.Now().Std() }

// LoginBytes returns how large a frame may be before the login: a protocol's usual limit,
// unless that may have to hold a token with many claims.
func (b *Broker) LoginBytes(usual int) int {
	if b.config.Backends.Tokens != nil {
		return max(usual, 64<<10)
	}
	return usual
}

// Renew replaces the token of an open session, and with it the rights and the time at which
// they end. After an error the protocol closes the connection. A password does not expire,
// so as in RabbitMQ a session that was opened with one takes no notice.
func (s *Session) Renew(token string) error {
	user, err := s.core.renew(token)
	if user == nil || err != nil {
		return err
	}
	s.expireWith(user.Token)
	s.client.Post(EventRecheck)
	return nil
}

// expireWith has the client closed when the token ends. A nil one never does.
func (s *Session) expireWith(t *auth.Token) {
	if t == nil || t.Expires.IsZero() {
		s.expiresAt.Store(0)
		return
	}
	at := clock.Time(t.Expires.UnixMicro())
	s.expiresAt.Store(int64(at))
	s.clock.Set(&s.expiry, at)
}

func (s *Session) closeIfExpired() {
	if at := clock.Time(s.expiresAt.Load()); at != 0 && at <= s.clock.Now() {
		s.client.Close(ErrTokenExpired)
	}
}
