package integration

import (
	"fmt"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
)

func (e *env) cameThrough(d amqp.Delivery, exchange, key string) {
	e.t.Helper()
	e.equal("exchange and routing key", []string{d.Exchange, d.RoutingKey}, []string{exchange, key})
}

func TestDefaultExchange(t *testing.T) {
	c := start(t)
	q, other := c.queue(nil), c.queue(nil)
	c.fill(q, "a")
	c.cameThrough(c.holds(q, "a")[0], "", q)
	c.holds(other, "")
}

func TestDirect(t *testing.T) {
	c := start(t)
	x := c.exchange("direct", nil)
	red, both, empty := c.bound(x, "red", nil), c.bound(x, "red", nil), c.bound(x, "", nil)
	c.bind(both, x, "#", nil)
	c.publish(x, "red", "a")
	c.publish(x, "#", "b")
	c.publish(x, "Red", "c")
	c.publish(x, "", "d")
	c.cameThrough(c.holds(red, "a")[0], x, "red")
	c.holds(both, "a b")
	c.holds(empty, "d")
}

func TestFanout(t *testing.T) {
	c := start(t)
	x := c.exchange("fanout", nil)
	one, two := c.bound(x, "any", nil), c.bound(x, "", nil)
	c.bind(two, x, "again", nil)
	c.publish(x, "key", "a b")
	c.holds(one, "a b")
	c.holds(two, "a b")
}

func TestTopic(t *testing.T) {
	c := start(t)
	x, q := c.exchange("topic", nil), c.queueWith(0, nil)
	type keys = []string
	for _, tc := range []struct {
		pattern        string
		match, noMatch keys
	}{
		{"", keys{""}, keys{"a", "."}},
		{"#", keys{"", "a", "a.b.c", "."}, nil},
		{"#.#", keys{"", "a", "a.b"}, nil},
		{"*", keys{"a", "*", "#"}, keys{"", "a.b", "."}},
		{"*.*", keys{"a.b", ".", "a.", ".b"}, keys{"", "a", "a.b.c"}},
		{"a.b", keys{"a.b"}, keys{"a", "a.b.c", "A.b", "a.*", "#"}},
		{"a.*.b", keys{"a.x.b", "a..b"}, keys{"a.b", "a.x.y.b"}},
		{"a.#", keys{"a", "a.", "a.b.c"}, keys{"", "ab", "b.a"}},
		{"#.z", keys{"z", "a.z", "z.z", ".z"}, keys{"z.a"}},
		{"a.#.z", keys{"a.z", "a.b.c.z", "a.z.z"}, keys{"a", "a.z.b"}},
		{"a.*.c.#", keys{"a.b.c", "a.b.c.d.e"}, keys{"a.c", "a.b.d"}},
		{"#.*", keys{"a", "a.b"}, keys{""}},
		{"#.b.#.b.#", keys{"b.b", "a.b.a.b.a"}, keys{"a.b.a"}},
		{"a*", keys{"a*"}, keys{"a", "ab"}},
		{"a#", keys{"a#"}, keys{"a", "a.b"}},
		{"é.*", keys{"é.ü"}, keys{"e.ü"}},
	} {
		c.bind(q, x, tc.pattern, nil)
		for want, keys := range map[bool]keys{true: tc.match, false: tc.noMatch} {
			for _, key := range keys {
				if got := c.routed(x, key, nil); got != want {
					t.Errorf("pattern %q, key %q: routed is %v", tc.pattern, key, got)
				}
			}
		}
		c.equal("copies for "+tc.pattern, c.purge(q), len(tc.match))
		c.must(c.QueueUnbind(q, tc.pattern, x, nil))
	}
}

func TestOverlappingTopicBindings(t *testing.T) {
	c := start(t)
	x := c.exchange("topic", nil)
	q, other := c.bound(x, "a.*", nil), c.bound(x, "a.*", nil)
	c.bind(q, x, "#", nil)
	c.bind(q, x, "a.*.c", nil)
	c.publish(x, "a.b", "once")
	c.must(c.QueueUnbind(q, "#", x, nil))
	c.must(c.QueueUnbind(q, "a.*", x, nil))
	c.publish(x, "a.b", "short")
	c.publish(x, "a.b.c", "long")
	c.holds(q, "once long")
	c.holds(other, "once short")
}

