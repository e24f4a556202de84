package mqtt

import (
	"errors"
	"strings"
	"time"

	"github.com/rs/zerolog"

	"github.com/settmq/settmq/internal/connection"
	"github.com/settmq/settmq/internal/mqtt/packet"
	"github.com/settmq/settmq/internal/reply"
	"github.com/settmq/settmq/internal/session"
)

// errDisconnected ends the reader after the client's DISCONNECT.
var errDisconnected = errors.New("closed by the client")

func (c *client) disconnect(body []byte) error {
	d, err := packet.ParseDisconnect(c.version, body)
	if err != nil {
		return err
	}
	if p, ok := d.Properties.Get(packet.SessionExpiry); ok {
		if c.expiry == 0 && p.Number != 0 {
			return packet.ProtocolError.Errorf("the session expiry was 0 in CONNECT, and cannot be raised")
		}
		c.expiry = min(seconds(p.Number), c.config.MaxSessionExpiry)
	}
	if d.Code == packet.Success {
		c.will = nil
	}
	return errDisconnected
}

// Fail ends the connection of a user who may no longer read a queue. As in RabbitMQ, no
// timeout applies to a client that is slow to acknowledge.
func (c *client) Fail(f session.Failure) error {
	if reply.From(f.Err).Code == reply.PreconditionFailed {
		return nil
	}
	return f.Err
}

func (c *client) Release(cause error) {
	c.replays.stop()
	c.Mu.Lock()
	c.outbound.end(c.Session)
	waiting := len(c.answers) > 0
	c.Mu.Unlock()
	leave := session.MQTTLeave{Expiry: c.expiry}
	if c.will != nil {
		c.prepareWill(&leave)
	}

	_, told := refusalOf(cause)
	outcome := session.Lost
	if told || errors.Is(cause, errDisconnected) {
		outcome = session.Closed
	}
	c.Session.Close(outcome, false)
	if c.mqtt.Attached() {
		c.mqtt.Leave(leave)
	}
	if told && waiting {
		_ = c.Session.AwaitCommit() // if it fails, nothing more is acknowledged
	}
}

// prepareWill holds the will to the permissions that its user has now, as RabbitMQ does.
func (c *client) prepareWill(leave *session.MQTTLeave) {
	leave.WillDelay = min(seconds(c.will.Properties.Number(packet.WillDelay, 0)), c.expiry)
	var err error
	if leave.Will, err = c.pack(c.will, leave.WillDelay); err != nil {
		c.Log(zerolog.WarnLevel).Err(err).Msg("the will is not published")
	}
}

func (c *client) Goodbye(cause error) {
	refusal, told := refusalOf(cause)
	switch {
	case errors.Is(cause, errDisconnected):
		c.LogClosed()
	case !told:
		c.Lose(cause)
		return
	case errors.Is(cause, errTakenOver):
		c.Log(zerolog.InfoLevel).Err(cause).Msg("closing connection")
		c.refuse(refusal)
	default:
		c.LogClosing(cause)
		c.refuse(refusal)
	}
	// A client that does not read would keep its socket for the whole timeout, and with each
	// takeover another.
	defer time.AfterFunc(5*connection.DiscardTimeout, c.Abort).Stop()
	c.HangUp()
}

// refuse tells the client why, as far as its version can.
func (c *client) refuse(refusal *packet.Error) {
	const longestReason, overhead = 512, 12
	var ps packet.Properties
	reason := strings.ToValidUTF8(refusal.Detail[:min(len(refusal.Detail), longestReason)], "")
	if packet.IsText(reason) && (c.maxOut == 0 || len(reason)+overhead <= c.maxOut) {
		ps = ps.WithValue(packet.ReasonString, reason)
	}
	c.send(func(dst []byte) []byte {
		switch {
		case !c.accepted:
			return packet.AppendConnack(dst, c.version, false, connackCode(refusal.Code), ps)
		case c.version == packet.V5:
			return (&packet.Disconnect{Code: refusal.Code, Properties: ps}).Append(dst, c.version)
		}
		return dst
	})
}

// connackCode replaces the codes that only a DISCONNECT may have.
func connackCode(code packet.Code) packet.Code {
	switch code {
	case packet.ShuttingDown, packet.Administrative, packet.TakenOver, packet.MaxConnectTime:
		return packet.Unavailable
	}
	return code
}

// refusalOf returns what a client is told about an error, if it can be told anything.
func refusalOf(err error) (*packet.Error, bool) {
	if refusal, ok := errors.AsType[*packet.Error](err); ok {
		return refusal, true
	}
	if errors.Is(err, connection.ErrSilent) {
		return &packet.Error{Code: packet.KeepAliveTimeout, Detail: "nothing has come for one and a half times the keep alive"}, true
	}
	refusal, ok := errors.AsType[*reply.Error](err)
	if !ok {
		return nil, false
	}
	code := packet.Refused
	switch refusal.Code {
	case reply.AccessRefused, reply.NotAllowed, reply.ResourceLocked:
		code = packet.NotAuthorized
	case reply.ResourceError, reply.PreconditionFailed: // which is how a limit refuses
		code = packet.QuotaExceeded
	case reply.ConnectionForced:
		code = packet.Administrative
	}
	if errors.Is(err, connection.ErrShutdown) {
		code = packet.ShuttingDown
	}
	if errors.Is(err, session.ErrTokenExpired) {
		code = packet.MaxConnectTime
	}
	return &packet.Error{Code: code, Detail: refusal.Detail}, true
}

// withCode returns a refusal of the core under a code of MQTT's, or nil for nil.
func withCode(code packet.Code, err error) error {
	if err == nil {
		return nil
	}
	return &packet.Error{Code: code, Detail: reply.From(err).Detail}
}
