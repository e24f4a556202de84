package management

import (
	"net/http"
	"net/url"
	"slices"
	"strings"
	"unicode/utf8"
)

// route is one method on one path. In a path, {name} stands for any segment.
// A {vhost} is looked up, and the user's access to it checked, before handle.
type route struct {
	method   string
	segments []string
	access   access
	handle   func(*request) error
}

func (rt *route) matches(segments []string) bool {
	return slices.EqualFunc(rt.segments, segments, func(want, got string) bool { return want == got || want[0] == '{' })
}

// splitPath returns the unescaped segments of a path. http.ServeMux cannot do
// this job: a segment may be empty, ".." or "%2F", and is a name like any other.
func splitPath(u *url.URL) ([]string, error) {
	// EscapedPath would make its own if a client has left any character bare,
	// and there %2F would turn into a slash.
	path := u.RawPath
	if path == "" {
		path = u.EscapedPath()
	}
	segments := strings.Split(strings.TrimSuffix(strings.TrimPrefix(path, "/"), "/"), "/")
	for i, escaped := range segments {
		segment, err := url.PathUnescape(escaped)
		if err != nil || !utf8.ValidString(segment) {
			return nil, badRequest("the path is not percent-encoded UTF-8")
		}
		segments[i] = segment
	}
	return segments, nil
}

// find returns the route of a request, and sets the request's path values.
func (s *Server) find(w http.ResponseWriter, r *http.Request) (*route, error) {
	segments, err := splitPath(r.URL)
	if err != nil {
		return nil, err
	}
	var allowed []string
	for i := range s.routes {
		rt := &s.routes[i]
		if !rt.matches(segments) {
			continue
		}
		if rt.method != r.Method && (rt.method != http.MethodGet || r.Method != http.MethodHead) {
			allowed = append(allowed, rt.method)
			continue
		}
		for k, name := range rt.segments {
			if name[0] == '{' {
				r.SetPathValue(strings.Trim(name, "{}"), segments[k])
			}
		}
		return rt, nil
	}
	if len(allowed) == 0 {
		return nil, errNotFound
	}
	slices.Sort(allowed)
	w.Header().Set("Allow", strings.Join(slices.Compact(allowed), ", "))
	return nil, &failure{http.StatusMethodNotAllowed, "method_not_allowed", "the path does not take " + r.Method}
}

func (s *Server) serveAPI(w *client, hr *http.Request) {
	setAPIHeaders(w)
	r := &request{Request: hr, w: w, client: w, server: s, admin: s.admin}
	defer r.close()
	var err error
	if r.route, err = s.find(w, hr); err == nil {
		err = s.authorise(r)
	}
	if err == nil {
		r.spans, err = r.readSpans()
	}
	if err == nil {
		err = r.route.handle(r)
	}
	if err == nil {
		return
	}
	f := failureOf(err)
	if f.status == http.StatusInternalServerError {
		s.config.Logger.Error().Err(err).Str("method", hr.Method).Str("path", hr.URL.Path).Msg("HTTP request failed")
	}
	f.write(w)
}

func setAPIHeaders(w http.ResponseWriter) {
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("X-Content-Type-Options", "nosniff")
}

// mounted makes an ordinary handler that of a route.
func mounted(h http.Handler) func(*request) error {
	return func(r *request) error {
		h.ServeHTTP(r.w, r.Request)
		return nil
	}
}
