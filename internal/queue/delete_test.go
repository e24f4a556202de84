package queue_test

import (
	"bytes"
	"fmt"
	"strconv"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/settmq/settmq/exchange"
	"github.com/settmq/settmq/internal/blocklog"
	"github.com/settmq/settmq/internal/commit"
	"github.com/settmq/settmq/internal/field"
	"github.com/settmq/settmq/internal/queue"
	"github.com/settmq/settmq/internal/vhost"
	"github.com/settmq/settmq/persistence"
)

func TestDeadLettersThatWaitForRoomOutliveAPurgeAndTheirQueuesLastUser(t *testing.T) {
	const margin, messages = 16 << 20, 5
	for _, ending := range []string{"purge", "auto-delete", "exclusive"} {
		t.Run(ending, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var room atomic.Int64
				room.Store(1 << 30)
				c := newCore(t, persistence.NewMemory(), blocklog.DefaultTuning())
				c.committer.SetLimits(commit.Limits{DiskMargin: margin, DiskRoom: room.Load})
				c.declare("dead", nil)
				_, err := c.session.DeclareQueue(vhost.QueueDeclaration{
					Name: "q", Durable: true, AutoDelete: ending == "auto-delete", Exclusive: ending == "exclusive",
					Arguments: field.Table{setting("x-dead-letter-exchange", ""), setting("x-dead-letter-routing-key", "dead")},
				})
				c.must(err)
				consumer := c.consume("q", queue.Subscription{Tag: "c"}, c.outbox.NewLimiter())
				c.session.Publish(c.runOf(messages, 10, true))
				c.must(c.committer.Flush())

				room.Store(-margin)
				c.session.Op().SettleInSteps(c.receipts(nil), queue.Reject)
				c.session.Cancel(consumer)
				switch ending {
				case "purge":
					_, err = c.session.Purge("q")
					c.must(err)
				case "exclusive":
					c.session.Close()
				}
				if n := c.statsOf("dead").Ready; n != 0 {
					t.Fatalf("%d dead letters were written to a full disk", n)
				}

				room.Store(1 << 30)
				time.Sleep(time.Second)
				c.clock.Advance(time.Second)
				if n := c.statsOf("dead").Ready; n != messages {
					t.Errorf("%d of %d dead letters have arrived", n, messages)
				}
				if stays := c.session.VHost().Queue("q") != nil; stays != (ending == "purge") {
					t.Errorf("the queue is still there: %v", stays)
				}
			})
		})
	}
}

// crashes is a store that keeps what a crash after each commit would leave.
type crashes struct {
	*persistence.Memory
	recording atomic.Bool
	states    []*persistence.Memory
	mostKeys  int // of bindings, in one commit
}

func (s *crashes) Apply(c *persistence.Commit) error {
	err := s.Memory.Apply(c)
	if s.recording.Load() {
		keys := 0
		for _, w := range c.Writes {
			if bytes.HasPrefix(w.Key, commit.KindBinding.Key()) {
				keys++
			}
		}
		s.states, s.mostKeys = append(s.states, s.Clone()), max(s.mostKeys, keys)
	}
	return err
}

func TestADeleteWithManyBindingsGoesInStepsAndIsWholeAfterACrash(t *testing.T) {
	const bindings = 3 * exchange.StepBindings
	declare := func(c *core) {
		_, err := c.session.DeclareExchange(exchange.Definition{Name: "x", Type: "topic", Durable: true})
		c.must(err)
		_, err = c.session.DeclareQueue(vhost.QueueDeclaration{Name: "q", Durable: true, AutoDelete: true})
		c.must(err)
	}
	abandon := func(c *core) {
		c.session.Cancel(c.consume("q", queue.Subscription{Tag: "c"}, c.outbox.NewLimiter()))
	}
	for name, remove := range map[string]func(*core){
		"exchange": func(c *core) { c.must(c.session.DeleteExchange("x", false)) },
		"queue": func(c *core) {
			_, err := c.session.DeleteQueue("q", queue.Condition{})
			c.must(err)
		},
		"auto-delete": func(c *core) {
			abandon(c)
			if n := len(c.session.VHost().Bindings()); n != 0 {
				c.tb.Errorf("%d bindings of a deleted queue are listed", n)
			}
			for vhost.SizeOf(c.session.VHost()).Bindings > 0 {
				c.must(c.committer.Flush())
				c.clock.Advance(time.Millisecond)
			}
		},
		"declared again": func(c *core) {
			abandon(c)
			declare(c)
		},
	} {
		t.Run(name, func(t *testing.T) {
			store := &crashes{Memory: persistence.NewMemory()}
			c := newCore(t, store, blocklog.DefaultTuning())
			declare(c)
			for i := range bindings {
				c.must(c.session.Bind(vhost.BindingDefinition{Source: "x", Destination: "q", Key: strconv.Itoa(i)}))
			}
			c.must(c.committer.Flush())
			store.recording.Store(true)
			remove(c)
			c.must(c.committer.Close())

			// The timer may take a step in the commit of the client's own.
			if store.mostKeys > 2*exchange.StepBindings {
				t.Errorf("one commit removed %d bindings", store.mostKeys)
			}
			for i, state := range store.states {
				after := newCore(t, state, blocklog.DefaultTuning())
				if n := vhost.SizeOf(after.session.VHost()).Bindings; n != 0 || after.registry.Damaged() != 0 {
					t.Errorf("a crash after commit %d leaves %d bindings and %d damaged records", i, n, after.registry.Damaged())
				}
			}
		})
	}
}

func (c *core) addConsumers(n int) []*queue.Consumer {
	consumers, limiter := make([]*queue.Consumer, n), c.outbox.NewLimiter()
	for i := range consumers {
		consumers[i] = c.consume("q", queue.Subscription{Tag: strconv.Itoa(i)}, limiter)
	}
	return consumers
}

func TestTheLastOfAHundredThousandConsumersGetsTheMessage(t *testing.T) {
	c := newCore(t, persistence.NewMemory(), blocklog.DefaultTuning())
	c.declare("q", nil)
	consumers := c.addConsumers(100_000)
	last := consumers[len(consumers)-1]
	for _, consumer := range consumers[:len(consumers)-1] {
		c.session.Cancel(consumer)
	}
	c.session.Publish(c.runOf(1, 10, false))
	if got := c.receipts(nil); len(got) != 1 || got[0].Consumer != last || c.statsOf("q").Consumers != 1 {
		t.Errorf("got %d deliveries, and %d consumers are left", len(got), c.statsOf("q").Consumers)
	}
}

func BenchmarkCloseConsumers(b *testing.B) {
	for _, n := range []int{10_000, 100_000} {
		b.Run(fmt.Sprint(n), func(b *testing.B) {
			c := newCore(b, persistence.NewMemory(), blocklog.DefaultTuning())
			c.declare("q", nil)
			for b.Loop() {
				b.StopTimer()
				consumers := c.addConsumers(n)
				b.StartTimer()
				for _, consumer := range consumers {
					c.session.Cancel(consumer)
				}
			}
		})
	}
}
