package integration

import (
	"strings"
	"testing"
)

func TestQueueCountsAreOfReadyMessages(t *testing.T) {
	eachQueueType(t, func(c *client) {
		q := c.queue(nil)
		c.fill(q, "a b c")
		d := c.take(q, "a")[0]
		c.equal("get-ok count", d.MessageCount, uint32(2))
		c.ready(q, 2)
		c.equal("purged", c.purge(q), 2)
		c.must(d.Reject(true))
		c.fill(q, "d e")
		c.take(q, "a*")
		c.ready(q, 2)
		c.equal("deleted", c.deleteQueue(q), 2)
	})
}

func TestRedeclareKeepsTheQueue(t *testing.T) {
	c := start(t)
	q := c.queue(nil)
	c.fill(q, "a b c")
	c.prefetch(1)
	c.consume(q, 0, nil).gets("a")
	state, err := c.connect().QueueDeclare(q, true, false, false, false, nil)
	c.must(err)
	c.equal("name, messages and consumers", []any{state.Name, state.Messages, state.Consumers}, []any{q, 2, 1})
}

func TestMissingQueue(t *testing.T) {
	c := start(t)
	q := c.name()
	text := "no " + c.theQueue(q)
	c.refused(c.declareQueue(q, passive, nil), 404, text)
	c.refused(c.QueueBind(q, "", "amq.direct", false, nil), 404, text)
	c.refused(c.tryGet(q), 404, text)
	c.refused(c.tryConsume(q, "", 0, nil), 404, text)
	c.refused(errOf(c.QueuePurge(q, false)), 404, text)
}

func (c *client) tryGet(q string) error {
	_, _, err := c.Get(q, true)
	return err
}

func TestQueueNames(t *testing.T) {
	t.Parallel()
	run(t, "server-made", func(c *client) {
		one, err := c.QueueDeclare("", false, false, true, false, nil)
		c.must(err)
		two, err := c.QueueDeclare("", false, false, true, false, nil)
		c.must(err)
		c.matches("name", one.Name, `^amq\.gen-[A-Za-z0-9_-]{22}$`)
		c.fill(one.Name, "a")
		c.holds(two.Name, "")
		c.holds(one.Name, "a")
		c.refused(c.declareQueue(one.Name, exclusive, nil), 403, "queue name '"+one.Name+"' contains reserved prefix 'amq.*'")
		c.must(c.declareQueue(one.Name, passive, nil))
	})
	run(t, "reserved", func(c *client) {
		c.refused(c.declareQueue("amq.x", 0, nil), 403, "queue name 'amq.x' contains reserved prefix 'amq.*'")
		c.refused(c.declareQueue("amq.x", passive, nil), 404, "no "+c.theQueue("amq.x"))
	})
	run(t, "lose CR and LF", func(c *client) {
		q := c.name()
		state, err := c.QueueDeclare("\r"+q+"\r\n", false, false, false, false, nil)
		c.must(err)
		c.equal("name", state.Name, q)
		c.inspect(q)
	})
	run(t, "are otherwise any text", func(c *client) {
		for _, suffix := range []string{" é/\\'\"%#*", strings.Repeat("n", 255-len(c.prefix))} {
			q := c.own(c.prefix + suffix)
			c.must(c.declareQueue(q, durable, nil))
			c.fill(q, "a")
			c.holds(q, "a")
		}
	})
}

func TestEmptyNameMeansLastDeclaredQueue(t *testing.T) {
	c := start(t)
	x := c.exchange("direct", nil)
	const text = "no previously declared queue"
	c.channel().queue(nil)
	c.refused(c.QueueBind("", "", x, false, nil), 404, text)
	c.refused(c.tryGet(""), 404, text)
	c.refused(c.tryConsume("", "", 0, nil), 404, text)
	c.refused(errOf(c.QueuePurge("", false)), 404, text)
	c.refused(errOf(c.QueueDelete("", false, false, false)), 404, text)

	c.queue(nil)
	q := c.queue(nil)
	c.bind("", x, "", nil)
	c.bind("", x, "key", nil)
	c.publish(x, "", "unroutable")
	c.publish(x, q, "a")
	c.publish(x, "key", "b")
	c.take("", "a")
	c.equal("purged", c.purge(""), 1)
	c.consume("", 0, nil)
	c.counts(q, 0, 1)
	c.deleteQueue("")
	c.queueGone(q)
}

