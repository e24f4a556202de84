package queue_test

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/settmq/settmq/exchange"
	"github.com/settmq/settmq/internal/blocklog"
	"github.com/settmq/settmq/internal/commit"
	"github.com/settmq/settmq/internal/field"
	"github.com/settmq/settmq/internal/message"
	"github.com/settmq/settmq/internal/queue"
	"github.com/settmq/settmq/internal/tool/check"
	"github.com/settmq/settmq/internal/vhost"
	"github.com/settmq/settmq/persistence"
)

var smallBlocks = blocklog.Tuning{Budget: 64 << 10, DurableWindow: 1 << 10, SpillWindow: 1 << 10, BlockMessages: 8}

var (
	delayedExchange = exchange.Definition{
		Name: "x", Type: "x-delayed-message", Durable: true, Arguments: field.Table{{Name: "x-delayed-type", Value: field.String("fanout")}},
	}
	halfExchange = exchange.Definition{
		Name: "x", Type: "x-half-message", Durable: true, Arguments: field.Table{{Name: "x-half-type", Value: field.String("fanout")}},
	}
)

// holding declares the exchange "x", and binds the queue "q" to it.
func (c *core) holding(def exchange.Definition) *core {
	c.declare("q", nil)
	_, err := c.session.DeclareExchange(def)
	c.must(err)
	c.must(c.session.Bind(vhost.BindingDefinition{Source: "x", Destination: "q"}))
	return c
}

func toHold(id, body string, headers ...field.Field) vhost.Publication {
	p := message.Properties{MessageID: message.Some(id), DeliveryMode: message.Some(message.Persistent), Headers: message.Some(field.Table(headers))}
	m, _ := message.New(message.Envelope{Exchange: "x"}, p.Append(nil), []byte(body))
	return vhost.Publication{Message: m}
}

// toKeep returns a message for either kind of exchange.
func toKeep(id, body string, delay time.Duration) vhost.Publication {
	return toHold(id, body, field.Field{Name: "x-delay", Value: field.Int(delay.Milliseconds())})
}

func decision(id string, d message.Decision) vhost.Publication {
	return toHold(id, "", field.Field{Name: "x-decision", Value: field.String(d.String())})
}

// hold publishes the messages with the ids from one number up to another.
func (c *core) hold(from, to, size int, delay func(i int) time.Duration) {
	padding := strings.Repeat(" ", size)
	for from < to {
		var run []vhost.Publication
		for ; from < to && len(run) < 500; from++ {
			run = append(run, toKeep(strconv.Itoa(from), strconv.Itoa(from)+padding, delay(from)))
		}
		c.session.Publish(run)
	}
	c.must(c.committer.Flush())
}

func anHour(int) time.Duration { return time.Hour }

func (c *core) holdStats() queue.HoldStats { return c.session.VHost().Exchange("x").Delay.HoldStats() }

func (c *core) routed() (bodies []string) {
	for {
		d, _, err := c.session.Get("q", true)
		c.must(err)
		if d.Message.IsZero() {
			return bodies
		}
		bodies = append(bodies, strings.TrimSpace(string(d.Message.Body())))
	}
}

func (c *core) decides(id string, d message.Decision, want int) {
	c.tb.Helper()
	if ended, err := c.session.Decide("x", id, d); err != nil || ended.Count != want || ended.Pending {
		c.tb.Fatalf("%v %s: got %+v, %v; want %d messages", d, id, ended, err, want)
	}
}

// tappedStore shows each read to a function first, which may fail it.
type tappedStore struct {
	*persistence.Memory
	tap atomic.Pointer[func(key []byte) error]
}

func newTappedStore() *tappedStore { return &tappedStore{Memory: persistence.NewMemory()} }

func (s *tappedStore) onRead(tap func(key []byte) error) { s.tap.Store(&tap) }

func (s *tappedStore) before(key []byte) error {
	if tap := s.tap.Load(); tap != nil && *tap != nil && len(key) > 10 && key[0] == byte(commit.KindMessages) {
		return (*tap)(key)
	}
	return nil
}

func (s *tappedStore) Get(space persistence.Space, key []byte) ([]byte, error) {
	if err := s.before(key); err != nil {
		return nil, err
	}
	return s.Memory.Get(space, key)
}

func (s *tappedStore) Scan(r persistence.Range, visit func(key, value []byte) bool) error {
	if err := s.before(r.From); err != nil {
		return err
	}
	return s.Memory.Scan(r, visit)
}

