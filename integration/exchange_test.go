package integration

import "testing"

func TestBuiltInExchanges(t *testing.T) {
	c := start(t)
	for x, kind := range map[string]string{
		"amq.direct": "direct", "amq.fanout": "fanout", "amq.topic": "topic", "amq.headers": "headers", "amq.match": "headers",
	} {
		c.must(c.declareExchange(x, kind, durable, nil))
		key, headers := c.name(), table{"test": c.prefix}
		q := c.bound(x, key, headers)
		c.send(x, key, headed(c.prefix, headers))
		// On a shared broker, others' messages may come through amq.fanout too.
		for label(c.get(q, autoAck)) != c.prefix {
			continue
		}
		c.deleteQueue(q)
		c.refused(c.ExchangeDelete(x, false, false), 403, "deletion of system "+c.theExchange(x)+" not allowed")
	}
	c.must(c.declareExchange("amq.rabbitmq.trace", "topic", durable|internal, nil))
}

func TestReservedExchangeNames(t *testing.T) {
	c := start(t)
	c.refused(c.declareExchange("amq.x", "direct", 0, nil), 403, "exchange name 'amq.x' contains reserved prefix 'amq.*'")
	c.refused(c.ExchangeDelete("amq.x", false, false), 403, "deletion of system "+c.theExchange("amq.x")+" not allowed")
	c.refused(c.declareExchange("amq.direct", "fanout", durable, nil),
		406, "inequivalent arg 'type' for "+c.theExchange("amq.direct")+": received 'fanout' but current is 'direct'")
}

func TestDefaultExchangeCannotBeChanged(t *testing.T) {
	c := start(t)
	q, x := c.queue(nil), c.exchange("direct", nil)
	const text = "operation not permitted on the default exchange"
	c.refused(c.declareExchange("", "direct", durable, nil), 403, text)
	c.refused(c.declareExchange("", "direct", passive, nil), 403, text)
	c.refused(c.ExchangeDelete("", false, false), 403, text)
	c.refused(c.QueueBind(q, "key", "", false, nil), 403, text)
	c.refused(c.QueueUnbind(q, q, "", nil), 403, text)
	c.refused(c.ExchangeBind("", "key", x, false, nil), 403, text)
	c.refused(c.ExchangeBind(x, "key", "", false, nil), 403, text)
	c.refused(c.ExchangeUnbind(x, "key", "", false, nil), 403, text)
}

func TestMissingExchange(t *testing.T) {
	c := start(t)
	q, x, missing := c.queue(nil), c.exchange("direct", nil), c.name()
	text := "no " + c.theExchange(missing)
	c.refused(c.declareExchange(missing, "direct", passive, nil), 404, text)
	c.refused(c.QueueBind(q, "", missing, false, nil), 404, text)
	c.refused(c.QueueBind(c.name(), "", missing, false, nil), 404, text)
	c.refused(c.ExchangeBind(x, "", missing, false, nil), 404, text)
	c.refused(c.ExchangeBind(missing, "", x, false, nil), 404, text)
	c.refused(c.Publish(missing, "", false, false, msg{}), 404, text)
}

func TestRemovingWhatIsMissingSucceeds(t *testing.T) {
	c := start(t)
	q, x, missing := c.queue(nil), c.exchange("direct", nil), c.name()
	c.must(c.ExchangeDelete(missing, true, false))
	c.equal("messages deleted", c.deleteQueue(missing), 0)
	c.must(c.QueueUnbind(q, "key", x, nil))
	c.must(c.QueueUnbind(missing, "key", x, nil))
	c.must(c.QueueUnbind(q, "key", missing, nil))
	c.must(c.ExchangeUnbind(x, "key", x, false, nil))
	c.must(c.ExchangeUnbind(missing, "key", x, false, nil))
	c.must(c.ExchangeUnbind(x, "key", missing, false, nil))
}

func TestInvalidExchangeDeclare(t *testing.T) {
	c := start(t)
	x := c.name()
	c.refused(c.declareExchange(x, "no-such-type", 0, nil), 406, "unknown exchange type 'no-such-type'")
	c.refused(c.declareExchange(x, "", 0, nil), 406, "invalid exchange type ''")
	c.refused(c.declareExchange(x, "direct", 0, table{"alternate-exchange": 5}),
		406, "invalid type 'signedint' for arg 'alternate-exchange' in "+c.theExchange(x))
	c.exchangeGone(x)
}

