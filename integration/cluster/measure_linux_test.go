package cluster

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

var (
	changes    = flag.Int("changes", 0, "how many changes of leader of each kind TestLongestWait measures")
	publishers = flag.Int("publishers", 0, "how many connections publish in TestLeadersCPU")
	measured   = flag.String("measured", "", "the binary that TestLeadersCPU runs, if not this tree's")
)

// TestLongestWait reports the longest wait for a confirm on connections that outlast a change
// of leader, and holds it to nothing.
func TestLongestWait(t *testing.T) {
	if *changes == 0 {
		t.Skip("it measures, and needs -changes")
	}
	c := newCluster(t, false).start()
	declare(t, c.leader().channel(), "q", amqp.Table{"x-queue-type": "quorum"})
	for _, kind := range []string{"transfer-leader", "SIGTERM", "SIGKILL"} {
		var waits []time.Duration
		for range *changes {
			leader := c.awaitWhole()
			var running sync.WaitGroup
			stop, longest := make(chan struct{}), make([]time.Duration, 2)
			for i, n := range c.others(leader) {
				ch := n.channel()
				running.Go(func() { longest[i] = longestWait(t, ch, stop) })
			}
			time.Sleep(100 * time.Millisecond)
			switch kind {
			case "transfer-leader":
				c.transferTo(c.others(leader)[0])
			case "SIGTERM":
				leader.stop()
			default:
				leader.kill()
			}
			publish(t, c.others(leader)[0].channel(), "q", "the change is over")
			close(stop)
			running.Wait()
			waits = append(waits, slices.Max(longest).Round(time.Millisecond))
			if leader.cmd == nil {
				leader.start()
			}
		}
		slices.Sort(waits)
		t.Logf("%s: median %v of %v", kind, waits[len(waits)/2], waits)
	}
}

// longestWait publishes one message at a time.
func longestWait(t *testing.T, ch *amqp.Channel, stop <-chan struct{}) (longest time.Duration) {
	for {
		select {
		case <-stop:
			return longest
		case <-time.After(time.Millisecond):
		}
		start := time.Now()
		confirm, err := ch.PublishWithDeferredConfirm("", "q", false, false, persistent(make([]byte, 1024)))
		if err != nil || !confirm.Wait() {
			t.Errorf("a message was not confirmed: %v", err)
			return longest
		}
		longest = max(longest, time.Since(start))
	}
}

// cpu returns the time that the node's process has used.
func (n *node) cpu() (used time.Duration) {
	const tick = 10 * time.Millisecond
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", n.cmd.Process.Pid))
	check(n.t, err)
	_, fields, _ := strings.Cut(string(stat), ") ")
	for _, field := range strings.Fields(fields)[11:13] {
		ticks, err := strconv.Atoi(field)
		check(n.t, err)
		used += time.Duration(ticks) * tick
	}
	return used
}

// TestLeadersCPU reports what a message costs each node, when publishers on all of them wait
// for each confirm, and a consumer on each acknowledges. It holds that to nothing.
func TestLeadersCPU(t *testing.T) {
	if *publishers == 0 {
		t.Skip("it measures, and needs -publishers")
	}
	c := newCluster(t, false)
	for _, n := range c.nodes {
		n.binary = cmp.Or(*measured, n.binary)
	}
	leader := c.start().leader()
	declare(t, leader.channel(), "q", amqp.Table{"x-queue-type": "quorum"})
	for _, n := range c.nodes {
		ch := n.channel()
		check(t, ch.Qos(1000, 0, false))
		deliveries := consume(t, ch, "q", false)
		go func() {
			for d := range deliveries {
				if d.DeliveryTag%100 == 0 {
					_ = d.Ack(true) // it fails only at the end
				}
			}
		}()
	}
	var channels []*amqp.Channel
	for i := range *publishers {
		channels = append(channels, c.nodes[i%len(c.nodes)].channel())
	}
	ctx, stop := context.WithCancel(t.Context())
	var running sync.WaitGroup
	defer running.Wait()
	defer stop()
	var confirms atomic.Int64
	for _, ch := range channels {
		running.Go(func() {
			for m := persistent(make([]byte, 1024)); ctx.Err() == nil; confirms.Add(1) {
				if confirm, err := ch.PublishWithDeferredConfirm("", "q", false, false, m); err != nil || !confirm.Wait() {
					t.Errorf("a message was not confirmed: %v", err)
					return
				}
			}
		})
	}
	time.Sleep(time.Second)
	follower := c.others(leader)[0]
	for range 3 {
		const period = 2 * time.Second
		before, ofLeader, ofFollower := confirms.Load(), leader.cpu(), follower.cpu()
		time.Sleep(period)
		n := time.Duration(max(confirms.Load()-before, 1))
		t.Logf("%d messages a second, each costing the leader %v and a follower %v", int(float64(n)/period.Seconds()), (leader.cpu()-ofLeader)/n, (follower.cpu()-ofFollower)/n)
	}
}
