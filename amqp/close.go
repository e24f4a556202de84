package amqp

import (
	"errors"
	"io"
	"time"

	"github.com/rs/zerolog"

	"github.com/settmq/settmq/internal/reply"
	"github.com/settmq/settmq/internal/session"
	"github.com/settmq/settmq/internal/wire"
)

// closeTimeout is how long a closing connection waits for the client to read
// what is left and answer.
const closeTimeout = 30 * time.Second

// release gives back all that the connection holds in the broker.
func (c *connection) release(cause error) {
	for _, ch := range c.channels {
		ch.dropIncoming()
	}
	refusal, told := errors.AsType[*reply.Error](cause)
	outcome := session.Lost
	if errors.Is(cause, errPeerClosed) || (told && refusal.Code == reply.ConnectionForced) {
		outcome = session.Closed
	}
	c.session.Close(outcome, told)
}

// sayGoodbye ends the conversation in the way that its cause asks for.
func (c *connection) sayGoodbye(cause error) {
	refusal, told := errors.AsType[*reply.Error](cause)
	switch {
	case errors.Is(cause, errPeerClosed):
		c.log(zerolog.InfoLevel).Msg("connection closed")
		c.send(0, &wire.ConnectionCloseOk{})
		c.linger()
	case errors.Is(cause, errProtocolHeader):
		c.log(zerolog.WarnLevel).Err(cause).Msg("connection refused")
		c.refuseProtocol()
	case told:
		level := zerolog.WarnLevel
		if refusal.Code == reply.ConnectionForced {
			level = zerolog.InfoLevel
		}
		c.log(level).Err(cause).Msg("closing connection")
		id := methodAtFault(cause)
		c.send(0, &wire.ConnectionClose{
			ReplyCode: uint16(refusal.Code), ReplyText: replyText(refusal), ClassID: id.Class(), MethodID: id.Method(),
		})
		c.linger()
	case !c.session.IsOpen():
		// Health checks connect and leave all day.
		c.log(zerolog.DebugLevel).Err(cause).Msg("connection ended before login")
		c.Abort()
	default:
		c.log(zerolog.WarnLevel).Err(cause).Msg("connection lost")
		c.Abort()
	}
}

// linger discards frames until the client answers our close or hangs up. Once
// its own close is answered, the socket is the client's to close: libraries take
// an end of file that comes right behind close-ok for a lost connection.
func (c *connection) linger() {
	limit := closeTimeout
	switch {
	case !c.session.IsOpen():
		limit = discardTimeout // one who has not logged in does not get to hold a socket for long
	case c.login.heartbeat > 0:
		limit = min(limit, c.login.heartbeat)
	}
	defer time.AfterFunc(limit, c.Abort).Stop()
	for answered := false; ; {
		f, n, err := wire.ParseFrame(c.in.unread(), max(c.login.frameMax, handshakeFrameMax))
		if err != nil {
			c.discardInput()
			return
		}
		if n == 0 {
			if c.fillWhileClosing() != nil {
				return
			}
			continue
		}
		c.in.consume(n)
		if f.Type != wire.FrameMethod || f.Channel != 0 {
			continue
		}
		switch wire.PeekMethodID(f.Payload) {
		case wire.IDConnectionClose:
			if !answered {
				c.send(0, &wire.ConnectionCloseOk{})
			}
			answered = true // once, so that a client that does not read cannot pile up answers
		case wire.IDConnectionCloseOk:
			return
		}
	}
}

// refuseProtocol names the protocol that the broker speaks, and ends its side of
// the socket at once. The writer has had nothing to send.
func (c *connection) refuseProtocol() {
	_, err := io.WriteString(c.socket, wire.ProtocolHeader)
	if socket, ok := c.socket.(interface{ CloseWrite() error }); ok && err == nil && socket.CloseWrite() == nil {
		c.discardInput()
	}
}

const discardTimeout = time.Second

// discardInput discards bytes that cannot be parsed, for a moment. Closing a socket
// with bytes unread resets it, and the client might never see our reason.
func (c *connection) discardInput() {
	defer time.AfterFunc(discardTimeout, c.Abort).Stop()
	for {
		c.in.consume(len(c.in.unread()))
		if c.fillWhileClosing() != nil {
			return
		}
	}
}

// methodError is an error together with the method that caused it.
type methodError struct {
	error
	id wire.MethodID
}

func (e methodError) Unwrap() error { return e.error }

func during(id wire.MethodID, err error) error {
	if err == nil {
		return nil
	}
	return methodError{reply.From(err), id}
}

func methodAtFault(err error) wire.MethodID {
	e, _ := errors.AsType[methodError](err)
	return e.id
}
