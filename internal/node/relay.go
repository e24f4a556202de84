package node

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"net/netip"
	"sync"
	"time"

	"github.com/settmq/settmq/amqp"
	"github.com/settmq/settmq/internal/cluster"
	"github.com/settmq/settmq/internal/management"
)

// leasedConn is a client of the leader itself. What it has read is acted on
// only while no other node can be leading.
type leasedConn struct {
	*countedConn
	tenure *cluster.Tenure // nil until the client is the instance's
}

func (c *leasedConn) Read(b []byte) (int, error) {
	n, err := c.countedConn.Read(b)
	if n > 0 && c.tenure != nil {
		if err := c.tenure.Current(); err != nil {
			return 0, err
		}
	}
	return n, err
}

// routeAMQP gives a client to the leader's instance, here or on another node.
func (n *Node) routeAMQP(conn *countedConn, secure *tls.Config) {
	const handshakeTimeout = 10 * time.Second
	ctx, leased := n.member.clients, &leasedConn{countedConn: conn}
	var socket net.Conn = leased
	client := cluster.Client{Remote: conn.RemoteAddr().(*net.TCPAddr).AddrPort(), Local: conn.LocalAddr().(*net.TCPAddr).AddrPort()}
	if secure != nil {
		ctx, cancel := context.WithTimeout(ctx, handshakeTimeout)
		defer cancel()
		server := tls.Server(leased, secure)
		if err := server.HandshakeContext(ctx); err != nil {
			n.config.Logger.Warn().Stringer("peer", conn.RemoteAddr()).Err(err).Msg("TLS handshake failed")
			_ = conn.Close() // there is nobody to tell
			return
		}
		socket, client.TLS = server, tlsOf(new(server.ConnectionState()))
	}
	for {
		leader, err := n.member.Relay(ctx, client)
		switch {
		case err == nil:
			splice(ctx, socket, conn, leader)
			return
		case !errors.Is(err, cluster.ErrLocal):
			refuse(socket, conn, err)
			return
		}
		n.with(func(in *instance) {
			leased.tenure = in.tenure
			in.amqp.Serve(socket)
		})
		if leased.tenure != nil {
			return
		}
		time.Sleep(time.Millisecond) // the instance has just ended, and the cluster is about to know
	}
}

// refuse tells a client why, once it has spoken: closing over unread bytes would
// reset the connection, and lose the reason.
func refuse(socket, transport net.Conn, why error) {
	_ = socket.SetDeadline(time.Now().Add(200 * time.Millisecond))
	_, _ = socket.Read(make([]byte, 64))
	_, _ = socket.Write(amqp.Unavailable(why.Error()))
	_ = transport.Close() // the client learns of any of these failures by the close
}

// splice copies both ways until either side ends. What the leader has said last,
// such as why it closes, still reaches the client.
func splice(ctx context.Context, client, transport, leader net.Conn) {
	const lastWords = 2 * time.Second
	defer context.AfterFunc(ctx, func() { _ = transport.Close() })()
	var toLeader sync.WaitGroup
	toLeader.Go(func() {
		pipe(leader, client)
		// The leader reads what was sent, sees the end, and closes its side.
		_ = leader.(interface{ CloseWrite() error }).CloseWrite()
		_ = leader.SetReadDeadline(time.Now().Add(lastWords))
		_ = client.SetWriteDeadline(time.Now().Add(lastWords))
	})
	pipe(client, leader)
	_, _ = leader.Close(), transport.Close() // either may be closed already
	toLeader.Wait()
}

// pipe copies until an error. Its buffer is small while the connection is quiet.
func pipe(to io.Writer, from io.Reader) {
	const quietBytes, busyBytes = 2 << 10, 64 << 10
	buffer := make([]byte, quietBytes)
	for {
		n, err := from.Read(buffer)
		if n > 0 {
			if _, err := to.Write(buffer[:n]); err != nil {
				return
			}
		}
		if err != nil {
			return
		}
		if n == quietBytes && len(buffer) == quietBytes {
			buffer = make([]byte, busyBytes)
		}
	}
}

// serveRelayed takes a client of another node.
func (n *Node) serveRelayed(client *cluster.Relayed) {
	served := false
	if client.Client.HTTP {
		served = n.member.relayed.offer(client)
	} else {
		n.with(func(in *instance) {
			if served = in.tenure == client.Tenure; served {
				in.amqp.Serve(client)
			}
		})
	}
	if !served {
		_ = client.Close() // nothing was written
	}
}

