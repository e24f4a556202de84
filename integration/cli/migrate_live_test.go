package cli

import (
	"context"
	"flag"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

var liveStage = flag.Int("live-stage", 100, "how many messages each queue carries in each stage of the live move")

func (m *migration) live(flags string) string {
	return "migrate " + flags + " --from " + m.from.url + " --vhost " + m.name
}

// app is a client that can be moved: it starts on the other broker, and then stops in good order on this one.
type app struct {
	t    *testing.T
	work func(ctx context.Context, ch *amqp.Channel, ready func())
	stop func()
}

func (a *app) moveTo(url, vhost string) {
	previous := a.stop
	conn, err := amqp.DialConfig(url, amqp.Config{Vhost: vhost})
	must(a.t, err)
	ch, err := conn.Channel()
	must(a.t, err)
	ctx, cancel := context.WithCancel(context.Background())
	ready, done := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(done)
		a.work(ctx, ch, func() { close(ready) })
	}()
	<-ready
	a.stop = sync.OnceFunc(func() {
		cancel()
		<-done
		_ = ch.Close()
		_ = conn.Close()
	})
	a.t.Cleanup(a.stop)
	if previous != nil {
		previous()
	}
}

// tally is what the consumers of one queue have seen.
type tally struct {
	mu                  sync.Mutex
	seen                map[int]bool
	highest             int
	repeats, late, keys int
	last                time.Time
	longestGap          time.Duration
}

func (c *tally) note(d amqp.Delivery) {
	n, _ := strconv.Atoi(string(d.Body))
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case c.seen[n]:
		c.repeats++
	case n < c.highest:
		c.late++
	}
	if d.RoutingKey != "order.placed" || d.UserId == "" {
		c.keys++
	}
	if !c.last.IsZero() {
		c.longestGap = max(c.longestGap, time.Since(c.last))
	}
	c.seen[n], c.highest, c.last = true, max(c.highest, n), time.Now()
}

func (c *tally) count() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return len(c.seen)
}

func consumerOf(t *testing.T, queue string, c *tally) *app {
	return &app{t: t, work: func(ctx context.Context, ch *amqp.Channel, ready func()) {
		_ = ch.Qos(20, 0, false)
		deliveries, err := ch.ConsumeWithContext(ctx, queue, "", false, false, false, false, nil)
		ready()
		if err != nil {
			t.Error(err)
			return
		}
		for d := range deliveries {
			c.note(d)
			_ = d.Ack(false)
		}
		if ctx.Err() == nil {
			t.Errorf("the consumer of %s was stopped", queue)
		}
		// RabbitMQ drops the acks that a closing channel still has for a quorum queue.
		_, _ = ch.QueueDeclarePassive(queue, true, false, false, false, nil)
	}}
}

