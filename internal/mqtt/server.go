// Package mqtt speaks MQTT 3.1, 3.1.1 and 5: it turns packets into calls on a session, and
// the session's deliveries back into packets.
//
// As in RabbitMQ, messages go through a topic exchange, a session's messages wait in two
// queues, and a subscription is a binding.
package mqtt

import (
	"cmp"
	"time"

	"github.com/rs/zerolog"

	"github.com/settmq/settmq/internal/connection"
	"github.com/settmq/settmq/internal/mqtt/packet"
	"github.com/settmq/settmq/internal/session"
)

// The defaults of Config, which are RabbitMQ's.
const (
	DefaultExchange         = "amq.topic"
	DefaultMaxSessionExpiry = 24 * time.Hour
)

// Config is what a server is made from.
type Config struct {
	Broker *session.Broker
	Logger zerolog.Logger
	// VHost is for clients that name none.
	VHost string
	// Exchange is the topic exchange that messages go through.
	Exchange string
	// MaxSessionExpiry is the longest that a session outlasts its connection.
	MaxSessionExpiry time.Duration
}

// NewServer returns a server with no connections.
func NewServer(config Config) *connection.Server {
	config.Exchange = cmp.Or(config.Exchange, DefaultExchange)
	config.MaxSessionExpiry = cmp.Or(config.MaxSessionExpiry, DefaultMaxSessionExpiry)
	return connection.NewServer(config.Broker, config.Logger, func(conn *connection.Conn) connection.Protocol {
		conn.RestWriter()
		return &client{Conn: conn, config: &config}
	})
}

// Unavailable returns the packet that turns a client away before its version is known.
// MQTT 3.1.1 has no place for the reason.
func Unavailable(string) []byte {
	return packet.AppendConnack(nil, packet.V311, false, packet.Unavailable, nil)
}

// client is one connection. It implements connection.Protocol.
type client struct {
	*connection.Conn
	config *Config
	login  // fixed by the handshake
	mqtt   session.MQTT

	// The reader's own.
	expiry        time.Duration
	will          *packet.Publish
	long          longPacket
	inbound       inbound
	acks          ackRun
	subscriptions map[string]*subscription // by filter
	consuming     [2]bool                  // each of the session's queues
	replays       replays

	// Guarded by Mu.
	answers  []answer
	outbound outbound
}

// The connection's own events.
const (
	eventReplay = connection.FirstProtocolEvent << iota
	eventReserve
)

func (c *client) Attend(posted session.Event) error {
	if posted&session.EventTidy != 0 {
		c.tidy()
	}
	if posted&eventReplay != 0 {
		c.replay()
	}
	if posted&eventReserve != 0 {
		c.reserveHeld()
	}
	return nil
}

// tidy gives up the memory that a burst has left.
func (c *client) tidy() {
	c.acks = ackRun{}
	c.inbound.tidy()
	c.Mu.Lock()
	defer c.Mu.Unlock()
	if len(c.answers) == 0 {
		c.answers = nil
	}
	c.outbound.tidy()
}

// send sends a packet that has no place in the order of acknowledgements.
func (c *client) send(encode func(dst []byte) []byte) {
	c.Mu.Lock()
	c.encodeAnswers()
	c.Out.Frames = encode(c.Out.Ready())
	c.Mu.Unlock()
	c.WakeWriter()
}

// EncodeHeartbeat encodes nothing, since only clients send pings.
func (c *client) EncodeHeartbeat() {}
