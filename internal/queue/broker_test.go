package queue_test

import (
	"testing"

	"github.com/settmq/settmq/internal/blocklog"
	"github.com/settmq/settmq/internal/clock"
	"github.com/settmq/settmq/internal/commit"
	"github.com/settmq/settmq/internal/field"
	"github.com/settmq/settmq/internal/outbox"
	"github.com/settmq/settmq/internal/queue"
	"github.com/settmq/settmq/internal/vhost"
	"github.com/settmq/settmq/persistence"
)

// core is a broker with no socket and a frozen clock, and one connection to it.
type core struct {
	tb        testing.TB
	store     persistence.Store
	tuning    blocklog.Tuning
	clock     *clock.Clock
	committer *commit.Committer
	registry  *vhost.Registry
	session   *vhost.Access
	outbox    *outbox.Outbox
	spare     []queue.Delivery
}

func newCore(tb testing.TB, store persistence.Store, tuning blocklog.Tuning) *core {
	c := &core{tb: tb, store: store, tuning: tuning}
	c.open(1_700_000_000_000_000)
	tb.Cleanup(func() {
		c.must(c.committer.Close())
		c.must(store.Close())
	})
	return c
}

func (c *core) must(err error) {
	if err != nil {
		c.tb.Helper()
		c.tb.Fatal(err)
	}
}

func (c *core) open(now clock.Time) {
	var err error
	c.clock, c.committer, c.outbox = clock.Frozen(now), commit.New(c.store, nil), outbox.New(func() {})
	c.registry, err = vhost.Open(vhost.Config{
		Committer: c.committer, Clock: c.clock, Tuning: c.tuning, MaxMessageSize: 1 << 20,
		Seed: vhost.Seed{VHost: "/", User: "user", Password: "password"},
	})
	c.must(err)
	c.session, err = c.registry.Connect(c.registry.Users.Get("user"), "/", nil)
	c.must(err)
}

// restart builds the broker again from its store. Unless the stop is clean, the
// store is as a crash just after a commit leaves it.
func (c *core) restart(clean bool) {
	if clean {
		c.registry.Stop()
	}
	c.must(c.committer.Close())
	c.open(c.clock.Now())
}

func (c *core) declare(name string, arguments field.Table) {
	_, err := c.session.DeclareQueue(vhost.QueueDeclaration{Name: name, Durable: true, Arguments: arguments})
	c.must(err)
}

func (c *core) consume(name string, s queue.Subscription, limiter *queue.Limiter) *queue.Consumer {
	consumer, err := c.session.Subscribe(name, s, limiter)
	c.must(err)
	c.session.Start(consumer)
	return consumer
}

func (c *core) do(f func(*queue.Op)) {
	op := c.session.Op()
	op.Begin()
	defer op.End()
	f(op)
}

// receive empties the outbox as a connection's writer does.
func (c *core) receive(each func(*queue.Delivery)) {
	for {
		due, wait := c.outbox.Take(c.committer, c.spare)
		for i := range due {
			each(&due[i])
		}
		c.spare = due
		switch {
		case wait != 0:
			c.must(c.committer.Wait(wait))
		case c.outbox.Stalled():
			c.do(c.outbox.Refill)
		default:
			return
		}
	}
}
