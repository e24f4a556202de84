package oauth

import (
	"crypto"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-jose/go-jose/v4"

	"github.com/settmq/settmq/internal/oauth/oauthtest"
)

type given = oauthtest.Claims

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func newVerifier(t testing.TB, configs ...Config) *Verifier {
	t.Helper()
	v, err := New(configs)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(v.Close)
	return v
}

// expect checks that a token is taken, or with a reason that it is refused for that.
func expect(t *testing.T, v *Verifier, token, reason string) {
	t.Helper()
	u, err := v.Verify(token, time.Now())
	switch {
	case reason == "" && err != nil:
		t.Errorf("refused: %v", err)
	case reason != "" && (u != nil || err == nil || !strings.Contains(err.Error(), reason)):
		t.Errorf("got %v and %v, want a refusal with %q", u, err, reason)
	}
}

func file(t testing.TB, content []byte) string {
	path := filepath.Join(t.TempDir(), "key")
	if err := os.WriteFile(path, content, 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func publicPEM(key jose.JSONWebKey) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: must(x509.MarshalPKIXPublicKey(key.Public().Key))})
}

var rsaKey = sync.OnceValue(func() *rsa.PrivateKey { return must(rsa.GenerateKey(rand.Reader, 2048)) })

func TestBadTokensAreRefused(t *testing.T) {
	t.Parallel()
	issuer := oauthtest.New(t)
	key := jose.JSONWebKey{Key: rsaKey(), KeyID: "k", Algorithm: "RS256"}
	issuer.UseKey(key)
	v := newVerifier(t, Config{Audience: "rabbitmq", Issuer: issuer.URL})
	good, now := strings.Split(issuer.Token(nil), "."), time.Now().Unix()
	encode := func(text string) string { return base64.RawURLEncoding.EncodeToString([]byte(text)) }
	by := func(secret crypto.PrivateKey, algorithm string) string {
		return issuer.TokenBy(jose.JSONWebKey{Key: secret, KeyID: "k", Algorithm: algorithm}, nil)
	}
	other := oauthtest.NewKey(t)
	bringing := must(jose.NewSigner(jose.SigningKey{Algorithm: jose.ES256, Key: other}, (&jose.SignerOptions{EmbedJWK: true}).WithHeader("kid", "k")))
	for name, c := range map[string]struct{ token, reason string }{
		"good":                 {issuer.Token(nil), ""},
		"one of two audiences": {issuer.Token(given{"aud": []string{"account", "rabbitmq"}}), ""},
		"issuer's clock ahead": {issuer.Token(given{"nbf": now + 30}), ""},
		"far future":           {issuer.Token(given{"exp": 1e300}), ""},
		"unsigned":             {encode(`{"alg":"none","kid":"k"}`) + "." + good[1] + ".", `algorithm "none"`},
		"unsigned, mixed case": {encode(`{"alg":"nOnE","kid":"k"}`) + "." + good[1] + "." + good[2], "algorithm"},
		"no signature":         {good[0] + "." + good[1] + ".", "signature"},
		"other claims":         {good[0] + "." + strings.Split(issuer.Token(given{"sub": "admin"}), ".")[1] + "." + good[2], "signature"},
		"public key as secret": {by(publicPEM(key), "HS256"), "signature"},
		"not key's algorithm":  {by(rsaKey(), "PS256"), "signature"},
		"other key":            {by(other, "ES256"), "signature"},
		"its own key":          {must(must(bringing.Sign(must(base64.RawURLEncoding.DecodeString(good[1])))).CompactSerialize()), "signature"},
		"other audience":       {issuer.Token(given{"aud": "rabbitmq2"}), `audience is "rabbitmq2"`},
		"no audience":          {issuer.Token(given{"aud": nil, "AUD": "rabbitmq"}), "audience"},
		"other issuer":         {issuer.Token(given{"iss": issuer.URL + "/other"}), "issuer"},
		"expired":              {issuer.Token(given{"exp": now}), "expired"},
		"expired at zero":      {issuer.Token(given{"exp": 0}), "expired"},
		"expired in year one":  {issuer.Token(given{"exp": time.Time{}.Unix()}), "expired"},
		"expiry as text":       {issuer.Token(given{"exp": fmt.Sprint(now + 60)}), "no number"},
		"no expiry":            {issuer.Token(given{"exp": nil}), "no exp"},
		"not yet valid":        {issuer.Token(given{"nbf": now + 600}), "not valid before"},
		"long name":            {issuer.Token(given{"sub": strings.Repeat("n", 256)}), "limit is 255"},
		"too large":            {issuer.Token(given{"x": strings.Repeat("x", maxTokenBytes)}), "limit is 65536"},
		"no token":             {"ey.b.c", "no signed"},
	} {
		t.Run(name, func(t *testing.T) { expect(t, v, c.token, c.reason) })
	}
	if n := issuer.Requests("/keys"); n != 1 {
		t.Errorf("the keys were fetched %d times", n)
	}

	expect(t, newVerifier(t, Config{Audience: "rabbitmq", Issuer: issuer.URL, Algorithms: []string{"ES256"}}), issuer.Token(nil), "oauth-algorithms")
	lax := newVerifier(t, Config{Audience: "rabbitmq", Issuer: issuer.URL + "/", AnyAudience: true, AnyIssuer: true, OptionalExpiry: true})
	expect(t, lax, issuer.Token(given{"aud": "other", "iss": "other", "exp": nil}), "")
	expect(t, lax, issuer.Token(given{"exp": now - 1}), "expired")
	expect(t, lax, by(other, "ES256"), "signature")
}

