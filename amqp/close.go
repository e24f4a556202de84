package amqp

import (
	"errors"
	"time"

	"github.com/rs/zerolog"

	"github.com/settmq/settmq/internal/connection"
	"github.com/settmq/settmq/internal/reply"
	"github.com/settmq/settmq/internal/session"
	"github.com/settmq/settmq/internal/wire"
)

// Release gives back all that the connection holds in the broker.
func (c *conn) Release(cause error) {
	for _, ch := range c.channels {
		ch.dropIncoming()
	}
	refusal, told := errors.AsType[*reply.Error](cause)
	outcome := session.Lost
	if errors.Is(cause, errPeerClosed) || (told && refusal.Code == reply.ConnectionForced) {
		outcome = session.Closed
	}
	c.Session.Close(outcome, told)
}

// Goodbye ends the conversation in the way that its cause asks for.
func (c *conn) Goodbye(cause error) {
	refusal, told := errors.AsType[*reply.Error](cause)
	switch {
	case errors.Is(cause, errPeerClosed):
		c.LogClosed()
		c.send(0, &wire.ConnectionCloseOk{})
		c.linger()
	case errors.Is(cause, errProtocolHeader):
		c.Log(zerolog.WarnLevel).Err(cause).Msg("connection refused")
		c.refuseProtocol()
	case told:
		c.LogClosing(cause)
		id := methodAtFault(cause)
		c.send(0, &wire.ConnectionClose{
			ReplyCode: uint16(refusal.Code), ReplyText: replyText(refusal), ClassID: id.Class(), MethodID: id.Method(),
		})
		c.linger()
	default:
		c.Lose(cause)
	}
}

// linger discards frames until the client answers our close or hangs up. Once
// its own close is answered, the socket is the client's to close: libraries take
// an end of file that comes right behind close-ok for a lost connection.
func (c *conn) linger() {
	limit := connection.CloseTimeout
	switch {
	case !c.Session.IsOpen():
		limit = connection.DiscardTimeout // one who has not logged in does not get to hold a socket for long
	case c.login.heartbeat > 0:
		limit = min(limit, c.login.heartbeat)
	}
	timer := time.AfterFunc(limit, c.Abort)
	defer timer.Stop()
	for answered := false; ; {
		f, n, err := wire.ParseFrame(c.In.Unread(), max(c.login.frameMax, handshakeFrameMax))
		if err != nil {
			timer.Reset(min(limit, connection.DiscardTimeout))
			c.DiscardInput()
			return
		}
		if n == 0 {
			if c.FillWhileClosing() != nil {
				return
			}
			continue
		}
		c.In.Consume(n)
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

// refuseProtocol names the protocol that the broker speaks.
func (c *conn) refuseProtocol() {
	c.Mu.Lock()
	c.Out.Frames = append(c.Out.Ready(), wire.ProtocolHeader...)
	c.Mu.Unlock()
	c.HangUp()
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
