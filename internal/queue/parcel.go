package queue

import (
	"time"

	"github.com/settmq/settmq/internal/blocklog"
	"github.com/settmq/settmq/internal/clock"
	"github.com/settmq/settmq/internal/message"
)

// This file is for a session whose client is on one node of a cluster, while its queues are
// on the leader. Its consumers and deliveries there only stand in for the leader's.

// Parcel is a delivery as plain data.
type Parcel struct {
	Message              message.Message
	Tag, Seq, StreamSeq  uint64
	Expires              clock.Time
	Returns              uint32
	Redelivered, Reports bool
}

// Parcel returns d as plain data.
func (d *Delivery) Parcel() Parcel {
	return Parcel{d.Message, d.Tag, d.Seq(), d.streamSeq, d.expires, d.Returns, d.Redelivered, d.reports}
}

// For returns the delivery to a consumer from StandIn. Its receipt has remote as Remote.
func (p *Parcel) For(c *Consumer, remote uint64) Delivery {
	size := 0
	if !p.Message.IsZero() && p.StreamSeq == 0 {
		size = p.Message.BodySize()
	}
	return Delivery{
		Receipt: Receipt{Consumer: c, Remote: remote, ref: blocklog.StandIn(p.Seq, size), expires: p.Expires},
		Message: p.Message, streamSeq: p.StreamSeq, Returns: p.Returns, Redelivered: p.Redelivered, reports: p.Reports,
	}
}

// StandIn returns a consumer that is on no queue, and whose deliveries never time out.
func StandIn(s Subscription, vhost, queue string) *Consumer {
	const never = 100 * 365 * 24 * time.Hour
	c := &Consumer{Subscription: s, Queue: &Queue{Definition: Definition{VHost: vhost, Name: queue}}}
	c.Queue.timeout.Store(int64(never))
	return c
}

// Unsent returns the outcome with which Undeliver would settle d.
func (d *Delivery) Unsent() Outcome {
	if d.Redelivered {
		return unsentRedelivered
	}
	return unsent
}

// Known reports whether o is an outcome.
func (o Outcome) Known() bool { return o <= unsentRedelivered }

// StreamStart returns the offset at which a stream's consumer with no group began to read.
func (c *Consumer) StreamStart() (offset uint64, ok bool) {
	if f := c.Queue.feed; f.lone() {
		return max(f.start, 1) - 1, true
	}
	return 0, false
}

// resent is the sequence numbers among which lie the messages that their node has sent
// again after a leader's death. A consumer may have had them before they were committed.
type resent struct{ first, last uint64 }

func (r resent) has(seq uint64) bool { return seq <= r.last && seq >= r.first }

// expectResent flags what is enqueued until endResent.
func (q *Queue) expectResent() {
	if q.resent.first == 0 {
		q.resent.first = q.logs.LastSeq() + 1
	}
	q.resent.last = ^uint64(0)
}

func (q *Queue) endResent() {
	q.resent.last = q.logs.LastSeq()
	q.logs.CountAsTaken()
}
