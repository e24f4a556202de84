package wire10

import (
	"fmt"
	"strings"
)

// Condition is the kind of an error.
type Condition string

// The conditions that the broker sends.
const (
	InternalError         Condition = "amqp:internal-error"
	NotFound              Condition = "amqp:not-found"
	UnauthorizedAccess    Condition = "amqp:unauthorized-access"
	DecodeError           Condition = "amqp:decode-error"
	ResourceLimitExceeded Condition = "amqp:resource-limit-exceeded"
	NotAllowed            Condition = "amqp:not-allowed"
	InvalidField          Condition = "amqp:invalid-field"
	NotImplemented        Condition = "amqp:not-implemented"
	ResourceLocked        Condition = "amqp:resource-locked"
	PreconditionFailed    Condition = "amqp:precondition-failed"
	ResourceDeleted       Condition = "amqp:resource-deleted"
	IllegalState          Condition = "amqp:illegal-state"
	FrameSizeTooSmall     Condition = "amqp:frame-size-too-small"
	ConnectionForced      Condition = "amqp:connection:forced"
	FramingError          Condition = "amqp:connection:framing-error"
	WindowViolation       Condition = "amqp:session:window-violation"
	HandleInUse           Condition = "amqp:session:handle-in-use"
	UnattachedHandle      Condition = "amqp:session:unattached-handle"
	MessageSizeExceeded   Condition = "amqp:link:message-size-exceeded"
	UnknownTransaction    Condition = "amqp:transaction:unknown-id"
	TransactionRollback   Condition = "amqp:transaction:rollback"
)

// Errorf returns an error with this condition.
func (c Condition) Errorf(format string, args ...any) *Error {
	return &Error{Condition: c, Description: fmt.Sprintf(format, args...)}
}

// Error is why a peer refuses a message, or ends a link, a session or the connection.
type Error struct {
	Condition   Condition
	Description string
}

func (e *Error) Error() string { return string(e.Condition) + ": " + e.Description }

// maxDescription keeps any frame with an error within MinMaxFrameSize.
const maxDescription = 400

func appendError(dst []byte, e *Error) []byte {
	if e == nil {
		return AppendNull(dst)
	}
	b, mark := StartDescribed(dst, DescError)
	description := strings.ToValidUTF8(e.Description[:min(len(e.Description), maxDescription)], "?")
	return EndFields(AppendString(AppendSymbol(b, e.Condition), description), mark)
}

func (it *Items) error() *Error {
	v := it.typed(List)
	if v.IsNull() {
		return nil
	}
	f := v.Items()
	e := &Error{Condition(f.text(Symbol)), f.text(String)}
	if err := f.finish(DescError); err != nil {
		it.fail(err)
	}
	return e
}
