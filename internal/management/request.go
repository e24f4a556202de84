package management

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"

	"github.com/settmq/settmq/internal/auth"
	"github.com/settmq/settmq/internal/definitions"
	"github.com/settmq/settmq/internal/reply"
	"github.com/settmq/settmq/internal/vhost"
)

// maxBodyBytes bounds every body but those of a publish and an import.
const maxBodyBytes = 1 << 20

type object = definitions.Map

// request is one request that has found its route.
type request struct {
	*http.Request
	w        http.ResponseWriter
	registry *vhost.Registry
	route    *route
	user     *auth.User
	vhost    *vhost.VHost // if the path has one
	opened   *vhost.Session
}

// has reports whether the route's path has the named value, which may be empty.
func (r *request) has(name string) bool { return slices.Contains(r.route.segments, "{"+name+"}") }

// exchangeName returns a path value that names an exchange.
func (r *request) exchangeName(value string) string {
	if name := r.PathValue(value); name != "amq.default" {
		return name
	}
	return ""
}

// session opens the user's session in the path's vhost, until the request ends.
func (r *request) session() (s *vhost.Session, err error) {
	r.opened, err = r.registry.Connect(r.user, r.vhost.Name, nil)
	return r.opened, err
}

// change runs do in a session, and returns once what it did is synced.
func (r *request) change(do func(*vhost.Session) error) error {
	s, err := r.session()
	if err == nil {
		err = do(s)
	}
	if err != nil {
		return err
	}
	return s.Sync()
}

func (r *request) close() {
	if r.opened != nil {
		r.opened.Close()
	}
}

// limitBody refuses a body that announces itself as too large, and cuts off one
// that turns out to be.
func (r *request) limitBody(limit int64) error {
	if r.ContentLength > limit {
		return bodyFault(&http.MaxBytesError{Limit: limit})
	}
	r.Body = http.MaxBytesReader(r.w, r.Body, limit)
	return nil
}

func bodyFault(err error) error {
	if tooLarge, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return &failure{http.StatusRequestEntityTooLarge, "payload_too_large", fmt.Sprintf("the body is larger than the limit of %d bytes", tooLarge.Limit)}
	}
	return badRequest("cannot read the body: %v", err)
}

// read hands use the body, a JSON object, and returns any fault that it meets.
func (r *request) read(use func(*definitions.Object)) error { return r.readUpTo(maxBodyBytes, use) }

func (r *request) readUpTo(limit int64, use func(*definitions.Object)) error {
	if err := r.limitBody(limit); err != nil {
		return err
	}
	data, err := io.ReadAll(r.Body)
	if err != nil {
		return bodyFault(err)
	}
	o := &definitions.Object{}
	if len(bytes.TrimSpace(data)) > 0 {
		if o, err = definitions.Decode(data); err != nil {
			return badRequest("%v", err)
		}
	}
	if use(o); o.Err() != nil {
		return badRequest("%v", o.Err())
	}
	return nil
}

// number returns a query parameter that lies in [least, most].
func (r *request) number(name string, otherwise, least, most int) (int, error) {
	text := r.URL.Query().Get(name)
	if text == "" {
		return otherwise, nil
	}
	n, err := strconv.Atoi(text)
	if err != nil || n < least || n > most {
		return 0, badRequest("%s must be a whole number from %d to %d, not %.40q", name, least, most, text)
	}
	return n, nil
}

func (r *request) flag(name string) bool { return r.URL.Query().Get(name) == "true" }

func writeJSON(w http.ResponseWriter, status int, body any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // it fails only if the client has gone
}

// ok answers 200.
func (r *request) ok(body any) error {
	writeJSON(r.w, http.StatusOK, body)
	return nil
}

// show answers with one object, or the columns of it that were asked for.
func (r *request) show(o object) error { return r.ok(r.columns().pick(o)) }

// done answers 204, unless err is a failure.
func (r *request) done(err error) error { return r.put(false, err) }

// put answers 201 or 204, unless err is a failure.
func (r *request) put(created bool, err error) error {
	switch {
	case err != nil:
	case created:
		r.w.WriteHeader(http.StatusCreated)
	default:
		r.w.WriteHeader(http.StatusNoContent)
	}
	return err
}

// deleted is done for a delete, whose object may be missing.
func (r *request) deleted(err error) error {
	if err != nil && reply.From(err).Code == reply.NotFound {
		return errNotFound
	}
	return r.done(err)
}
