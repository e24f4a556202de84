package bench

import (
	"net"
	"sync"
	"testing"

	"github.com/settmq/settmq/internal/wire"
)

// fault is what a relay does wrong, to the message numbered faultyMessage.
type fault int

const (
	noFault fault = iota
	lose
	repeat
	damage
	refuse
	withholdConfirm
	closeChannel
	hangUp
)

const faultyMessage = 10

// relay is just enough of a broker for the load generator: it stores nothing,
// and passes every publish to the latest consumer.
type relay struct {
	url   string
	fault fault

	mu       sync.Mutex
	consumer net.Conn
	messages uint64
	acks     int // of single deliveries
	queues   int
}

func startRelay(t testing.TB, f fault) *relay {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	r := &relay{url: "amqp://" + listener.Addr().String(), fault: f}
	var goroutines sync.WaitGroup
	goroutines.Go(func() {
		for {
			socket, err := listener.Accept()
			if err != nil {
				return
			}
			goroutines.Go(func() {
				(&relayConn{relay: r, conn: conn{socket: socket, frameMax: frameMax, buf: make([]byte, 256<<10)}}).serve()
				_ = socket.Close()
			})
		}
	})
	t.Cleanup(func() {
		_ = listener.Close()
		goroutines.Wait()
	})
	return r
}

type relayConn struct {
	*relay
	conn
	confirming          bool
	published           uint64
	missing             int // bytes of the current body
	body                []byte
	replies, deliveries []byte
}

func (c *relayConn) serve() {
	if c.fill() != nil {
		return
	}
	c.unread = nil // the protocol header
	c.reply(&wire.ConnectionStart{})
	for c.write(c.replies) == nil && c.fill() == nil {
		c.replies, c.deliveries = c.replies[:0], c.deliveries[:0]
		c.mu.Lock()
		for f, ok, _ := c.next(); ok; f, ok, _ = c.next() {
			c.take(f)
		}
		consumer := c.consumer
		c.mu.Unlock()
		if len(c.deliveries) > 0 {
			_, _ = consumer.Write(c.deliveries)
		}
	}
}

func (c *relayConn) reply(m wire.Method) { c.replies = wire.AppendMethod(c.replies, channel, m) }

func (c *relayConn) take(f wire.Frame) {
	switch f.Type {
	case wire.FrameHeader:
		_, size, _, _ := wire.ParseContentHeader(f.Payload)
		c.missing, c.body = int(size), c.body[:0]
		return
	case wire.FrameBody:
		c.body = append(c.body, f.Payload...)
		c.missing -= len(f.Payload)
		if c.missing == 0 {
			c.forward()
		}
		return
	}
	switch id := wire.PeekMethodID(f.Payload); id {
	case wire.IDBasicPublish, wire.IDConnectionTuneOk:
	case wire.IDBasicAck:
		if _, multiple, _, _ := wire.ParseSettle(f.Payload); !multiple {
			c.acks++
		}
	case wire.IDConnectionStartOk:
		c.reply(&wire.ConnectionTune{})
	case wire.IDConnectionOpen:
		c.reply(&wire.ConnectionOpenOk{})
	case wire.IDConnectionClose:
		c.reply(&wire.ConnectionCloseOk{})
	case wire.IDChannelOpen:
		c.reply(&wire.ChannelOpenOk{})
	case wire.IDBasicQos:
		c.reply(&wire.BasicQosOk{})
	case wire.IDQueueDeclare:
		c.queues++
		c.reply(&wire.QueueDeclareOk{})
	case wire.IDQueueDelete:
		c.queues--
		c.reply(&wire.QueueDeleteOk{})
	case wire.IDConfirmSelect:
		c.confirming = true
		c.reply(&wire.ConfirmSelectOk{})
	case wire.IDBasicConsume:
		c.consumer = c.socket
		c.reply(&wire.BasicConsumeOk{})
	}
}

func (c *relayConn) forward() {
	c.messages++
	c.published++
	copies, confirm := 1, c.confirming
	if c.messages == faultyMessage {
		switch c.fault {
		case lose:
			copies = 0
		case repeat:
			copies = 2
		case damage:
			c.body[len(c.body)-1]++
		case refuse:
			c.reply(&wire.BasicNack{DeliveryTag: c.published})
		case withholdConfirm:
			confirm = false
		case closeChannel:
			c.reply(&wire.ChannelClose{ReplyCode: 406, ReplyText: "PRECONDITION_FAILED"})
		case hangUp:
			_ = c.socket.Close()
		}
	}
	for range copies {
		c.deliveries = wire.AppendDeliver(c.deliveries, channel, "0", c.messages, false, "", "queue")
		c.deliveries = wire.AppendContentHeader(c.deliveries, channel, len(c.body), []byte{0, 0})
		c.deliveries = wire.AppendBody(c.deliveries, channel, c.body, frameMax)
	}
	if confirm {
		c.replies = wire.AppendAck(c.replies, channel, c.published, false)
	}
}
