package management

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/settmq/settmq/internal/auth"
)

// oneToken is a verifier that takes only itself.
type oneToken string

func (good oneToken) Verify(token string, _ time.Time) (*auth.User, error) {
	if token != string(good) {
		return nil, errors.New("bad signature")
	}
	return &auth.User{Name: "probe", Tags: []string{"monitoring"}, Token: new(auth.Token)}, nil
}

func TestAStandbyTakesTokens(t *testing.T) {
	s := NewStandby(StandbyConfig{
		Config:  Config{Tokens: Tokens{Backends: auth.Backends{Tokens: oneToken("ey.good."), TokensOnly: true}}},
		Trouble: func() error { return nil },
		Login: func(name, _ string) (*auth.User, error) {
			return &auth.User{Name: name, Tags: []string{"monitoring"}}, nil
		},
	})
	for authorization, want := range map[string]int{"Bearer ey.good.": 200, "Bearer ey.bad.": 401, "Basic YTpi": 401, "": 401} {
		w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/api/health/checks/is-in-service", nil)
		r.Header.Set("Authorization", authorization)
		if !s.Answer(w, r) || w.Code != want {
			t.Errorf("%q gets %d", authorization, w.Code)
		}
	}
}
