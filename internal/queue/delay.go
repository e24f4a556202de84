package queue

import (
	"time"

	"github.com/settmq/settmq/internal/argument"
	"github.com/settmq/settmq/internal/blocklog"
	"github.com/settmq/settmq/internal/field"
	"github.com/settmq/settmq/internal/message"
)

// MaxDelay is the longest x-delay, in milliseconds.
const MaxDelay = argument.MaxDelay

// NewDelay returns the place where a delayed exchange keeps its messages. It is
// a queue that no client can name and that has only a schedule, so routing,
// confirms and transactions treat it like any other. It bears the exchange's
// name.
func NewDelay(op *Op, host Host, id uint64, vhost, exchange string, durable bool) *Queue {
	return New(op, host, id, Definition{
		VHost: vhost, Name: exchange, Durable: durable,
		Arguments: field.Table{{Name: argument.QueueType, Value: field.String(string(Delay))}},
	}, nil)
}

// delay schedules a message. As in RabbitMQ's plugin, transient messages are stored
// too: losing a day's reminders at a restart would surprise anybody.
func (q *Queue) delay(op *Op, it blocklog.Item) {
	due := op.Now.Add(time.Duration(min(it.Message.Delay(), MaxDelay)) * time.Millisecond)
	q.scheduled().add(it, op.Now, due, 0, 0, q.Stored())
	q.counters.Published++
	op.stored = op.stored || q.Stored()
}

// fallenDue returns m as it goes on through its exchange's bindings.
func fallenDue(m message.Message) message.Message {
	return m.WithHeader(message.DelayHeader, field.Int(-m.Delay()))
}
