package listener

import (
	"log"
	"net"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/rs/zerolog"
)

// HTTPServer is an http.Server whose Close waits for its requests to end.
type HTTPServer struct {
	Server  http.Server
	running sync.WaitGroup // the accept loops and the connections
}

// NewHTTPServer returns a server for h. Bodies and answers get their deadlines from the
// handler, since a backup may rightly take hours.
func NewHTTPServer(h http.Handler, logger zerolog.Logger) *HTTPServer {
	s := new(HTTPServer)
	s.Server = http.Server{
		Handler: h, ReadHeaderTimeout: 10 * time.Second, IdleTimeout: time.Minute, MaxHeaderBytes: 64 << 10,
		ErrorLog: HTTPLog(logger),
		ConnState: func(conn net.Conn, state http.ConnState) {
			noteHTTPState(conn, state)
			switch state {
			case http.StateNew:
				s.running.Add(1)
			case http.StateClosed, http.StateHijacked:
				s.running.Done()
			}
		},
	}
	return s
}

// Serve serves l until it is closed, and returns at once.
func (s *HTTPServer) Serve(l net.Listener) {
	s.running.Go(func() { _ = s.Server.Serve(l) }) // it returns only once l is closed
}

// Close cuts the connections, and returns once their requests have ended.
func (s *HTTPServer) Close() {
	_ = s.Server.Close() // it fails only for a listener that is closed already
	s.running.Wait()
}

// HTTPLog returns where net/http reports the connections that fail.
func HTTPLog(logger zerolog.Logger) *log.Logger { return log.New(httpLog{logger}, "", 0) }

type httpLog struct{ logger zerolog.Logger }

func (l httpLog) Write(line []byte) (int, error) {
	event := l.logger.Debug()
	if strings.Contains(string(line), "panic") {
		event = l.logger.Error()
	}
	event.Str("detail", strings.TrimSpace(string(line))).Msg("HTTP connection failed")
	return len(line), nil
}
