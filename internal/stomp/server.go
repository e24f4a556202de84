// Package stomp speaks STOMP 1.0 to 1.2, with RabbitMQ's destinations and headers. It turns
// frames into calls on a session, and the session's answers and deliveries back into frames.
package stomp

import (
	"github.com/rs/zerolog"

	"github.com/settmq/settmq/internal/connection"
	"github.com/settmq/settmq/internal/listener"
	"github.com/settmq/settmq/internal/reply"
	"github.com/settmq/settmq/internal/session"
)

// Config is what a server is made from.
type Config struct {
	Broker *session.Broker
	Logger zerolog.Logger
	// Server is the product and version named to clients, as in RabbitMQ/4.2.0.
	Server string
	// DefaultVHost is that of a client that names none.
	DefaultVHost string
}

// NewServer returns a server of STOMP with no connections.
func NewServer(config Config) *connection.Server {
	return connection.NewServer(config.Broker, config.Logger, func(c *connection.Conn) connection.Protocol {
		return &conn{Conn: c, config: &config, web: c.WebSocket() != nil}
	})
}

// Subprotocols returns the names of STOMP on a WebSocket.
func Subprotocols() listener.Subprotocols {
	return listener.Subprotocols{Names: []string{"v12.stomp", "v11.stomp", "v10.stomp"}}
}

// Refusal returns the frame that tells a client why the broker has no room for it.
func Refusal(why string) []byte {
	return asRefusal(reply.ResourceError.Errorf("%s", why)).append(nil, v10)
}

// Unavailable returns the frame that tells a client why it should try another node.
func Unavailable(why string) []byte {
	return asRefusal(reply.ConnectionForced.Errorf("%s", why)).append(nil, v10)
}
