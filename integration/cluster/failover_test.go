//go:build unix

package cluster

import (
	"context"
	"flag"
	"fmt"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

var (
	backlog   = flag.Int("backlog", 10_000, "how many 1 KiB messages wait in TestBacklog")
	failovers = flag.Int("failovers", 1, "how many times TestBacklog kills the leader")
)

func backlogBody(i int) []byte { return fmt.Appendf(nil, "%01024d", i) }

func fill(t *testing.T, ch *amqp.Channel, queue string, count int) {
	fillWith(t, ch, queue, nil, count)
}

func fillWith(t *testing.T, ch *amqp.Channel, queue string, args amqp.Table, count int) {
	const window = 4000
	declare(t, ch, queue, args)
	var waiting []*amqp.DeferredConfirmation
	for i := range count {
		c, err := ch.PublishWithDeferredConfirm("", queue, false, false, persistent(backlogBody(i)))
		check(t, err)
		for waiting = append(waiting, c); len(waiting) > window || i == count-1 && len(waiting) > 0; waiting = waiting[1:] {
			if !waiting[0].Wait() {
				t.Fatal("a message of the backlog was not confirmed")
			}
		}
	}
}

// firstConfirm tries the nodes in turn, as a client with a list of them does.
func firstConfirm(t *testing.T, nodes []*node) {
	turn := 0
	eventually(t, "a message is confirmed", func() bool {
		turn++
		conn, err := nodes[turn%len(nodes)].dial(0)
		if err != nil {
			return false
		}
		defer func() { _ = conn.CloseDeadline(time.Now()) }()
		ch, err := conn.Channel()
		if err != nil || ch.Confirm(false) != nil {
			return false
		}
		c, err := ch.PublishWithDeferredConfirm("", "probe", false, false, persistent([]byte("probe")))
		return err == nil && c.Wait()
	})
}

// TestBacklog fails over with a backlog, has a wiped node fetch it under load,
// and reads it back from that node. It reports times, and holds them to nothing.
func TestBacklog(t *testing.T) {
	t.Parallel()
	c := newCluster(t, false).start()
	ch := c.leader().channel()
	declare(t, ch, "probe", nil)
	declare(t, ch, "load", nil)
	fill(t, ch, "backlog", *backlog)

	var gaps []time.Duration
	for range *failovers {
		leader, start := c.awaitWhole(), time.Now()
		leader.kill()
		firstConfirm(t, c.nodes)
		gaps = append(gaps, time.Since(start).Round(time.Millisecond))
		leader.start()
	}
	slices.Sort(gaps)
	t.Logf("from the leader's death to a confirm, with %d messages waiting: median %v of %v", *backlog, gaps[len(gaps)/2], gaps)

	ctx, stop := context.WithCancel(t.Context())
	var load sync.WaitGroup
	defer load.Wait()
	defer stop()
	var confirms atomic.Int64
	w := &workload{cluster: c}
	load.Go(func() {
		w.session(ctx, func(ch *amqp.Channel) {
			deliveries, err := ch.Consume("load", "", false, false, false, false, nil)
			if err != nil || ch.Confirm(false) != nil {
				return
			}
			load.Go(func() {
				for d := range deliveries {
					_ = d.Ack(false)
				}
			})
			for ctx.Err() == nil {
				var last *amqp.DeferredConfirmation
				for i := 0; i < 500 && err == nil; i++ {
					last, err = ch.PublishWithDeferredConfirm("", "load", false, false, persistent(backlogBody(i)))
				}
				if err != nil || !last.Wait() {
					return
				}
				confirms.Add(500)
			}
		})
	})
	wiped := c.others(c.awaitWhole())[0]
	idOf := func() (id uint64) {
		for _, m := range c.others(wiped)[0].members() {
			if m.Name == wiped.name {
				id = m.Cluster.ID
			}
		}
		return id
	}
	var oldID uint64
	eventually(t, "the load runs", func() bool { oldID = idOf(); return oldID != 0 && confirms.Load() > 0 })
	wiped.kill()
	check(t, os.RemoveAll(wiped.dir))
	start, before := time.Now(), confirms.Load()
	wiped.start()
	eventually(t, "the wiped node has a new id", func() bool { id := idOf(); return id != oldID && id != 0 })
	c.awaitWhole()
	took, during := time.Since(start), confirms.Load()-before
	t.Logf("a wiped node voted again after %v, during which %.0f messages a second were confirmed", took.Round(time.Millisecond), float64(during)/took.Seconds())
	stop()
	if during == 0 {
		t.Error("nothing was confirmed while the node caught up")
	}

	c.transferTo(wiped)
	ch = wiped.channel()
	if n := declare(t, ch, "backlog", nil); n != *backlog {
		t.Fatalf("the node that was wiped has %d messages, want %d", n, *backlog)
	}
	check(t, ch.Qos(2000, 0, false))
	deliveries, err := ch.Consume("backlog", "", false, false, false, false, nil)
	check(t, err)
	for i := range *backlog {
		d := <-deliveries
		if !slices.Equal(d.Body, backlogBody(i)) {
			t.Fatalf("message %d of the backlog is not the one that was sent", i)
		}
		if i%500 == 0 {
			check(t, d.Ack(true))
		}
	}
}
