package listener

import (
	"net"
	"os"
	"sync"
	"time"
)

// Interruptible returns conn with read deadlines that never reach it. A transport on
// which an expired deadline is fatal, as it is in WebSocket libraries, goes through this
// before a Server gets it. TCP and TLS need not, and are spared the goroutine and the copy.
//
// One goroutine at a time may read.
func Interruptible(conn net.Conn) net.Conn {
	return &interruptible{Conn: conn, arrived: make(chan readResult, 1), moved: make(chan struct{}, 1)}
}

// interruptible leaves each read to a goroutine. An interrupted read goes on, and the
// next Read takes its result. So no more is read than was asked for, and the goroutine
// ends with the read, at the latest when conn is closed.
type interruptible struct {
	net.Conn
	arrived chan readResult
	moved   chan struct{} // the deadline has changed

	// The reader's own.
	reading bool
	small   []byte  // the goroutine's while reading, unless there is a large one
	large   *[]byte // likewise
	filled  bool    // the last read took all its room, so more is waiting
	left    readResult

	mu       sync.Mutex
	deadline time.Time
}

type readResult struct {
	bytes []byte
	err   error
}

func (c *interruptible) Read(b []byte) (int, error) {
	for len(b) > 0 && len(c.left.bytes) == 0 && c.left.err == nil {
		if err := c.await(len(b)); err != nil {
			return 0, err
		}
	}
	n := copy(b, c.left.bytes)
	c.left.bytes = c.left.bytes[n:]
	if n > 0 {
		return n, nil
	}
	return 0, c.left.err
}

// await waits for a read of up to size bytes, or until the deadline has to be looked at again.
func (c *interruptible) await(size int) error {
	c.mu.Lock()
	deadline := c.deadline
	c.mu.Unlock()
	var expired <-chan time.Time
	if !deadline.IsZero() {
		if !time.Now().Before(deadline) {
			return os.ErrDeadlineExceeded
		}
		expired = time.After(time.Until(deadline))
	}
	if !c.reading {
		c.reading = true
		go func(buffer []byte) {
			n, err := c.Conn.Read(buffer)
			c.arrived <- readResult{buffer[:n:len(buffer)], err}
		}(c.nextBuffer(size))
	}
	select {
	case c.left = <-c.arrived:
		c.reading, c.filled = false, len(c.left.bytes) == cap(c.left.bytes)
	case <-c.moved:
	case <-expired:
	}
	return nil
}

const smallBytes = 2 << 10

var largeBuffers = sync.Pool{New: func() any { return new([]byte) }}

// nextBuffer is large only if bytes are waiting, since a read keeps it until some come.
func (c *interruptible) nextBuffer(size int) []byte {
	c.left.bytes = nil
	if c.filled && size > smallBytes {
		if c.large == nil {
			c.large = largeBuffers.Get().(*[]byte)
		}
		if len(*c.large) < size {
			*c.large = make([]byte, size)
		}
		return (*c.large)[:size]
	}
	if c.large != nil {
		largeBuffers.Put(c.large)
		c.large = nil
	}
	if c.small == nil {
		c.small = make([]byte, smallBytes)
	}
	return c.small[:min(size, smallBytes)]
}

func (c *interruptible) SetReadDeadline(t time.Time) error {
	c.mu.Lock()
	c.deadline = t
	c.mu.Unlock()
	select {
	case c.moved <- struct{}{}:
	default:
	}
	return nil
}

func (c *interruptible) SetDeadline(t time.Time) error {
	_ = c.SetReadDeadline(t) // it cannot fail
	return c.SetWriteDeadline(t)
}
