package amqp

import (
	"github.com/settmq/settmq/internal/field"
	"github.com/settmq/settmq/internal/reply"
	"github.com/settmq/settmq/internal/session"
	"github.com/settmq/settmq/internal/wire"
)

func (ch *channel) declareExchange(m *wire.ExchangeDeclare) (err error) {
	if s := ch.conn.Session; m.Passive {
		err = s.CheckExchange(m.Exchange)
	} else {
		_, err = s.DeclareExchange(session.ExchangeDefinition{
			Name: m.Exchange, Type: m.Type,
			Durable: m.Durable, AutoDelete: m.AutoDelete, Internal: m.Internal, Arguments: m.Arguments,
		})
	}
	return ch.answer(&wire.ExchangeDeclareOk{}, m.NoWait, err)
}

func (ch *channel) deleteExchange(m *wire.ExchangeDelete) error {
	return ch.answer(&wire.ExchangeDeleteOk{}, m.NoWait, ch.conn.Session.DeleteExchange(m.Exchange, m.IfUnused))
}

func (ch *channel) bindExchange(m *wire.ExchangeBind) error {
	return ch.answer(&wire.ExchangeBindOk{}, m.NoWait, ch.conn.Session.Bind(session.BindingDefinition{
		Source: m.Source, Destination: m.Destination, ToExchange: true, Key: m.RoutingKey, Arguments: m.Arguments,
	}))
}

func (ch *channel) unbindExchange(m *wire.ExchangeUnbind) error {
	return ch.answer(&wire.ExchangeUnbindOk{}, m.NoWait, ch.conn.Session.Unbind(session.BindingDefinition{
		Source: m.Source, Destination: m.Destination, ToExchange: true, Key: m.RoutingKey, Arguments: m.Arguments,
	}))
}

func (ch *channel) declareQueue(m *wire.QueueDeclare) (err error) {
	var status session.QueueStatus
	if s := ch.conn.Session; m.Passive {
		status, err = s.CheckQueue(m.Queue)
	} else {
		status, err = s.DeclareQueue(session.QueueDeclaration{
			Name: m.Queue, Durable: m.Durable, Exclusive: m.Exclusive, AutoDelete: m.AutoDelete, Arguments: m.Arguments,
		})
	}
	ch.lastQueue = status.Name
	return ch.answer(&wire.QueueDeclareOk{
		Queue: status.Name, MessageCount: uint32(status.Messages), ConsumerCount: uint32(status.Consumers),
	}, m.NoWait, err)
}

// queueName reads an empty name as that of the last queue declared here.
func (ch *channel) queueName(name string) (string, error) {
	switch {
	case name != "":
		return name, nil
	case ch.lastQueue == "":
		return "", reply.NotFound.Errorf("no previously declared queue")
	}
	return ch.lastQueue, nil
}

func (ch *channel) queueBinding(name, source, key string, arguments field.Table) (session.BindingDefinition, error) {
	dest, err := ch.queueName(name)
	if name == "" && key == "" {
		key = dest
	}
	return session.BindingDefinition{Source: source, Destination: dest, Key: key, Arguments: arguments}, err
}

func (ch *channel) bindQueue(m *wire.QueueBind) error {
	def, err := ch.queueBinding(m.Queue, m.Exchange, m.RoutingKey, m.Arguments)
	if err != nil {
		return err
	}
	return ch.answer(&wire.QueueBindOk{}, m.NoWait, ch.conn.Session.Bind(def))
}

func (ch *channel) unbindQueue(m *wire.QueueUnbind) error {
	def, err := ch.queueBinding(m.Queue, m.Exchange, m.RoutingKey, m.Arguments)
	if err != nil {
		return err
	}
	return ch.answer(&wire.QueueUnbindOk{}, false, ch.conn.Session.Unbind(def))
}

func (ch *channel) purgeQueue(m *wire.QueuePurge) error {
	name, err := ch.queueName(m.Queue)
	if err != nil {
		return err
	}
	n, err := ch.conn.Session.Purge(name)
	return ch.answer(&wire.QueuePurgeOk{MessageCount: uint32(n)}, m.NoWait, err)
}

func (ch *channel) deleteQueue(m *wire.QueueDelete) error {
	name, err := ch.queueName(m.Queue)
	if err != nil {
		return err
	}
	ch.conn.setDeleting(ch)
	defer ch.conn.setDeleting(nil)
	n, err := ch.conn.Session.DeleteQueue(name, session.Condition{IfUnused: m.IfUnused, IfEmpty: m.IfEmpty})
	return ch.answer(&wire.QueueDeleteOk{MessageCount: uint32(n)}, m.NoWait, err)
}

// setDeleting keeps a channel's basic.cancel behind its delete-ok. A client that waits
// for the answer to a call can take any method that comes first for that answer.
func (c *conn) setDeleting(ch *channel) {
	defer c.WakeWriter()
	c.Mu.Lock()
	defer c.Mu.Unlock()
	before, cancelled := c.deleting, c.cancelled
	c.deleting, c.cancelled = ch, nil
	for _, tag := range cancelled {
		c.appendCancel(before.number, tag)
	}
}
