package vhost

import (
	"errors"
	"strings"

	"github.com/settmq/settmq/internal/auth"
	"github.com/settmq/settmq/internal/queue"
	"github.com/settmq/settmq/internal/reply"
)

// ReplyTo is the pseudo-queue of direct reply-to. Behind each of its consumers
// stands an ordinary exclusive queue with a secret name, the reply address, so
// replies are bounded, paged and routed like any other message.
const ReplyTo = "amq.rabbitmq.reply-to"

func isReplyAddress(name string) bool { return strings.HasPrefix(name, ReplyTo+".") }

// Subscribe adds a consumer, which gets nothing until Start.
func (s *Access) Subscribe(name string, sub queue.Subscription, limiter *queue.Limiter) (*queue.Consumer, error) {
	var q *queue.Queue
	var err error
	switch {
	case name != ReplyTo:
		q, err = s.readableQueue(name)
	case !sub.NoAck:
		err = reply.PreconditionFailed.Errorf("reply consumer cannot acknowledge")
	default:
		sub.Arguments, sub.Replies = nil, true
		def := queue.Definition{VHost: s.vhost.Name, Name: newReplyAddress(), AutoDelete: true, Owner: s.id}
		err = s.change(func(*VHost) (err error) {
			if err := s.admit(queueCost(&def), false).check("add a consumer of replies"); err != nil {
				return err
			}
			q, err = s.addQueue(def, nil)
			return err
		})
	}
	if err != nil {
		return nil, err
	}
	c, err := q.Subscribe(&s.op, sub, limiter)
	if err != nil && sub.Replies {
		s.op.Begin()
		defer s.op.End()
		s.vhost.deleteQueueIf(&s.op, q, queue.Condition{})
	}
	return c, err
}

// Start begins deliveries to a consumer.
func (s *Access) Start(c *queue.Consumer) {
	s.op.Begin()
	defer s.op.End()
	c.Start(&s.op)
}

// Stop ends deliveries to a consumer ahead of Cancel; see queue.Consumer.Stop.
func (s *Access) Stop(c *queue.Consumer) {
	s.op.Begin()
	defer s.op.End()
	c.Stop(&s.op)
}

// Cancel ends deliveries to a consumer, and deletes an auto-delete queue that
// is left with none.
func (s *Access) Cancel(c *queue.Consumer) {
	s.op.Begin()
	defer s.op.End()
	if c.Cancel(&s.op) {
		s.vhost.deleteQueueIf(&s.op, c.Queue, queue.Condition{IfUnused: true})
	}
}

// CheckConsumer refuses a consumer whose user may no longer read its queue.
func (s *Access) CheckConsumer(c *queue.Consumer) error {
	if isReplyAddress(c.Queue.Name) {
		return nil
	}
	return s.User().Check(auth.Read, c.Queue.Resource())
}

// Get takes one message, and returns how many are left. The delivery has no
// message if the queue is empty.
func (s *Access) Get(name string, noAck bool) (queue.Delivery, int, error) {
	return s.GetCharged(name, noAck, nil)
}

// GetCharged is Get with the message paid for by an outbox; see queue.ErrNoMemory.
func (s *Access) GetCharged(name string, noAck bool, outbox *queue.Outbox) (d queue.Delivery, left int, err error) {
	defer func() {
		if outbox != nil && !errors.Is(err, queue.ErrNoMemory) {
			outbox.EndGet()
		}
	}()
	q, err := s.readableQueue(name)
	if err != nil {
		return queue.Delivery{}, 0, err
	}
	d, left, err = q.Get(&s.op, noAck, outbox)
	if err == nil {
		err = s.registry.Env.Committer.Wait(d.Ticket)
	}
	return d, left, err
}
