package vhost

import (
	"sync"

	"github.com/settmq/settmq/internal/message"
	"github.com/settmq/settmq/internal/queue"
)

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
		case p.Destination != "":
			queues = v.destination(p.Destination)
		case x == nil:
			queues = nil
		case i == 0 || run[i-1].Destination != "" || !sameQueueName(p.Message, run[i-1].Message):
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

// sameQueueName reports whether two messages name one queue through the default
// exchange. The router cannot remember that route, since queues come and go, but
// under one lock they do not.
func sameQueueName(a, b message.Message) bool {
	return a.Exchange() == "" && b.Exchange() == "" && a.RoutingKey() == b.RoutingKey() && !a.HasExtraKeys() && !b.HasExtraKeys()
}
