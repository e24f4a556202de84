package vhost

import (
	"sync"

	"github.com/settmq/settmq/internal/message"
	"github.com/settmq/settmq/internal/queue"
)

// sorter routes a run of messages. Sorters are pooled, so an idle session holds none.
type sorter struct {
	router router
	routed queue.Routed
	judged int64 // the work of selectors under the present lock
}

// lockJudging is how much work selectors may do before a change to the vhost gets its turn.
const lockJudging = 8 << 20

var sorters = sync.Pool{New: func() any { return new(sorter) }}

// sort routes the first messages of a run, until they are enough, and
// returns how many those are. It needs no gate: a message counts as published
// when it is routed, whatever becomes of its queues before it reaches them.
func (s *sorter) sort(v *VHost, run []Publication, enough func(*queue.Routed) bool) int {
	v.mu.RLock()
	defer v.mu.RUnlock()
	var x *Exchange
	var queues []*queue.Queue
	s.judged = 0
	for i := range run {
		if enough(&s.routed) {
			return i
		}
		if s.judged > lockJudging { // in a transaction, which cannot end here
			v.mu.RUnlock()
			v.mu.RLock()
			s.judged, x = 0, nil
		}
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
			s.judged += s.router.Judged()
		}
		s.routed.Add(p.Message, queues)
	}
	return len(run)
}

// noteOutcomes comes after the sorted messages have been enqueued.
func (s *sorter) noteOutcomes(run []Publication) {
	for i := range run {
		p := &run[i]
		routed, duplicate := s.routed.Outcome(i)
		// As in RabbitMQ, a reply counts as routed even if nobody waits for it.
		p.Unroutable = !routed && !p.Refused && (p.Message.Exchange() != "" || !isReplyAddress(p.Message.RoutingKey()))
		p.Duplicate = p.Unroutable && duplicate
	}
}

func (s *sorter) release() {
	s.routed.Reset()
	sorters.Put(s)
}

// sameQueueName reports whether two messages name one queue through the default
// exchange. The router cannot remember that route, since queues come and go, but
// under one lock they do not.
func sameQueueName(a, b message.Message) bool {
	return a.Exchange() == "" && b.Exchange() == "" && a.RoutingKey() == b.RoutingKey() && !a.HasExtraKeys() && !b.HasExtraKeys()
}
