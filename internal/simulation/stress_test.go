package simulation

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/settmq/settmq/exchange"
	"github.com/settmq/settmq/internal/backlog"
	"github.com/settmq/settmq/internal/blocklog"
	"github.com/settmq/settmq/internal/commit"
	"github.com/settmq/settmq/internal/field"
	"github.com/settmq/settmq/internal/history"
	"github.com/settmq/settmq/internal/message"
	"github.com/settmq/settmq/internal/queue"
	"github.com/settmq/settmq/internal/vhost"
	"github.com/settmq/settmq/persistence"

	storecheck "github.com/settmq/settmq/internal/tool/check"
)

var stressMessages = flag.Int("messages", 1500, "publish this many messages in the stress test")

const stressKeys = 7

// stress is a broker whose committer runs freely, with every feature in use at
// once. Each message goes, twice over, to a deduplicating queue with per-key
// order and retries and to a deduplicating stream, and once to a delayed exchange
// whose messages are dead-lettered and replayed.
type stress struct {
	*broker
	t      *testing.T
	ctx    context.Context
	cancel func()
	all    sync.WaitGroup
	owed   atomic.Int64 // acks and cancellations
}

// start runs a client until it returns or breaks a promise.
func (s *stress) start(client func(*vhost.Access)) {
	s.all.Go(func() {
		if err := catch(func() { client(s.session()) }); err != nil {
			s.t.Error(err)
			s.cancel()
		}
	})
}

func (s *stress) repeat(turn func(*vhost.Access)) {
	s.start(func(session *vhost.Access) {
		for s.ctx.Err() == nil {
			turn(session)
			time.Sleep(time.Millisecond) // leaves the processor to the others
		}
	})
}

// tally counts each message once, and with ordered each key's in their order.
type tally struct {
	name    string
	ordered bool
	done    []atomic.Bool
}

func (s *stress) tally(name string, ordered bool) *tally {
	s.owed.Add(int64(*stressMessages))
	return &tally{name, ordered, make([]atomic.Bool, *stressMessages)}
}

func (s *stress) count(t *tally, id int) {
	if t.ordered && id >= stressKeys && !t.done[id-stressKeys].Load() {
		violate("%s: message %d overtakes its key's last", t.name, id)
	}
	if t.done[id].Swap(true) {
		violate("%s: message %d comes twice", t.name, id)
	}
	if s.owed.Add(-1) == 0 {
		s.cancel()
	}
}

// consume is a consumer that fails some messages, and now and then dies.
func (s *stress) consume(t *tally, name string, failure queue.Outcome, arguments ...field.Field) {
	s.repeat(func(*vhost.Access) {
		k := s.worker(name, 1+rand.IntN(30), arguments...)
		var held []queue.Receipt
		for range 20 {
			for _, d := range k.await(s.committer) {
				switch id, n := parcelOf(d.Message).id, rand.IntN(40); {
				case n == 0:
					held = append(held, d.Receipt)
				case n < 4:
					s.settle([]queue.Receipt{d.Receipt}, failure)
				default:
					s.count(t, id)
					s.settle([]queue.Receipt{d.Receipt}, queue.Ack)
				}
			}
		}
		k.die(held)
	})
}

func (s *stress) declare() {
	session, once := s.session(), field.Field{Name: "x-message-deduplication", Value: field.Bool(true)}
	must(session.DeclareExchange(exchange.Definition{
		Name: later, Type: "x-delayed-message", Durable: true, Arguments: field.Table{text("x-delayed-type", "fanout")},
	}))
	window := number("x-cache-ttl", year.Milliseconds())
	recorded := text("x-history-age", "1Y")
	declare(session, "work", once, window, recorded, text("x-message-group-header", "key"), text("x-delayed-retry-type", "all"), number("x-delayed-retry-min", 100))
	declare(session, "log", once, window, text("x-queue-type", "stream"))
	declare(session, "brief", once, number("x-cache-ttl", 50), text("x-queue-type", "stream"), text("x-max-age", "5s"), number("x-max-length-bytes", 50_000))
	declare(session, "due", recorded, text("x-dead-letter-exchange", ""), text("x-dead-letter-routing-key", "dead"))
	declare(session, "dead", recorded)
	for name, source := range map[string]string{"work": fanout, "log": fanout, "brief": fanout, "due": later} {
		check(session.Bind(vhost.BindingDefinition{Source: source, Destination: name}))
	}
}

func stressParcel(id int) parcel {
	p := parcel{id: id, size: 4 << (id % 8), persistent: id%4 > 0}
	if id%100 == 0 {
		p.size = 33_000
	}
	return p
}

