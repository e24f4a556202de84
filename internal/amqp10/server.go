// Package amqp10 speaks AMQP 1.0: its connections, sessions and links turn frames into calls
// on a session, and the session's answers and deliveries back into frames.
//
// What AMQP 1.0 calls a session is a channel here, as in the package of that name.
package amqp10

import (
	"github.com/rs/zerolog"

	"github.com/settmq/settmq/internal/connection"
	"github.com/settmq/settmq/internal/field"
	"github.com/settmq/settmq/internal/session"
	"github.com/settmq/settmq/internal/wire10"
)

// Config is what a server is made from.
type Config struct {
	Broker *session.Broker
	Logger zerolog.Logger
	// DefaultVHost is that of a client that names none.
	DefaultVHost string
	// Properties returns what clients are told about the broker. Its strings are passed on.
	Properties func() field.Table
}

// NewServer returns a server of AMQP 1.0 with no connections.
func NewServer(config Config) *connection.Server {
	return connection.NewServer(config.Broker, config.Logger, func(c *connection.Conn) connection.Protocol {
		return &conn{Conn: c, config: &config, now: c.Session.Now, channels: map[uint16]*channel{}}
	})
}

// Headers returns what a client may begin with. One that leaves out SASL is told to use it.
func Headers() []string { return []string{wire10.SASLHeader, wire10.ProtocolHeader} }
