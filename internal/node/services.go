package node

import (
	"crypto/tls"
	"net"
	"strings"
	"sync"

	"github.com/settmq/settmq/amqp"
	"github.com/settmq/settmq/internal/amqp10"
	"github.com/settmq/settmq/internal/listener"
	"github.com/settmq/settmq/internal/session"
)

// service is what a node offers on a plain port, a TLS port, or both.
type service struct {
	// name begins the name of its flag, and has an s added for TLS.
	name string
	// listed and secureListed are what the HTTP API calls its ports.
	listed, secureListed string
	addr, secureAddr     string
	// protocols returns the servers that share its ports, for one instance. It is nil for
	// HTTP, whose connections outlast an instance.
	protocols func(*session.Broker) []listener.Protocol
	// These return what a client is told if there are too many, or no leader to serve it.
	refusal, unavailable func(why string) []byte
}

// services is the one place where a protocol joins: as a row if it has ports of its own,
// or in the protocols of a row whose ports it shares. Listening, TLS, the cap on sockets,
// serving in a cluster, restarts and the API's list of listeners all follow from it.
func (c *Config) services() []service {
	all := []service{{
		name: "amqp", listed: "amqp", secureListed: "amqp/ssl", addr: c.AMQPAddr, secureAddr: c.AMQPSAddr,
		protocols: func(b *session.Broker) []listener.Protocol {
			config := amqp.Config{Broker: b, Logger: c.Logger, Product: c.ProductName, Version: Version, Tuning: c.tuningOfAMQP()}
			config10 := amqp10.Config{Broker: b, Logger: c.Logger, DefaultVHost: c.DefaultVHost, Properties: config.Properties}
			return []listener.Protocol{
				{Server: amqp.NewServer(config), Headers: amqp.Headers()},
				{Server: amqp10.NewServer(config10), Headers: amqp10.Headers()},
			}
		},
		refusal: amqp.Refusal, unavailable: amqp.Unavailable,
	}, {
		name: "http", listed: "http", secureListed: "https", addr: c.HTTPAddr, secureAddr: c.HTTPSAddr,
	}, {
		name: prometheus, listed: "http/prometheus", secureListed: "https/prometheus", addr: c.PrometheusAddr, secureAddr: c.PrometheusTLSAddr,
	}}
	all = append(all, c.mqttServices()...)
	all = append(all, c.stompServices()...)
	for i := range all {
		all[i].addr, all[i].secureAddr = unlessOff(all[i].addr), unlessOff(all[i].secureAddr)
	}
	return all
}

// servers is those of all protocols, by service.
type servers map[string]listener.Server

func (c *Config) newServers(b *session.Broker) servers {
	all := servers{}
	for _, s := range c.services() {
		if s.protocols != nil {
			all[s.name] = listener.Share(s.protocols(b)...)
		}
	}
	return all
}

// each runs do on all the servers at once, and waits for them.
func (all servers) each(do func(listener.Server)) {
	var running sync.WaitGroup
	for _, s := range all {
		running.Go(func() { do(s) })
	}
	running.Wait()
}

func unlessOff(address string) string {
	if strings.EqualFold(address, listener.Off) {
		return ""
	}
	return address
}

// overWebSocket returns the service of the same protocol on ports that take WebSockets.
func (s service) overWebSocket(addr, secureAddr string, subprotocols listener.Subprotocols) service {
	return service{
		name: "web-" + s.name, listed: "http/web-" + s.name, secureListed: "https/web-" + s.name, addr: addr, secureAddr: secureAddr,
		protocols: func(b *session.Broker) []listener.Protocol {
			return []listener.Protocol{{Server: listener.OverWebSocket(listener.Share(s.protocols(b)...), subprotocols)}}
		},
		refusal: listener.WebSocketRefusal, unavailable: listener.WebSocketRefusal,
	}
}

// port is where a service listens.
type port struct {
	*listener.Listener
	service service
	secure  bool
}

func (p *port) scheme() string {
	switch {
	case !p.secure:
		return p.service.name
	case p.service.name == prometheus:
		return prometheus + "-tls"
	}
	return p.service.name + "s"
}

type address struct {
	address string
	secure  bool
}

// addresses returns where a service listens. Each setting may be a list, with commas.
func (s *service) addresses() (all []address) {
	for _, list := range []address{{s.addr, false}, {s.secureAddr, true}} {
		for one := range strings.FieldsFuncSeq(list.address, func(r rune) bool { return r == ',' }) {
			all = append(all, address{strings.TrimSpace(one), list.secure})
		}
	}
	return all
}

func (n *Node) listen() error {
	for _, s := range n.config.services() {
		for _, at := range s.addresses() {
			p := port{service: s, secure: at.secure}
			l, err := listener.Listen(strings.ToUpper(p.scheme()), at.address)
			if err != nil {
				return err
			}
			var refusal []byte
			if s.refusal != nil && !p.secure {
				refusal = s.refusal("too many connections for the broker's limit on open files")
			}
			p.Listener = n.sockets.Cap(l, refusal, n.config.Logger)
			n.ports = append(n.ports, p)
		}
	}
	return nil
}

// serve accepts clients on every port, until closeListeners.
func (n *Node) serve() {
	httpConns := listener.NewHTTPConns(n.config.MemoryLimit)
	for _, p := range n.ports {
		web := n.web
		if p.service.name == prometheus {
			web = n.scrapes
		}
		switch {
		case p.service.protocols != nil:
			n.running.Go(func() { n.accept(p) })
		case p.secure:
			web.Serve(tls.NewListener(httpConns.Cap(p.Listener), n.certificates.ForHTTP()))
		default:
			web.Serve(httpConns.Cap(p.Listener))
		}
	}
}

func (n *Node) accept(p port) {
	var secure *tls.Config
	if p.secure {
		secure = n.certificates.ForClients()
	}
	for {
		conn, err := p.AcceptConn()
		if err != nil {
			return
		}
		var socket net.Conn = conn
		if secure != nil {
			socket = tls.Server(conn, secure)
		}
		if n.member != nil {
			n.running.Go(func() { n.admit(p.service, socket, conn) })
			continue
		}
		served := false
		n.with(func(in *instance) {
			in.servers[p.service.name].Serve(socket, nil)
			served = true
		})
		if !served {
			_ = conn.Close() // nothing was written
		}
	}
}

func (n *Node) closeListeners() {
	for _, p := range n.ports {
		_ = p.Close() // it holds nothing that could be lost
	}
}
