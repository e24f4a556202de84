package stomp

import (
	"strconv"

	"github.com/settmq/settmq/internal/session"
)

// idSeparator stands between the parts of a message-id: the consumer's tag, the session,
// and the number of the delivery.
const idSeparator = "@@"

// Everything in this file needs the connection's mutex.

func (c *conn) EncodeDue() {
	c.encodeAnswers()
	due := c.Session.Deliveries()
	var sub *subscription
	for i := range due {
		d := &due[i]
		if sub == nil || sub.consumer != d.Consumer {
			sub = c.subscriptions[d.Consumer.Tag]
		}
		if d.Message.IsZero() {
			c.appendCancel(sub)
		} else {
			c.appendMessage(sub, d)
		}
	}
	clear(due)
}

func (c *conn) EncodeHeartbeat() { c.appendFrame([]byte{'\n'}) }

// appendFrame appends a whole frame, if there is one. On a WebSocket each frame is a message
// of its own, since many clients look for no second one.
func (c *conn) appendFrame(frame []byte) {
	if len(frame) == 0 {
		return
	}
	c.Out.Frames = append(c.Out.Ready(), frame...)
	if c.web {
		c.Out.EndMessage()
	}
}

func (c *conn) appendMessage(sub *subscription, d *session.Delivery) {
	o, m := &c.Out, d.Message
	b := appendDestination(append(o.Ready(), sub.start...), c.version, m.Exchange(), m.RoutingKey())
	b = append(b, "message-id:"...)
	start := len(b)
	b = append(strconv.AppendUint(append(b, sub.ids...), d.Tag, 10), '\n')
	if id := b[start:]; c.version == v12 && sub.mode != ackAuto {
		b = append(append(b, "ack:"...), id...)
	}
	b = append(strconv.AppendBool(append(b, "redelivered:"...), d.Redelivered), '\n')
	o.Frames = appendLength(appendProperties(b, c.version, d.Properties(o.Scratch())), m.BodySize())
	if c.web {
		o.Frames = append(o.Frames, m.Body()...)
	} else {
		o.AppendBody(m.Body())
	}
	c.appendFrame([]byte(frameEnd))
}

// appendCancel tells the client that a subscription's queue is gone.
func (c *conn) appendCancel(sub *subscription) {
	id := sub.tag[len(idTag):]
	r := refusal{
		message: "Server cancelled subscription", extra: string(appendHeader(nil, c.version, "subscription", id)),
		detail: "The server has canceled a subscription, because its queue is gone. No more messages will be delivered for " + quoted(id),
	}
	c.appendFrame(r.append(nil, c.version))
	c.cancelled = append(c.cancelled, sub)
	c.Post(eventCancelled)
}
