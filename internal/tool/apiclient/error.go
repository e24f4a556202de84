package apiclient

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"

	"github.com/settmq/settmq/internal/auth"
)

// ErrURL shows neither the URL nor what is wrong with it, which may hold a password.
var ErrURL = errors.New("the URL must be that of the management API, such as http://user:password@host:15672, " +
	"with any of # / ? % in the password percent-encoded")

// unreachable adds what to do about the common reasons for getting no answer.
func unreachable(err error) error {
	_, untrusted := errors.AsType[x509.UnknownAuthorityError](err)
	_, notTLS := errors.AsType[tls.RecordHeaderError](err)
	switch {
	case untrusted:
		return errors.New("its certificate is signed by an unknown authority; name that with --ca-file")
	case notTLS, errors.Is(err, http.ErrSchemeMismatch):
		return errors.New("that port does not speak TLS; try http://")
	case strings.Contains(err.Error(), `"AMQP`): // the protocol header that a broker answers with
		return errors.New("that port speaks AMQP; the API is most often on 15672")
	}
	return err
}

// Error is a request that the broker refused.
type Error struct {
	Status int
	text   string
}

func (e *Error) Error() string { return e.text }

// NotFound reports whether err says that the thing asked for does not exist.
func NotFound(err error) bool {
	e, ok := errors.AsType[*Error](err)
	return ok && e.Status == http.StatusNotFound
}

func (c *Client) refusal(response *http.Response, path string) *Error {
	var body struct{ Error, Reason string }
	_ = json.NewDecoder(io.LimitReader(response.Body, 64<<10)).Decode(&body) // without one, the status has to do
	text := cmp.Or(body.Reason, body.Error, fmt.Sprintf("%s answered %s", c.URL(), response.Status))
	who := fmt.Sprintf("user %q", c.user)
	if auth.LooksLikeToken(c.password) { // which names its user itself
		who = "the token's user"
	}
	switch {
	case response.StatusCode == http.StatusUnauthorized && (body.Reason == "" || body.Reason == "Not_Authorized"):
		text = fmt.Sprintf("%s refused the login of %s", c.URL(), who)
	case response.StatusCode == http.StatusUnauthorized:
		text = fmt.Sprintf("%s may not do that: %s", who, body.Reason)
	case response.StatusCode == http.StatusNotFound && path == "overview":
		text = fmt.Sprintf("there is no management API at %s; give the address of the console, with no page's path", c.URL())
	case response.StatusCode == http.StatusNotFound && body.Reason == "Not Found":
		text = "not found: " + describe(path)
	}
	return &Error{Status: response.StatusCode, text: text}
}

// describe puts a path into words, as in: queue "jobs" in vhost "/".
func describe(path string) string {
	path, _, _ = strings.Cut(path, "?")
	names := strings.Split(path, "/")
	for i := range names {
		names[i], _ = url.PathUnescape(names[i]) // Path escaped it
	}
	switch kind := names[0]; {
	case len(names) == 2 && (kind == "users" || kind == "connections"):
		return fmt.Sprintf("%s %q", strings.TrimSuffix(kind, "s"), names[1])
	case len(names) == 2:
		return fmt.Sprintf("vhost %q", names[1])
	case len(names) > 4 && names[3] == "groups":
		return fmt.Sprintf("group %q of queue %q in vhost %q", names[4], names[2], names[1])
	case len(names) > 2 && (kind == "queues" || kind == "exchanges"):
		return fmt.Sprintf("%s %q in vhost %q", strings.TrimSuffix(kind, "s"), names[2], names[1])
	case len(names) == 3 && strings.HasSuffix(kind, "policies"):
		return fmt.Sprintf("policy %q in vhost %q", names[2], names[1])
	}
	return "/api/" + path
}
