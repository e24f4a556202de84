//go:build unix

package cluster

import (
	"bytes"
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

var (
	faults = flag.Int("faults", 6, "how many faults TestFaults makes")
	seed   = flag.Uint64("seed", 1, "chooses the faults")
)

// workload is one queue with two publishers and a consumer, each of which
// reconnects to any node.
type workload struct {
	cluster *cluster
	queue   string
	args    amqp.Table
	resend  bool
	*history

	ids                 atomic.Int64 // of streams, attempts and connections
	confirms, delivered atomic.Int64
	ended               atomic.Bool // the last message has come
}

func (w *workload) nextID() int { return int(w.ids.Add(1)) }

// session runs use on a channel to any node, again and again until ctx ends.
func (w *workload) session(ctx context.Context, use func(*amqp.Channel)) {
	for ; ctx.Err() == nil; time.Sleep(20 * time.Millisecond) {
		conn, err := w.cluster.nodes[rand.IntN(len(w.cluster.nodes))].dial(time.Second)
		if err != nil {
			continue
		}
		if ch, err := conn.Channel(); err == nil {
			use(ch)
		}
		_ = conn.CloseDeadline(time.Now())
	}
}

// publish sends in bursts. With resending, what is not confirmed is sent again
// on the next connection, and all is confirmed by the time it returns.
func (w *workload) publish(stop context.Context) {
	const burst = 20
	ctx, finish := context.WithCancel(w.cluster.t.Context())
	defer finish()
	stream, confirmed, highest := w.nextID(), 0, 0
	w.session(ctx, func(ch *amqp.Channel) {
		attempt := w.nextID()
		if !w.resend {
			stream, confirmed, highest = attempt, 0, 0
		}
		for err := ch.Confirm(false); err == nil; time.Sleep(10 * time.Millisecond) {
			if stop.Err() != nil && confirmed == highest {
				finish()
				return
			}
			var waiting []*amqp.DeferredConfirmation
			for seq := confirmed + 1; seq <= confirmed+burst && err == nil; seq++ {
				s := sent{stream, seq, attempt}
				w.with(func() { w.published[s] = true })
				m := persistent(s.body())
				m.Headers = amqp.Table{"x-deduplication-header": fmt.Sprint(stream, "/", seq)}
				var c *amqp.DeferredConfirmation
				if c, err = ch.PublishWithDeferredConfirm("", w.queue, false, false, m); err == nil {
					waiting = append(waiting, c)
				}
				highest = max(highest, seq)
			}
			for _, c := range waiting {
				if !c.Wait() {
					return
				}
				confirmed++
				w.with(func() { w.confirmed[messageID{stream, confirmed}] = true })
				w.confirms.Add(1)
			}
		}
	})
}

const lastBody = "the end"

func (w *workload) consume(ctx context.Context) {
	w.session(ctx, func(ch *amqp.Channel) {
		connection := w.nextID()
		// An exclusive queue is free only when the last connection's messages are
		// back in theirs, so there is one consumer at a time and one order to observe.
		if _, err := ch.QueueDeclare(w.queue+".lock", false, false, true, false, nil); err != nil || ch.Qos(200, 0, false) != nil {
			return
		}
		deliveries, err := ch.ConsumeWithContext(ctx, w.queue, "", false, false, false, false, nil)
		if err != nil {
			return
		}
		for d := range deliveries {
			if string(d.Body) == lastBody {
				w.ended.Store(true)
			} else {
				var s sent
				_, _ = fmt.Sscan(string(d.Body[:min(len(d.Body), 60)]), &s.stream, &s.seq, &s.attempt)
				w.with(func() {
					w.deliveries = append(w.deliveries, delivery{s, bytes.Equal(d.Body, s.body()), connection, d.Redelivered})
				})
				w.delivered.Add(1)
			}
			if d.Ack(false) != nil {
				return
			}
		}
	})
}

// fault breaks something, holds it for a while, and mends it. It returns its name, and the
// nodes that may have been away from the majority.
func (c *cluster) fault(random *rand.Rand) (string, []*node) {
	leader := c.leader()
	victim, role := leader, "leader"
	if random.IntN(2) == 0 {
		victim, role = c.others(leader)[random.IntN(2)], "follower"
	}
	hold := func() { time.Sleep(time.Duration(50+random.IntN(2000)) * time.Millisecond) }
	if more := c.hardwareFaults(random); random.IntN(5+len(more)) >= 5 {
		return more[random.IntN(len(more))](victim)
	}
	switch random.IntN(10) {
	case 0, 1, 2:
		victim.kill()
		hold()
		victim.start()
		return "kill " + role, []*node{victim}
	case 3:
		for _, n := range c.nodes {
			n.signal(syscall.SIGSTOP) // so that they die at one moment
		}
		for _, n := range c.nodes {
			n.kill()
		}
		for _, n := range c.nodes {
			n.start()
		}
		return "kill all", c.nodes
	case 4, 5:
		victim.signal(syscall.SIGSTOP)
		hold()
		victim.signal(syscall.SIGCONT)
		return "freeze " + role, []*node{victim}
	case 6, 7, 8:
		c.partition(victim, []linkState{stalled, broken}[random.IntN(2)], c.others(victim)...)
		hold()
		c.partition(victim, open, c.others(victim)...)
		return "isolate " + role, []*node{victim}
	default:
		other := c.others(victim)[random.IntN(2)]
		c.partition(victim, stalled, other)
		hold()
		c.partition(victim, open, other)
		ends := []*node{victim, other}
		switch {
		case c.leader() != leader:
		case slices.Contains(ends, leader):
			ends = slices.DeleteFunc(ends, func(n *node) bool { return n == leader })
		default:
			ends = nil
		}
		return "cut one link", ends
	}
}

func TestFaults(t *testing.T) {
	t.Parallel()
	c := newFaultyCluster(t)
	workloads := []*workload{
		{queue: "classic", args: amqp.Table{}},
		{queue: "quorum", args: amqp.Table{"x-queue-type": "quorum", "x-delivery-limit": int32(1 << 30)}},
		{queue: "deduplicated", args: amqp.Table{"x-message-deduplication": true, "x-cache-ttl": int32(3_600_000)}, resend: true},
	}
	publishing, stopPublishing := context.WithCancel(t.Context())
	consuming, stopConsuming := context.WithCancel(t.Context())
	defer stopPublishing()
	defer stopConsuming()
	var publishers, consumers sync.WaitGroup
	for _, w := range workloads {
		w.cluster, w.history = c, newHistory()
		declare(t, c.nodes[0].channel(), w.queue, w.args)
		publishers.Go(func() { w.publish(publishing) })
		publishers.Go(func() { w.publish(publishing) })
		consumers.Go(func() { w.consume(consuming) })
	}
	awaitProgress := func() {
		for _, w := range workloads {
			confirms, delivered := w.confirms.Load(), w.delivered.Load()
			eventually(t, w.queue+" moves again", func() bool { return w.confirms.Load() > confirms+50 && w.delivered.Load() > delivered+50 })
		}
	}

	random, made := rand.New(rand.NewPCG(*seed, 0)), map[string]int{}
	ws := &witnesses{cluster: c, on: map[*node]*witness{}, touched: map[*node]bool{}}
	for i := range *faults {
		// One fault in four falls into the recovery from the last.
		if i == 0 || random.IntN(4) > 0 {
			awaitProgress()
			ws.check()
		}
		name, touched := c.fault(random)
		made[name]++
		ws.note(name, touched)
	}
	awaitProgress()
	ws.check()
	stopPublishing()
	publishers.Wait()
	for _, w := range workloads {
		eventually(t, w.queue+" takes its last message", func() bool {
			confirm, err := c.leader().channel().PublishWithDeferredConfirm("", w.queue, false, false, persistent([]byte(lastBody)))
			return err == nil && confirm.Wait()
		})
		eventually(t, w.queue+" is drained", w.ended.Load)
	}
	stopConsuming()
	consumers.Wait()

	t.Logf("faults: %v; a connection on a node that stayed with the majority lasted %d times", made, ws.lasted)
	c.checkRepairs()
	for _, w := range workloads {
		found, repeats := w.violations()
		t.Logf("%s: %d publishes, %d messages confirmed, %d deliveries, %d of them repeats",
			w.queue, len(w.published), len(w.confirmed), len(w.deliveries), repeats)
		if len(found) > 0 {
			t.Errorf("%s: %d violations, such as %q", w.queue, len(found), found[:min(len(found), 5)])
		}
	}
}
