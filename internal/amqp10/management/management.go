// Package management answers the requests by which RabbitMQ's clients declare topology over
// AMQP 1.0. They are shaped like HTTP's, with values of AMQP for bodies.
package management

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"unicode/utf8"

	"github.com/settmq/settmq/internal/amqp10/convert"
	"github.com/settmq/settmq/internal/field"
	"github.com/settmq/settmq/internal/reply"
	"github.com/settmq/settmq/internal/session"
	"github.com/settmq/settmq/internal/wire10"
)

// Request is a request whose body has been checked.
type Request struct {
	Method, Target string
	Body           wire10.Value
}

// Response is the answer to one. If that is a refusal, its body says why.
type Response struct {
	Status int
	Body   wire10.Value
}

// refusal is an error that has a status.
type refusal struct {
	status int
	why    string
}

func (r refusal) Error() string { return r.why }

func refuse(status int, format string, args ...any) error {
	return refusal{status, fmt.Sprintf(format, args...)}
}

// server answers one request.
type server struct {
	*session.Session
	node string
	body wire10.Value
}

// Serve returns once the change is on disk. node is named as the place of every queue. An
// error is one that, as in RabbitMQ, gets no response: a lack of permission, a fault of the
// broker's, ErrTokenRefused or session.ErrNoRoom.
func Serve(s *session.Session, node string, r Request) (Response, error) {
	response, err := server{s, node, r.Body}.route(r.Method, r.Target)
	if err == nil {
		return response, s.Sync()
	}
	refused, ok := errors.AsType[refusal](err)
	if !ok {
		e := reply.From(err)
		if errors.Is(err, session.ErrNoRoom) || errors.Is(err, ErrTokenRefused) || e.Code == reply.InternalError || e.Code == reply.AccessRefused {
			return response, err
		}
		refused = refusal{http.StatusBadRequest, e.Detail}
	}
	return Response{refused.status, wire10.Encoded(wire10.AppendString(nil, strings.ToValidUTF8(refused.why, "?")))}, nil
}

// withStatus gives the core's refusals of one code a status other than 400.
func withStatus(err error, code reply.Code, status int) error {
	if e, ok := errors.AsType[*reply.Error](err); ok && e.Code == code {
		return refusal{status, e.Detail}
	}
	return err
}

func (s server) route(method, target string) (Response, error) {
	path, query, _ := strings.Cut(target, "?")
	parts := strings.SplitN(path, "/", 5)
	var name string
	if len(parts) > 2 && (parts[1] == "queues" || parts[1] == "exchanges") {
		var err error
		if name, err = parseName(parts[2]); err != nil {
			return Response{}, err
		}
		parts[2] = "*"
	}
	switch route := method + " " + strings.Join(parts, "/"); route {
	case "GET /queues/*":
		return s.describeQueue(name, http.StatusOK)
	case "PUT /queues/*":
		return s.declareQueue(name)
	case "DELETE /queues/*":
		return counted(s.DeleteQueue(name, session.Condition{}))
	case "DELETE /queues/*/messages":
		n, err := s.Purge(name)
		return counted(n, withStatus(err, reply.NotFound, http.StatusNotFound))
	case "PUT /exchanges/*":
		return done(s.declareExchange(name))
	case "DELETE /exchanges/*":
		return done(s.deleteExchange(name))
	case "POST /bindings":
		return done(s.bind())
	case "GET /bindings":
		return s.listBindings(query)
	case "PUT /auth/tokens":
		return done(s.renew())
	}
	if id, ok := strings.CutPrefix(path, bindingPrefix); ok && method == "DELETE" {
		return done(s.unbind(id))
	}
	return Response{}, refuse(http.StatusBadRequest, "there is no request '%s %s'", method, target)
}

// ErrTokenRefused ends the connection. The cause that comes with it is for the log.
var ErrTokenRefused = errors.New("credential update failed")

func (s server) renew() error {
	if err := s.Renew(string(s.body.Bytes())); err != nil {
		return fmt.Errorf("%w: %v", ErrTokenRefused, err)
	}
	return nil
}

func done(err error) (Response, error) { return Response{Status: http.StatusNoContent}, err }

func parseName(escaped string) (string, error) {
	name, err := url.PathUnescape(escaped)
	if err != nil || !utf8.ValidString(name) {
		return "", refuse(http.StatusBadRequest, "Bad name '%s': it is not percent-encoded UTF-8", escaped)
	}
	return name, checkName(name)
}

func checkName(name string) error {
	if strings.ContainsAny(name, "\r\n") {
		return refuse(http.StatusBadRequest, "Bad name '%s': line feed and carriage return characters not allowed", name)
	}
	return nil
}

func checkNotReserved(r reply.Resource) error {
	if strings.HasPrefix(r.Name, "amq.") {
		return refuse(http.StatusForbidden, "%s starts with reserved prefix 'amq.'", r)
	}
	return nil
}

// form says where the entries of a request's body go.
type form struct {
	flags     map[string]*bool
	texts     map[string]*string
	arguments *field.Table
}

func (s server) read(what string, f form) error {
	if s.body.Type() != wire10.Map {
		return refuse(http.StatusBadRequest, "a %s is described by a map, not a %v", what, s.body.Type())
	}
	for items := s.body.Items(); items.More(); {
		key, _ := items.Next().Text()
		v := items.Next()
		text, isText := v.Text()
		switch {
		case f.flags[key] != nil && v.Type() == wire10.Bool:
			*f.flags[key] = v.Bool()
		case f.texts[key] != nil && isText:
			*f.texts[key] = text
		case key == "arguments" && (v.Type() == wire10.Map || v.IsNull()):
			var err error
			if *f.arguments, err = convert.Table(v); err != nil {
				return refuse(http.StatusBadRequest, "in the arguments %v", err)
			}
		default:
			return refuse(http.StatusBadRequest, "bad %s property '%s' of type %v", what, key, v.Type())
		}
	}
	return nil
}

func appendText(b []byte, key, text string) []byte {
	return wire10.AppendString(wire10.AppendString(b, key), strings.ToValidUTF8(text, "?"))
}