// The publisher moves while one of its queues is still read on the old broker, and on the way back too.
func TestMigrateLiveAndBack(t *testing.T) {
	m := newMigration(t)
	m.source("declare exchange orders --type topic")
	for _, queue := range []string{"classic --type classic", "quorum --type quorum", "unread"} {
		m.source("declare queue "+queue, "bind orders "+strings.Fields(queue)[0]+" order.*")
	}
	var first []struct{ Name string } // which newMigration has opened
	eventually(t, "the connection's being listed", func() bool {
		m.from.decode(&first, "list connections --vhost "+m.name)
		return len(first) > 0
	})
	m.from.run("delete connection", first[0].Name)
	tallies := map[string]*tally{"classic": {seen: map[int]bool{}}, "quorum": {seen: map[int]bool{}}}
	classic, quorum := consumerOf(t, "classic", tallies["classic"]), consumerOf(t, "quorum", tallies["quorum"])
	var turn sync.Mutex // the two instances of the publisher overlap, and keep one order
	var published atomic.Int64
	publisher := &app{t: t, work: func(ctx context.Context, ch *amqp.Channel, ready func()) {
		_ = ch.Confirm(false)
		for ready(); ctx.Err() == nil; time.Sleep(10 * time.Millisecond) {
			turn.Lock()
			var confirms []*amqp.DeferredConfirmation
			for range 10 {
				body := strconv.AppendInt(nil, published.Add(1)-1, 10)
				c, _ := ch.PublishWithDeferredConfirm("orders", "order.placed", false, false, amqp.Publishing{DeliveryMode: 2, UserId: m.name, Body: body})
				confirms = append(confirms, c)
			}
			for _, c := range confirms {
				if c == nil || !c.Wait() {
					t.Error("a publish has failed")
				}
			}
			turn.Unlock()
		}
	}}
	caughtUp := func(more int) {
		t.Helper()
		goal := int(published.Load()) + more
		eventually(t, "the consumers' progress", func() bool { return min(tallies["classic"].count(), tallies["quorum"].count()) >= goal })
	}
	move := func(url string, apps ...*app) {
		t.Helper()
		for _, a := range apps {
			a.moveTo(url, m.name)
			if publisher.stop != nil {
				caughtUp(*liveStage)
			}
		}
	}

	move(m.amqpThere, classic, quorum, publisher)
	m.to.has(m.to.run(m.live("--live")), "The brokers are linked")
	move(m.amqpHere, classic, publisher)
	eventually(t, "the last client's being listed", func() bool { return strings.Contains(m.to.run(m.live("--status")), "these 1 clients") })
	m.to.has(m.to.fails(m.live("--finish")), "1 clients are still connected")
	move(m.amqpHere, quorum)
	m.to.has(m.to.run(m.live("--status --wait")), "is idle, and has")
	m.to.has(m.to.run(m.live("--finish")), "is idle and empty. The move is finished")
	m.leftNothing()
	caughtUp(*liveStage)

	m.to.run(m.live("--live --back"))
	move(m.amqpThere, quorum, publisher, classic)
	m.to.run(m.live("--status --wait --back"))
	m.to.has(m.to.run(m.live("--finish --back")), "The move is finished")
	m.leftNothing()
	caughtUp(*liveStage)
	publisher.stop()
	caughtUp(0)
	classic.stop()
	quorum.stop()

	for name, c := range tallies {
		t.Logf("%s: %d published, %d received, %d repeated, %d after a later one, longest pause %v",
			name, published.Load(), len(c.seen), c.repeats, c.late, c.longestGap.Round(time.Millisecond))
		if c.keys > 0 {
			t.Errorf("%d messages of %s have lost their routing key or user_id", c.keys, name)
		}
	}
	if unread := m.depth(channel(t, m.amqpThere, m.name), "unread"); unread != int(published.Load()) {
		t.Errorf("the queue that nobody reads has %d messages of %d", unread, published.Load())
	}
}

func (m *migration) leftNothing() {
	m.Helper()
	var users []struct{ Name string }
	m.from.decode(&users, "list users")
	all := fmt.Sprint(users) + m.from.run("list exchanges --vhost", m.name) + m.from.run("list queues --vhost", m.name) + m.to.run("definitions export")
	if strings.Contains(all, "settmq-move-") {
		m.Errorf("the move has left something behind:\n%s", all)
	}
	m.to.has(m.to.fails(m.live("--status")), "no live move is under way")
}

func TestMigrateLiveServesWhatIsDeclaredOnlyHere(t *testing.T) {
	m := newMigration(t)
	m.source("declare exchange events --type topic", "declare queue polled", "declare queue log --type stream")
	m.to.has(m.to.run(m.live("--live")), "log 0 0 0 0 0 0 a stream is not linked")
	m.to.has(m.to.run(m.live("--live")), "The brokers are linked")
	here := m.here()
	private, err := here.QueueDeclare("", false, true, true, false, nil)
	must(t, err)
	_, err = here.QueueDeclare("new", true, false, false, false, nil)
	must(t, err)
	bound := func(n int) {
		eventually(t, "the bindings at the source", func() bool { return strings.Count(m.from.run("list bindings --vhost", m.name), "user.*") == n })
	}
	for _, queue := range []string{private.Name, "new"} {
		must(t, here.QueueBind(queue, "user.*", "events", false, nil))
	}
	bound(2)
	m.fill("events", "user.new", 3, amqp.Publishing{})
	m.fill("", "polled", 3, amqp.Publishing{})
	for _, queue := range []string{private.Name, "new", "polled"} {
		var got []amqp.Delivery
		eventually(t, "the messages of "+queue, func() bool {
			got = append(got, drain(t, here, queue)...)
			return len(got) >= 3
		})
		m.counts(queue, got, 0, 3)
		if d := got[0]; queue != "polled" && (d.Exchange != "events" || d.RoutingKey != "user.new" || len(d.Headers) > 0) {
			t.Errorf("the message is %+v", d)
		}
	}
	must(t, here.QueueUnbind("new", "user.*", "events", nil))
	bound(1)
	m.to.run(m.live("--cancel"))
	m.leftNothing()
}

