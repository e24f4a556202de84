package queue_test

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/settmq/settmq/internal/backlog"
	"github.com/settmq/settmq/internal/blocklog"
	"github.com/settmq/settmq/internal/clock"
	"github.com/settmq/settmq/internal/field"
	"github.com/settmq/settmq/internal/message"
	"github.com/settmq/settmq/internal/pattern"
	"github.com/settmq/settmq/internal/queue"
	"github.com/settmq/settmq/internal/selector"
	"github.com/settmq/settmq/internal/vhost"
	"github.com/settmq/settmq/persistence"
)

var tinyBlocks = blocklog.Tuning{Budget: 1 << 10, DurableWindow: 256, SpillWindow: 256, BlockMessages: 3}

// Each consumer gets the first message that it wants, none is left waiting for one, and
// no selector looks at a message twice.
func TestSelectorsFollowTheModel(t *testing.T) {
	for seed := range *modelSeeds / 4 {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			playSelectors(t, seed, blocklog.DefaultTuning())
			playSelectors(t, seed, tinyBlocks)
		})
	}
}

// judgements counts how often one selector has looked at each message.
type judgements map[int]int

func (judgements) Name() string { return "counted" }

func (j judgements) Read(m message.Message, _ *selector.Fields) { j[idOf(m)]++ }

type coloured struct {
	item
	colour int
	keys   map[string]int // by header
}

type chooser struct {
	*queue.Consumer
	colours []int // nil for any
	judged  judgements
	unacked int
}

func (c *chooser) wants(it *coloured) bool {
	return c.colours == nil || slices.Contains(c.colours, it.colour)
}

type chosen struct {
	*coloured
	receipt queue.Receipt
	by      *chooser
}

type selectorGame struct {
	game
	quorum, timed          bool
	maxPriority, maxLength int
	orderBy                string
	began                  clock.Time // the present step

	limiter  *queue.Limiter
	all      map[int]*coloured
	ready    []*coloured
	out      []chosen
	choosers []*chooser
}

func playSelectors(t *testing.T, seed uint64, tuning blocklog.Tuning) {
	r := rand.New(rand.NewPCG(seed, 1))
	g := &selectorGame{game: game{core: newCore(t, persistence.NewMemory(), tuning), Rand: r}, all: map[int]*coloured{}}
	g.quorum, g.timed = r.IntN(4) == 0, r.IntN(3) == 0
	g.maxPriority, g.maxLength = pick(r, unset, unset, 2), pick(r, unset, unset, unset, 15)
	s := settings{quorum: g.quorum, overflow: "drop-head", ttl: unset, maxLength: g.maxLength, maxBytes: unset, maxPriority: g.maxPriority, deliveryLimit: 1000}
	g.note("%+v under %+v", s, tuning)
	g.declare("q", s.arguments())
	g.declare("dead", nil)
	g.declare("origin", nil)
	g.limiter = g.outbox.NewLimiter()
	steps := []func(){
		g.publish, g.publish, g.publish, g.publish, g.settle, g.settle, g.settle, g.subscribe, g.cancel,
		g.get, g.commit, g.commit, func() { g.clock.Advance(time.Duration(r.IntN(30)) * time.Millisecond) }, g.rarely,
	}
	for range modelSteps {
		g.step(pick(r, steps...))
	}
	for len(g.ready)+len(g.out) > 0 {
		g.step(pick(r, g.get, g.settle))
	}
}

func (g *selectorGame) step(do func()) {
	g.clock.Advance(time.Microsecond)
	g.began = g.clock.Now()
	do()
	g.check()
}

// next returns the ready messages that may be delivered, in order.
func (g *selectorGame) next() (next []*coloured) {
	slices.SortStableFunc(g.ready, func(a, b *coloured) int {
		switch {
		case a.front && b.front:
			return 0
		case a.front:
			return -1
		case b.front:
			return 1
		}
		return cmp.Or(b.priority-a.priority, a.id-b.id)
	})
	taken := map[int]bool{}
	for _, o := range g.out {
		taken[o.keys[g.orderBy]] = true
	}
	for _, it := range g.ready {
		if key := it.keys[g.orderBy]; key == 0 || !taken[key] {
			next, taken[key] = append(next, it), true
		}
	}
	return next
}