// No read is done under the gate or the queue's lock, or the commit inside it would never end.
// A crash at any of them leaves the whole effect of what was published, even if the message
// falls due before the broker is back.
func TestDecisionsReadWithNoLockAndOutliveACrashThere(t *testing.T) {
	for _, kind := range []struct {
		def         exchange.Definition
		route, drop message.Decision
		inTheEnd    int
	}{{delayedExchange, message.Release, message.Cancel, 40}, {halfExchange, message.Commit, message.Rollback, 1}} {
		t.Run(kind.def.Type, func(t *testing.T) {
			store := newTappedStore()
			c := newCore(t, store, smallBlocks).holding(kind.def)
			c.hold(0, 40, 3000, anHour)
			c.restart(false)

			var crashes []*persistence.Memory
			store.onRead(func([]byte) error {
				c.holdStats()
				c.must(c.committer.Flush())
				crashes = append(crashes, store.Clone())
				return nil
			})
			c.session.Publish([]vhost.Publication{toKeep("new", "new", time.Hour), decision("3", kind.drop), decision("30", kind.route)})
			c.decides("17", kind.drop, 1)
			store.onRead(nil)
			if got := c.routed(); !slices.Equal(got, []string{"30"}) || len(crashes) < 6 {
				t.Fatalf("%v are routed after %d reads", got, len(crashes))
			}
			for i, left := range crashes {
				after := newCore(t, left, smallBlocks)
				after.must(after.committer.Close())
				after.open(c.clock.Now().Add(2 * time.Hour))
				after.clock.Advance(0)
				got := slices.DeleteFunc(after.routed(), func(id string) bool { return id == "17" })
				if slices.Contains(got, "3") || !slices.Contains(got, "30") || len(got) != max(kind.inTheEnd-1, 1) {
					t.Fatalf("a crash at read %d routes %v", i, got)
				}
			}
		})
	}
}

func TestARetryJustAfterAStartReadsWithNoLock(t *testing.T) {
	store := newTappedStore()
	c := newCore(t, store, smallBlocks)
	c.declare("q", retryAfterAMinute)
	c.session.Publish(c.runOf(1, 1, true))
	c.rejectAll("q")
	c.restart(false)
	store.onRead(func([]byte) error { return c.committer.Flush() })
	c.session.Publish(c.runOf(1, 1, true))
	c.rejectAll("q")
	c.clock.Advance(time.Minute)
	if counts := c.rejectAll("q"); counts[1] != 2 {
		t.Errorf("the delivery counts are %v", counts)
	}
}

func TestADecisionReadsAsMuchAmongManyAsAmongFew(t *testing.T) {
	for def, d := range map[*exchange.Definition]message.Decision{&delayedExchange: message.Cancel, &halfExchange: message.Commit} {
		for _, n := range []int{1000, 10_000} {
			store := newTappedStore()
			c := newCore(t, store, blocklog.DefaultTuning()).holding(*def)
			c.hold(0, n, 100, anHour)
			c.restart(true)
			c.clock.Advance(0)
			reads := 0
			store.onRead(func([]byte) error {
				reads++
				return nil
			})
			c.decides(strconv.Itoa(n*3/4), d, 1)
			if reads != 2 {
				t.Errorf("%v among %d takes %d reads, want one for the index and one for the block", d, n, reads)
			}
		}
	}
}

// rewriteIndex stops the broker, and starts it again with each key of the index changed, or for
// a nil value deleted.
func (c *core) rewriteIndex(value []byte, complete bool) (keys int) {
	id := c.session.VHost().Exchange("x").ID
	c.must(c.committer.Close())
	change := &persistence.Commit{Number: c.store.Last() + 1}
	if !complete {
		change.Writes = append(change.Writes, persistence.Write{Key: binary.BigEndian.AppendUint16(commit.KindLog.Key(id), 320)})
	}
	all := persistence.Range{From: binary.BigEndian.AppendUint16(commit.KindMessages.Key(id), blocklog.IndexClass), To: commit.KindMessages.Key(id + 1)}
	c.must(c.store.Scan(all, func(key, _ []byte) bool {
		change.Writes = append(change.Writes, persistence.Write{Key: slices.Clone(key), Value: value})
		keys++
		return true
	}))
	c.must(c.store.Apply(change))
	c.open(c.clock.Now())
	return keys
}

func TestMessagesStoredWithoutAnIndexCanBeDecided(t *testing.T) {
	for _, diskFull := range []bool{false, true} {
		t.Run(fmt.Sprint("disk full: ", diskFull), func(t *testing.T) {
			const n = 600
			c := newCore(t, persistence.NewMemory(), smallBlocks).holding(delayedExchange)
			c.hold(0, n, 10, func(i int) time.Duration { return time.Duration(i*i+1) * time.Second })
			c.rewriteIndex(nil, false)
			c.committer.SetAlarm(diskFull)
			c.decides("599", message.Cancel, 1)
			c.clock.Advance(100 * 100 * time.Second)
			c.decides("100", message.Cancel, 1) // it is in the heap by now
			c.decides("101", message.Cancel, 1)
			c.decides("99", message.Cancel, 0)
			if listed, _, _ := c.session.ListDelayed("x", queue.Position{}, 10, "300"); len(listed) != 1 {
				t.Errorf("%d messages are listed for an id", len(listed))
			}
			c.restart(false)
			c.decides("400", message.Release, 1)
			if keys := c.rewriteIndex(nil, false); keys != n-104 {
				t.Errorf("the index has %d keys, want %d", keys, n-104)
			}
			c.clock.Advance(n * n * time.Second)
			if got := c.routed(); len(got) != n-3 || got[100] != "400" || got[101] != "102" {
				t.Errorf("%d messages are routed: %v", len(got), got)
			}
			if keys := c.rewriteIndex(nil, false); keys != 0 {
				t.Errorf("%d keys are left in the index", keys)
			}
		})
	}
}

