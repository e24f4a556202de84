package management

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	"github.com/settmq/settmq/internal/reply"
	"github.com/settmq/settmq/internal/session"
)

// failure is an answer that is not a success, in RabbitMQ's form.
type failure struct {
	status       int
	name, reason string
}

func (f *failure) Error() string { return f.reason }

func (f *failure) write(w http.ResponseWriter) {
	if f.name == "" {
		w.WriteHeader(f.status)
		return
	}
	writeJSON(w, f.status, object{"error": f.name, "reason": f.reason})
}

var errNotFound = &failure{http.StatusNotFound, "Object Not Found", "Not Found"}

func badRequest(format string, args ...any) *failure {
	return &failure{http.StatusBadRequest, "bad_request", fmt.Sprintf(format, args...)}
}

// refused is 401 although the user is known, as in RabbitMQ.
func refused(reason string) *failure {
	return &failure{http.StatusUnauthorized, "not_authorised", reason}
}

func missing(reason string) *failure { return &failure{http.StatusNotFound, "not_found", reason} }

func unavailable(reason string) *failure {
	return &failure{http.StatusServiceUnavailable, "service_unavailable", reason}
}

// Unavailable answers a request that no broker instance can serve.
func Unavailable(w http.ResponseWriter, reason string) { unavailable(reason).write(w) }

// failureOf turns the core's refusals into HTTP's.
func failureOf(err error) *failure {
	if f, ok := errors.AsType[*failure](err); ok {
		return f
	}
	if errors.Is(err, context.Canceled) {
		return unavailable("the request was cut short")
	}
	if _, blocked := errors.AsType[*session.BlockedError](err); blocked || errors.Is(err, session.ErrNoRoom) {
		return unavailable(err.Error())
	}
	switch e := reply.From(err); e.Code {
	case reply.AccessRefused, reply.NotAllowed:
		return refused(e.Detail)
	case reply.NotFound, reply.ConnectionForced:
		return missing(e.Detail)
	case reply.InternalError:
		return &failure{http.StatusInternalServerError, "internal_server_error", e.Detail}
	default:
		return badRequest("%s", e.Detail)
	}
}

// missingAs gives a 404 from the core the reason that RabbitMQ's API has.
func missingAs(reason string, err error) error {
	if err != nil && reply.From(err).Code == reply.NotFound {
		return missing(reason)
	}
	return err
}
