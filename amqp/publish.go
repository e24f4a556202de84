package amqp

import (
	"slices"
	"unsafe"

	"github.com/settmq/settmq/internal/commit"
	"github.com/settmq/settmq/internal/message"
	"github.com/settmq/settmq/internal/reply"
	"github.com/settmq/settmq/internal/vhost"
	"github.com/settmq/settmq/internal/wire"
)

const (
	// trustedBytes is the largest body that is allocated on its header's word.
	// A larger one grows eightfold as it arrives.
	trustedBytes = frameMax
	// halfSentBytes bounds the bodies that one connection has begun and not
	// finished, beyond one of the largest size.
	halfSentBytes = 64 << 20
)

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

// publishRun is whole messages that have not gone to the core yet.
type publishRun struct {
	publications []vhost.Publication
	channels     []*channel // of each
	bytes        int64      // of those that are blocked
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
	c, in := ch.connection, &ch.incoming
	address := unsafe.String(unsafe.SliceData(in.address), len(in.address)) // Accept keeps no part of it
	offer := vhost.Offer{
		Exchange: address[:in.keyStart], RoutingKey: address[in.keyStart:], Properties: properties, BodySize: size,
	}
	if size <= trustedBytes {
		offer.Room = int(size)
	}
	if ch.replyConsumer != nil {
		offer.ReplyAddress = ch.replyConsumer.Queue.Name
	}
	if in.message, in.body, err = c.session.Accept(&offer); err != nil {
		return err
	}
	in.destination = offer.Destination
	in.expects, in.size, in.received = wire.FrameBody, int(size), 0
	c.memory.halfSent += int64(size)
	if begun, limit := c.memory.halfSent, halfSentBytes+c.server.config.Registry.MaxMessageSize(); begun > limit {
		return reply.ResourceError.Errorf("messages of %d bytes are begun and not finished, and the limit is %d", begun, limit)
	}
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
	ch.connection.memory.received(len(payload))
	return nil
}

func (ch *channel) dropIncoming() {
	in := &ch.incoming
	ch.connection.memory.halfSent -= int64(in.size)
	in.expects, in.size, in.message, in.body = 0, 0, message.Message{}, nil
}

func (ch *channel) finishPublish() error {
	c := ch.connection
	p := vhost.Publication{Message: ch.incoming.message, Mandatory: ch.incoming.mandatory, Destination: ch.incoming.destination}
	ch.dropIncoming()
	if ch.tx != nil {
		return ch.publishInTx(p)
	}
	run := &c.publishes
	run.publications, run.channels = append(run.publications, p), append(run.channels, ch)
	if c.held.blocked() {
		c.blockRun(len(run.channels) - 1)
	}
	return nil
}

// flushPublishes gives the run to the core. What the disk has no room for stays in
// it, and blocks the connection.
func (c *connection) flushPublishes() {
	run := &c.publishes
	if len(run.publications) == 0 || c.held.blocked() {
		return
	}
	stored := c.session.Publish(run.publications)
	n := slices.IndexFunc(run.publications, func(p vhost.Publication) bool { return p.Blocked })
	if n < 0 {
		n = len(run.publications)
	}
	done := publishRun{publications: run.publications[:n], channels: run.channels[:n]}
	done.count()
	c.answerRun(&done, stored)
	run.publications, run.channels, run.bytes = slices.Delete(run.publications, 0, n), slices.Delete(run.channels, 0, n), 0
	c.blockRun(0)
}

// blockRun holds the messages of the run from an index on.
func (c *connection) blockRun(from int) {
	run := &c.publishes
	for i := from; i < len(run.channels); i++ {
		run.bytes += int64(run.publications[i].Message.Size())
		c.block(run.channels[i].number)
	}
}

// dropBlocked forgets the held messages of a channel that is closing.
func (run *publishRun) dropBlocked(ch *channel) {
	kept := 0
	for i, p := range run.publications {
		if run.channels[i] == ch {
			run.bytes -= int64(p.Message.Size())
			continue
		}
		run.publications[kept], run.channels[kept] = p, run.channels[i]
		kept++
	}
	run.publications, run.channels = slices.Delete(run.publications, kept, len(run.publications)), run.channels[:kept]
}

func (c *connection) answerRun(run *publishRun, stored bool) {
	// Most runs need neither a return nor a confirm, and so no lock.
	locked := false
	var ticket commit.Ticket
	for i, ch := range run.channels {
		p := &run.publications[i]
		if !ch.confirms.on && (!p.Mandatory || !p.Unroutable) {
			continue
		}
		if !locked {
			c.mu.Lock()
			locked = true
		}
		if stored && ticket == 0 && ch.confirms.on {
			ticket = c.env.Committer.Sync()
		}
		c.answerPublish(ch, p, ticket)
	}
	if locked {
		c.pumpConfirms()
		waiting := c.out.size() > 0
		c.mu.Unlock()
		if waiting {
			c.wakeUp()
		}
	}
}

// returnIfUnroutable needs the connection's mutex.
func (c *connection) returnIfUnroutable(ch *channel, p *vhost.Publication) {
	if m := p.Message; p.Mandatory && p.Unroutable {
		c.out.frames = wire.AppendMethod(c.out.ready(), ch.number, &wire.BasicReturn{
			ReplyCode: uint16(reply.NoRoute), ReplyText: reply.NoRoute.String(), Exchange: m.Exchange(), RoutingKey: m.RoutingKey(),
		})
		c.out.appendContent(ch.number, m.Properties(), m.Body(), c.login.frameMax)
		c.out.returned += int64(m.Size())
		c.memory.returned.Add(int64(m.Size()))
	}
}
