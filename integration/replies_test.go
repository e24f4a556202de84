package integration

import (
	"errors"
	"os"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/settmq/settmq/internal/field"
	"github.com/settmq/settmq/internal/wire"
)

func TestOrderlyCloseIsNeverReportedAsAnError(t *testing.T) {
	e := newEnv(t)
	for range 100 {
		conn, err := amqp.Dial(e.url)
		e.must(err)
		closed := conn.NotifyClose(make(chan *amqp.Error, 1))
		ch, err := conn.Channel()
		e.must(err)
		e.must(ch.Close())
		e.must(conn.Close())
		if reason, _ := await(t, "the close", closed); reason != nil {
			t.Fatalf("an orderly close was reported as %v", reason)
		}
	}
}

// staysOpen expects neither a frame nor the end of the socket for a moment.
func (r *raw) staysOpen() {
	r.t.Helper()
	r.must(r.socket.SetReadDeadline(time.Now().Add(100 * time.Millisecond)))
	if _, err := r.in.Peek(1); !errors.Is(err, os.ErrDeadlineExceeded) {
		r.t.Fatalf("got %v, want an open and silent socket", err)
	}
}

func TestSocketIsTheClientsToClose(t *testing.T) {
	t.Parallel()
	runRaw(t, "after its close", func(r *raw) {
		q := r.name()
		call[*wire.QueueDeclareOk](r, &wire.QueueDeclare{Queue: q, Exclusive: true})
		r.write(method(0, &wire.ConnectionClose{ReplyCode: 200}))
		next[*wire.ConnectionCloseOk](r)
		r.staysOpen()
		r.connect().queueGone(q)
	})
	runRaw(t, "after closes that cross", func(r *raw) {
		call[*wire.ConnectionClose](r, &wire.BasicQos{PrefetchSize: 1})
		r.write(method(0, &wire.ConnectionClose{ReplyCode: 200}))
		next[*wire.ConnectionCloseOk](r)
		r.staysOpen()
		r.answerClose()
	})
	t.Run("for one heartbeat interval", func(t *testing.T) {
		e, tune := newEnv(t), defaultTune
		tune.Heartbeat = 1
		r := e.login(e.plain()).open(tune)
		r.write(method(0, &wire.ConnectionClose{ReplyCode: 200}))
		next[*wire.ConnectionCloseOk](r)
		r.endsAfter(time.Second)
	})
}

func TestDeleteOkComesBeforeTheCancelsAndThoseByTag(t *testing.T) {
	for _, typ := range []string{"classic", "quorum", "stream"} {
		t.Run(typ, func(t *testing.T) {
			e := newEnv(t)
			r := e.login(e.plain("consumer_cancel_notify")).open(defaultTune)
			call[*wire.BasicQosOk](r, &wire.BasicQos{PrefetchCount: 1})
			for range 5 {
				q := r.queue(field.Table{}.With("x-queue-type", field.String(typ)))
				for _, tag := range []string{"c2", "c3", "c10"} {
					call[*wire.BasicConsumeOk](r, &wire.BasicConsume{Queue: q, ConsumerTag: tag})
				}
				call[*wire.QueueDeleteOk](r, &wire.QueueDelete{Queue: q})
				for _, tag := range []string{"c10", "c2", "c3"} {
					r.equal("tag", next[*wire.BasicCancel](r).ConsumerTag, tag)
				}
			}
		})
	}
}

func TestReturnStandsRightBeforeItsConfirm(t *testing.T) {
	r := newEnv(t).raw()
	q, persistent := r.queue(nil), []byte{0x10, 0, 2}
	call[*wire.ConfirmSelectOk](r, &wire.ConfirmSelect{})
	dropped := publishing(&wire.BasicPublish{RoutingKey: r.name()}, persistent, "dropped")
	returned := publishing(&wire.BasicPublish{RoutingKey: r.name(), Mandatory: true}, persistent, "returned")
	stored := publishing(&wire.BasicPublish{RoutingKey: q}, persistent, "stored")

	r.write(dropped, returned, stored, returned, stored)
	r.equal("first", next[*wire.BasicAck](r), &wire.BasicAck{DeliveryTag: 1})
	for returns, last := uint64(0), uint64(0); returns < 2 || last < 5; {
		switch m := r.method().(type) {
		case *wire.BasicReturn:
			r.content()
			returns++
			r.equal("after a return", next[*wire.BasicAck](r), &wire.BasicAck{DeliveryTag: 2 * returns})
		case *wire.BasicAck:
			r.equal("its own confirm covers a returned message", m.DeliveryTag > 2*returns+1, false)
			last = max(last, m.DeliveryTag)
		default:
			t.Fatalf("got %T", m)
		}
	}
}

