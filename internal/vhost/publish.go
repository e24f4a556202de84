package vhost

import (
	"sync"

	"github.com/settmq/settmq/internal/message"
	"github.com/settmq/settmq/internal/queue"
	"github.com/settmq/settmq/internal/reply"
)

// Publication is an accepted message, and after publishing what became of it.
type Publication struct {
	Message   message.Message
	Mandatory bool

	Unroutable bool
	// Refused says that a full queue turned it away. Others may have it.
	Refused bool
}

// Publish routes and enqueues a run of messages, with one lock for each queue.
// It reports whether confirming them has to wait for a commit.
func (s *Session) Publish(run []Publication) (stored bool) {
	sorted := sorters.Get().(*sorter)
	defer sorted.release()

	s.registry.Env.Journal.Throttle()
	s.op.Begin()
	sorted.sort(s.vhost, run)
	for i := range sorted.batches {
		b := &sorted.batches[i]
		for _, k := range b.queue.Enqueue(&s.op, b.messages, nil) {
			run[b.indexes[k]].Refused = true
		}
	}
	s.op.End()
	s.account(run)
	return s.op.Stored
}

// Settlement is deliveries with what is to become of them.
type Settlement struct {
	Claims  []queue.Claim
	Outcome queue.Outcome
}

// Commit carries out a transaction as one operation, so a crash keeps all of it
// or none, and no consumer sees its messages before it is synced. If a full
// queue refuses a message, nothing at all is done. Sync comes before the answer.
func (s *Session) Commit(run []Publication, settlements []Settlement) error {
	sorted := sorters.Get().(*sorter)
	defer sorted.release()

	s.registry.Env.Journal.Throttle()
	s.op.Begin()
	defer s.op.End()
	s.op.Hold, s.owed = true, true
	sorted.sort(s.vhost, run)
	for i := range sorted.batches {
		if b := &sorted.batches[i]; !b.queue.Admits(b.messages...) {
			return reply.PreconditionFailed.Errorf("partial tx completion")
		}
	}
	for i := range sorted.batches {
		b := &sorted.batches[i]
		b.queue.EnqueueAdmitted(&s.op, b.messages...)
	}
	s.account(run)
	for _, settlement := range settlements {
		s.op.Settle(settlement.Claims, settlement.Outcome)
	}
	return nil
}

// sorter sorts a run of messages by queue. Sorters are pooled, so an idle
// session holds none.
type sorter struct {
	router  router
	batches []batch
	byQueue map[*queue.Queue]int
}

type batch struct {
	queue    *queue.Queue
	messages []message.Message
	indexes  []int32 // of the messages in the run
}

var sorters = sync.Pool{New: func() any { return &sorter{byQueue: map[*queue.Queue]int{}} }}

func (s *sorter) sort(v *VHost, run []Publication) {
	v.mu.RLock()
	defer v.mu.RUnlock()
	var x *Exchange
	var queues []*queue.Queue
	for i := range run {
		p := &run[i]
		if name := p.Message.Exchange(); x == nil || x.Name != name {
			x = v.exchanges.Get(name)
		}
		switch {
		case x == nil:
			queues = nil
		case i == 0 || !sameQueueName(p.Message, run[i-1].Message):
			queues = s.router.Route(v.exchanges, x, p.Message)
		}
		for k, q := range queues {
			b := s.batchOf(q, k)
			b.messages, b.indexes = append(b.messages, p.Message), append(b.indexes, int32(i))
		}
		// As in RabbitMQ, a reply counts as routed even if nobody waits for it.
		p.Unroutable = len(queues) == 0 && (p.Message.Exchange() != "" || !isReplyAddress(p.Message.RoutingKey()))
	}
}

// sameQueueName reports whether two messages name one queue through the default
// exchange. The router cannot remember that route, since queues come and go, but
// under one lock they do not.
func sameQueueName(a, b message.Message) bool {
	return a.Exchange() == "" && b.Exchange() == "" && a.RoutingKey() == b.RoutingKey() && !a.HasExtraKeys() && !b.HasExtraKeys()
}

// batchOf guesses first that this message goes where the first one went.
func (s *sorter) batchOf(q *queue.Queue, guess int) *batch {
	if guess < len(s.batches) && s.batches[guess].queue == q {
		return &s.batches[guess]
	}
	i, ok := s.byQueue[q]
	if !ok {
		i = len(s.batches)
		s.byQueue[q] = i
		if i < cap(s.batches) {
			s.batches = s.batches[:i+1]
		} else {
			s.batches = append(s.batches, batch{})
		}
		s.batches[i].queue = q
	}
	return &s.batches[i]
}

func (s *sorter) release() {
	for i := range s.batches {
		b := &s.batches[i]
		delete(s.byQueue, b.queue)
		clear(b.messages)
		*b = batch{messages: b.messages[:0], indexes: b.indexes[:0]}
	}
	s.batches = s.batches[:0]
	sorters.Put(s)
}
