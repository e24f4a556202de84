package management

import (
	"cmp"
	"crypto/tls"
	"maps"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strings"

	"github.com/settmq/settmq/internal/auth"
	"github.com/settmq/settmq/internal/definitions"
	"github.com/settmq/settmq/internal/reply"
	"github.com/settmq/settmq/internal/vhost"
)

// connection is a connection with its state at one moment.
type connection struct {
	vhost.Connection
	vhost.Description
}

func describe(c vhost.Connection) *connection { return &connection{c, c.Describe()} }

func hostAndPort(addr net.Addr) (string, uint16) {
	parsed, err := netip.ParseAddrPort(addr.String())
	if err != nil {
		return addr.String(), 0
	}
	return parsed.Addr().String(), parsed.Port()
}

func (c *connection) brief() object {
	host, port := hostAndPort(c.Peer)
	return object{"name": c.Name(), "peer_host": host, "peer_port": port}
}

// connections returns those that the path names, of the ones that its user may
// see: monitoring sees all, and others their own.
func (r *request) connections() ([]vhost.Connection, error) {
	all := isMonitor(r.user) && (r.Method != http.MethodDelete || isAdministrator(r.user))
	if r.has("user") && !all && r.PathValue("user") != r.user.Name {
		return nil, refused("User not authorised to access object")
	}
	found := slices.DeleteFunc(r.registry.Connections(), func(c vhost.Connection) bool {
		return (r.vhost != nil && c.VHost != r.vhost.Name) || (r.has("user") && c.User != r.PathValue("user")) ||
			(r.has("connection") && c.Name() != r.PathValue("connection"))
	})
	foreign := func(c vhost.Connection) bool { return !all && c.User != r.user.Name }
	switch {
	case r.has("connection") && len(found) == 0:
		return nil, errNotFound
	case r.has("connection") && foreign(found[0]):
		return nil, refused("User not authorised to access object")
	}
	return slices.DeleteFunc(found, foreign), nil
}

type connectionKey uint64

func (c *connection) subject() subject {
	return subject{connectionKey(c.ID), []count{{"recv_oct", c.ReceivedBytes}, {"send_oct", c.SentBytes}}}
}

func (s *Server) watchConnections(r *request, all []vhost.Connection) {
	watch(&s.samples, r, all, func(c vhost.Connection) subject { return describe(c).subject() })
}

func (s *Server) connectionObject(of vhost.Connection) object {
	c := describe(of)
	o := object{
		"node": s.config.NodeName, "vhost": c.VHost, "user": c.User, "type": "network", "state": "running",
		"protocol": c.Protocol, "auth_mechanism": c.Mechanism, "client_properties": definitions.TableMap(c.Properties),
		"channels": c.ChannelCount(), "channel_max": c.ChannelMax, "frame_max": c.FrameMax, "timeout": int(c.Heartbeat.Seconds()),
		"connected_at": c.Since.UnixMilli(), "ssl": c.TLS != nil,
	}
	o["host"], o["port"] = hostAndPort(c.Local)
	maps.Copy(o, c.brief())
	maps.Copy(o, s.samples.rated(c.subject()))
	if c.Blocked {
		o["state"] = "blocked"
	} else if s.registry.Alarm() != "" {
		o["state"] = "blocking"
	}
	v, _ := c.Properties.Get("connection_name")
	if name, ok := v.AsString(); ok {
		o["user_provided_name"] = definitions.Text(name)
	}
	if c.TLS != nil {
		o["ssl_protocol"], o["ssl_cipher"] = strings.Replace(tls.VersionName(c.TLS.Version), "TLS ", "tlsv", 1), tls.CipherSuiteName(c.TLS.CipherSuite)
		if chain := c.TLS.PeerCertificates; len(chain) > 0 {
			o["peer_cert_subject"], o["peer_cert_issuer"] = auth.DistinguishedName(chain[0].RawSubject), auth.DistinguishedName(chain[0].RawIssuer)
		}
	}
	return o
}

func (s *Server) listConnections(r *request) error {
	all, err := r.connections()
	if err != nil {
		return err
	}
	return listing[vhost.Connection]{
		items: all, name: vhost.Connection.Name, render: s.connectionObject,
		prepare: func(page []vhost.Connection) { s.watchConnections(r, page) },
	}.serve(r)
}

func (s *Server) getConnection(r *request) error {
	found, err := r.connections()
	if err != nil {
		return err
	}
	s.watchConnections(r, found)
	return r.show(s.connectionObject(found[0]))
}

func (s *Server) closeConnections(r *request) error {
	found, err := r.connections()
	reason := strings.ToValidUTF8(cmp.Or(r.Header.Get("X-Reason"), "Closed via management plugin"), "?")
	for _, c := range found {
		c.Close(reply.ConnectionForced.Errorf("%s", reason))
	}
	return r.done(err)
}
