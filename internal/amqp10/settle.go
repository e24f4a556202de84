package amqp10

import (
	"github.com/settmq/settmq/internal/session"
	"github.com/settmq/settmq/internal/wire10"
)

// ids is a range of delivery ids, which wrap around.
type ids struct{ first, last uint32 }

// span returns the tags of those that have been given out.
func (r ids) span(lastTag uint64) session.Span {
	tag := func(id uint32) uint64 {
		return uint64(max(int64(lastTag)-int64(int32(uint32(lastTag-1)-id)), 0))
	}
	return session.Span{First: tag(r.first), Last: tag(r.last)}
}

// settleRun is dispositions of one channel with one verdict, that have not gone to the core yet.
type settleRun struct {
	channel *channel
	verdict session.Verdict
	ranges  []ids
	spans   []session.Span // scratch
}

func (ch *channel) disposition(v wire10.Value) error {
	var d wire10.Disposition
	var state wire10.State
	err := d.Decode(v)
	if err == nil {
		err = state.Decode(d.State)
	}
	switch {
	case err != nil:
		return malformed(err)
	case !d.Receiver: // the broker keeps nothing of a message whose outcome it has given
		return nil
	case state.Outcome.IsNull() && !d.Settled:
		return nil
	}
	verdict, fault := verdictOf(&state)
	if fault != nil {
		return channelError{fault}
	}

	c := ch.conn
	run := &c.settles
	if run.channel != ch || run.verdict != verdict || state.Transaction != nil {
		c.flushSettles()
	}
	if state.Transaction != nil {
		return ch.settleInTransaction(&d, &state, verdict)
	}
	if len(ch.transactions) > 0 && d.Settled {
		ch.forgetInTransactions(ids{d.First, d.Last})
	}
	run.channel, run.verdict = ch, verdict
	if n := len(run.ranges); n > 0 && run.ranges[n-1].last+1 == d.First && d.First == d.Last {
		run.ranges[n-1].last = d.Last
	} else {
		run.ranges = append(run.ranges, ids{d.First, d.Last})
	}
	if !d.Settled {
		c.flushSettles()
		d.Receiver, d.Settled = false, true
		ch.send(d)
	}
	return nil
}

// verdictOf takes a delivery that is settled with no outcome for released, which is the
// default that every source states.
func verdictOf(state *wire10.State) (session.Verdict, *wire10.Error) {
	switch d := state.Outcome.Descriptor(); {
	case d == wire10.DescAccepted:
		return session.Verdict{Outcome: session.Ack}, nil
	case d == wire10.DescRejected:
		return session.Verdict{Outcome: session.Reject}, nil
	case d == wire10.DescReleased, state.Outcome.IsNull():
		return session.Verdict{Outcome: session.Nack}, nil
	case d != wire10.DescModified:
		return session.Verdict{}, wire10.InvalidField.Errorf("%v is not an outcome of a delivery", d)
	}
	v := session.Verdict{Outcome: session.Nack}
	if state.Undeliverable {
		v.Outcome = session.Reject
	} else if state.Failed {
		v.Outcome = session.Requeue
	}
	if items := state.Annotations.Items(); items.More() {
		var fault *wire10.Error
		v.Amendment, fault = amendmentOf(state.Annotations)
		return v, fault
	}
	return v, nil
}

func (ch *channel) lastTag() uint64 {
	ch.conn.Mu.Lock()
	defer ch.conn.Mu.Unlock()
	return ch.LastTag()
}

func (c *conn) flushSettles() {
	run := &c.settles
	if len(run.ranges) == 0 {
		return
	}
	last := run.channel.lastTag()
	for _, r := range run.ranges {
		run.spans = append(run.spans, r.span(last))
	}
	run.channel.SettleSpans(run.spans, run.verdict)
	*run = settleRun{ranges: run.ranges[:0], spans: run.spans[:0]}
}
