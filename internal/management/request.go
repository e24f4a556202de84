package management

import (
	"net/http"
	"slices"
	"strconv"

	"github.com/settmq/settmq/internal/auth"
	"github.com/settmq/settmq/internal/definitions"
	"github.com/settmq/settmq/internal/reply"
	"github.com/settmq/settmq/internal/session"
)

type object = definitions.Map

// request is one request that has found its route.
type request struct {
	*http.Request
	w      http.ResponseWriter
	admin  *session.Admin
	route  *route
	user   *auth.User
	vhost  *session.VHost // if the path has one
	opened *session.Request
	spans  spans

	server                 *Server // nil on a standby, like client
	client                 *client
	bodyShare, answerShare *share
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
func (r *request) session() (s *session.Request, err error) {
	r.opened, err = r.server.config.Broker.NewRequest(r.user, r.vhost.Name)
	return r.opened, err
}

// change runs do in a session, and returns once what it did is synced.
func (r *request) change(do func(*session.Request) error) error {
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
	r.bodyShare.release()
	r.answerShare.release()
	if r.opened != nil {
		r.opened.Close()
	}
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

// ok answers 200.
func (r *request) ok(body value) error {
	r.newEncoder().answer(body)
	return nil
}

// show answers with one object, or the columns of it that were asked for.
func (r *request) show(o value) error { return r.ok(r.columns().pick(o, r.spans)) }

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
