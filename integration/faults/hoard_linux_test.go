package faults

import (
	"fmt"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
)

// One client must not be able to stop the others.

// untilRefused makes objects until the broker refuses, which must name its limit.
func untilRefused(t *testing.T, c *client, limit string, create func(name string, noWait bool) error) {
	t.Helper()
	closed := c.NotifyClose(make(chan *amqp.Error, 1))
	n := 0
	for create(fmt.Sprint("o", n), n%1000 != 0) == nil {
		n++
	}
	refusal := <-closed
	if refusal == nil || refusal.Code != amqp.PreconditionFailed || !strings.Contains(refusal.Reason, "limit of") || !strings.Contains(refusal.Reason, limit) {
		t.Fatalf("refused with %v, want the limit that follows from %s", refusal, limit)
	}
	t.Logf("refused after about %d: %s", n, refusal.Reason)
}

func TestEndlessDeclaresAreRefusedWithTheLimit(t *testing.T) {
	t.Parallel()
	limit := int64(sized(48*mib, containerLimit))
	for kind, create := range map[string]func(c *client, name string, noWait bool) error{
		"queues": func(c *client, name string, noWait bool) error {
			_, err := c.QueueDeclare(name, true, false, false, noWait, nil)
			return err
		},
		"exchanges": func(c *client, name string, noWait bool) error {
			return c.ExchangeDeclare(name, "topic", true, false, false, noWait, nil)
		},
		"bindings": func(c *client, name string, noWait bool) error {
			return c.QueueBind("q", "a."+name+".*", "amq.topic", noWait, nil)
		},
		"consumers": func(c *client, name string, noWait bool) error {
			_, err := c.Consume("q", name, false, false, false, noWait, amqp.Table{"padding": string(noise[:1000])})
			return err
		},
		"groups": func(c *client, name string, noWait bool) error {
			if _, err := c.Consume("log", name, false, false, false, true, amqp.Table{"x-stream-group": name}); err != nil {
				return err
			}
			return c.Cancel(name, noWait)
		},
	} {
		t.Run(kind, func(t *testing.T) {
			dir := t.TempDir()
			p := serveShared(t, dir, limit, "").staysUnder(2 * limit)
			c := dial(t, p.url)
			c.declare("q", nil)
			c.declare("log", amqp.Table{"x-queue-type": "stream"})
			must(t, c.Qos(1, 0, false))
			untilRefused(t, c, "the memory limit", func(name string, noWait bool) error { return create(c, name, noWait) })
			p.bystander().isServed()
			dial(t, p.url).declare("a neighbour's", nil)
			p.stop()
			serveShared(t, dir, limit, "").staysUnder(2 * limit).bystander().isServed()
		})
	}
}

func TestEndlessDeclaresDoNotFillASmallDisk(t *testing.T) {
	t.Parallel()
	p := serveShared(t, smallFilesystem(t, "size=160m"), 4096*mib, "", "--disk-free-limit", "64MiB")
	c, padding := dial(t, p.url), amqp.Table{"padding": string(noise[:4000])}
	untilRefused(t, c, "the size of the disk", func(name string, noWait bool) error {
		_, err := c.QueueDeclare(name, true, false, false, noWait, padding)
		return err
	})
	p.bystander().isServed()
}

func TestAHundredThousandQueuesFitInAGibibyte(t *testing.T) {
	t.Parallel()
	p := serveShared(t, t.TempDir(), 1024*mib/10*6, "").staysUnder(1024 * mib)
	c := dial(t, p.url)
	for i := range 100_000 {
		_, err := c.QueueDeclare(fmt.Sprint("a-queue-with-a-usual-name-", i), true, false, false, true, nil)
		must(t, err)
	}
	c.declare("last", nil)
	p.bystander().isServed()
}

// hoarder is a kind of client that sits on memory. It uses the queue "q".
type hoarder struct {
	name    string
	clients int
	hoard   func(*amqp.Channel, *stallingSocket)
}

func hoarders() []hoarder {
	return []hoarder{
		{"open transactions", 4, func(ch *amqp.Channel, _ *stallingSocket) {
			for err, n := ch.Tx(), 0; err == nil && n < 70; n++ {
				err = ch.Publish("", "q", false, false, amqp.Publishing{Body: noise[:1e6]})
			}
		}},
		{"unfinished bodies", 20, func(ch *amqp.Channel, socket *stallingSocket) {
			socket.writable.Store(5 * mib / 2)
			_ = ch.Publish("", "q", false, false, amqp.Publishing{Body: make([]byte, 16*mib)}) // it never ends
		}},
		{"unread deliveries", sized(30, 100), func(ch *amqp.Channel, socket *stallingSocket) {
			socket.deaf.Store(true)
			_, _ = ch.Consume("q", "", true, false, false, true, nil) // it may be closed at any time
		}},
	}
}

