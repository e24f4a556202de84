package amqp

import (
	"github.com/settmq/settmq/internal/connection"
	"github.com/settmq/settmq/internal/wire"
)

// directBytes is the least of a body frame that is worth a read of its own.
const directBytes = 32 << 10

// bodyInFlight returns the channel and the payload's size if all that is unread is
// the start of a long body frame, for which its message already has room.
func (c *conn) bodyInFlight() (*channel, int) {
	unread := c.In.Unread()
	typ, number, size, ok := wire.PeekFrameHeader(unread)
	if !ok || typ != wire.FrameBody || size > c.login.frameMax || c.Session.Blocked() {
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
func (c *conn) readBody(ch *channel, size int) error {
	in, message := &c.In, &ch.incoming
	room := message.body[message.received:]
	got := copy(room, in.Unread()[wire.FrameHeaderSize:])
	// With the frame's end and the next header, one read serves each frame.
	n, err := c.ReadSocket(room[got:min(size+wire.FrameOverhead, len(room))])
	got += n
	payload := min(got, size)
	message.received += payload
	c.Session.Received(payload)
	var rest [2 * wire.FrameOverhead]byte
	in.Replace(append(wire.AppendFrameHeader(rest[:0], wire.FrameBody, ch.number, size-payload), room[payload:got]...))
	return err
}

// Unfinished returns the size of a long frame that has begun and needs a buffer to itself.
func (c *conn) Unfinished() int {
	if typ, _, size, ok := wire.PeekFrameHeader(c.In.Unread()); ok && typ != wire.FrameBody && size > len(c.In.Unread()) {
		return min(2*size, connection.LargestInput)
	}
	return 0
}

// splitBody spares a larger buffer for a body frame that fills the present one. What
// has come of it is handled as a frame of its own, and the rest as a shorter one.
func (c *conn) splitBody() bool {
	in := &c.In
	typ, number, size, _ := wire.PeekFrameHeader(in.Unread())
	if typ != wire.FrameBody || !c.InputCramped() {
		return false
	}
	payload := in.Unread()[wire.FrameHeaderSize:]
	n := len(payload) - 1 // so that the rest is never empty
	c.Replay(wire.AppendBody(nil, number, payload[:n], frameMax))
	in.Replace(append(wire.AppendFrameHeader(nil, wire.FrameBody, number, size-n), payload[n]))
	return true
}

// Read takes a long body frame in pieces, and anything else into the buffer.
func (c *conn) Read() error {
	if ch, size := c.bodyInFlight(); ch != nil {
		return c.readBody(ch, size)
	}
	if c.splitBody() {
		return nil
	}
	return c.Conn.Read()
}

// nextFrame waits for one frame. It is valid until the next read.
func (c *conn) nextFrame(payloadMax int) (wire.Frame, error) {
	for {
		f, n, err := wire.ParseFrame(c.In.Unread(), payloadMax)
		if err != nil {
			return f, frameError(err)
		}
		if n > 0 {
			c.In.Consume(n)
			return f, nil
		}
		if err := c.Fill(); err != nil {
			return f, err
		}
	}
}