func TestRotationUnderAFloodOfUnknownKeys(t *testing.T) {
	t.Parallel()
	issuer := oauthtest.New(t)
	v, old, start := newVerifier(t, Config{Audience: "rabbitmq", JWKSURL: issuer.URL + "/keys"}), issuer.Key(), time.Now()
	expect(t, v, issuer.Token(nil), "")
	issuer.Rotate()
	var logins sync.WaitGroup
	for i := range 100 {
		unknown := old
		unknown.KeyID = fmt.Sprint(i)
		logins.Go(func() { expect(t, v, issuer.TokenBy(unknown, nil), "is unknown") })
	}
	expect(t, v, issuer.Token(nil), "")
	logins.Wait()
	if n, most := issuer.Requests("/keys"), 1+int(time.Since(start)/fetchInterval); n > most {
		t.Errorf("the keys were fetched %d times, want at most %d", n, most)
	}
	expect(t, v, issuer.TokenBy(old, nil), "is unknown")
}

func TestABadKeyServerLetsNobodyIn(t *testing.T) {
	t.Parallel()
	issuer := oauthtest.NewTLS(t)
	serving := func(body string) string {
		s := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write([]byte(body)) }))
		t.Cleanup(s.Close)
		return s.URL
	}
	hangsUp := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }))
	defer hangsUp.Close()
	set := func(key jose.JSONWebKey) string {
		return string(must(json.Marshal(jose.JSONWebKeySet{Keys: []jose.JSONWebKey{key}})))
	}
	key := issuer.Key()
	forEncryption := key.Public()
	forEncryption.Use = "enc"
	for name, c := range map[string]struct {
		config Config
		reason string
	}{
		"trusted":         {Config{Issuer: issuer.URL, CAFile: issuer.CAFile}, ""},
		"own discovery":   {Config{DiscoveryURL: issuer.URL + "/.well-known/openid-configuration?appid=1", CAFile: issuer.CAFile}, ""},
		"insecure":        {Config{Issuer: issuer.URL, Insecure: true}, ""},
		"one strange key": {Config{JWKSURL: serving(strings.Replace(set(key.Public()), "[", `[{"kty":"new"},`, 1))}, ""},
		"not trusted":     {Config{Issuer: issuer.URL}, "certificate"},
		"unreachable":     {Config{JWKSURL: hangsUp.URL}, "cannot fetch"},
		"not found":       {Config{JWKSURL: issuer.URL + "/none", CAFile: issuer.CAFile}, "status 404"},
		"a page":          {Config{JWKSURL: serving("<html>")}, "cannot read the JSON"},
		"other JSON":      {Config{JWKSURL: serving("{}")}, "no key set"},
		"endless":         {Config{JWKSURL: serving(strings.Repeat(" ", maxResponseBytes) + set(key.Public()))}, "too large"},
		"private key":     {Config{JWKSURL: serving(set(key))}, "is unknown"},
		"for encryption":  {Config{JWKSURL: serving(set(forEncryption))}, "is unknown"},
		"no jwks_uri":     {Config{DiscoveryURL: serving("{}")}, "jwks_uri"},
		"not HTTP":        {Config{DiscoveryURL: serving(`{"jwks_uri":"ftp://127.0.0.1"}`)}, "is no URL"},
	} {
		c.config.Audience = "rabbitmq"
		t.Run(name, func(t *testing.T) { expect(t, newVerifier(t, c.config), issuer.Token(nil), c.reason) })
	}
	secret := jose.JSONWebKey{Key: make([]byte, 32), KeyID: "k", Algorithm: "HS256"}
	expect(t, newVerifier(t, Config{Audience: "rabbitmq", JWKSURL: serving(set(secret))}), issuer.TokenBy(secret, nil), "is unknown")
}

