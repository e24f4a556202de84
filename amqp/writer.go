package amqp

import (
	"github.com/settmq/settmq/internal/queue"
	"github.com/settmq/settmq/internal/wire"
)

// backlogBytes of unwritten output stop the reader, so a client that asks and
// does not listen holds up only itself.
const backlogBytes = 1 << 20

// writeLoop sends all that waits in one write, and never waits on a timer: what
// gathers during a write is the next batch.
func (c *connection) writeLoop() {
	op := queue.Op{Env: c.env}
	progress := func() {
		c.outbox.Account().Progress()
		c.memory.account.Progress()
	}
	var err error
	for last := false; !last; {
		<-c.wake
		c.mu.Lock()
		if err == nil {
			c.pump()
		}
		out := c.out
		c.out, last = output{}, c.lastWrite
		c.outbox.Writing(out.size())
		c.mu.Unlock()

		if out.size() >= backlogBytes {
			signal(c.events.nudge)
		}
		if out.size() > 0 && err == nil {
			c.outbox.Account().AwaitClient()
			err = out.writeTo(c.socket, progress)
			c.outbox.Account().ClientAnswered()
			if err != nil {
				// The reader goes on to the end of what the client sent. Nothing
				// more is taken from the outbox, and the reader returns that.
				c.writerGone.Store(true)
				signal(c.events.nudge)
			}
			c.pulse.sent.Add(int64(out.size()))
			c.pulse.writes.Add(1)
		}
		c.afterWrite(&op, &out, err == nil)
	}
}

// afterWrite settles what was auto-acknowledged, and fills the outbox again.
func (c *connection) afterWrite(op *queue.Op, out *output, refill bool) {
	refill = c.outbox.Written(out.size()) && refill
	defer c.afterRefill()
	var autoAcked []queue.Claim
	if out.outputParts != nil {
		autoAcked = out.autoAcked
		defer out.release()
		if out.returned > 0 && c.memory.returned.Add(-out.returned)+out.returned > freeBytes {
			c.post(eventWritten)
		}
	}
	if len(autoAcked) == 0 && !refill {
		return
	}
	op.Begin()
	defer op.End()
	op.Settle(autoAcked, queue.Ack)
	if refill {
		c.outbox.Refill(op)
	}
}

func (c *connection) afterRefill() {
	if c.outbox.Refilled() {
		signal(c.events.nudge) // a get waits for memory
	}
}

// backedUp reports whether the reader should wait for the client to read. That
// wait is the client's doing, so its heartbeat timeout runs on, renewed by
// each write that it takes.
func (c *connection) backedUp() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	backedUp := c.out.size() >= backlogBytes
	if backedUp != c.pulse.listening.Load() {
		c.pulse.listening.Store(backedUp)
		c.pulse.heard.Store(true)
	}
	return backedUp
}

// send sends a method, after every delivery and confirm that is due.
func (c *connection) send(channel uint16, m wire.Method) {
	c.mu.Lock()
	if !c.writerGone.Load() {
		c.pump()
	}
	c.out.frames = wire.AppendMethod(c.out.ready(), channel, m)
	c.mu.Unlock()
	c.wakeUp()
}

// pump encodes the confirms and deliveries that are due. Delivery tags are given
// here, so they rise in the order written. It needs the connection's mutex.
func (c *connection) pump() {
	c.pumpConfirms()
	due, wait := c.outbox.Take(c.env.Committer, c.spare)
	if c.spare = due; wait != 0 {
		c.wakeAfter(wait)
	}
	if len(due) == 0 {
		return
	}
	now := c.env.Clock.Now()
	c.out.ready()
	var ch *channel
	for i := range due {
		d := &due[i]
		consumer, m := d.Consumer, d.Message
		if ch == nil || ch.number != consumer.Channel {
			ch = c.channels[consumer.Channel]
		}
		if m.IsZero() {
			c.appendCancel(ch, consumer)
			continue
		}
		c.out.frames = wire.AppendDeliver(c.out.frames, ch.number, consumer.Tag, ch.track(d, now), d.Redelivered, m.Exchange(), m.RoutingKey())
		c.appendDelivered(ch, d)
		if consumer.NoAck {
			c.out.autoAcked = append(c.out.autoAcked, d.Claim)
		}
	}
	if clear(due); len(due) > 16 {
		c.tidySoon()
	}
}

func (c *connection) appendDelivered(ch *channel, d *queue.Delivery) {
	c.out.appendContent(ch.number, d.Properties(&c.out.properties), d.Message.Body(), c.login.frameMax)
}

// appendCancel tells the client that a consumer's queue is gone.
func (c *connection) appendCancel(ch *channel, consumer *queue.Consumer) {
	delete(ch.consumers, consumer.Tag)
	if ch.deleting {
		ch.cancelled = append(ch.cancelled, consumer)
	} else if c.login.cancelNotify {
		c.out.frames = wire.AppendMethod(c.out.frames, ch.number, &wire.BasicCancel{ConsumerTag: consumer.Tag, NoWait: true})
	}
}
