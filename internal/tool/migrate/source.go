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
	// silencePatience is how long a broker may take over what it owes.
	silencePatience = 30 * time.Second
)

// source reads the messages that were in a queue when it was opened.
type source struct {
	queue     queue
	ch        *amqp.Channel
	closed    *closure
	count     int // ready at the start; in a stream, at most that many
	consumers int // of others, at the start
	window    int // how many may be unacknowledged

	wanted, taken, acked int
	deliveries           <-chan amqp.Delivery // nil if messages are fetched one by one
	stopped              bool

	nextOffset, endOffset int64 // of a stream
}

// openSource takes the offset from which to read if q is a stream.
func openSource(e *endpoint, q queue, offset int64) (*source, error) {
	ch, err := e.channel(q.VHost)
	if err != nil {
		return nil, err
	}
	s := &source{queue: q, ch: ch, closed: watchClose(ch), window: maxWindow, nextOffset: offset}
	state, err := s.inspect()
	s.count, s.consumers = state.Messages, state.Consumers
	if err == nil && q.Type == stream {
		err = s.findEnd()
	}
	if err != nil {
		s.close()
		return nil, orGone(err)
	}
	return s, nil
}

func (s *source) inspect() (amqp.Queue, error) {
	return s.ch.QueueDeclarePassive(s.queue.Name, false, false, false, false, nil)
}

// fitWindow narrows the window if the queue's messages are large.
func (s *source) fitWindow(detail queue) {
	if detail.ReadyBytes > 0 {
		s.queue.ReadyBytes = detail.ReadyBytes
		s.window = int(min(max(1, maxWindowBytes*int64(detail.Ready)/detail.ReadyBytes), maxWindow))
	}
}

// start consumes, which is faster than fetching, where that is safe. An
// auto-delete queue would go with its consumer, another consumer may be the only
// active one, and what the target may have no room for should not be prefetched,
// since a requeue counts towards a delivery limit.
func (s *source) start(to *target) (err error) {
	s.wanted = int(min(int64(s.count), to.room))
	tight := to.mayOverflow(s.count, s.queue.ReadyBytes)
	var arguments amqp.Table
	switch {
	case s.queue.Type == stream:
		arguments = amqp.Table{offsetName: s.nextOffset}
	case s.queue.consumeOnly() && s.consumers > 0:
		return errors.New("only its single active consumer gets messages; stop that")
	case s.queue.consumeOnly() && tight:
		s.window = 1
	case s.queue.AutoDelete || s.consumers > 0 || tight:
		return nil
	}
	s.deliveries, err = consume(s.ch, s.queue.Name, s.window, arguments)
	return err
}

func consume(ch *amqp.Channel, queue string, prefetch int, arguments amqp.Table) (<-chan amqp.Delivery, error) {
	if err := ch.Qos(prefetch, 0, false); err != nil {
		return nil, err
	}
	return ch.Consume(queue, consumerTag, false, false, false, false, arguments)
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
				s.take(&d)
				// Before this one's ack makes room for another.
				return &d, s.stopIfDone(ctx, 0)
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
	if s.taken == s.wanted || ctx.Err() != nil {
		return nil, nil
	}
	d, found, err := s.ch.Get(s.queue.Name, false)
	if !found {
		return nil, err
	}
	s.take(&d)
	return &d, nil
}

// take counts a delivery, and removes the headers that describe only that.
func (s *source) take(d *amqp.Delivery) {
	s.taken++
	switch s.queue.Type {
	case quorum:
		delete(d.Headers, "x-delivery-count")
		delete(d.Headers, "x-acquired-count")
	case stream:
		s.nextOffset = offsetOf(d) + 1
		delete(d.Headers, offsetName)
	}
}

// stopIfDone cancels the consumer once there is no more to ask for. What was
// sent before that still arrives.
func (s *source) stopIfDone(ctx context.Context, waited time.Duration) error {
	done := false
	switch {
	case s.stopped:
	case waited >= silencePatience:
		return errors.New("the source has messages, but has stopped delivering them")
	case ctx.Err() != nil:
		done = true
	case s.queue.Type == stream:
		done = s.nextOffset >= s.endOffset
	case s.taken >= s.wanted:
		done = true
	case waited > 0: // the rest may have expired, or gone to somebody else
		state, err := s.inspect()
		if err != nil {
			return err
		}
		done = state.Messages == 0
	}
	if !done {
		return nil
	}
	s.stopped = true
	return s.ch.Cancel(consumerTag, false)
}

// ack acknowledges a delivery, or that many up to it.
func (s *source) ack(tag uint64, n int) error {
	s.acked += n
	return s.ch.Ack(tag, n > 1)
}

// finish gives back what was not moved, and returns once the queue has every
// acknowledgement. A channel holds those back while a quorum queue is busy, and
// drops them if it is closed meanwhile. Such a queue counts a consumer, even a
// cancelled one, for as long as it has a message, and that is how to tell.
func (s *source) finish() error {
	if s.queue.Type == stream {
		return nil
	}
	if s.deliveries != nil {
		if err := s.ch.Cancel(consumerTag, false); err != nil {
			return s.closed.explain(err)
		}
		for range s.deliveries {
			s.taken++
		}
	}
	if s.taken > s.acked {
		const all, requeue = true, true
		if err := s.ch.Nack(0, all, requeue); err != nil {
			return s.closed.explain(err)
		}
	}
	// Others' coming and going hides ours, and then there is only time to go by.
	const patience, shared = 10 * time.Second, time.Second
	for start := time.Now(); time.Since(start) < patience; time.Sleep(5 * time.Millisecond) {
		state, err := s.inspect()
		if err != nil || s.queue.Type != quorum || state.Consumers == 0 || state.Consumers <= s.consumers && time.Since(start) > shared {
			return err
		}
	}
	return errors.New("cannot tell that the source has the last acknowledgements, so those messages may be on both brokers")
}

func (s *source) close() { _ = s.ch.Close() }
