package integration

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"
)

const (
	halfType = "x-half-message"
	noHalves = "RabbitMQ has no half messages"
)

// halving declares a half-message exchange that routes as a fanout, with one queue.
func (c *client) halving(args table) (x, q string) {
	c.t.Helper()
	x = c.exchange(halfType, with(args, table{"x-half-type": "fanout"}))
	return x, c.bound(x, "", nil)
}

// half returns a message whose message_id is its body.
func half(id string) msg {
	m := persistent(id)
	m.MessageId = id
	return m
}

func decision(verb, id string) msg { return msg{MessageId: id, Headers: table{"x-decision": verb}} }

// script publishes each step in turn. "a" is a half message, and "commit:a" a decision.
func (c *client) script(x, steps string) {
	c.t.Helper()
	for step := range strings.FieldsSeq(steps) {
		m := half(step)
		if verb, id, decides := strings.Cut(step, ":"); decides {
			m = decision(verb, id)
		}
		c.send(x, "", m)
	}
}

func (c *client) hasMetrics(x string, want map[string]int) {
	c.t.Helper()
	request, err := http.NewRequest("GET", c.httpURL()+"/metrics", nil)
	c.must(err)
	request.SetBasicAuth(c.uri().Username, c.uri().Password)
	response, err := http.DefaultClient.Do(request)
	c.must(err)
	text, err := io.ReadAll(response.Body)
	c.must(err)
	c.must(response.Body.Close())
	for name, n := range want {
		if !strings.Contains(name, "{") {
			name += "{"
		}
		line := fmt.Sprintf("settmq_exchange_%sexchange=%q,vhost=\"/\"} %d\n", name, x, n)
		c.equal("the metrics have "+line, strings.Contains(string(text), line), true)
	}
}

func TestTheFirstDecisionAboutAHalfMessageStands(t *testing.T) {
	ours(t, noHalves)
	for _, test := range []struct{ name, steps, routed string }{
		{"undecided", "a", ""},
		{"in the order of the commits", "a b c commit:c rollback:b commit:a", "c a"},
		{"repeated", "a commit:a commit:a", "a"},
		{"contrary", "a b commit:a rollback:a rollback:b commit:b", "a"},
		{"resent before", "a a commit:a commit:a", "a"},
		{"resent after", "a b commit:a rollback:b a b commit:a commit:b", "a"},
		{"the decision overtakes", "commit:a rollback:b a b a commit:a commit:b", "a"},
		{"any letter case", "a b COMMIT:a Rollback:b", "a"},
	} {
		run(t, test.name, func(c *client) {
			x, q := c.halving(nil)
			c.script(x, test.steps)
			c.holds(q, test.routed)

			x, q = c.halving(nil)
			for step := range strings.FieldsSeq(test.steps) {
				c.script(x, step)
				c.restart()
			}
			c.holds(q, test.routed)
		})
	}
}

func TestADecisionIsForgottenAfterItsWindow(t *testing.T) {
	ours(t, noHalves)
	c := start(t)
	x, q := c.halving(table{"x-decision-window": (10 * time.Minute).Milliseconds()})
	c.script(x, "a rollback:a")
	c.advance(9 * time.Minute)
	c.script(x, "a commit:a")
	c.holds(q, "")
	c.advance(time.Minute)
	c.script(x, "a commit:a")
	c.holds(q, "a")
}

func TestACommittedMessageIsRoutedAsItWasPublished(t *testing.T) {
	ours(t, noHalves)
	c := start(t)
	rest := c.exchange("fanout", nil)
	x := c.exchange(halfType, table{"x-half-type": "topic", "alternate-exchange": rest})
	m := half("eu")
	m.Headers, m.Expiration = table{"h": "v"}, expiration(2)
	c.send(x, "eu.db", m)
	c.send(x, "us.db", half("us"))
	c.pass(5)
	eu, others := c.bound(x, "eu.*", nil), c.bound(rest, "", nil)
	c.script(x, "commit:eu commit:us")
	d := c.holds(eu, "eu")[0]
	c.equal("the delivery", []any{d.Exchange, d.RoutingKey, d.MessageId, d.Headers}, []any{x, "eu.db", "eu", m.Headers})
	c.holds(others, "us")
}

func TestACommittedMessageGoesOnThroughOtherExchanges(t *testing.T) {
	ours(t, noHalves)
	c := start(t)
	x := c.exchange(halfType, table{"x-half-type": "x-message-deduplication", "x-cache-size": 10})
	later, q := c.delaying()
	c.link(x, later, "")
	for _, id := range []string{"a", "b"} {
		m := half(id)
		m.Headers = table{"x-deduplication-header": "same", "x-delay": 1000}
		c.send(x, "", m)
	}
	c.script(x, "commit:b commit:a")
	c.holds(q, "")
	c.advance(time.Second)
	c.holds(q, "b")
}

