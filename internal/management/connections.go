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
	"time"

	"github.com/settmq/settmq/internal/auth"
	"github.com/settmq/settmq/internal/definitions"
	"github.com/settmq/settmq/internal/reply"
	"github.com/settmq/settmq/internal/session"
)

// connection is a connection with its state at one moment.
type connection struct {
	session.Connection
	session.Description
}

func describe(c session.Connection) *connection { return &connection{c, c.Describe()} }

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
func (r *request) connections() ([]session.Connection, error) {
	all := isMonitor(r.user) && (r.Method != http.MethodDelete || isAdministrator(r.user))
	if r.has("user") && !all && r.PathValue("user") != r.user.Name {
		return nil, refused("User not authorised to access object")
	}
	found := slices.DeleteFunc(r.admin.Connections(), func(c session.Connection) bool {
		return (r.vhost != nil && c.VHost != r.vhost.Name) || (r.has("user") && c.User != r.PathValue("user")) ||
			(r.has("connection") && c.Name() != r.PathValue("connection"))
	})
	foreign := func(c session.Connection) bool { return !all && c.User != r.user.Name }
	switch {
	case r.has("connection") && len(found) == 0:
		return nil, errNotFound
	case r.has("connection") && foreign(found[0]):
		return nil, refused("User not authorised to access object")
	}
	return slices.DeleteFunc(found, foreign), nil
}

type connectionKey uint64

func byteCounts(n session.ClientCounts) []count {
	return []count{{"recv_oct", n.ReceivedBytes}, {"send_oct", n.SentBytes}}
}

func (c *connection) subject() subject {
	return subject{connectionKey(c.ID), byteCounts(c.ClientCounts)}
}

func (s *Server) watchConnections(r *request, all []session.Connection) {
	watch(s.samples, r, all, func(c session.Connection) subject { return describe(c).subject() })
}

func (s *Server) connectionObject(of session.Connection) object {
	c := describe(of)
	o := object{
		"node": s.config.NodeName, "vhost": c.VHost, "user": c.User, "user_who_performed_action": c.User, "type": "network", "state": "running",
		"protocol": c.Protocol, "auth_mechanism": c.Mechanism, "client_properties": definitions.TableMap(c.Properties),
		"channels": c.ChannelCount(), "channel_max": c.ChannelMax, "frame_max": c.FrameMax, "timeout": int(c.Heartbeat.Seconds()),
		"connected_at": c.Since.UnixMilli(), "ssl": c.TLS != nil, "recv_cnt": c.Reads, "send_cnt": c.Writes, "send_pend": c.Unsent,

		"reductions": 0, "reductions_details": rate(0), "garbage_collection": noGarbageCollection,
	}
	o["host"], o["port"] = hostAndPort(c.Local)
	maps.Copy(o, c.brief())
	maps.Copy(o, tlsMembers(c.TLS))
	s.samples.rated(c.subject()).addTo(o)
	if c.Blocked {
		o["state"] = "blocked"
	} else if s.admin.Alarm() != "" {
		o["state"] = "blocking"
	}
	if c.ContainerID != "" {
		o["container_id"] = c.ContainerID
	}
	v, _ := c.Properties.Get("connection_name")
	if name, ok := v.AsString(); ok {
		o["user_provided_name"] = definitions.Text(name)
	}
	return o
}

// tlsMembers has null for what a connection does not have.
func tlsMembers(state *tls.ConnectionState) object {
	o := object{
		"ssl_protocol": nil, "ssl_cipher": nil, "ssl_hash": nil, "ssl_key_exchange": nil,
		"peer_cert_subject": nil, "peer_cert_issuer": nil, "peer_cert_validity": nil,
	}
	if state == nil {
		return o
	}
	suite := tls.CipherSuiteName(state.CipherSuite)
	o["ssl_protocol"], o["ssl_cipher"] = strings.Replace(tls.VersionName(state.Version), "TLS ", "tlsv", 1), suite
	o["ssl_hash"], o["ssl_key_exchange"] = strings.ToLower(suite[strings.LastIndex(suite, "_")+1:]), "any"
	if exchange, _, named := strings.Cut(strings.TrimPrefix(suite, "TLS_"), "_WITH_"); named { // TLS 1.3's suites name none
		o["ssl_key_exchange"] = strings.ToLower(exchange)
	}
	if len(state.PeerCertificates) > 0 {
		peer := state.PeerCertificates[0]
		o["peer_cert_subject"], o["peer_cert_issuer"] = auth.DistinguishedName(peer.RawSubject), auth.DistinguishedName(peer.RawIssuer)
		o["peer_cert_validity"] = peer.NotBefore.UTC().Format(time.RFC3339) + " - " + peer.NotAfter.UTC().Format(time.RFC3339)
	}
	return o
}

// reservedConnections is connections for a request that keeps them while it
// answers. bytes says what it needs for them.
func (r *request) reservedConnections(bytes func([]session.Connection) int64) ([]session.Connection, error) {
	all, err := r.connections()
	if err != nil {
		return nil, err
	}
	// The list is made again, since those who wait must hold nothing.
	if err := r.reserve(bytes(all)); err != nil {
		return nil, err
	}
	return r.connections()
}

// listSessions refuses a connection that has none, as RabbitMQ does, and says where to find
// those of AMQP 1.0.
func listSessions(r *request) error {
	if _, err := r.connections(); err != nil {
		return err
	}
	return badRequest("ask for the connection's channels: if it uses AMQP 1.0, each session is listed as one")
}

func (s *Server) listConnections(r *request) error {
	all, err := r.reservedConnections(func(all []session.Connection) int64 { return int64(len(all)) * 2 * itemBytes })
	if err != nil {
		return err
	}
	return listing[session.Connection]{
		items: all, name: session.Connection.Name, keep: connectionFilter(r.URL.Query().Get("search")),
		render: func(c session.Connection) value { return s.connectionObject(c) },
		watch:  func(page []session.Connection) { s.watchConnections(r, page) },
	}.serve(r)
}

// connectionFilter keeps the connections that have text in their name, their user, or what their
// client calls itself. It returns nil for no text.
func connectionFilter(text string) func(session.Connection) bool {
	if text == "" {
		return nil
	}
	text = strings.ToLower(text)
	return func(c session.Connection) bool {
		d := c.Describe()
		names := []string{c.Name(), c.User, d.ContainerID}
		for _, property := range []string{"connection_name", "client_id", "product"} {
			v, _ := d.Properties.Get(property)
			name, _ := v.AsString()
			names = append(names, name)
		}
		return slices.ContainsFunc(names, func(name string) bool { return strings.Contains(strings.ToLower(name), text) })
	}
}

func (s *Server) getConnection(r *request) error {
	found, err := r.connections()
	if err != nil {
		return err
	}
	s.watchConnections(r, found)
	o := s.connectionObject(found[0])
	for name, member := range o {
		if member == nil {
			o[name] = "" // RabbitMQ has null only in lists
		}
	}
	return r.show(o)
}

func (s *Server) closeConnections(r *request) error {
	found, err := r.connections()
	// A browser can put only Latin-1 into a header.
	reason := strings.ToValidUTF8(cmp.Or(r.Header.Get("X-Reason"), r.URL.Query().Get("reason"), "Closed via management plugin"), "?")
	for _, c := range found {
		c.Close(reply.ConnectionForced.Errorf("%s", reason))
	}
	return r.done(err)
}