func TestStaticKeys(t *testing.T) {
	t.Parallel()
	issuer := oauthtest.New(t)
	_, edwards, _ := ed25519.GenerateKey(nil)
	keys := map[string]jose.JSONWebKey{
		"rsa": {Key: rsaKey(), Algorithm: "PS512"}, "ec": {Key: oauthtest.NewKey(t), Algorithm: "ES256"},
		"ed": {Key: edwards, Algorithm: "EdDSA"}, "secret": {Key: []byte(strings.Repeat("s", 32)), Algorithm: "HS256"},
	}
	files := map[string]string{
		"rsa":    file(t, []byte("\ufeff\r\n  "+strings.ReplaceAll(string(publicPEM(keys["rsa"])), "\n", " \r\n\r\n  "))),
		"ec":     file(t, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: must(x509.MarshalPKCS8PrivateKey(keys["ec"].Key))})),
		"ed":     file(t, publicPEM(keys["ed"])),
		"secret": file(t, must(json.Marshal(keys["secret"]))),
	}
	v := newVerifier(t, Config{Audience: "rabbitmq", KeyFiles: files, DefaultKey: "ec"})
	for id, key := range keys {
		key.KeyID = id
		expect(t, v, issuer.TokenBy(key, nil), "")
	}
	expect(t, v, issuer.TokenBy(keys["ec"], nil), "")
	expect(t, v, issuer.TokenBy(keys["rsa"], nil), "signature")
	expect(t, v, issuer.TokenBy(jose.JSONWebKey{Key: publicPEM(keys["rsa"]), KeyID: "rsa", Algorithm: "HS256"}, nil), "signature")
	expect(t, v, issuer.Token(nil), "is unknown")
	expect(t, newVerifier(t, Config{Audience: "rabbitmq", KeyFiles: files}), issuer.TokenBy(keys["ec"], nil), "oauth-default-key")
}

func TestEachAudienceHasItsOwnKeys(t *testing.T) {
	t.Parallel()
	first, second := oauthtest.New(t), oauthtest.New(t)
	key := second.Key()
	key.KeyID = first.Key().KeyID
	second.UseKey(key)
	v := newVerifier(t, Config{Audience: "a", JWKSURL: first.URL + "/keys"}, Config{Audience: "b", JWKSURL: second.URL + "/keys"})
	expect(t, v, first.Token(given{"aud": "a"}), "")
	expect(t, v, second.Token(given{"aud": "b"}), "")
	expect(t, v, second.Token(given{"aud": "a"}), "signature")
	expect(t, v, first.Token(given{"aud": "a b"}), "more than one")
}

// New asks no server, so none of these addresses is fetched.
func TestBadSettingsAreNamed(t *testing.T) {
	const issuer = "https://issuer.invalid"
	keys := func(content string) map[string]string { return map[string]string{"k": file(t, []byte(content))} }
	for reason, c := range map[string]Config{
		"oauth-audience":         {Issuer: issuer},
		"oauth-issuer, ":         {Audience: "a"},
		"must use https":         {Audience: "a", JWKSURL: "http://issuer.invalid/keys"},
		"is no URL":              {Audience: "a", Issuer: "issuer.invalid"},
		`no algorithm "none"`:    {Audience: "a", Issuer: issuer, Algorithms: []string{"none"}},
		"oauth-client-id":        {Audience: "a", Issuer: issuer, ClientSecret: "s"},
		"oauth-token-url":        {Audience: "a", JWKSURL: issuer, ClientID: "c"},
		"no PEM certificate":     {Audience: "a", Issuer: issuer, CAFile: keys("x")["k"]},
		"BEGIN PUBLIC KEY":       {Audience: "a", KeyFiles: keys("MIIB")},
		"needs at least 32":      {Audience: "a", KeyFiles: keys(`{"kty":"oct","k":"c2hvcnQ"}`)},
		"is not among oauth-key": {Audience: "a", KeyFiles: keys(""), DefaultKey: "other"},
	} {
		if _, err := New([]Config{c}); err == nil || !strings.Contains(err.Error(), reason) {
			t.Errorf("got %v, want %q", err, reason)
		}
	}
}