func TestACommittedMessageComesBackThroughARetryLoop(t *testing.T) {
	ours(t, noHalves)
	c := start(t)
	x := c.exchange(halfType, table{"x-half-type": "fanout"})
	waiting := c.queue(table{"x-dead-letter-exchange": x, "x-message-ttl": ticks(1)})
	q := c.queue(deadLetterTo(waiting, nil))
	c.bind(q, x, "", nil)
	c.script(x, "a commit:a")
	c.must(c.take(q, "a")[0].Reject(false))
	c.ready(waiting, 1)
	c.pass(2)
	c.holds(q, "a")
}

func TestADeadLetteredCheckIsNotRouted(t *testing.T) {
	ours(t, noHalves)
	c := start(t)
	checks := c.own(c.name())
	x, q := c.halving(table{"x-check-queue": checks, "x-check-limit": 1})
	c.must(c.declareQueue(checks, durable, table{"x-dead-letter-exchange": x}))
	c.script(x, "a")
	c.advance(time.Minute)
	c.must(c.take(checks, "a")[0].Reject(false))
	c.holds(q, "")
	c.script(x, "commit:a")
	c.holds(q, "a")
}

func TestADecisionCountsOnlyWhereItIsPublished(t *testing.T) {
	ours(t, noHalves)
	c := start(t)
	front := c.exchange("fanout", nil)
	x, q := c.halving(nil)
	later, due := c.delaying()
	c.link(front, x, "")
	c.script(front, "a commit:a")
	c.equal("routed with no id", c.routed(front, "", nil), false)
	c.holds(q, "")
	c.script(x, "commit:a")
	c.holds(q, "a")

	c.link(front, later, "")
	c.send(later, "", delayed("b", time.Hour))
	c.script(front, "cancel:b")
	c.advance(time.Hour)
	c.holds(due, "b")
}

func TestHalfMessagesAndDecisionsArePartsOfATransaction(t *testing.T) {
	ours(t, noHalves)
	c := start(t)
	x, q := c.halving(nil)
	tx := c.plainChannel()
	c.must(tx.Tx())
	c.script(x, "a")
	tx.script(x, "rollback:a b")
	c.must(tx.TxRollback())
	tx.script(x, "commit:a commit:b c commit:c")
	tx.sync()
	c.holds(q, "")
	c.must(tx.TxCommit())
	c.holds(q, "a c")
}

func TestUndecidedMessagesAreCheckedAndThenListed(t *testing.T) {
	ours(t, noHalves)
	c := start(t)
	checks := c.queue(nil)
	x, q := c.halving(table{"x-check-queue": checks})
	c.script(x, "a b c")
	c.advance(59 * time.Second)
	c.holds(checks, "")
	c.advance(time.Second)
	d := c.holds(checks, "a b c")[0]
	c.equal("the check", fmt.Sprint(d.MessageId, d.Headers), fmt.Sprint("a", table{"x-check-count": 1, "x-half-exchange": x}))
	c.script(x, "commit:b")
	c.restart()
	c.advance(day)
	c.holds(checks, strings.TrimSpace(strings.Repeat("a c ", 14)))
	c.holds(q, "b")

	c.script(x, "d a")
	c.shows(exchangePath(x), object{"messages_undecided": 3, "messages_unanswered": 2})
	c.hasMetrics(x, map[string]int{"messages_undecided": 3, "messages_unanswered": 2, "checks_total": 28, "messages_resent_total": 1})
	var listed []string
	for after := ""; ; {
		var page struct {
			Items []struct {
				Payload    string
				Checks     int
				Unanswered bool
			}
			Next string
		}
		c.api("GET", exchangePath(x)+"/half?count=1&after="+after, nil, 200, &page)
		listed, after = append(listed, fmt.Sprint(page.Items)), page.Next
		if after == "" {
			break
		}
	}
	c.equal("listed", listed, []string{"[{a 15 true}]", "[{c 15 true}]", "[{d 0 false}]"})

	for _, step := range []struct {
		verb, id string
		want     object
	}{
		{"commit", "a", object{"count": 1, "routed": 1, "decision": "commit"}},
		{"rollback", "a", object{"count": 0, "decision": "commit"}},
		{"rollback", "d", object{"count": 1, "decision": "rollback"}},
		{"commit", "e", object{"count": 0, "decision": nil}},
	} {
		var got object
		c.api("POST", exchangePath(x)+"/half/"+step.verb, object{"message_id": step.id}, 200, &got)
		c.must(contains(got, step.want))
	}
	c.script(x, "commit:c e")
	c.holds(q, "a c")
	c.hasMetrics(x, map[string]int{"messages_unanswered": 0, `messages_decided_total{decision="commit",`: 2, "decisions_unmatched_total": 2})
	c.api("GET", exchangePath(x)+"/delayed", nil, 400, nil)
	c.api("POST", exchangePath("amq.direct")+"/half/commit", object{"message_id": "a"}, 400, nil)
}