func TestMigrateLiveLetsNoQueueExpireWhoseTwinHasConsumers(t *testing.T) {
	m := newMigration(t)
	m.source("declare queue stays --arg x-expires=600000", "declare queue moves", "declare queue unused --arg x-expires=600000",
		"declare policy expiry ^moves --set expires=600000")
	m.to.run(m.live("--live"))
	here := m.here()
	must(t, here.Qos(1, 0, false))
	for queue, ch := range map[string]*amqp.Channel{"stays": m.there, "moves": here} {
		_, err := ch.Consume(queue, "", false, false, false, false, nil)
		must(t, err)
	}
	// The link stops consuming there, since the consumer here is far behind.
	m.fill("", "moves", 2500, amqp.Publishing{})
	eventually(t, "the link's pause", func() bool {
		q, err := m.there.QueueDeclarePassive("moves", true, false, false, false, nil)
		must(t, err)
		return q.Consumers == 0 && q.Messages < 2500
	})
	for range 40 { // each link needs a turn in one of any thirty
		m.target.Advance(20 * time.Second)
		m.standIn.Advance(20 * time.Second)
		time.Sleep(50 * time.Millisecond)
	}
	if n := m.depth(here, "moves") + m.depth(m.there, "moves") + m.depth(here, "stays"); n != 2499 {
		t.Errorf("%d messages are ready, want 2499", n)
	}
	if out := m.to.run("list queues --vhost", m.name); strings.Contains(out, "unused") {
		t.Errorf("a queue with no consumer on either broker is kept:\n%s", out)
	}
	m.to.run(m.live("--cancel"))
}

func TestMigrateGivesNoTwoRunningFederationsOneName(t *testing.T) {
	from, source := start(t)
	from.piping(`{"global_parameters": [{"name": "cluster_name", "value": "shop"}]}`).run("definitions import -")
	from.run("declare upstream u", source.URL())
	migrate := func(to shell, flags string, named bool) {
		t.Helper()
		out := to.run("migrate "+flags+" --from", from.url)
		if strings.Contains(to.run("definitions export"), `"shop"`) != named || strings.Contains(out, "cluster name shop") == named {
			t.Errorf("with %q, the target should have the source's name: %t\n%s", flags, named, out)
		}
	}
	sideBySide, _ := start(t)
	for _, flags := range []string{"", "--live", "--links", "--messages"} {
		migrate(sideBySide, flags, false)
	}
	successor, _ := start(t)
	migrate(successor, "", false)
	from.run("declare vhost plain")
	migrate(successor, "--messages --vhost plain", false) // the source's links go on
	migrate(successor, "--messages", true)
	migrate(successor, "--messages", true)
}

func TestMigrateLiveRefusesWhatCannotWork(t *testing.T) {
	m := newMigration(t)
	m.source("declare queue q")
	wrong := strings.Replace(m.target.URL(), "guest:guest@", "", 1)
	m.to.has(m.to.fails(m.live("--live"), "--from-amqp", wrong), "no link has come up", "--from-amqp")
	m.leftNothing()
	m.to.has(m.to.fails("migrate --live --from", strings.Replace(m.to.url, "127.0.0.1", "localhost", 1)), "are the same broker")
	m.to.has(m.to.fails(m.live("--live --finish")), "cannot go together")
	m.to.has(m.to.fails(m.live("--live --queues q")), "needs --messages")
	m.to.has(m.to.fails(m.live("--finish --dry-run")), "is about the definitions")
}

func TestMigrateDryRunAndShovels(t *testing.T) {
	m := newMigration(t)
	m.source("declare exchange spread --type x-consistent-hash", "declare queue q --arg x-max-length=1", "declare queue log --type stream",
		"declare shovel s --src-queue from --dest-queue to")
	m.to.run("declare vhost", m.name)
	m.to.run("declare queue q --vhost", m.name)
	before := m.to.run("definitions export")
	m.to.has(m.to.run(m.live("--dry-run")), "exchange spread in vhost "+m.name+" sends a key to another queue", "the queue exists and was left as it is",
		"The stream log", "shovel s in vhost "+m.name, "nothing has changed")
	if m.to.run("definitions export") != before {
		t.Error("the dry run has changed the target")
	}

	m.to.has(m.to.run("migrate --from", m.from.url), "copied only with --links")
	if out := m.to.run("list shovels"); strings.Contains(out, m.name) {
		t.Errorf("a shovel was copied:\n%s", out)
	}
	m.to.run("migrate --links --from", m.from.url)
	eventually(t, "the shovel's start", func() bool { return strings.Contains(m.to.run("list shovels --vhost", m.name), "running") })
}
