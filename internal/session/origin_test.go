package session

import (
	"net/netip"
	"testing"

	"github.com/settmq/settmq/internal/auth"
)

func TestLoopbackUsersStayOnTheMachine(t *testing.T) {
	for _, c := range []struct {
		user, peer string
		want       error
	}{{"kept", "::1", nil}, {"kept", "192.0.2.1", ErrLoopbackUser}, {"other", "192.0.2.1", nil}, {auth.Guest, "192.0.2.1", nil}} {
		if err := CheckOrigin(&auth.User{Name: c.user}, netip.MustParseAddr(c.peer), true, []string{"kept"}); err != c.want {
			t.Errorf("%s from %s: %v, want %v", c.user, c.peer, err, c.want)
		}
	}
}
