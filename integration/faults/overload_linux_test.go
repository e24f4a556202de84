package faults

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

var (
	overloadFor  = flag.Duration("overload", 6*time.Second, "overload the broker for this long")
	overloadDir  = flag.String("overload-dir", "", "in this empty directory, in place of a tmpfs of 600 MiB")
	overloadSeed = flag.Uint64("overload-seed", 1, "with this seed")
)

// overload is many clients, careless ones among them, on a small disk.
type overload struct {
	*process
	ctx     context.Context // ends when the time is up
	clients sync.WaitGroup
	seeds   uint64
	ebb     atomic.Bool // consumers rest, so that the disk fills
	debts   []*debt
	unread  []string // queues that are only ever purged
}

// debt is what one queue owes: every message that a stream has had confirmed.
type debt struct {
	queue string
	from  *stream
	whole atomic.Uint64 // all messages up to this one have come
}

func (o *overload) random() *rand.Rand {
	o.seeds++
	return rand.New(rand.NewPCG(*overloadSeed, o.seeds))
}

// rest waits for a random time up to longest, and reports whether there is time left.
func (o *overload) rest(r *rand.Rand, longest time.Duration) bool {
	select {
	case <-o.ctx.Done():
		return false
	case <-time.After(time.Duration(r.Int64N(int64(min(longest, *overloadFor/3))))):
		return true
	}
}

// repeat has a client act again and again.
func (o *overload) repeat(longestRest time.Duration, act func(*rand.Rand) error) {
	r := o.random()
	o.clients.Go(func() {
		for o.rest(r, longestRest) {
			if err := act(r); err != nil {
				o.t.Error(err)
				return
			}
		}
	})
}

// flow publishes bursts of messages of up to a given size.
func (o *overload) flow(s *stream, largest, burst int) *stream {
	r := o.random()
	s.size = func(uint64) int { return 8 + r.IntN(largest>>r.IntN(6)) }
	s.window = burst
	s.before = func(uint64) {
		if r.IntN(burst) == 0 && !o.rest(r, time.Second) {
			s.halted.Store(true)
		}
	}
	return dial(o.t, o.url).publish(s, endless)
}

// owe consumes a queue, except in an ebb, and keeps its debt.
func (o *overload) owe(queue string, from *stream) {
	l, r := &debt{queue: queue, from: from}, dial(o.t, o.url).read(queue, 50)
	o.debts = append(o.debts, l)
	go func() {
		early := map[uint64]bool{}
		for d := range r.deliveries {
			for o.ebb.Load() && o.ctx.Err() == nil {
				time.Sleep(50 * time.Millisecond)
			}
			n, err := numberOf(&d)
			if err != nil || early[n] || n <= l.whole.Load() {
				o.t.Errorf("%s delivers message %d twice, or changed: %v", queue, n, err)
			}
			for early[n] = true; early[l.whole.Load()+1]; {
				delete(early, l.whole.Add(1))
			}
			_ = d.Ack(false) // a closed channel shows in the debt
		}
	}()
}

func (o *overload) purgeNowAndThen(queues []string) {
	c := dial(o.t, o.url)
	o.unread = append(o.unread, queues...)
	o.repeat(10*time.Second, func(*rand.Rand) (err error) {
		for i := 0; i < len(queues) && err == nil && !o.ebb.Load(); i++ {
			_, err = c.QueuePurge(queues[i], i < len(queues)-1)
		}
		return err
	})
}

// spread declares an exchange with queues. The first two are owed what reaches it.
func (o *overload) spread(exchange, kind string, queues int) (owed []string) {
	c := dial(o.t, o.url)
	must(o.t, c.ExchangeDeclare(exchange, kind, true, false, false, false, amqp.Table{"x-delayed-type": "fanout"}))
	all := c.fanout(exchange, queues, nil)
	o.purgeNowAndThen(all[2:])
	return all[:2:2]
}