func (s *stress) publish() {
	for range 2 {
		s.start(func(session *vhost.Access) {
			for id := range *stressMessages {
				keys := headers(number("key", int64(id%stressKeys)), number("x-deduplication-header", int64(id)))
				session.Publish([]vhost.Publication{stressParcel(id).to(fanout, "", keys)})
				if id%10 == 0 {
					check(s.committer.Flush())
				}
			}
		})
	}
	s.start(func(session *vhost.Access) {
		for id := range *stressMessages {
			properties := headers(number("x-delay", 1+rand.Int64N(90_000)))
			properties.MessageID.Set(strconv.Itoa(id))
			session.Publish([]vhost.Publication{stressParcel(id).to(later, "", properties)})
			if id%10 == 0 {
				check(s.committer.Flush())
			}
		}
	})
}

// operate does what an operator can, and churns the readers of the brief stream.
func (s *stress) operate(delayed *tally) {
	s.repeat(func(session *vhost.Access) {
		page, _, err := session.ListDelayed(later, queue.Position{}, 20, "")
		check(err)
		if len(page) > 0 {
			id, d := parcelOf(page[rand.IntN(len(page))].Message).id, message.Cancel+message.Decision(rand.IntN(2))
			if must(session.Decide(later, strconv.Itoa(id), d)).Count > 0 && d == message.Cancel {
				s.count(delayed, id)
			}
		}
		must(session.Replay(context.Background(), "dead", backlog.Selection{}))
		_, _, err = session.History(context.Background(), "", history.Query{Key: strconv.Itoa(rand.IntN(*stressMessages)), Count: 5})
		check(err)
		for _, q := range session.VHost().Queues() {
			_, _, err := backlog.Peek(q, backlog.Cursor{}, 5)
			check(err)
			q.Stats()
			q.Oldest()
			q.Groups()
		}
	})
	for i := range 2 {
		s.repeat(func(session *vhost.Access) {
			name := fmt.Sprint("group", i)
			lone, member := s.worker("brief", 20, text("x-stream-offset", "first")), s.worker("brief", 20, text("x-stream-group", name))
			check(session.Rewind("brief", name, field.String("2s")))
			for _, k := range []*worker{lone, member} {
				var receipts []queue.Receipt
				for _, d := range k.await(s.committer) {
					receipts = append(receipts, d.Receipt)
				}
				k.die(receipts)
			}
			if rand.IntN(3) == 0 {
				check(session.DeleteGroup("brief", name))
			}
		})
	}
}

func TestEveryFeatureAtOnce(t *testing.T) {
	t.Run("one commit at a time", func(t *testing.T) { everyFeatureAtOnce(t, false) })
	t.Run("commits overlap", func(t *testing.T) { everyFeatureAtOnce(t, true) })
}

func everyFeatureAtOnce(t *testing.T, pipelined bool) {
	tuning := blocklog.Tuning{Budget: 256 << 10, DurableWindow: 4 << 10, SpillWindow: 4 << 10, BlockMessages: 16}
	store := persistence.NewMemory()
	s := &stress{broker: openOn(&disk{Memory: store, write: store.Apply, pipelined: pipelined}, commit.Limits{}, tuning, start), t: t}
	s.ctx, s.cancel = context.WithTimeout(t.Context(), 5*time.Minute) // only a stall takes that long
	defer s.cancel()
	s.declare()

	work, group, delayed := s.tally("work", true), s.tally("the group", true), s.tally("delayed", false)
	s.publish()
	for range 3 {
		s.consume(work, "work", queue.Nack)
		s.consume(group, "log", queue.Requeue, text("x-stream-group", "g"), text("x-message-group-header", "key"))
		s.consume(delayed, "due", queue.Reject)
	}
	s.operate(delayed)
	s.repeat(func(*vhost.Access) { s.clock.Advance(700 * time.Millisecond) })
	s.all.Wait()

	s.close()
	s.checkUndamaged()
	if s.owed.Load() != 0 {
		t.Fatalf("%d messages never came", s.owed.Load())
	}
	if report := must(storecheck.Store(s.disk.Memory)); len(report.Findings) > 0 {
		t.Errorf("the check of the store finds %+v", report.Findings)
	}
	again := open(s.disk.Memory, tuning, s.clock.Now())
	defer again.close()
	if err := catch(func() {
		if acks, incomplete := again.checkAllStoriesEnd("work"); acks != *stressMessages || incomplete > 0 {
			violate("the history of work has %d acks, and %d incomplete stories", acks, incomplete)
		}
		again.checkAllStoriesEnd("due")
		again.checkAllStoriesEnd("dead")
	}); err != nil {
		t.Error(err)
	}
	for name, want := range map[string]int{"work": 0, "due": 0, "dead": 0, "log": *stressMessages} {
		if stats := again.VHost("/").Queue(name).Stats(); stats.Ready+stats.Scheduled != want {
			t.Errorf("%s is left with %+v, want %d messages", name, stats, want)
		}
	}
}
