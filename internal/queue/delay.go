package queue

import (
	"time"

	"github.com/settmq/settmq/internal/field"
	"github.com/settmq/settmq/internal/message"
)

// MaxDelay is the longest x-delay, in milliseconds.
const MaxDelay = int64(longestDelay / time.Millisecond)

// NewDelay returns the place where a delayed exchange keeps its messages. It is
// a queue that no client can name and that has only a schedule, so routing,
// confirms and transactions treat it like any other. It bears the exchange's
// name.
func NewDelay(op *Op, host Host, id uint64, vhost, exchange string, durable bool) *Queue {
	return New(op, host, id, Definition{
		VHost: vhost, Name: exchange, Durable: durable,
		Arguments: field.Table{{Name: argType, Value: field.String(string(Delay))}},
	}, nil)
}

// delay schedules a run. As in RabbitMQ's plugin, transient messages are stored
// too: losing a day's reminders at a restart would surprise anybody.
func (q *Queue) delay(op *Op, run []message.Message) {
	for _, m := range run {
		due := op.Now.Add(time.Duration(min(m.Delay(), MaxDelay)) * time.Millisecond)
		q.scheduled().add(m, op.Now, due, 0, 0, q.Stored())
	}
	q.counters.Published += uint64(len(run))
	op.Stored = op.Stored || q.Stored()
}

// routeDelayed sends a message on through the exchange's bindings. Consumers see
// it once that is committed, or a crash could have it fall due a second time
// with no flag to say so.
func (q *Queue) routeDelayed(op *Op, m message.Message) {
	op.Hold = op.Hold || q.Stored()
	op.letters = append(op.letters, letter{from: q, message: m})
	q.counters.DeliveredNoAck++
}

func (l *letter) sendDelayed(op *Op) {
	m := l.message.WithHeader(message.DelayHeader, field.Int(-l.message.Delay()))
	op.routes = l.from.host.Route(l.from.Name, m, op.routes[:0])
	for _, target := range op.routes {
		target.Enqueue(op, []message.Message{m}, nil)
	}
	if len(op.routes) == 0 {
		l.from.mu.Lock()
		defer l.from.mu.Unlock()
		l.from.counters.Dropped++
	}
}
