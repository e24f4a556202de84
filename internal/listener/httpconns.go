package listener

import (
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// httpConnBytes is about the most that an HTTP connection holds outside the API's budgets.
	httpConnBytes = 160 << 10

	// How long a connection may make no progress while another waits for its place.
	headerPatience  = 250 * time.Millisecond
	requestPatience = time.Second
	// progressBytes is how much of a request must arrive to count as progress.
	progressBytes = 16 << 10
)

// HTTPConns caps the HTTP connections at what an eighth of the memory limit
// holds. At the cap a new one waits for a place, and takes that of an idle or
// stalled one, so that clients which never send or never read shut nobody out.
type HTTPConns struct {
	most int

	mu   sync.Mutex
	open map[*httpConn]struct{}
}

// NewHTTPConns returns a cap for any number of listeners.
func NewHTTPConns(memoryLimit int64) *HTTPConns {
	const least, most = 64, 16_384
	cs := &HTTPConns{most: most, open: map[*httpConn]struct{}{}}
	if memoryLimit > 0 {
		cs.most = int(min(max(memoryLimit/8/httpConnBytes, least), most))
	}
	return cs
}

type httpConn struct {
	net.Conn
	conns *HTTPConns

	state    atomic.Int32 // an http.ConnState
	progress atomic.Pointer[time.Time]
	received atomic.Int64 // since the last progress
	evicted  bool         // guarded by conns.mu
}

func (c *httpConn) advance() {
	c.progress.Store(new(time.Now()))
	c.received.Store(0)
}

func (c *httpConn) Read(b []byte) (int, error) {
	n, err := c.Conn.Read(b)
	if c.received.Add(int64(n)) >= progressBytes {
		c.advance()
	}
	return n, err
}

func (c *httpConn) Write(b []byte) (int, error) {
	n, err := c.Conn.Write(b)
	c.advance()
	return n, err
}

// CloseWrite lets the server finish a refusal before it closes on an unread body.
func (c *httpConn) CloseWrite() error { return c.Conn.(*Conn).CloseWrite() }

// noteHTTPState keeps a connection's place until its request has ended too.
func noteHTTPState(conn net.Conn, state http.ConnState) {
	c, capped := Transport(conn).(*httpConn)
	if !capped {
		return
	}
	c.state.Store(int32(state))
	c.advance()
	if state == http.StateClosed || state == http.StateHijacked {
		c.conns.mu.Lock()
		defer c.conns.mu.Unlock()
		delete(c.conns.open, c)
	}
}

// due returns when c may be closed to make room.
func (c *httpConn) due() time.Time {
	switch at := *c.progress.Load(); http.ConnState(c.state.Load()) {
	case http.StateIdle:
		return at
	case http.StateNew:
		return at.Add(headerPatience)
	default:
		return at.Add(requestPatience)
	}
}

// admit gives c a place if there is one. If not, and if it may, it closes the
// connection that has been due longest.
func (cs *HTTPConns) admit(c *httpConn, evict bool) (admitted, evicted bool) {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	if len(cs.open) < cs.most {
		c.advance()
		cs.open[c] = struct{}{}
		return true, false
	}
	if !evict {
		return false, false
	}
	var victim *httpConn
	earliest := time.Now()
	for other := range cs.open {
		if due := other.due(); !other.evicted && due.Before(earliest) {
			victim, earliest = other, due
		}
	}
	if victim != nil {
		victim.evicted = true
		_ = victim.Close() // its client learns of it either way
	}
	return false, victim != nil
}

// Cap returns l with its connections under the cap.
func (cs *HTTPConns) Cap(l *Listener) net.Listener { return &httpListener{Listener: l, conns: cs} }

// httpListener accepts connections as places become free.
type httpListener struct {
	net.Listener
	conns  *HTTPConns
	closed atomic.Bool
}

func (l *httpListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	c := &httpConn{Conn: conn, conns: l.conns}
	var lastEviction time.Time
	for !l.closed.Load() {
		// A request may take a while to end, and then another has to go.
		admitted, evicted := l.conns.admit(c, time.Since(lastEviction) > headerPatience)
		if admitted {
			return c, nil
		}
		if evicted {
			lastEviction = time.Now()
		}
		time.Sleep(time.Millisecond)
	}
	_ = conn.Close() // nothing was written
	return nil, net.ErrClosed
}

func (l *httpListener) Close() error {
	l.closed.Store(true)
	return l.Listener.Close()
}
