package queue_test

import (
	"bytes"
	"encoding/binary"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/settmq/settmq/internal/blocklog"
	"github.com/settmq/settmq/internal/field"
	"github.com/settmq/settmq/internal/message"
	"github.com/settmq/settmq/internal/queue"
	"github.com/settmq/settmq/internal/vhost"
	"github.com/settmq/settmq/persistence"
)

var modelSeeds = flag.Uint64("seeds", 120, "how many random sequences to hold to the model")

const (
	modelSteps = 300
	unlimited  = 1 << 20
)

// The model holds wherever the messages are, in memory or paged out.
func TestQueueFollowsTheModel(t *testing.T) {
	tiny := blocklog.Tuning{Budget: 1 << 10, DurableWindow: 256, SpillWindow: 256, BlockMessages: 3}
	for seed := range *modelSeeds {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			play(t, seed, blocklog.DefaultTuning())
			play(t, seed, tiny)
		})
	}
}

type modelChannel struct {
	limiter  *queue.Limiter
	prefetch int
}

type modelConsumer struct {
	*queue.Consumer
	channel  *modelChannel
	priority int
}

// held is an unacknowledged delivery. One from a get has no consumer.
type held struct {
	item
	receipt  queue.Receipt
	consumer *modelConsumer
}

// game plays random steps on a queue and on the model.
type game struct {
	*core
	*rand.Rand
	model      model
	channels   [2]*modelChannel
	consumers  []*modelConsumer
	held       []held
	messageTTL bool
	published  int
	large      int
	transcript []string
	sampled    map[*queue.Queue]queue.Stats
}

func pick[T any](r *rand.Rand, from ...T) T { return from[r.IntN(len(from))] }

func play(t *testing.T, seed uint64, tuning blocklog.Tuning) {
	r := rand.New(rand.NewPCG(seed, 0))
	s := settings{
		quorum: r.IntN(3) == 0, overflow: pick(r, "drop-head", "reject-publish", "reject-publish-dlx"),
		ttl: pick(r, unset, unset, unset, unset, 0, 50), maxPriority: pick(r, unset, 3),
		maxLength: pick(r, unset, unset, unset, unset, 0, 3, 20), maxBytes: pick(r, unset, unset, unset, 600),
		deliveryLimit: pick(r, unset, unset, 2),
	}
	if s.quorum {
		s.overflow, s.deliveryLimit = strings.TrimSuffix(s.overflow, "-dlx"), pick(r, 0, 2, 20)
	}
	g := &game{core: newCore(t, persistence.NewMemory(), tuning), Rand: r, model: model{settings: s}, messageTTL: r.IntN(2) == 0}
	g.note("%+v under %+v", s, tuning)
	g.declare("q", s.arguments())
	g.declare("dead", nil)
	g.openChannels()

	steps := []func(){
		g.publish, g.publish, g.publish, g.publish, g.get, g.settle, g.settle, g.settle, g.settle,
		g.subscribe, g.cancel, g.cancel, g.setPrefetch, g.wait, g.commit, g.commit, g.rarely,
	}
	for range modelSteps {
		g.step(pick(r, steps...))
	}
	for len(g.model.ready) > 0 {
		g.step(g.get)
	}
}

func (g *game) note(format string, args ...any) {
	g.transcript = append(g.transcript, fmt.Sprintf(format, args...))
}

func (g *game) expect(what string, got, want any) {
	if fmt.Sprint(got) != fmt.Sprint(want) {
		g.tb.Helper()
		g.tb.Fatalf("%s\n%s: got %v, want %v", strings.Join(g.transcript, "\n"), what, got, want)
	}
}

func (g *game) openChannels() {
	g.consumers, g.held = nil, nil
	for i := range g.channels {
		g.channels[i] = &modelChannel{limiter: g.outbox.NewLimiter()}
	}
}

// step gives each step a microsecond of its own. TTLs are whole milliseconds,
// so only one of 0 runs out at the very time of a step.
func (g *game) step(do func()) {
	g.advance(time.Microsecond)
	do()
	g.model.room = g.room()
	g.checkDeliveries(false)
	g.advance(0)

	stats, unackedBytes := g.session.VHost().Queue("q").Stats(), 0
	for _, h := range g.held {
		unackedBytes += h.size
	}
	g.expect("ready and unacked messages and bytes, and consumers",
		fmt.Sprint(stats.Ready, stats.ReadyBytes, stats.Unacked, stats.UnackedBytes, stats.Consumers),
		fmt.Sprint(len(g.model.ready), g.model.bytes(), len(g.held), unackedBytes, len(g.consumers)))
	g.checkDead()
	g.expect("damaged blocks", g.registry.Damaged(), 0)
	g.checkChanges(stats)
}

