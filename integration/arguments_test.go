package integration

import (
	"fmt"
	"testing"
)

func (e *env) invalidArg(name, q string) string {
	return "invalid arg '" + name + "' for " + e.theQueue(q)
}

func (e *env) inequivalentArg(name, q, how string) string {
	return "inequivalent arg '" + name + "' for " + e.theQueue(q) + ": " + how
}

type badArgument struct {
	name  string
	value any
	why   string
}

func TestInvalidQueueArguments(t *testing.T) {
	const tooLong = int64(315_360_000_001) // ten years and a millisecond
	common := []badArgument{
		{"x-message-ttl", -1, "{value_negative,-1}"},
		{"x-message-ttl", "5", `"expected integer, got longstr"`},
		{"x-message-ttl", 1.5, `"expected integer, got double"`},
		{"x-message-ttl", nil, `"expected integer, got void"`},
		{"x-message-ttl", tooLong, "{value_too_large,315360000001}"},
		{"x-expires", 0, "{value_zero,0}"},
		{"x-expires", -1, "{value_negative,-1}"},
		{"x-expires", "5", `"expected integer, got longstr"`},
		{"x-expires", tooLong, "{value_too_large,315360000001}"},
		{"x-max-length", -1, "{value_negative,-1}"},
		{"x-max-length", true, `"expected integer, got bool"`},
		{"x-max-length-bytes", -1, "{value_negative,-1}"},
		{"x-max-length-bytes", float32(1), `"expected integer, got float"`},
		{"x-overflow", "other", "invalid_overflow"},
		{"x-overflow", 5, "{unacceptable_type,signedint}"},
		{"x-dead-letter-routing-key", "key", "routing_key_but_no_dlx_defined"},
		{"x-dead-letter-routing-key", 5, "{unacceptable_type,signedint}"},
		{"x-single-active-consumer", "true", "{unacceptable_type,longstr}"},
		{"x-queue-leader-locator", "other", "invalid_queue_locator_arg"},
	}
	classicOnly := []badArgument{
		{"x-max-priority", 256, "{max_value_exceeded,256}"},
		{"x-max-priority", -1, "{value_negative,-1}"},
		{"x-max-priority", "5", `"expected integer, got longstr"`},
		{"x-queue-mode", "other", `"unsupported queue mode 'other'"`},
		{"x-queue-version", 3, `"unsupported queue version '3'"`},
		{"x-queue-type", "other", `"unsupported queue type 'other'"`},
		{"x-queue-type", 5, "{unacceptable_type,signedint}"},
	}
	quorumOnly := []badArgument{
		{"x-dead-letter-strategy", "other", "invalid_dlx_strategy"},
		{"x-quorum-initial-group-size", 0, "{value_zero,0}"},
		{"x-max-in-memory-length", -1, "{value_negative,-1}"},
	}
	eachQueueType(t, func(c *client) {
		q, base, particular := c.name(), table{}, classicOnly
		if c.quorum {
			base, particular = quorum(nil), quorumOnly
		}
		for _, list := range [][]badArgument{common, particular} {
			for _, bad := range list {
				c.refused(c.declareQueue(q, durable, with(base, table{bad.name: bad.value})), 406, c.invalidArg(bad.name, q)+": "+bad.why)
			}
		}
		c.refused(c.declareQueue(q, durable, with(base, table{"x-dead-letter-exchange": 5})),
			406, "invalid type 'signedint' for arg 'x-dead-letter-exchange' in "+c.theQueue(q))
		c.queueGone(q)
	})
}

func TestArgumentsOfAnotherQueueType(t *testing.T) {
	c := start(t)
	q := c.name()
	for kind, args := range map[string]table{
		"classic": {"x-dead-letter-strategy": "at-least-once", "x-quorum-initial-group-size": 1, "x-max-in-memory-length": 1, "x-max-age": "1h"},
		"quorum":  {"x-queue-mode": "lazy", "x-queue-version": 2, "x-queue-master-locator": "min-masters", "x-max-age": "1h"},
	} {
		for name, value := range args {
			c.refused(c.declareQueue(q, durable, table{"x-queue-type": kind, name: value}),
				406, c.invalidArg(name, q)+" of queue type rabbit_"+kind+"_queue")
		}
	}
}