func TestAutoAckWaitsWhileTheGlobalPrefetchIsUsedUp(t *testing.T) {
	c := start(t)
	one, two := c.queue(nil), c.queue(nil)
	c.must(c.Qos(1, 0, true))
	c.fill(one, "a")
	held := c.consume(one, 0, nil).gets("a")[0]
	light := c.consume(two, autoAck, nil)
	c.fill(two, "b c")
	c.counts(two, 2, 1)

	replies := c.consume(directReplyTo, autoAck, nil)
	c.publish("", request(c, c.channel(), c.queue(nil)), "reply")
	replies.gets("reply")

	c.must(held.Ack(false))
	light.gets("b c")
}

func TestGlobalPrefetchSparesAQuorumConsumer(t *testing.T) {
	c := start(t)
	q := c.queue(quorum(nil))
	s := c.consume(q, 0, nil)
	c.must(c.Qos(1, 0, true))
	c.fill(q, "a b c")
	s.gets("a b c")
}

func TestUnlimitedQuorumQueueTellsACloseFromAReject(t *testing.T) {
	c := start(t)
	q, worker := c.queue(quorum(table{"x-delivery-limit": -1})), c.channel()
	c.fill(q, "a b c d")
	worker.take(q, "a b")
	c.must(worker.Close())
	c.ready(q, 4)

	c.prefetch(1)
	s := c.consume(q, 0, nil)
	d := s.gets("a*")[0]
	s.cancel()
	c.must(d.Reject(true))
	c.ready(q, 4)
	c.holds(q, "b* c d a*")
}

func TestConsumerPriorityHoldsUnderAGlobalPrefetch(t *testing.T) {
	c := start(t)
	q := c.queue(nil)
	c.must(c.Qos(1, 0, true))
	high := c.consume(q, 0, table{"x-priority": 1})
	c.consume(q, 0, nil)
	c.fill(q, "a b c d")
	for _, body := range []string{"a", "b", "c", "d"} {
		c.must(high.gets(body)[0].Ack(false))
	}
}

func TestReturnedMessageOverTheLimitReachesAConsumerOnlyOnAQuorumQueue(t *testing.T) {
	eachQueueType(t, func(c *client) {
		q, dead := c.deadLettering(table{"x-max-length": 0})
		s := c.consume(q, 0, nil)
		c.fill(q, "a")
		c.must(s.gets("a")[0].Reject(true))
		if c.quorum {
			s.gets("a*")
		} else {
			c.holds(dead, "a")
		}
	})
}

func TestRequeuedMessageFindsItsOwnRoomUnderAGlobalPrefetch(t *testing.T) {
	c := start(t)
	q := c.queue(nil)
	c.connect().consume(q, 0, nil)
	c.must(c.Qos(1, 0, true))
	high := c.consume(q, 0, table{"x-priority": 1})
	c.fill(q, "a")
	c.must(high.gets("a")[0].Reject(true))
	high.gets("a*")
}

func TestNextSingleActiveConsumerGetsWhatComesBackOverTheLimit(t *testing.T) {
	c := start(t)
	q, dead := c.deadLettering(quorum(table{"x-max-length": 0, "x-single-active-consumer": true}))
	first, second := c.plainChannel(), c.plainChannel()
	held, next := first.consume(q, 0, nil), second.consume(q, 0, nil)
	c.fill(q, "a")
	held.gets("a")
	c.must(first.Close())
	next.gets("a*")
	c.must(second.Close())
	c.ready(dead, 1)
}
