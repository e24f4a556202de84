package integration

import (
	"bytes"
	"cmp"
	"slices"
	"strconv"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
)

// backlog describes some 30 MB of numbered messages: enough that the broker has
// to read most of them back from its store.
type backlog struct {
	count     int
	size      func(i int) int
	transient func(i int) bool // nil for none
	priority  func(i int) int  // nil for none
}

var (
	smallBodies = backlog{count: 6000, size: func(i int) int { return i * 37 % 10_000 }}
	largeBodies = backlog{count: 18, size: func(i int) int { return []int{10, 5 << 20, 70_000}[i%3] + i }}
	mixedModes  = backlog{count: smallBodies.count, size: smallBodies.size, transient: func(i int) bool { return i%7 < 3 || i/1000 == 2 }}
	prioritised = backlog{count: smallBodies.count, size: smallBodies.size, priority: func(i int) int { return i * i % 6 }}
)

func (b backlog) message(i int) msg {
	m := msg{MessageId: strconv.Itoa(i), DeliveryMode: amqp.Persistent, Body: noise(i, b.size(i))}
	if b.transient != nil && b.transient(i) {
		m.DeliveryMode = amqp.Transient
	}
	if b.priority != nil {
		m.Priority = uint8(b.priority(i))
	}
	return m
}

// order lists the messages' numbers as a queue must deliver them.
func (b backlog) order() []int {
	order := make([]int, b.count)
	for i := range order {
		order[i] = i
	}
	if b.priority != nil {
		slices.SortStableFunc(order, func(i, j int) int { return cmp.Compare(b.priority(j), b.priority(i)) })
	}
	return order
}

func (b backlog) args() table {
	if b.priority != nil {
		return fivePriorities
	}
	return nil
}

func (c *client) load(exchange, key string, b backlog) {
	c.t.Helper()
	c.sendAll(exchange, b.count, func(i int) (string, msg) { return key, b.message(i) })
}

// read checks that the consumer's next deliveries are the numbered messages.
func (s *consumer) read(b backlog, numbers []int, each func(i int, d amqp.Delivery)) {
	s.c.t.Helper()
	for _, i := range numbers {
		d, want := s.next(), b.message(i)
		if d.MessageId != want.MessageId || d.DeliveryMode != want.DeliveryMode || !bytes.Equal(d.Body, want.Body) {
			s.c.t.Fatalf("got message %s (mode %d, %d bytes), want %d intact (mode %d, %d bytes)",
				d.MessageId, d.DeliveryMode, len(d.Body), i, want.DeliveryMode, len(want.Body))
		}
		each(i, d)
	}
}

// drain consumes and acks the whole queue, which must be the numbered messages.
func (c *client) drain(q string, b backlog, numbers []int) {
	c.t.Helper()
	c.counts(q, len(numbers), 0)
	c.prefetch(200)
	s := c.consume(q, 0, nil)
	s.read(b, numbers, func(_ int, d amqp.Delivery) { c.must(d.Ack(false)) })
	s.cancel()
	c.holds(q, "")
}

func eachBacklog(t *testing.T, test func(c *client, b backlog)) {
	t.Helper()
	t.Parallel()
	for name, b := range map[string]backlog{"small": smallBodies, "large": largeBodies, "mixed": mixedModes, "priorities": prioritised} {
		run(t, name, func(c *client) { test(c, b) })
	}
}

// ackSome reads the queue's first half, acks two of every three messages, and
// returns the numbers that are left.
func (c *client) ackSome(q string, b backlog) (left []int) {
	c.t.Helper()
	order, worker, n := b.order(), c.connect(), 0
	worker.prefetch(b.count / 2)
	worker.consume(q, 0, nil).read(b, order[:b.count/2], func(i int, d amqp.Delivery) {
		n++
		if n%3 == 0 {
			left = append(left, i)
			return
		}
		c.must(d.Ack(false))
	})
	c.must(worker.Close())
	return append(left, order[b.count/2:]...)
}

