package integration

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"strconv"
	"sync"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/settmq/settmq/internal/wire"
)

// together runs the jobs at once and waits for them. A job is not on the test's
// goroutine, so it returns its failure rather than use the client's helpers.
func (e *env) together(jobs ...func() error) {
	e.t.Helper()
	var running sync.WaitGroup
	errs := make([]error, len(jobs))
	for i, job := range jobs {
		running.Go(func() { errs[i] = job() })
	}
	running.Wait()
	for _, err := range errs {
		e.must(err)
	}
}

func TestEachPublishersOrderIsKept(t *testing.T) {
	eachQueueType(t, func(c *client) {
		const publishers, each = 4, 500
		q := c.queue(nil)
		s := c.consume(q, autoAck, nil)
		var jobs []func() error
		for p := range publishers {
			publisher := c.connect().plainChannel()
			jobs = append(jobs, func() (err error) {
				for i := 0; i < each && err == nil; i++ {
					err = publisher.Publish("", q, false, false, msg{AppId: strconv.Itoa(p), DeliveryMode: uint8(1 + i%2), Body: fmt.Append(nil, i)})
				}
				return err
			})
		}
		c.together(jobs...)
		seen := map[string]int{}
		for range publishers * each {
			d := s.next()
			c.equal("message of publisher "+d.AppId, label(d), strconv.Itoa(seen[d.AppId]))
			seen[d.AppId]++
		}
		s.cancel()
	})
}

func TestCompetingConsumersSettleEachMessageOnce(t *testing.T) {
	c := start(t)
	const total = 2000
	q, settled := c.queue(nil), make(chan string, 2*total)
	var working sync.WaitGroup
	var consumers []*consumer
	for seed := range uint64(4) {
		worker := c.connect()
		worker.prefetch(1 + 10*int(seed))
		s, random := worker.consume(q, 0, nil), rand.New(rand.NewPCG(seed, 0))
		consumers = append(consumers, s)
		working.Go(func() {
			for d := range s.deliveries {
				if random.IntN(4) == 0 {
					_ = d.Reject(true)
				} else if d.Ack(false) == nil {
					settled <- string(d.Body)
				}
			}
		})
	}
	c.sendAll("", total, func(i int) (string, msg) { return q, persistent(strconv.Itoa(i)) })
	seen := map[string]bool{}
	for range total {
		seen[receive(t, "an ack", settled)] = true
	}
	for _, s := range consumers {
		c.must(s.c.Close())
	}
	working.Wait()
	c.equal("distinct messages and extra acks", []int{len(seen), len(settled)}, []int{total, 0})
	c.holds(q, "")
}

func TestGetAndPublishRaceQueueDelete(t *testing.T) {
	c := start(t)
	publisher, getters := c.connect().plainChannel(), c.connect()
	for range 20 {
		q, getter := c.queue(nil), getters.plainChannel()
		c.together(
			func() (err error) {
				for i := 0; i < 50 && err == nil; i++ {
					err = publisher.Publish("", q, false, false, persistent("a"))
				}
				return err
			},
			func() (err error) {
				for err == nil {
					err = getter.tryGet(q)
				}
				if codeOf(err) == amqp.NotFound {
					return nil
				}
				return err
			},
			func() error { return errOf(c.QueueDelete(q, false, false, false)) },
		)
		publisher.sync()
		getters.sync()
	}
}

func TestAutoDeleteQueueGoesMidDelivery(t *testing.T) {
	c := start(t)
	x := c.exchange("fanout", nil)
	kept := c.bound(x, "", nil)
	b := backlog{count: 50, size: func(int) int { return 20_000 }}
	for range 5 {
		q, worker := c.queueWith(durable|autoDelete, nil), c.channel()
		c.bind(q, x, "", nil)
		c.load(x, "", b)
		s := worker.consume(q, autoAck, nil)
		c.must(worker.Cancel(s.tag, false))
		i := 0
		for d := range s.deliveries {
			c.equal("body intact", bytes.Equal(d.Body, b.message(i).Body), true)
			i++
		}
		c.queueGone(q)
		c.drain(kept, b, b.order())
	}
}

func TestReplyQueueChurn(t *testing.T) {
	c := start(t)
	var queues []string
	for i := range 100 {
		q, err := c.QueueDeclare("", false, true, true, false, nil)
		c.must(err)
		s := c.consume(q.Name, autoAck, nil)
		c.fill(q.Name, strconv.Itoa(i))
		s.gets(strconv.Itoa(i))
		s.cancel()
		queues = append(queues, q.Name)
	}
	for _, q := range queues {
		c.queueGone(q)
	}
}

func TestConsumerThatStopsReadingHoldsUpNobody(t *testing.T) {
	c := start(t)
	x, b := c.exchange("fanout", nil), smallBodies
	stalled, healthy, r := c.bound(x, "", nil), c.bound(x, "", nil), c.raw()
	call[*wire.BasicConsumeOk](r, &wire.BasicConsume{Queue: stalled})
	c.load(x, "", b)
	c.drain(healthy, b, b.order())

	// What was sent to it, or only set aside for it, is all there afterwards.
	c.must(r.socket.Close())
	c.drain(stalled, b, b.order())
}
