package connection

import (
	"errors"
	"os"
	"sync"
	"sync/atomic"
)

// LargestInput is the most that a connection reads before it is handled.
const LargestInput = 256 << 10

// inputSizes are the sizes of a read buffer. It steps up when a read fills it
// and back down when the connection is tidied, so an idle one holds the least.
var inputSizes = [...]int{2 << 10, 32 << 10, LargestInput}

const largestSize = len(inputSizes) - 1

var inputPools [len(inputSizes)]sync.Pool

// Input is the bytes that were read and not yet parsed.
type Input struct {
	buffer     *[]byte
	size       int // index into inputSizes
	start, end int
	grown      *atomic.Int64 // the bytes of all the server's buffers, beyond their least size
	filled     bool          // the last read took all the room, so more is waiting
}

// Unread is valid until the next read.
func (in *Input) Unread() []byte {
	if in.buffer == nil {
		return nil
	}
	return (*in.buffer)[in.start:in.end]
}

// Consume drops the first n unread bytes.
func (in *Input) Consume(n int) { in.start += n }

// Replace makes a few bytes all that is unread.
func (in *Input) Replace(unread []byte) {
	in.start, in.end, in.filled = 0, copy(*in.buffer, unread), false
}

// resize moves the unread bytes to the front of a buffer of the given size.
func (in *Input) resize(size int) {
	unread, buffer := in.Unread(), in.buffer
	if buffer == nil || size != in.size {
		buffer, _ = inputPools[size].Get().(*[]byte)
		if buffer == nil {
			buffer = new(make([]byte, inputSizes[size]))
		}
	}
	n := copy(*buffer, unread)
	if buffer != in.buffer {
		in.release()
		in.grown.Add(int64(inputSizes[size] - inputSizes[0]))
	}
	*in = Input{buffer: buffer, size: size, end: n, grown: in.grown}
}

func (in *Input) release() {
	if in.buffer != nil {
		inputPools[in.size].Put(in.buffer)
		in.grown.Add(int64(inputSizes[0] - inputSizes[in.size]))
	}
	*in = Input{grown: in.grown}
}

// shrink takes the least buffer that holds what is unread.
func (in *Input) shrink() {
	size := 0
	for size < in.size && len(in.Unread()) >= inputSizes[size] {
		size++
	}
	in.resize(size)
}

// Read reads once from the socket. The buffer grows with the bytes that have
// arrived and never with a length that they announce.
func (c *Conn) Read() error {
	in := &c.In
	size := in.size
	switch {
	case in.filled && size < largestSize && (in.full() || c.affordsInput(size+1)):
		in.resize(size + 1)
	case size > 0 && !c.affordsInput(0):
		in.shrink()
	default:
		in.resize(size)
	}
	if in.size > 0 {
		c.Session.TidySoon()
	}
	n, err := c.ReadSocket((*in.buffer)[in.end:])
	in.end += n
	in.filled = in.end == len(*in.buffer)
	return err
}

// ReadSocket reads past the buffer, as into a long body. It returns no error if it was only interrupted.
func (c *Conn) ReadSocket(b []byte) (int, error) {
	c.heartbeat.listening.Store(true)
	c.Session.AwaitInput()
	n, err := c.Socket.Read(b)
	c.Session.InputCame()
	c.heartbeat.listening.Store(false)
	if n > 0 {
		c.heartbeat.heard.Store(true)
		c.traffic.received.Add(int64(n))
		c.traffic.reads.Add(1)
		return n, nil
	}
	if errors.Is(err, os.ErrDeadlineExceeded) {
		c.events.interrupted = true
		return 0, nil
	}
	return 0, err
}

// affordsInput reports whether the connection may have a buffer of the given size only
// to save reads. All such buffers stay a small part of memory, and the largest leave
// room for the others.
func (c *Conn) affordsInput(size int) bool {
	grown := c.In.grown.Load()
	if size < largestSize {
		grown /= 2
	}
	return c.Broker.Affords(grown + int64(inputSizes[size]))
}

// full reports whether the buffer has nothing but the start of one frame.
func (in *Input) full() bool { return in.buffer != nil && len(in.Unread()) == len(*in.buffer) }

// InputCramped reports whether the buffer is full of one frame, and a larger one would be
// more than the connection should have.
func (c *Conn) InputCramped() bool {
	return c.In.full() && c.In.size < largestSize && !c.affordsInput(c.In.size+1)
}
