package node

import (
	"crypto/tls"
	"log"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/settmq/settmq/internal/definitions"
	"github.com/settmq/settmq/internal/management"
	"github.com/settmq/settmq/internal/vhost"
)

// web is the node's HTTP side. Like the AMQP listeners it outlasts an instance,
// and hands each request to the present one.
type web struct {
	plain, secure net.Listener
	server        *http.Server
	running       sync.WaitGroup // the accept loops and the connections
}

func (n *Node) listenHTTP() (err error) {
	if n.config.HTTPAddr != "" {
		if n.web.plain, err = n.listen("HTTP", n.config.HTTPAddr); err != nil {
			return err
		}
	}
	if n.config.HTTPSAddr != "" {
		n.web.secure, err = n.listen("HTTPS", n.config.HTTPSAddr)
	}
	return err
}

// startHTTP serves h on the HTTP listeners. Bodies and answers get their
// deadlines from the handler, since a backup may rightly take hours.
func (n *Node) startHTTP(h http.Handler) {
	w := &n.web
	w.server = &http.Server{
		Handler: h, ReadHeaderTimeout: 10 * time.Second, IdleTimeout: time.Minute, MaxHeaderBytes: 64 << 10,
		ErrorLog: log.New(httpLog{n}, "", 0),
		ConnState: func(conn net.Conn, state http.ConnState) {
			noteHTTPState(conn, state)
			switch state {
			case http.StateNew:
				w.running.Add(1)
			case http.StateClosed, http.StateHijacked:
				w.running.Done()
			}
		},
	}
	conns := newHTTPConns(n.config.MemoryLimit)
	// Serve returns only once its listener is closed.
	if w.plain != nil {
		w.running.Go(func() { _ = w.server.Serve(&httpListener{Listener: w.plain, conns: conns}) })
	}
	if w.secure != nil {
		secure := tls.NewListener(&httpListener{Listener: w.secure, conns: conns}, n.certificates.forHTTP())
		w.running.Go(func() { _ = w.server.Serve(secure) })
	}
}

// close cuts the HTTP connections, and returns once their requests have ended.
func (w *web) close() {
	if w.server != nil {
		_ = w.server.Close() // it fails only for a listener that is closed already
	}
	w.running.Wait()
}

type httpLog struct{ node *Node }

func (l httpLog) Write(line []byte) (int, error) {
	event := l.node.config.Logger.Debug()
	if strings.Contains(string(line), "panic") {
		event = l.node.config.Logger.Error()
	}
	event.Str("detail", strings.TrimSpace(string(line))).Msg("HTTP connection failed")
	return len(line), nil
}

// serveHTTP hands a request to the present instance.
func (n *Node) serveHTTP(w http.ResponseWriter, r *http.Request) {
	var api *management.Server
	n.with(func(in *instance) { api = in.management })
	if api == nil {
		management.Unavailable(w, "the broker has stopped")
		return
	}
	api.ServeHTTP(w, r)
}

// managementConfig is the part of an instance's API that the node knows.
func (n *Node) managementConfig() management.Config {
	c := management.Config{Logger: n.config.Logger, Version: Version, Pprof: n.config.Pprof, Resources: n.resources}
	c.DataDir, c.ConsumerTimeout, c.ClientCertificates = n.config.DataDir, n.config.ConsumerTimeout, n.config.TLSClientCA != ""
	for _, l := range []struct {
		protocol string
		net.Listener
	}{{"amqp", n.amqp}, {"amqp/ssl", n.amqps}, {"http", n.web.plain}, {"https", n.web.secure}} {
		if l.Listener != nil {
			c.Listeners = append(c.Listeners, management.Listener{Protocol: l.protocol, Addr: l.Addr().(*net.TCPAddr).AddrPort()})
		}
	}
	return c
}

func (n *Node) resources() management.Resources {
	r := management.Resources{MemoryLimit: max(n.config.MemoryLimit, 0), Descriptors: n.sockets.limit - n.sockets.spare(), DescriptorLimit: n.sockets.limit}
	r.Full = n.sockets.full()
	if n.disk != nil {
		if usage, err := n.disk.Usage(); err == nil {
			r.DiskUsed, r.DiskFree, r.DiskFreeLimit = usage.Bytes, usage.Free, usage.FreeLimit
		}
	}
	if n.certificates != nil {
		r.CertificateExpiry = n.certificates.current.Load().Certificates[0].Leaf.NotAfter
	}
	return r
}

// forHTTP asks for no client certificate: a browser has none, and the API has
// its own login.
func (cs *certificates) forHTTP() *tls.Config {
	return &tls.Config{MinVersion: tls.VersionTLS12, GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) {
		return &cs.current.Load().Certificates[0], nil
	}}
}

// HTTPURL returns the address of the HTTP API and the console,
// or nil if there is no such listener.
func (n *Node) HTTPURL() *url.URL { return n.webURL("http", n.web.plain) }

// HTTPSURL is HTTPURL for the TLS listener.
func (n *Node) HTTPSURL() *url.URL { return n.webURL("https", n.web.secure) }

func (n *Node) webURL(scheme string, l net.Listener) *url.URL {
	if l == nil {
		return nil
	}
	return &url.URL{Scheme: scheme, Host: dialAddress(l)}
}

// readDefinitions returns what is in the definitions file or directory, or nil if none is set.
func (c *Config) readDefinitions() (*vhost.Definitions, error) {
	if c.Definitions == "" {
		return nil, nil
	}
	d, skipped, err := definitions.Load(c.Definitions)
	if err != nil {
		return nil, err
	}
	for _, s := range skipped {
		c.Logger.Warn().Str("entry", s.Entry).Str("reason", s.Reason).Msg("a definition was left out")
	}
	return d, nil
}
