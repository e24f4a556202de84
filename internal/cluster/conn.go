package cluster

import (
	"context"
	"crypto/tls"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net"
	"slices"
	"sync"
	"time"
)

const (
	helloTimeout = 3 * time.Second
	// frameTimeout is how long a peer may take over one frame. It is generous,
	// since one that is down is noticed by its silence.
	frameTimeout  = 30 * time.Second
	maxFrameBytes = 4 << 20
)

// A frame is its kind, the length of its payload in four bytes, and the payload.
const (
	frameHello    byte = iota + 1 // JSON
	frameRaft                     // a protobuf message
	frameNote                     // JSON
	frameChunk                    // of a snapshot, as a commit
	framePosition                 // JSON; it ends a snapshot, and is echoed once that is in
	frameKey                      // JSON; it asks for a copy
	frameCopy                     // JSON
)

// What a connection is for.
const (
	forAsking   = "ask"
	forRaft     = "raft"
	forSnapshot = "snapshot"
	forRepair   = "repair"
	forRelay    = "relay"
)

// hello is the first frame in each direction.
type hello struct {
	versions
	identity
	Address string
	Seeded  bool     `json:",omitempty"` // it has data, and no cluster yet
	Damaged bool     `json:",omitempty"` // it has set its data aside, and has no cluster yet
	Peers   []string `json:",omitempty"` // their names, while it has no cluster

	// The caller's.
	Purpose string  `json:",omitempty"`
	To      uint64  `json:",omitempty"` // the member it wants
	Term    uint64  `json:",omitempty"` // of a snapshot
	Client  *Client `json:",omitempty"`

	// The answer's.
	Refusal string `json:",omitempty"`
}

// conn is a connection between two nodes. One goroutine reads, and one writes.
type conn struct {
	*tls.Conn
	socket  *socket
	version int // of the protocol, once the hellos have passed
	in, out []byte
	release func()
}

// track counts a socket until it is closed, which the end of ctx does too.
func (c *Cluster) track(ctx context.Context, tcp net.Conn, side func(net.Conn, *tls.Config) *tls.Conn) *conn {
	below := &socket{Conn: tcp}
	c.config.Count(1)
	// Closing the TLS layer would wait for a peer that may never read.
	release := sync.OnceFunc(func() {
		_ = tcp.Close() // there is nobody to tell
		c.config.Count(-1)
	})
	stop := context.AfterFunc(ctx, release)
	return &conn{Conn: side(below, c.config.Key.tls), socket: below, release: func() {
		stop()
		release()
	}}
}

func (c *conn) Close() error {
	c.release()
	return nil
}

// queue adds a frame, whose payload fill appends, to those that flush sends.
func (c *conn) queue(kind byte, fill func([]byte) ([]byte, error)) (err error) {
	start := len(c.out)
	if c.out, err = fill(append(c.out, kind, 0, 0, 0, 0)); err == nil {
		binary.BigEndian.PutUint32(c.out[start+1:], uint32(len(c.out)-start-5))
	}
	return err
}

func (c *conn) flush() error {
	_ = c.SetWriteDeadline(time.Now().Add(frameTimeout)) // if it is closed, the write says so
	err := c.socket.gather(func() error {
		_, err := c.Write(c.out)
		return err
	})
	c.out = c.out[:0]
	return err
}

func (c *conn) queueJSON(kind byte, v any) {
	_ = c.queue(kind, func(b []byte) ([]byte, error) { return append(b, encode(v)...), nil })
}

func (c *conn) writeJSON(kind byte, v any) error {
	c.queueJSON(kind, v)
	return c.flush()
}

// read returns a frame, whose payload is valid until the next read. With a
// timeout of 0 it waits for ever.
func (c *conn) read(timeout time.Duration) (kind byte, payload []byte, err error) {
	if timeout > 0 {
		_ = c.SetReadDeadline(time.Now().Add(timeout)) // if it is closed, the read says so
	}
	var header [5]byte
	if _, err := io.ReadFull(c, header[:]); err != nil {
		return 0, nil, err
	}
	size := binary.BigEndian.Uint32(header[1:])
	if size > maxFrameBytes {
		return 0, nil, fmt.Errorf("it sent a frame of %d bytes, and the limit is %d", size, maxFrameBytes)
	}
	c.in = slices.Grow(c.in[:0], int(size))[:size]
	_, err = io.ReadFull(c, c.in)
	return header[0], c.in, err
}

func (c *conn) readJSON(want byte, v any, timeout time.Duration) error {
	kind, payload, err := c.read(timeout)
	if err != nil {
		return err
	}
	if kind != want {
		return fmt.Errorf("it sent a frame of kind %d in place of %d", kind, want)
	}
	return json.Unmarshal(payload, v)
}

// dial opens a connection that lasts no longer than ctx. If it is refused, the
// other node's hello is still returned.
func (c *Cluster) dial(ctx context.Context, address string, h hello) (*conn, hello, error) {
	var answer hello
	t := c.timing()
	tcp, err := (&net.Dialer{Timeout: t.silence()}).DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, answer, err
	}
	cn := c.track(ctx, tcp, tls.Client)
	wait := t.scale(helloTimeout)
	if h.Purpose == forRelay {
		wait += t.scale(longestHold)
	}
	_ = cn.SetDeadline(time.Now().Add(t.scale(helloTimeout))) // if it is closed, the handshake says so
	if err = cn.Handshake(); err == nil {
		h = c.introduce(h)
		err = cn.writeJSON(frameHello, h)
	}
	if err == nil {
		err = cn.readJSON(frameHello, &answer, wait)
	}
	if err == nil {
		cn.version, err = negotiate(h, answer)
	}
	if err == nil && answer.Refusal != "" {
		err = refusalError("it refused: " + answer.Refusal)
	}
	if err != nil {
		cn.release()
		return nil, answer, err
	}
	_ = cn.SetDeadline(time.Time{}) // if it is closed, the next use says so
	return cn, answer, nil
}

// ask returns the hello of the node at address.
func (c *Cluster) ask(ctx context.Context, address string) (hello, error) {
	cn, answer, err := c.dial(ctx, address, hello{Purpose: forAsking})
	if err == nil {
		cn.release()
	}
	return answer, err
}

// introduce adds to h who this node is.
func (c *Cluster) introduce(h hello) hello {
	c.mu.Lock()
	defer c.mu.Unlock()
	h.versions, h.identity, h.Address = c.tuning.versions, c.self, c.config.Peers[c.self.Name]
	if c.core == nil {
		h.Seeded, h.Damaged, h.Peers = c.seeded, c.rejoining, slices.Sorted(maps.Keys(c.config.Peers))
	}
	return h
}