func (o *overload) startFlows() {
	c := dial(o.t, o.url)
	oweAll := func(queues []string, from *stream) {
		for _, queue := range queues {
			o.owe(queue, from)
		}
	}
	oweAll(o.spread("wide", "fanout", 500), o.flow(&stream{exchange: "wide"}, 40_000, 200))
	oweAll(o.spread("transient", "fanout", 20), o.flow(&stream{exchange: "transient", transient: true}, 100_000, 100))
	oweAll(o.spread("later", "x-delayed-message", 30), o.flow(&stream{exchange: "later", headers: amqp.Table{"x-delay": 2000}}, 20_000, 300))

	dead := o.spread("dead", "fanout", 10)
	c.declare("expiring", amqp.Table{"x-message-ttl": 1500, "x-dead-letter-exchange": "dead"})
	c.declare("dead twice", nil)
	c.declare("capped", amqp.Table{"x-max-length": 0, "x-dead-letter-exchange": "", "x-dead-letter-routing-key": "dead twice"})
	must(o.t, c.QueueBind("capped", "", "dead", false, nil))
	oweAll(append(dead, "dead twice"), o.flow(&stream{key: "expiring"}, 20_000, 300))

	c.declare("large", nil)
	o.owe("large", o.flow(&stream{key: "large"}, 8*mib, 2))
	c.declare("log", amqp.Table{"x-queue-type": "stream", "x-max-length-bytes": 20 * mib})
	o.debts = append(o.debts, &debt{from: o.flow(&stream{key: "log"}, 200_000, 30)})
	o.repeat(time.Second, o.readStream)

	c.declare("transacted", nil)
	o.transact("transacted")
}

// readStream reads a part of the stream, alone or in one of a few groups.
func (o *overload) readStream(r *rand.Rand) error {
	conn, socket, err := connect(o.url)
	if err != nil {
		return err
	}
	defer func() { _ = socket.Close() }() // it leaves without a word
	arguments := amqp.Table{"x-stream-offset": "first"}
	if r.IntN(2) == 0 {
		arguments["x-stream-group"] = fmt.Sprint(r.IntN(20))
	}
	ch, err := conn.Channel()
	if err != nil {
		return err
	}
	_ = ch.Qos(20, 0, false) // a failure fails Consume too
	deliveries, err := ch.Consume("log", "", false, false, false, false, arguments)
	for n := r.IntN(500); n > 0 && err == nil; n-- {
		select {
		case d, ok := <-deliveries:
			if !ok {
				return errors.New("a reader of the stream was cut off")
			}
			if _, err = numberOf(&d); err == nil {
				err = d.Ack(false)
			}
		case <-time.After(100 * time.Millisecond):
			return nil
		}
	}
	return err
}

// transact commits or rolls back transactions of up to 20 MB.
func (o *overload) transact(queue string) {
	c, committed := dial(o.t, o.url), new(stream)
	must(o.t, c.Tx())
	o.owe(queue, committed)
	o.repeat(5*time.Second, func(r *rand.Rand) error {
		first, count := committed.confirmed.Load()+1, 1+r.Uint64N(200)
		for n := first; n < first+count; n++ {
			if err := c.Publish("", queue, false, false, amqp.Publishing{DeliveryMode: amqp.Persistent, Body: numbered(n, 100_000)}); err != nil {
				return err
			}
		}
		if r.IntN(4) == 0 {
			return c.TxRollback()
		}
		err := c.TxCommit()
		committed.confirmed.Add(count)
		return err
	})
}

// misbehave is a few clients of one careless kind, who then vanish.
func (o *overload) misbehave(r *rand.Rand) error {
	gone := make(chan struct{})
	defer close(gone)
	kinds := append(hoarders(), hoarder{"endless declares", 1, func(ch *amqp.Channel, _ *stallingSocket) {
		for err := error(nil); err == nil; {
			_, err = ch.QueueDeclare(fmt.Sprint(rand.Uint64()), false, false, true, true, nil)
		}
	}})
	kind := kinds[r.IntN(len(kinds))]
	for range kind.clients {
		ch, socket, err := dialStalling(o.url, gone)
		if err != nil {
			return err
		}
		go kind.hoard(ch, socket)
	}
	o.rest(r, 15*time.Second)
	return nil
}

