package amqp

import (
	"time"

	"github.com/settmq/settmq/internal/clock"
	"github.com/settmq/settmq/internal/queue"
	"github.com/settmq/settmq/internal/reply"
	"github.com/settmq/settmq/internal/wire"
)

// settleRun is acks, or rejections, of one channel that have not gone to the
// core yet.
type settleRun struct {
	channel *channel
	id      wire.MethodID
	outcome queue.Outcome
	tags    []settledTag

	taken  []delivered // scratch
	claims []queue.Claim
}

type settledTag struct {
	tag      uint64
	multiple bool
}

func (ch *channel) gatherSettle(id wire.MethodID, payload []byte) error {
	tag, multiple, requeue, err := wire.ParseSettle(payload)
	if err != nil {
		return malformed(id, err)
	}
	outcome := queue.Ack
	switch {
	case requeue && id == wire.IDBasicNack:
		outcome = queue.Nack
	case requeue:
		outcome = queue.Requeue
	case id != wire.IDBasicAck:
		outcome = queue.Reject
	}
	c := ch.connection
	run := &c.settles
	if len(run.tags) == 0 || run.channel != ch || run.id != id || run.outcome != outcome {
		c.flushSettles()
		if ch.closing {
			return nil
		}
		run.channel, run.id, run.outcome = ch, id, outcome
	}
	run.tags = append(run.tags, settledTag{tag, multiple})
	return nil
}

func (c *connection) flushSettles() {
	if len(c.settles.tags) > 0 {
		c.settleRun()
	}
}

func (c *connection) settleRun() {
	run := &c.settles
	ch, taken := run.channel, run.taken[:0]
	var err error
	c.mu.Lock()
	for _, t := range run.tags {
		var known bool
		if taken, known = ch.unacked.take(taken, t.tag, t.multiple); !known {
			err = reply.PreconditionFailed.Errorf("unknown delivery tag %d", t.tag)
			break
		}
	}
	if run.outcome == queue.Ack {
		ch.counts.taken.Acked += uint64(len(taken))
	}
	c.mu.Unlock()
	run.tags = run.tags[:0]

	if ch.tx != nil {
		if full := ch.settleInTx(taken, run.outcome); err == nil {
			err = full
		}
	} else {
		run.claims = appendClaims(run.claims[:0], taken)
		c.session.Op().SettleInSteps(run.claims, run.outcome)
		clear(run.claims)
	}
	clear(taken)
	if run.taken = taken; cap(taken) > 64 {
		c.tidySoon()
	}
	if err != nil {
		ch.fail(during(run.id, err))
	}
}

// track gives a delivery its tag, and remembers it until it is settled. It
// needs the connection's mutex.
func (ch *channel) track(d *queue.Delivery, now clock.Time) uint64 {
	ch.lastTag++
	ch.counts.delivered(d)
	if !d.Consumer.NoAck {
		c := ch.connection
		ch.unacked.add(delivered{ch.lastTag, now, d.Claim})
		c.armTimeout(now.Add(c.timeoutOf(d.Consumer)))
	}
	return ch.lastTag
}

func (c *connection) timeoutOf(consumer *queue.Consumer) time.Duration {
	if timeout := consumer.Timeout(); timeout >= 0 {
		return timeout
	}
	return c.server.config.ConsumerTimeout
}

// armTimeout needs the connection's mutex. One timer serves the connection, and
// is left to fire even if the delivery is long settled.
func (c *connection) armTimeout(at clock.Time) {
	if c.timeoutAt == 0 || at < c.timeoutAt {
		c.timeoutAt = at
		c.env.Clock.Set(&c.timeout, at)
	}
}

// checkTimeouts closes the channels that have sat on a delivery for too long.
func (c *connection) checkTimeouts() {
	now := c.env.Clock.Now()
	overdue := map[*channel]time.Duration{}
	c.mu.Lock()
	c.timeoutAt = 0
	for _, ch := range c.channels {
		switch first, due := ch.unacked.firstDue(c.timeoutOf); {
		case first == nil:
		case due <= now:
			overdue[ch] = c.timeoutOf(first.claim.Consumer)
		default:
			// Looking costs a pass over the deliveries, so it is not done often.
			c.armTimeout(max(due, now.Add(time.Second)))
		}
	}
	c.mu.Unlock()
	for ch, timeout := range overdue {
		ch.fail(reply.PreconditionFailed.Errorf("delivery acknowledgement on channel %d timed out. Timeout value used: %d ms. "+
			"This timeout value can be configured, see consumers doc guide to learn more", ch.number, timeout.Milliseconds()))
	}
}
