package oauth

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/go-jose/go-jose/v4"
)

// Config is broker.OAuth, which documents the fields.
type Config struct {
	Audience                               string
	AnyAudience, AnyIssuer, OptionalExpiry bool

	Issuer, DiscoveryURL, JWKSURL string
	KeyFiles                      map[string]string
	DefaultKey                    string
	Algorithms                    []string
	CAFile                        string
	Insecure                      bool

	ScopePrefix  string
	ScopeClaims  []string
	ScopeAliases map[string][]string
	ResourceType string
	UserClaims   []string

	ClientID, ClientSecret, Label             string
	ClientScopes                              []string
	ClientDiscoveryURL                        string
	AuthorizationURL, TokenURL, EndSessionURL string
	AuthorizationParams, TokenParams          map[string]string
}

// NoPrefix is the ScopePrefix for scopes that have none.
const NoPrefix = "none"

// algorithms does not have "none". The library refuses a key of another kind than the
// algorithm's, so a public key never serves as the secret of an HMAC.
var algorithms = []jose.SignatureAlgorithm{
	jose.RS256, jose.RS384, jose.RS512, jose.PS256, jose.PS384, jose.PS512,
	jose.ES256, jose.ES384, jose.ES512, jose.EdDSA, jose.HS256, jose.HS384, jose.HS512,
}

func (c *Config) prefix() string {
	if c.ScopePrefix == NoPrefix {
		return ""
	}
	return cmp.Or(c.ScopePrefix, c.Audience+".")
}

func (c *Config) discovers() bool { return c.Issuer != "" || c.DiscoveryURL != "" }

func (c *Config) fetchesKeys() bool { return c.discovers() || c.JWKSURL != "" }

func (c *Config) check() error {
	switch {
	case c.Audience == "":
		return errors.New("it needs the name that tokens have for this broker; set oauth-audience")
	case !c.fetchesKeys() && len(c.KeyFiles) == 0:
		return errors.New("it has no keys to check tokens with; set oauth-issuer, oauth-jwks-url or oauth-keys")
	case c.DefaultKey != "" && !c.fetchesKeys() && c.KeyFiles[c.DefaultKey] == "":
		return fmt.Errorf("the default key %q is not among oauth-keys", c.DefaultKey)
	case c.ClientID == "" && c.ClientSecret != "":
		return errors.New("there is a client secret and no client; set oauth-client-id")
	case c.ClientID != "" && !c.discovers() && c.ClientDiscoveryURL == "" && (c.AuthorizationURL == "" || c.TokenURL == ""):
		return errors.New("the console's sign-in needs oauth-issuer, or both oauth-authorization-url and oauth-token-url")
	}
	for _, name := range c.Algorithms {
		if !slices.Contains(algorithms, jose.SignatureAlgorithm(name)) {
			return fmt.Errorf("there is no algorithm %q; they are %v", name, algorithms)
		}
	}
	for _, address := range []string{c.Issuer, c.DiscoveryURL, c.JWKSURL, c.ClientDiscoveryURL, c.AuthorizationURL, c.TokenURL, c.EndSessionURL} {
		if err := c.checkURL(address); address != "" && err != nil {
			return err
		}
	}
	return nil
}
