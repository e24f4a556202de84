package amqp10

import (
	"slices"

	"github.com/settmq/settmq/internal/session"
	"github.com/settmq/settmq/internal/wire10"
)

// awaited is a published message whose outcome the client waits for.
type awaited struct {
	id           uint32
	settleSecond bool
	answered     bool
}

// outcomes turns a channel's confirms, which count its unsettled publishes, into dispositions.
type outcomes struct {
	awaited []awaited
	before  uint64 // how many publishes came before the first of those
	// unroutable says that the next confirm is for a message that has come back.
	unroutable bool
}

func (o *outcomes) add(published []awaited) { o.awaited = append(o.awaited, published...) }

func (o *outcomes) shrink() {
	if len(o.awaited) == 0 {
		o.awaited = nil
	}
}

var refusedByQueue = wire10.Rejected(wire10.ResourceLimitExceeded.Errorf("a queue is full, and has refused the message"))

// encodeOutcomes needs Mu.
func (c *conn) encodeOutcomes() {
	due := c.Session.Answers()
	for i := range due {
		c.channels[due[i].Channel-1].encodeOutcome(&due[i])
	}
	clear(due)
}

func (ch *channel) encodeOutcome(a *session.Answer) {
	o := &ch.outcomes
	if !a.Returned.IsZero() {
		o.unroutable = !a.Duplicate // the original of a duplicate is safe, and sending it again is futile
		return
	}
	d := wire10.Disposition{Receiver: true, State: wire10.Accepted}
	if a.Nack {
		d.State = refusedByQueue
	} else if o.unroutable {
		d.State, o.unroutable = wire10.Released, false
	}

	covered := o.awaited[:a.UpTo-o.before]
	if !a.Multiple {
		covered = covered[len(covered)-1:]
	}
	for len(covered) > 0 {
		first, n := covered[0], 1
		for n < len(covered) && covered[n] == (awaited{first.id + uint32(n), first.settleSecond, first.answered}) {
			n++
		}
		if !first.answered {
			d.First, d.Last, d.Settled = first.id, first.id+uint32(n-1), !first.settleSecond
			ch.conn.Out.Frames = wire10.AppendFrame(ch.conn.Out.Ready(), wire10.FrameAMQP, ch.number, d)
		}
		for i := range n {
			covered[i].answered = true
		}
		covered = covered[n:]
	}

	n := slices.IndexFunc(o.awaited, func(a awaited) bool { return !a.answered })
	if n < 0 {
		o.before, o.awaited = o.before+uint64(len(o.awaited)), o.awaited[:0]
		return
	}
	o.before, o.awaited = o.before+uint64(n), o.awaited[n:]
}
