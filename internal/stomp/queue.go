package stomp

import (
	"strings"

	"github.com/settmq/settmq/internal/field"
	"github.com/settmq/settmq/internal/session"
)

// maxDeclared is how many queues a connection remembers having declared.
const maxDeclared = 1024

// declaration returns the queue that a frame's headers ask for, at a destination of the
// given kind. On a SEND, persistent is about the message alone.
func (f *frame) declaration(kind destinationKind) (d session.QueueDeclaration, err error) {
	d.Durable = kind == toQueue
	if f.command != "SEND" {
		if d.Durable, err = f.flag("persistent", d.Durable); err != nil {
			return d, err
		}
	}
	if d.Durable, err = f.flag("durable", d.Durable); err != nil {
		return d, err
	}
	if d.AutoDelete, err = f.flag("auto-delete", kind != toQueue || !d.Durable); err != nil {
		return d, err
	}
	if d.Exclusive, err = f.flag("exclusive", kind == toExchange || (kind == toQueue && !d.Durable)); err != nil {
		return d, err
	}
	for _, h := range f.headers {
		if !strings.HasPrefix(h.name, "x-") {
			continue
		}
		if v, known := session.QueueArgument(h.name, strings.Clone(h.value)); known {
			d.Arguments = append(d.Arguments, field.Field{Name: strings.Clone(h.name), Value: v})
		}
	}
	return d, nil
}

// ensureQueue declares the queue of a /queue destination. As in RabbitMQ, only the first
// frame that names it has to have its headers. But if it has gone since, it is made again:
// otherwise all that is sent there would be lost.
func (c *conn) ensureQueue(f *frame, name string) error {
	if c.declared[name] && c.Session.Nodes().HasQueue(name) {
		return nil
	}
	d, err := f.declaration(toQueue)
	if err != nil {
		return err
	}
	d.Name = name
	if _, err := c.Session.DeclareQueue(d); err != nil {
		return err
	}
	if c.declared == nil || len(c.declared) >= maxDeclared {
		c.declared = map[string]bool{}
	}
	c.declared[name] = true
	if f.command == "SEND" {
		// A transient message would get its receipt before its queue is on disk.
		c.answers.unsynced = c.answers.unsynced || c.answers.confirming
		c.Session.Throttle()
	}
	return nil
}

// replyQueue returns the private queue behind a /temp-queue name. Its first use makes it,
// with a subscription that has that name for its id.
func (c *conn) replyQueue(id string) (string, error) {
	c.endCancelled()
	if sub := c.subscriptions[idTag+id]; sub != nil {
		return sub.queue, nil
	}
	if id == tempPrefix {
		return "", invalidDestination(id, "the name is blank")
	}
	status, err := c.Session.DeclareQueue(session.QueueDeclaration{Exclusive: true, AutoDelete: true})
	if err != nil {
		return "", err
	}
	sub := &subscription{tag: idTag + id, queue: status.Name}
	if err := c.consume(sub, 0, nil, nil); err != nil {
		c.Session.Nodes().DropQueue(sub.queue)
		return "", err
	}
	return sub.queue, nil
}
