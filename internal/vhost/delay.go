package vhost

import (
	"github.com/settmq/settmq/internal/auth"
	"github.com/settmq/settmq/internal/field"
	"github.com/settmq/settmq/internal/message"
	"github.com/settmq/settmq/internal/queue"
	"github.com/settmq/settmq/internal/reply"
)

// openDelay gives a delayed exchange the place for its messages. A durable one's
// are stored under the exchange's own id.
func (v *VHost) openDelay(op *queue.Op, x *Exchange) {
	if !x.Delayed() {
		return
	}
	id := x.ID
	if id == 0 {
		id = v.registry.ids.next()
	}
	x.Delay = queue.NewDelay(op, (*host)(v), id, v.Name, x.Name, x.Durable)
}

func checkDelay(headers []byte) error {
	v, ok := field.Lookup(headers, message.DelayHeader)
	if !ok || v.Kind() == field.KindVoid {
		return nil
	}
	if ms, ok := message.Delay(v); !ok || ms > queue.MaxDelay {
		return reply.PreconditionFailed.Errorf("invalid x-delay '%v': expected at most %d milliseconds", v, queue.MaxDelay)
	}
	return nil
}

// delayOf returns where a delayed exchange keeps its messages, for a user who
// has the rights on the exchange.
func (s *Session) delayOf(name string, rights ...auth.Right) (*queue.Queue, error) {
	for _, right := range rights {
		if err := s.User().Check(right, s.exchangeResource(name)); err != nil {
			return nil, err
		}
	}
	s.vhost.mu.RLock()
	defer s.vhost.mu.RUnlock()
	x, err := s.vhost.exchange(name)
	if err != nil {
		return nil, err
	}
	if x.Delay == nil {
		return nil, reply.PreconditionFailed.Errorf("%s is not of type x-delayed-message", s.exchangeResource(name))
	}
	return x.Delay, nil
}

// ListDelayed returns a page of the messages that wait in a delayed exchange, as
// queue.Queue.ListDelayed does.
func (s *Session) ListDelayed(exchange string, after queue.Position, count int, id string) ([]queue.Delayed, error) {
	q, err := s.delayOf(exchange, auth.Read)
	if err != nil {
		return nil, err
	}
	return q.ListDelayed(&s.op, after, count, id), nil
}

// EndDelay cancels the delayed messages that have a message_id, or with release
// routes them at once, and returns how many there were. Sync comes before the
// answer.
func (s *Session) EndDelay(exchange, id string, release bool) (int, error) {
	q, err := s.delayOf(exchange, auth.Read, auth.Write)
	if err != nil {
		return 0, err
	}
	s.owed = q.Stored()
	return q.EndDelay(&s.op, id, release), nil
}
