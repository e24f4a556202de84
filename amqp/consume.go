package amqp

import (
	"github.com/settmq/settmq/internal/reply"
	"github.com/settmq/settmq/internal/session"
	"github.com/settmq/settmq/internal/wire"
)

// qos reads global as RabbitMQ does: a limit for the channel, not the connection.
func (ch *channel) qos(m *wire.BasicQos) error {
	if m.PrefetchSize != 0 {
		return reply.NotImplemented.Errorf("prefetch_size!=0 (%d)", m.PrefetchSize)
	}
	shared := 0
	if m.Global {
		shared = int(m.PrefetchCount)
	} else {
		ch.SetPrefetch(int(m.PrefetchCount))
	}
	ch.send(&wire.BasicQosOk{})
	// RabbitMQ lifts the shared limit when it is given one for each consumer.
	ch.SetSharedPrefetch(shared)
	return nil
}

func (ch *channel) consume(m *wire.BasicConsume) error {
	tag, err := ch.ConsumerTag(m.ConsumerTag)
	if err != nil {
		return err
	}
	name, err := ch.queueName(m.Queue)
	if err != nil {
		return err
	}
	sub := session.Subscription{Tag: tag, NoAck: m.NoAck, Exclusive: m.Exclusive, Arguments: m.Arguments}
	return ch.Subscribe(name, sub, func() {
		if !m.NoWait {
			ch.conn.appendMethod(ch.number, &wire.BasicConsumeOk{ConsumerTag: tag})
		}
	})
}

// cancel sends what the consumer has been given, since nothing may follow
// cancel-ok. Only what still waits for a commit goes back to the queue.
func (ch *channel) cancel(m *wire.BasicCancel) error {
	ch.Cancel(m.ConsumerTag, ch.conn.EncodeDue)
	return ch.answer(&wire.BasicCancelOk{ConsumerTag: m.ConsumerTag}, m.NoWait, nil)
}

func (ch *channel) get(m *wire.BasicGet) error {
	name, err := ch.queueName(m.Queue)
	if err != nil {
		return err
	}
	d, left, err := ch.Get(name, m.NoAck)
	if err != nil {
		return err
	}
	if d.Message.IsZero() {
		ch.send(&wire.BasicGetEmpty{})
		return nil
	}

	c := ch.conn
	defer c.WakeWriter()
	c.Mu.Lock()
	defer c.Mu.Unlock()
	c.EncodeDue()
	ch.Track(&d)
	c.appendMethod(ch.number, &wire.BasicGetOk{
		DeliveryTag: d.Tag, Redelivered: d.Redelivered,
		Exchange: d.Message.Exchange(), RoutingKey: d.Message.RoutingKey(), MessageCount: uint32(left),
	})
	c.appendDelivered(ch.number, &d)
	return nil
}

// recover answers first: a client may forget its deliveries at recover-ok, and
// must not forget the new ones with them.
func (ch *channel) recover(requeue, answer bool) error {
	if !requeue {
		return reply.NotImplemented.Errorf("requeue=false")
	}
	ch.Recover(func() {
		if answer {
			ch.conn.appendMethod(ch.number, &wire.BasicRecoverOk{})
		}
	})
	return nil
}