func (g *selectorGame) drop(it *coloured) {
	g.expect(fmt.Sprint(it.id, " is ready"), slices.Contains(g.ready, it), true)
	g.ready = slices.DeleteFunc(g.ready, func(other *coloured) bool { return other == it })
}

func (g *selectorGame) delivered(d *queue.Delivery, c *chooser) {
	it := g.all[idOf(d.Message)]
	g.note("  %d to %q", it.id, d.Consumer.Tag)
	wanted := slices.DeleteFunc(g.next(), func(it *coloured) bool { return !c.wants(it) })
	place := slices.Index(wanted, it)
	g.expect("it is wanted, and its key is free", place >= 0, true)
	g.expect("it is the first such", place == 0 || g.orderBy != "", true)
	g.expect("it has expired", it.expires != 0 && it.expires < g.began, false)
	g.expect("a repeat is flagged", d.Redelivered || !it.redelivered, true)
	g.drop(it)
	c.unacked++
	g.out = append(g.out, chosen{it, d.Receipt, c})
}

func (g *selectorGame) takeDead() {
	for {
		d, _, err := g.session.Get("dead", true)
		g.must(err)
		if d.Message.IsZero() {
			return
		}
		it := g.all[idOf(d.Message)]
		g.note("  %d is dead", it.id)
		if queue.LastDeath(d.Message).Reason == "expired" {
			g.expect("its time is up", it.expires != 0 && it.expires <= g.clock.Now(), true)
		} else {
			g.expect("the queue is full", len(g.ready) > g.maxLength, true)
		}
		g.drop(it)
	}
}

func (g *selectorGame) check() {
	g.clock.Advance(0)
	g.takeDead()
	g.receive(func(d *queue.Delivery) {
		g.delivered(d, g.choosers[slices.IndexFunc(g.choosers, func(c *chooser) bool { return c.Consumer == d.Consumer })])
	})
	next := g.next()
	for _, c := range g.choosers {
		g.expect(c.Tag+" has room and is kept waiting", c.unacked < c.Prefetch && slices.ContainsFunc(next, c.wants), false)
		for id, n := range c.judged {
			g.expect(fmt.Sprint(c.Tag, " has judged ", id, " too often"), n > 1+g.all[id].returns, false)
		}
	}
	if len(next) > 0 && g.orderBy == "" {
		g.expect("the head has expired", next[0].expires != 0 && next[0].expires <= g.clock.Now(), false)
	}
	stats := g.session.VHost().Queue("q").Stats()
	g.expect("ready and unacked", fmt.Sprint(stats.Ready, stats.Unacked), fmt.Sprint(len(g.ready), len(g.out)))
	g.expect("over the limit", g.maxLength != unset && stats.Ready > g.maxLength, false)
	g.expect("damaged blocks", g.registry.Damaged(), 0)
}

func (g *selectorGame) publish() {
	for range 1 + g.IntN(4) {
		g.published++
		it := &coloured{item: item{id: g.published, persistent: g.IntN(3) > 0}, colour: g.IntN(5), keys: map[string]int{}}
		var p message.Properties
		death := field.Nested(field.Table{}.With("queue", field.String("origin"))) // so that it can be replayed
		headers := field.Table{}.With("colour", field.Int(int64(it.colour))).With("x-death", field.Array(death))
		for _, name := range []string{"a", "b"} {
			if key := g.IntN(5); key != 0 {
				it.keys[name], headers = key, headers.With(name, field.Int(int64(key)))
			}
		}
		p.Headers.Set(headers)
		if it.persistent {
			p.DeliveryMode.Set(message.Persistent)
		}
		if g.maxPriority != unset {
			it.priority = g.IntN(g.maxPriority + 1)
			p.Priority.Set(uint8(it.priority))
		}
		if ttl := pick(g.Rand, 10, 30, 200); g.timed && g.IntN(3) == 0 {
			it.expires = g.clock.Now() + clock.Time(ttl)*1000
			p.Expiration.Set(strconv.Itoa(ttl))
		}
		g.note("publish %+v", *it)
		m, err := message.New(message.Envelope{RoutingKey: "q", DeadLettered: true}, p.Append(nil), bodyOf(it.id, 4+g.IntN(100)))
		g.must(err)
		g.all[it.id], g.ready = it, append(g.ready, it)
		g.session.Publish([]vhost.Publication{{Message: m}})
		g.check()
	}
}

