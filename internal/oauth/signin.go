package oauth

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"sync"
	"time"

	"golang.org/x/oauth2"

	"github.com/settmq/settmq/internal/auth"
)

// Anybody can ask the broker to trade a code. So that strangers cannot flood the issuer,
// only so many trades run at once, and each keeps its place for a while after.
const (
	concurrentTrades = 4
	tradeRest        = 500 * time.Millisecond
)

// signIn implements auth.SignIn.
type signIn struct {
	*resourceServer
	verifier *Verifier
	trades   chan struct{}
	// These are apart from those that name the keys, and give no say over them.
	clientEndpoints cache[endpoints]
}

// SignIns returns one for each resource server that has a client for the console.
func (v *Verifier) SignIns() (all []auth.SignIn) {
	for _, s := range v.servers {
		if s.config.ClientID == "" {
			continue
		}
		in := &signIn{resourceServer: s, verifier: v, trades: make(chan struct{}, concurrentTrades)}
		in.clientEndpoints.background = v.background
		in.clientEndpoints.fetch = func(ctx context.Context) (*endpoints, error) {
			return s.discover(ctx, cmp.Or(s.config.ClientDiscoveryURL, s.config.DiscoveryURL))
		}
		all = append(all, in)
	}
	return all
}

func (s *signIn) Audience() string { return s.config.Audience }

func (s *signIn) Label() string { return cmp.Or(s.config.Label, s.config.Audience) }

func (s *signIn) flow(ctx context.Context, redirect string) (*oauth2.Config, *endpoints, error) {
	e, err := s.clientEndpoints.get(ctx, always)
	if err != nil {
		return nil, nil, err
	}
	// The console goes there, and must not be sent to a javascript: URL.
	if err := s.config.checkURL(e.Authorization); err != nil {
		return nil, nil, fmt.Errorf("the issuer's authorization_endpoint: %w", err)
	}
	flow := &oauth2.Config{
		ClientID: s.config.ClientID, ClientSecret: s.config.ClientSecret, RedirectURL: redirect, Scopes: s.config.ClientScopes,
		Endpoint: oauth2.Endpoint{AuthURL: e.Authorization, TokenURL: e.Token, AuthStyle: oauth2.AuthStyleInParams},
	}
	if len(flow.Scopes) == 0 {
		flow.Scopes = []string{"openid", "profile"}
	}
	return flow, e, nil
}

func options(parameters map[string]string, last oauth2.AuthCodeOption) (all []oauth2.AuthCodeOption) {
	for name, value := range parameters {
		all = append(all, oauth2.SetAuthURLParam(name, value))
	}
	return append(all, last)
}

func (s *signIn) Begin(ctx context.Context, redirect string) (auth.Authorization, error) {
	flow, _, err := s.flow(ctx, redirect)
	if err != nil {
		return auth.Authorization{}, err
	}
	a := auth.Authorization{State: rand.Text(), Verifier: oauth2.GenerateVerifier()}
	a.URL = flow.AuthCodeURL(a.State, options(s.config.AuthorizationParams, oauth2.S256ChallengeOption(a.Verifier))...)
	return a, nil
}

func (s *signIn) Finish(ctx context.Context, c auth.Callback) (auth.Grant, error) {
	flow, e, err := s.flow(ctx, c.Redirect)
	switch {
	case err != nil:
		return nil, err
	case c.Code == "" || c.Verifier == "":
		return nil, errors.New("the code or its verifier is missing")
	case c.Issuer != "" && e.Issuer != "" && c.Issuer != e.Issuer: // RFC 9207
		return nil, fmt.Errorf("the code is from %.200q, and not from %q", c.Issuer, e.Issuer)
	}
	select {
	case s.trades <- struct{}{}:
		defer time.AfterFunc(tradeRest, func() { <-s.trades })
	case <-time.After(requestTimeout):
		return nil, errors.New("too many sign-ins are under way")
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	g := &signedIn{signIn: s, flow: flow, endSession: e.EndSession}
	token, err := flow.Exchange(g.withClient(ctx), c.Code, options(s.config.TokenParams, oauth2.VerifierOption(c.Verifier))...)
	if err != nil {
		return nil, fmt.Errorf("the issuer gives no token: %.400v", err)
	}
	g.keep(token)
	return g, nil
}

// signedIn implements auth.Grant. Its tokens never reach the browser, except for the ID token
// in the address that signs out.
type signedIn struct {
	signIn     *signIn
	flow       *oauth2.Config
	endSession string

	mu                  sync.Mutex // held during a refresh, since a refresh token may work only once
	access, refresh, id string
	user                *auth.User // of access, once that is verified
	ended               error
}

func (g *signedIn) keep(t *oauth2.Token) {
	id, _ := t.Extra("id_token").(string)
	g.access, g.refresh, g.id = t.AccessToken, t.RefreshToken, cmp.Or(id, g.id)
}

func (g *signedIn) User(now time.Time) (*auth.User, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.ended == nil && (g.user == nil || g.user.Token.Expired(now)) {
		g.user, g.ended = g.nextUser(now)
	}
	return g.user, g.ended
}

func (g *signedIn) nextUser(now time.Time) (*auth.User, error) {
	v := g.signIn.verifier
	if g.user == nil {
		return v.Verify(g.access, now)
	}
	// This outlasts the request that asks for it, whose end would lose the new refresh token.
	token, err := g.flow.TokenSource(g.withClient(v.background.ctx), &oauth2.Token{RefreshToken: g.refresh}).Token()
	if err != nil {
		return nil, fmt.Errorf("the token has expired and is not refreshed: %.400v", err)
	}
	g.keep(token)
	u, err := v.Verify(g.access, now)
	if err == nil && u.Name != g.user.Name {
		return nil, fmt.Errorf("the refreshed token is for user %q", u.Name)
	}
	return u, err
}

func (g *signedIn) EndURL(back string) string {
	u, err := url.Parse(g.endSession)
	if err != nil || g.signIn.config.checkURL(g.endSession) != nil {
		return ""
	}
	query := u.Query()
	query.Set("client_id", g.flow.ClientID)
	query.Set("post_logout_redirect_uri", back)
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.id != "" {
		query.Set("id_token_hint", g.id)
	}
	u.RawQuery = query.Encode()
	return u.String()
}

// withClient has the library use the broker's client. RabbitMQ's console trades the code from
// the browser, so a client with no secret is registered as a page, and says its origin as one does.
func (g *signedIn) withClient(ctx context.Context) context.Context {
	client := *g.signIn.client
	if page, err := url.Parse(g.flow.RedirectURL); err == nil && g.flow.ClientSecret == "" {
		client.Transport = fromOrigin{page.Scheme + "://" + page.Host, client.Transport}
	}
	return context.WithValue(ctx, oauth2.HTTPClient, &client)
}

type fromOrigin struct {
	origin string
	next   http.RoundTripper
}

func (t fromOrigin) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	r.Header.Set("Origin", t.origin)
	return t.next.RoundTrip(r)
}
