package queue_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/settmq/settmq/internal/blocklog"
	"github.com/settmq/settmq/internal/field"
	"github.com/settmq/settmq/internal/message"
	"github.com/settmq/settmq/internal/queue"
	"github.com/settmq/settmq/internal/vhost"
	"github.com/settmq/settmq/persistence"
)

func holdingCore(t *testing.T) *core {
	c := newCore(t, persistence.NewMemory(), blocklog.DefaultTuning())
	c.declare("dead", nil)
	c.declare("q", field.Table{}.
		With("x-message-group-header", field.String("n")).With("x-message-group-hold", field.Bool(true)).
		With("x-dead-letter-exchange", field.String("")).With("x-dead-letter-routing-key", field.String("dead")))
	return c
}

// failAll is a consumer that fails on every message, and returns how many it got.
func (c *core) failAll(prefetch int) (n int) {
	consumer := c.consume("q", queue.Subscription{Prefetch: prefetch}, c.outbox.NewLimiter())
	defer c.session.Cancel(consumer)
	for {
		c.clock.Advance(0)
		var receipts []queue.Receipt
		c.receive(func(d *queue.Delivery) { receipts = append(receipts, d.Receipt) })
		if len(receipts) == 0 {
			return n
		}
		n += len(receipts)
		c.session.Op().SettleInSteps(receipts, queue.Reject)
	}
}

func TestAQueueThatHoldsTooManyKeysStops(t *testing.T) {
	const prefetch, all = 100, queue.MaxHeldKeys + 500
	c := holdingCore(t)
	c.publishNumbered(0, all, true)
	held := c.failAll(prefetch)
	if held < queue.MaxHeldKeys || held > queue.MaxHeldKeys+prefetch {
		t.Fatalf("%d messages were delivered", held)
	}
	c.restart(false)
	if stats := c.session.VHost().Queue("q").Stats(); stats.HeldKeys != held || stats.Ready != all-held || c.failAll(prefetch) != 0 {
		t.Fatalf("after a restart the queue has %+v, or delivers", stats)
	}
	n, err := c.session.LetGo("q", queue.HoldChoice{All: true})
	c.must(err)
	if rest := c.failAll(prefetch); n != held || rest != all-held {
		t.Errorf("%d of %d keys were let go, and %d more messages delivered", n, held, rest)
	}
}

func TestALongKeyIsListedInPartAndLetGoInFull(t *testing.T) {
	c, key := holdingCore(t), strings.Repeat("long", 1000)
	p := message.Properties{Headers: message.Some(field.Table{}.With("n", field.String(key)))}
	m, err := message.New(message.Envelope{RoutingKey: "q"}, p.Append(nil), nil)
	c.must(err)
	c.session.Publish([]vhost.Publication{{Message: m}, {Message: m}})
	first := c.failAll(0)
	keys, err := c.session.HeldKeys("q")
	c.must(err)
	_, err = c.session.LetGo("q", queue.HoldChoice{Key: key})
	c.must(err)
	if got, want := fmt.Sprint(first, keys[0].Key, c.failAll(0)), fmt.Sprint(1, key[:255], 1); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestAKeyIsListedAlthoughItsMessageHasLeftMemoryAndIsDropped(t *testing.T) {
	const keys = 200
	c := newCore(t, persistence.NewMemory(), smallBlocks)
	c.declare("q", field.Table{}.With("x-message-group-header", field.String("n")).With("x-message-group-hold", field.Bool(true)))
	name := func(i int) string { return fmt.Sprintf("%036d", i) }
	for i := range keys {
		p := message.Properties{
			MessageID: message.Some(name(i)), DeliveryMode: message.Some(message.Persistent),
			Headers: message.Some(field.Table{}.With("n", field.String(name(i)))),
		}
		m, err := message.New(message.Envelope{RoutingKey: "q"}, p.Append(nil), make([]byte, 4<<10))
		c.must(err)
		c.session.Publish([]vhost.Publication{{Message: m}})
	}
	var receipts []queue.Receipt
	for range keys {
		d, _, err := c.session.Get("q", false)
		c.must(err)
		c.must(c.committer.Flush())
		receipts = append(receipts, d.Receipt)
	}
	c.session.Op().SettleInSteps(receipts, queue.Reject)
	held, err := c.session.HeldKeys("q")
	c.must(err)
	if len(held) != keys {
		t.Fatalf("%d keys are held, want %d", len(held), keys)
	}
	for i, k := range held {
		if k.Key != name(i) || k.MessageID != name(i) {
			t.Fatalf("key %d is listed as %q, with the message %q", i, k.Key, k.MessageID)
		}
	}
}
