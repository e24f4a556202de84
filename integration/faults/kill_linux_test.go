package faults

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

var kills = flag.Int("kills", 6, "kill the broker this many times in the soak")

func TestKillDuringConfirmedPublishing(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	p := serve(t, dir)
	c := dial(t, p.url)
	c.declare("orders", nil)
	s := c.publish(streamTo("orders", 200), endless)
	eventually(t, "messages are confirmed", func() bool { return s.confirmed.Load() > 10_000 })
	p.crash()
	s.awaitEnd()

	c = dial(t, serve(t, dir).url)
	stored := uint64(c.declare("orders", nil))
	if stored < s.confirmed.Load() || stored > s.sent.Load() {
		t.Fatalf("%d messages are stored, of %d confirmed and %d sent", stored, s.confirmed.Load(), s.sent.Load())
	}
	c.read("orders", 1000).upTo(stored)
}

func TestKillAfterDeleteOk(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	p := serve(t, dir)
	c := dial(t, p.url)
	c.declare("gone", nil)
	c.publish(streamTo("gone", 40_000), 100).finish(t)
	_, err := c.QueueDelete("gone", false, false, false)
	must(t, err)
	p.crash()
	mustBeSound(t, dir)

	url := serve(t, dir).url
	if _, err := dial(t, url).QueueDeclarePassive("gone", true, false, false, false, nil); err == nil {
		t.Fatal("the queue is back")
	}
	if n := dial(t, url).declare("gone", nil); n != 0 {
		t.Fatalf("a new queue of that name has %d messages", n)
	}
}

// ledger is what a stream has had confirmed, over all of the broker's lives.
type ledger struct {
	*stream
	// doubtful are the ranges, both ends included, that were sent and not
	// confirmed before a kill. Only those may be missing.
	doubtful [][2]uint64
	oldUpTo  uint64 // the last number sent in an earlier life
	stopped  bool   // a life ended in good order, which marks fewer as redelivered
}

func (l *ledger) mayBeMissing(n uint64) bool {
	return slices.ContainsFunc(l.doubtful, func(r [2]uint64) bool { return r[0] <= n && n <= r[1] })
}

// account is what consumers have done to one queue.
type account struct {
	name   string
	ledger *ledger
	acked  uint64 // messages up to here may be gone
	synced uint64 // and up to here must be
	// recovered counts the messages that came through a kill.
	recovered int
}

// consume reads until the broker is killed or message last has come.
func (a *account) consume(c *client, deliveries <-chan amqp.Delivery, last uint64) error {
	previous := a.synced
	for d := range deliveries {
		n, err := numberOf(&d)
		if err != nil {
			return err
		}
		if n <= previous {
			return fmt.Errorf("%s: message %d comes after %d was delivered or gone for good", a.name, n, previous)
		}
		for missing := max(previous, a.acked) + 1; missing < n; missing++ {
			if !a.ledger.mayBeMissing(missing) {
				return fmt.Errorf("%s: confirmed message %d is lost", a.name, missing)
			}
		}
		if old := n <= a.ledger.oldUpTo; old != d.Redelivered && !a.ledger.stopped {
			return fmt.Errorf("%s: message %d has redelivered %v", a.name, n, d.Redelivered)
		} else if old && n > a.acked {
			a.recovered++
		}
		previous, a.acked = n, max(a.acked, n)
		if d.Ack(false) != nil || n == last {
			break
		}
		// A durable answer comes after all that went before it is synced.
		if n%300 == 0 && c.ExchangeDeclare("fence", "direct", true, false, false, false, nil) == nil {
			a.synced = n
		}
	}
	return nil
}

type soak struct {
	t        *testing.T
	dir      string
	ledgers  []*ledger
	accounts []*account
	startUp  time.Duration
	moments  map[string]int
	binary   string
	end      func(*process) // how a life ends
}

func newSoak(t *testing.T, dir string, end func(*process)) *soak {
	direct, fanout := &ledger{stream: &stream{key: "direct"}}, &ledger{stream: &stream{exchange: "amq.fanout"}}
	return &soak{
		t: t, dir: dir, ledgers: []*ledger{direct, fanout}, moments: map[string]int{}, startUp: 40 * time.Millisecond,
		accounts: []*account{{name: "direct", ledger: direct}, {name: "classic", ledger: fanout}, {name: "quorum", ledger: fanout}},
		binary:   *binaryPath, end: end,
	}
}

// TestSoak kills the broker at random while it takes, delivers and purges
// messages, while it starts, and while it reclaims space.
func TestSoak(t *testing.T) {
	t.Parallel()
	s := newSoak(t, t.TempDir(), (*process).crash)
	s.run(*kills)
	s.verify()
}

func (s *soak) run(lives int) {
	for i := range lives {
		switch i % 10 {
		case 0, 3, 6:
			s.killDuringStart()
		case 4, 8:
			s.killDuringReclaim()
		default:
			s.killDuringWork()
		}
		if i%50 == 49 {
			mustBeSound(s.t, s.dir)
		}
	}
}

