package management

import (
	"io"
	"net/http"
	"sync"
	"time"
)

const (
	// bodyTimeout is how long a request's body may take to arrive.
	bodyTimeout = time.Minute
	// writeTimeout is how long a client may leave a part of an answer unread.
	writeTimeout = time.Minute
	// closeGrace is how long an answer may still take once the server closes.
	closeGrace = time.Second

	// A client is slow once it has kept its request waiting for patience in all,
	// beyond what its bytes take at leastBytesPerSecond. It has stalled once a
	// single read or write has taken that long.
	patience            = 2 * time.Second
	leastBytesPerSecond = 8 << 20
)

// client is the other end of one request. It gives each write a deadline of its
// own, so that a long answer may take as long as it makes progress, and it
// measures how long the request has waited for the socket. An error in setting a
// deadline means that the socket is closed, and needs none.
type client struct {
	http.ResponseWriter
	control *http.ResponseController
	cancel  func() // the request's context

	mu      sync.Mutex
	fixed   bool      // the deadlines are not to be touched any more
	since   time.Time // when the present read or write began, or zero
	overdue time.Duration
}

func (c *client) begin() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.since = time.Now()
	if !c.fixed {
		_ = c.control.SetWriteDeadline(c.since.Add(writeTimeout))
	}
}

func (c *client) end(bytes int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	// Speed earns no credit, or a client could be quick at first and then stall for long.
	c.overdue = max(c.overdue+time.Since(c.since)-time.Duration(bytes)*time.Second/leastBytesPerSecond, 0)
	c.since = time.Time{}
}

func (c *client) Write(b []byte) (n int, err error) {
	c.begin()
	n, err = c.ResponseWriter.Write(b)
	c.end(n)
	return n, err
}

func (c *client) Unwrap() http.ResponseWriter { return c.ResponseWriter }

// timedBody is a request's body whose reads count as waiting for the client.
type timedBody struct {
	io.ReadCloser
	client *client
}

func (b timedBody) Read(into []byte) (n int, err error) {
	b.client.begin()
	n, err = b.ReadCloser.Read(into)
	b.client.end(n)
	return n, err
}

// cutOffIfSlow reports whether the request is about to end for that reason. If
// lenient, only a stall is slow.
func (c *client) cutOffIfSlow(lenient bool, farewell time.Duration) bool {
	c.mu.Lock()
	ending, allowed := c.fixed, patience
	if !lenient {
		allowed -= c.overdue
	}
	slow := !c.since.IsZero() && time.Since(c.since) > allowed
	c.mu.Unlock()
	if slow {
		c.interrupt(farewell)
	}
	return ending || slow
}

// interrupt ends the request, and lets it write for a little longer.
func (c *client) interrupt(grace time.Duration) {
	c.cancel()
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.fixed {
		c.fixed = true
		_ = c.control.SetReadDeadline(time.Now())
		_ = c.control.SetWriteDeadline(time.Now().Add(grace))
	}
}

// finish leaves the socket to its next request.
func (c *client) finish() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.fixed = true
}
