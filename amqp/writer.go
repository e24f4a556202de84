package amqp

import (
	"github.com/settmq/settmq/internal/reply"
	"github.com/settmq/settmq/internal/session"
	"github.com/settmq/settmq/internal/wire"
)

// backlogBytes of unwritten output stop the reader, so a client that asks and
// does not listen holds up only itself.
const backlogBytes = 1 << 20

// writeLoop sends all that waits in one write, and never waits on a timer: what
// gathers during a write is the next batch.
func (c *connection) writeLoop() {
	progress := c.session.OutputMoves
	var err error
	for last := false; !last; {
		<-c.wake
		c.mu.Lock()
		if err == nil {
			c.encodeDue()
		}
		out := c.out
		c.out, last = output{}, c.lastWrite
		write := c.session.BeginWrite(out.size())
		c.mu.Unlock()

		if out.size() >= backlogBytes {
			c.WakeReader()
		}
		if out.size() > 0 && err == nil {
			c.session.AwaitOutput()
			err = out.writeTo(c.socket, progress)
			c.session.OutputWent()
			if err != nil {
				// The reader goes on to the end of what the client sent. Nothing
				// more is taken from the session, which returns that when it closes.
				c.writerGone.Store(true)
				c.WakeReader()
			}
			c.traffic.sent.Add(int64(out.size()))
			c.traffic.writes.Add(1)
		}
		out.release()
		c.session.EndWrite(write, err == nil)
	}
}

// backedUp reports whether the reader should wait for the client to read. That
// wait is the client's doing, so its heartbeat timeout runs on, renewed by
// each write that it takes.
func (c *connection) backedUp() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	backedUp := c.out.size() >= backlogBytes
	if backedUp != c.heartbeat.listening.Load() {
		c.heartbeat.listening.Store(backedUp)
		c.heartbeat.heard.Store(true)
	}
	return backedUp
}

// send sends a method, after every delivery and confirm that is due.
func (c *connection) send(channel uint16, m wire.Method) {
	c.mu.Lock()
	if !c.writerGone.Load() {
		c.encodeDue()
	}
	c.out.appendMethod(channel, m)
	c.mu.Unlock()
	c.WakeWriter()
}

// encodeDue encodes the answers and deliveries that are due. Like the functions below,
// it needs the connection's mutex.
func (c *connection) encodeDue() {
	c.encodeAnswers()
	due := c.session.Deliveries()
	for i := range due {
		d := &due[i]
		consumer, m := d.Consumer, d.Message
		if m.IsZero() {
			c.appendCancel(consumer.Channel, consumer.Tag)
			continue
		}
		c.out.frames = wire.AppendDeliver(c.out.ready(), consumer.Channel, consumer.Tag, d.Tag, d.Redelivered, m.Exchange(), m.RoutingKey())
		c.appendDelivered(consumer.Channel, d)
	}
	clear(due)
}

func (c *connection) encodeAnswers() {
	due := c.session.Answers()
	for _, a := range due {
		switch m := a.Returned; {
		case !m.IsZero():
			c.out.appendMethod(a.Channel, &wire.BasicReturn{
				ReplyCode: uint16(reply.NoRoute), ReplyText: reply.NoRoute.String(), Exchange: m.Exchange(), RoutingKey: m.RoutingKey(),
			})
			c.out.appendContent(a.Channel, m.Properties(), m.Body(), c.login.frameMax)
		case a.Nack:
			c.out.frames = wire.AppendNack(c.out.ready(), a.Channel, a.UpTo, a.Multiple, false)
		default:
			c.out.frames = wire.AppendAck(c.out.ready(), a.Channel, a.UpTo, a.Multiple)
		}
	}
	clear(due)
}

func (c *connection) appendDelivered(channel uint16, d *session.Delivery) {
	c.out.appendContent(channel, d.Properties(&c.out.properties), d.Message.Body(), c.login.frameMax)
}

// appendCancel tells the client that a consumer's queue is gone.
func (c *connection) appendCancel(channel uint16, tag string) {
	if c.deleting != nil && c.deleting.number == channel {
		c.cancelled = append(c.cancelled, tag)
	} else if c.login.cancelNotify {
		c.out.appendMethod(channel, &wire.BasicCancel{ConsumerTag: tag, NoWait: true})
	}
}
