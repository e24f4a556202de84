package cluster

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net"
	"net/netip"
	"time"

	"go.etcd.io/raft/v3"
)

const (
	// electionHold is how long after losing its leader a node still holds new
	// clients. Past that it is likely in a minority, and they should try another.
	electionHold = 2 * time.Second
	// longestHold bounds a client's wait for a leader that is starting its broker.
	longestHold = 8 * time.Second
)

var (
	// ErrLocal is Relay's answer when this node's own broker takes clients.
	ErrLocal = errors.New("this node is the leader")

	errNoLeader   = errors.New("this node cannot reach a majority of the cluster")
	errNotServing = errors.New("the cluster's leader is not ready")
	errFull       = errors.New("too many connections for the broker's limit on open files")
)

// Client is what the leader must know of an HTTP client of another node.
type Client struct {
	// Sessions says that it is no client, but the link for all that node's sessions.
	Sessions      bool `json:",omitempty"`
	Operator      bool `json:",omitempty"` // it has come in on that node's control socket
	Remote, Local netip.AddrPort
	TLS           *TLS `json:",omitempty"`
}

// TLS describes a client's TLS, which ends at the node that it connected to.
type TLS struct {
	Version, CipherSuite uint16
	// Certificate is the client's, if that node has verified one, in DER.
	Certificate []byte `json:",omitempty"`
}

func (t *TLS) state() (*tls.ConnectionState, error) {
	if t == nil {
		return nil, nil
	}
	s := &tls.ConnectionState{Version: t.Version, CipherSuite: t.CipherSuite, HandshakeComplete: true}
	if t.Certificate != nil {
		certificate, err := x509.ParseCertificate(t.Certificate)
		if err != nil {
			return nil, err
		}
		s.PeerCertificates = []*x509.Certificate{certificate}
		s.VerifiedChains = [][]*x509.Certificate{s.PeerCertificates}
	}
	return s, nil
}

// Relayed is an HTTP client of another node, or the link for its sessions, as the leader sees it.
type Relayed struct {
	net.Conn
	Client Client
	// Member is the name of that node.
	Member string
	// Leadership is that of the broker which the client was accepted for.
	Leadership *Leadership

	tls   *tls.ConnectionState
	via   uint64
	since time.Duration
}

// RemoteAddr returns the client's own address.
func (r *Relayed) RemoteAddr() net.Addr { return net.TCPAddrFromAddrPort(r.Client.Remote) }

// LocalAddr returns the address that the client connected to.
func (r *Relayed) LocalAddr() net.Addr { return net.TCPAddrFromAddrPort(r.Client.Local) }

// ClientTLS returns the state of the client's own TLS, or nil if it has none.
func (r *Relayed) ClientTLS() *tls.ConnectionState { return r.tls }

func (r *Relayed) Read(b []byte) (int, error) {
	n, err := r.Conn.Read(b)
	if n > 0 {
		if err := r.Leadership.Current(); err != nil {
			return 0, err
		}
	}
	return n, err
}

// CloseWrite ends the leader's side of the stream.
func (r *Relayed) CloseWrite() error { return r.Conn.(*conn).CloseWrite() }

// Close implements net.Conn.
func (r *Relayed) Close() error {
	c := r.Leadership.cluster
	c.mu.Lock()
	delete(c.relays.accepted, r)
	c.mu.Unlock()
	return r.Conn.Close()
}

// relays cuts relayed clients when the node at the other end is gone. The
// Cluster's mutex guards it.
type relays struct {
	ctx     context.Context // of the connections to the present leader
	cancel  context.CancelFunc
	changed time.Duration // when the leader last changed

	link   *conn // of this node's sessions
	linked uint64

	accepted map[*Relayed]struct{}
}

func (rs *relays) follow(now time.Duration) {
	if rs.cancel != nil {
		rs.cancel()
	}
	rs.ctx, rs.cancel, rs.changed = nil, nil, now
}

// prune frees what the clients of a silent member hold, such as unacked messages.
func (rs *relays) prune(k *core) {
	const everyTicks = 5
	rs.pruneLink(k)
	if k.ticks%everyTicks != 0 {
		return
	}
	for r := range rs.accepted {
		if !k.running(r.via) && k.now()-r.since > k.timing.silence() {
			_ = r.Conn.Close() // it never fails
		}
	}
}

// pruneLink leaves a leader that has been replaced a tick to be heard out, since after a
// hand-over its last deliveries may be on their way. One that is only silent gets longer:
// if it is heard again, the sessions lose nothing.
func (rs *relays) pruneLink(k *core) {
	leader, since := k.liveLeader(), k.now()-rs.changed
	if rs.link != nil && leader != rs.linked && (since > k.timing.silence() || (leader != raft.None && since > k.timing.tick())) {
		rs.link.release()
		rs.link = nil
	}
}

