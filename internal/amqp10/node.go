package amqp10

import (
	"github.com/settmq/settmq/internal/amqp10/convert"
	"github.com/settmq/settmq/internal/message"
	"github.com/settmq/settmq/internal/reply"
	"github.com/settmq/settmq/internal/session"
	"github.com/settmq/settmq/internal/wire10"
)

// The capabilities of a terminus.
const (
	capabilityTemporary = "temporary-queue"
	capabilityVolatile  = "rabbitmq:volatile-queue"
	capabilityTopic     = "topic"
)

// ensureQueue finds the queue that an address names, or declares it if the address says so.
// RabbitMQ makes that queue transient unless the terminus is durable, which few clients ask
// for, and so loses accepted messages at a restart.
func (c *conn) ensureQueue(a address) error {
	switch nodes := c.Session.Nodes(); {
	case nodes.HasQueue(a.key):
		return nil
	case !a.declares:
		return reply.NotFound.Errorf("no %s", reply.Queue(c.Session.VHost(), a.key))
	}
	if _, err := c.Session.DeclareQueue(session.QueueDeclaration{Name: a.key, Durable: true}); err != nil {
		return err
	}
	return c.Session.Sync()
}

func (c *conn) errDeleted(queue string) *wire10.Error {
	return wire10.ResourceDeleted.Errorf("%s has been deleted", reply.Queue(c.Session.VHost(), queue))
}

// declareTemporary gives the link a queue that ends with it.
func (l *link) declareTemporary(prefix string) error {
	status, err := l.channel.conn.Session.DeclareQueue(session.QueueDeclaration{Durable: true, Exclusive: true, Prefix: prefix})
	if err == nil {
		l.temporary = status.Name
	}
	return err
}

const dynamicPrefix = "amq.dyn-"

// describeDynamic makes t the terminus of a queue that the broker has made for it.
func describeDynamic(t *wire10.Terminus, queue, capability string) {
	b, mark := wire10.Start(nil)
	b = wire10.Composite(wire10.StartDescribed(nil, wire10.DescDeleteOnClose)).Append(wire10.AppendSymbol(b, "lifetime-policy"))
	b = wire10.Symbols("move").Append(wire10.AppendSymbol(b, "supported-dist-modes"))
	t.Address, t.Durable, t.Expiry = message.Some(convert.QueueAddress(queue)), 0, "link-detach"
	t.NodeProperties, t.Capabilities, t.Distribution = wire10.Encoded(wire10.EndMap(b, mark)), wire10.Symbols(capability), "move"
}
