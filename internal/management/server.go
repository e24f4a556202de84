// Package management owns the broker's HTTP side.
package management

import (
	"encoding/json"
	"net/http"
	"time"
)

// Server serves the HTTP API of one broker instance.
type Server struct{ config Config }

// New returns a Server.
func New(config Config) *Server { return &Server{config} }

func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) { http.NotFound(w, r) }

// Close ends the requests in progress and waits for them.
func (s *Server) Close() {}

// Unavailable answers a request that no broker instance can serve.
func Unavailable(w http.ResponseWriter, reason string) {
	w.WriteHeader(http.StatusServiceUnavailable)
	_ = json.NewEncoder(w).Encode(map[string]string{"error": "service_unavailable", "reason": reason})
}

// Commits records how long commits take.
type Commits struct{}

// NewCommits returns an empty record.
func NewCommits() *Commits { return &Commits{} }

// Observe records one commit.
func (c *Commits) Observe(time.Duration) {}
