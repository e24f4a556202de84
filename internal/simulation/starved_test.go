package simulation

import (
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/settmq/settmq/exchange"
	"github.com/settmq/settmq/internal/blocklog"
	"github.com/settmq/settmq/internal/clock"
	"github.com/settmq/settmq/internal/commit"
	"github.com/settmq/settmq/internal/field"
	"github.com/settmq/settmq/internal/message"
	"github.com/settmq/settmq/internal/queue"
	"github.com/settmq/settmq/internal/vhost"
	"github.com/settmq/settmq/persistence"

	storecheck "github.com/settmq/settmq/internal/tool/check"
)

var starvedSeeds = flag.Uint64("starved", 15, "run this many seeds with a tiny disk and memory")

// The sizes of a starved broker.
const (
	tinyDisk, tinyMargin = 1280 << 10, 1 << 20
	tinyCommit           = 48 << 10
	tinyMemory           = 32 << 10
	largestParcel        = 33_000
)

// smallDisk is a store that counts its bytes, and keeps what each commit would leave
// after a crash.
type smallDisk struct {
	*persistence.Memory
	blocks func() *blocklog.Store

	mu                          sync.Mutex
	used, mostUsed              int64
	largestCommit, mostResident int64
	images                      []*persistence.Memory
}

func (d *smallDisk) Apply(c *persistence.Commit) error {
	var grown, written int64
	for _, w := range c.Writes {
		written += int64(len(w.Value))
	}
	before := d.Clone()
	if err := d.Memory.Apply(c); err != nil {
		return err
	}
	seen := map[string]bool{}
	for _, w := range c.Writes {
		if name := fmt.Sprint(w.Space) + string(w.Key); !seen[name] {
			seen[name] = true
			grown += sizeOf(d.Memory, w) - sizeOf(before, w)
		}
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.used += grown
	d.mostUsed, d.largestCommit = max(d.mostUsed, d.used), max(d.largestCommit, written)
	if blocks := d.blocks(); blocks != nil {
		d.mostResident = max(d.mostResident, blocks.Resident())
	}
	d.images = append(d.images, d.Clone())
	return nil
}

func sizeOf(store *persistence.Memory, w persistence.Write) int64 {
	value, err := store.Get(w.Space, w.Key)
	if err != nil {
		return 0
	}
	return int64(len(w.Key) + len(value))
}

func (d *smallDisk) room() int64 {
	d.mu.Lock()
	defer d.mu.Unlock()
	return tinyDisk - tinyMargin - d.used
}

// stage is one queue of a pipeline. What it does not deliver goes on to the next level.
type stage struct {
	name    string
	level   int
	arrived map[int]int // by message, from publishers
	acked   map[int]int
}

// starved is a run in which dead letters and delays multiply a backlog that already
// fills the disk.
type starved struct {
	*world
	small      *smallDisk
	stages     []*stage
	persistent bool // all messages are, so the run can crash
	recorded   bool // the queues keep histories, with bodies
	serial     int
	waited     bool
}

const levels = 3

func levelExchange(level int) string { return fmt.Sprint("level", level) }

func (s *starved) boot(store *persistence.Memory, now clock.Time) {
	var blocks *blocklog.Store
	d := &smallDisk{Memory: store, blocks: func() *blocklog.Store { return blocks }}
	for _, space := range []persistence.Space{persistence.Replicated, persistence.Local} {
		check(store.Scan(persistence.Range{Space: space}, func(key, value []byte) bool {
			d.used += int64(len(key) + len(value))
			return true
		}))
	}
	s.small = d
	s.broker = openOn(&disk{Memory: store, write: d.Apply}, commit.Limits{CommitBytes: tinyCommit, DiskRoom: d.room, DiskMargin: tinyMargin}, s.tuning, now)
	d.mu.Lock()
	defer d.mu.Unlock()
	blocks = s.Env.Blocks
}

func (s *starved) declare() {
	session := s.session()
	must(session.DeclareExchange(exchange.Definition{
		Name: later, Type: "x-delayed-message", Durable: true, Arguments: field.Table{text("x-delayed-type", "fanout")},
	}))
	for level := range levels {
		must(session.DeclareExchange(exchange.Definition{Name: levelExchange(level), Type: "fanout", Durable: true}))
		for i := range 1 + s.IntN(4) {
			q := &stage{name: fmt.Sprint(level, "-", i), level: level, arrived: map[int]int{}, acked: map[int]int{}}
			rules := s.rulesFor(level)
			if s.recorded {
				rules = append(rules, text("x-history-age", "1Y"), text("x-history-headers", "key"), number("x-history-bodies", int64(i%2)))
			}
			declare(session, q.name, rules...)
			check(session.Bind(vhost.BindingDefinition{Source: levelExchange(level), Destination: q.name}))
			if level == 0 {
				check(session.Bind(vhost.BindingDefinition{Source: later, Destination: q.name}))
			}
			s.stages = append(s.stages, q)
		}
	}
}

func (s *starved) rulesFor(level int) []field.Field {
	ordered, quorum := text("x-message-group-header", "key"), text("x-queue-type", "quorum")
	if level == levels-1 {
		return pick(s.world, nil, []field.Field{ordered}, []field.Field{number("x-max-priority", 3)})
	}
	ttl, length := number("x-message-ttl", pick[int64](s.world, 0, 500, 20_000)), number("x-max-length", pick[int64](s.world, 0, 5, 200))
	return append(pick(s.world,
		[]field.Field{ttl}, []field.Field{length}, []field.Field{ttl, ordered}, []field.Field{length, ordered},
		[]field.Field{number("x-max-length", 5), text("x-overflow", "reject-publish-dlx")},
		[]field.Field{ttl, quorum, text("x-overflow", "reject-publish"), text("x-dead-letter-strategy", "at-least-once")},
		[]field.Field{ttl, quorum, number("x-delivery-limit", 2), text("x-delayed-retry-type", "all"), number("x-delayed-retry-min", 3000)},
	), text("x-dead-letter-exchange", levelExchange(level+1)))
}

func (s *starved) publish() {
	var run []vhost.Publication
	to, delay := levelExchange(0), []field.Field(nil)
	if s.oneIn(3) {
		to, delay = later, []field.Field{number("x-delay", 1+s.Int64N(pick[int64](s.world, 2000, 200_000)))}
	}
	for range 1 + s.IntN(60) {
		s.serial++
		p := s.parcel(s.serial)
		p.persistent = p.persistent || s.persistent
		properties := headers(append(delay, number("key", s.Int64N(3)))...)
		properties.Priority = message.Some(uint8(s.IntN(4)))
		run = append(run, p.to(to, "", properties))
	}
	s.session().Publish(run)
	for _, p := range run {
		if p.Blocked {
			return
		}
		for _, q := range s.stages {
			if q.level == 0 {
				q.arrived[parcelOf(p.Message).id]++
			}
		}
	}
}

// consume settles what one consumer gets, and reports whether that was anything.
func (s *starved) consume(q *stage, outcome queue.Outcome) bool {
	k := s.worker(q.name, 40)
	deliveries := k.await(s.committer)
	k.die(nil)
	var receipts []queue.Receipt
	for _, d := range deliveries {
		receipts = append(receipts, d.Receipt)
	}
	if outcome == queue.Reject && s.oneIn(3) {
		err := s.session().Commit(nil, []queue.Settlement{{Receipts: receipts, Outcome: outcome}})
		if !errors.Is(err, commit.ErrNoRoom) {
			check(err)
			return len(receipts) > 0
		}
	}
	k.session.Op().SettleInSteps(receipts, outcome)
	for _, d := range deliveries {
		if outcome == queue.Ack {
			q.acked[parcelOf(d.Message).id]++
		}
	}
	return len(receipts) > 0
}

// pass lets time go by, for the broker and for those who wait for room.
func (s *starved) pass(d time.Duration) {
	check(s.committer.Flush())
	awaitBatch()
	s.committer.SetAlarm(s.small.room() < 0)
	s.clock.Advance(d)
	s.waited = s.waited || s.committer.Waiting() > 0
}

func (s *starved) checkBudget() {
	check(s.committer.Flush())
	synctest.Wait()
	// A transaction of 40 deliveries is let in whole, and so is any one message.
	switch d := s.small; {
	case d.mostUsed > tinyDisk-tinyMargin/2:
		violate("the store has held %d bytes, and reached into the reserve of a disk of %d", d.mostUsed, tinyDisk)
	case d.largestCommit > tinyMemory+4*tinyCommit+4*largestParcel:
		violate("a commit had %d bytes", d.largestCommit)
	case d.mostResident > tinyMemory+8*tinyCommit+4*largestParcel:
		violate("%d bytes were in memory", d.mostResident)
	}
	s.checkUndamaged()
}

// crash ends the broker at any commit of its own work.
func (s *starved) crash() {
	s.checkBudget()
	s.small.images = []*persistence.Memory{s.small.Clone()}
	s.pass(pick(s.world, time.Second, time.Minute))
	s.checkBudget()
	s.close()
	s.boot(pick(s.world, s.small.images...), s.clock.Now())
}

func (s *starved) play() {
	s.declare()
	for range 150 {
		switch q, n := pick(s.world, s.stages...), s.IntN(20); {
		case n < 11:
			s.publish()
		case n < 13 || (n < 16 && q.level == levels-1):
			s.consume(q, queue.Ack)
		case n < 16:
			s.consume(q, pick(s.world, queue.Reject, queue.Requeue))
		case n == 16 && s.persistent:
			s.crash()
		default:
			s.pass(pick(s.world, 0, time.Second, 30*time.Second))
		}
	}
	for idle := 0; idle < 10; idle++ {
		s.pass(time.Hour)
		for _, q := range s.stages {
			for s.consume(q, queue.Ack) {
				idle = 0
			}
		}
	}
	s.checkBudget()
	s.checkLedger()
	for _, q := range s.stages {
		s.checkAllStoriesEnd(q.name)
	}
	if report := must(storecheck.Store(s.small.Clone())); len(report.Findings) > 0 {
		violate("the check of the store finds %+v", report.Findings)
	}
	s.checkNothingLeaks()
}

// checkLedger requires each copy to be acknowledged once, where it was or further on.
func (s *starved) checkLedger() {
	for id := 1; id <= s.serial; id++ {
		var passedOn [levels + 1]int
		for _, q := range s.stages {
			left := q.arrived[id] + passedOn[q.level] - q.acked[id]
			if left < 0 || (left > 0 && q.level == levels-1) {
				violate("%s has delivered message %d %d times, want %d\n%s", q.name, id, q.acked[id], left+q.acked[id], s.describe())
			}
			passedOn[q.level+1] += left
		}
	}
}

func (s *starved) describe() (all string) {
	for _, q := range s.VHost("/").Queues() {
		stats := q.Stats()
		all += fmt.Sprintln(q.Name, q.Arguments, "ready", stats.Ready, "moving", stats.Moving, "parked", stats.Parked, "dropped", stats.Dropped)
	}
	return all
}

func TestATinyBudgetIsNeverOverrunAndEverythingDrains(t *testing.T) {
	waited := 0
	first := max(*onlySeed, 1)
	for seed := first; seed < first+*starvedSeeds; seed++ {
		synctest.Test(t, func(t *testing.T) {
			s := &starved{world: &world{Rand: rand.New(rand.NewPCG(seed, 1))}, persistent: seed%3 > 0, recorded: seed%2 == 0}
			s.tuning = blocklog.Tuning{Budget: tinyMemory, DurableWindow: 4 << 10, SpillWindow: 4 << 10, BlockMessages: pick(s.world, 4, 64), Refs: 1000}
			s.boot(persistence.NewMemory(), start)
			defer func() { s.close() }()
			if err := catch(s.play); err != nil {
				t.Errorf("seed %d: %v", seed, err)
			}
			if s.waited {
				waited++
			}
		})
	}
	t.Logf("moves waited for the disk in %d of %d runs", waited, *starvedSeeds)
	if waited == 0 && *starvedSeeds > 10 {
		t.Error("the disk was never full")
	}
}
