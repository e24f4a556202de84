package bench

import (
	"fmt"
	"strconv"
	"time"

	"github.com/settmq/settmq/internal/wire"
)

// consumerConnections bounds the connections that the queues' consumers share.
const consumerConnections = 10

// consumer is one connection that consumes from a share of the queues. A
// consumer tag is an index into checkers.
type consumer struct {
	run      *run
	conn     *conn
	checkers []*checker
	// subscribed is closed when the broker has accepted every basic.consume.
	subscribed chan struct{}

	// The rest belongs to the goroutine in consume.
	accepted    int
	expect      uint8    // the type of the next frame
	current     *checker // of the delivery being read
	deliveryTag uint64
	acks        []byte
	latencies   reservoir
}

func (r *run) dialConsumer(first int) (*conn, error) {
	if e := r.topology.endpoint; e.mqtt {
		return e.dialMQTT(r.ctx, 4*frameMax, r.topology.queue(first), r.Persistent)
	}
	if r.AMQP10 {
		return r.dialConsumer10()
	}
	conn, err := r.topology.endpoint.dial(r.ctx, 4*frameMax)
	if err == nil && !r.AutoAck && !conn.stomp {
		err = conn.call(&wire.BasicQos{PrefetchCount: uint16(r.Prefetch)})
	}
	return conn, err
}

func (r *run) newConsumer(first int) (*consumer, error) {
	conn, err := r.dialConsumer(first)
	c := &consumer{run: r, conn: conn, subscribed: make(chan struct{}), expect: wire.FrameMethod}
	for queue := first; queue < r.Queues; queue += consumerConnections {
		c.checkers = append(c.checkers, newChecker(r.Workload, queue, r.noise))
	}
	return c, err
}

// subscribe leaves the answers to consume, since deliveries may come among them.
func (c *consumer) subscribe() error {
	if c.conn.mqtt {
		return c.subscribeMQTT()
	}
	if c.conn.stomp {
		return c.subscribeSTOMP()
	}
	if c.run.AMQP10 {
		return c.subscribe10()
	}
	var out []byte
	for i, checker := range c.checkers {
		out = wire.AppendMethod(out, channel, &wire.BasicConsume{
			Queue: c.run.topology.queue(checker.queue), ConsumerTag: strconv.Itoa(i), NoAck: c.run.AutoAck,
			Arguments: c.run.consumerArguments(),
		})
	}
	return c.conn.write(out)
}

// consume checks and acknowledges deliveries until the connection ends.
func (c *consumer) consume() error {
	for {
		if err := c.conn.fill(); err != nil {
			return err
		}
		n, err := c.takeFrames()
		if err != nil {
			return err
		}
		// The acks go before the count, so that goodbye cannot overtake them. If
		// this write fails, so will a read, after any reason the broker gave.
		_ = c.conn.write(c.acks)
		c.acks = c.acks[:0]
		c.run.addDelivered(n)
	}
}

// takeFrames handles all that is buffered, and counts the complete deliveries.
func (c *consumer) takeFrames() (deliveries int64, err error) {
	r := c.run
	if r.AMQP10 {
		return c.takeFrames10()
	}
	if c.conn.mqtt {
		return c.takePublishes()
	}
	if c.conn.stomp {
		return c.takeMessages()
	}
	now, measuring := time.Since(r.began), r.measuring.Load()
	for {
		f, ok, err := c.conn.next()
		switch {
		case !ok:
			return deliveries, err
		case f.Type == wire.FrameHeartbeat:
		case f.Type != c.expect:
			return 0, unexpected(f)
		case f.Type == wire.FrameMethod:
			err = c.takeMethod(f)
		case f.Type == wire.FrameHeader:
			var size uint64
			if _, size, _, err = wire.ParseContentHeader(f.Payload); err == nil && size != uint64(r.BodySize) {
				err = fmt.Errorf("queue %d: got a body of %d bytes, want %d", c.current.queue, size, r.BodySize)
			}
			c.expect = wire.FrameBody
		default:
			var complete bool
			if complete, err = c.current.add(f.Payload); !complete {
				break
			}
			c.expect = wire.FrameMethod
			counts := true
			if r.DueRate > 0 {
				counts, err = r.countsAsDue(c.current, now)
			}
			if counts {
				deliveries++
			}
			if sent := c.current.sent(); sent != 0 && measuring && counts {
				c.latencies.add(now - sent)
			}
			if !r.AutoAck {
				c.acks = wire.AppendAck(c.acks, channel, c.deliveryTag, false)
			}
		}
		if err != nil {
			return 0, err
		}
	}
}

// takeBody checks a body that has arrived in one piece, and notes its latency.
func (c *consumer) takeBody(checker *checker, body []byte, now time.Duration, measuring bool) error {
	if len(body) != c.run.BodySize {
		return fmt.Errorf("queue %d: got a body of %d bytes, want %d", checker.queue, len(body), c.run.BodySize)
	}
	if _, err := checker.add(body); err != nil {
		return err
	}
	if sent := checker.sent(); sent != 0 && measuring {
		c.latencies.add(now - sent)
	}
	return nil
}

func (c *consumer) takeMethod(f wire.Frame) error {
	id := wire.PeekMethodID(f.Payload)
	if id == wire.IDBasicConsumeOk {
		c.noteAccepted()
		return nil
	}
	if id != wire.IDBasicDeliver {
		return unexpected(f)
	}
	tag, deliveryTag, _, _, _, err := wire.ParseDeliver(f.Payload)
	if err != nil {
		return err
	}
	c.deliveryTag, c.expect = deliveryTag, wire.FrameHeader
	c.current, err = c.checkerOf(tag)
	return err
}

func (c *consumer) noteAccepted() {
	c.accepted++
	if c.accepted == len(c.checkers) {
		close(c.subscribed)
	}
}

func (c *consumer) checkerOf(tag []byte) (*checker, error) {
	i, err := strconv.Atoi(string(tag))
	if err != nil || i < 0 || i >= len(c.checkers) {
		return nil, fmt.Errorf("got a delivery for unknown consumer %q", tag)
	}
	return c.checkers[i], nil
}