func TestLegacyArgumentsAreAccepted(t *testing.T) {
	c := start(t)
	for _, args := range []table{
		{"x-ha-policy": "all", "x-queue-mode": "lazy", "x-queue-leader-locator": "balanced", "x-unknown": []any{1}},
		{"x-queue-mode": "default", "x-queue-version": 2, "x-queue-master-locator": "min-masters"},
		{"x-message-ttl": int64(315_360_000_000), "x-max-length": int64(1) << 40, "x-max-priority": 255},
		quorum(table{"x-quorum-initial-group-size": 3, "x-max-in-memory-length": 0, "x-max-in-memory-bytes": 0, "x-queue-leader-locator": "client-local"}),
		quorum(table{"x-overflow": "reject-publish-dlx", "x-delivery-limit": "5", "x-consumer-timeout": int64(3_600_000)}),
	} {
		q := c.queue(args)
		c.must(c.declareQueue(q, durable, args))
		c.fill(q, "a")
		c.holds(q, "a")
	}
}

func TestEveryIntegerWidthIsTheSameArgument(t *testing.T) {
	c := start(t)
	widths := []any{int8(2), byte(2), int16(2), uint16(2), int32(2), uint32(2), int64(2)}
	for i, kind := range []string{"byte", "unsignedbyte", "short", "unsignedshort", "signedint", "unsignedint", "long"} {
		q := c.queue(table{"x-max-length": widths[i]})
		for _, n := range widths {
			c.must(c.declareQueue(q, durable, table{"x-max-length": n}))
		}
		c.refused(c.declareQueue(q, durable, nil),
			406, c.inequivalentArg("x-max-length", q, "received none but current is the value '2' of type '"+kind+"'"))
		c.fill(q, "a b c")
		c.holds(q, "b c")
	}
}

func TestQueueRedeclareComparesFlags(t *testing.T) {
	c := start(t)
	q := c.queue(nil)
	c.refused(c.declareQueue(q, autoDelete, nil), 406, c.inequivalentArg("durable", q, "received 'false' but current is 'true'"))
	c.refused(c.declareQueue(q, durable|autoDelete, nil), 406, c.inequivalentArg("auto_delete", q, "received 'true' but current is 'false'"))
	c.must(c.declareQueue(q, passive|autoDelete|exclusive, table{"x-max-length": 1}))
	c.must(c.declareQueue(q, durable, table{"x-unknown": 1, "x-ha-policy": "all", "x-consumer-timeout": 3_600_000}))
}

func TestQueueRedeclareComparesArguments(t *testing.T) {
	c := start(t)
	base := table{"x-dead-letter-exchange": "dlx"}
	plain := c.queue(base)
	for _, tc := range []struct {
		name, kind   string
		value, other any
	}{
		{"x-message-ttl", "signedint", 60000, 1},
		{"x-expires", "signedint", 600000, 1},
		{"x-max-length", "signedint", 0, 1},
		{"x-max-length-bytes", "signedint", 10, 1},
		{"x-max-priority", "signedint", 5, 1},
		{"x-overflow", "longstr", "drop-head", "reject-publish"},
		{"x-dead-letter-routing-key", "longstr", "a", "b"},
		{"x-single-active-consumer", "bool", false, true},
		{"x-queue-mode", "longstr", "lazy", "default"},
	} {
		args := with(base, table{tc.name: tc.value})
		q, typed := c.queue(args), fmt.Sprintf("the value '%v' of type '%s'", tc.value, tc.kind)
		c.refused(c.declareQueue(plain, durable, args), 406, c.inequivalentArg(tc.name, plain, "received "+typed+" but current is none"))
		c.refused(c.declareQueue(q, durable, base), 406, c.inequivalentArg(tc.name, q, "received none but current is "+typed))
		c.refused(c.declareQueue(q, durable, with(base, table{tc.name: tc.other})),
			406, c.inequivalentArg(tc.name, q, fmt.Sprintf("received '%v' but current is '%v'", tc.other, tc.value)))
	}
	c.refused(c.declareQueue(plain, durable, table{"x-dead-letter-exchange": "other"}),
		406, c.inequivalentArg("x-dead-letter-exchange", plain, "received 'other' but current is 'dlx'"))
}

func TestQueueRedeclareComparesType(t *testing.T) {
	c := start(t)
	classic := table{"x-queue-type": "classic"}
	implicit, explicit, q := c.queue(nil), c.queue(classic), c.queue(quorum(nil))
	c.must(c.declareQueue(implicit, durable, classic))
	c.must(c.declareQueue(explicit, durable, nil))
	c.refused(c.declareQueue(implicit, durable, quorum(nil)),
		406, c.inequivalentArg("x-queue-type", implicit, "received 'quorum' but current is 'classic'"))
	c.refused(c.declareQueue(q, durable, nil), 406, c.inequivalentArg("x-queue-type", q, "received 'classic' but current is 'quorum'"))
}
