package amqp

import (
	"errors"
	"os"
	"sync"
	"sync/atomic"

	"github.com/settmq/settmq/internal/wire"
)

// inputSizes are the sizes of a read buffer. It steps up when a read fills it
// and back down when the connection is tidied, so an idle one holds the least.
var inputSizes = [...]int{2 << 10, 32 << 10, 256 << 10}

const largestInput = len(inputSizes) - 1

var inputPools [len(inputSizes)]sync.Pool

// input is the bytes that were read and not yet parsed.
type input struct {
	buffer     *[]byte
	size       int // index into inputSizes
	start, end int
	large      *atomic.Int64 // counts the server's buffers of the largest size
	filled     bool          // the last read took all the room, so more is waiting
}

func (in *input) unread() []byte {
	if in.buffer == nil {
		return nil
	}
	return (*in.buffer)[in.start:in.end]
}

func (in *input) consume(n int) { in.start += n }

// resize moves the unread bytes to the front of a buffer of the given size.
func (in *input) resize(size int) {
	unread, buffer := in.unread(), in.buffer
	if buffer == nil || size != in.size {
		if buffer, _ = inputPools[size].Get().(*[]byte); buffer == nil {
			buffer = new(make([]byte, inputSizes[size]))
		}
	}
	n := copy(*buffer, unread)
	if buffer != in.buffer {
		in.release()
		if size == largestInput {
			in.large.Add(1)
		}
	}
	*in = input{buffer: buffer, size: size, end: n, large: in.large}
}

func (in *input) release() {
	if in.buffer != nil {
		inputPools[in.size].Put(in.buffer)
	}
	if in.size == largestInput {
		in.large.Add(-1)
	}
	*in = input{large: in.large}
}

// shrink takes the least buffer that holds what is unread.
func (in *input) shrink() {
	size := 0
	for size < in.size && len(in.unread()) >= inputSizes[size] {
		size++
	}
	in.resize(size)
}

// read reads once from the socket. The buffer grows with the bytes that have
// arrived and never with a length that they announce; the largest holds any
// frame that ParseFrame allows.
func (c *connection) read() error {
	in := &c.in
	size := in.size
	if in.filled && size < largestInput && (size+1 < largestInput || c.mayReadMore()) {
		size++
	}
	in.resize(size)
	if size > 0 {
		c.session.TidySoon()
	}
	c.heartbeat.listening.Store(true)
	c.session.AwaitInput()
	n, err := c.socket.Read((*in.buffer)[in.end:])
	c.session.InputCame()
	c.heartbeat.listening.Store(false)
	in.end += n
	in.filled = in.end == len(*in.buffer)
	if n > 0 {
		c.heartbeat.heard.Store(true)
		c.traffic.received.Add(int64(n))
		c.traffic.reads.Add(1)
		return nil
	}
	if errors.Is(err, os.ErrDeadlineExceeded) {
		c.events.interrupted = true
		return nil
	}
	return err
}

// mayReadMore reports whether the connection gets a buffer of the largest size. Unless
// a frame needs it, it only saves reads, and the buffers stay a small part of memory.
func (c *connection) mayReadMore() bool {
	in := &c.in
	return len(in.unread()) == len(*in.buffer) || c.server.config.Broker.Affords(in.large.Load()*int64(inputSizes[largestInput]))
}

// fill attends to what other goroutines have posted, then reads. It may return
// with nothing new.
func (c *connection) fill() error {
	if err := c.attend(); err != nil || len(c.replay) > 0 {
		return err
	}
	return c.read()
}

// fillWhileClosing is fill for when the only thing left to ask for is an abort.
func (c *connection) fillWhileClosing() error {
	if c.takeEvents()&eventAbort != 0 {
		return errAborted
	}
	c.finishCatchUp()
	return c.read()
}

// nextFrame waits for one frame. It is valid until the next read.
func (c *connection) nextFrame(payloadMax int) (wire.Frame, error) {
	for {
		f, n, err := wire.ParseFrame(c.in.unread(), payloadMax)
		if err != nil {
			return f, frameError(err)
		}
		if n > 0 {
			c.in.consume(n)
			return f, nil
		}
		if err := c.fill(); err != nil {
			return f, err
		}
	}
}
