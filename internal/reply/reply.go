// Package reply owns the errors that a client is told about: an AMQP reply
// code, RabbitMQ's text for it, and how much the mistake closes.
package reply

import (
	"errors"
	"fmt"
)

// Code is an AMQP reply code.
type Code uint16

// The reply codes that the broker sends.
const (
	NoRoute            Code = 312
	ConnectionForced   Code = 320
	AccessRefused      Code = 403
	NotFound           Code = 404
	ResourceLocked     Code = 405
	PreconditionFailed Code = 406
	FrameError         Code = 501
	SyntaxError        Code = 502
	CommandInvalid     Code = 503
	ChannelError       Code = 504
	UnexpectedFrame    Code = 505
	ResourceError      Code = 506
	NotAllowed         Code = 530
	NotImplemented     Code = 540
	InternalError      Code = 541
)

var names = map[Code]string{
	NoRoute:            "NO_ROUTE",
	ConnectionForced:   "CONNECTION_FORCED",
	AccessRefused:      "ACCESS_REFUSED",
	NotFound:           "NOT_FOUND",
	ResourceLocked:     "RESOURCE_LOCKED",
	PreconditionFailed: "PRECONDITION_FAILED",
	FrameError:         "FRAME_ERROR",
	SyntaxError:        "SYNTAX_ERROR",
	CommandInvalid:     "COMMAND_INVALID",
	ChannelError:       "CHANNEL_ERROR",
	UnexpectedFrame:    "UNEXPECTED_FRAME",
	ResourceError:      "RESOURCE_ERROR",
	NotAllowed:         "NOT_ALLOWED",
	NotImplemented:     "NOT_IMPLEMENTED",
	InternalError:      "INTERNAL_ERROR",
}

// String returns the specification's name for the code.
func (c Code) String() string { return names[c] }

// ClosesConnection tells a connection error from a channel error.
func (c Code) ClosesConnection() bool { return c == ConnectionForced || c >= FrameError }

// Errorf returns an *Error with this code.
func (c Code) Errorf(format string, args ...any) error {
	return &Error{Code: c, Detail: fmt.Sprintf(format, args...)}
}

// Error is a refusal, worded for the client.
type Error struct {
	Code   Code
	Detail string
}

func (e *Error) Error() string { return e.Code.String() + " - " + e.Detail }

// From returns the refusal in err. Any other error is the broker's own fault.
func From(err error) *Error {
	if e, ok := errors.AsType[*Error](err); ok {
		return e
	}
	return &Error{Code: InternalError, Detail: err.Error()}
}
