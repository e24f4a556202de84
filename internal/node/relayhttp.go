package node

import (
	"context"
	"errors"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"net/netip"
	"time"

	"github.com/settmq/settmq/internal/cluster"
	"github.com/settmq/settmq/internal/management"
)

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

func (l *relayedHTTP) close() { l.web.close() }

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