func (g *selectorGame) subscribe() {
	c := &chooser{colours: pick(g.Rand, nil, []int{0}, []int{1}, []int{1, 2}, []int{0, 2, 3}, []int{9}), judged: judgements{}}
	s := queue.Subscription{Tag: fmt.Sprint("c", len(g.transcript)), Prefetch: pick(g.Rand, 1, 1, 2, 7, 1000)}
	s.Arguments = field.Table{}.With("x-priority", field.Int(int64(g.IntN(2))))
	if c.colours != nil {
		if i := slices.IndexFunc(g.choosers, func(o *chooser) bool { return slices.Equal(o.colours, c.colours) }); i >= 0 {
			c.judged = g.choosers[i].judged
		}
		parsed, err := selector.Parse("colour IN (" + strings.ReplaceAll(strings.Trim(fmt.Sprint(c.colours), "[]"), " ", ",") + ")")
		g.must(err)
		s.Selector = parsed.Reading(c.judged)
	}
	g.note("consume %s: %s, prefetch %d", s.Tag, s.Selector, s.Prefetch)
	c.Consumer = g.consume("q", s, g.limiter)
	g.choosers = append(g.choosers, c)
}

func (g *selectorGame) cancel() {
	if len(g.choosers) > 0 {
		i := g.IntN(len(g.choosers))
		g.note("cancel %s", g.choosers[i].Tag)
		g.session.Cancel(g.choosers[i].Consumer)
		g.choosers = slices.Delete(g.choosers, i, i+1)
	}
}

func (g *selectorGame) get() {
	g.note("get")
	d, _, err := g.session.Get("q", false)
	g.must(err)
	g.takeDead()
	if d.Message.IsZero() {
		g.expect("what a get could have had", len(g.next()), 0)
	} else {
		g.delivered(&d, &chooser{})
	}
}

func (g *selectorGame) settle() {
	g.settleSome(min(1+g.IntN(5), len(g.out)), pick(g.Rand, queue.Ack, queue.Ack, queue.Requeue))
}

func (g *selectorGame) settleSome(n int, outcome queue.Outcome) {
	var receipts []queue.Receipt
	for range n {
		i := g.IntN(len(g.out))
		o := g.out[i]
		g.note("settle %d with outcome %d", o.id, outcome)
		g.out, receipts = slices.Delete(g.out, i, i+1), append(receipts, o.receipt)
		o.by.unacked--
		if outcome == queue.Requeue {
			o.front, o.redelivered, g.ready = g.quorum, true, append(g.ready, o.coloured)
			o.returns++
		}
	}
	g.session.Op().SettleInSteps(receipts, outcome)
}

func (g *selectorGame) rarely() {
	switch g.IntN(8) {
	case 6, 7:
		g.replay()
	case 0:
		g.note("purge")
		n, err := g.session.Purge("q")
		g.must(err)
		g.expect("purged", n, len(g.ready))
		g.ready = nil
	case 1:
		g.restartAfterReturning(g.IntN(2) == 0)
	case 2, 3:
		if !g.quorum && g.maxPriority == unset {
			g.reorder(pick(g.Rand, "", "a", "b"))
		}
	}
}

// replay takes a message from anywhere in the queue, also from among those passed over.
func (g *selectorGame) replay() {
	page, _, err := backlog.Peek(g.session.VHost().Queue("q"), backlog.Cursor{}, 1000)
	g.must(err)
	g.expect("peeked", len(page), len(g.ready))
	if len(page) == 0 {
		return
	}
	m := pick(g.Rand, page...)
	g.note("replay %d", idOf(m.Message))
	result, err := g.session.Replay(context.Background(), "q", backlog.Selection{Seqs: []uint64{m.Seq}})
	g.must(err)
	g.expect("replayed", result.Count, 1)
	g.drop(g.all[idOf(m.Message)])
}

