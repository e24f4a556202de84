package migrate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

// transfer carries one queue's messages across, a window at a time.
type transfer struct {
	from     *source
	to       *target
	origins  origins
	earlier  *earlierCopy // nil unless a stream is read from its start
	inFlight []flight
	moved    int
}

// flight is a message that is published here and not yet acknowledged there.
type flight struct {
	tag     uint64
	confirm *amqp.DeferredConfirmation
}

func (t *transfer) run(ctx context.Context, tell func(state string)) error {
	if t.to.room <= 0 {
		return errFull
	}
	if err := t.from.start(t.to); err != nil {
		return err
	}
	settle := func() error { return t.settle(tell) }
	for {
		d, err := t.from.next(ctx, settle)
		if d == nil || err != nil {
			if err == nil && t.to.room == 0 && t.from.taken < t.from.count {
				err = errFull
			}
			return errors.Join(err, settle())
		}
		if err := t.send(d); err != nil {
			return cmp.Or(settle(), err)
		}
		if len(t.inFlight) == t.from.window {
			if err := settle(); err != nil {
				return err
			}
		}
	}
}

func (t *transfer) send(d *amqp.Delivery) error {
	switch copied, err := t.earlier.has(d); {
	case err != nil:
		return err
	case copied:
		return t.from.ack(d.DeliveryTag, 1)
	}
	origin, err := t.origins.of(d, time.Now())
	if err != nil {
		return err
	}
	confirm, err := t.to.publish(d, origin)
	if err != nil {
		return err
	}
	t.inFlight = append(t.inFlight, flight{d.DeliveryTag, confirm})
	return nil
}

// settle waits for every message in flight, and acknowledges exactly those that
// the target has taken.
func (t *transfer) settle(tell func(state string)) (err error) {
	flights := t.inFlight
	t.inFlight = t.inFlight[:0]
	for _, f := range flights {
		for waiting := true; waiting; {
			select {
			case <-f.confirm.Done():
				waiting = false
			case <-time.After(5 * time.Second):
				tell(", waiting for the target to confirm; it may be under an alarm")
			}
		}
	}
	// A return precedes its confirm, and does not say which message it is.
	if len(t.to.returns) > 0 {
		return errors.New("the queue was deleted here meanwhile")
	}
	// One acknowledgement does for all, unless it would cover a refused message.
	step := len(flights)
	if slices.ContainsFunc(flights, func(f flight) bool { return !f.confirm.Acked() }) {
		step, err = 1, t.to.closed.explain(errors.New("the target refused a message"))
	}
	for i := step - 1; i >= 0 && i < len(flights); i += step {
		if !flights[i].confirm.Acked() {
			continue
		}
		if ackErr := t.from.ack(flights[i].tag, step); ackErr != nil {
			return fmt.Errorf("up to %d messages are now on both brokers: %w", len(flights), t.from.closed.explain(ackErr))
		}
		t.moved += step
	}
	tell("")
	return err
}