func TestHeaders(t *testing.T) {
	c := start(t)
	x, q := c.exchange("headers", nil), c.queueWith(0, nil)
	type tables = []table
	for _, tc := range []struct {
		binding        table
		match, noMatch tables
	}{
		{table{"a": 1, "b": 2}, tables{{"a": 1, "b": 2}, {"a": 1, "b": 2, "c": 3}}, tables{nil, {"a": 1}, {"a": 1, "b": 3}}},
		{table{"x-match": "all", "a": 1, "b": 2}, tables{{"a": 1, "b": 2}}, tables{{"b": 2}}},
		{table{"x-match": "any", "a": 1, "b": 2}, tables{{"a": 1}, {"a": 0, "b": 2}, {"a": 1, "b": 2}}, tables{nil, {"a": 2}}},
		{nil, tables{nil, {"a": 1}}, nil},
		{table{"x-match": "all"}, tables{nil, {"a": 1}}, nil},
		{table{"x-match": "any"}, nil, tables{nil, {"a": 1}}},
		{table{"x-match": "all", "x-a": 1}, tables{nil, {"x-a": 2}}, nil},
		{table{"x-match": "any", "x-a": 1}, nil, tables{{"x-a": 1}}},
		{table{"x-match": "all-with-x", "x-a": 1, "b": 2}, tables{{"x-a": 1, "b": 2}}, tables{{"b": 2}, {"x-a": 2, "b": 2}}},
		{table{"x-match": "any-with-x", "x-a": 1, "b": 2}, tables{{"x-a": 1}, {"b": 2}}, tables{{"x-match": "any-with-x"}}},
		{
			table{"n": int32(7)},
			tables{{"n": int8(7)}, {"n": byte(7)}, {"n": int16(7)}, {"n": uint16(7)}, {"n": uint32(7)}, {"n": int64(7)}},
			tables{{"n": 7.0}, {"n": "7"}, {"N": 7}},
		},
		{table{"s": "ab"}, tables{{"s": "ab"}, {"s": []byte("ab")}}, tables{{"s": "AB"}}},
		{table{"flag": true}, tables{{"flag": true}}, tables{{"flag": false}, {"flag": 1}}},
		{table{"present": nil}, tables{{"present": 1}, {"present": nil}}, tables{nil, {"other": 1}}},
	} {
		c.bind(q, x, "ignored", tc.binding)
		for want, tables := range map[bool]tables{true: tc.match, false: tc.noMatch} {
			for _, headers := range tables {
				if got := c.routed(x, "key", headers); got != want {
					t.Errorf("binding %v, headers %#v: routed is %v", tc.binding, headers, got)
				}
			}
		}
		c.equal(fmt.Sprint("copies for ", tc.binding), c.purge(q), len(tc.match))
		c.must(c.QueueUnbind(q, "ignored", x, tc.binding))
	}
}

func TestInvalidXMatch(t *testing.T) {
	c := start(t)
	x, q := c.exchange("headers", nil), c.queue(nil)
	c.refused(c.QueueBind(q, "", x, false, table{"x-match": "ALL"}),
		406, `Invalid x-match field value <<"ALL">>; expected all, any, all-with-x, or any-with-x`)
	c.refused(c.QueueBind(q, "", x, false, table{"x-match": 5}),
		406, "Invalid x-match field type signedint (value 5); expected longstr")
	c.equal("routed", c.routed(x, "", nil), false)
	c.bind(q, c.exchange("direct", nil), "", table{"x-match": "ALL"})
}

func TestBindingIdentity(t *testing.T) {
	c := start(t)
	x, q := c.exchange("direct", nil), c.queue(nil)
	// The client writes a table's fields in a new order each time.
	args := table{"a": 1, "b": 2, "c": 3, "d": 4}
	for range 5 {
		c.bind(q, x, "key", nil)
		c.bind(q, x, "key", args)
	}
	c.publish(x, "key", "a")
	c.holds(q, "a")
	c.must(c.QueueUnbind(q, "key", x, nil))
	c.must(c.QueueUnbind(q, "key", x, table{"a": 1}))
	c.must(c.QueueUnbind(q, "other", x, args))
	c.equal("routed by the binding with arguments", c.routed(x, "key", nil), true)
	c.must(c.QueueUnbind(q, "key", x, args))
	c.equal("routed with no binding left", c.routed(x, "key", nil), false)
}

// A broker that remembers a channel's last route must notice each of these.
func TestRoutesFollowTopologyChanges(t *testing.T) {
	publisher := start(t)
	c := publisher.connect()
	front, x, q := c.exchange("topic", nil), c.exchange("direct", nil), c.queue(nil)
	routed := func(after string, want bool) {
		t.Helper()
		c.equal("routed after "+after, publisher.routed(front, "key", nil), want)
	}
	c.link(front, x, "#")
	routed("linking", false)
	c.bind(q, x, "key", nil)
	routed("binding behind the link", true)
	c.deleteQueue(q)
	routed("deleting the queue", false)
	c.must(c.declareQueue(q, durable, nil))
	routed("declaring it again", false)
	c.bind(q, x, "key", nil)
	routed("binding it again", true)
	c.must(c.ExchangeUnbind(x, "#", front, false, nil))
	routed("unlinking", false)
	c.holds(q, "routed")

	for _, body := range []string{"first", "second"} {
		c.deleteQueue(q)
		c.equal("routed to a deleted queue", publisher.routed("", q, nil), false)
		c.must(c.declareQueue(q, durable, nil))
		publisher.fill(q, body)
		c.holds(q, body)
	}
}