func TestConditionalQueueDelete(t *testing.T) {
	c := start(t)
	q, other := c.queue(nil), c.channel()
	s := other.consume(q, 0, nil)
	c.refused(errOf(c.QueueDelete(q, true, false, false)), 406, c.theQueue(q)+" in use")
	s.cancel()
	c.fill(q, "a")
	c.refused(errOf(c.QueueDelete(q, false, true, false)), 406, c.theQueue(q)+" not empty")
	other.take(q, "a")
	c.must(errOf(c.QueueDelete(q, true, true, false)))
	c.queueGone(q)
}

func TestNewQueueInheritsNothingFromItsName(t *testing.T) {
	c := start(t)
	q := c.queue(nil)
	c.fill(q, "a b c")
	old := c.take(q, "a b")
	c.deleteQueue(q)
	c.must(c.declareQueue(q, durable, nil))
	c.fill(q, "x y")
	c.must(old[0].Ack(false))
	c.must(old[1].Reject(true))
	c.holds(q, "x y")
}

func (e *env) locked(q string) string {
	return "cannot obtain exclusive access to locked " + e.theQueue(q) + ". It could be originally declared on another" +
		" connection or the exclusive property value does not match that of the original declaration."
}

func TestExclusiveQueue(t *testing.T) {
	t.Parallel()
	run(t, "is locked to other connections", func(owner *client) {
		q, c := owner.queueWith(exclusive, nil), owner.connect()
		c.refused(c.declareQueue(q, exclusive, nil), 405, c.locked(q))
		c.refused(c.declareQueue(q, passive, nil), 405, c.locked(q))
		c.refused(c.QueueBind(q, "key", "amq.direct", false, nil), 405, c.locked(q))
		c.refused(c.tryConsume(q, "", 0, nil), 405, c.locked(q))
		c.refused(c.tryGet(q), 405, c.locked(q))
		c.refused(errOf(c.QueuePurge(q, false)), 405, c.locked(q))
		c.refused(errOf(c.QueueDelete(q, false, false, false)), 405, c.locked(q))
		c.fill(q, "a")
		owner.channel().holds(q, "a")
	})
	run(t, "is redeclared as exclusive, durable or not", func(c *client) {
		private, shared := c.queueWith(exclusive, nil), c.queueWith(0, nil)
		c.must(c.declareQueue(private, exclusive|durable, nil))
		c.refused(c.declareQueue(private, 0, nil), 405, c.locked(private))
		c.refused(c.declareQueue(shared, exclusive, nil), 405, c.locked(shared))
	})
	run(t, "outlives its channel but not its connection", func(c *client) {
		owner := c.connect()
		q := owner.queueWith(exclusive|durable, nil)
		c.must(owner.Close())
		owner.channel().inspect(q)
		c.must(owner.conn.Close())
		c.queueGone(q)
	})
	run(t, "leaves the next queue of its name alone", func(c *client) {
		owner := c.connect()
		q := owner.queueWith(exclusive, nil)
		owner.deleteQueue(q)
		c.must(c.declareQueue(q, 0, nil))
		sentinel := owner.queueWith(exclusive, nil)
		c.must(owner.conn.Close())
		c.queueGone(sentinel)
		c.inspect(q)
	})
}

func TestAutoDeleteQueue(t *testing.T) {
	t.Parallel()
	for name, end := range map[string]func(s *consumer){
		"cancel":           (*consumer).cancel,
		"channel close":    func(s *consumer) { s.c.must(s.c.Close()) },
		"connection close": func(s *consumer) { s.c.must(s.c.conn.Close()) },
	} {
		run(t, name, func(c *client) {
			q, getter := c.queueWith(autoDelete, nil), c.channel()
			c.fill(q, "a")
			getter.holds(q, "a")
			c.must(getter.Close())
			first, last := c.connect().consume(q, 0, nil), c.connect().consume(q, 0, nil)
			end(first)
			c.counts(q, 0, 1)
			end(last)
			c.queueGone(q)
		})
	}
}
