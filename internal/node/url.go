package node

import (
	"net"
	"net/url"
	"strings"

	"github.com/settmq/settmq/internal/listener"
)

// URL returns where the default user reaches the default vhost, or nil if plain
// AMQP is off.
func (n *Node) URL() *url.URL { return n.withLogin(n.url("amqp")) }

// TLSURL is URL for the TLS listener, or nil if there is none.
func (n *Node) TLSURL() *url.URL { return n.withLogin(n.url("amqps")) }

// HTTPURL returns the address of the HTTP API and the console,
// or nil if there is no such listener.
func (n *Node) HTTPURL() *url.URL { return n.url("http") }

// HTTPSURL is HTTPURL for the TLS listener.
func (n *Node) HTTPSURL() *url.URL { return n.url("https") }

// Addrs returns the HOST:PORT at which this machine reaches each port, by the name that
// its flag begins with.
func (n *Node) Addrs() map[string]string {
	addrs := map[string]string{}
	for _, p := range n.ports {
		addrs[p.scheme()] = n.url(p.scheme()).Host
	}
	return addrs
}

// WebSocketURL returns where a client opens a WebSocket at one of Addrs, without TLS.
func (n *Node) WebSocketURL(name string) string {
	return "ws://" + n.Addrs()[name] + listener.WebSocketPath
}

// url returns an address at which this machine reaches a port, or nil if it is off.
func (n *Node) url(scheme string) *url.URL {
	for _, p := range n.ports {
		if p.scheme() != scheme {
			continue
		}
		addr := *p.Addr().(*net.TCPAddr)
		if addr.IP.IsUnspecified() {
			addr.IP = net.IPv4(127, 0, 0, 1)
		}
		u := &url.URL{Scheme: scheme, Host: addr.String()}
		if prefix := strings.Trim(n.config.HTTPPathPrefix, "/"); prefix != "" && p.service.name == "http" {
			u.Path = "/" + prefix
		}
		return u
	}
	return nil
}

func (n *Node) withLogin(u *url.URL) *url.URL {
	if u == nil {
		return nil
	}
	u.User = n.login
	// Some clients read a lone slash as the vhost with an empty name.
	if name := n.config.DefaultVHost; name != "/" {
		u.Path, u.RawPath = "/"+name, "/"+url.PathEscape(name)
	}
	return u
}

// defaultLogin returns the default user's login, or nil if it is known not to
// work: an earlier start or a definitions file may have made other users.
func (n *Node) defaultLogin() *url.Userinfo {
	c := &n.config
	if registry := n.Registry(); registry != nil {
		if _, err := registry.Users.Login(c.DefaultUser, c.DefaultPass); err != nil {
			return nil
		}
	}
	return url.UserPassword(c.DefaultUser, c.DefaultPass)
}
