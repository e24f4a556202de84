package amqp

import (
	"github.com/settmq/settmq/internal/queue"
	"github.com/settmq/settmq/internal/reply"
	"github.com/settmq/settmq/internal/vhost"
	"github.com/settmq/settmq/internal/wire"
)

// qos reads global as RabbitMQ does: a limit for the channel, not the connection.
func (ch *channel) qos(m *wire.BasicQos) error {
	if m.PrefetchSize != 0 {
		return reply.NotImplemented.Errorf("prefetch_size!=0 (%d)", m.PrefetchSize)
	}
	c := ch.connection
	shared := 0
	if m.Global {
		shared = int(m.PrefetchCount)
	} else {
		c.mu.Lock()
		ch.prefetch = int(m.PrefetchCount)
		c.mu.Unlock()
	}
	ch.send(&wire.BasicQosOk{})
	// RabbitMQ lifts the shared limit when it is given one for each consumer.
	op := c.session.Op()
	op.Begin()
	defer op.End()
	ch.limiter.SetPrefetch(op, shared)
	return nil
}

func (ch *channel) consumer(tag string) *queue.Consumer {
	ch.connection.mu.Lock()
	defer ch.connection.mu.Unlock()
	return ch.consumers[tag]
}

func (ch *channel) consume(m *wire.BasicConsume) error {
	c, tag := ch.connection, m.ConsumerTag
	if tag == "" {
		tag = vhost.GenerateName("amq.ctag-")
	} else if ch.consumer(tag) != nil {
		return reply.NotAllowed.Errorf("attempt to reuse consumer tag '%s'", tag)
	}
	name, err := ch.queueName(m.Queue)
	if err != nil {
		return err
	}
	if name == vhost.ReplyTo && ch.replyConsumer != nil {
		return reply.PreconditionFailed.Errorf("reply consumer already set")
	}
	consumer, err := c.session.Subscribe(name, queue.Subscription{
		Tag: tag, Channel: ch.number, NoAck: m.NoAck, Exclusive: m.Exclusive, Prefetch: ch.prefetch, Arguments: m.Arguments,
	}, ch.limiter)
	if err != nil {
		return err
	}
	if name == vhost.ReplyTo {
		ch.replyConsumer = consumer
	}

	c.mu.Lock()
	if ch.consumers == nil {
		ch.consumers = map[string]*queue.Consumer{}
	}
	ch.consumers[tag] = consumer
	if !m.NoWait {
		c.out.frames = wire.AppendMethod(c.out.ready(), ch.number, &wire.BasicConsumeOk{ConsumerTag: tag})
	}
	c.mu.Unlock()
	c.session.Start(consumer)
	c.wakeUp()
	return nil
}

// cancel sends what the consumer has been given, since nothing may follow
// cancel-ok. Only what still waits for a commit goes back to the queue.
func (ch *channel) cancel(m *wire.BasicCancel) error {
	c := ch.connection
	if consumer := ch.consumer(m.ConsumerTag); consumer != nil {
		c.session.Cancel(consumer)
		if consumer == ch.replyConsumer {
			ch.replyConsumer = nil
		}
		c.mu.Lock()
		c.pump()
		delete(ch.consumers, m.ConsumerTag)
		unsent := c.outbox.Withdraw(func(other *queue.Consumer) bool { return other == consumer })
		c.mu.Unlock()
		c.undeliver(unsent)
		c.wakeUp()
	}
	return ch.answer(&wire.BasicCancelOk{ConsumerTag: m.ConsumerTag}, m.NoWait, nil)
}

// crowdedGets is how many messages a connection may hold and still get more, while the
// broker has too many out. A consumer waits instead.
const crowdedGets = 16 << 10

func (c *connection) unackedInAll() (n int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, ch := range c.channels {
		n += ch.unacked.len()
	}
	return n
}

func (ch *channel) get(m *wire.BasicGet) error {
	c := ch.connection
	name, err := ch.queueName(m.Queue)
	if err != nil {
		return err
	}
	c.mu.Lock()
	held := ch.unacked.len()
	c.mu.Unlock()
	if !m.NoAck && held >= queue.MaxUnacked {
		return reply.PreconditionFailed.Errorf("the channel holds %d unacknowledged messages, which is the limit", held)
	}
	if !m.NoAck && c.env.Blocks.TooManyRefs() && c.unackedInAll() >= crowdedGets {
		return reply.PreconditionFailed.Errorf("the connection holds %d unacknowledged messages, which is the limit "+
			"while the broker's memory for them is used up", c.unackedInAll())
	}
	d, left, err := c.session.Get(name, m.NoAck)
	if err != nil {
		return err
	}
	if d.Message.IsZero() {
		ch.countEmptyGet()
		ch.send(&wire.BasicGetEmpty{})
		return nil
	}

	defer c.wakeUp()
	c.mu.Lock()
	defer c.mu.Unlock()
	c.pump()
	c.out.frames = wire.AppendMethod(c.out.ready(), ch.number, &wire.BasicGetOk{
		DeliveryTag: ch.track(&d, c.env.Clock.Now()), Redelivered: d.Redelivered,
		Exchange: d.Message.Exchange(), RoutingKey: d.Message.RoutingKey(), MessageCount: uint32(left),
	})
	c.appendDelivered(ch, &d)
	return nil
}

// recover answers first: a client may forget its deliveries at recover-ok, and
// must not forget the new ones with them.
func (ch *channel) recover(requeue, answer bool) error {
	if !requeue {
		return reply.NotImplemented.Errorf("requeue=false")
	}
	c := ch.connection
	c.mu.Lock()
	claims := ch.unacked.takeAll()
	if answer {
		c.out.frames = wire.AppendMethod(c.out.ready(), ch.number, &wire.BasicRecoverOk{})
	}
	c.mu.Unlock()
	c.session.Op().SettleInSteps(claims, queue.Nack)
	c.wakeUp()
	return nil
}
