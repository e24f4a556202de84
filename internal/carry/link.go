package carry

import (
	"bufio"
	"errors"
	"fmt"
	"net"
	"runtime"
	"sync"
	"time"
)

// This release speaks the versions from oldestVersion to newestVersion. A link uses the
// newest that both its ends do.
const oldestVersion, newestVersion = 1, 1

// ErrVersion says that there is none.
var ErrVersion = errors.New("no version in common")

const (
	// writeTimeout is how long the other node may take over all that has gathered. It is
	// generous, since one that is down is noticed by its silence.
	writeTimeout = 30 * time.Second
	// keptBytes is the largest output buffer that is used again.
	keptBytes = 2 << 20
)

// Link is the connection between a member and the leader. One goroutine reads, and any may
// send. Sending never waits, and what waits to be written is bounded by the sessions: each
// has one call or one batch of deliveries under way, and settles a delivery only once.
type Link struct {
	conn    net.Conn
	reading coder
	wake    chan struct{}
	written chan struct{} // closed when the writer has ended

	mu      sync.Mutex // guards the rest
	out     output
	writing coder
	last    bool // the writer ends once out is written
}

// NewLink starts a link, whose first frames are those of Greet and Welcome. Close has to follow.
func NewLink(conn net.Conn) *Link {
	l := &Link{conn: conn, wake: make(chan struct{}, 1), written: make(chan struct{})}
	l.reading.in = bufio.NewReaderSize(conn, 64<<10)
	go l.write()
	return l
}

// greeting is the first frame in each direction. Its form never changes.
type greeting struct {
	oldest, newest uint16
	sessions       []uint64
}

func (c *coder) greeting(v *greeting) {
	numbers(c, &v.oldest, &v.newest)
	list(c, &v.sessions, number)
}

func (l *Link) sendGreeting(sessions []uint64) {
	l.send(func(c *coder) { c.greeting(&greeting{oldestVersion, newestVersion, sessions}) })
}

func (l *Link) readGreeting() (sessions []uint64, err error) {
	var g greeting
	if err := l.reading.readFrame(func(c *coder) { c.greeting(&g) }); err != nil {
		return nil, err
	}
	if min(g.newest, newestVersion) < max(g.oldest, oldestVersion) {
		return nil, fmt.Errorf("%w: the other node speaks %d to %d, and this one %d to %d",
			ErrVersion, g.oldest, g.newest, oldestVersion, newestVersion)
	}
	return g.sessions, nil
}

// Greet tells the leader which sessions of earlier leaders are about to come to it.
func (l *Link) Greet(sessions []uint64) error {
	l.sendGreeting(sessions)
	_, err := l.readGreeting()
	return err
}

// Welcome answers Greet.
func (l *Link) Welcome() (sessions []uint64, err error) {
	l.sendGreeting(nil)
	return l.readGreeting()
}

// Call sends a call. It keeps nothing of it but its messages.
func (l *Link) Call(call *Call) { l.send(func(c *coder) { c.call(call) }) }

// Notify sends a notice, and likewise keeps only its messages.
func (l *Link) Notify(n *Notice) { l.send(func(c *coder) { c.notice(n) }) }

// ReadCall is the leader's.
func (l *Link) ReadCall() (*Call, error) {
	call := new(Call)
	return call, l.reading.readFrame(func(c *coder) { c.call(call) })
}

// ReadNotice is the member's.
func (l *Link) ReadNotice() (*Notice, error) {
	n := new(Notice)
	return n, l.reading.readFrame(func(c *coder) { c.notice(n) })
}

func (l *Link) send(code func(*coder)) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.last {
		return
	}
	if len(l.out.bytes) == 0 {
		l.wakeWriter()
	}
	l.out.frame(&l.writing, code)
}

func (l *Link) wakeWriter() {
	select {
	case l.wake <- struct{}{}:
	default:
	}
}

// write sends all that has gathered during its last write.
func (l *Link) write() {
	defer close(l.written)
	var out output
	for last := false; !last; {
		<-l.wake
		runtime.Gosched() // sessions that are ready to run get into this write
		l.mu.Lock()
		out, l.out, last = l.out, out, l.last
		l.mu.Unlock()
		if len(out.bytes) == 0 {
			continue
		}
		_ = l.conn.SetWriteDeadline(time.Now().Add(writeTimeout)) // if it is closed, the write says so
		if out.writeTo(l.conn) != nil {
			l.Finish()
			_ = l.conn.Close() // the reader learns of it
			return
		}
		clear(out.borrowed)
		out = output{bytes: out.bytes[:0], borrowed: out.borrowed[:0]}
		if cap(out.bytes) > keptBytes {
			out = output{}
		}
	}
	if half, ok := l.conn.(interface{ CloseWrite() error }); !ok || half.CloseWrite() != nil {
		_ = l.conn.Close() // the reader learns of it either way
	}
}

// Finish has what was sent so far written, and then the end of the stream. It does not wait.
func (l *Link) Finish() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.last = true
	l.wakeWriter()
}

// Cut ends the link at once, from any goroutine.
func (l *Link) Cut() { _ = l.conn.Close() } // it may be closed already

// Close is Cut, and returns once the writer has ended.
func (l *Link) Close() {
	l.Cut()
	l.Finish()
	<-l.written
}
