package broker

import (
	"maps"
	"slices"

	"github.com/settmq/settmq/internal/node"
	"github.com/settmq/settmq/internal/oauth"
)

// OAuth lets clients log in with the access tokens of one issuer. It needs Audience, and
// at least one of Issuer, JWKSURL and KeyFiles. Every URL has to be https, or on loopback.
type OAuth struct {
	// Audience is the broker's name in a token's aud: RabbitMQ's resource server id.
	Audience string
	// These take a token whatever its aud, whatever its iss, and with no exp.
	AnyAudience, AnyIssuer, OptionalExpiry bool

	// Issuer is a token's iss, and the URL under which the keys are discovered. DiscoveryURL
	// names the discovery document, and JWKSURL the key set, where they are elsewhere.
	Issuer, DiscoveryURL, JWKSURL string
	// KeyFiles names a file for each key id, with a key or a certificate in PEM, or a JSON Web Key.
	KeyFiles map[string]string
	// DefaultKey is the key id of a token that has none.
	DefaultKey string
	// Algorithms, if not empty, are the only ones that are taken, such as "RS256".
	Algorithms []string
	// CAFile names a PEM file of authorities for the issuer's HTTPS, in place of the system's.
	CAFile string
	// Insecure takes keys from a server with any certificate, or over plain HTTP.
	Insecure bool

	// ScopePrefix starts the scopes that are for this broker. The default is Audience and a
	// dot, and "none" is no prefix.
	ScopePrefix string
	// ScopeClaims are further claims that hold scopes, such as "realm_access.roles".
	ScopeClaims []string
	// ScopeAliases has the scopes, with their prefix, that a role or another scope stands for.
	ScopeAliases map[string][]string
	// ResourceType, if set, is the type of the authorization_details that are for this broker.
	ResourceType string
	// UserClaims name the user, ahead of sub and client_id.
	UserClaims []string

	// ClientID, if set, gives the console a button to sign in at the issuer, with Label on it.
	ClientID, ClientSecret, Label string
	// ClientScopes are asked for there; the default is "openid" and "profile".
	ClientScopes []string
	// ClientDiscoveryURL names a discovery document for the sign-in alone.
	ClientDiscoveryURL string
	// These replace the endpoints that are discovered.
	AuthorizationURL, TokenURL, EndSessionURL string
	// These are added to the requests to the first two.
	AuthorizationParams, TokenParams map[string]string
}

func (o OAuth) clone() oauth.Config {
	o.KeyFiles, o.ScopeAliases = maps.Clone(o.KeyFiles), maps.Clone(o.ScopeAliases)
	for alias, scopes := range o.ScopeAliases {
		o.ScopeAliases[alias] = slices.Clone(scopes)
	}
	o.Algorithms, o.ScopeClaims, o.UserClaims = slices.Clone(o.Algorithms), slices.Clone(o.ScopeClaims), slices.Clone(o.UserClaims)
	o.ClientScopes, o.AuthorizationParams, o.TokenParams = slices.Clone(o.ClientScopes), maps.Clone(o.AuthorizationParams), maps.Clone(o.TokenParams)
	return oauth.Config(o)
}

// withTokens returns the node's configuration and the verifier in it, which has read its files.
func (c *Config) withTokens() (node.Config, *oauth.Verifier, error) {
	var servers []oauth.Config
	for _, o := range c.OAuth {
		servers = append(servers, o.clone())
	}
	verifier, err := oauth.New(servers)
	if err != nil {
		return node.Config{}, nil, err
	}
	config := c.ofNode()
	config.Tokens = node.Tokens{AuthBackends: slices.Clone(c.AuthBackends), HTTPTokensOnly: c.HTTPTokensOnly, SignIns: verifier.SignIns()}
	if len(servers) > 0 {
		config.OAuth = verifier
	}
	return config, verifier, nil
}
