package connection

import (
	"net"
	"slices"
	"sync"

	"github.com/settmq/settmq/internal/listener"
	"github.com/settmq/settmq/internal/session"
)

// BorrowBytes is the size from which a body is written from where it is, and
// not copied among the frames.
const BorrowBytes = 16 << 10

// Output is what the next write sends. Its memory comes from a pool and goes
// back after the write, so an idle connection holds none.
type Output struct {
	Frames []byte
	*outputParts
}

type outputParts struct {
	spare []byte // the array of frames, while in the pool

	borrowed      []borrowedBody
	borrowedBytes int

	ends []int // of the messages in Frames, for a WebSocket

	scratch []byte
	buffers net.Buffers // scratch
}

// borrowedBody is a frame's payload that belongs at an offset in frames.
type borrowedBody struct {
	at      int
	payload []byte
}

var outputPool = sync.Pool{New: func() any { return new(outputParts) }}

// Ready returns Frames, for appending to.
func (o *Output) Ready() []byte {
	if o.outputParts == nil {
		o.outputParts = outputPool.Get().(*outputParts)
		o.Frames = o.spare
	}
	return o.Frames
}

// Size returns how many bytes wait.
func (o *Output) Size() int {
	if o.outputParts == nil {
		return 0
	}
	return len(o.Frames) + o.borrowedBytes
}

// Scratch returns a buffer that the protocol may use as it likes, as for a delivery's properties.
func (o *Output) Scratch() *[]byte {
	o.Ready()
	return &o.scratch
}

// Borrow has bytes that never change written next, from where they are.
func (o *Output) Borrow(payload []byte) {
	o.Ready()
	o.borrowed = append(o.borrowed, borrowedBody{len(o.Frames), payload})
	o.borrowedBytes += len(payload)
}

// AppendBody copies a short body, and borrows a long one.
func (o *Output) AppendBody(body []byte) {
	if len(body) >= BorrowBytes {
		o.Borrow(body)
	} else {
		o.Frames = append(o.Ready(), body...)
	}
}

// EndMessage makes what was appended since the last call a message of its own on a
// WebSocket. A protocol calls it after every frame or never, and if it does borrows nothing.
func (o *Output) EndMessage() { o.ends = append(o.ends, len(o.Frames)) }

// writeTo calls progress now and then during a long write.
func (o *Output) writeTo(socket net.Conn, progress func()) error {
	const pieceBytes = 4 * session.ProgressBytes
	if len(o.ends) > 0 {
		return socket.(*listener.WebSocket).WriteMessages(o.Frames, o.ends, progress)
	}
	if len(o.borrowed) == 0 && len(o.Frames) <= pieceBytes {
		_, err := socket.Write(o.Frames)
		return err
	}
	start := 0
	for _, b := range o.borrowed {
		o.buffers = append(o.buffers, o.Frames[start:b.at], b.payload)
		start = b.at
	}
	for piece := range slices.Chunk(o.Frames[start:], pieceBytes) {
		o.buffers = append(o.buffers, piece)
	}
	for rest := o.buffers; len(rest) > 0; {
		n, bytes := 0, 0
		for ; n < len(rest) && bytes < pieceBytes; n++ {
			bytes += len(rest[n])
		}
		piece := rest[:n] // writing uses it up
		if _, err := piece.WriteTo(socket); err != nil {
			return err
		}
		rest = rest[n:]
		progress()
	}
	return nil
}

func (o *Output) release() {
	p := o.outputParts
	if p == nil {
		return
	}
	clear(p.borrowed)
	clear(p.buffers)
	*p = outputParts{
		spare: o.Frames[:0], borrowed: p.borrowed[:0], ends: p.ends[:0], scratch: p.scratch, buffers: p.buffers[:0],
	}
	outputPool.Put(p)
	*o = Output{}
}