// checkChanges has a sampler that looks only at changed queues miss nothing.
func (g *game) checkChanges(stats queue.Stats) {
	q := g.session.VHost().Queue("q")
	changed := slices.Contains(g.registry.Env.Changes.Take().Queues, q)
	if before, known := g.sampled[q]; known && !changed {
		g.expect("the counts of a queue that has reported no change", stats, before)
	}
	g.sampled = map[*queue.Queue]queue.Stats{q: stats}
}

func (g *game) advance(d time.Duration) {
	g.clock.Advance(d)
	g.model.now = g.clock.Now()
	g.model.expireThrough(g.model.now)
}

func (g *game) free(limit int, counts func(*modelConsumer) bool) int {
	if limit == 0 {
		return unlimited
	}
	for _, h := range g.held {
		if h.consumer != nil && counts(h.consumer) {
			limit--
		}
	}
	return max(limit, 0)
}

// roomOf returns how many messages some consumers of one channel can take.
func (g *game) roomOf(ch *modelChannel, consumers ...*modelConsumer) (room int) {
	for _, c := range consumers {
		if c.channel != ch {
			continue
		}
		if c.NoAck {
			return unlimited
		}
		room = min(room+g.free(c.Prefetch, func(other *modelConsumer) bool { return other == c }), unlimited)
	}
	return min(room, g.free(ch.prefetch, func(c *modelConsumer) bool { return c.channel == ch }))
}

func (g *game) room() int {
	return g.roomOf(g.channels[0], g.consumers...) + g.roomOf(g.channels[1], g.consumers...)
}

func bodyOf(id, size int) []byte {
	return append(binary.BigEndian.AppendUint32(nil, uint32(id)), bytes.Repeat([]byte{byte(id)}, size-4)...)
}

func idOf(m message.Message) int { return int(binary.BigEndian.Uint32(m.Body())) }

func (g *game) checkDelivery(d *queue.Delivery, want item) {
	g.expect("message, redelivered and delivery count",
		fmt.Sprint(idOf(d.Message), d.Redelivered, d.Returns), fmt.Sprint(want.id, want.redelivered, want.returns))
	g.expect("body intact", bytes.Equal(d.Message.Body(), bodyOf(want.id, want.size)), true)
}

// checkDeliveries can hold the queue to consumer priorities only when no room
// came free during the step.
func (g *game) checkDeliveries(byPriority bool) {
	g.model.flow()
	var written []queue.Receipt
	g.receive(func(d *queue.Delivery) {
		g.note("  %d to %s", idOf(d.Message), d.Consumer.Tag)
		g.expect("a delivery is due", len(g.model.delivered) > 0, true)
		want := g.model.delivered[0]
		g.model.delivered = g.model.delivered[1:]
		g.checkDelivery(d, want)

		i := slices.IndexFunc(g.consumers, func(c *modelConsumer) bool { return c.Consumer == d.Consumer })
		g.expect("the consumer is running", i >= 0, true)
		c := g.consumers[i]
		g.expect("the consumer has room", g.roomOf(c.channel, c) > 0, true)
		passedOver := func(o *modelConsumer) bool { return o.priority > c.priority && g.roomOf(o.channel, o) > 0 }
		g.expect("a higher consumer has room", byPriority && slices.ContainsFunc(g.consumers, passedOver), false)
		if c.NoAck {
			written = append(written, d.Receipt)
		} else {
			g.held = append(g.held, held{want, d.Receipt, c})
		}
	})
	g.expect("deliveries missing", g.model.delivered, []item{})
	g.session.Op().SettleInSteps(written, queue.Ack)
}

func (g *game) checkDead() {
	var dead []string
	for {
		d, _, err := g.session.Get("dead", true)
		g.must(err)
		if d.Message.IsZero() {
			break
		}
		header, _ := d.Message.Header("x-last-death-reason")
		reason, _ := header.AsString()
		if i := len(dead); i < len(g.model.dead) && strings.HasSuffix(g.model.dead[i], eitherReason) && strings.Contains(eitherReason, reason) {
			reason = eitherReason
		}
		dead = append(dead, fmt.Sprint(idOf(d.Message), " ", reason))
	}
	g.expect("dead letters", dead, g.model.dead)
	g.model.dead = nil
}

func (g *game) publish() {
	run, refused := make([]vhost.Publication, 1+g.IntN(6)), []bool{}
	g.model.room = g.room()
	for i := range run {
		g.published++
		it, ttl := item{id: g.published, size: 4 + g.IntN(100), persistent: g.IntN(3) > 0}, unset
		// So few large bodies that they never fill the outbox, which the model lacks.
		if g.large < 4 && g.IntN(40) == 0 {
			it.size, g.large = 80_000, g.large+1
		}
		var p message.Properties
		if it.persistent {
			p.DeliveryMode.Set(2)
		}
		if g.model.maxPriority != unset {
			it.priority = g.IntN(5)
			p.Priority.Set(uint8(it.priority))
		}
		if g.messageTTL && g.IntN(3) == 0 {
			ttl = pick(g.Rand, 0, 10, 30, 200)
			p.Expiration.Set(strconv.Itoa(ttl))
		}
		g.note("publish %d: %d bytes, priority %d, persistent %t, TTL %d", it.id, it.size, it.priority, it.persistent, ttl)
		m, err := message.New(message.Envelope{RoutingKey: "q"}, p.Append(nil), bodyOf(it.id, it.size))
		g.must(err)
		run[i].Message, refused = m, append(refused, g.model.publish(it, ttl))
	}
	// A run does not wait for the head to be read, so which message is pushed out first,
	// and whether it has expired by then, could depend on what is in memory.
	size := len(run)
	if m := &g.model; m.overflow == "drop-head" && (m.maxPriority != unset || m.ttl != unset || g.messageTTL) {
		size = 1
	}
	for part := range slices.Chunk(run, size) {
		g.session.Publish(part)
	}
	for i := range run {
		g.expect("refused", run[i].Refused, refused[i])
	}
	g.checkDeliveries(true)
}

