package stomp

import (
	"strconv"
	"strings"

	"github.com/settmq/settmq/internal/session"
)

// settleRun is acks, or nacks, that have not gone to the core yet.
type settleRun struct {
	outcome session.Outcome
	spans   []session.Span
	// A run of cumulative ones is the last of them.
	cumulative *subscription
	upTo       uint64
}

// acknowledge handles ACK and NACK. One for a message that is settled already does nothing.
func (c *conn) acknowledge(f *frame) error {
	sub, tag, err := c.findDelivery(f)
	if err != nil {
		return err
	}
	outcome := session.Ack
	if f.command == "NACK" {
		requeue, err := f.flag("requeue", true)
		if err != nil {
			return err
		}
		outcome = session.Reject
		if requeue {
			outcome = session.Nack
		}
	}
	if name, named := f.get("transaction"); named {
		err = c.settleInTransaction(name, sub, tag, outcome)
	} else {
		c.gatherSettle(sub, tag, outcome)
	}
	if err == nil {
		c.answerOnceSynced(f)
	}
	return err
}

func (c *conn) findDelivery(f *frame) (sub *subscription, tag uint64, err error) {
	name := "message-id"
	if c.version == v12 {
		name = "id"
	}
	id, given := f.get(name)
	if !given {
		return nil, 0, mistake("Missing header", "%q must include the %q header", f.command, name)
	}
	at := strings.LastIndex(id, idSeparator)
	consumer, ours := strings.CutSuffix(id[:max(at, 0)], c.login.session)
	if ours {
		tag, err = strconv.ParseUint(id[at+len(idSeparator):], 10, 64)
	}
	if !ours || err != nil {
		return nil, 0, invalidHeader(name, id, "that of a message which this connection was sent")
	}
	sub = c.subscriptions[strings.TrimSuffix(consumer, idSeparator)]
	if sub == nil || tag < sub.first {
		return nil, 0, mistake("Subscription not found", "Message with id %s has no subscription", quoted(id))
	}
	return sub, tag, nil
}

func (c *conn) gatherSettle(sub *subscription, tag uint64, outcome session.Outcome) {
	run := &c.settles
	if run.outcome != outcome {
		c.flushSettles()
		run.outcome = outcome
	}
	if sub.mode != ackCumulative {
		run.spans = append(run.spans, session.Span{First: tag, Last: tag})
		return
	}
	if run.cumulative != sub {
		c.expandCumulative()
	}
	run.cumulative, run.upTo = sub, max(run.upTo, tag)
}

func (c *conn) expandCumulative() {
	if run := &c.settles; run.cumulative != nil {
		run.spans = c.spansUpTo(run.spans, run.cumulative, run.upTo)
		run.cumulative, run.upTo = nil, 0
	}
}

// spansUpTo appends what a cumulative ack covers. That is its own subscription's messages,
// where RabbitMQ takes those of the whole connection, worked on or not.
func (c *conn) spansUpTo(spans []session.Span, sub *subscription, tag uint64) []session.Span {
	before := len(spans)
	spans = c.channel.SpansOf(spans, sub.consumer, session.Span{First: sub.settled, Last: tag})
	if len(spans) > before {
		sub.settled = spans[len(spans)-1].Last + 1
	}
	return spans
}

func (c *conn) flushSettles() {
	run := &c.settles
	c.expandCumulative()
	if len(run.spans) == 0 {
		return
	}
	c.channel.SettleSpans(run.spans, session.Verdict{Outcome: run.outcome})
	run.spans = run.spans[:0]
	if cap(run.spans) > 64 {
		c.Session.TidySoon()
	}
}
