// Package oauthtest is an OpenID issuer on loopback, for tests.
package oauthtest

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/json"
	"encoding/pem"
	"maps"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/go-jose/go-jose/v4"
)

// Audience is that of the tokens, unless their claims say otherwise.
const Audience = "rabbitmq"

// Claims are those of a token. A nil value takes a claim out.
type Claims map[string]any

// Issuer signs tokens, publishes its keys, and signs browsers in.
type Issuer struct {
	*httptest.Server
	// CAFile has the authority of an issuer from NewTLS.
	CAFile string
	t      testing.TB

	mu       sync.Mutex
	key      jose.JSONWebKey
	down     bool
	requests map[string]int
	flow
}

// New starts an issuer that speaks plain HTTP.
func New(t testing.TB) *Issuer {
	i := unstarted(t)
	i.Start()
	return i
}

// NewTLS starts an issuer that speaks HTTPS.
func NewTLS(t testing.TB) *Issuer {
	i := unstarted(t)
	key, expires := NewKey(t), time.Now().Add(time.Hour)
	ca := &x509.Certificate{
		Subject: pkix.Name{CommonName: "authority"}, NotBefore: time.Now().Add(-time.Hour), NotAfter: expires,
		IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
	}
	caDER, err := x509.CreateCertificate(rand.Reader, ca, ca, key.Public(), key)
	must(t, err)
	leaf := &x509.Certificate{
		Subject: pkix.Name{CommonName: "issuer"}, NotBefore: ca.NotBefore, NotAfter: expires,
		IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1).To4()}, DNSNames: []string{"localhost"},
	}
	leafKey := NewKey(t)
	leafDER, err := x509.CreateCertificate(rand.Reader, leaf, ca, leafKey.Public(), key)
	must(t, err)
	i.CAFile = filepath.Join(t.TempDir(), "ca.pem")
	must(t, os.WriteFile(i.CAFile, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: caDER}), 0o600))
	i.TLS = &tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{leafDER}, PrivateKey: leafKey}}}
	i.StartTLS()
	return i
}

func unstarted(t testing.TB) *Issuer {
	i := &Issuer{t: t, requests: map[string]int{}}
	i.Rotate()
	i.Server = httptest.NewUnstartedServer(http.HandlerFunc(i.serve))
	t.Cleanup(i.Close)
	return i
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// NewKey returns a key for ES256.
func NewKey(t testing.TB) crypto.Signer {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must(t, err)
	return key
}

// Rotate withdraws the issuer's key for a new one.
func (i *Issuer) Rotate() {
	i.UseKey(jose.JSONWebKey{Key: NewKey(i.t), KeyID: rand.Text(), Algorithm: string(jose.ES256), Use: "sig"})
}

// UseKey is Rotate with a given key.
func (i *Issuer) UseKey(key jose.JSONWebKey) {
	i.mu.Lock()
	defer i.mu.Unlock()
	i.key = key
}

// Key returns the issuer's private key.
func (i *Issuer) Key() jose.JSONWebKey {
	i.mu.Lock()
	defer i.mu.Unlock()
	return i.key
}

// SetDown has the issuer answer every request with an error, or no longer.
func (i *Issuer) SetDown(down bool) {
	i.mu.Lock()
	defer i.mu.Unlock()
	i.down = down
}

// Requests returns how often a path has been asked for, such as "/keys" or "/token".
func (i *Issuer) Requests(path string) int {
	i.mu.Lock()
	defer i.mu.Unlock()
	return i.requests[path]
}

// Token returns one for the user "app" that lasts an hour, but for what the claims say.
func (i *Issuer) Token(claims Claims) string { return i.TokenBy(i.Key(), claims) }

// TokenBy is Token with any key, which also gives the algorithm and the key's id.
func (i *Issuer) TokenBy(key jose.JSONWebKey, claims Claims) string {
	all := Claims{"iss": i.URL, "aud": Audience, "sub": "app", "exp": time.Now().Add(time.Hour).Unix()}
	maps.Copy(all, claims)
	maps.DeleteFunc(all, func(_ string, value any) bool { return value == nil })
	payload, err := json.Marshal(all)
	must(i.t, err)
	options := new(jose.SignerOptions).WithType("JWT")
	if key.KeyID != "" {
		options.WithHeader("kid", key.KeyID)
	}
	signer, err := jose.NewSigner(jose.SigningKey{Algorithm: jose.SignatureAlgorithm(key.Algorithm), Key: key.Key}, options)
	must(i.t, err)
	signed, err := signer.Sign(payload)
	must(i.t, err)
	token, err := signed.CompactSerialize()
	must(i.t, err)
	return token
}

func (i *Issuer) serve(w http.ResponseWriter, r *http.Request) {
	i.mu.Lock()
	defer i.mu.Unlock()
	i.requests[r.URL.Path]++
	if i.down {
		http.Error(w, "down", http.StatusServiceUnavailable)
		return
	}
	switch r.URL.Path {
	case "/.well-known/openid-configuration":
		answer(w, http.StatusOK, map[string]string{
			"issuer": i.URL, "jwks_uri": i.URL + "/keys",
			"authorization_endpoint": i.URL + "/authorize", "token_endpoint": i.URL + "/token", "end_session_endpoint": i.URL + "/logout",
		})
	case "/keys":
		answer(w, http.StatusOK, jose.JSONWebKeySet{Keys: []jose.JSONWebKey{i.key.Public()}})
	case "/authorize":
		i.authorize(w, r)
	case "/token":
		i.trade(w, r)
	case "/logout":
		http.Redirect(w, r, r.FormValue("post_logout_redirect_uri"), http.StatusFound)
	default:
		http.NotFound(w, r)
	}
}

func answer[T any](w http.ResponseWriter, status int, body T) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // the client notices
}
