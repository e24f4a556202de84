package integration

import (
	"fmt"
	"testing"
	"time"
)

const consistentHash = "x-consistent-hash"

// spread publishes n messages, the ith made by build, and returns for each the
// index of the one queue that it reached.
func (c *client) spread(x string, queues []string, n int, build func(i int) (key string, m msg)) []int {
	c.t.Helper()
	c.sendAll(x, n, func(i int) (string, msg) {
		key, m := build(i)
		m.Body = fmt.Append(nil, i)
		return key, m
	})
	reached := map[string]int{}
	for index, q := range queues {
		ready := c.inspect(q).Messages
		s := c.consume(q, autoAck, nil)
		for range ready {
			body := label(s.next())
			if _, twice := reached[body]; twice {
				c.t.Fatalf("message %s reached two queues", body)
			}
			reached[body] = index
		}
		s.cancel()
	}
	c.equal("messages routed", len(reached), n)
	places := make([]int, n)
	for i := range places {
		places[i] = reached[fmt.Sprint(i)]
	}
	return places
}

func byKey(i int) (string, msg) { return fmt.Sprint("key-", i), msg{} }

func tally(places []int) map[int]int {
	n := map[int]int{}
	for _, place := range places {
		n[place]++
	}
	return n
}

func TestConsistentHashFollowsWeights(t *testing.T) {
	c := start(t)
	x := c.exchange(consistentHash, nil)
	c.equal("routed with no binding", c.routed(x, "key", nil), false)
	queues := []string{c.bound(x, "10", nil), c.bound(x, "30", nil)}
	places := c.spread(x, queues, 1000, byKey)
	if light := tally(places)[0]; light < 120 || light > 380 {
		t.Fatalf("a quarter of the weight got %d messages of 1000", light)
	}
	c.bind(queues[0], x, "500", nil)
	c.equal("places after a second binding of one queue", c.spread(x, queues, 1000, byKey), places)
}

func TestConsistentHashMovesFewKeys(t *testing.T) {
	c := start(t)
	x := c.exchange(consistentHash, nil)
	queues := []string{c.bound(x, "5", nil), c.bound(x, "5", nil)}
	before := c.spread(x, queues, 200, byKey)
	queues = append(queues, c.bound(x, "5", nil))
	after := c.spread(x, queues, 200, byKey)
	c.equal("queues in use", len(tally(after)), 3)
	for i := range after {
		if after[i] != before[i] && after[i] != 2 {
			t.Fatalf("key %d moved between the old queues", i)
		}
	}
	c.must(c.QueueUnbind(queues[2], "5", x, nil))
	c.equal("places after the unbind", c.spread(x, queues, 200, byKey), before)
}

func TestConsistentHashOnHeaderOrProperty(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		args table
		make func(i int) msg
	}{
		"header":         {table{"hash-header": "h"}, func(i int) msg { return msg{Headers: table{"h": fmt.Sprint(i)}} }},
		"message_id":     {table{"hash-property": "message_id"}, func(i int) msg { return msg{MessageId: fmt.Sprint(i)} }},
		"correlation_id": {table{"hash-property": "correlation_id"}, func(i int) msg { return msg{CorrelationId: fmt.Sprint(i)} }},
		"timestamp":      {table{"hash-property": "timestamp"}, func(i int) msg { return msg{Timestamp: time.Unix(int64(i+1), 0)} }},
	} {
		run(t, name, func(c *client) {
			x := c.exchange(consistentHash, tc.args)
			queues := []string{c.bound(x, "10", nil), c.bound(x, "10", nil)}
			places := c.spread(x, queues, 100, func(i int) (string, msg) { return "same", tc.make(i) })
			c.equal("queues in use", len(tally(places)), 2)
			c.equal("places under other keys", c.spread(x, queues, 100, func(i int) (string, msg) { return fmt.Sprint(i), tc.make(i) }), places)
			c.equal("queues for messages without the value", len(tally(c.spread(x, queues, 50, byKey))), 1)
		})
	}
}

func TestConsistentHashRefusals(t *testing.T) {
	c := start(t)
	x, q := c.exchange(consistentHash, nil), c.queue(nil)
	for key, text := range map[string]string{
		"a":  `The binding key must be an integer: <<"a">>`,
		"":   "The binding key must be an integer: <<>>",
		"0":  "The binding key must be greater than 0",
		"-1": "The binding key must be greater than 0",
	} {
		c.refused(c.QueueBind(q, key, x, false, nil), 406, text)
	}
	c.refused(c.declareExchange(c.name(), consistentHash, 0, table{"hash-header": "h", "hash-property": "message_id"}),
		406, "hash-header and hash-property are mutually exclusive")
	c.refused(c.declareExchange(c.name(), consistentHash, 0, table{"hash-property": "colour"}), 406, "Unsupported property: colour")
}
