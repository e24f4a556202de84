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
	grown      *atomic.Int64 // the bytes of all the server's buffers, beyond their least size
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
	*in = input{buffer: buffer, size: size, end: n, grown: in.grown}
}

func (in *input) release() {
	if in.buffer != nil {
		inputPools[in.size].Put(in.buffer)
		in.grown.Add(int64(inputSizes[0] - inputSizes[in.size]))
	}
	*in = input{grown: in.grown}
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
	switch {
	case in.filled && size < largestInput && (in.full() || c.affordsInput(size+1)):
		in.resize(size + 1)
	case size > 0 && !c.affordsInput(0):
		in.shrink()
	default:
		in.resize(size)
	}
	if in.size > 0 {
		c.session.TidySoon()
	}
	n, err := c.readSocket((*in.buffer)[in.end:])
	in.end += n
	in.filled = in.end == len(*in.buffer)
	return err
}

// readSocket returns no error if it was only interrupted.
func (c *connection) readSocket(b []byte) (int, error) {
	c.heartbeat.listening.Store(true)
	c.session.AwaitInput()
	n, err := c.socket.Read(b)
	c.session.InputCame()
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

// directBytes is the least of a body frame that is worth a read of its own.
const directBytes = 32 << 10

// bodyInFlight returns the channel and the payload's size if all that is unread is
// the start of a long body frame, for which its message already has room.
func (c *connection) bodyInFlight() (*channel, int) {
	unread := c.in.unread()
	typ, number, size, ok := wire.PeekFrameHeader(unread)
	if !ok || typ != wire.FrameBody || size > c.login.frameMax || c.session.Blocked() {
		return nil, 0
	}
	ch := c.channels[number]
	if ch == nil || ch.incoming.expects != wire.FrameBody || ch.incoming.received+size > len(ch.incoming.body) ||
		size-(len(unread)-wire.FrameHeaderSize) < directBytes {
		return nil, 0
	}
	return ch, size
}

// readBody reads the rest of a body frame straight into its message. It leaves the
// buffer with a frame that is shorter by what the message has got, so whatever
// comes next finds a stream of frames.
func (c *connection) readBody(ch *channel, size int) error {
	in, message := &c.in, &ch.incoming
	room := message.body[message.received:]
	got := copy(room, in.unread()[wire.FrameHeaderSize:])
	// With the frame's end and the next header, one read serves each frame.
	n, err := c.readSocket(room[got:min(size+wire.FrameOverhead, len(room))])
	got += n
	payload := min(got, size)
	message.received += payload
	c.session.Received(payload)
	rest := append(wire.AppendFrameHeader((*in.buffer)[:0], wire.FrameBody, ch.number, size-payload), room[payload:got]...)
	in.start, in.end, in.filled = 0, len(rest), false
	return err
}

// affordsInput reports whether the connection may have a buffer of the given size only
// to save reads. All such buffers stay a small part of memory, and the largest leave
// room for the others.
func (c *connection) affordsInput(size int) bool {
	grown := c.in.grown.Load()
	if size < largestInput {
		grown /= 2
	}
	return c.server.config.Broker.Affords(grown + int64(inputSizes[size]))
}

// full reports whether the buffer has nothing but the start of one frame.
func (in *input) full() bool { return in.buffer != nil && len(in.unread()) == len(*in.buffer) }

// bound returns the size of a long frame that has begun and needs a buffer to itself.
func (in *input) bound() int {
	if typ, _, size, ok := wire.PeekFrameHeader(in.unread()); ok && typ != wire.FrameBody && size > len(in.unread()) {
		return min(2*size, inputSizes[largestInput])
	}
	return 0
}

// splitBody spares a larger buffer for a body frame that fills the present one. What
// has come of it is handled as a frame of its own, and the rest as a shorter one.
func (c *connection) splitBody() bool {
	in := &c.in
	typ, number, size, _ := wire.PeekFrameHeader(in.unread())
	if !in.full() || typ != wire.FrameBody || in.size == largestInput || c.affordsInput(in.size+1) {
		return false
	}
	payload := in.unread()[wire.FrameHeaderSize:]
	n := len(payload) - 1 // so that the rest is never empty
	c.replay = wire.AppendBody(nil, number, payload[:n], frameMax)
	rest := append(wire.AppendFrameHeader((*in.buffer)[:0], wire.FrameBody, number, size-n), payload[n])
	in.start, in.end = 0, len(rest)
	return true
}

// fill attends to what other goroutines have posted, then reads. It may return
// with nothing new.
func (c *connection) fill() error {
	if err := c.attend(); err != nil || len(c.replay) > 0 {
		return err
	}
	if ch, size := c.bodyInFlight(); ch != nil {
		return c.readBody(ch, size)
	}
	if c.splitBody() {
		return nil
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
