package node

import (
	"net"
	"net/http"

	"github.com/settmq/settmq/internal/management"
)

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

// prometheus names the service that gives metrics with no login.
const prometheus = "prometheus"

// servePrometheus answers for this node alone, whether or not it leads.
func (n *Node) servePrometheus(w http.ResponseWriter, r *http.Request) {
	var api *management.Server
	n.with(func(in *instance) { api = in.management })
	switch {
	case api != nil:
		api.ServePrometheus(w, r)
	case n.member != nil:
		n.member.ServePrometheus(w, r)
	default:
		management.Unavailable(w, "the broker has stopped")
	}
}

// managementConfig is the part of an instance's API that the node knows.
func (n *Node) managementConfig() management.Config {
	c := management.Config{Logger: n.config.Logger, Version: Version, Pprof: n.config.Pprof, Resources: n.resources}
	c.DataDir, c.ConsumerTimeout, c.ClientCertificates = n.config.DataDir, n.config.ConsumerTimeout, n.config.TLSClientCA != ""
	c.PerObjectMetrics, c.Started = n.config.PrometheusPerObject, n.started
	c.Tokens = n.config.ofHTTP()
	for _, p := range n.ports {
		name := p.service.listed
		if p.secure {
			name = p.service.secureListed
		}
		c.Listeners = append(c.Listeners, management.Listener{Protocol: name, Addr: p.Addr().(*net.TCPAddr).AddrPort()})
	}
	return c
}

func (n *Node) resources() management.Resources {
	r := management.Resources{MemoryLimit: max(n.config.MemoryLimit, 0), Full: n.sockets.Full()}
	r.Descriptors, r.DescriptorLimit = n.sockets.Descriptors()
	if n.disk != nil {
		if usage, err := n.disk.Usage(); err == nil {
			r.DiskUsed, r.DiskFree, r.DiskFreeLimit = usage.Bytes, usage.Free, usage.FreeLimit
		}
	}
	if n.certificates != nil {
		r.CertificateExpiry = n.certificates.Expiry()
	}
	return r
}
