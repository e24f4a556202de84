// Package brokertest gives a Go test a real broker of its own:
//
//	s := brokertest.New(t)
//	conn, err := amqp.Dial(s.URL())
//
// It runs in memory on free loopback ports, logs nothing, and is stopped with
// the test. Tests that use it can run in parallel.
package brokertest

import (
	"time"

	"github.com/settmq/settmq/internal/node"
)

// TB is the part of testing.TB that a Server needs.
type TB interface {
	Helper()
	Cleanup(func())
	Fatalf(format string, args ...any)
}

// Server is a broker that belongs to one test.
type Server struct {
	t    TB
	node *node.Node
}

// New starts a broker, or fails the test.
func New(t TB) *Server {
	t.Helper()
	const free = "127.0.0.1:0"
	n, err := node.Start(node.Config{
		InMemory: true, AMQPAddr: free, HTTPAddr: free, MemoryLimit: -1,
		PrometheusAddr: free, MQTTAddr: free, WebMQTTAddr: free, STOMPAddr: free, WebSTOMPAddr: free,
	})
	if err != nil {
		t.Fatalf("brokertest: %v", err)
	}
	t.Cleanup(func() {
		if err := n.Close(); err != nil {
			t.Fatalf("brokertest: %v", err)
		}
	})
	return &Server{t, n}
}

// URL returns the AMQP URL to connect to.
func (s *Server) URL() string { return s.node.URL().String() }

// HTTPURL returns the address of the HTTP API and the console, such as
// "http://127.0.0.1:41234". The user guest logs in with the password guest.
func (s *Server) HTTPURL() string { return s.node.HTTPURL().String() }

// MetricsURL returns where the metrics are, with no login, such as "http://127.0.0.1:41234/metrics".
func (s *Server) MetricsURL() string { return "http://" + s.node.Addrs()["prometheus"] + "/metrics" }

// MQTTAddr returns the HOST:PORT at which MQTT clients connect.
func (s *Server) MQTTAddr() string { return s.node.Addrs()["mqtt"] }

// WebMQTTURL returns where they connect over WebSocket, such as "ws://127.0.0.1:41234/ws".
func (s *Server) WebMQTTURL() string { return s.node.WebSocketURL("web-mqtt") }

// STOMPAddr returns the HOST:PORT at which STOMP clients connect.
func (s *Server) STOMPAddr() string { return s.node.Addrs()["stomp"] }

// WebSTOMPURL returns where they connect over WebSocket.
func (s *Server) WebSTOMPURL() string { return s.node.WebSocketURL("web-stomp") }

// Advance moves the broker's clock, which otherwise follows real time, forward
// by d. It visits each deadline on the way in order, so a whole chain of TTLs
// and dead-letter hops has fired when it returns. Messages published before the
// call count as published before the move, confirmed or not.
//
// Heartbeats stay on real time. The consumer timeout does not: a delivery left
// unacknowledged across 30 minutes closes its channel.
func (s *Server) Advance(d time.Duration) { s.node.Advance(d) }

// Restart stops the broker in good order, closing its clients with reply code
// 320, and starts it again at the same URL with only its durable state. The
// clock keeps what Advance has added.
func (s *Server) Restart() {
	s.t.Helper()
	if err := s.node.Restart(); err != nil {
		s.t.Fatalf("brokertest: %v", err)
	}
}

// DropConnections cuts every messaging connection with no closing handshake, as a
// network fault would. When it returns, their unacknowledged messages are
// requeued and their exclusive queues gone.
func (s *Server) DropConnections() { s.node.DropConnections() }