// watchBystander returns the longest that a modest publisher has waited for a confirm
// while it was not blocked, once the time is up.
func (o *overload) watchBystander() (longest time.Duration, confirms, alarms int) {
	b := o.bystander()
	for o.ctx.Err() == nil {
		began, blockings := time.Now(), b.blockings.Load()
		confirm, err := b.PublishWithDeferredConfirm("", "q", false, false, amqp.Publishing{DeliveryMode: amqp.Persistent, Body: noise[:1000]})
		must(o.t, err)
		if acked, err := confirm.WaitContext(o.ctx); err == nil && !acked {
			o.t.Fatalf("the bystander's message is refused:\n%s", o.output())
		}
		if b.blockings.Load() != blockings {
			alarms++
			continue
		}
		waited := time.Since(began)
		if waited > 700*time.Millisecond {
			o.t.Logf("%s: the bystander waited %v", began.Format(time.TimeOnly), waited)
		}
		longest, confirms = max(longest, waited), confirms+1
		time.Sleep(20 * time.Millisecond)
	}
	return longest, confirms, alarms
}

func TestOverloadLosesNothingAndStopsNobody(t *testing.T) {
	dir := *overloadDir
	if dir == "" {
		dir = smallFilesystem(t, "size=600m")
	}
	o := &overload{process: serveShared(t, dir, containerLimit, "", "--pprof").staysUnder(512 * mib)}
	var cancel context.CancelFunc
	o.ctx, cancel = context.WithTimeout(t.Context(), *overloadFor)
	defer cancel()
	defer func() {
		if t.Failed() {
			for _, l := range o.debts {
				t.Logf("%q has delivered %d of %d", l.queue, l.whole.Load(), l.from.confirmed.Load())
			}
			t.Log(regexp.MustCompile(`.*"connection lost".*\n`).ReplaceAllString(o.output(), ""))
		}
	}()
	space := watch(func() int64 { return allocated(dir) })

	o.startFlows()
	c := dial(t, o.url)
	c.declare("q", amqp.Table{"x-max-length": 12}) // for those who never read
	o.debts = append(o.debts, &debt{from: o.flow(&stream{key: "q"}, 4*mib, 2)})
	o.repeat(5*time.Second, o.misbehave)
	o.repeat(40*time.Second, func(*rand.Rand) error {
		o.ebb.Store(!o.ebb.Load())
		return nil
	})
	longest, confirms, alarms := o.watchBystander()

	o.ebb.Store(false)
	delivered := o.settleDebts()
	t.Logf("%d messages were owed and delivered; the directory peaked at %d MiB", delivered, space()/mib)
	t.Logf("the bystander met %d alarms, and otherwise waited at most %v for one of %d confirms", alarms, longest, confirms)
	o.stop()
	mustBeSound(t, dir)
}

// settleDebts empties the queues that nobody reads until all publishers have ended and
// all that is owed has come, and returns how much that is.
func (o *overload) settleDebts() (delivered uint64) {
	var ended atomic.Bool
	go func() {
		o.clients.Wait()
		finished := map[*stream]bool{}
		for _, l := range o.debts {
			if s := l.from; s.done != nil && !finished[s] {
				finished[s] = true
				if err := <-s.done; err != nil {
					o.t.Error(err)
				}
			}
		}
		ended.Store(true)
	}()
	c := dial(o.t, o.url)
	eventually(o.t, "every confirmed message is delivered", func() bool {
		for _, queue := range o.unread {
			_, err := c.QueuePurge(queue, false)
			must(o.t, err)
		}
		return ended.Load() && !slices.ContainsFunc(o.debts, func(l *debt) bool {
			return l.queue != "" && l.whole.Load() < l.from.confirmed.Load()
		})
	})
	for _, l := range o.debts {
		delivered += l.whole.Load()
	}
	return delivered
}
