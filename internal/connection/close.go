package connection

import (
	"errors"

	"github.com/rs/zerolog"

	"github.com/settmq/settmq/internal/reply"
)

// This file is what Protocol.Goodbye is made of.

// LogClosed notes a close that the client has asked for.
func (c *Conn) LogClosed() { c.Log(zerolog.InfoLevel).Msg("connection closed") }

// LogClosing notes a close whose reason the client is about to be told.
func (c *Conn) LogClosing(cause error) {
	level := zerolog.WarnLevel
	if refusal, ok := errors.AsType[*reply.Error](cause); ok && refusal.Code == reply.ConnectionForced {
		level = zerolog.InfoLevel
	}
	c.Log(level).Err(cause).Msg("closing connection")
}

// Lose ends a connection whose client cannot be told why.
func (c *Conn) Lose(cause error) {
	if c.Session.IsOpen() {
		c.Log(zerolog.WarnLevel).Err(cause).Msg("connection lost")
	} else { // health checks connect and leave all day
		c.Log(zerolog.DebugLevel).Err(cause).Msg("connection ended before login")
	}
	c.Abort()
}

// HangUp sends what is in Out, ends the broker's side of the socket, and gives the
// client DiscardTimeout to end its own.
func (c *Conn) HangUp() {
	c.endWriter(true)
	c.DiscardInput()
}

// DiscardInput reads until the client hangs up or the connection is aborted. Closing a
// socket with bytes unread resets it, and the client might never see our reason.
func (c *Conn) DiscardInput() {
	for {
		c.In.Consume(len(c.In.Unread()))
		if c.FillWhileClosing() != nil {
			return
		}
	}
}

// FillWhileClosing is Fill for when the only thing left to ask for is an abort.
func (c *Conn) FillWhileClosing() error {
	if c.takeEvents()&eventAbort != 0 {
		return errAborted
	}
	c.finishCatchUp()
	return c.Read()
}

func (c *Conn) endWriter(hangUp bool) {
	c.Mu.Lock()
	c.lastWrite, c.hangingUp = true, c.hangingUp || hangUp
	c.Mu.Unlock()
	c.WakeWriter()
}

// closeWrite is the writer's last act after HangUp.
func (c *Conn) closeWrite() {
	c.deadline.Reset(DiscardTimeout)
	if socket, ok := c.Socket.(interface{ CloseWrite() error }); !ok || socket.CloseWrite() != nil {
		_ = c.Socket.Close() // the reader learns of it either way
	}
}
