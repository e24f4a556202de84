package amqp

import (
	"github.com/settmq/settmq/internal/session"
	"github.com/settmq/settmq/internal/wire"
)

// settleRun is acks, or rejections, of one channel that have not gone to the
// core yet.
type settleRun struct {
	channel *channel
	id      wire.MethodID
	outcome session.Outcome
	tags    []session.Tags
}

func (ch *channel) gatherSettle(id wire.MethodID, payload []byte) error {
	tag, multiple, requeue, err := wire.ParseSettle(payload)
	if err != nil {
		return malformed(id, err)
	}
	outcome := session.Ack
	switch {
	case requeue && id == wire.IDBasicNack:
		outcome = session.Nack
	case requeue:
		outcome = session.Requeue
	case id != wire.IDBasicAck:
		outcome = session.Reject
	}
	c := ch.conn
	run := &c.settles
	if len(run.tags) == 0 || run.channel != ch || run.id != id || run.outcome != outcome {
		c.flushSettles()
		if ch.closing {
			return nil
		}
		run.channel, run.id, run.outcome = ch, id, outcome
	}
	run.tags = append(run.tags, session.Tags{Tag: tag, Multiple: multiple})
	return nil
}

func (c *conn) flushSettles() {
	if len(c.settles.tags) > 0 {
		c.settleRun()
	}
}

func (c *conn) settleRun() {
	run := &c.settles
	err := run.channel.Settle(run.tags, run.outcome)
	run.tags = run.tags[:0]
	if err != nil {
		run.channel.fail(during(run.id, err))
	}
}
