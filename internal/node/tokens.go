package node

import (
	"errors"
	"fmt"
	"slices"

	"github.com/settmq/settmq/internal/auth"
	"github.com/settmq/settmq/internal/management"
)

// The names in AuthBackends.
const (
	backendInternal = "internal"
	backendOAuth    = "oauth2"
)

// Tokens is the part of Config that is about OAuth 2.
type Tokens struct {
	AuthBackends   []string
	HTTPTokensOnly bool
	// These come from package oauth. Importing that would bring its libraries into brokertest.
	OAuth   auth.Verifier
	SignIns []auth.SignIn
}

func (t *Tokens) checkTokens() error {
	for _, name := range t.AuthBackends {
		if name != backendInternal && name != backendOAuth {
			return fmt.Errorf("there is no backend %q for logins; they are %s and %s", name, backendInternal, backendOAuth)
		}
	}
	listed := slices.Contains(t.AuthBackends, backendOAuth)
	switch {
	case t.OAuth == nil && (listed || t.HTTPTokensOnly):
		return errors.New("tokens are to log in, but OAuth 2 is not set up; set oauth-audience and oauth-issuer")
	case t.OAuth != nil && !listed && len(t.AuthBackends) > 0:
		return errors.New("OAuth 2 is set up, but auth-backends leaves out oauth2; add it, or leave out the settings of OAuth 2")
	}
	return nil
}

func (t *Tokens) ofHTTP() (m management.Tokens) {
	m.Backends = t.backends()
	m.Backends.TokensOnly = m.Backends.TokensOnly || t.HTTPTokensOnly
	m.SignIns = t.SignIns
	return m
}

func (t *Tokens) backends() auth.Backends {
	return auth.Backends{Tokens: t.OAuth, TokensOnly: len(t.AuthBackends) > 0 && !slices.Contains(t.AuthBackends, backendInternal)}
}
