package node

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"math"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/settmq/settmq/amqp"
	"github.com/settmq/settmq/internal/auth"
	"github.com/settmq/settmq/internal/listener"
	"github.com/settmq/settmq/internal/pattern"
	"github.com/settmq/settmq/internal/queue"
	"github.com/settmq/settmq/internal/session"
	"github.com/settmq/settmq/internal/vhost"
	"github.com/settmq/settmq/persistence"
)

// Clients is the part of Config that says who may connect, and on what terms.
type Clients struct {
	Heartbeat, HandshakeTimeout          time.Duration
	ChannelMax, FrameMax, MaxConnections int
	LoopbackUsers, AuthMechanisms        []string
	TLSClientChain                       int
	TLSClientOptional                    bool
	TLSMinVersion, TLSLoginFrom          string
	HTTPSCert, HTTPSKey, HTTPPathPrefix  string
}

// FirstStart is the part of Config that says more of what a first start creates.
type FirstStart struct {
	DefaultTags                                 []string
	DefaultConfigure, DefaultWrite, DefaultRead string
	DefinitionsOnly, DefinitionsIfChanged       bool
	DefaultQueueType, ClusterName               string
}

var tlsVersions = map[string]uint16{"": tls.VersionTLS12, "1.2": tls.VersionTLS12, "1.3": tls.VersionTLS13}

func (c *Config) checkClients() error {
	const longestHeartbeat = math.MaxUint16 * time.Second
	for _, m := range c.AuthMechanisms {
		if !slices.Contains(session.Mechanisms(), m) {
			return fmt.Errorf("there is no login mechanism %q; they are %s", m, strings.Join(session.Mechanisms(), ", "))
		}
	}
	if prefix := strings.Trim(c.HTTPPathPrefix, "/"); strings.ContainsAny(prefix, "%?#\\ ") {
		return fmt.Errorf("the HTTP path prefix %q must be a plain path, such as /broker", c.HTTPPathPrefix)
	}
	switch {
	case c.Heartbeat > longestHeartbeat || (c.Heartbeat > 0 && c.Heartbeat%time.Second != 0):
		return fmt.Errorf("the heartbeat is %v, but must be whole seconds, and at most %v", c.Heartbeat, longestHeartbeat)
	case c.HandshakeTimeout < 0:
		return fmt.Errorf("the handshake timeout is %v, but must be positive", c.HandshakeTimeout)
	case c.ChannelMax < 0 || c.ChannelMax > math.MaxUint16:
		return fmt.Errorf("the most channels of a connection is %d, but must be from 1 to %d", c.ChannelMax, math.MaxUint16)
	case c.FrameMax != 0 && (c.FrameMax < amqp.LeastFrameMax || c.FrameMax > amqp.LargestFrameMax):
		return fmt.Errorf("the largest frame is %d bytes, but must be from %d to %d", c.FrameMax, amqp.LeastFrameMax, amqp.LargestFrameMax)
	case c.MaxConnections < 0:
		return fmt.Errorf("the most connections is %d, but must be positive", c.MaxConnections)
	case c.TLSClientChain < 0:
		return fmt.Errorf("the longest chain of a client is %d certificates, but must be positive", c.TLSClientChain)
	case tlsVersions[c.TLSMinVersion] == 0:
		return fmt.Errorf("the lowest TLS version is 1.2 or 1.3, not %q", c.TLSMinVersion)
	case !slices.Contains([]string{"", "either", session.FromSubject, session.FromCommonName}, c.TLSLoginFrom):
		return fmt.Errorf("a certificate names its user by subject, common-name or either, not by %q", c.TLSLoginFrom)
	case (c.HTTPSCert == "") != (c.HTTPSKey == ""):
		return errors.New("HTTPS needs both its certificate and its key; set https-cert and https-key")
	case c.DefaultQueueType != "" && !queue.Type(c.DefaultQueueType).Known():
		return fmt.Errorf("the default queue type is classic, quorum or stream, not %q", c.DefaultQueueType)
	}
	_, err := c.seed()
	return err
}

func (c *Config) seed() (vhost.Seed, error) {
	var errs []error
	compile := func(source string) pattern.Pattern {
		p, err := pattern.Compile(cmp.Or(source, ".*"))
		if err != nil {
			errs = append(errs, fmt.Errorf("the default user's permission %q is no regular expression: %w", source, err))
		}
		return p
	}
	permission := auth.Permission{Configure: compile(c.DefaultConfigure), Write: compile(c.DefaultWrite), Read: compile(c.DefaultRead)}
	return vhost.Seed{
		VHost: c.DefaultVHost, User: c.DefaultUser, Password: c.DefaultPass,
		Tags: c.DefaultTags, Permission: &permission, YieldToDefinitions: c.DefinitionsOnly,
	}, cmp.Or(errs...)
}

func (c *Config) tuningOfAMQP() amqp.Tuning {
	return amqp.Tuning{Heartbeat: c.Heartbeat, ChannelMax: c.ChannelMax, FrameMax: c.FrameMax}
}

// loadCertificates returns nil if there is no TLS.
func (c *Config) loadCertificates() (*listener.Certificates, error) {
	if c.TLSCert == "" {
		return nil, nil
	}
	return listener.LoadCertificates(listener.TLS{
		Cert: c.TLSCert, Key: c.TLSKey, HTTPCert: c.HTTPSCert, HTTPKey: c.HTTPSKey,
		ClientCA: c.TLSClientCA, ClientOptional: c.TLSClientOptional, ClientChain: c.TLSClientChain, MinVersion: tlsVersions[c.TLSMinVersion],
	})
}

// underPrefix serves h under a path, as a proxy in front of the broker may want it.
func underPrefix(prefix string, h http.Handler) http.Handler {
	prefix = "/" + strings.Trim(prefix, "/")
	if prefix == "/" {
		return h
	}
	stripped := http.StripPrefix(prefix, h)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch path := r.URL.Path; {
		case path == "/" || path == prefix: // the console's links are relative
			http.Redirect(w, r, prefix+"/", http.StatusFound)
		case strings.HasPrefix(path, prefix+"/"):
			stripped.ServeHTTP(w, r)
		default:
			http.NotFound(w, r)
		}
	})
}

// Check reports what Start would refuse in the configuration and in the files that it
// names. It listens nowhere and leaves the data directory alone.
func Check(c Config) error {
	if err := c.complete(); err != nil {
		return err
	}
	if _, err := c.loadCertificates(); err != nil {
		return err
	}
	// Some faults of definitions show only in an import, so they go into a store in memory.
	c.Store, c.MemoryLimit = persistence.NewMemory(), -1
	n := &Node{config: c, store: c.Store}
	var err error
	if n.definitions, err = c.readDefinitions(); err != nil {
		return err
	}
	in, err := n.openInstance(n.store, 0)
	if err != nil {
		return err
	}
	return in.close(nil)
}
