package amqp10

import (
	"errors"

	"github.com/settmq/settmq/internal/reply"
	"github.com/settmq/settmq/internal/wire10"
)

// An error that a frame's handler returns ends the connection, unless it is a channelError.
// What ends only a link is dealt with where the link is at hand.

// channelError ends the channel that the frame came on.
type channelError struct{ cause *wire10.Error }

func (e channelError) Error() string { return e.cause.Error() }

var errPeerClosed = errors.New("closed by the client")

var conditions = map[reply.Code]wire10.Condition{
	reply.ConnectionForced:   wire10.ConnectionForced,
	reply.AccessRefused:      wire10.UnauthorizedAccess,
	reply.NotFound:           wire10.NotFound,
	reply.ResourceLocked:     wire10.ResourceLocked,
	reply.PreconditionFailed: wire10.PreconditionFailed,
	reply.FrameError:         wire10.DecodeError,
	reply.SyntaxError:        wire10.InvalidField,
	reply.CommandInvalid:     wire10.InvalidField,
	reply.ResourceError:      wire10.ResourceLimitExceeded,
	reply.NotAllowed:         wire10.NotAllowed,
	reply.NotImplemented:     wire10.NotImplemented,
}

// errorOf returns any error as AMQP 1.0 words it.
func errorOf(err error) *wire10.Error {
	if e, ok := errors.AsType[*wire10.Error](err); ok {
		return e
	}
	refusal := reply.From(err)
	condition, known := conditions[refusal.Code]
	if !known {
		condition = wire10.InternalError
	}
	if condition == wire10.ConnectionForced {
		return condition.Errorf("Connection forced: %s", refusal.Detail) // RabbitMQ's words
	}
	return &wire10.Error{Condition: condition, Description: refusal.Detail}
}

func malformed(err error) error { return wire10.DecodeError.Errorf("%v", err) }
