package migrate

import (
	"errors"
	"maps"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/settmq/settmq/internal/vhost"
)

var errFull = errors.New("the queue is at its length limit here")

// target publishes into one queue.
type target struct {
	queue   queue
	ch      *amqp.Channel
	closed  *closure
	returns chan amqp.Return

	// What the queue can still take. Past that it may drop its oldest message and
	// yet confirm the new one.
	room, roomBytes int64
}

func openTarget(e *endpoint, q queue) (*target, error) {
	ch, err := e.channel(q.VHost)
	if err != nil {
		return nil, err
	}
	t := &target{
		queue: q, ch: ch, closed: watchClose(ch), returns: ch.NotifyReturn(make(chan amqp.Return, maxWindow)),
		room: q.limit("max-length") - int64(q.Ready), roomBytes: q.limit("max-length-bytes") - q.ReadyBytes,
	}
	if err := ch.Confirm(false); err != nil {
		t.close()
		return nil, err
	}
	return t, nil
}

// mayOverflow reports whether the source's messages may not all fit. Its count of
// their bytes is late, but it has kept to the same limit.
func (t *target) mayOverflow(messages int, bytes int64) bool {
	sharesBytes := t.queue.ReadyBytes > 0 && t.queue.limit("max-length-bytes") != unlimited
	return int64(messages) > t.room || bytes > t.roomBytes || sharesBytes
}

func (t *target) publish(d *amqp.Delivery, origin amqp.Table) (*amqp.DeferredConfirmation, error) {
	t.room, t.roomBytes = t.room-1, t.roomBytes-int64(len(d.Body))
	if t.room < 0 || t.roomBytes < 0 {
		return nil, errFull
	}
	headers := make(amqp.Table, len(d.Headers)+1)
	maps.Copy(headers, d.Headers)
	headers[vhost.MoveHeader] = origin
	const mandatory, immediate = true, false
	confirm, err := t.ch.PublishWithDeferredConfirm(vhost.MoveExchange, t.queue.Name, mandatory, immediate, amqp.Publishing{
		Headers: headers, ContentType: d.ContentType, ContentEncoding: d.ContentEncoding, DeliveryMode: d.DeliveryMode,
		Priority: d.Priority, CorrelationId: d.CorrelationId, ReplyTo: d.ReplyTo, Expiration: d.Expiration, MessageId: d.MessageId,
		Timestamp: d.Timestamp, Type: d.Type, UserId: d.UserId, AppId: d.AppId, Body: d.Body,
	})
	if err != nil {
		return nil, t.closed.explain(err)
	}
	return confirm, nil
}

func (t *target) close() { _ = t.ch.Close() }
