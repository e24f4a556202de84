package migrate

import (
	"bytes"
	"errors"
	"math"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

const offsetName = "x-stream-offset"

func offsetOf(d *amqp.Delivery) int64 {
	offset, _ := d.Headers[offsetName].(int64)
	return offset
}

// findEnd reads a stream's last chunk to see where it ends. RabbitMQ's count of
// its messages is late, and includes the offsets that consumers have stored.
func (s *source) findEnd() (err error) {
	if s.endOffset, err = s.readChunk("last"); err != nil {
		return err
	}
	if s.endOffset == 0 && s.count > 0 {
		if first, err := s.readChunk("first"); err != nil || first > 0 {
			return errors.Join(errors.New("cannot find the end of the stream"), err)
		}
	}
	s.count = int(max(0, s.endOffset-s.nextOffset))
	return nil
}

// readChunk returns the offset after the chunk at a position, or 0 if there is none.
func (s *source) readChunk(position string) (end int64, err error) {
	deliveries, err := consume(s.ch, s.queue.Name, math.MaxUint16, amqp.Table{offsetName: position})
	if err != nil {
		return 0, err
	}
	patience := 200 * time.Millisecond
	if s.count > 0 {
		patience = 5 * time.Second
	}
	var last amqp.Delivery
	select {
	case last = <-deliveries:
	case <-time.After(patience):
	}
	// A chunk is sent as a whole, and so before the answer to this.
	if err := s.ch.Cancel(consumerTag, false); err != nil {
		return 0, s.closed.explain(err)
	}
	for d := range deliveries {
		last = d
	}
	if last.DeliveryTag == 0 {
		return 0, nil
	}
	return offsetOf(&last) + 1, s.ch.Ack(last.DeliveryTag, true)
}

// earlierCopy is what a stream holds at the target already. If that is the start
// of the source's stream, the copy goes on after it.
type earlierCopy struct {
	target     *target
	left       int
	deliveries <-chan amqp.Delivery
}

// has reports whether the source's next message is here already.
func (c *earlierCopy) has(d *amqp.Delivery) (found bool, err error) {
	if c == nil || c.left == 0 {
		return false, nil
	}
	t := c.target
	if c.deliveries == nil {
		if c.deliveries, err = consume(t.ch, t.queue.Name, maxWindow, amqp.Table{offsetName: "first"}); err != nil {
			return false, err
		}
	}
	var here amqp.Delivery
	select {
	case here = <-c.deliveries:
	case <-time.After(silencePatience):
	}
	same := here.DeliveryTag != 0 && bytes.Equal(here.Body, d.Body) &&
		here.RoutingKey == d.RoutingKey && here.MessageId == d.MessageId && here.Timestamp.Equal(d.Timestamp)
	if !same {
		return false, t.closed.explain(errors.New("the stream here has other messages than the source's first; delete it here, or leave it out with --queues"))
	}
	c.left--
	if err := here.Ack(false); err != nil || c.left > 0 {
		return true, err
	}
	return true, t.ch.Cancel(consumerTag, false)
}
