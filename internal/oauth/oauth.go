// Package oauth checks OAuth 2 access tokens, and turns their scopes into rights by the rules
// of RabbitMQ's plugin. It also signs the console's users in.
//
// Only package broker imports it. The rest of the broker knows it as auth.Verifier and
// auth.SignIn, which keeps its libraries out of brokertest.
package oauth

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/rs/zerolog"

	"github.com/settmq/settmq/internal/auth"
)

const maxTokenBytes = 64 << 10

// Verifier implements auth.Verifier for any number of resource servers.
type Verifier struct {
	servers    []*resourceServer
	background *background
}

// resourceServer is the broker under one audience, with the issuer that it trusts for that.
type resourceServer struct {
	config    Config
	client    *http.Client
	static    keySet
	keys      cache[keySet]
	endpoints cache[endpoints]
}

// New reads the files that the configurations name. It asks no server, and starts no goroutine.
func New(configs []Config) (*Verifier, error) {
	v := &Verifier{background: newBackground()}
	for _, c := range configs {
		if err := v.add(c); err != nil && len(configs) > 1 {
			return nil, fmt.Errorf("OAuth 2 for %q: %w", c.Audience, err)
		} else if err != nil {
			return nil, fmt.Errorf("OAuth 2: %w", err)
		}
	}
	return v, nil
}

func (v *Verifier) add(c Config) (err error) {
	if err := c.check(); err != nil {
		return err
	}
	if slices.ContainsFunc(v.servers, func(s *resourceServer) bool { return s.config.Audience == c.Audience }) {
		return errors.New("two resource servers have this audience")
	}
	s := &resourceServer{config: c}
	if s.static, err = readKeyFiles(c.KeyFiles); err != nil {
		return err
	}
	if s.client, err = newClient(&s.config); err != nil {
		return err
	}
	s.keys.background, s.keys.fetch = v.background, s.fetchKeys
	s.endpoints.background = v.background
	s.endpoints.fetch = func(ctx context.Context) (*endpoints, error) { return s.discover(ctx, c.DiscoveryURL) }
	v.servers = append(v.servers, s)
	return nil
}

// Prefetch has the keys fetched in the background, so that a wrong address shows in the log
// before anybody is refused.
func (v *Verifier) Prefetch(logger zerolog.Logger) {
	for _, s := range v.servers {
		if !s.config.fetchesKeys() {
			continue
		}
		v.background.start(func(ctx context.Context) {
			keys, err := s.keys.get(ctx, func(*keySet) bool { return true })
			if err == nil {
				logger.Info().Str("audience", s.config.Audience).Int("keys", len(*keys)).Msg("fetched the keys for OAuth 2")
			} else if ctx.Err() == nil {
				logger.Warn().Str("audience", s.config.Audience).Err(err).Msg("cannot fetch the keys for OAuth 2; a login will try again")
			}
		})
	}
}

// Close refuses those who wait for an issuer, and returns once no fetch is running.
func (v *Verifier) Close() { v.background.close() }

// Verify implements auth.Verifier.
func (v *Verifier) Verify(token string, now time.Time) (*auth.User, error) {
	if len(token) > maxTokenBytes {
		return nil, fmt.Errorf("the token has %d bytes, and the limit is %d", len(token), maxTokenBytes)
	}
	signed, err := jose.ParseSignedCompact(strings.TrimSpace(token), algorithms)
	if e, ok := errors.AsType[*jose.ErrUnexpectedSignatureAlgorithm](err); ok {
		return nil, fmt.Errorf("the token's algorithm %.20q is not accepted", e.Got)
	}
	if err != nil {
		return nil, errors.New("the token is no signed JSON Web Token")
	}
	// Until the signature is checked, the claims only choose the keys or refuse the token.
	var c claims
	if json.Unmarshal(signed.UnsafePayloadWithoutVerification(), &c) != nil {
		return nil, errors.New("the token's claims are no JSON object")
	}
	s, err := v.serverFor(c.words("aud"))
	if err != nil {
		return nil, err
	}
	expires, err := s.config.checkClaims(c, now)
	if err != nil {
		return nil, err
	}
	if err := s.checkSignature(signed); err != nil {
		return nil, err
	}
	return s.config.userOf(c, expires)
}

func (v *Verifier) serverFor(audiences []string) (*resourceServer, error) {
	var named, open []*resourceServer
	for _, s := range v.servers {
		if slices.Contains(audiences, s.config.Audience) {
			named = append(named, s)
		} else if s.config.AnyAudience {
			open = append(open, s)
		}
	}
	switch {
	case len(named) == 1:
		return named[0], nil
	case len(named) > 1:
		return nil, errors.New("the token's audience names more than one of the broker's resource servers")
	case len(open) == 1:
		return open[0], nil
	}
	return nil, fmt.Errorf("the token's audience is %.200q, which does not name this broker as oauth-audience does", strings.Join(audiences, " "))
}

func (s *resourceServer) checkSignature(signed *jose.JSONWebSignature) error {
	header := signed.Signatures[0].Header
	if only := s.config.Algorithms; len(only) > 0 && !slices.Contains(only, header.Algorithm) {
		return fmt.Errorf("the token's algorithm %s is not among oauth-algorithms", header.Algorithm)
	}
	id := cmp.Or(header.KeyID, s.config.DefaultKey)
	keys := s.static[id]
	if keys == nil && s.config.fetchesKeys() {
		fetched, err := s.keys.get(context.Background(), func(set *keySet) bool { return (*set)[id] != nil })
		if err != nil {
			return fmt.Errorf("cannot fetch the key for the token: %w", err)
		}
		keys = (*fetched)[id]
	}
	switch {
	case keys == nil && id == "":
		return errors.New("the token names no key, and oauth-default-key is not set")
	case keys == nil:
		return fmt.Errorf("the token's key %.100q is unknown", id)
	}
	for _, key := range keys {
		if !suits(key, header.Algorithm) {
			continue
		}
		if _, err := signed.Verify(key.Key); err == nil {
			return nil
		}
	}
	return fmt.Errorf("the token's %s signature is not that of the key %.100q", header.Algorithm, id)
}
