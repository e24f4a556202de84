package queue_test

import (
	"testing"
	"time"

	"github.com/settmq/settmq/exchange"
	"github.com/settmq/settmq/internal/blocklog"
	"github.com/settmq/settmq/internal/field"
	"github.com/settmq/settmq/internal/message"
	"github.com/settmq/settmq/internal/vhost"
	"github.com/settmq/settmq/persistence"
)

// What fell due during a stop passes through every fine slot of the wheel, also
// one that a message published since would take.
func TestOverdueMessagesDoNotWaitBehindANewOne(t *testing.T) {
	c := newCore(t, persistence.NewMemory(), blocklog.DefaultTuning())
	_, err := c.session.DeclareExchange(exchange.Definition{
		Name: "later", Type: "x-delayed-message", Durable: true, Arguments: field.Table{{Name: "x-delayed-type", Value: field.String("fanout")}},
	})
	c.must(err)
	c.declare("due", nil)
	c.must(c.session.Bind(vhost.BindingDefinition{Source: "later", Destination: "due"}))
	publish := func(seconds int64) {
		p := message.Properties{Headers: message.Some(field.Table{{Name: "x-delay", Value: field.Int(1000 * seconds)}})}
		m, err := message.New(message.Envelope{Exchange: "later"}, p.Append(nil), nil)
		c.must(err)
		c.session.Publish([]vhost.Publication{{Message: m}})
	}
	const overdue = 100
	for i := range int64(overdue) {
		publish(600 + i)
	}
	c.must(c.committer.Close())
	c.open(c.clock.Now().Add(time.Hour))

	publish(20)
	c.clock.Advance(0)
	if routed := c.session.VHost().Queue("due").Stats().Ready; routed != overdue {
		t.Errorf("%d messages are routed at the start, want %d", routed, overdue)
	}
}
