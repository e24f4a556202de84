package node

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/url"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"

	"github.com/settmq/settmq/amqp"
	"github.com/settmq/settmq/persistence"
)

// sockets caps the connections of all listeners together. Badger loses data if
// it cannot open a file, so clients never get the last descriptors.
type sockets struct {
	limit int // of descriptors; 0 if there is none
	disk  *persistence.Disk
	open  atomic.Int64
}

// spare returns how many descriptors are used by neither a client nor the store.
func (s *sockets) spare() int {
	used := int(s.open.Load())
	if s.disk != nil {
		used += s.disk.OpenFiles()
	}
	return s.limit - used
}

// reserve is how many descriptors are kept from clients.
func (s *sockets) reserve() int { return min(max(s.limit/8, 96), 4096, s.limit*3/4) }

// alarm blocks publishers when a growing backlog's files have eaten far into the
// reserve. Draining it, or a client leaving, gives descriptors back.
func (s *sockets) alarm() string {
	if s.limit > 0 && s.spare() < s.reserve()*2/3 {
		return "low on file descriptors"
	}
	return ""
}

// full reports whether clients have taken more than their share.
func (s *sockets) full() bool { return s.limit > 0 && s.spare() < s.reserve() }

// admit counts a new connection until it is closed, or returns nil at the cap.
func (s *sockets) admit(conn *net.TCPConn) net.Conn {
	if s.open.Add(1); s.full() {
		s.open.Add(-1)
		return nil
	}
	return &countedConn{TCPConn: conn, sockets: s}
}

// countedConn embeds the concrete type, so that writes stay vectored.
type countedConn struct {
	*net.TCPConn
	sockets *sockets
	once    sync.Once
}

func (c *countedConn) Close() error {
	defer c.once.Do(func() { c.sockets.open.Add(-1) })
	return c.TCPConn.Close()
}

// cappedListener accepts connections up to the cap, and rides out errors.
type cappedListener struct {
	*net.TCPListener
	node *Node
	// refusal is written to a client that is turned away.
	refusal []byte
	sampled zerolog.Logger
}

func (n *Node) listen(protocol, address string) (net.Listener, error) {
	l, err := net.Listen("tcp", address)
	if err != nil {
		return nil, fmt.Errorf("cannot listen for %s on %s: %w", protocol, address, listenFailure(address, err))
	}
	capped := &cappedListener{
		TCPListener: l.(*net.TCPListener), node: n,
		sampled: n.config.Logger.Sample(&zerolog.BurstSampler{Burst: 1, Period: 10 * time.Second}),
	}
	if protocol == "AMQP" {
		capped.refusal = amqp.Refusal("too many connections for the broker's limit on open files")
	}
	return capped, nil
}

func (l *cappedListener) Accept() (net.Conn, error) {
	for {
		conn, err := l.AcceptTCP()
		if errors.Is(err, net.ErrClosed) {
			return nil, err
		}
		if err != nil {
			l.sampled.Error().Err(err).Msg("cannot accept a connection")
			select {
			case <-time.After(50 * time.Millisecond):
			case <-l.node.stop:
			}
			continue
		}
		if admitted := l.node.sockets.admit(conn); admitted != nil {
			return admitted, nil
		}
		l.sampled.Warn().Int("descriptor_limit", l.node.sockets.limit).
			Msg("refusing connections: the limit on open files is near; raise it with ulimit -n")
		// A new socket has room for this, and a client that misses it sees the close.
		_, _ = conn.Write(l.refusal)
		_ = conn.Close()
	}
}

func (n *Node) acceptAMQP(l net.Listener, secure *tls.Config) {
	for {
		conn, err := l.Accept()
		if err != nil {
			return
		}
		if n.member != nil {
			n.running.Go(func() { n.routeAMQP(conn.(*countedConn), secure) })
			continue
		}
		socket := conn
		if secure != nil {
			socket = tls.Server(conn, secure)
		}
		served := false
		n.with(func(in *instance) {
			in.amqp.Serve(socket)
			served = true
		})
		if !served {
			_ = conn.Close() // nothing was written
		}
	}
}

// dialAddress returns an address at which this machine reaches l.
func dialAddress(l net.Listener) string {
	addr := *l.Addr().(*net.TCPAddr)
	if addr.IP.IsUnspecified() {
		addr.IP = net.IPv4(127, 0, 0, 1)
	}
	return addr.String()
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

// URL returns where the default user reaches the default vhost, or nil if plain
// AMQP is off.
func (n *Node) URL() *url.URL { return n.url("amqp", n.amqp) }

// TLSURL is URL for the TLS listener, or nil if there is none.
func (n *Node) TLSURL() *url.URL { return n.url("amqps", n.amqps) }

func (n *Node) url(scheme string, l net.Listener) *url.URL {
	if l == nil {
		return nil
	}
	u := &url.URL{Scheme: scheme, User: n.login, Host: dialAddress(l)}
	// Some clients read a lone slash as the vhost with an empty name.
	if name := n.config.DefaultVHost; name != "/" {
		u.Path, u.RawPath = "/"+name, "/"+url.PathEscape(name)
	}
	return u
}

func (n *Node) closeListeners() {
	for _, l := range []net.Listener{n.amqp, n.amqps, n.web.plain, n.web.secure} {
		if l != nil {
			_ = l.Close() // it holds nothing that could be lost
		}
	}
}
