package migrate

import (
	"context"
	"errors"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

const (
	maxWindow      = 500
	maxWindowBytes = 64 << 20
	consumerTag    = "settmq-migrate"
)

// source reads the messages that were in a queue when it was opened.
type source struct {
	queue  queue
	ch     *amqp.Channel
	closed *closure
	count  int  // ready at the start
	shared bool // it has other consumers
	window int  // how many may be unacknowledged

	taken      int
	deliveries <-chan amqp.Delivery // nil if messages are fetched one by one
	stopped    bool
}

func openSource(e *endpoint, q queue) (*source, error) {
	ch, err := e.channel(q.VHost)
	if err != nil {
		return nil, err
	}
	s := &source{queue: q, ch: ch, closed: watchClose(ch), window: maxWindow}
	state, err := s.inspect()
	if err != nil {
		s.close()
		return nil, err
	}
	s.count, s.shared = state.Messages, state.Consumers > 0
	if q.ReadyBytes > 0 {
		s.window = int(min(max(1, maxWindowBytes*int64(q.Ready)/q.ReadyBytes), maxWindow))
	}
	return s, nil
}

func (s *source) inspect() (amqp.Queue, error) {
	return s.ch.QueueDeclarePassive(s.queue.Name, false, false, false, false, nil)
}

// start consumes, which is faster than fetching, where that is safe. An
// auto-delete queue would go with its consumer, another consumer may be the only
// active one, and what a limited target cannot take should not be prefetched,
// since a requeue counts towards a delivery limit.
func (s *source) start(targetLimited bool) (err error) {
	var arguments amqp.Table
	if s.queue.Type == "stream" {
		arguments = amqp.Table{"x-stream-offset": "first"}
	} else if s.queue.AutoDelete || s.shared || targetLimited {
		return nil
	}
	if err := s.ch.Qos(s.window, 0, false); err != nil {
		return err
	}
	s.deliveries, err = s.ch.Consume(s.queue.Name, consumerTag, false, false, false, false, arguments)
	return err
}

// next returns the next message, or nil after the last. It calls idle whenever
// it has waited a moment.
func (s *source) next(ctx context.Context, idle func() error) (*amqp.Delivery, error) {
	const moment = 100 * time.Millisecond
	if s.deliveries == nil {
		return s.fetch(ctx)
	}
	for waited := time.Duration(0); ; waited += moment {
		if err := s.stopIfDone(ctx, waited); err != nil {
			return nil, err
		}
		select {
		case d, open := <-s.deliveries:
			if open {
				s.taken++
				return &d, nil
			}
			if s.stopped {
				return nil, nil
			}
			return nil, s.closed.explain(errors.New("the source stopped delivering"))
		case <-time.After(moment):
			if err := idle(); err != nil {
				return nil, err
			}
		}
	}
}

func (s *source) fetch(ctx context.Context) (*amqp.Delivery, error) {
	if s.taken == s.count || ctx.Err() != nil {
		return nil, nil
	}
	d, found, err := s.ch.Get(s.queue.Name, false)
	if !found {
		return nil, err
	}
	s.taken++
	return &d, nil
}

// stopIfDone cancels the consumer once there is no more to ask for. What was
// sent before that still arrives.
func (s *source) stopIfDone(ctx context.Context, waited time.Duration) error {
	switch {
	case s.stopped:
		return nil
	case ctx.Err() != nil:
		s.stopped = true
	case s.queue.Type == "stream": // AMQP does not say where a stream ends
		s.stopped = waited >= 2*time.Second && s.taken >= s.count || waited >= 30*time.Second
	case s.taken >= s.count:
		s.stopped = true
	case waited > 0: // the rest may have expired, or gone to somebody else
		state, err := s.inspect()
		if err != nil {
			return err
		}
		s.stopped = state.Messages == 0
	}
	if !s.stopped {
		return nil
	}
	return s.ch.Cancel(consumerTag, false)
}

// close returns whatever is unacknowledged to the queue.
func (s *source) close() { _ = s.ch.Close() }

// publishing returns a delivery as it was published, less what only describes
// this delivery.
func (s *source) publishing(d *amqp.Delivery) amqp.Publishing {
	switch s.queue.Type {
	case "quorum":
		delete(d.Headers, "x-delivery-count")
	case "stream":
		delete(d.Headers, "x-stream-offset")
	}
	return amqp.Publishing{
		Headers: d.Headers, ContentType: d.ContentType, ContentEncoding: d.ContentEncoding, DeliveryMode: d.DeliveryMode,
		Priority: d.Priority, CorrelationId: d.CorrelationId, ReplyTo: d.ReplyTo, Expiration: d.Expiration, MessageId: d.MessageId,
		Timestamp: d.Timestamp, Type: d.Type, UserId: d.UserId, AppId: d.AppId, Body: d.Body,
	}
}
