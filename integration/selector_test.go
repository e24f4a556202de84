package integration

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

const needsSelectors = "RabbitMQ ignores x-selector"

func selecting(text string, args table) table { return with(args, table{"x-selector": text}) }

func TestConsumersTakeWhatTheySelectAndLeaveTheRestInOrder(t *testing.T) {
	ours(t, needsSelectors)
	eachQueueType(t, func(c *client) {
		q := c.queue(nil)
		c.fillKeyed(q, "a1 b1 c1 a2 b2")
		as := c.consume(q, 0, selecting("order = 'a'", nil))
		out := as.gets("a1 a2")
		c.fillKeyed(q, "c2 a3")
		as.gets("a3")
		c.ready(q, 4)
		c.consume(q, autoAck, selecting("order = 'b'", nil)).gets("b1 b2")
		c.must(out[1].Nack(false, true))
		as.gets("a2*")
		as.cancel()
		c.holds(q, "c1 c2")
	})
}

func TestMessagesThatNobodyWantsSurviveARestart(t *testing.T) {
	ours(t, needsSelectors)
	eachQueueType(t, func(c *client) {
		q := c.queue(nil)
		c.fillKeyed(q, "a1 b1 b2")
		c.consume(q, 0, selecting("order = 'a'", nil)).acks("a1")
		c.restart()
		c.holds(q, "b1 b2")
	})
}

func TestASelectorNeverGetsAnExpiredMessageFromBehindTheHead(t *testing.T) {
	ours(t, needsSelectors)
	eachQueueType(t, func(c *client) {
		q, dead := c.deadLettering(nil)
		late := keyed("a1")
		late.Expiration = expiration(1)
		c.fillKeyed(q, "b1")
		c.send("", q, late)
		c.fillKeyed(q, "a2")
		c.pass(2)
		c.consume(q, 0, selecting("order = 'a'", nil)).gets("a2")
		c.holds(dead, "a1")
	})
}

func TestSelectorsOnAStream(t *testing.T) {
	ours(t, needsSelectors)
	c := start(t)
	q := c.stream(nil)
	c.fillKeyed(q, "a1 b1 a2 b2")
	c.reader(q, 10, selecting("order = 'b'", at("first"))).acks("b1 b2")
	group := inGroup("g", selecting("order = 'a'", nil))
	c.reader(q, 10, group).acks("a1 a2")
	c.restart()
	c.fillKeyed(q, "b3 a3")
	c.reader(q, 10, group).acks("a3")
	c.prefetch(1)
	c.refused(c.tryConsume(q, "", 0, inGroup("g", nil)), 406, fmt.Sprintf(
		"inequivalent arg 'x-selector' for %s: received none but current is the value 'order = 'a'' of type 'longstr'", c.theQueue(q)))
}

func TestASelectorAppliesToDirectReplies(t *testing.T) {
	ours(t, needsSelectors)
	c := start(t)
	const replyTo = "amq.rabbitmq.reply-to"
	requests := c.queue(nil)
	replies := c.consume(replyTo, autoAck, selecting("JMSCorrelationID = '2'", nil))
	c.send("", requests, msg{ReplyTo: replyTo})
	address := c.get(requests, autoAck).ReplyTo
	for _, id := range []string{"1", "2"} {
		c.send("", address, msg{CorrelationId: id, Body: []byte(id)})
	}
	replies.gets("2")
}

func TestABadSelectorIsRefusedWithItsPosition(t *testing.T) {
	ours(t, needsSelectors)
	c := start(t)
	const fault = "at position 11: expected a name or a value, and found the end"
	bad := selecting("n > 1 AND ", nil)
	for _, q := range []string{c.queue(nil), c.stream(nil)} {
		c.prefetch(1)
		c.refused(c.tryConsume(q, "", 0, bad), 406, fmt.Sprintf("invalid arg 'x-selector' for %s: %s", c.theQueue(q), fault))
		c.refused(c.QueueBind(q, "", "amq.fanout", false, bad), 406, "invalid arg 'x-selector' for binding: "+fault)
	}
	c.refused(c.ExchangeBind(c.exchange("fanout", nil), "", "amq.topic", false, table{"x-selector": true}), 406,
		"invalid arg 'x-selector' for binding: expected a string, and got bool")
	c.api(http.MethodPost, "bindings/%2F/e/amq.direct/q/"+c.queue(nil), object{"arguments": bad}, http.StatusBadRequest, nil)
}

func TestASelectorNarrowsABindingOfAnyType(t *testing.T) {
	ours(t, needsSelectors)
	t.Parallel()
	for kind, args := range map[string]table{
		"direct": nil, "fanout": nil, "topic": nil, "headers": nil, "x-consistent-hash": nil, "x-modulus-hash": nil, "x-random": nil,
		"x-jms-topic": nil, "x-delayed-message": {"x-delayed-type": "direct"}, "x-message-deduplication": {"x-cache-size": 10},
	} {
		run(t, kind, func(c *client) {
			rest := c.exchange("fanout", nil)
			x := c.exchange(kind, with(args, table{"alternate-exchange": rest}))
			q, others := c.bound(x, "1", selecting("order = 'a'", table{"x-match": "all-with-x"})), c.bound(rest, "", nil)
			for range 2 {
				for _, body := range []string{"a1", "b1", "a2"} {
					c.send(x, "1", keyed(body))
				}
				c.holds(q, "a1 a2")
				c.holds(others, "b1")
				c.restart()
			}
		})
	}
}

func TestABindingsSelectorSeesTheBrokersTime(t *testing.T) {
	ours(t, needsSelectors)
	c := start(t)
	x := c.exchange("fanout", nil)
	c.bound(x, "", selecting("UTC() < due", nil))
	due := table{"due": time.Now().Add(time.Hour)}
	c.equal("routed in time", c.routed(x, "", due), true)
	c.advance(2 * time.Hour)
	c.equal("routed late", c.routed(x, "", due), false)
}