func (g *game) get() {
	noAck := g.IntN(2) == 0
	g.note("get, no-ack %t", noAck)
	d, left, err := g.session.Get("q", noAck)
	g.must(err)
	g.expect("empty", d.Message.IsZero(), len(g.model.ready) == 0)
	if d.Message.IsZero() {
		return
	}
	want := g.model.pop()
	g.checkDelivery(&d, want)
	g.model.expireThrough(g.model.now)
	g.expect("left", left, len(g.model.ready))
	if !noAck {
		g.held = append(g.held, held{item: want, receipt: d.Receipt})
	}
}

func (g *game) settle() {
	g.settleSome(min(1+g.IntN(5), len(g.held)), pick(g.Rand, queue.Ack, queue.Reject, queue.Requeue, queue.Requeue))
}

func (g *game) settleSome(n int, outcome queue.Outcome) {
	var items []item
	var receipts []queue.Receipt
	for range n {
		i := g.IntN(len(g.held))
		g.note("settle %d with outcome %d", g.held[i].id, outcome)
		items, receipts = append(items, g.held[i].item), append(receipts, g.held[i].receipt)
		g.held = slices.Delete(g.held, i, i+1)
	}
	g.session.Op().SettleInSteps(receipts, outcome)
	switch outcome {
	case queue.Requeue:
		g.model.requeue(items)
	case queue.Reject:
		for _, it := range items {
			g.model.kill(it, "rejected")
		}
	}
}

func (g *game) subscribe() {
	number := g.IntN(len(g.channels))
	c := &modelConsumer{channel: g.channels[number], priority: g.IntN(2)}
	s := queue.Subscription{
		Tag: fmt.Sprint("c", len(g.transcript)), Channel: uint16(number), NoAck: number == 0 && g.IntN(5) == 0, Prefetch: pick(g.Rand, 0, 1, 1, 2, 3, 7),
		Arguments: field.Table{}.With("x-priority", field.Int(int64(c.priority))),
	}
	g.note("consume %+v", s)
	c.Consumer = g.consume("q", s, c.channel.limiter)
	g.consumers = append(g.consumers, c)
}

func (g *game) cancel() {
	if len(g.consumers) > 0 {
		i := g.IntN(len(g.consumers))
		g.note("cancel %s", g.consumers[i].Tag)
		g.session.Cancel(g.consumers[i].Consumer)
		g.consumers = slices.Delete(g.consumers, i, i+1)
	}
}

func (g *game) setPrefetch() {
	if g.model.quorum {
		return // it takes no consumer under a global prefetch
	}
	// Not on the channel with no-ack consumers: how much they get before the limit
	// is reached would depend on whose turn it is.
	const number = 1
	ch := g.channels[number]
	ch.prefetch = pick(g.Rand, 0, 1, 3, 10)
	g.note("global prefetch %d on channel %d", ch.prefetch, number)
	g.do(func(op *queue.Op) { ch.limiter.SetPrefetch(op, ch.prefetch) })
}

func (g *game) wait() {
	d := time.Duration(g.IntN(30)) * time.Millisecond
	g.note("wait %v", d)
	g.advance(d)
}

func (g *game) commit() {
	g.note("commit")
	g.must(g.committer.Flush())
}

func (g *game) rarely() {
	switch g.IntN(5) {
	case 0:
		g.note("purge")
		n, err := g.session.Purge("q")
		g.must(err)
		g.expect("purged", n, len(g.model.ready))
		g.model.ready = nil
	case 1:
		for len(g.consumers) > 0 {
			g.cancel()
		}
		g.settleSome(len(g.held), queue.Requeue)
		g.model.trim()
		g.stop(true)
	case 2:
		g.stop(false)
	}
}

func (g *game) stop(clean bool) {
	g.advance(0)
	g.checkDead()
	g.note("restart, clean %t", clean)
	var unacked []item
	for _, h := range g.held {
		unacked = append(unacked, h.item)
	}
	g.restart(clean)
	g.model.restart(clean, unacked)
	g.openChannels()
	g.advance(0)
}
