// Package management owns the broker's HTTP side: RabbitMQ's management API,
// the routes that settmq adds to it, the metrics, and the console's login.
//
// Whatever a client could do over AMQP goes through a vhost.Session, so the
// permission checks are the same. Nothing here runs between requests: counts
// are read when asked for, and rates come from the counts that earlier requests
// saw.
package management

import (
	"cmp"
	"context"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/settmq/settmq/internal/management/console"
	"github.com/settmq/settmq/internal/vhost"
)

const (
	// bodyTimeout is how long a request's body may take to arrive.
	bodyTimeout = time.Minute
	// writeTimeout is how long a client may leave a part of an answer unread.
	writeTimeout = time.Minute
	// closeGrace is how long an answer may still take once the server closes.
	closeGrace = time.Second
)

// Server serves the HTTP side of one broker instance.
type Server struct {
	config   Config
	registry *vhost.Registry
	started  time.Time
	routes   []route
	origins  http.CrossOriginProtection
	console  func() http.Handler
	logins   logins
	samples  sampler

	stopping context.Context
	stop     context.CancelFunc
	mu       sync.Mutex // orders the start of a request with the stop
	requests sync.WaitGroup
}

// New returns a Server. It starts no goroutine.
func New(config Config) *Server {
	config.NodeName = cmp.Or(config.NodeName, vhost.HostName())
	s := &Server{config: config, registry: config.Registry, started: time.Now(), console: sync.OnceValue(console.Handler)}
	s.stopping, s.stop = context.WithCancel(context.Background())
	s.routes = s.allRoutes()
	return s
}

// Close ends the requests in progress, and returns once none uses the broker.
func (s *Server) Close() {
	s.mu.Lock()
	s.stop()
	s.mu.Unlock()
	s.requests.Wait()
}

func (s *Server) admit() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.stopping.Err() != nil {
		return false
	}
	s.requests.Add(1)
	return true
}

func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if !s.admit() {
		Unavailable(w, "the broker is stopping")
		return
	}
	defer s.requests.Done()

	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
	timed := &timedWriter{ResponseWriter: w, control: http.NewResponseController(w)}
	if r.ContentLength != 0 {
		_ = timed.control.SetReadDeadline(time.Now().Add(bodyTimeout)) // here and below: a closed socket needs none
	}
	defer timed.finish()
	defer context.AfterFunc(s.stopping, func() {
		cancel()
		timed.interrupt()
	})()

	r = r.WithContext(ctx)
	if first, _, _ := strings.Cut(strings.TrimPrefix(r.URL.Path, "/"), "/"); first == "api" || first == "metrics" || first == "debug" {
		s.serveAPI(timed, r)
	} else {
		s.console().ServeHTTP(timed, r)
	}
}

// timedWriter gives each write a deadline of its own, so that a long answer
// may take as long as it makes progress, and a client that stalls holds nothing.
type timedWriter struct {
	http.ResponseWriter
	control *http.ResponseController

	mu    sync.Mutex
	fixed bool // the deadlines are not to be touched any more
}

func (w *timedWriter) Write(b []byte) (int, error) {
	w.mu.Lock()
	if !w.fixed {
		_ = w.control.SetWriteDeadline(time.Now().Add(writeTimeout))
	}
	w.mu.Unlock()
	return w.ResponseWriter.Write(b)
}

func (w *timedWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }

func (w *timedWriter) interrupt() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if !w.fixed {
		w.fixed = true
		_ = w.control.SetReadDeadline(time.Now())
		_ = w.control.SetWriteDeadline(time.Now().Add(closeGrace))
	}
}

func (w *timedWriter) finish() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.fixed = true
}
