package amqp

import (
	"net"
	"slices"
	"sync"

	"github.com/settmq/settmq/internal/session"
	"github.com/settmq/settmq/internal/wire"
)

// borrowBytes is the size from which a body is written from where it is, and
// not copied among the frames.
const borrowBytes = 16 << 10

// output is what the next write sends. Its memory comes from a pool and goes
// back after the write, so an idle connection holds none.
type output struct {
	frames []byte
	*outputParts
}

type outputParts struct {
	spare []byte // the array of frames, while in the pool

	borrowed      []borrowedBody
	borrowedBytes int

	properties []byte      // scratch
	buffers    net.Buffers // scratch
}

// borrowedBody is a frame's payload that belongs at an offset in frames.
type borrowedBody struct {
	at      int
	payload []byte
}

var outputPool = sync.Pool{New: func() any { return new(outputParts) }}

// ready returns frames, for appending to.
func (o *output) ready() []byte {
	if o.outputParts == nil {
		o.outputParts = outputPool.Get().(*outputParts)
		o.frames = o.spare
	}
	return o.frames
}

func (o *output) size() int {
	if o.outputParts == nil {
		return 0
	}
	return len(o.frames) + o.borrowedBytes
}

func (o *output) appendMethod(channel uint16, m wire.Method) {
	o.frames = wire.AppendMethod(o.ready(), channel, m)
}

func (o *output) appendContent(channel uint16, properties, body []byte, frameMax int) {
	o.frames = wire.AppendContentHeader(o.ready(), channel, len(body), properties)
	if len(body) < borrowBytes {
		o.frames = wire.AppendBody(o.frames, channel, body, frameMax)
		return
	}
	o.borrowedBytes += len(body)
	for len(body) > 0 {
		n := min(len(body), frameMax-wire.FrameOverhead)
		o.frames = wire.AppendFrameHeader(o.frames, wire.FrameBody, channel, n)
		o.borrowed = append(o.borrowed, borrowedBody{len(o.frames), body[:n]})
		o.frames, body = append(o.frames, wire.FrameEnd), body[n:]
	}
}

// writeTo calls progress now and then during a long write.
func (o *output) writeTo(socket net.Conn, progress func()) error {
	const pieceBytes = 4 * session.ProgressBytes
	if len(o.borrowed) == 0 && len(o.frames) <= pieceBytes {
		_, err := socket.Write(o.frames)
		return err
	}
	start := 0
	for _, b := range o.borrowed {
		o.buffers = append(o.buffers, o.frames[start:b.at], b.payload)
		start = b.at
	}
	for piece := range slices.Chunk(o.frames[start:], pieceBytes) {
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

func (o *output) release() {
	p := o.outputParts
	if p == nil {
		return
	}
	clear(p.borrowed)
	clear(p.buffers)
	*p = outputParts{
		spare: o.frames[:0], borrowed: p.borrowed[:0], properties: p.properties, buffers: p.buffers[:0],
	}
	outputPool.Put(p)
	*o = output{}
}
