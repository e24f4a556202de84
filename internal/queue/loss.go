package queue

import "github.com/settmq/settmq/internal/message"

// Cause is why a message reached no queue.
type Cause string

// The causes.
const (
	// NoRoute is for no binding that matches, and for no exchange of that name.
	NoRoute Cause = "no_route"
	// Refused says that every queue on its route was full.
	Refused Cause = "refused"
	// Cycle is for a dead letter that would only have gone where it has died before.
	Cycle Cause = "cycle"
)

// Loss is a dead letter, a delayed message that was due or a half message that was committed,
// which reached no queue.
type Loss struct {
	Message  message.Message
	Exchange string
	// Queue is where a dead letter died, and empty for the others.
	Queue     string
	Committed bool // it is a half message
	Cause     Cause
}

// reportLosses comes after the letters have been enqueued, with no queue locked.
func (c *carrier) reportLosses() {
	q := c.from
	for i := range c.letters {
		l := &c.letters[i]
		if !l.routed {
			continue
		}
		f := c.routed.fates[l.index]
		l.sent = f.queues > f.refusals || (f.queues == 0 && f.duplicate)
		if l.sent || l.checkOf() > 0 {
			continue
		}
		loss := Loss{Message: c.routed.items[l.index].Message, Exchange: q.Name, Cause: c.causeOfLoss(l)}
		loss.Committed = q.commits(l)
		if l.kind != moveDue {
			loss.Exchange, loss.Queue = c.rule.exchange, q.Name
		}
		q.host.Lost(loss, c.now)
	}
}

func (c *carrier) causeOfLoss(l *letter) Cause {
	switch {
	case c.routed.fates[l.index].queues > 0:
		return Refused
	case l.cycles:
		return Cycle
	}
	return NoRoute
}
