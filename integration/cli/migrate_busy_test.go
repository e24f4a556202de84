package cli

import (
	"flag"
	"math/rand/v2"
	"os"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

var migrations = flag.Int("migrations", 1, "how many migrations of busy queues to run; SETTMQ_TEST_MIGRATE_FROM names a RabbitMQ as their source")

var busyQueues = map[string]string{
	"classic":        "",
	"classic-worked": "",
	"transient":      "--transient --auto-delete",
	"priority":       "--arg x-max-priority=3",
	"classic-single": "--arg x-single-active-consumer=true",
	"classic-limit":  "--arg x-max-length=100000",
	"quorum-1":       "--type quorum",
	"quorum-2":       "--type quorum",
	"quorum-worked":  "--type quorum",
	"quorum-3":       "--type quorum --arg x-message-ttl=3600000",
	"quorum-limit":   "--type quorum --arg x-max-length-bytes=10000000 --arg x-overflow=reject-publish",
	"quorum-single":  "--type quorum --arg x-single-active-consumer=true --arg x-max-length=100000",
	"stream":         "--type stream",
}

// A first run meets publishers and workers who keep on, and so most likely fails. The
// run after they have stopped must leave nothing, and a third must find nothing.
func TestMigrateBusyQueues(t *testing.T) {
	for seed := range *migrations {
		t.Run(strconv.Itoa(seed), func(t *testing.T) {
			t.Parallel()
			migrateBusyQueues(newMigration(t), rand.New(rand.NewPCG(uint64(seed), 0)))
		})
	}
}

func migrateBusyQueues(m *migration, random *rand.Rand) {
	persistent := amqp.Publishing{DeliveryMode: amqp.Persistent}
	sent := map[string]*atomic.Int64{}
	for queue, flags := range busyQueues {
		m.source("declare queue "+queue+" "+flags, "bind amq.direct "+queue+" "+queue)
		sent[queue] = new(atomic.Int64)
		sent[queue].Store(50 + random.Int64N(1250))
		m.fill("amq.direct", queue, int(sent[queue].Load()), persistent)
	}

	var stop atomic.Bool
	var publishers sync.WaitGroup
	defer publishers.Wait()
	defer stop.Store(true)
	for queue, count := range sent {
		ch := channel(m.T, m.amqpThere, m.name)
		publishers.Go(func() {
			for p := persistent; !stop.Load(); time.Sleep(5 * time.Millisecond) {
				p.Body = strconv.AppendInt(nil, count.Add(1)-1, 10)
				if confirm, err := ch.PublishWithDeferredConfirm("amq.direct", queue, false, false, p); err != nil || !confirm.Wait() {
					m.Errorf("the source refused a message for %s: %v", queue, err)
					return
				}
			}
		})
	}
	workers := map[string]func() []amqp.Delivery{"classic-worked": m.work("classic-worked")}
	if fromRabbitMQ() { // waiting for a quorum queue's count takes many seconds
		workers["quorum-worked"] = m.work("quorum-worked")
	}
	if out, errOut, err := m.to.try(m.words()); err != nil {
		m.to.has(out+errOut, "still at the source")
	}
	stop.Store(true)
	publishers.Wait()
	worked := map[string][]amqp.Delivery{}
	for queue, finish := range workers {
		worked[queue] = finish()
	}
	m.to.run(m.words())
	if again := m.to.run(m.words()); strings.Count(again, m.name) != 1 { // the stream's row
		m.Errorf("a run after the last found more: %s", again)
	}

	total := 0
	for queue, count := range sent {
		n := int(count.Load())
		total += n
		if queue == "stream" {
			m.counts(queue, m.read(queue, n), 0, n)
			continue
		}
		// A quorum queue counts as a consumer whoever holds one of its messages.
		if q, err := m.there.QueueDeclarePassive(queue, true, false, false, false, nil); err != nil || q.Messages+q.Consumers > 0 {
			m.Errorf("the source still has %+v (error %v)", q, err)
		}
		m.counts(queue, merge(m.consumeAll(queue), worked[queue]), 0, n)
	}
	m.Logf("%d messages in %d queues", total, len(sent))
}

// work consumes slowly at the source, until finish returns what it has acknowledged.
func (m *migration) work(queue string) (finish func() []amqp.Delivery) {
	ch := channel(m.T, m.amqpThere, m.name)
	must(m.T, ch.Qos(5, 0, false))
	deliveries, err := ch.Consume(queue, "worker", false, false, false, false, nil)
	must(m.T, err)
	result := make(chan []amqp.Delivery, 1)
	go func() {
		var acked []amqp.Delivery
		for d := range deliveries {
			time.Sleep(5 * time.Millisecond)
			if d.Ack(false) == nil {
				acked = append(acked, d)
			}
		}
		result <- acked
	}()
	return func() []amqp.Delivery {
		must(m.T, ch.Cancel("worker", false))
		return <-result
	}
}

// merge puts each of others in its place among the messages, whose order it keeps.
func merge(messages, others []amqp.Delivery) []amqp.Delivery {
	for _, d := range others {
		place, _ := strconv.Atoi(string(d.Body))
		messages = slices.Insert(messages, min(place, len(messages)), d)
	}
	return messages
}

func TestMigrateRepeatsNothingAfterAnInterrupt(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("needs a signal")
	}
	const n = 5000
	for _, kind := range []string{"classic", "quorum"} {
		m := newMigration(t)
		m.source("declare queue q --type "+kind, "bind amq.direct q q")
		m.fill("amq.direct", "q", n, amqp.Publishing{DeliveryMode: amqp.Persistent})
		m.to.run("migrate --from", m.from.url)
		here, cmd := m.here(), m.to.command(m.words())
		must(t, cmd.Start())
		eventually(t, "the first message", func() bool { return m.depth(here, "q") > 0 })
		_ = cmd.Process.Signal(os.Interrupt) // what follows holds also if it has just finished
		_ = cmd.Wait()
		t.Logf("%s: interrupted after %d", kind, m.depth(here, "q"))
		m.to.run(m.words())
		m.counts(kind, m.consumeAll("q"), 0, n)
		m.counts(kind+" at the source", drain(t, m.there, "q"), 0, 0)
	}
}

// consumeAll is drain at the target, for a queue that may refuse basic.get.
func (m *migration) consumeAll(queue string) (all []amqp.Delivery) {
	here := m.here()
	n := m.depth(here, queue)
	deliveries, err := here.Consume(queue, "", true, false, false, false, nil)
	must(m.T, err)
	for range n {
		d := <-deliveries
		if d.Exchange != "amq.direct" || d.RoutingKey != queue {
			m.Fatalf("a message of %s is from %q with key %q", queue, d.Exchange, d.RoutingKey)
		}
		all = append(all, d)
	}
	return all
}
