package migrate

import (
	"encoding/json"
	"errors"
	"math"

	amqp "github.com/rabbitmq/amqp091-go"
)

const unlimited = math.MaxInt64

var errFull = errors.New("the queue is at its length limit here")

// target publishes into one queue.
//
// It does so through a fanout exchange of its own. The default exchange would
// replace each routing key with the queue's name, and send a copy to every queue
// that a CC header names.
type target struct {
	queue    string
	exchange string
	ch       *amqp.Channel
	closed   *closure
	returns  chan amqp.Return

	// What the queue can still take. Past that it may drop its oldest message and
	// yet confirm the new one.
	room, roomBytes int64
	limited         bool
}

func openTarget(e *endpoint, q queue) (*target, error) {
	ch, err := e.channel(q.VHost)
	if err != nil {
		return nil, err
	}
	t := &target{
		queue: q.Name, exchange: e.url.User.Username(), ch: ch,
		closed: watchClose(ch), returns: ch.NotifyReturn(make(chan amqp.Return, maxWindow)),
	}
	length, bytes := q.limit("max-length"), q.limit("max-length-bytes")
	t.room, t.roomBytes, t.limited = length-int64(q.Ready), bytes-q.ReadyBytes, min(length, bytes) < unlimited

	// One that is left from another queue would still be bound to it.
	if err = ch.ExchangeDelete(t.exchange, false, false); err == nil {
		err = ch.ExchangeDeclare(t.exchange, amqp.ExchangeFanout, false, false, false, false, nil)
	}
	if err == nil {
		err = ch.QueueBind(q.Name, "", t.exchange, false, nil)
	}
	if err == nil {
		err = ch.Confirm(false)
	}
	if err != nil {
		t.close(e)
		return nil, err
	}
	return t, nil
}

// limit returns the lower of a limit's argument and its policy. A stream's are
// its retention, which the source has applied already.
func (q queue) limit(name string) int64 {
	lowest := int64(unlimited)
	policy, _ := q.Policy.(map[string]any)
	for _, value := range []any{q.Arguments["x-"+name], policy[name]} {
		number, _ := value.(json.Number)
		if n, err := number.Int64(); err == nil && q.Type != "stream" {
			lowest = min(lowest, n)
		}
	}
	return lowest
}

func (t *target) publish(exchange, key string, m amqp.Publishing) (*amqp.DeferredConfirmation, error) {
	if t.room, t.roomBytes = t.room-1, t.roomBytes-int64(len(m.Body)); t.room < 0 || t.roomBytes < 0 {
		return nil, errFull
	}
	if _, copied := m.Headers["CC"]; exchange != "" || key != t.queue || copied {
		exchange = t.exchange
	}
	const mandatory, immediate = true, false
	confirm, err := t.ch.PublishWithDeferredConfirm(exchange, key, mandatory, immediate, m)
	if err != nil {
		return nil, t.closed.explain(err)
	}
	return confirm, nil
}

// close removes the exchange on a new channel, since an error may have closed
// the old one. Failing that, it goes at the target's next restart.
func (t *target) close(e *endpoint) {
	_ = t.ch.Close()
	if ch, err := e.channel(e.vhost); err == nil {
		_ = ch.ExchangeDelete(t.exchange, false, false)
		_ = ch.Close()
	}
}
