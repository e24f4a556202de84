package migrate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

// transfer carries one queue's messages across, a window at a time.
type transfer struct {
	from     *source
	to       *target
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
	if err := t.from.start(t.to.limited); err != nil {
		return err
	}
	settle := func() error { return t.settle(tell) }
	for {
		d, err := t.from.next(ctx, settle)
		if d == nil {
			return errors.Join(err, settle())
		}
		confirm, err := t.to.publish(d.Exchange, d.RoutingKey, t.from.publishing(d))
		if err != nil {
			return cmp.Or(settle(), err)
		}
		if t.inFlight = append(t.inFlight, flight{d.DeliveryTag, confirm}); len(t.inFlight) == t.from.window {
			if err := settle(); err != nil {
				return err
			}
		}
	}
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
	for _, f := range flights {
		if !f.confirm.Acked() {
			if err == nil {
				err = t.to.closed.explain(errors.New("the target refused a message"))
			}
			continue
		}
		if ackErr := t.from.ch.Ack(f.tag, false); ackErr != nil {
			return fmt.Errorf("up to %d messages are now on both brokers: %w", len(flights), t.from.closed.explain(ackErr))
		}
		t.moved++
	}
	tell("")
	return err
}
