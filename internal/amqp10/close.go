package amqp10

import (
	"errors"
	"time"

	"github.com/rs/zerolog"

	"github.com/settmq/settmq/internal/connection"
	"github.com/settmq/settmq/internal/reply"
	"github.com/settmq/settmq/internal/session"
	"github.com/settmq/settmq/internal/wire10"
)

// refusalIn returns what the client is to be told of why its connection ends, or nil.
func refusalIn(cause error) *wire10.Error {
	_, ofCore := errors.AsType[*reply.Error](cause)
	_, ofProtocol := errors.AsType[*wire10.Error](cause)
	switch {
	case errors.Is(cause, session.ErrTokenExpired):
		return wire10.UnauthorizedAccess.Errorf("credential expired")
	case ofCore || ofProtocol:
		return errorOf(cause)
	case errors.Is(cause, connection.ErrSilent):
		return wire10.ResourceLimitExceeded.Errorf("no frame received from client within idle timeout threshold")
	}
	return nil
}

// Release implements connection.Protocol.
func (c *conn) Release(cause error) {
	refusal, asked := refusalIn(cause), errors.Is(cause, errPeerClosed)
	outcome := session.Lost
	if asked || errors.Is(cause, session.ErrTokenExpired) || (refusal != nil && refusal.Condition == wire10.ConnectionForced) {
		outcome = session.Closed
	}
	for _, ch := range c.channels {
		ch.stop()
	}
	for _, ch := range c.channels {
		ch.rollBackAll()
	}
	c.Session.Close(outcome, asked || refusal != nil)
}

// Goodbye implements connection.Protocol.
func (c *conn) Goodbye(cause error) {
	switch refusal := refusalIn(cause); {
	case errors.Is(cause, errPeerClosed):
		c.LogClosed()
		c.send(0, wire10.Close{})
		c.linger()
	case errors.Is(cause, errLoginRefused):
		c.HangUp()
	case errors.Is(cause, errRefused), refusal != nil && !c.login.opened:
		c.Log(zerolog.WarnLevel).Err(cause).Msg("connection refused")
		c.HangUp()
	case refusal != nil:
		c.LogClosing(cause)
		c.send(0, wire10.Close{Error: refusal})
		c.linger()
	default:
		c.Lose(cause)
	}
}

// linger leaves the socket for the client to close: libraries take an end of file that comes
// right behind the close for a lost connection.
func (c *conn) linger() {
	if !c.Session.IsOpen() { // one who has not come in does not get to hold a socket for long
		defer time.AfterFunc(connection.DiscardTimeout, c.Abort).Stop()
	}
	c.DiscardInput()
}
