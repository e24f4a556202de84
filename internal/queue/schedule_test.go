package queue_test

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"testing"
	"time"

	"github.com/settmq/settmq/exchange"
	"github.com/settmq/settmq/internal/blocklog"
	"github.com/settmq/settmq/internal/clock"
	"github.com/settmq/settmq/internal/field"
	"github.com/settmq/settmq/internal/message"
	"github.com/settmq/settmq/internal/queue"
	"github.com/settmq/settmq/internal/vhost"
	"github.com/settmq/settmq/persistence"
)

// sendWithHeader publishes a transient message with one header.
func (c *core) sendWithHeader(to message.Envelope, body, name string, v field.Value) {
	var p message.Properties
	p.Headers.Set(field.Table{{Name: name, Value: v}})
	m, err := message.New(to, p.Append(nil), []byte(body))
	c.must(err)
	c.session.Publish([]vhost.Publication{{Message: m}})
}

// The wheel gives out exactly what is due, in order of time, also when the broker
// has been down for many of its turns and is published to before it catches up.
func TestDelayedMessagesLeaveWhenDueAcrossDowntime(t *testing.T) {
	for seed := range uint64(10) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 0))
			span := func() time.Duration { return time.Duration(1+random.Int64N(1<<(8+random.IntN(16)))) * time.Millisecond }
			c := newCore(t, persistence.NewMemory(), blocklog.Tuning{Budget: 64 << 10, DurableWindow: 1 << 10, SpillWindow: 1 << 10, BlockMessages: 8})
			c.declare("q", nil)
			_, err := c.session.DeclareExchange(exchange.Definition{
				Name: "x", Type: "x-delayed-message", Durable: true, Arguments: field.Table{{Name: "x-delayed-type", Value: field.String("fanout")}},
			})
			c.must(err)
			c.must(c.session.Bind(vhost.BindingDefinition{Source: "x", Destination: "q"}))

			waiting := map[string]clock.Time{}
			for round := range 30 {
				for i := range 150 {
					id, delay := fmt.Sprint(round, "-", i), span()
					waiting[id] = c.clock.Now().Add(delay)
					c.sendWithHeader(message.Envelope{Exchange: "x"}, id, "x-delay", field.Int(delay.Milliseconds()))
				}
				if random.IntN(2) == 0 {
					c.must(c.committer.Close())
					c.open(c.clock.Now().Add(span()))
					continue
				}
				c.clock.Advance(span())
				var last clock.Time
				for {
					d, _, err := c.session.Get("q", true)
					c.must(err)
					if d.Message.IsZero() {
						break
					}
					id := string(d.Message.Body())
					due, ok := waiting[id]
					if !ok || due < last || due > c.clock.Now() {
						t.Fatalf("got %s, due at %d, after one due at %d; it is now %d", id, due, last, c.clock.Now())
					}
					delete(waiting, id)
					last = due
				}
				for id, due := range waiting {
					if due <= c.clock.Now() {
						t.Fatalf("%s is %v late", id, c.clock.Now().Sub(due))
					}
				}
			}
		})
	}
}

var retryAfterAMinute = field.Table{
	{Name: "x-delayed-retry-type", Value: field.String("all")}, {Name: "x-delayed-retry-min", Value: field.Int(60_000)},
}

// rejectAll requeues all that the queue yields, and returns their delivery counts.
func (c *core) rejectAll(name string) (counts map[uint32]int) {
	counts = map[uint32]int{}
	for {
		d, _, err := c.session.Get(name, false)
		c.must(err)
		if d.Message.IsZero() {
			return counts
		}
		counts[d.Returns]++
		c.session.Op().SettleInSteps([]queue.Receipt{d.Receipt}, queue.Requeue)
	}
}

func TestSpilledRetriesKeepTheirCounts(t *testing.T) {
	c := newCore(t, persistence.NewMemory(), blocklog.Tuning{Budget: 8 << 10, DurableWindow: 1 << 10, SpillWindow: 1 << 10, BlockMessages: 8})
	c.declare("q", retryAfterAMinute)
	const n = 200
	for range n {
		c.sendWithHeader(message.Envelope{RoutingKey: "q"}, "body", "h", field.Int(0))
	}
	for try := range uint32(3) {
		if counts := c.rejectAll("q"); counts[try] != n {
			t.Fatalf("try %d has the delivery counts %v", try, counts)
		}
		c.must(c.committer.Flush())
		c.must(c.committer.Flush()) // what a commit has stored is forgotten after it
		c.clock.Advance(time.Hour)
	}
}

func TestRetryingKeysUseUpTheLookAhead(t *testing.T) {
	const lookAhead = 100_000
	c := newCore(t, persistence.NewMemory(), blocklog.DefaultTuning())
	c.declare("q", retryAfterAMinute.With("x-message-group-header", field.String("key")))
	for i := range lookAhead + 10 {
		c.sendWithHeader(message.Envelope{RoutingKey: "q"}, "", "key", field.String(strconv.Itoa(i)))
	}
	if counts := c.rejectAll("q"); counts[0] != lookAhead {
		t.Fatalf("%d keys wait for a retry, want %d", counts[0], lookAhead)
	}
}