// Link waits for a leader, and returns a connection to its broker for this node's sessions,
// or ErrLocal. The connection is closed once that node no longer leads.
func (c *Cluster) Link(ctx context.Context) (net.Conn, error) {
	for ctx.Err() == nil {
		leader, lasts, err := c.awaitLeader(ctx, false)
		if err != nil {
			return nil, err
		}
		// Only the dial ends with the leader.
		open, abandon := context.WithCancel(ctx)
		stop := context.AfterFunc(lasts, abandon)
		cn, _, err := c.dial(open, c.locate(leader).Address, hello{Purpose: forRelay, To: leader, Client: &Client{Sessions: true}})
		stop()
		if err != nil {
			abandon()
			sleep(lasts, retryEvery/2)
			continue
		}
		release := cn.release
		cn.release = func() { release(); abandon() }
		c.mu.Lock()
		c.relays.link, c.relays.linked = cn, leader
		c.mu.Unlock()
		return cn, nil
	}
	return nil, context.Cause(ctx)
}

// Admit holds a new client through an election, and returns why it should try another node.
// linked waits until this node's sessions have a leader.
func (c *Cluster) Admit(ctx context.Context, linked func(context.Context) error) error {
	ctx, cancel := context.WithTimeoutCause(ctx, c.timing().scale(longestHold), errNotServing)
	defer cancel()
	for ctx.Err() == nil {
		if _, _, err := c.awaitLeader(ctx, true); err != nil && !errors.Is(err, ErrLocal) {
			return err
		}
		awhile, cancel := context.WithTimeout(ctx, retryEvery)
		err := linked(awhile)
		cancel()
		if err == nil {
			return nil
		}
	}
	return context.Cause(ctx)
}

// Staying returns the names of the members that are running and not about to stop.
func (c *Cluster) Staying() (names []string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	k := c.core
	for _, m := range k.roster().Members {
		if m.ID == k.self.ID || (k.running(m.ID) && !k.peers[m.ID].note.Leaving && !k.peers[m.ID].gone) {
			names = append(names, m.Name)
		}
	}
	return names
}

// Relay connects an HTTP client to the leader's broker, or returns ErrLocal. It holds
// the client through an election. The connection is closed if the leader changes.
func (c *Cluster) Relay(ctx context.Context, client Client) (net.Conn, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, c.timing().scale(longestHold), errNotServing)
	defer cancel()
	for {
		leader, lasts, err := c.awaitLeader(ctx, true)
		if err != nil {
			return nil, err
		}
		// The descriptor is counted before it is opened, or all the clients held
		// through an election would take theirs at once.
		c.config.Count(1)
		if c.config.Full() {
			c.config.Count(-1)
			return nil, errFull
		}
		// ctx bounds the dial, and not the connection.
		lasts, abandon := context.WithCancel(lasts)
		stop := context.AfterFunc(ctx, abandon)
		cn, answer, err := c.dial(lasts, c.locate(leader).Address, hello{Purpose: forRelay, To: leader, Client: &client})
		c.config.Count(-1)
		stop()
		if err == nil {
			release := cn.release
			cn.release = func() { release(); abandon() }
			return cn, nil
		}
		abandon()
		if answer.Refusal == errFull.Error() {
			return nil, errFull
		}
		if !sleep(ctx, retryEvery/2) {
			return nil, context.Cause(ctx)
		}
	}
}

// awaitLeader returns another node that leads, and a context that lasts while it does. If
// impatient, it fails once there has been none for longer than an election takes.
func (c *Cluster) awaitLeader(ctx context.Context, impatient bool) (leader uint64, lasts context.Context, err error) {
	rs := &c.relays
	for {
		c.mu.Lock()
		changed := c.changed
		leader = c.summary.leader
		switch {
		case c.ctx.Err() != nil:
			err = errClosed
		case c.summary.serving:
			err = ErrLocal
		case impatient && leader == raft.None && c.now()-rs.changed > c.timing().scale(electionHold):
			if err = errNoLeader; c.core == nil {
				err = errUnformed
			}
		case leader != raft.None && leader != c.self.ID:
			if rs.ctx == nil {
				rs.ctx, rs.cancel = context.WithCancel(c.ctx)
			}
			lasts = rs.ctx
		}
		c.mu.Unlock()
		if err != nil || lasts != nil {
			return leader, lasts, err
		}
		select {
		case <-changed:
		case <-c.ctx.Done():
		case <-ctx.Done():
			return leader, nil, context.Cause(ctx)
		}
	}
}

// takeRelay gives the broker another node's client, once it takes clients.
// After a success the connection is the broker's.
func (c *Cluster) takeRelay(cn *conn, h hello) (err error) {
	if h.Client == nil {
		return errors.New("no client was named")
	}
	if !h.Client.Sessions && c.config.Full() {
		return errFull
	}
	r := &Relayed{Conn: cn, Client: *h.Client, Member: h.Name, via: h.ID, since: c.now()}
	if r.tls, err = r.Client.TLS.state(); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeoutCause(c.ctx, c.timing().scale(longestHold), errNotServing)
	defer cancel()
	err = c.await(ctx, func(k *core) (bool, error) {
		if !k.leads() {
			return false, ErrDeposed
		}
		if !k.serving() {
			return false, nil
		}
		if c.relays.accepted == nil {
			c.relays.accepted = map[*Relayed]struct{}{}
		}
		r.Leadership, c.relays.accepted[r] = c.leadership, struct{}{}
		return true, nil
	})
	if err != nil {
		return err
	}
	if cn.writeJSON(frameHello, c.introduce(hello{})) != nil {
		return r.Close()
	}
	_ = cn.SetDeadline(time.Time{}) // if it is closed, the first read says so
	cn.in, cn.out = nil, nil
	c.config.Serve(r)
	return nil
}
