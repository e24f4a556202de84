package shovel

import (
	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/settmq/settmq/internal/session"
)

func (e *remote) command(do func(*amqp.Channel) error) error {
	e.commands.Lock()
	defer e.commands.Unlock()
	return e.call(&e.commanding, do)
}

func (e *remote) queueCommand(do func(*amqp.Channel) (amqp.Queue, error)) (status session.QueueStatus, err error) {
	err = e.command(func(ch *amqp.Channel) error {
		q, err := do(ch)
		status = session.QueueStatus{Name: q.Name, Messages: q.Messages, Consumers: q.Consumers}
		return err
	})
	return status, err
}

func (e *remote) checkQueue(name string) (session.QueueStatus, error) {
	return e.queueCommand(func(ch *amqp.Channel) (amqp.Queue, error) {
		return ch.QueueDeclarePassive(name, false, false, false, false, nil)
	})
}

func (e *remote) declareQueue(d session.QueueDeclaration) (session.QueueStatus, error) {
	return e.queueCommand(func(ch *amqp.Channel) (amqp.Queue, error) {
		return ch.QueueDeclare(d.Name, d.Durable, d.AutoDelete, d.Exclusive, false, tableOut(d.Arguments))
	})
}

func (e *remote) deleteQueue(name string) error {
	return e.command(func(ch *amqp.Channel) error {
		_, err := ch.QueueDelete(name, false, false, false)
		return err
	})
}

func (e *remote) checkExchange(name string) error {
	return e.command(func(ch *amqp.Channel) error {
		return ch.ExchangeDeclarePassive(name, "direct", false, false, false, false, nil)
	})
}

func (e *remote) declareExchange(d session.ExchangeDefinition) error {
	return e.command(func(ch *amqp.Channel) error {
		return ch.ExchangeDeclare(d.Name, d.Type, d.Durable, d.AutoDelete, d.Internal, false, tableOut(d.Arguments))
	})
}

func (e *remote) deleteExchange(name string) error {
	return e.command(func(ch *amqp.Channel) error { return ch.ExchangeDelete(name, false, false) })
}

func (e *remote) bindingCommand(b session.BindingDefinition, do func(*amqp.Channel) error) error {
	return e.command(func(ch *amqp.Channel) error { return e.ordered(b.Arguments, func() error { return do(ch) }) })
}

func (e *remote) bind(b session.BindingDefinition) error {
	return e.bindingCommand(b, func(ch *amqp.Channel) error {
		if b.ToExchange {
			return ch.ExchangeBind(b.Destination, b.Key, b.Source, false, tableOut(b.Arguments))
		}
		return ch.QueueBind(b.Destination, b.Key, b.Source, false, tableOut(b.Arguments))
	})
}

func (e *remote) unbind(b session.BindingDefinition) error {
	return e.bindingCommand(b, func(ch *amqp.Channel) error {
		if b.ToExchange {
			return ch.ExchangeUnbind(b.Destination, b.Key, b.Source, false, tableOut(b.Arguments))
		}
		return ch.QueueUnbind(b.Destination, b.Key, b.Source, tableOut(b.Arguments))
	})
}
