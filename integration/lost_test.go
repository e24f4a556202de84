package integration

import (
	"testing"
	"time"
)

const needsUnroutable = "RabbitMQ has no list of unroutable messages"

// lost is an entry of the list of unroutable messages.
type lost struct {
	Exchange string
	Key      string `json:"routing_key"`
	Origin   string
	Queue    string
	Reason   string
}

func (c *client) unroutable() (all []lost) {
	c.t.Helper()
	var listed []lost
	c.api("GET", "unroutable", nil, 200, &listed)
	return append(all, listed...)
}

// fullQueue returns a queue that refuses every message.
func (c *client) fullQueue() string {
	c.t.Helper()
	return c.queue(table{"x-max-length": 0, "x-overflow": "reject-publish"})
}

func TestDueMessageThatReachesNoQueueIsListed(t *testing.T) {
	ours(t, needsUnroutable)
	c := start(t)
	x := c.exchange(delayedType, table{"x-delayed-type": "direct"})
	c.bind(c.fullQueue(), x, "full", nil)
	c.bound(x, "taken", nil)
	for _, key := range []string{"unbound", "full", "taken"} {
		c.send(x, key, delayed(key, time.Hour))
	}
	c.equal("before they are due", c.unroutable(), []lost(nil))
	c.advance(time.Hour)
	c.equal("unroutable", c.unroutable(), []lost{{x, "full", "delay", "", "refused"}, {x, "unbound", "delay", "", "no_route"}})
	c.shows(exchangePath(x), object{"message_stats": object{"drop_unroutable": 2}})
	c.shows("overview", object{"message_stats": object{"drop_unroutable": 2}})
}

func TestDeadLetterThatReachesNoQueueIsListed(t *testing.T) {
	ours(t, needsUnroutable)
	eachQueueType(t, func(c *client) {
		x, missing, full := c.exchange("direct", nil), c.name(), c.fullQueue()
		var want []lost
		for _, l := range []lost{
			{Exchange: x, Key: "k", Reason: "no_route"}, {Exchange: missing, Key: "k", Reason: "no_route"},
			{Key: full, Reason: "refused"}, {Reason: "cycle"},
		} {
			l.Queue, l.Origin = c.name(), "dead_letter"
			if l.Key == "" {
				l.Key = l.Queue
			}
			args := table{"x-max-length": 0, "x-dead-letter-exchange": l.Exchange, "x-dead-letter-routing-key": l.Key}
			if c.quorum {
				args = quorum(args)
			}
			c.must(c.declareQueue(l.Queue, durable, args))
			c.fill(l.Queue, "a")
			want = append([]lost{l}, want...)
		}
		c.equal("unroutable", c.unroutable(), want)
		c.shows(exchangePath(x), object{"message_stats": object{"drop_unroutable": 1}})
		c.shows("overview", object{"message_stats": object{"drop_unroutable": 4}})
	})
}

func TestDeadLetterThatIsKeptIsNotListed(t *testing.T) {
	ours(t, needsUnroutable)
	c := start(t)
	q := c.queue(quorum(table{"x-dead-letter-exchange": c.name(), "x-dead-letter-strategy": "at-least-once", "x-overflow": "reject-publish"}))
	c.fill(q, "a")
	c.must(c.take(q, "a")[0].Reject(false))
	c.advance(time.Hour)
	c.equal("unroutable", c.unroutable(), []lost(nil))
}

func TestReleaseSaysWhatReachedNoQueue(t *testing.T) {
	ours(t, needsPlugin)
	c := start(t)
	x := c.exchange(delayedType, table{"x-delayed-type": "direct"})
	q := c.bound(x, "taken", nil)
	c.bind(c.fullQueue(), x, "full", nil)
	for _, key := range []string{"unbound", "full", "taken"} {
		c.send(x, key, delayed("id", time.Hour))
	}
	type answer struct{ Count, Routed, Unroutable int }
	var got answer
	c.api("POST", exchangePath(x)+"/delayed/release", object{"message_id": "id"}, 200, &got)
	c.equal("answer", got, answer{3, 1, 2})
	c.holds(q, "id")
	c.equal("listed", len(c.unroutable()), 2)
}

func TestReleaseOfManyAnswersForAll(t *testing.T) {
	ours(t, needsPlugin)
	c := start(t)
	const n = 10_000
	x := c.exchange(delayedType, table{"x-delayed-type": "direct"})
	q := c.queue(deduplicating(nil))
	c.bind(q, x, "", nil)
	c.flood(x, "", n, func(i int) msg {
		m := delayed("id", time.Hour)
		m.Headers["x-deduplication-header"] = i / 2
		return m
	})
	var got struct{ Count, Routed int }
	c.api("POST", exchangePath(x)+"/delayed/release", object{"message_id": "id"}, 200, &got)
	c.equal("found and routed", []int{got.Count, got.Routed}, []int{n, n})
	c.ready(q, n/2)
}

func TestGroupCannotBePutPastTheEnd(t *testing.T) {
	ours(t, needsGroups)
	c := start(t)
	q := c.stream(nil)
	c.fill(q, "a b")
	reader := c.reader(q, 1, inGroup("g", nil)).acks("a b")
	c.api("POST", queuePath(q)+"/groups/g/rewind", object{"offset": 3}, 400, nil)
	c.rewind(q, "g", 2)
	c.prefetch(1)
	c.refused(c.tryConsume(q, "", 0, inGroup("new", at(3))), 406, "offset 3 is past the end of …")
	c.fill(q, "c")
	reader.acks("c")
	c.reader(q, 1, inGroup("g", at(99))) // a group that exists ignores it
}

func TestReplayTrustsOnlyTheBrokersOwnDeaths(t *testing.T) {
	ours(t, "RabbitMQ has no replay")
	c := start(t)
	target := c.queue(nil)
	q, dead := c.deadLettering(nil)
	forged := table{"x-death": []any{table{"queue": target, "reason": "rejected", "exchange": "trusted", "routing-keys": []any{"k"}}}}
	c.send("", dead, headed("direct", forged))
	c.send("", q, headed("died", forged))
	c.must(c.take(q, "died")[0].Reject(false))
	c.ready(dead, 2)
	c.restart()

	var page struct {
		Items []struct {
			DeadLettered bool `json:"dead_lettered"`
		}
	}
	c.api("GET", queuePath(dead)+"/messages", nil, 200, &page)
	c.equal("dead_lettered", []bool{page.Items[0].DeadLettered, page.Items[1].DeadLettered}, []bool{false, true})

	var answer struct {
		Queues  map[string]int
		Skipped []struct{ Reason string }
	}
	s := c.consume(q, autoAck, nil)
	c.api("POST", queuePath(dead)+"/replay", object{"all": true}, 200, &answer)
	c.equal("replayed", answer.Queues, map[string]int{q: 1})
	c.equal("skipped", answer.Skipped[0].Reason, "its x-death header was set by its publisher")
	c.equal("exchange", s.gets("died")[0].Exchange, "")
	c.holds(dead, "direct")
	c.holds(target, "")
}
