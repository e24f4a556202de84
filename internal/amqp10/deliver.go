package amqp10

import (
	"slices"

	"github.com/settmq/settmq/internal/amqp10/convert"
	"github.com/settmq/settmq/internal/message"
	"github.com/settmq/settmq/internal/session"
	"github.com/settmq/settmq/internal/wire10"
)

// All in this file needs the connection's mutex.

// due is what a link has to send next: a message, a report on its credit, the news that its
// queue is gone, or a reply.
type due struct {
	link     *link
	delivery session.Delivery
	reply    []byte
	used     uint64 // in the report of a management link
}

func (d *due) isTransfer() bool { return d.reply != nil || !d.delivery.Message.IsZero() }

// EncodeDue implements connection.Protocol.
func (c *conn) EncodeDue() {
	c.encodeOutcomes()
	deliveries := c.Session.Due()
	var l *link
	for i := range deliveries {
		d := &deliveries[i]
		if l == nil || l.out.consumer != d.Consumer {
			l = c.channels[d.Consumer.Channel-1].consumers[d.Consumer]
		}
		l.channel.offer(&due{link: l, delivery: *d})
	}
	clear(deliveries)
	c.outbound.Forget()
}

// emit sends what is next on its channel, or as much of it as the window takes.
func (ch *channel) emit(d *due, held bool) {
	c, l := ch.conn, d.link
	out, delivery := l.out, &d.delivery
	report, reports := delivery.Report()
	switch {
	case out.closed:
		ch.Return(delivery)
	case d.reply != nil:
		out.used++
		ch.sendMessage(l, ch.NextTag(), d.reply, nil)
	case l.kind == toManagement:
		l.encodeCredit(d.used, 0)
	case reports:
		l.encodeCredit(report.Used, report.Available)
	case delivery.Message.IsZero():
		l.failSoon(c.errDeleted(delivery.Consumer.Queue.Name))
	default:
		offset, ofStream := delivery.Offset()
		o := &c.outbound
		o.Encode(delivery.Message, convert.History{
			Redelivered: delivery.Redelivered, Returns: delivery.Returns, Offset: message.Optional[uint64]{Value: offset, Present: ofStream},
		})
		if size := uint64(o.Size()); out.maxSize > 0 && size > out.maxSize {
			ch.Return(delivery)
			l.failSoon(errTooLarge(int64(size), int64(out.maxSize)))
			return
		}
		if len(o.Head) > pieceBytes || len(o.Parts) > 16 {
			c.Session.TidySoon()
		}
		out.used++
		ch.Send(delivery, held)
		ch.sendMessage(l, delivery.Tag, o.Head, o.Parts)
	}
}

// failSoon closes a link to deliveries, and leaves the rest to the reader.
func (l *link) failSoon(cause *wire10.Error) {
	c := l.channel.conn
	l.out.closed, l.out.failure = true, cause
	c.failed = append(c.failed, l)
	go c.Post(eventLinkFailed) // which calls the socket
}

// sending is the rest of a message.
type sending struct {
	link  *link
	id    uint32
	begun bool
	// head is copied into frames. parts never change, so long ones are written from where they are.
	head  []byte
	parts [][]byte
	size  int
}

func (ch *channel) sendMessage(l *link, tag uint64, head []byte, parts [][]byte) {
	s := sending{link: l, id: uint32(tag - 1), head: head, parts: parts, size: len(head)}
	for _, part := range parts {
		s.size += len(part)
	}
	if size := s.size; !ch.sendFrames(&s) {
		rest := s
		rest.head, rest.parts = slices.Clone(s.head), slices.Clone(s.parts)
		ch.holdRest(&rest, size)
	}
}

// sendFrames reports whether the window has taken all that is left of a message.
func (ch *channel) sendFrames(s *sending) bool {
	c, w := ch.conn, &ch.window
	for w.open > 0 {
		n := min(s.size, c.login.frameMax-wire10.MaxTransferSize)
		s.size -= n
		t := wire10.Transfer{
			Handle: s.link.handle, DeliveryID: message.Optional[uint32]{Value: s.id, Present: !s.begun}, Settled: s.link.out.settled, More: s.size > 0,
		}
		b, mark := wire10.StartFrame(c.Out.Ready(), wire10.FrameAMQP, ch.number)
		b = wire10.EndFrame(t.Append(b), mark, n)
		copied := min(n, len(s.head))
		c.Out.Frames, s.head = append(b, s.head[:copied]...), s.head[copied:]
		for n -= copied; n > 0; {
			part := s.parts[0]
			k := min(n, len(part))
			c.Out.AppendBody(part[:k])
			n, s.parts[0] = n-k, part[k:]
			if k == len(part) {
				s.parts = s.parts[1:]
			}
		}
		s.begun = true
		w.open--
		w.nextID++
		if s.size == 0 {
			return true
		}
	}
	return false
}
