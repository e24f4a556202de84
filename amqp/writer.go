package amqp

import (
	"github.com/settmq/settmq/internal/connection"
	"github.com/settmq/settmq/internal/reply"
	"github.com/settmq/settmq/internal/session"
	"github.com/settmq/settmq/internal/wire"
)

// send sends a method, after every delivery and confirm that is due.
func (c *conn) send(channel uint16, m wire.Method) {
	c.Mu.Lock()
	if !c.WriterGone() {
		c.EncodeDue()
	}
	c.appendMethod(channel, m)
	c.Mu.Unlock()
	c.WakeWriter()
}

// EncodeDue encodes the answers and deliveries that are due. Like the functions below,
// it needs the connection's mutex.
func (c *conn) EncodeDue() {
	c.encodeAnswers()
	due := c.Session.Deliveries()
	for i := range due {
		d := &due[i]
		consumer, m := d.Consumer, d.Message
		if m.IsZero() {
			c.appendCancel(consumer.Channel, consumer.Tag)
			continue
		}
		c.Out.Frames = wire.AppendDeliver(c.Out.Ready(), consumer.Channel, consumer.Tag, d.Tag, d.Redelivered, m.Exchange(), m.RoutingKey())
		c.appendDelivered(consumer.Channel, d)
	}
	clear(due)
}

func (c *conn) encodeAnswers() {
	due := c.Session.Answers()
	for _, a := range due {
		switch m := a.Returned; {
		case !m.IsZero():
			c.appendMethod(a.Channel, &wire.BasicReturn{
				ReplyCode: uint16(reply.NoRoute), ReplyText: reply.NoRoute.String(), Exchange: m.Exchange(), RoutingKey: m.RoutingKey(),
			})
			c.appendContent(a.Channel, m.Properties(), m.Body())
		case a.Nack:
			c.Out.Frames = wire.AppendNack(c.Out.Ready(), a.Channel, a.UpTo, a.Multiple, false)
		default:
			c.Out.Frames = wire.AppendAck(c.Out.Ready(), a.Channel, a.UpTo, a.Multiple)
		}
	}
	clear(due)
}

func (c *conn) appendDelivered(channel uint16, d *session.Delivery) {
	c.appendContent(channel, d.Properties(c.Out.Scratch()), d.Message.Body())
}

// appendCancel tells the client that a consumer's queue is gone.
func (c *conn) appendCancel(channel uint16, tag string) {
	if c.deleting != nil && c.deleting.number == channel {
		c.cancelled = append(c.cancelled, tag)
	} else if c.login.cancelNotify {
		c.appendMethod(channel, &wire.BasicCancel{ConsumerTag: tag, NoWait: true})
	}
}

func (c *conn) EncodeHeartbeat() { c.Out.Frames = wire.AppendHeartbeat(c.Out.Ready()) }

func (c *conn) appendMethod(channel uint16, m wire.Method) {
	c.Out.Frames = wire.AppendMethod(c.Out.Ready(), channel, m)
}

func (c *conn) appendContent(channel uint16, properties, body []byte) {
	o, frameMax := &c.Out, c.login.frameMax
	o.Frames = wire.AppendContentHeader(o.Ready(), channel, len(body), properties)
	if len(body) < connection.BorrowBytes {
		o.Frames = wire.AppendBody(o.Frames, channel, body, frameMax)
		return
	}
	for len(body) > 0 {
		n := min(len(body), frameMax-wire.FrameOverhead)
		o.Frames = wire.AppendFrameHeader(o.Frames, wire.FrameBody, channel, n)
		o.Borrow(body[:n])
		o.Frames, body = append(o.Frames, wire.FrameEnd), body[n:]
	}
}
