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
	x.Delay = queue.NewDelay(op, (*host)(v), x.ID, v.Name, x.Name, x.Durable)
}

func checkDelay(headers []byte) error {
	v, ok := field.Lookup(headers, message.DelayHeader)
	if !ok || v.Kind() == field.KindVoid {
		return nil
	}
	if ms, ok := v.AsLooseInt(); !ok || ms > queue.MaxDelay {
		return reply.PreconditionFailed.Errorf("invalid x-delay '%v': expected at most %d milliseconds", v, queue.MaxDelay)
	}
	return nil
}

// delayOf returns where a delayed exchange keeps its messages, for a user who
// has the rights on the exchange.
func (a *Access) delayOf(name string, rights ...auth.Right) (*queue.Queue, error) {
	for _, right := range rights {
		if err := a.User().Check(right, a.exchangeResource(name)); err != nil {
			return nil, err
		}
	}
	a.vhost.mu.RLock()
	x, err := a.vhost.exchange(name)
	a.vhost.mu.RUnlock()
	if err != nil {
		return nil, err
	}
	if x.Delay == nil {
		return nil, reply.PreconditionFailed.Errorf("%s is not of type x-delayed-message", a.exchangeResource(name))
	}
	// It holds messages under every key, so a right to some keys is not enough.
	for _, right := range rights {
		if r := a.exchangeResource(name); x.Matching() == "topic" && a.User().TopicGuard(right, r) != nil {
			return nil, reply.AccessRefused.Errorf("user '%s' has topic permissions on %s, and so no access to all its delayed messages", a.User().Name, r)
		}
	}
	return x.Delay, nil
}

// ListDelayed returns a page of the messages that wait in a delayed exchange, as
// queue.Queue.ListDelayed does.
func (a *Access) ListDelayed(exchange string, after queue.Position, count int, id string) (page []queue.Delayed, more bool, err error) {
	q, err := a.delayOf(exchange, auth.Read)
	if err == nil {
		page, more = q.ListDelayed(after, count, id)
	}
	return page, more, err
}

// EndDelay cancels the delayed messages that have a message_id, or with release
// routes them at once, as queue.Queue.EndDelay does. Sync comes before the
// answer.
func (a *Access) EndDelay(exchange, id string, release bool) (queue.Ended, error) {
	q, err := a.delayOf(exchange, auth.Read, auth.Write)
	if err != nil {
		return queue.Ended{}, err
	}
	a.needsSync = q.Stored()
	return q.EndDelay(&a.op, id, release)
}
