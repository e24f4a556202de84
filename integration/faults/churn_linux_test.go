package faults

import (
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/settmq/settmq/broker"
)

var (
	churnFor   = flag.Duration("churn", 2*time.Second, "churn for this long")
	churnPause = flag.Duration("churn-pause", 0, "have each churning client rest this long between visits")
)

// TestChurn embeds the broker, so that it can count its goroutines and weigh
// its heap. For that it does not run beside other tests.
func TestChurn(t *testing.T) {
	b, err := broker.Start(broker.Config{DataDir: t.TempDir(), AMQPAddr: "127.0.0.1:0"})
	must(t, err)
	defer func() { must(t, b.Close()) }()
	lasting := dial(t, b.URL())
	lasting.declare("shared", nil)

	var visits atomic.Int64
	churn := func(d time.Duration) {
		var clients sync.WaitGroup
		var over atomic.Bool
		for range 4 {
			clients.Go(func() {
				for ; !over.Load() && !t.Failed(); time.Sleep(*churnPause) {
					if err := errors.Join(visit(b.URL()), useReplyQueue(lasting.conn)); err != nil {
						t.Error(err)
					}
					visits.Add(1)
				}
			})
		}
		// In ticks, so that time during which the machine is suspended does not count.
		const tick = 100 * time.Millisecond
		for range d / tick {
			time.Sleep(tick)
		}
		over.Store(true)
		clients.Wait()
		_, err := lasting.QueuePurge("shared", false)
		must(t, err)
	}
	idle := runtime.NumGoroutine()
	atRest := func() (goroutines int, heap int64) {
		eventually(t, "the goroutines have ended", func() bool { goroutines = runtime.NumGoroutine(); return goroutines <= idle })
		var m runtime.MemStats
		runtime.GC()
		runtime.GC() // the first only ages the pools
		runtime.ReadMemStats(&m)
		return goroutines, int64(m.HeapAlloc)
	}

	churn(200 * time.Millisecond)
	goroutinesBefore, before := atRest()
	churn(*churnFor)
	var goroutines int
	var after int64
	eventually(t, "the heap is back", func() bool {
		goroutines, after = atRest()
		return after < before+mib
	})
	t.Logf("%d connections; goroutines %d, then %d; heap %d KiB, then %d KiB", visits.Load(), goroutinesBefore, goroutines, before>>10, after>>10)
}

// visit is one short-lived client, which leaves politely or by vanishing.
func visit(url string) error {
	conn, socket, err := connect(url)
	if err != nil {
		return err
	}
	for range 3 {
		err = errors.Join(err, useChannel(conn))
	}
	if rand.N(2) == 0 {
		return errors.Join(err, socket.Close())
	}
	return errors.Join(err, conn.Close())
}

func useChannel(conn *amqp.Connection) error {
	ch, err := conn.Channel()
	if err != nil {
		return err
	}
	name, exclusive := fmt.Sprint("temporary-", rand.Uint64()), rand.N(2) == 0
	_, err = ch.QueueDeclare(name, rand.N(4) == 0, !exclusive, exclusive, false, amqp.Table{"x-message-ttl": 600_000, "x-expires": 600_000})
	err = errors.Join(err,
		ch.ExchangeDeclare(name, "topic", false, true, false, false, nil),
		ch.QueueBind(name, "a.#", name, false, nil),
		ch.QueueBind(name, name+".*", "amq.topic", false, nil),
		ch.Confirm(false),
	)
	deliveries, consumeErr := ch.Consume(name, "own", false, false, false, false, nil)
	_, sharedErr := ch.Consume("shared", "", true, false, false, false, nil)
	for n := range uint64(3) {
		m := amqp.Publishing{DeliveryMode: amqp.Persistent, Body: numbered(n, []int{16, 2000, 40_000}[n])}
		err = errors.Join(err, ch.Publish(name, "a.b", false, false, m))
	}
	if err = errors.Join(err, consumeErr, sharedErr, ch.Publish("", "shared", false, false, amqp.Publishing{})); err != nil {
		return err
	}
	err = errors.Join((<-deliveries).Ack(false), (<-deliveries).Nack(false, true))
	switch rand.N(4) {
	case 0:
		return errors.Join(err, ch.Close())
	case 1:
		return errors.Join(err, ch.Cancel("own", true))
	case 2:
		if _, refusal := ch.QueueDeclarePassive("missing", false, false, false, false, nil); refusal == nil {
			return errors.New("a missing queue was found")
		}
	}
	return err
}

func useReplyQueue(conn *amqp.Connection) error {
	ch, err := conn.Channel()
	if err != nil {
		return err
	}
	q, err := ch.QueueDeclare("", false, true, true, false, nil)
	replies, consumeErr := ch.Consume(q.Name, "", true, true, false, false, nil)
	if err = errors.Join(err, consumeErr, ch.Publish("", q.Name, false, false, amqp.Publishing{})); err == nil {
		<-replies
	}
	return errors.Join(err, ch.Close())
}