// verify consumes all that is left, after which the space must come back.
func (s *soak) verify() {
	t, p := s.t, s.start()
	var last [2]uint64
	for i, l := range s.ledgers {
		l.size, l.window, l.before, last[i] = func(uint64) int { return 8 }, 1, nil, l.sent.Load()+1
		dial(t, p.url).publish(l.stream, last[i]).finish(t)
	}
	recovered := 0
	for _, a := range s.accounts {
		r := dial(t, p.url).read(a.name, 200)
		must(t, a.consume(r.client, r.deliveries, a.ledger.sent.Load()))
		if a.acked != a.ledger.sent.Load() {
			t.Fatalf("%s ends at message %d of %d", a.name, a.acked, a.ledger.sent.Load())
		}
		recovered += a.recovered
	}
	_, err := dial(t, p.url).QueuePurge("scratch", false)
	must(t, err)
	eventually(t, "the space is back", func() bool { return inBadger(s.dir) < 16*mib })
	p.stop()
	mustBeSound(t, s.dir)
	t.Logf("lives ended: %v; %d messages sent, and %d delivered only in a later life; %d KiB left",
		s.moments, last[0]+last[1], recovered, inBadger(s.dir)>>10)
}

func (s *soak) start() *process {
	began := time.Now()
	p := launch(s.t, append([]string{s.binary}, serveCommand(s.dir, "--log-level", "debug")[1:]...))
	p.await("it was ready", p.ready)
	s.startUp = time.Since(began)
	c := dial(s.t, p.url)
	c.declare("direct", nil)
	c.declare("scratch", nil)
	c.declare("classic", nil)
	c.declare("quorum", amqp.Table{"x-queue-type": "quorum"})
	must(s.t, c.QueueBind("classic", "", "amq.fanout", false, nil))
	must(s.t, c.QueueBind("quorum", "", "amq.fanout", false, nil))
	return p
}

func (s *soak) killDuringStart() {
	p := launch(s.t, serveCommand(s.dir))
	time.Sleep(rand.N(s.startUp))
	s.end(p)
	if p.url == "" {
		s.moments["starting"]++
	} else {
		s.moments["just started"]++
	}
}

func (s *soak) killDuringWork() {
	p := s.start()
	for _, l := range s.ledgers {
		l.window, l.before = []int{1, 20, 500}[rand.N(3)], nil
		l.size = func(n uint64) int {
			switch {
			case n%4001 == 0:
				return 5 * mib
			case n%101 == 0:
				return 70_000
			}
			return 8 + int(n%1500)
		}
	}
	s.work(p, rand.N(3) > 0, func() { time.Sleep(rand.N(time.Duration([]int{300, 300, 1500}[rand.N(3)]) * time.Millisecond)) })
	s.moments["working"]++
}

// killDuringReclaim makes garbage, and then only adds messages too large to be
// merged, since reclaim waits for deletes to pause.
func (s *soak) killDuringReclaim() {
	p := s.start()
	c := dial(s.t, p.url)
	c.publish(streamTo("scratch", mib), 50).finish(s.t)
	_, err := c.QueuePurge("scratch", false)
	must(s.t, err)
	reclaimed, tablesBefore := p.logs("reclaimed space"), s.tables()
	for _, l := range s.ledgers {
		l.window, l.size, l.before = 1, func(uint64) int { return 17_000 }, func(uint64) { time.Sleep(5 * time.Millisecond) }
	}
	moment := "reclaiming"
	s.work(p, false, func() {
		// Ending a value log, like merging, begins by writing a table.
		for deadline := time.Now().Add(3 * time.Second); slices.Equal(s.tables(), tablesBefore); time.Sleep(time.Millisecond) {
			if time.Now().After(deadline) {
				moment = "working"
				return
			}
		}
		time.Sleep(rand.N(rand.N(30*time.Millisecond) + 1))
	})
	select {
	case <-reclaimed:
		moment = "just reclaimed"
	default:
	}
	s.moments[moment]++
}

func (s *soak) tables() []string {
	names, err := filepath.Glob(filepath.Join(s.dir, "*.sst"))
	must(s.t, err)
	return names
}

// work publishes, and perhaps consumes, and kills the broker after until.
func (s *soak) work(p *process, consume bool, until func()) {
	var consumers sync.WaitGroup
	for _, a := range s.accounts {
		if consume {
			r := dial(s.t, p.url).read(a.name, 200)
			consumers.Go(func() {
				if err := a.consume(r.client, r.deliveries, endless); err != nil {
					s.t.Error(err)
				}
			})
		}
	}
	for _, l := range s.ledgers {
		dial(s.t, p.url).publish(l.stream, endless)
	}
	until()
	s.end(p)
	consumers.Wait()
	if s.t.Failed() {
		s.t.FailNow()
	}
	for _, l := range s.ledgers {
		l.awaitEnd()
		l.oldUpTo = l.sent.Load()
		l.doubtful = append(l.doubtful, [2]uint64{l.confirmed.Load() + 1, l.oldUpTo})
	}
}
