package management

import (
	"net/http"
	"strings"
)

// ServePrometheus serves the port for Prometheus, which has no login.
func (s *Server) ServePrometheus(w http.ResponseWriter, hr *http.Request) {
	s.serve(w, hr, func(c *client, hr *http.Request) {
		r := &request{Request: hr, w: c, client: c, server: s, admin: s.admin}
		defer r.close()
		r.scrape(s.config.PerObjectMetrics, s.getTotalMetrics, s.getMetrics)
	})
}

// ServePrometheus is that of Server, for a node that runs no broker.
func (s *Standby) ServePrometheus(w http.ResponseWriter, hr *http.Request) {
	r := &request{Request: hr, w: w}
	r.scrape(false, s.getMetrics, s.getMetrics)
}

func (r *request) scrape(perObject bool, totals, each func(*request) error) {
	setAPIHeaders(r.w)
	var err error = errNotFound
	switch path := strings.TrimSuffix(r.URL.Path, "/"); {
	case path == "/metrics" && !perObject:
		err = totals(r)
	case path == "/metrics", path == "/metrics/per-object":
		err = each(r)
	}
	if err != nil {
		failureOf(err).write(r.w)
	}
}
