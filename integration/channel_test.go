package integration

import (
	"testing"

	"github.com/settmq/settmq/internal/wire"
)

// Spring AMQP tells errors apart by the class and method that the close names.
func TestChannelCloseNamesTheMethod(t *testing.T) {
	r := newEnv(t).raw()
	q, missing := r.queue(nil), r.name()
	r.connect().consume(q, exclusive, nil)
	for _, tc := range []struct {
		m    wire.Method
		code int
	}{
		{&wire.QueueDeclare{Queue: missing, Passive: true}, 404},
		{&wire.QueueDeclare{Queue: q}, 406},
		{&wire.QueueBind{Queue: q, Exchange: missing, NoWait: true}, 404},
		{&wire.QueueDelete{Queue: q, IfUnused: true}, 406},
		{&wire.ExchangeDeclare{Exchange: missing, Passive: true}, 404},
		{&wire.ExchangeDeclare{Exchange: "amq.direct", Type: "topic"}, 406},
		{&wire.BasicConsume{Queue: q}, 403},
		{&wire.BasicGet{Queue: missing}, 404},
		{&wire.BasicAck{DeliveryTag: 1}, 406},
		{&wire.BasicReject{DeliveryTag: 1}, 406},
		{&wire.BasicNack{DeliveryTag: 1}, 406},
		{&wire.TxCommit{}, 406},
	} {
		r.write(method(1, tc.m))
		r.channelClosed(tc.code, tc.m.ID(), "…")
		r.reopen()
	}
	r.write(publishing(&wire.BasicPublish{Exchange: missing}, noProperties, "a"))
	r.channelClosed(404, wire.IDBasicPublish, "no "+r.theExchange(missing))
}

func TestClosingChannelDiscardsFrames(t *testing.T) {
	c := start(t)
	q, undeclared, r := c.queue(nil), c.name(), c.raw()
	c.fill(q, "a")
	call[*wire.BasicGetOk](r, &wire.BasicGet{Queue: q})
	r.content()
	late := [][]byte{
		method(1, &wire.BasicAck{DeliveryTag: 1}),
		publishing(&wire.BasicPublish{RoutingKey: q}, noProperties, "discarded"),
		method(1, &wire.QueueDeclare{Queue: undeclared}),
	}
	// Once in the same write as the mistake, and once after the close has come.
	r.write(append([][]byte{method(1, &wire.BasicAck{DeliveryTag: 9})}, late...)...)
	r.channelClosed(406, wire.IDBasicAck, "unknown delivery tag 9")
	r.write(late...)
	r.reopen()

	c.ready(q, 1)
	again := call[*wire.BasicGetOk](r, &wire.BasicGet{Queue: q})
	c.equal("get-ok", again, &wire.BasicGetOk{DeliveryTag: 1, Redelivered: true, RoutingKey: q})
	c.queueGone(undeclared)
}

func TestClosesCross(t *testing.T) {
	t.Parallel()
	runRaw(t, "channel", func(r *raw) {
		call[*wire.ChannelClose](r, &wire.BasicAck{DeliveryTag: 9})
		call[*wire.ChannelCloseOk](r, &wire.ChannelClose{ReplyCode: 200})
		r.reopen()
		r.sync()
	})
	runRaw(t, "connection", func(r *raw) {
		call[*wire.ConnectionClose](r, &wire.BasicQos{PrefetchSize: 1})
		r.write(method(0, &wire.ConnectionClose{ReplyCode: 200}))
		next[*wire.ConnectionCloseOk](r)
	})
}

func TestServerMadeConsumerTags(t *testing.T) {
	r := newEnv(t).raw()
	q := r.queue(nil)
	for range 2 {
		r.matches("tag", call[*wire.BasicConsumeOk](r, &wire.BasicConsume{Queue: q}).ConsumerTag, `^amq\.ctag-[A-Za-z0-9_-]{22}$`)
	}
}

func TestDeliveriesStayBetweenConsumeOkAndCancelOk(t *testing.T) {
	c := start(t)
	q, r := c.queue(nil), c.raw()
	const total = 500
	c.sendAll("", total, func(int) (string, msg) { return q, transient("a") })
	call[*wire.BasicConsumeOk](r, &wire.BasicConsume{Queue: q, ConsumerTag: "t", NoAck: true})
	r.write(method(1, &wire.BasicCancel{ConsumerTag: "t"}))
	delivered := 0
	for m := r.method(); m.ID() != wire.IDBasicCancelOk; m = r.method() {
		delivered++
		c.equal("method", m, &wire.BasicDeliver{ConsumerTag: "t", DeliveryTag: uint64(delivered), RoutingKey: q})
		r.content()
	}
	r.sync()
	c.counts(q, total-delivered, 0)
}

func TestCancelNoticeNeedsTheCapability(t *testing.T) {
	c := start(t)
	q, unaware := c.queue(nil), c.raw()
	aware := c.login(c.plain("consumer_cancel_notify")).open(defaultTune)
	for _, r := range []*raw{unaware, aware} {
		call[*wire.BasicConsumeOk](r, &wire.BasicConsume{Queue: q, ConsumerTag: "t"})
	}
	c.deleteQueue(q)
	c.equal("notice", next[*wire.BasicCancel](aware), &wire.BasicCancel{ConsumerTag: "t", NoWait: true})
	unaware.sync()
}

func TestReturnPrecedesItsConfirm(t *testing.T) {
	r := newEnv(t).raw()
	key := r.name() + "\xff" // a routing key need not be UTF-8
	r.write(method(1, &wire.ConfirmSelect{NoWait: true}), publishing(&wire.BasicPublish{RoutingKey: key, Mandatory: true}, noProperties, "a"))
	r.equal("return", r.frame(wire.FrameMethod).Payload, payload(&wire.BasicReturn{ReplyCode: 312, ReplyText: "NO_ROUTE", RoutingKey: key}))
	r.content()
	r.equal("confirmed", next[*wire.BasicAck](r).DeliveryTag, uint64(1))
}

func TestRecoverAsync(t *testing.T) {
	c := start(t)
	q, r := c.queue(nil), c.raw()
	c.fill(q, "a")
	call[*wire.BasicGetOk](r, &wire.BasicGet{Queue: q})
	r.content()
	r.write(method(1, &wire.BasicRecoverAsync{Requeue: true}))
	r.sync()
	c.holds(q, "a*")
}
