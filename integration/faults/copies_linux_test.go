package faults

import (
	"fmt"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
)

// A body is in memory and on disk once, however many queues or readers it has.

// growsByAtMost returns a function that fails the test if dir has grown too much since.
func growsByAtMost(t *testing.T, dir string, bytes int64) (check func()) {
	before, peak := allocated(dir), watch(func() int64 { return allocated(dir) })
	return func() {
		t.Helper()
		if grown := peak() - before; grown > bytes {
			t.Errorf("the directory grew by %d MiB, want at most %d", grown/mib, bytes/mib)
		} else {
			t.Logf("the directory grew by %d MiB", grown/mib)
		}
	}
}

func TestAWideFanoutStoresEachBodyOnce(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		queues, size int
		last         uint64
		transient    bool
	}{
		"1 KiB":     {queues: sized(2000, 10_000), size: 1 << 10, last: 500},
		"30 KiB":    {queues: sized(300, 1000), size: 30 << 10, last: 200},
		"transient": {queues: sized(100, 1000), size: 30 << 10, last: 2000, transient: true},
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			p := serveShared(t, dir, containerLimit, "").staysUnder(containerLimit)
			publisher, s := dial(t, p.url), streamTo("", c.size)
			queues := publisher.fanout("amq.fanout", c.queues, nil)
			s.exchange, s.transient = "amq.fanout", c.transient
			bodies := int64(c.last) * int64(c.size)
			checkDisk := growsByAtMost(t, dir, 2*bodies+bodies*int64(c.queues)/20)
			publisher.publish(s, c.last)
			p.bystander().isServed()
			s.finish(t)
			checkDisk()
			if !c.transient {
				p.crash()
				p = serve(t, dir)
			}
			dial(t, p.url).read(queues[0], 100).upTo(c.last)
			dial(t, p.url).read(queues[c.queues-1], 100).upTo(c.last)
		})
	}
}

// streamOfOne declares a stream that holds one message of 8 MiB.
func streamOfOne(t *testing.T, p *process) {
	t.Helper()
	c := dial(t, p.url)
	c.declare("log", amqp.Table{"x-queue-type": "stream"})
	c.publish(streamTo("log", 8*mib), 1).finish(t)
}

func (c *client) readStream(arguments amqp.Table) *reader {
	c.t.Helper()
	must(c.t, c.Qos(1, 0, false))
	deliveries, err := c.Consume("log", "", false, false, false, false, arguments)
	must(c.t, err)
	return &reader{client: c, deliveries: deliveries}
}

func TestAStreamsReadersShareItsMessage(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	p := serveShared(t, dir, containerLimit, "").staysUnder(containerLimit)
	streamOfOne(t, p)
	checkDisk := growsByAtMost(t, dir, 64*mib)
	readers := make([]*reader, sized(20, 150))
	for i := range readers {
		readers[i] = dial(t, p.url).readStream(amqp.Table{"x-stream-offset": "first"})
	}
	for _, r := range readers {
		r.next()
	}
	checkDisk()
}

func TestGroupsTakeNoCopyUnderADiskAlarm(t *testing.T) {
	t.Parallel()
	dir := smallFilesystem(t, "size=160m")
	p := serveShared(t, dir, containerLimit, "", "--disk-free-limit", "80MiB").staysUnder(containerLimit)
	streamOfOne(t, p)
	dial(t, p.url).declare("filler", nil)
	fillToAlarm(t, p, []string{"filler"})
	checkDisk := growsByAtMost(t, dir, 64*mib)
	for i := range 40 {
		dial(t, p.urlFor("reader", "secret", "/")).readStream(amqp.Table{"x-stream-group": fmt.Sprint(i)}).next()
	}
	checkDisk()
}

func TestMemoryDoesNotFollowTheNumberOfLogs(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ queues, priorities, messages int }{
		"queues":     {queues: 2000, priorities: 1, messages: sized(60_000, 1_000_000)},
		"priorities": {queues: 1, priorities: 255, messages: 30_000},
	} {
		t.Run(name, func(t *testing.T) {
			p := serveShared(t, t.TempDir(), containerLimit, "").staysUnder(180 * mib)
			publisher := dial(t, p.url)
			queues := publisher.fanout("amq.direct", c.queues, amqp.Table{"x-max-priority": c.priorities - 1})
			must(t, publisher.Confirm(false))
			for n := range c.messages {
				m := amqp.Publishing{DeliveryMode: amqp.Persistent, Priority: uint8(n % c.priorities), Body: numbered(uint64(n), 1000)}
				confirm, err := publisher.PublishWithDeferredConfirm("", queues[n%c.queues], false, false, m)
				must(t, err)
				if n%1000 == 999 && !confirm.Wait() {
					t.Fatalf("message %d is not confirmed", n)
				}
			}
			if got, want := publisher.depth(queues[0]), c.messages/c.queues; got != want {
				t.Errorf("a queue holds %d messages, want %d", got, want)
			}
		})
	}
}
