package oauth

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"

	"github.com/coreos/go-oidc/v3/oidc"
)

// endpoints is what the broker needs of an issuer's discovery document.
type endpoints struct {
	Issuer        string `json:"issuer"`
	Keys          string `json:"jwks_uri"`
	Authorization string `json:"authorization_endpoint"`
	Token         string `json:"token_endpoint"`
	EndSession    string `json:"end_session_endpoint"`
}

// discover returns the issuer's endpoints, where the settings name no others.
func discover(ctx context.Context, c *Config, client *http.Client) (e endpoints, err error) {
	switch {
	case c.DiscoveryURL != "":
		e, err = getJSON[endpoints](ctx, client, c.DiscoveryURL)
	case c.Issuer != "":
		ctx = oidc.ClientContext(ctx, client)
		if c.AnyIssuer {
			ctx = oidc.InsecureIssuerURLContext(ctx, c.Issuer)
		}
		var provider *oidc.Provider
		if provider, err = oidc.NewProvider(ctx, c.Issuer); err == nil {
			err = provider.Claims(&e)
		}
	}
	if err != nil {
		return e, fmt.Errorf("discovery has failed: %.400v", err) // it may quote a whole page
	}
	e.Keys, e.Authorization = cmp.Or(c.JWKSURL, e.Keys), cmp.Or(c.AuthorizationURL, e.Authorization)
	e.Token, e.EndSession = cmp.Or(c.TokenURL, e.Token), cmp.Or(c.EndSessionURL, e.EndSession)
	return e, nil
}

func (s *resourceServer) fetchKeys(ctx context.Context) (*keySet, error) {
	address := s.config.JWKSURL
	if address == "" {
		e, err := s.endpoints.get(ctx, always)
		if err != nil {
			return nil, err
		}
		if address = e.Keys; address == "" {
			return nil, errors.New("the discovery document has no jwks_uri")
		}
	}
	type document struct {
		Keys []json.RawMessage `json:"keys"`
	}
	published, err := getJSON[document](ctx, s.client, address)
	if err != nil {
		return nil, err
	}
	if published.Keys == nil {
		return nil, fmt.Errorf("%.200s is no key set", address)
	}
	return new(parseKeySet(published.Keys)), nil
}

func always(*endpoints) bool { return true }
