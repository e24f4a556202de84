package amqp

import (
	"maps"
	"slices"
	"strings"

	"github.com/rs/zerolog"

	"github.com/settmq/settmq/internal/queue"
	"github.com/settmq/settmq/internal/reply"
	"github.com/settmq/settmq/internal/wire"
)

// channel is one channel of a connection.
type channel struct {
	connection *connection
	number     uint16
	limiter    *queue.Limiter
	counts     counts

	// The reader's own.
	closing       bool // our channel.close is not answered yet
	incoming      incoming
	lastQueue     string // what an empty queue name stands for
	replyConsumer *queue.Consumer

	// Written by the reader under the connection's mutex.
	prefetch int // for each consumer started from now on
	tx       *transaction

	// Guarded by the connection's mutex.
	consumers map[string]*queue.Consumer
	lastTag   uint64
	unacked   unacked
	confirms  confirms
	deleting  bool              // a queue.delete is not answered yet
	cancelled []*queue.Consumer // meanwhile; the client is told after the answer
}

func (ch *channel) send(m wire.Method) { ch.connection.send(ch.number, m) }

// answer sends m once what it answers for is on disk.
func (ch *channel) answer(m wire.Method, noWait bool, err error) error {
	if err != nil {
		return err
	}
	if noWait {
		ch.connection.env.Committer.Throttle() // nothing else paces such a client to the disk
		return nil
	}
	if err := ch.connection.session.Sync(); err != nil {
		return err
	}
	ch.send(m)
	return nil
}

// check closes the channel if err is a channel error, and returns any other.
func (ch *channel) check(id wire.MethodID, err error) error {
	if err = during(id, err); err == nil || reply.From(err).Code.ClosesConnection() {
		return err
	}
	ch.fail(err)
	return nil
}

// fail closes the channel from our side. What came before the mistake takes
// effect, and is confirmed.
func (ch *channel) fail(err error) {
	c := ch.connection
	if c.flushRuns(); ch.closing {
		return // the runs held an earlier mistake
	}
	ch.closing = true
	ch.awaitConfirms()
	ch.release(queue.Lost)
	refusal, id := reply.From(err), methodAtFault(err)
	c.log(zerolog.WarnLevel).Uint16("channel", ch.number).Err(refusal).Msg("closing channel")
	ch.send(&wire.ChannelClose{
		ReplyCode: uint16(refusal.Code), ReplyText: replyText(refusal), ClassID: id.Class(), MethodID: id.Method(),
	})
}

// replyText is valid UTF-8 even if the refusal quotes bytes that are not. A
// client that cannot decode a close never learns its reason.
func replyText(refusal *reply.Error) string { return strings.ToValidUTF8(refusal.Error(), "\uFFFD") }

func (ch *channel) consumerList() []*queue.Consumer {
	ch.connection.mu.Lock()
	defer ch.connection.mu.Unlock()
	return slices.Collect(maps.Values(ch.consumers))
}

func (ch *channel) stopConsumers() []*queue.Consumer {
	consumers := ch.consumerList()
	for _, consumer := range consumers {
		ch.connection.session.Stop(consumer)
	}
	return consumers
}

// release returns every message that the channel holds to its queue.
func (ch *channel) release(outcome queue.Outcome) {
	c := ch.connection
	ch.dropIncoming()
	c.publishes.dropBlocked(ch)
	consumers := ch.stopConsumers()
	ch.rollback()

	c.mu.Lock()
	unsent := c.outbox.Withdraw(func(consumer *queue.Consumer) bool { return consumer.Channel == ch.number })
	claims := ch.unacked.takeAll()
	ch.consumers, ch.confirms.pending = nil, nil
	c.mu.Unlock()

	c.session.Op().SettleInSteps(claims, outcome)
	c.undeliver(unsent)
	for _, consumer := range consumers {
		c.session.Cancel(consumer)
	}
}

func (c *connection) undeliver(unsent []queue.Delivery) {
	if len(unsent) > 0 {
		op := c.session.Op()
		op.Begin()
		op.Undeliver(unsent)
		op.End()
		c.wakeUp() // the outbox has room again
	}
}

func (ch *channel) remove() {
	c := ch.connection
	c.session.ChannelClosed()
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.channels, ch.number)
	c.retired.add(ch)
	c.last = nil
}

func (ch *channel) handleMethod(m wire.Method) error {
	if ch.closing {
		switch m.(type) {
		case *wire.ChannelClose:
			ch.send(&wire.ChannelCloseOk{}) // both closed at once; ours is still to be answered
		case *wire.ChannelCloseOk:
			ch.remove()
		}
		return nil
	}
	switch m := m.(type) {
	case *wire.ChannelOpen:
		return reply.ChannelError.Errorf("second 'channel.open' seen")
	case *wire.ChannelClose:
		ch.release(queue.Closed)
		ch.remove()
		ch.send(&wire.ChannelCloseOk{})
		return nil
	case *wire.ChannelFlow:
		if !m.Active {
			return reply.NotImplemented.Errorf("active=false")
		}
		ch.send(&wire.ChannelFlowOk{Active: true})
		return nil
	case *wire.AccessRequest:
		ch.send(&wire.AccessRequestOk{Ticket: 1})
		return nil

	case *wire.ExchangeDeclare:
		return ch.declareExchange(m)
	case *wire.ExchangeDelete:
		return ch.deleteExchange(m)
	case *wire.ExchangeBind:
		return ch.bindExchange(m)
	case *wire.ExchangeUnbind:
		return ch.unbindExchange(m)
	case *wire.QueueDeclare:
		return ch.declareQueue(m)
	case *wire.QueueBind:
		return ch.bindQueue(m)
	case *wire.QueueUnbind:
		return ch.unbindQueue(m)
	case *wire.QueuePurge:
		return ch.purgeQueue(m)
	case *wire.QueueDelete:
		return ch.deleteQueue(m)

	case *wire.BasicQos:
		return ch.qos(m)
	case *wire.BasicConsume:
		return ch.consume(m)
	case *wire.BasicCancel:
		return ch.cancel(m)
	case *wire.BasicGet:
		return ch.get(m)
	case *wire.BasicRecover:
		return ch.recover(m.Requeue, true)
	case *wire.BasicRecoverAsync:
		return ch.recover(m.Requeue, false)

	case *wire.ConfirmSelect:
		return ch.selectConfirms(m)
	case *wire.TxSelect:
		return ch.selectTx()
	case *wire.TxCommit:
		return ch.commitTx()
	case *wire.TxRollback:
		return ch.rollbackTx()
	}
	return reply.CommandInvalid.Errorf("unimplemented method")
}