func TestADamagedIndexIsMadeAgain(t *testing.T) {
	c := newCore(t, persistence.NewMemory(), smallBlocks).holding(halfExchange)
	c.hold(0, 30, 10, anHour)
	c.decides("1", message.Rollback, 1)
	c.rewriteIndex([]byte("damaged"), true)
	c.must(c.committer.Flush())
	report, err := check.Store(c.store)
	if err != nil || len(report.Findings) != 1 || !strings.Contains(report.Findings[0].Problem, "30 entries of its index") {
		t.Errorf("the check finds %+v, %v", report, err)
	}
	c.session.Publish([]vhost.Publication{decision("2", message.Commit), toKeep("1", "again", 0), decision("1", message.Commit)})
	if got, stats := c.routed(), c.holdStats(); !slices.Equal(got, []string{"2"}) || stats.Waiting != 28 {
		t.Errorf("%v are routed, and the counts are %+v", got, stats)
	}
}

func TestADecisionWaitsForAStoreThatCannotBeRead(t *testing.T) {
	for failing := 1; failing <= 2; failing++ { // the index, and then the block
		store := newTappedStore()
		c := newCore(t, store, smallBlocks).holding(delayedExchange)
		c.hold(0, 40, 3000, anHour)
		c.restart(false)
		c.clock.Advance(0)
		reads := 0
		store.onRead(func([]byte) error {
			if reads++; reads >= failing {
				return errors.New("input/output error")
			}
			return nil
		})
		if ended, err := c.session.Decide("x", "30", message.Cancel); err != nil || !ended.Pending {
			t.Fatalf("got %+v, %v", ended, err)
		}
		store.onRead(nil)
		c.clock.Advance(time.Hour)
		if got := c.routed(); len(got) != 39 || slices.Contains(got, "30") {
			t.Errorf("%v are routed", got)
		}
	}
}

func TestADecisionEndsAllEarlierMessagesOfItsIDAndNoLaterOne(t *testing.T) {
	for _, durable := range []bool{true, false} {
		def := delayedExchange
		def.Durable = durable
		c := newCore(t, persistence.NewMemory(), smallBlocks).holding(def)
		var run []vhost.Publication
		var want []string
		for i := range 5000 {
			run, want = append(run, toKeep("many", strconv.Itoa(i), time.Duration(5000-i)*time.Second+time.Minute)), append(want, strconv.Itoa(i))
		}
		c.session.Publish(run)
		c.must(c.committer.Flush())
		c.clock.Advance(time.Minute)
		c.session.Publish([]vhost.Publication{decision("many", message.Release), toKeep("many", "later", time.Hour)})
		c.clock.Advance(0)
		if got := c.routed(); !slices.Equal(got, want) || c.holdStats().Waiting != 1 {
			t.Errorf("%d messages are routed, and the counts are %+v", len(got), c.holdStats())
		}
	}
}

// Senders race each other, the checks, the wheel and the committer.
func TestEachCommittedMessageIsRoutedOnceWhateverRaces(t *testing.T) {
	const senders, each = 4, 400
	def := halfExchange
	def.Arguments = def.Arguments.With("x-check-interval", field.Int(20)).With("x-check-limit", field.Int(3))
	c := newCore(t, persistence.NewMemory(), smallBlocks).holding(def)
	var all sync.WaitGroup
	var sending atomic.Int32
	sending.Store(senders)
	for sender := range senders {
		s, err := c.registry.Connect(c.registry.Users.Get("user"), "/", nil)
		c.must(err)
		all.Go(func() {
			defer sending.Add(-1)
			random := rand.New(rand.NewPCG(uint64(sender), 0))
			for _, i := range random.Perm(each) {
				id, d := strconv.Itoa(i), message.Commit+message.Decision(i%2)
				run := []vhost.Publication{toKeep(id, id, 0), toKeep(strconv.Itoa(i/2), strconv.Itoa(i/2), 0), decision(id, d)}
				random.Shuffle(len(run), func(a, b int) { run[a], run[b] = run[b], run[a] })
				s.Publish(run[:1])
				s.Publish(run[1:])
				if random.IntN(10) == 0 {
					_ = c.committer.Flush() // the test's end reports a failure
					_, _, _ = s.ListHalf("x", queue.Position{}, 5, strconv.Itoa(i/2))
				}
			}
		})
	}
	for steps := 0; sending.Load() > 0 && steps < 100_000; steps++ {
		c.clock.Advance(7 * time.Millisecond)
		c.must(c.committer.Flush())
	}
	all.Wait()
	c.clock.Advance(0)
	got := c.routed()
	slices.Sort(got)
	if stats := c.holdStats(); len(got) != each/2 || len(slices.Compact(got)) != each/2 || stats.Waiting+stats.Pending != 0 || c.registry.Damaged() > 0 {
		t.Errorf("%d messages are routed, want %d; the counts are %+v", len(got), each/2, stats)
	}
}