func TestExplainNamesTheSelectorThatRefuses(t *testing.T) {
	ours(t, needsSelectors)
	c := start(t)
	x := c.exchange("topic", nil)
	q := c.bound(x, "eu.#", selecting("total > 100", nil))
	c.bound(x, "us.#", selecting("total > 200", nil))
	var answer struct {
		Routed bool
		Reason string
		Steps  []struct {
			Refused []struct{ Destination, Selector string }
		}
	}
	c.api(http.MethodPost, exchangePath(x)+"/explain", object{"routing_key": "eu.paid", "headers": object{"total": 7}}, http.StatusOK, &answer)
	c.equal("routed", answer.Routed, false)
	c.equal("refused", fmt.Sprint(answer.Steps), "[{[{"+q+" total > 100}]}]")
	c.equal("the reason has the selector", strings.Contains(answer.Reason, "total > 100"), true)
}

func jmsSelector(term string) table {
	return table{"rjms_erlang_selector": term, "rjms_version": "3.4.0"}
}

func TestJMSTopicExchangeEvaluatesErlangTerms(t *testing.T) {
	c := start(t)
	messages := map[string]table{
		"red":   {"colour": "red", "n": int32(7), "ok": true, "path": `a"b\c`},
		"green": {"colour": "green", "n": int64(2), "ok": false, "path": "50%"},
		"blue":  {"colour": "blue", "n": 2.5},
		"none":  nil,
	}
	const colour, n, ok, path = `{'ident',<<"colour">>}`, `{'ident',<<"n">>}`, `{'ident',<<"ok">>}`, `{'ident',<<"path">>}`
	// As the JMS client does it: the selecting exchange hangs on the topic exchange.
	topic, x := c.exchange("topic", nil), c.exchange("x-jms-topic", nil)
	c.link(topic, x, "news")
	wants := map[string]string{}
	for term, want := range map[string]string{
		`'true'`: "red green blue none", `'false'`: "", ok: "red", `{'not',` + ok + `}`: "green",
		`{'=',` + colour + `,<<"red">>}`: "red", `{'<>',` + colour + `,<<"red">>}`: "green blue",
		`{'and',{'=',` + colour + `,<<"red">>},{'>',` + n + `,2.5}}`: "red",
		`{'or',` + ok + `,{'<=',` + n + `,2.5}}`:                     "red green blue",
		`{'not',{'and',` + ok + `,{'>',` + n + `,3}}}`:               "green blue",
		`{'=',` + n + `,2.0}`:                                        "green", `{'=',{'/',` + n + `,2},3.5}`: "red", `{'<',{'-',` + n + `},-2}`: "red blue",
		`{'>=',{'+',{'*',` + n + `,2},{'-',1,2}},4}`: "red blue", `{'<',` + n + `,1.0E10}`: "red green blue",
		`{'<>',` + n + `,<<"7">>}`: "red green blue", `{'=',` + path + `,<<"a\"b\\c">>}`: "red",
		`{'is_null',` + ok + `}`: "blue none", `{'not_null',` + ok + `}`: "red green",
		`{'between',` + n + `,2,3}`: "green blue", `{'not_between',` + n + `,2,3}`: "red",
		`{'in',` + colour + `,[<<"red">>,<<"blue">>]}`: "red blue", `{'not_in',` + colour + `,[<<"red">>]}`: "green blue",
		`{'like',` + colour + `,<<"%re%">>,'no_escape'}`: "red green", `{'not_like',` + colour + `,<<"_lu_">>,'no_escape'}`: "red green",
		`{'like',` + path + `,<<"%!%">>,<<"!">>}`: "green",
	} {
		wants[c.bound(x, "keys are ignored", jmsSelector(term+"."))] = want
	}
	for _, name := range []string{"red", "green", "blue", "none"} {
		c.send(topic, "news", amqp.Publishing{Body: []byte(name), Headers: messages[name]})
	}
	for q, want := range wants {
		c.holds(q, want)
	}
}

func TestASecondJMSSelectorReplacesTheFirst(t *testing.T) {
	c := start(t)
	x := c.exchange("x-jms-topic", nil)
	is := func(key string) table { return jmsSelector(`{'=',{'ident',<<"order">>},<<"` + key + `">>}.`) }
	q := c.bound(x, "k", is("a"))
	c.bind(q, x, "k", is("b"))
	c.bind(q, x, "other", is("c"))
	for _, body := range []string{"a1", "b1", "c1"} {
		c.send(x, "", keyed(body))
	}
	c.holds(q, "b1 c1")
	c.must(c.QueueUnbind(q, "k", x, is("b")))
	c.equal("routed after the unbind", c.routed(x, "", table{"order": "a"}) || c.routed(x, "", table{"order": "b"}), false)
}

func TestJMSTopicExchangeRefusesABindingWithNoValidSelector(t *testing.T) {
	ours(t, "RabbitMQ closes the connection with 541, and keeps the binding")
	c := start(t)
	x, q := c.exchange("x-jms-topic", nil), c.queue(nil)
	c.refused(c.QueueBind(q, "", x, false, nil), 406,
		"a binding of an x-jms-topic exchange needs a string in the argument 'rjms_erlang_selector' or 'x-selector'")
	c.refused(c.QueueBind(q, "", x, false, jmsSelector("{'and','true'}.")), 406,
		`invalid arg 'rjms_erlang_selector' for binding: at position 1: there is no operator "and" with 1 operands`)
	c.equal("routed", c.routed(x, "", nil), false)
}
