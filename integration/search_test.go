package integration

import (
	"fmt"
	"net/url"
	"strings"
	"testing"
	"time"
)

// peeked returns the bodies of all pages.
func (c *client) peeked(q, query string) string {
	c.t.Helper()
	var bodies []string
	for after := ""; ; {
		var page struct {
			Items []struct{ Payload string }
			Next  *string
		}
		c.api("GET", queuePath(q)+"/messages?"+query+"&after="+after, nil, 200, &page)
		for _, m := range page.Items {
			bodies = append(bodies, m.Payload)
		}
		if page.Next == nil {
			return strings.Join(bodies, " ")
		}
		after = *page.Next
	}
}

func TestPeekStartsAndSearches(t *testing.T) {
	ours(t, "RabbitMQ has no peek")
	t.Parallel()
	for name, args := range map[string]table{"classic": nil, "quorum": quorum(nil), "stream": {"x-queue-type": "stream"}, "priorities": {"x-max-priority": 3}} {
		run(t, name, func(c *client) {
			q := c.queueWith(durable, args)
			const n, late = 2500, 2497
			for i := range n {
				if i == late {
					c.advance(time.Hour)
				}
				m := msg{Body: fmt.Append(nil, i), MessageId: fmt.Sprint("id-", i), CorrelationId: fmt.Sprint("c", i%1000), Headers: table{"n": i}}
				m.DeliveryMode = uint8(1 + i%2)
				c.must(c.Publish("", q, false, false, m))
			}
			c.ready(q, n)
			first := 1
			if name == "stream" {
				first = 0
			} else {
				c.must(c.take(q, "0")[0].Nack(false, true))
				c.sync()
			}
			c.equal("by id", c.peeked(q, "key=id-2400"), "2400")
			c.equal("by a key of several", c.peeked(q, "key=c0&count=1"), "0 1000 2000")
			c.equal("by no key", c.peeked(q, "key=none"), "")
			c.equal("by selector", c.peeked(q, "count=2&selector="+url.QueryEscape("n < 2 OR n BETWEEN 2047 AND 2049")), "0 1 2047 2048 2049")
			c.equal("from an offset", c.peeked(q, fmt.Sprint("count=2&offset=", late+first)), "2497 2498 2499")
			c.equal("past the end", c.peeked(q, fmt.Sprint("offset=", 2*n)), "")
			c.equal("from a time", c.peeked(q, "count=2&since=30m"), "2497 2498 2499")
			c.equal("all together", c.peeked(q, "since=2h&offset=500&key=c0&selector=n>1000"), "2000")
			for _, query := range []string{"selector=n+%3D", "offset=-1", "since=noon"} {
				c.api("GET", queuePath(q)+"/messages?"+query, nil, 400, nil)
			}
			c.ready(q, n)
		})
	}
}

func TestPeekFromATimeSeesPastAMessageSentToTheBack(t *testing.T) {
	ours(t, "RabbitMQ has no peek")
	c := start(t)
	q := c.queueWith(durable, quorum(table{"x-delivery-limit": -1}))
	c.fill(q, "a b c d")
	old := c.take(q, "a b c d")
	c.advance(20 * time.Minute)
	c.fill(q, "new")
	c.must(old[3].Nack(true, true))
	c.ready(q, 5)
	c.equal("from a time", c.peeked(q, "since=10m"), "new")
}
