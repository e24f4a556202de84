package cli

import (
	"flag"
	"math/rand/v2"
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
	"transient":      "--transient --auto-delete",
	"priority":       "--arg x-max-priority=3",
	"classic-single": "--arg x-single-active-consumer=true",
	"classic-limit":  "--arg x-max-length=100000",
	"quorum-1":       "--type quorum",
	"quorum-2":       "--type quorum",
	"quorum-3":       "--type quorum --arg x-message-ttl=3600000",
	"quorum-limit":   "--type quorum --arg x-max-length-bytes=10000000 --arg x-overflow=reject-publish",
	"quorum-single":  "--type quorum --arg x-single-active-consumer=true --arg x-max-length=100000",
	"stream":         "--type stream",
}

// A first run meets publishers who keep on, and so most likely fails. The run after
// they have stopped must leave nothing, and a third must find nothing.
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
	if out, errOut, err := m.to.try(m.words()); err != nil {
		m.to.has(out+errOut, "still arriving")
	}
	stop.Store(true)
	publishers.Wait()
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
		m.counts(queue, m.consumeAll(queue), 0, n)
	}
	m.Logf("%d messages in %d queues", total, len(sent))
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
