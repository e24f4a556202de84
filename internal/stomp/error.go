package stomp

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/settmq/settmq/internal/reply"
)

// refusal is an ERROR frame. Its messages are RabbitMQ's, which programs compare with.
type refusal struct {
	message, detail string
	// extra is more headers, encoded.
	extra string
	// survivable leaves the connection open, as RabbitMQ does after a frame that was well
	// formed and has had no effect.
	survivable bool
	// cause is the core's own refusal, if it was one.
	cause error
}

func (r *refusal) Error() string { return r.message + ": " + r.detail }

func (r *refusal) Unwrap() error { return r.cause }

func mistake(message, format string, args ...any) error {
	return &refusal{message: message, detail: fmt.Sprintf(format, args...), survivable: true}
}

func fatal(message, format string, args ...any) error {
	return &refusal{message: message, detail: fmt.Sprintf(format, args...)}
}

func malformed(format string, args ...any) error { return fatal("Malformed frame", format, args...) }

func tooLarge(format string, args ...any) error { return fatal("Frame too large", format, args...) }

func invalidHeader(name, value, want string) error {
	return mistake("Invalid header", "'%s' is %s, and has to be %s", name, quoted(value), want)
}

// quoted returns the start of a client's text, fit for a log.
func quoted(s string) string {
	const most = 128
	if len(s) > most {
		return strconv.Quote(s[:most]) + "..."
	}
	return strconv.Quote(s)
}

// asRefusal returns how a client is told of err, or nil if it is no refusal.
func asRefusal(err error) *refusal {
	if r, ok := errors.AsType[*refusal](err); ok {
		return r
	}
	if e, ok := errors.AsType[*reply.Error](err); ok {
		return &refusal{message: strings.ToLower(e.Code.String()), detail: e.Error(), cause: err}
	}
	return nil
}

func (r *refusal) append(b []byte, v version) []byte {
	b = appendHeader(append(b, "ERROR\n"...), v, "message", r.message)
	b = append(b, "content-type:text/plain\nversion:1.0,1.1,1.2\n"...)
	b = append(b, r.extra...)
	detail := strings.ReplaceAll(strings.ToValidUTF8(r.detail, "\uFFFD"), "\x00", "\uFFFD") + "\n"
	return append(append(appendLength(b, len(detail)), detail...), frameEnd...)
}