func TestBacklogComesBackInOrder(t *testing.T) {
	eachBacklog(t, func(c *client, b backlog) {
		q := c.queue(b.args())
		c.load("", q, b)
		c.drain(q, b, c.ackSome(q, b))
	})
}

func TestBacklogSurvivesRestarts(t *testing.T) {
	ours(t, needsRestart)
	eachBacklog(t, func(c *client, b backlog) {
		q := c.queue(b.args())
		c.load("", q, b)
		left := c.ackSome(q, b)
		if b.transient != nil {
			left = slices.DeleteFunc(left, b.transient)
		}
		c.restart()
		c.counts(q, len(left), 0)
		c.restart()
		c.drain(q, b, left)
		c.restart()
		c.holds(q, "")
	})
}

func TestBacklogInATransientQueue(t *testing.T) {
	c := start(t)
	q := c.queueWith(0, nil)
	c.load("", q, mixedModes)
	c.drain(q, mixedModes, mixedModes.order())
}

func TestSharedBodiesOutliveOtherQueues(t *testing.T) {
	ours(t, needsRestart)
	c := start(t)
	x, b := c.exchange("fanout", nil), largeBodies
	drained, purged, deleted, last := c.bound(x, "", nil), c.bound(x, "", nil), c.bound(x, "", nil), c.bound(x, "", nil)
	c.load(x, "", b)
	c.purge(purged)
	c.restart()
	c.drain(drained, b, b.order())
	c.deleteQueue(deleted)
	c.restart()
	c.drain(last, b, b.order())
}

// purgeAroundUnacked leaves in the queue messages 0 and 2, unacked, and "new".
func (c *client) purgeAroundUnacked(b backlog) (q string) {
	c.t.Helper()
	q = c.queue(nil)
	c.load("", q, b)
	held := []amqp.Delivery{c.get(q, 0), c.get(q, 0), c.get(q, 0)}
	c.equal("purged", c.purge(q), b.count-len(held))
	c.must(held[1].Ack(false))
	c.fill(q, "new")
	return q
}

func (c *client) holdsWhatPurgeSpared(q string, b backlog) {
	c.t.Helper()
	c.ready(q, 3)
	s := c.consume(q, autoAck, nil)
	s.read(b, []int{0, 2}, func(_ int, d amqp.Delivery) { c.equal("redelivered", d.Redelivered, true) })
	s.gets("new")
	s.cancel()
}

func TestPurgeSparesUnackedMessages(t *testing.T) {
	c := start(t)
	q := c.purgeAroundUnacked(smallBodies)
	c.must(c.basicRecover(true))
	c.holdsWhatPurgeSpared(q, smallBodies)
}

func TestPurgeSparesUnackedMessagesAcrossARestart(t *testing.T) {
	ours(t, needsRestart)
	c := start(t)
	q := c.purgeAroundUnacked(smallBodies)
	c.restart()
	c.holdsWhatPurgeSpared(q, smallBodies)
}

func TestBacklogExpiresInOrder(t *testing.T) {
	c := start(t)
	q, dead := c.deadLettering(table{"x-message-ttl": ticks(4)})
	c.load("", q, mixedModes)
	c.pass(4)
	c.drain(dead, mixedModes, mixedModes.order())
	c.holds(q, "")
}

func TestBacklogOverflowsInOrder(t *testing.T) {
	c := start(t)
	const limit = 4000
	b := smallBodies
	q, dead := c.deadLettering(table{"x-max-length": limit})
	c.load("", q, b)
	c.drain(dead, b, b.order()[:b.count-limit])
	c.drain(q, b, b.order()[b.count-limit:])
}

func TestLargeTransactionSurvivesARestart(t *testing.T) {
	ours(t, needsRestart)
	c := start(t)
	q, tx, b := c.queue(nil), c.tx(), smallBodies
	for i := range b.count {
		tx.send("", q, b.message(i))
	}
	c.must(tx.TxCommit())
	c.restart()
	c.drain(q, b, b.order())
}
