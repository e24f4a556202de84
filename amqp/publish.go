package amqp

import (
	"unsafe"

	"github.com/settmq/settmq/internal/message"
	"github.com/settmq/settmq/internal/reply"
	"github.com/settmq/settmq/internal/session"
	"github.com/settmq/settmq/internal/wire"
)

// trustedBytes is the largest body that is allocated on its header's word.
// A larger one grows eightfold as it arrives.
const trustedBytes = frameMax

// incoming is the message that a channel is receiving.
type incoming struct {
	expects     uint8 // the type of the next frame; 0 between messages
	mandatory   bool
	destination string

	address  []byte // the exchange's name, then the routing key
	keyStart int

	message        message.Message
	body           []byte
	size, received int
}

func (ch *channel) beginPublish(payload []byte) error {
	exchange, key, mandatory, immediate, err := wire.ParsePublish(payload)
	if err != nil {
		return malformed(wire.IDBasicPublish, err)
	}
	if immediate {
		return during(wire.IDBasicPublish, reply.NotImplemented.Errorf("immediate=true"))
	}
	in := &ch.incoming
	in.expects, in.mandatory, in.keyStart = wire.FrameHeader, mandatory, len(exchange)
	in.address = append(append(in.address[:0], exchange...), key...)
	return nil
}

func (ch *channel) handleContent(f wire.Frame) (err error) {
	in := &ch.incoming
	switch {
	case f.Type == wire.FrameHeader && in.expects == wire.FrameHeader:
		err = ch.receiveHeader(f.Payload)
	case f.Type == wire.FrameBody && in.expects == wire.FrameBody:
		err = ch.receiveBody(f.Payload)
	case in.expects == wire.FrameHeader:
		err = reply.UnexpectedFrame.Errorf("expected content header for class 60, got non content header frame instead")
	default:
		err = reply.UnexpectedFrame.Errorf("expected content body, got non content body frame instead")
	}
	if err == nil && in.received == in.size {
		err = ch.finishPublish()
	}
	if err != nil {
		return ch.check(wire.IDBasicPublish, err)
	}
	return nil
}

func (ch *channel) receiveHeader(payload []byte) error {
	class, size, properties, err := wire.ParseContentHeader(payload)
	if err != nil {
		return frameError(err)
	}
	if class != wire.ClassBasic {
		return reply.UnexpectedFrame.Errorf("expected content header for class 60, got one for class %d instead", class)
	}
	in := &ch.incoming
	address := unsafe.String(unsafe.SliceData(in.address), len(in.address)) // Accept keeps no part of it
	var offer session.Offer                                                 // a literal would be built aside and then copied
	offer.Exchange, offer.RoutingKey = address[:in.keyStart], address[in.keyStart:]
	offer.Properties, offer.BodySize = properties, size
	if size <= trustedBytes {
		offer.Room = int(size)
	}
	if in.message, in.body, err = ch.Accept(&offer); err != nil {
		return err
	}
	in.destination = offer.Destination
	in.expects, in.size, in.received = wire.FrameBody, int(size), 0
	return nil
}

func (ch *channel) receiveBody(payload []byte) error {
	in := &ch.incoming
	end := in.received + len(payload)
	if end > in.size {
		return reply.UnexpectedFrame.Errorf("expected content body, got non content body frame instead")
	}
	if end > len(in.body) {
		room := 8 * end
		if 2*room > in.size {
			room = in.size
		}
		in.message, in.body = in.message.Grow(room)
	}
	copy(in.body[in.received:], payload)
	in.received = end
	ch.conn.Session.Received(len(payload))
	return nil
}

func (ch *channel) dropIncoming() {
	in := &ch.incoming
	ch.EndBody()
	in.expects, in.size, in.message, in.body = 0, 0, message.Message{}, nil
}

func (ch *channel) finishPublish() error {
	c := ch.conn
	var p session.Publication
	p.Message, p.Mandatory, p.Destination = ch.incoming.message, ch.incoming.mandatory, ch.incoming.destination
	ch.dropIncoming()
	if c.Session.Blocked() && !ch.InTx() {
		c.block(ch.number)
	}
	return ch.Publish(&p)
}

// flushPublishes gives the run to the core. What the disk has no room for blocks the
// connection.
func (c *conn) flushPublishes() {
	answered, waiting := c.Session.Flush()
	if answered {
		c.Mu.Lock()
		c.encodeAnswers()
		c.Mu.Unlock()
		c.WakeWriter()
	}
	for _, ch := range waiting {
		c.block(ch.Number())
	}
}
