package relay

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"net/http/httputil"
	"net/netip"
	"time"

	"github.com/settmq/settmq/internal/auth"
	"github.com/settmq/settmq/internal/cluster"
	"github.com/settmq/settmq/internal/listener"
	"github.com/settmq/settmq/internal/session"
)

// httpPatience is how long a relayed client may take over its body, or over one
// piece of the answer.
const httpPatience = time.Minute

// relayedHTTP serves the HTTP clients of other nodes. It is its own listener.
type relayedHTTP struct {
	conns  chan net.Conn
	closed chan struct{}
	server *listener.HTTPServer
}

type relayedKey struct{}

func (l *relayedHTTP) open(config Config) {
	l.conns, l.closed = make(chan net.Conn), make(chan struct{})
	l.server = listener.NewHTTPServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		relayed := r.Context().Value(relayedKey{}).(*cluster.Relayed)
		r.TLS = relayed.ClientTLS()
		if relayed.Client.Operator {
			r = r.WithContext(auth.WithOperator(r.Context()))
		}
		config.HTTP.ServeHTTP(w, r)
	}), config.Logger)
	l.server.Server.MaxHeaderBytes = http.DefaultMaxHeaderBytes // the other member has held the client to its limit
	l.server.Server.ConnContext = func(ctx context.Context, c net.Conn) context.Context { return context.WithValue(ctx, relayedKey{}, c) }
	l.server.Serve(l)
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

// Close is called once, by the server.
func (l *relayedHTTP) Close() error {
	close(l.closed)
	return nil
}

// RouteHTTP has the leader answer a request.
func (rl *Relay) RouteHTTP(w http.ResponseWriter, r *http.Request) {
	_ = http.NewResponseController(w).SetWriteDeadline(time.Time{}) // an earlier request may have left one
	client := cluster.Client{TLS: tlsOf(r.TLS), Operator: auth.OperatorOf(r.Context()) != nil}
	if local, ok := r.Context().Value(http.LocalAddrContextKey).(*net.TCPAddr); ok {
		client.Remote, _ = netip.ParseAddrPort(r.RemoteAddr) // over TCP it is one
		client.Local = local.AddrPort()
	}
	leader, err := rl.cluster.Relay(r.Context(), client)
	if err == nil {
		rl.proxy(w, r, leader)
		return
	}
	var leadership *cluster.Leadership
	if errors.Is(err, cluster.ErrLocal) {
		rl.config.WithLeader(func(t *cluster.Leadership, _ *session.Host) { leadership = t })
		if err = cluster.ErrDeposed; leadership != nil {
			err = leadership.Current()
		}
	}
	if err != nil {
		rl.config.Unavailable(w, err.Error())
		return
	}
	rl.config.HTTP.ServeHTTP(w, r)
}

func (rl *Relay) proxy(w http.ResponseWriter, r *http.Request, leader net.Conn) {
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
		ErrorLog: listener.HTTPLog(rl.config.Logger),
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, _ error) {
			rl.config.Unavailable(w, "the cluster's leader did not answer; the request may or may not have taken effect")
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

// tlsOf describes a client's TLS for the leader.
func tlsOf(state *tls.ConnectionState) *cluster.TLS {
	if state == nil {
		return nil
	}
	described := &cluster.TLS{Version: state.Version, CipherSuite: state.CipherSuite}
	if len(state.VerifiedChains) > 0 {
		described.Certificate = state.VerifiedChains[0][0].Raw
	}
	return described
}
