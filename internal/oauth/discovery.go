package oauth

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"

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

// discover returns the endpoints in the document at address, or with none in the issuer's
// own, wherever the settings name no others.
func (s *resourceServer) discover(ctx context.Context, address string) (_ *endpoints, err error) {
	c := &s.config
	var e endpoints
	switch {
	case address != "":
		e, err = getJSON[endpoints](ctx, s.client, address)
	case c.Issuer != "":
		ctx = oidc.ClientContext(ctx, s.client)
		if c.AnyIssuer {
			ctx = oidc.InsecureIssuerURLContext(ctx, c.Issuer)
		}
		var provider *oidc.Provider
		if provider, err = oidc.NewProvider(ctx, c.Issuer); err == nil {
			err = provider.Claims(&e)
		}
	}
	if err != nil {
		return nil, fmt.Errorf("discovery has failed: %.400v", err) // it may quote a whole page
	}
	e.Keys, e.Authorization = cmp.Or(c.JWKSURL, e.Keys), cmp.Or(c.AuthorizationURL, e.Authorization)
	e.Token, e.EndSession = cmp.Or(c.TokenURL, e.Token), cmp.Or(c.EndSessionURL, e.EndSession)
	return &e, nil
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