func TestAMissingCheckQueueLosesNoMessage(t *testing.T) {
	ours(t, noHalves)
	c := start(t)
	x, q := c.halving(table{"x-check-queue": "missing", "x-check-interval": 1000, "x-check-limit": 2})
	c.script(x, "a")
	c.advance(time.Hour)
	c.hasMetrics(x, map[string]int{"messages_unanswered": 1, "checks_lost_total": 2})
	c.script(x, "commit:a")
	c.holds(q, "a")
}

func TestAFullQueueRefusesChecksButNoCommittedMessage(t *testing.T) {
	ours(t, noHalves)
	c := start(t)
	one := table{"x-max-length": 1, "x-overflow": "reject-publish"}
	checks, q := c.queue(one), c.queue(one)
	x := c.exchange(halfType, table{"x-half-type": "fanout", "x-check-queue": checks})
	c.bind(q, x, "", nil)
	c.script(x, "a b c")
	c.advance(time.Minute)
	c.script(x, "commit:a commit:b commit:c")
	c.nacked(q, "d")
	c.holds(checks, "a")
	c.holds(q, "a b c")
	c.hasMetrics(x, map[string]int{"checks_total": 1, "checks_lost_total": 2})
}

func TestBadHalfMessagesAndDecisionsAreRefused(t *testing.T) {
	ours(t, noHalves)
	c := start(t)
	for detail, args := range map[string]table{
		"Invalid argument, 'x-half-type' must be an existing exchange type": {"x-half-type": delayedType},
		"invalid arg 'x-check-interval': …":                                 {"x-half-type": "direct", "x-check-interval": 0},
		"invalid arg 'x-check-limit': …":                                    {"x-half-type": "direct", "x-check-limit": "many"},
		"invalid arg 'x-check-queue': …":                                    {"x-half-type": "direct", "x-check-queue": 7},
		"invalid arg 'x-decision-window': …":                                {"x-half-type": "direct", "x-decision-window": -1},
	} {
		c.refused(c.declareExchange(c.name(), halfType, durable, args), 406, detail)
	}
	x, _ := c.halving(nil)
	c.must(c.declareExchange(x, halfType, durable, table{"x-half-type": "fanout", "x-check-limit": 15}))
	c.refused(c.declareExchange(x, halfType, durable, table{"x-half-type": "fanout", "x-check-queue": "q"}), 406, "inequivalent arg 'x-check-queue' …")

	later, _ := c.delaying()
	for _, test := range []struct {
		to     string
		m      msg
		detail string
	}{
		{x, persistent("no id"), "a message for " + c.theExchange(x) + " needs a message_id, by which it is decided"},
		{x, decision("commit", ""), "x-decision 'commit' needs the message_id of what it decides"},
		{x, decision("cancel", "a"), "invalid x-decision 'cancel' for " + c.theExchange(x) + ": expected 'commit' or 'rollback'"},
		{later, decision("commit", "a"), "invalid x-decision 'commit' for " + c.theExchange(later) + ": expected 'cancel' or 'release'"},
		{later, decision("cancel", ""), "x-decision 'cancel' needs the message_id of what it decides"},
	} {
		c.must(c.Publish(test.to, "", false, false, test.m))
		c.closedWith(406, test.detail)
	}
}

func TestAPublishCancelsOrReleasesDelayedMessages(t *testing.T) {
	ours(t, needsPlugin)
	c := start(t)
	x, q := c.delaying()
	for _, id := range []string{"a", "b", "a", "c"} {
		c.send(x, "", delayed(id, time.Hour))
	}
	c.restart()
	c.script(x, "cancel:a release:c cancel:unknown")
	c.holds(q, "c")
	c.hasMetrics(x, map[string]int{"messages_delayed": 1, `messages_decided_total{decision="cancel",`: 2, "decisions_unmatched_total": 1})

	// A timer that is reset again and again, with no wait for a confirm.
	c.flood(x, "", 1000, func(i int) msg {
		if i%2 == 0 {
			return decision("cancel", "timer")
		}
		return delayed("timer", 2*time.Hour)
	})
	c.restart()
	c.advance(day)
	c.holds(q, "b timer")
}