// reorder waits until nothing is out, since a new ordering cannot know those messages' keys.
func (g *selectorGame) reorder(header string) {
	for len(g.out) > 0 {
		g.settleSome(len(g.out), pick(g.Rand, queue.Ack, queue.Ack, queue.Requeue))
		g.check()
	}
	g.note("order by %q", header)
	g.orderBy = header
	for _, c := range g.choosers {
		clear(c.judged)
	}
	definition := field.Table{}.With("consumer-timeout", field.Int(1e9))
	if header != "" {
		definition = definition.With("message-group-header", field.String(header))
	}
	g.setPolicy("^q$", definition)
}

func (c *core) setPolicy(queues string, definition field.Table) {
	matching, err := pattern.Compile(queues)
	c.must(err)
	_, err = c.session.VHost().PutPolicy(vhost.Policy{Name: queues, Pattern: matching, ApplyTo: "queues", Definition: definition})
	c.must(err)
}

func (g *selectorGame) restartAfterReturning(clean bool) {
	for len(g.choosers) > 0 {
		g.cancel()
	}
	g.settleSome(len(g.out), queue.Requeue)
	g.check()
	g.note("restart, clean %t", clean)
	g.restart(clean)
	g.limiter = g.outbox.NewLimiter()
	g.ready = slices.DeleteFunc(g.ready, func(it *coloured) bool { return !it.persistent && !g.quorum })
	for _, it := range g.ready {
		it.front = false
	}
}

func (c *core) publishNumbered(from, to int, persistent bool) {
	var run []vhost.Publication
	for n := from; n < to; n++ {
		p := message.Properties{Headers: message.Some(field.Table{}.With("n", field.Int(int64(n))))}
		if persistent {
			p.DeliveryMode.Set(message.Persistent)
		}
		m, err := message.New(message.Envelope{RoutingKey: "q"}, p.Append(nil), bodyOf(n, 100))
		c.must(err)
		run = append(run, vhost.Publication{Message: m})
		if len(run) == 500 || n == to-1 {
			c.session.Publish(run)
			run = run[:0]
		}
	}
	c.must(c.committer.Flush())
}

func (c *core) counted(text string) (queue.Subscription, judgements) {
	s, err := selector.Parse(text)
	c.must(err)
	j := judgements{}
	return queue.Subscription{Tag: text, Prefetch: 100, Selector: s.Reading(j)}, j
}

// drain acknowledges deliveries until there are no more, and returns them by consumer.
func (c *core) drain() map[string][]int {
	got := map[string][]int{}
	for {
		c.clock.Advance(0)
		var receipts []queue.Receipt
		c.receive(func(d *queue.Delivery) {
			got[d.Consumer.Tag], receipts = append(got[d.Consumer.Tag], idOf(d.Message)), append(receipts, d.Receipt)
		})
		if len(receipts) == 0 {
			return got
		}
		c.session.Op().SettleInSteps(receipts, queue.Ack)
	}
}

func TestDeepUnwantedBacklogIsJudgedOnceInBoundedMemory(t *testing.T) {
	const depth, budget = 40_000, 512 << 10
	for _, persistent := range []bool{true, false} {
		c := newCore(t, persistence.NewMemory(), blocklog.Tuning{Budget: budget, DurableWindow: 64 << 10, SpillWindow: 64 << 10, BlockMessages: 512, Refs: 500})
		c.declare("q", nil)
		c.publishNumbered(0, depth/2, persistent)
		rare, rareJudged := c.counted("n % 10000 = 9999")
		never, neverJudged := c.counted("n < 0")
		c.consume("q", rare, c.outbox.NewLimiter())
		c.consume("q", never, c.outbox.NewLimiter())
		c.publishNumbered(depth/2, depth, persistent)
		if got := fmt.Sprint(c.drain()); got != "map[n % 10000 = 9999:[9999 19999 29999 39999]]" {
			t.Fatalf("got %s", got)
		}
		c.must(c.committer.Flush())
		c.must(c.committer.Flush())
		if blocks := c.registry.Env.Blocks; blocks.Resident() > budget || blocks.TooManyRefs() {
			t.Errorf("%d bytes are in memory, or too many references", blocks.Resident())
		}

		c.consume("q", queue.Subscription{Tag: "rest", Prefetch: 100}, c.outbox.NewLimiter())
		if rest := c.drain()["rest"]; len(rest) != depth-4 || !slices.IsSorted(rest) {
			t.Errorf("the other consumer got %d messages, in order: %t", len(rest), slices.IsSorted(rest))
		}
		for n := range depth {
			if rareJudged[n] != 1 || neverJudged[n] > 1 {
				t.Fatalf("message %d was judged %d and %d times", n, rareJudged[n], neverJudged[n])
			}
		}
	}
}

