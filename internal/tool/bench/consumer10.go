package bench

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/settmq/settmq/internal/message"
	"github.com/settmq/settmq/internal/wire10"
)

func (r *run) dialConsumer10() (*conn, error) {
	return r.dial10(4*frameMax, wire10.Attach{
		Name: "consumer", Receiver: true, SendMode: sendMode(r.AutoAck), Source: r.terminus(wire10.DescSource), Target: wire10.Terminus{}.As(wire10.DescTarget),
	})
}

// appendCredit lets the broker send a prefetch beyond what has come.
func (c *consumer) appendCredit(out []byte, received uint32) []byte {
	count := message.Some(received)
	return appendFrames10(out, wire10.Flow{
		NextIncomingID: count, IncomingWindow: math.MaxInt32, OutgoingWindow: math.MaxInt32,
		Handle: message.Some[uint32](0), DeliveryCount: count, LinkCredit: message.Some(uint32(cmp.Or(c.run.Prefetch, 1<<30))),
	})
}

func (c *consumer) subscribe10() error {
	close(c.subscribed) // the link is attached already
	return c.conn.write(c.appendCredit(nil, 0))
}

// takeFrames10 is takeFrames for AMQP 1.0.
func (c *consumer) takeFrames10() (deliveries int64, err error) {
	r, checker := c.run, c.checkers[0]
	now, measuring := time.Since(r.began), r.measuring.Load()
	var t wire10.Transfer
	var m wire10.Message
	for {
		v, payload, err := c.conn.next10()
		if err != nil {
			return 0, err
		}
		if v.IsNull() {
			break
		}
		if v.Descriptor() != wire10.DescTransfer {
			continue
		}
		if err := errors.Join(t.Decode(v), m.Decode(payload)); err != nil {
			return 0, err
		}
		if size := len(m.Body.Bytes()); size != r.BodySize || t.More {
			return 0, fmt.Errorf("got a body of %d bytes, want %d", size, r.BodySize)
		}
		if _, err := checker.add(m.Body.Bytes()); err != nil {
			return 0, err
		}
		deliveries++
		if sent := checker.sent(); sent != 0 && measuring {
			c.latencies.add(now - sent)
		}
		if id := t.DeliveryID.Value; !r.AutoAck {
			c.acks = wire10.AppendFrame(c.acks, wire10.FrameAMQP, 0, wire10.Disposition{Receiver: true, First: id, Last: id, Settled: true, State: wire10.Accepted})
		}
	}
	if deliveries > 0 {
		c.deliveryTag += uint64(deliveries)
		c.acks = c.appendCredit(c.acks, uint32(c.deliveryTag))
	}
	return deliveries, nil
}
