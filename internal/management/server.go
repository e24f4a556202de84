// Package management owns the broker's HTTP side: RabbitMQ's management API,
// the routes that settmq adds to it, the metrics, and the console's login.
//
// Whatever a client could do over AMQP goes through a session.Request, so the
// permission checks are the same. Counts are read when asked for, and all that runs
// between requests is the recorder of their history. Large answers are made while they
// are written, and whatever a request must hold meanwhile comes out of a budget.
package management

import (
	"cmp"
	"context"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/settmq/settmq/internal/management/console"
	"github.com/settmq/settmq/internal/session"
)

// Server serves the HTTP side of one broker instance.
type Server struct {
	config   Config
	admin    *session.Admin
	started  time.Time
	routes   []route
	origins  http.CrossOriginProtection
	console  func() http.Handler
	logins   logins
	samples  *sampler
	recorder *recorder

	// A request that needs both takes its share of bodies first.
	bodies, answers    *budget
	oldest, timestamps headCache
	summing            sync.Mutex

	stopping context.Context
	stop     context.CancelFunc
	mu       sync.Mutex // orders the start of a request with the stop
	requests sync.WaitGroup
}

// New returns a Server. It records the history of counts until Close.
func New(config Config) *Server {
	config.NodeName = cmp.Or(config.NodeName, session.HostName())
	s := &Server{config: config, admin: config.Broker.Admin(), started: time.Now(), console: sync.OnceValue(console.Handler)}
	s.samples, s.recorder = newSampler(), newRecorder(s.admin, config.Resources().MemoryLimit)
	s.logins.inherit(s.admin.KeptLogins())
	s.answers, s.bodies = newBudgets(config.Resources().MemoryLimit)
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
	s.recorder.stop()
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
	s.serve(w, r, s.serveAPIOrConsole)
}

// serve gives a request its deadlines, and has Close end it and wait for it.
func (s *Server) serve(w http.ResponseWriter, r *http.Request, handle func(*client, *http.Request)) {
	if !s.admit() {
		Unavailable(w, "the broker is stopping")
		return
	}
	defer s.requests.Done()

	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
	c := &client{ResponseWriter: w, control: http.NewResponseController(w), cancel: cancel}
	defer c.finish()
	r = r.WithContext(ctx)
	if r.ContentLength != 0 {
		_ = c.control.SetReadDeadline(time.Now().Add(bodyTimeout)) // a closed socket needs none
		r.Body = timedBody{r.Body, c}
	}
	defer context.AfterFunc(s.stopping, func() { c.interrupt(closeGrace) })()
	handle(c, r)
}

func (s *Server) serveAPIOrConsole(c *client, r *http.Request) {
	if first, _, _ := strings.Cut(strings.TrimPrefix(r.URL.Path, "/"), "/"); first == "api" || first == "metrics" || first == "debug" {
		s.serveAPI(c, r)
	} else {
		s.console().ServeHTTP(c, r)
	}
}
