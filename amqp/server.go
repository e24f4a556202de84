// Package amqp speaks AMQP 0-9-1: its connection and channel state machines turn
// frames into calls on a session, and the session's answers and deliveries back
// into frames.
//
// Programs start a broker through package broker, not through this one.
package amqp

import (
	"errors"

	"github.com/rs/zerolog"

	"github.com/settmq/settmq/internal/connection"
	"github.com/settmq/settmq/internal/reply"
	"github.com/settmq/settmq/internal/session"
	"github.com/settmq/settmq/internal/wire"
)

// Config is what a Server is made from.
type Config struct {
	Broker *session.Broker
	Logger zerolog.Logger
	// Product is the product named to clients, and Version is settmq's own.
	Product, Version string
	Tuning
}

// NewServer returns a server of AMQP with no connections.
func NewServer(config Config) *connection.Server {
	config.complete()
	return connection.NewServer(config.Broker, config.Logger, func(c *connection.Conn) connection.Protocol {
		return &conn{Conn: c, config: &config, channels: map[uint16]*channel{}}
	})
}

// Refusal returns the frame that tells a client why the broker has no room for it.
func Refusal(why string) []byte {
	return closeFrame(reply.Error{Code: reply.ResourceError, Detail: why})
}

// Unavailable returns the frame that tells a client why it should try another node.
func Unavailable(why string) []byte {
	return closeFrame(reply.Error{Code: reply.ConnectionForced, Detail: why})
}

func closeFrame(refusal reply.Error) []byte {
	return wire.AppendMethod(nil, 0, &wire.ConnectionClose{ReplyCode: uint16(refusal.Code), ReplyText: refusal.Error()})
}

// errPeerClosed ends the reader after a close that the client began.
var errPeerClosed = errors.New("closed by the client")
