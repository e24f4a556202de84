package queue_test

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/settmq/settmq/exchange"
	"github.com/settmq/settmq/internal/blocklog"
	"github.com/settmq/settmq/internal/commit"
	"github.com/settmq/settmq/internal/field"
	"github.com/settmq/settmq/internal/message"
	"github.com/settmq/settmq/internal/queue"
	"github.com/settmq/settmq/internal/vhost"
	"github.com/settmq/settmq/persistence"
)

func isDedupKey(key []byte) bool {
	return len(key) > 27 && commit.Kind(key[0]) == commit.KindMessages && binary.BigEndian.Uint16(key[9:]) >= blocklog.HeldClass
}

// keyReads is a store that calls a function after each read of a deduplication key.
type keyReads struct {
	persistence.Store
	after func()
}

func (s *keyReads) Get(space persistence.Space, key []byte) ([]byte, error) {
	value, err := s.Store.Get(space, key)
	if isDedupKey(key) {
		s.after()
	}
	return value, err
}

func setting(name string, v any) field.Field {
	if n, ok := v.(int); ok {
		return field.Field{Name: name, Value: field.Int(int64(n))}
	}
	return field.Field{Name: name, Value: field.String(fmt.Sprint(v))}
}

var deduplicates = field.Field{Name: "x-message-deduplication", Value: field.Bool(true)}

// sendKey publishes a message whose body is its key.
func (c *core) sendKey(exchange, routingKey string, key int, headers ...field.Field) {
	p := message.Properties{
		DeliveryMode: message.Some[uint8](message.Persistent),
		Headers:      message.Some(append(field.Table{setting(message.DeduplicationHeader, key)}, headers...)),
	}
	m, _ := message.New(message.Envelope{Exchange: exchange, RoutingKey: routingKey}, p.Append(nil), []byte(strconv.Itoa(key)))
	c.session.Publish([]vhost.Publication{{Message: m}})
}

func (c *core) statsOf(name string) queue.Stats { return c.session.VHost().Queue(name).Stats() }

// storedKeys waits for the background deletes, and counts the keys in the store.
func (c *core) storedKeys() (n int) {
	for range 3 {
		c.must(c.committer.Flush())
	}
	c.must(c.store.Scan(persistence.Range{KeysOnly: true}, func(key, _ []byte) bool {
		if isDedupKey(key) {
			n++
		}
		return true
	}))
	return n
}

func (c *core) declareCache(name, typ string, size int, queue string) {
	_, err := c.session.DeclareExchange(exchange.Definition{Name: name, Type: typ, Durable: true, Arguments: field.Table{
		setting("x-delayed-type", "x-message-deduplication"), setting("x-cache-size", size),
	}})
	c.must(err)
	err = c.session.Bind(vhost.BindingDefinition{Source: name, Destination: queue})
	c.must(err)
}

func TestKeysAreReadOutsideTheGate(t *testing.T) {
	var reads atomic.Int64
	store := &keyReads{Store: persistence.NewMemory()}
	c := newCore(t, store, blocklog.DefaultTuning())
	store.after = func() {
		reads.Add(1)
		done := make(chan struct{})
		c.committer.Notify(c.committer.Sync(), func() { close(done) })
		select {
		case <-done:
		case <-time.After(10 * time.Second):
			t.Fatal("no commit gets past the read of a key")
		}
	}
	c.declare("twins", field.Table{deduplicates})
	c.declare("window", field.Table{deduplicates, setting("x-cache-ttl", 60_000)})
	c.declareCache("now", "x-message-deduplication", 100, "twins")
	c.declareCache("later", "x-delayed-message", 100, "window")
	for range 2 {
		c.sendKey("", "twins", 1)
		c.sendKey("", "window", 1)
		c.sendKey("now", "", 2)
		c.sendKey("later", "", 2, setting("x-delay", 1000))
	}
	c.clock.Advance(time.Hour) // the delays end, and the window is swept
	if a, b, n := c.statsOf("twins").Ready, c.statsOf("window").Ready, c.storedKeys(); a != 2 || b != 2 || n != 4 || reads.Load() == 0 {
		t.Errorf("the queues have %d and %d messages and %d keys are left after %d reads, want 2, 2 and 4", a, b, n, reads.Load())
	}
}

func TestKeyThatIsTakenDuringItsReadCounts(t *testing.T) {
	store := &keyReads{Store: persistence.NewMemory()}
	c := newCore(t, store, blocklog.DefaultTuning())
	c.declare("q", field.Table{deduplicates})
	store.after = func() {
		store.after = func() {}
		other := *c
		other.session, _ = c.registry.Connect(c.registry.Users.Get("user"), "/", nil)
		other.sendKey("", "q", 1)
		c.storedKeys()
	}
	c.sendKey("", "q", 1)
	if s := c.statsOf("q"); s.Ready != 1 || s.Duplicates != 1 {
		t.Errorf("got %d messages and %d duplicates, want one of each", s.Ready, s.Duplicates)
	}
}

func TestCacheKeepsAboutItsSizeInTheStore(t *testing.T) {
	c := newCore(t, persistence.NewMemory(), blocklog.DefaultTuning())
	c.declare("q", nil)
	c.declareCache("x", "x-message-deduplication", 50, "q")
	for key := range 2000 {
		c.sendKey("x", "", key)
		c.clock.Advance(time.Millisecond)
	}
	c.restart(false)
	for key := 1999; key >= 1949; key-- {
		c.sendKey("x", "", key)
	}
	if ready, n := c.statsOf("q").Ready, c.storedKeys(); ready != 2001 || n > 50+256 {
		t.Errorf("got %d messages and %d keys, want 2001 and at most 306", ready, n)
	}
}

