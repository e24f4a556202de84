package vhost

import (
	"errors"
	"slices"
	"strings"

	"github.com/settmq/settmq/internal/auth"
	"github.com/settmq/settmq/internal/field"
	"github.com/settmq/settmq/internal/message"
	"github.com/settmq/settmq/internal/outbox"
	"github.com/settmq/settmq/internal/queue"
	"github.com/settmq/settmq/internal/reply"
	"github.com/settmq/settmq/internal/selector"
)

// ReplyTo is the pseudo-queue of direct reply-to. Behind each of its consumers
// stands an ordinary exclusive queue with a secret name, the reply address, so
// replies are bounded, paged and routed like any other message.
const ReplyTo = "amq.rabbitmq.reply-to"

func isReplyAddress(name string) bool { return strings.HasPrefix(name, ReplyTo+".") }

// Subscribe adds a consumer, which gets nothing until Start.
func (a *Access) Subscribe(name string, sub queue.Subscription, limiter *queue.Limiter) (*queue.Consumer, error) {
	var q *queue.Queue
	var err error
	switch {
	case sub.Replies && isReplyAddress(name): // it has come from the last leader
		q, err = a.ownQueue(name)
	case name != ReplyTo:
		q, err = a.readableQueue(name)
	case !sub.NoAck:
		err = reply.PreconditionFailed.Errorf("reply consumer cannot acknowledge")
	default:
		sub.Replies = true
		def := queue.Definition{VHost: a.vhost.Name, Name: newReplyAddress(), AutoDelete: true, Owner: a.id}
		err = a.change(func(*VHost) (err error) {
			if err := a.admit(queueCost(&def), false).check("add a consumer of replies"); err != nil {
				return err
			}
			q, err = a.addQueue(def, nil)
			return err
		})
	}
	if err != nil {
		return nil, err
	}
	if sub.Replies {
		sub.Arguments = slices.DeleteFunc(slices.Clone(sub.Arguments), func(f field.Field) bool { return f.Name != selector.Argument })
	}
	c, err := q.Subscribe(&a.op, sub, limiter)
	if err == nil {
		a.noteConsumed(q)
	}
	if err != nil && sub.Replies {
		a.op.Begin()
		defer a.op.End()
		a.vhost.deleteQueueIf(&a.op, q, queue.Condition{})
	}
	return c, err
}

// Start begins deliveries to a consumer.
func (a *Access) Start(c *queue.Consumer) {
	a.op.Begin()
	defer a.op.End()
	c.Start(&a.op)
}

// Stop ends deliveries to a consumer ahead of Cancel; see queue.Consumer.Stop.
func (a *Access) Stop(c *queue.Consumer) {
	a.op.Begin()
	defer a.op.End()
	c.Stop(&a.op)
}

// Cancel ends deliveries to a consumer, and deletes an auto-delete queue that
// is left with none.
func (a *Access) Cancel(c *queue.Consumer) {
	a.op.Begin()
	defer a.op.End()
	if c.Cancel(&a.op) && !a.registry.handsOver() {
		a.vhost.deleteQueueIf(&a.op, c.Queue, queue.Condition{IfUnused: true, Abandoned: true})
	}
}

// CheckConsumer refuses a consumer whose user may no longer read its queue.
func (a *Access) CheckConsumer(c *queue.Consumer) error {
	if isReplyAddress(c.Queue.Name) {
		return nil
	}
	return a.User().Check(auth.Read, c.Queue.Resource())
}

// Get takes one message, and returns how many are left. The delivery has no
// message if the queue is empty.
func (a *Access) Get(name string, noAck bool) (queue.Delivery, int, error) {
	return a.GetCharged(name, noAck, nil)
}

// GetCharged is Get with the message paid for by an outbox; see queue.ErrNoMemory.
func (a *Access) GetCharged(name string, noAck bool, o *outbox.Outbox) (d queue.Delivery, left int, err error) {
	defer func() {
		if o != nil && !errors.Is(err, queue.ErrNoMemory) {
			o.EndGet()
		}
	}()
	q, err := a.readableQueue(name)
	if err != nil {
		return queue.Delivery{}, 0, err
	}
	var afford func(message.Message) bool
	if o != nil {
		afford = o.AffordGet
	}
	d, left, err = q.Get(&a.op, noAck, afford)
	if err == nil {
		err = a.registry.Env.Committer.Wait(d.Epoch)
	}
	return d, left, err
}