func TestOneOperationJudgesABoundedShare(t *testing.T) {
	const depth = 5000
	costly := strings.Repeat("n = -1 OR ", 1000) + "n = 4999"
	for _, typ := range []string{"classic", "stream"} {
		c := newCore(t, persistence.NewMemory(), blocklog.DefaultTuning())
		c.declare("q", field.Table{}.With("x-queue-type", field.String(typ)))
		s, judged := c.counted(costly)
		c.consume("q", s, c.outbox.NewLimiter())
		c.publishNumbered(0, depth, true)
		if len(judged) == 0 || len(judged) > depth/5 {
			t.Errorf("%s: ten publishes have judged %d messages", typ, len(judged))
		}
		if got := c.drain()[costly]; !slices.Equal(got, []int{depth - 1}) {
			t.Errorf("%s: the timer went on to deliver %v", typ, got)
		}
	}
}

func TestDrainEndsWhenNothingWantedIsLeft(t *testing.T) {
	c := newCore(t, persistence.NewMemory(), blocklog.DefaultTuning())
	c.declare("q", nil)
	c.publishNumbered(0, 20_000, true)
	s, _ := c.counted("n = 19999")
	s.Credited = true
	consumer := c.consume("q", s, c.outbox.NewLimiter())
	c.do(func(op *queue.Op) { consumer.Grant(op, queue.Grant{Limit: 5, Drain: true}) })
	c.clock.Advance(0)
	var got []string
	c.receive(func(d *queue.Delivery) {
		if report, ok := d.Report(); ok {
			got = append(got, fmt.Sprint("used ", report.Used))
		} else {
			got = append(got, fmt.Sprint(idOf(d.Message)))
		}
	})
	if want := []string{"19999", "used 5"}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestARetryWaitsForASelectorThatWantsIt(t *testing.T) {
	c := newCore(t, persistence.NewMemory(), tinyBlocks)
	c.declare("q", field.Table{}.With("x-delayed-retry-type", field.String("all")).With("x-delayed-retry-min", field.Int(1000)))
	c.publishNumbered(0, 10, true)
	first := c.consume("q", selecting("n = 7"), c.outbox.NewLimiter())
	var receipts []queue.Receipt
	c.receive(func(d *queue.Delivery) { receipts = append(receipts, d.Receipt) })
	c.session.Cancel(first)
	c.session.Op().SettleInSteps(receipts, queue.Requeue)
	c.consume("q", selecting("n = 2"), c.outbox.NewLimiter())
	c.clock.Advance(time.Minute)
	c.consume("q", selecting("n > 5"), c.outbox.NewLimiter())
	if got := fmt.Sprint(c.drain()); got != "map[n = 2:[2] n > 5:[7 6 8 9]]" {
		t.Errorf("got %s", got)
	}
}

func TestANewOrderingKeepsReturnedMessagesBehindThoseThatWereLeft(t *testing.T) {
	c := newCore(t, persistence.NewMemory(), tinyBlocks)
	c.declare("q", nil)
	for n := range 12 {
		headers := field.Table{}.With("n", field.Int(int64(n))).With("key", field.String("one"))
		m, err := message.New(message.Envelope{RoutingKey: "q"}, message.Properties{Headers: message.Some(headers)}.Append(nil), bodyOf(n, 4))
		c.must(err)
		c.session.Publish([]vhost.Publication{{Message: m}})
	}
	first := c.consume("q", selecting("n = 10"), c.outbox.NewLimiter())
	c.session.Cancel(first)
	c.receive(func(d *queue.Delivery) { c.session.Op().SettleInSteps([]queue.Receipt{d.Receipt}, queue.Requeue) })
	c.setPolicy("^q$", field.Table{}.With("message-group-header", field.String("key")))
	c.consume("q", selecting(""), c.outbox.NewLimiter())
	if got := c.drain()[""]; len(got) != 12 || !slices.IsSorted(got) {
		t.Errorf("got %v", got)
	}
}

func TestOnlyTheSingleActiveConsumersSelectorCounts(t *testing.T) {
	c := newCore(t, persistence.NewMemory(), tinyBlocks)
	c.declare("q", field.Table{}.With("x-single-active-consumer", field.Bool(true)))
	active := c.consume("q", selecting("n % 2 = 1"), c.outbox.NewLimiter())
	c.consume("q", selecting("n > 0"), c.outbox.NewLimiter())
	c.publishNumbered(0, 3, true)
	c.publishNumbered(3, 5, true)
	before := c.drain()
	c.session.Cancel(active)
	if got := fmt.Sprint(before, c.drain()); got != "map[n % 2 = 1:[1 3]] map[n > 0:[2 4]]" {
		t.Errorf("got %s", got)
	}
}

func TestASelectorDoesNotStarveAQuorumQueuesLowerClass(t *testing.T) {
	c := newCore(t, persistence.NewMemory(), tinyBlocks)
	c.declare("q", field.Table{}.With("x-queue-type", field.String("quorum")))
	for n := range 16 {
		p := message.Properties{Priority: message.Some(uint8(min(n/4, 1) * 9)), Headers: message.Some(field.Table{}.With("n", field.Int(int64(n))))}
		m, err := message.New(message.Envelope{RoutingKey: "q"}, p.Append(nil), bodyOf(n, 4))
		c.must(err)
		c.session.Publish([]vhost.Publication{{Message: m}})
	}
	c.consume("q", selecting("n % 2 = 1"), c.outbox.NewLimiter())
	if got := fmt.Sprint(c.drain()); got != "map[n % 2 = 1:[5 7 1 9 11 3 13 15]]" {
		t.Errorf("got %s", got)
	}
}

func TestConsumersThatWantTheSameTakeTurns(t *testing.T) {
	c := newCore(t, persistence.NewMemory(), blocklog.DefaultTuning())
	c.declare("q", nil)
	for _, text := range []string{"n % 3 = 0", "n % 3 < 1", "n < 0"} {
		c.consume("q", selecting(text), c.outbox.NewLimiter())
	}
	for n := range 60 {
		c.publishNumbered(n, n+1, false)
	}
	if got := c.drain(); len(got["n % 3 = 0"]) != 10 || len(got["n % 3 < 1"]) != 10 {
		t.Errorf("got %v", got)
	}
}

func TestAConsumerThatDiscardsLeavesNothingBehind(t *testing.T) {
	for _, arguments := range []field.Table{nil, field.Table{}.With("x-message-group-header", field.String("n"))} {
		c := newCore(t, persistence.NewMemory(), blocklog.DefaultTuning())
		c.declare("dead", nil)
		c.declare("q", arguments.With("x-dead-letter-exchange", field.String("")).With("x-dead-letter-routing-key", field.String("dead")))
		c.publishNumbered(0, 9000, true)
		s, judged := c.counted(strings.Repeat("n = -1 OR ", 100) + "n % 4000 = 1")
		s.Discards = true
		c.consume("q", s, c.outbox.NewLimiter())
		if len(judged) > 2000 {
			t.Errorf("one operation has judged %d messages", len(judged))
		}
		got := c.drain()[s.Tag]
		left := c.session.VHost().Queue("q").Stats().Ready + c.session.VHost().Queue("dead").Stats().Ready
		if !slices.Equal(got, []int{1, 4001, 8001}) || left != 0 {
			t.Errorf("with %v got %v, and %d messages are left", arguments, got, left)
		}
	}
}
