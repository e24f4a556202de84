package queue_test

import (
	"context"
	"encoding/binary"
	"slices"
	"sync"
	"testing"

	"github.com/settmq/settmq/internal/backlog"
	"github.com/settmq/settmq/internal/blocklog"
	"github.com/settmq/settmq/internal/field"
	"github.com/settmq/settmq/internal/message"
	"github.com/settmq/settmq/internal/queue"
	"github.com/settmq/settmq/internal/vhost"
	"github.com/settmq/settmq/persistence"
)

// bury puts a message in the queue "dead" as if it had died in another.
func (c *core) bury(id int, diedIn string, persistent bool) {
	p := message.Properties{Headers: message.Some(field.Table{
		{Name: "x-death", Value: field.Array(field.Nested(field.Table{{Name: "queue", Value: field.String(diedIn)}}))},
		{Name: "key", Value: field.String("k")},
	})}
	if persistent {
		p.DeliveryMode.Set(message.Persistent)
	}
	m, err := message.New(message.Envelope{RoutingKey: "dead", DeadLettered: true}, p.Append(nil), binary.BigEndian.AppendUint32(nil, uint32(id)))
	c.must(err)
	c.session.Publish([]vhost.Publication{{Message: m}})
}

func (c *core) buriedIDs(name string) (ids []int) {
	for {
		d, _, err := c.session.Get(name, true)
		c.must(err)
		if d.Message.IsZero() {
			return ids
		}
		ids = append(ids, int(binary.BigEndian.Uint32(d.Message.Body())))
	}
}

func TestAReplayOfALongQueueKeepsOrderAndPagesNothingIn(t *testing.T) {
	tuning := blocklog.Tuning{Budget: 1 << 20, BlockMessages: 256}
	c := newCore(t, persistence.NewMemory(), tuning)
	for _, name := range []string{"dead", "home", "other"} {
		c.declare(name, nil)
	}
	var moved, left []int
	for id := range 6000 {
		if id%5 == 0 && id/100%2 == 0 {
			c.bury(id, "other", id%3 > 0)
			left = append(left, id)
		} else {
			c.bury(id, "home", id%3 > 0)
			moved = append(moved, id)
		}
	}
	v := c.session.VHost()
	replay, steps := backlog.NewReplay(v.Queue("dead"), backlog.Selection{Queue: "home"}), 0
	for done := false; !done; steps++ {
		c.must(c.committer.Flush())
		c.must(c.committer.Flush()) // the first one's blocks are paged out by now
		if resident := c.registry.Env.Blocks.Resident(); resident > 128<<10 {
			t.Errorf("after %d steps %d bytes are resident", steps, resident)
		}
		var err error
		done, err = replay.Step(c.session.Op(), backlog.Targets{Find: v.Queue, Lock: new(sync.Mutex)})
		c.must(err)
	}
	if steps < 3 || !slices.Equal(c.buriedIDs("home"), moved) || !slices.Equal(c.buriedIDs("dead"), left) {
		t.Errorf("%d steps moved %d messages, want several to move %d in order and leave the rest", steps, replay.Count, len(moved))
	}
}

func TestAReplayReachesMessagesBehindTheirKeyAndPassesTheKeyOn(t *testing.T) {
	c := newCore(t, persistence.NewMemory(), blocklog.DefaultTuning())
	c.declare("dead", field.Table{{Name: "x-message-group-header", Value: field.String("key")}})
	c.declare("home", nil)
	for id, diedIn := range []string{"home", "other", "home", "other"} {
		c.bury(id, diedIn, true)
	}
	holder, _, err := c.session.Get("dead", false)
	c.must(err)
	if ids := c.buriedIDs("dead"); len(ids) > 0 {
		t.Fatalf("%v pass the key's holder", ids)
	}
	c.session.Op().SettleInSteps([]queue.Receipt{holder.Receipt}, queue.Requeue)

	_, err = c.session.Replay(context.Background(), "dead", backlog.Selection{Queue: "home"})
	c.must(err)
	stats := c.session.VHost().Queue("dead").Stats()
	home, dead := c.buriedIDs("home"), c.buriedIDs("dead")
	if !slices.Equal(home, []int{0, 2}) || !slices.Equal(dead, []int{1, 3}) || stats.Ready != 2 || stats.ReadyBytes != 8 {
		t.Errorf("moved %v and left %v, counted as %+v", home, dead, stats)
	}
}