// relayedHTTP serves the HTTP clients of other nodes. It is its own listener.
type relayedHTTP struct {
	conns  chan net.Conn
	closed chan struct{}
	web    web
}

type relayedKey struct{}

func (l *relayedHTTP) open(n *Node) {
	l.conns, l.closed = make(chan net.Conn), make(chan struct{})
	l.web.server = &http.Server{
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			r.TLS = r.Context().Value(relayedKey{}).(*cluster.Relayed).ClientTLS()
			n.serveHTTP(w, r)
		}),
		ReadHeaderTimeout: 10 * time.Second, IdleTimeout: time.Minute, ErrorLog: log.New(httpLog{n}, "", 0),
		ConnContext: func(ctx context.Context, c net.Conn) context.Context { return context.WithValue(ctx, relayedKey{}, c) },
		ConnState: func(_ net.Conn, state http.ConnState) {
			switch state {
			case http.StateNew:
				l.web.running.Add(1)
			case http.StateClosed, http.StateHijacked:
				l.web.running.Done()
			}
		},
	}
	l.web.running.Go(func() { _ = l.web.server.Serve(l) }) // it returns once l is closed
}

func (l *relayedHTTP) offer(c net.Conn) bool {
	select {
	case l.conns <- c:
		return true
	case <-l.closed:
		return false
	}
}

func (l *relayedHTTP) Accept() (net.Conn, error) {
	select {
	case c := <-l.conns:
		return c, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (l *relayedHTTP) Addr() net.Addr { return new(net.TCPAddr) }
func (l *relayedHTTP) close()         { l.web.close() }

// Close is called once, by the server.
func (l *relayedHTTP) Close() error {
	close(l.closed)
	return nil
}

// routeHTTP answers what is about this node, and has the leader answer the rest.
func (n *Node) routeHTTP(w http.ResponseWriter, r *http.Request) {
	if n.Registry() == nil && n.member.standby.Answer(w, r) {
		return
	}
	_ = http.NewResponseController(w).SetWriteDeadline(time.Time{}) // an earlier request may have left one
	client := cluster.Client{HTTP: true, TLS: tlsOf(r.TLS)}
	client.Remote, _ = netip.ParseAddrPort(r.RemoteAddr) // the listener is TCP
	client.Local = r.Context().Value(http.LocalAddrContextKey).(*net.TCPAddr).AddrPort()
	leader, err := n.member.Relay(r.Context(), client)
	if err == nil {
		n.proxy(w, r, leader)
		return
	}
	var tenure *cluster.Tenure
	if errors.Is(err, cluster.ErrLocal) {
		n.with(func(in *instance) { tenure = in.tenure })
		if err = cluster.ErrDeposed; tenure != nil {
			err = tenure.Current()
		}
	}
	if err != nil {
		management.Unavailable(w, err.Error())
		return
	}
	n.serveHTTP(w, r)
}

// httpPatience is how long a relayed client may take over its body, or over one
// piece of the answer.
const httpPatience = time.Minute

func (n *Node) proxy(w http.ResponseWriter, r *http.Request, leader net.Conn) {
	defer func() { _ = leader.Close() }() // it never fails
	control := http.NewResponseController(w)
	if r.ContentLength != 0 {
		_ = control.SetReadDeadline(time.Now().Add(httpPatience)) // if it is closed, the read says so
	}
	(&httputil.ReverseProxy{
		Rewrite: func(p *httputil.ProxyRequest) {
			p.Out.URL.Scheme, p.Out.URL.Host, p.Out.URL.RawQuery = "http", "leader", p.In.URL.RawQuery
			for _, name := range []string{"Forwarded", "X-Forwarded-For", "X-Forwarded-Host", "X-Forwarded-Proto"} {
				if values := p.In.Header.Values(name); values != nil {
					p.Out.Header[name] = values
				}
			}
		},
		Transport: &http.Transport{
			DialContext:       func(context.Context, string, string) (net.Conn, error) { return leader, nil },
			DisableKeepAlives: true, DisableCompression: true,
		},
		ErrorLog: log.New(httpLog{n}, "", 0),
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, _ error) {
			management.Unavailable(w, "the cluster's leader did not answer; the request may or may not have taken effect")
		},
	}).ServeHTTP(patientWriter{w, control}, r)
}

type patientWriter struct {
	http.ResponseWriter
	control *http.ResponseController
}

func (w patientWriter) Write(b []byte) (int, error) {
	_ = w.control.SetWriteDeadline(time.Now().Add(httpPatience)) // if it is closed, the write says so
	return w.ResponseWriter.Write(b)
}

func (w patientWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }
