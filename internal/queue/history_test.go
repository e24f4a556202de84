package queue_test

import (
	"fmt"
	"testing"

	"github.com/settmq/settmq/internal/blocklog"
	"github.com/settmq/settmq/internal/field"
	"github.com/settmq/settmq/internal/message"
	"github.com/settmq/settmq/internal/queue"
	"github.com/settmq/settmq/internal/vhost"
	"github.com/settmq/settmq/persistence"
)

func TestATransactionReservesForTheHistoriesOfItsDeadLetters(t *testing.T) {
	c := newCore(t, persistence.NewMemory(), blocklog.DefaultTuning())
	c.declare("q", field.Table{}.With("x-dead-letter-exchange", field.String("amq.fanout")))
	for i := range 10 {
		name := fmt.Sprint("dead", i)
		c.declare(name, field.Table{}.With("x-history-age", field.String("1h")).With("x-history-bodies", field.Bool(true)))
		c.must(c.session.Bind(vhost.BindingDefinition{Source: "amq.fanout", Destination: name}))
	}
	m, err := message.New(message.Envelope{RoutingKey: "q"}, nil, make([]byte, 100<<10))
	c.must(err)
	c.session.Publish([]vhost.Publication{{Message: m}})
	d, _, err := c.session.Get("q", false)
	c.must(err)

	reject := queue.Settlement{Receipts: []queue.Receipt{d.Receipt}, Outcome: queue.Reject}
	reserved := c.session.Op().MoveCost(reject)
	c.must(c.session.Commit(nil, []queue.Settlement{reject}))
	c.must(c.committer.Flush())
	if recorded := c.registry.Env.History.Stats().Bytes; recorded < 10*100<<10 || reserved < recorded {
		t.Errorf("%d bytes were reserved, and %d recorded", reserved, recorded)
	}
}