func TestDuplicateOfARefusedMessageIsRefused(t *testing.T) {
	c := newCore(t, persistence.NewMemory(), blocklog.DefaultTuning())
	c.declare("q", field.Table{setting("x-max-length", 0), setting("x-overflow", "reject-publish")})
	c.declareCache("x", "x-message-deduplication", 50, "q")
	p := message.Properties{Headers: message.Some(field.Table{setting(message.DeduplicationHeader, 1)})}
	m, _ := message.New(message.Envelope{Exchange: "x"}, p.Append(nil), nil)
	run := []vhost.Publication{{Message: m, Mandatory: true}, {Message: m, Mandatory: true}}
	c.session.Publish(run)
	for i, p := range run {
		if !p.Refused || p.Unroutable {
			t.Errorf("message %d is refused: %v, and unroutable: %v", i, p.Refused, p.Unroutable)
		}
	}
}

func TestDamageFreesTheKeysThatMessagesHeld(t *testing.T) {
	c := newCore(t, persistence.NewMemory(), blocklog.DefaultTuning())
	c.declare("q", field.Table{deduplicates})
	c.sendKey("", "q", 1)
	c.must(c.committer.Close())
	var spoilt []persistence.Write
	c.must(c.store.Scan(persistence.Range{From: commit.KindMessages.Key(), To: (commit.KindMessages + 1).Key()}, func(key, value []byte) bool {
		if !isDedupKey(key) {
			spoilt = append(spoilt, persistence.Write{Key: bytes.Clone(key), Value: append(value, 7)})
		}
		return true
	}))
	c.must(c.store.Apply(&persistence.Commit{Number: c.store.Last() + 1, Writes: spoilt}))
	c.open(c.clock.Now())
	if d, _, err := c.session.Get("q", true); err != nil || !d.Message.IsZero() {
		t.Fatalf("got %v and %v, want no message", d, err)
	}
	c.sendKey("", "q", 1)
	if d, _, err := c.session.Get("q", true); err != nil || d.Message.IsZero() {
		t.Errorf("the key of the damaged message is still held: %v", err)
	}
}

// twinGame knows only which keys are in the queue. Those that the queue drops by
// itself it learns from the dead letters.
type twinGame struct {
	*core
	*rand.Rand
	in  map[int]bool
	out map[int]queue.Receipt
}

func (g *twinGame) get(name string, noAck bool) (key int, receipt queue.Receipt, ok bool) {
	d, _, err := g.session.Get(name, noAck)
	g.must(err)
	if d.Message.IsZero() {
		return 0, receipt, false
	}
	key, _ = strconv.Atoi(string(d.Message.Body()))
	return key, d.Receipt, true
}

func (g *twinGame) step() {
	switch n := g.IntN(200); {
	case n < 110:
		key, before := g.IntN(80), g.statsOf("q").Duplicates
		g.sendKey("", "q", key, setting("group", key%2))
		if duplicate := g.statsOf("q").Duplicates > before; duplicate != g.in[key] {
			g.tb.Fatalf("key %d is in the queue: %v; is a duplicate: %v", key, g.in[key], duplicate)
		}
		g.in[key] = true
	case n < 150:
		noAck := g.IntN(4) == 0
		if key, receipt, ok := g.get("q", noAck); ok && noAck {
			delete(g.in, key)
		} else if ok {
			g.out[key] = receipt
		}
	case n < 190 && len(g.out) > 0:
		key := slices.Sorted(maps.Keys(g.out))[g.IntN(len(g.out))]
		outcome := []queue.Outcome{queue.Ack, queue.Reject, queue.Requeue, queue.Lost}[g.IntN(4)]
		g.session.Op().SettleInSteps([]queue.Receipt{g.out[key]}, outcome)
		delete(g.out, key)
		g.in[key] = outcome != queue.Ack
	case n < 196:
		g.clock.Advance(time.Duration(g.IntN(100)) * time.Second)
	case n < 198:
		clear(g.out)
		g.restart(g.IntN(2) == 0)
	case n < 199:
		_, err := g.session.Purge("q")
		g.must(err)
		maps.DeleteFunc(g.in, func(key int, _ bool) bool { return g.out[key].Consumer == nil })
	default:
		g.must(g.committer.Flush())
	}
	g.clock.Advance(0)
	for key, _, ok := g.get("dead", true); ok; key, _, ok = g.get("dead", true) {
		delete(g.in, key)
	}
}

func TestAKeyIsHeldExactlyWhileItsMessageIsInTheQueue(t *testing.T) {
	options := []field.Table{
		{setting("x-queue-type", "quorum"), setting("x-delivery-limit", -1)}, {setting("x-max-length", 50)}, {setting("x-message-group-header", "group")},
		{setting("x-delayed-retry-type", "all"), setting("x-delayed-retry-min", 70_000)},
	}
	for seed := range uint64(48) {
		t.Run(fmt.Sprint("seed", seed), func(t *testing.T) {
			arguments := field.Table{deduplicates, setting("x-dead-letter-exchange", ""), setting("x-dead-letter-routing-key", "dead")}
			for i, option := range options {
				if seed>>i&1 == 1 {
					arguments = append(arguments, option...)
				}
			}
			tuning := blocklog.DefaultTuning()
			tuning.BlockMessages, tuning.DurableWindow = 4, 1
			g := twinGame{newCore(t, persistence.NewMemory(), tuning), rand.New(rand.NewPCG(seed, 0)), map[int]bool{}, map[int]queue.Receipt{}}
			g.declare("q", arguments)
			g.declare("dead", nil)
			for range 1000 {
				g.step()
			}
			maps.DeleteFunc(g.in, func(_ int, in bool) bool { return !in })
			if n := g.storedKeys(); n != len(g.in) {
				t.Errorf("the store has %d keys for %d messages", n, len(g.in))
			}
		})
	}
}