func TestExchangeRedeclare(t *testing.T) {
	c := start(t)
	ae := table{"alternate-exchange": "a"}
	x := c.exchangeWith("direct", 0, ae)
	for _, tc := range []struct {
		kind     string
		flags    flags
		args     table
		arg, how string
	}{
		{"fanout", durable, ae, "type", "received 'fanout' but current is 'direct'"},
		{"direct", durable, ae, "durable", "received 'true' but current is 'false'"},
		{"direct", autoDelete, ae, "auto_delete", "received 'true' but current is 'false'"},
		{"direct", internal, ae, "internal", "received 'true' but current is 'false'"},
		{"direct", 0, nil, "alternate-exchange", "received none but current is the value 'a' of type 'longstr'"},
		{"direct", 0, table{"alternate-exchange": "b"}, "alternate-exchange", "received 'b' but current is 'a'"},
	} {
		c.refused(c.declareExchange(x, tc.kind, tc.flags, tc.args), 406, "inequivalent arg '"+tc.arg+"' for "+c.theExchange(x)+": "+tc.how)
		c.must(c.declareExchange(x, tc.kind, tc.flags|passive, tc.args))
	}
	c.must(c.declareExchange(x, "", passive, nil))

	q := c.bound(x, "key", nil)
	c.must(c.declareExchange(x, "direct", 0, with(ae, table{"x-unknown": 1})))
	c.publish(x, "key", "a")
	c.holds(q, "a")
}

func TestExchangeDelete(t *testing.T) {
	c := start(t)
	source, x := c.exchange("fanout", nil), c.exchange("fanout", nil)
	c.link(source, x, "")
	q := c.bound(x, "", nil)
	c.publish(x, "", "a")
	c.refused(c.ExchangeDelete(x, true, false), 406, c.theExchange(x)+" in use")
	c.must(c.ExchangeDelete(x, false, false))

	// Bindings from it and to it are gone for good; messages stay.
	c.must(c.declareExchange(x, "fanout", durable, nil))
	c.equal("routed by an old binding", c.routed(x, "", nil), false)
	c.bind(q, x, "", nil)
	c.equal("routed to the old exchange", c.routed(source, "", nil), false)
	c.holds(q, "a")
}

func TestOnlyOutgoingBindingsUseAnExchange(t *testing.T) {
	c := start(t)
	source, x := c.exchange("fanout", nil), c.exchange("fanout", nil)
	c.link(source, x, "")
	c.must(c.ExchangeDelete(x, true, false))
	c.refused(c.Publish(x, "", false, false, msg{}), 404, "no "+c.theExchange(x))
}

func TestAutoDeleteExchange(t *testing.T) {
	t.Parallel()
	run(t, "goes with its last binding", func(c *client) {
		x := c.exchangeWith("direct", autoDelete, nil)
		q := c.queue(nil)
		c.must(c.QueueUnbind(q, "never bound", x, nil))
		c.bind(q, x, "a", nil)
		c.bind(q, x, "b", nil)
		c.must(c.QueueUnbind(q, "a", x, nil))
		c.equal("routed", c.routed(x, "b", nil), true)
		c.must(c.QueueUnbind(q, "b", x, nil))
		c.exchangeGone(x)
	})
	run(t, "cascades from a queue to the sources", func(c *client) {
		kept := c.exchange("fanout", nil)
		outer, inner := c.exchangeWith("fanout", autoDelete, nil), c.exchangeWith("fanout", autoDelete, nil)
		c.link(kept, outer, "")
		c.link(outer, inner, "")
		q := c.queueWith(autoDelete, nil)
		c.bind(q, inner, "", nil)
		c.consume(q, 0, nil).cancel()
		c.exchangeGone(inner)
		c.exchangeGone(outer)
		c.must(c.ExchangeDelete(kept, true, false))
	})
}

func TestInternalExchange(t *testing.T) {
	c := start(t)
	front, x := c.exchange("fanout", nil), c.exchangeWith("fanout", internal, nil)
	c.link(front, x, "")
	q := c.bound(x, "", nil)
	c.refused(c.Publish(x, "", false, false, msg{}), 403, "cannot publish to internal "+c.theExchange(x))
	c.publish(front, "", "a")
	c.holds(q, "a")
}
