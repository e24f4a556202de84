package listener

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"net/http"
	"slices"
	"sync"
	"unicode/utf8"

	"github.com/coder/websocket"
)

// WebSocket is the bytes of a client's messages, text or binary, as one stream. Each Write
// is a binary message. Its reads can be interrupted as those of any socket, and Close
// waits for the client's answer.
type WebSocket struct {
	net.Conn // an Interruptible over messages

	socket      net.Conn
	messages    *messages
	foreignPage bool
	fromAfar    bool
}

func newWebSocket(conn *websocket.Conn, socket *corked, in *bufio.Reader, r *http.Request) *WebSocket {
	conn.SetReadLimit(-1) // a message is never held whole, and the protocol has its own limits
	m := &messages{Conn: socket.Conn, ws: conn, in: in, out: socket}
	return &WebSocket{Conn: Interruptible(m), socket: socket.Conn, messages: m, foreignPage: fromForeignPage(r), fromAfar: ForwardedFromAfar(r.Header)}
}

// ForeignPage reports whether a web page from elsewhere may have opened the socket. Then the
// client's address and certificate are those of the page's visitor, and prove nothing.
func (ws *WebSocket) ForeignPage() bool { return ws.foreignPage }

// ForwardedFromAfar is the function of that name, for the request that opened the socket.
func (ws *WebSocket) ForwardedFromAfar() bool { return ws.fromAfar }

// WriteMessages sends b as several messages, which end at the given offsets, in few
// writes. Each is text unless it is not UTF-8, on which a browser would fail. It calls
// progress now and then during a long write.
func (ws *WebSocket) WriteMessages(b []byte, ends []int, progress func()) error {
	out := ws.messages.out
	out.cork(progress)
	var err error
	for i, start := 0, 0; i < len(ends) && err == nil; i++ {
		message, kind := b[start:ends[i]], websocket.MessageText
		if !utf8.Valid(message) {
			kind = websocket.MessageBinary
		}
		err = ws.messages.ws.Write(context.Background(), kind, message)
		start = ends[i]
	}
	return errors.Join(err, out.uncork())
}

// messages is a WebSocket on which an expired deadline is fatal.
type messages struct {
	net.Conn
	ws  *websocket.Conn
	out *corked

	// The reader's own.
	in      *bufio.Reader // which ws reads through
	message io.Reader     // nil between messages
	left    int           // of message, if all of it has arrived

	mu      sync.Mutex
	closing bool // ws then reads in on the closer's goroutine too, so only ws may touch it
}

// Read takes all the messages that have arrived, so that they make one run.
func (m *messages) Read(b []byte) (n int, err error) {
	for n < len(b) && err == nil {
		if m.message == nil {
			size, arrived := m.peek()
			if n > 0 && !arrived {
				break
			}
			m.left = size
			if _, m.message, err = m.ws.Reader(context.Background()); err != nil {
				break
			}
		}
		var got int
		got, err = m.message.Read(b[n:])
		if err == nil { // with an error, what the library has read is still masked
			n, m.left = n+got, m.left-got
		}
		if err == io.EOF { //nolint:errorlint // a wrapped one is the socket's end, and not the message's
			m.message, err = nil, nil
		} else if m.left < 0 {
			break
		}
	}
	if websocket.CloseStatus(err) != -1 {
		err = io.EOF
	}
	return n, err
}

// peek returns the size of the next message, if it is one frame that has arrived whole.
func (m *messages) peek() (size int, arrived bool) {
	const final, text, bytes, maskBytes, longForm = 0x80, 1, 2, 4, 126
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.closing {
		return -1, false
	}
	b, _ := m.in.Peek(m.in.Buffered()) // so many are there
	if len(b) < 2+maskBytes || (b[0] != final|text && b[0] != final|bytes) {
		return -1, false
	}
	size, header := int(b[1]&0x7f), 2+maskBytes
	if size == longForm {
		size, header = int(binary.BigEndian.Uint16(b[2:])), header+2
	} else if size > longForm {
		return -1, false
	}
	if len(b) < header+size {
		return -1, false
	}
	return size, true
}

func (m *messages) Write(b []byte) (int, error) {
	m.out.cork(func() {})
	err := m.ws.Write(context.Background(), websocket.MessageBinary, b)
	if err = errors.Join(err, m.out.uncork()); err != nil {
		return 0, err
	}
	return len(b), nil
}

func (m *messages) Close() error {
	m.mu.Lock()
	m.closing = true
	m.mu.Unlock()
	return m.ws.Close(websocket.StatusNormalClosure, "")
}

// corked gathers what is written between cork and uncork, since the library writes each
// message by itself. At other times it writes only pongs and the close.
type corked struct {
	net.Conn

	mu       sync.Mutex // guards the rest, and keeps the order of writes
	gathered *bufio.Writer
	progress func()
	moved    int // since progress was last called
}

const corkBytes, progressEvery = 64 << 10, 256 << 10

var corks = sync.Pool{New: func() any { return bufio.NewWriterSize(nil, corkBytes) }}

func (c *corked) cork(progress func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.gathered, c.progress, c.moved = corks.Get().(*bufio.Writer), progress, 0
	c.gathered.Reset(c.Conn)
}

func (c *corked) uncork() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	err := c.gathered.Flush()
	c.gathered.Reset(nil)
	corks.Put(c.gathered)
	c.gathered = nil
	return err
}

func (c *corked) Write(b []byte) (n int, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.gathered == nil {
		return c.Conn.Write(b)
	}
	for piece := range slices.Chunk(b, progressEvery) {
		if _, err := c.gathered.Write(piece); err != nil {
			return n, err
		}
		n, c.moved = n+len(piece), c.moved+len(piece)
		if c.moved >= progressEvery {
			c.moved = 0
			c.progress()
		}
	}
	return n, nil
}