func TestThoseWhoHoardMemoryStopNobodyElse(t *testing.T) {
	t.Parallel()
	for _, c := range hoarders() {
		t.Run(c.name, func(t *testing.T) {
			p := serveShared(t, t.TempDir(), containerLimit, "").staysUnder(containerLimit)
			b, honest := p.bystander(), dial(t, p.url)
			honest.declare("q", nil)
			if c.name == "unread deliveries" {
				dial(t, p.url).publish(streamTo("q", 4*mib), uint64(2*c.clients)).finish(t)
			}
			evicted := p.logs("other clients wait for the memory")
			for range c.clients {
				ch, socket, err := dialStalling(p.url, t.Context().Done())
				must(t, err)
				go c.hoard(ch, socket)
			}
			eventually(t, "a hoarder is closed", func() bool {
				b.isServed()
				select {
				case <-evicted:
					return true
				default:
					return false
				}
			})

			// Even a client that needs much memory itself gets its turn.
			honest.declare("large", nil)
			honest.publish(streamTo("large", mib), 5).finish(t)
			honest.read("large", 5).upTo(5)
		})
	}
}

func TestOneDeepKeyCostsNoMemory(t *testing.T) {
	t.Parallel()
	p := serveShared(t, t.TempDir(), memoryLimit, "").staysUnder(memoryLimit)
	c, s, depth := dial(t, p.url), streamTo("q", 100), uint64(sized(177_000, 1_770_000))
	c.declare("q", amqp.Table{"x-message-group-header": "key"})
	s.headers = amqp.Table{"key": "deep"}
	c.publish(s, depth).finish(t)
	must(t, c.Publish("", "q", false, false, amqp.Publishing{Headers: amqp.Table{"key": "other"}, Body: numbered(2, 100)}))

	r := dial(t, p.url).read("q", 10)
	first := r.next()
	if second := r.next(); second.Headers["key"] != "other" {
		t.Fatalf("got a second message of the key %v", second.Headers["key"])
	}
	must(t, first.Ack(false))
	r.last.Store(1)
	r.upTo(2000)
}

func TestAnAckNeverOvertakesAHeldPublish(t *testing.T) {
	t.Parallel()
	const jobs = 1000
	dir := smallFilesystem(t, "size=160m")
	p := serve(t, dir, "--disk-free-limit", "80MiB")
	worker := dial(t, p.url)
	for _, name := range []string{"jobs", "results", "filler"} {
		worker.declare(name, nil)
	}
	dial(t, p.url).publish(streamTo("jobs", 100), jobs).finish(t)
	fillToAlarm(t, p, []string{"filler"})
	r := worker.read("jobs", 0)
	for range jobs {
		d := r.next()
		must(t, worker.Publish("", "results", false, false, amqp.Publishing{DeliveryMode: amqp.Persistent, Body: d.Body}))
		must(t, d.Ack(false))
	}
	p.stop()

	c := dial(t, serve(t, dir, "--disk-free-limit", "80MiB").url)
	if left, done := c.depth("jobs"), c.depth("results"); left+done < jobs {
		t.Fatalf("%d jobs are left and %d done, of %d", left, done, jobs)
	}
}

func TestThousandsOfOrdinaryPublishersRaiseNoAlarm(t *testing.T) {
	t.Parallel()
	limit := int64(sized(memoryLimit, containerLimit))
	p := serveShared(t, t.TempDir(), limit, "").staysUnder(limit)
	dial(t, p.url).declare("q", amqp.Table{"x-max-length": 10})
	clients := make([]*client, sized(700, 2500))
	for i := range clients {
		clients[i] = dial(t, p.url)
	}
	var streams []*stream
	for _, c := range clients {
		streams = append(streams, c.publish(streamTo("q", 100_000), 4))
	}
	for i, s := range streams {
		s.finish(t)
		if s.confirmed.Load() != 4 || clients[i].blockings.Load() > 0 {
			t.Fatalf("publisher %d was closed or blocked", i)
		}
	}
}

func TestTransactionsBesideAFullQuotaDoNotKeepTheAlarmRaised(t *testing.T) {
	t.Parallel()
	p := serveShared(t, t.TempDir(), memoryLimit, "")
	b, c := p.bystander(), dial(t, p.url)
	c.declare("q", nil)
	untilRefused(t, c, "the memory limit", func(name string, noWait bool) error {
		_, err := c.QueueDeclare(name, false, false, false, noWait, nil)
		return err
	})
	evicted := p.logs("other clients wait for the memory")
	ch, socket, err := dialStalling(p.url, t.Context().Done())
	must(t, err)
	go hoarders()[0].hoard(ch, socket)
	p.await("the transaction is ended", evicted)
	b.publish(streamTo("q", 1000), 10).finish(t)
}

func TestAConsumerThatNeverAcksLeavesOthersTheirPrefetch(t *testing.T) {
	t.Parallel()
	const prefetch, refs = 2000, memoryLimit / 8 / 128
	p := serveShared(t, t.TempDir(), memoryLimit, "")
	careless := dial(t, p.url)
	for queue, n := range map[string]uint64{"hoard": 2 * refs, "q": prefetch} {
		careless.declare(queue, nil)
		dial(t, p.url).publish(streamTo(queue, 8), n).finish(t)
	}
	hoard := careless.read("hoard", 0)
	for range refs {
		hoard.next()
	}
	honest := dial(t, p.url).read("q", prefetch)
	for range prefetch {
		honest.next()
	}
	if left := honest.depth("hoard"); left < refs/2 {
		t.Errorf("the careless consumer has left only %d messages", left)
	}
}