func TestExchangeToExchange(t *testing.T) {
	t.Parallel()
	run(t, "each hop applies its own type", func(c *client) {
		topic, headers := c.exchange("topic", nil), c.exchange("headers", nil)
		c.link(topic, headers, "eu.*")
		q := c.bound(headers, "", table{"level": "error"})
		c.send(topic, "us.db", headed("a", table{"level": "error"}))
		c.send(topic, "eu.db", headed("b", table{"level": "info"}))
		c.send(topic, "eu.db", headed("c", table{"level": "error"}))
		c.cameThrough(c.holds(q, "c")[0], topic, "eu.db")
	})
	run(t, "several paths and cycles make one copy", func(c *client) {
		top, left, right := c.exchange("fanout", nil), c.exchange("fanout", nil), c.exchange("fanout", nil)
		for _, link := range [][2]string{{top, left}, {top, right}, {left, right}, {right, top}, {top, top}} {
			c.link(link[0], link[1], "")
		}
		q := c.bound(left, "", nil)
		c.bind(q, right, "", nil)
		c.publish(top, "", "a")
		c.publish(right, "", "b")
		c.holds(q, "a b")
	})
}

func TestAlternateExchange(t *testing.T) {
	t.Parallel()
	alternate := func(x string) table { return table{"alternate-exchange": x} }
	run(t, "takes what no binding matched", func(c *client) {
		ae := c.exchangeWith("fanout", internal, nil)
		x := c.exchange("direct", alternate(ae))
		q, rest := c.bound(x, "known", nil), c.bound(ae, "", nil)
		c.publish(x, "known", "a")
		c.equal("routed", c.routed(x, "unknown", nil), true)
		c.holds(q, "a")
		c.cameThrough(c.holds(rest, "routed")[0], x, "unknown")
	})
	run(t, "a matching link that leads nowhere suppresses it", func(c *client) {
		ae := c.exchange("fanout", nil)
		x := c.exchange("direct", alternate(ae))
		c.bound(ae, "", nil)
		c.link(x, c.exchange("fanout", nil), "key")
		c.equal("routed", c.routed(x, "key", nil), false)
	})
	run(t, "applies behind a link, whatever else matched", func(c *client) {
		front, ae := c.exchange("fanout", nil), c.exchange("fanout", nil)
		c.link(front, c.exchange("direct", alternate(ae)), "")
		q, rest := c.bound(front, "", nil), c.bound(ae, "", nil)
		c.publish(front, "", "a")
		c.holds(q, "a")
		c.holds(rest, "a")
	})
	run(t, "chains", func(c *client) {
		last := c.exchange("topic", nil)
		q := c.bound(last, "a.*", nil)
		c.publish(c.exchange("direct", alternate(c.exchange("headers", alternate(last)))), "a.b", "a")
		c.holds(q, "a")
	})
	run(t, "may be missing, loop, or come later", func(c *client) {
		ae := c.name()
		x := c.exchange("direct", alternate(ae))
		c.equal("routed while missing", c.routed(x, "key", nil), false)
		c.must(c.declareExchange(ae, "direct", 0, alternate(x)))
		c.equal("routed while looping", c.routed(x, "key", nil), false)
		c.bound(ae, "key", nil)
		c.equal("routed once bound", c.routed(x, "key", nil), true)
	})
}

func TestCCAndBCC(t *testing.T) {
	t.Parallel()
	run(t, "add keys, and BCC stays hidden", func(c *client) {
		x := c.exchange("direct", nil)
		queues := []string{c.bound(x, "to", nil), c.bound(x, "cc", nil), c.bound(x, "bcc", nil)}
		c.bind(queues[0], x, "cc", nil)
		cc := table{"CC": []any{"cc", int32(5), "to"}, "other": "kept"}
		c.send(x, "to", headed("a", with(cc, table{"BCC": []any{"bcc"}})))
		for _, q := range queues {
			d := c.holds(q, "a")[0]
			c.cameThrough(d, x, "to")
			c.equal("headers", d.Headers, cc)
		}
	})
	run(t, "name queues on the default exchange", func(c *client) {
		cc, bcc := c.queue(nil), c.queue(nil)
		c.send("", c.name(), headed("a", table{"CC": []any{cc, cc}, "BCC": []any{bcc}}))
		c.holds(cc, "a")
		c.holds(bcc, "a")
	})
	run(t, "count for one message only", func(c *client) {
		x := c.exchange("topic", nil)
		q := c.bound(x, "cc.*", nil)
		c.publish(x, "key", "a")
		c.send(x, "key", headed("b", table{"CC": []any{"cc.1"}}))
		c.publish(x, "key", "c")
		c.holds(q, "b")
	})
	run(t, "BCC is hidden in a return", func(c *client) {
		c.offer(c.exchange("direct", nil), "", true, headed("a", table{"CC": []any{"cc"}, "BCC": []any{"bcc"}}))
		c.equal("headers", receive(c.t, "a return", c.returns).Headers, table{"CC": []any{"cc"}})
	})
	run(t, "must be arrays", func(c *client) {
		q := c.queue(nil)
		c.refused(c.Publish("", q, false, false, headed("a", table{"CC": "key"})),
			406, `invalid message: {unacceptable_type_in_header,"CC",longstr}`)
		c.refused(c.Publish("", q, false, false, headed("a", table{"BCC": 5})),
			406, `invalid message: {unacceptable_type_in_header,"BCC",signedint}`)
		c.holds(q, "")
	})
}
