package amqp

import (
	"strings"

	"github.com/rs/zerolog"

	"github.com/settmq/settmq/internal/reply"
	"github.com/settmq/settmq/internal/session"
	"github.com/settmq/settmq/internal/wire"
)

// channel is one channel of a connection. It is the reader's own.
type channel struct {
	*session.Channel
	conn      *conn
	number    uint16
	closing   bool // our channel.close is not answered yet
	incoming  incoming
	lastQueue string // what an empty queue name stands for
}

func (ch *channel) send(m wire.Method) { ch.conn.send(ch.number, m) }

// answer sends m once what it answers for is on disk.
func (ch *channel) answer(m wire.Method, noWait bool, err error) error {
	if err != nil {
		return err
	}
	if noWait {
		ch.conn.Session.Throttle() // nothing else paces such a client to the disk
		return nil
	}
	if err := ch.conn.Session.Sync(); err != nil {
		return err
	}
	ch.send(m)
	return nil
}

// answerAtOnce sends m, which answers for nothing durable.
func (ch *channel) answerAtOnce(m wire.Method, err error) error {
	if err == nil {
		ch.send(m)
	}
	return err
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
	c := ch.conn
	c.flushRuns()
	if ch.closing {
		return // the runs held an earlier mistake
	}
	ch.closing = true
	ch.AwaitConfirms()
	ch.release(session.Lost)
	refusal, id := reply.From(err), methodAtFault(err)
	c.Log(zerolog.WarnLevel).Uint16("channel", ch.number).Err(refusal).Msg("closing channel")
	ch.send(&wire.ChannelClose{
		ReplyCode: uint16(refusal.Code), ReplyText: replyText(refusal), ClassID: id.Class(), MethodID: id.Method(),
	})
}

// Fail closes a channel that the session has found fault with.
func (c *conn) Fail(f session.Failure) error {
	c.channels[f.Channel].fail(f.Err)
	return nil
}

// replyText is valid UTF-8 even if the refusal quotes bytes that are not. A
// client that cannot decode a close never learns its reason.
func replyText(refusal *reply.Error) string { return strings.ToValidUTF8(refusal.Error(), "\uFFFD") }

func (ch *channel) release(outcome session.Outcome) {
	ch.dropIncoming()
	ch.Release(outcome)
}

func (ch *channel) remove() {
	ch.Close()
	delete(ch.conn.channels, ch.number)
	ch.conn.last = nil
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
		ch.release(session.Closed)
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
		return ch.answer(&wire.ConfirmSelectOk{}, m.NoWait, ch.SelectConfirms())
	case *wire.TxSelect:
		return ch.answerAtOnce(&wire.TxSelectOk{}, ch.SelectTx())
	case *wire.TxCommit:
		return ch.answer(&wire.TxCommitOk{}, false, ch.Commit())
	case *wire.TxRollback:
		return ch.answerAtOnce(&wire.TxRollbackOk{}, ch.Rollback())
	}
	return reply.CommandInvalid.Errorf("unimplemented method")
}
