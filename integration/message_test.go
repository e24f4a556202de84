package integration

import (
	"bytes"
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

const maxBodyBytes = 16 << 20

// noise returns size bytes that depend on the seed and do not compress.
func noise(seed, size int) []byte {
	b := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{byte(seed), byte(seed >> 8), byte(seed >> 16)}).Read(b)
	return b
}

// fullMessage has every property, and a header of every type the client knows.
func (e *env) fullMessage() msg {
	return msg{
		ContentType: "text/plain", ContentEncoding: "utf-8", DeliveryMode: amqp.Persistent, Priority: 3,
		CorrelationId: "correlation", ReplyTo: "reply", Expiration: expiration(never), MessageId: "id",
		Timestamp: time.Unix(1_700_000_000, 0), Type: "type", UserId: e.uri().Username, AppId: "app",
		Body: []byte("full"),
		Headers: table{
			"bool": true, "int8": int8(-8), "uint8": byte(200), "int16": int16(-16), "uint16": uint16(60000),
			"int32": int32(-32), "uint32": uint32(math.MaxUint32), "int64": int64(math.MinInt64),
			"float": float32(1.5), "double": -2.25, "decimal": amqp.Decimal{Scale: 2, Value: 314},
			"string": "héllo", "empty": "", "bytes": []byte{0, 255}, "time": time.Unix(1, 0), "void": nil,
			"array": []any{int32(1), "two", []any{false}, table{"k": "v"}},
			"table": table{"inner": table{"deep": int64(1)}},
		},
	}
}

// content is what a delivery carries of the published message.
func content(d amqp.Delivery) msg {
	return msg{
		Headers: d.Headers, ContentType: d.ContentType, ContentEncoding: d.ContentEncoding,
		DeliveryMode: d.DeliveryMode, Priority: d.Priority, CorrelationId: d.CorrelationId, ReplyTo: d.ReplyTo,
		Expiration: d.Expiration, MessageId: d.MessageId, Timestamp: d.Timestamp, Type: d.Type,
		UserId: d.UserId, AppId: d.AppId, Body: d.Body,
	}
}

func TestPropertiesArriveUnchanged(t *testing.T) {
	eachQueueType(t, func(c *client) {
		q := c.queue(nil)
		c.send("", q, c.fullMessage())
		c.equal("got", content(c.get(q, autoAck)), c.fullMessage())
		c.send("", q, c.fullMessage())
		c.equal("delivered", content(c.consume(q, autoAck, nil).next()), c.fullMessage())
	})
}

func TestOddPropertiesArriveUnchanged(t *testing.T) {
	c := start(t)
	x, key := c.exchange("direct", nil), strings.Repeat("k", 255)
	q := c.bound(x, key, nil)
	m := msg{
		DeliveryMode: 3, Priority: 255, Timestamp: time.Unix(1<<60, 0), MessageId: strings.Repeat("i", 255),
		Headers: table{"large": strings.Repeat("h", 100_000)}, Body: []byte("odd"),
	}
	c.send(x, key, m)
	d := c.get(q, autoAck)
	c.equal("routing key", d.RoutingKey, key)
	c.equal("message", content(d), m)
}

func TestBodySizes(t *testing.T) {
	eachQueueType(t, func(c *client) {
		const framePayload = 131072 - 8
		sizes := []int{0, 1, framePayload - 1, framePayload, framePayload + 1, 2 * framePayload, 64 << 10, 1 << 20, 1<<20 + 1}
		q := c.queue(nil)
		for i, size := range sizes {
			c.send("", q, msg{DeliveryMode: amqp.Persistent, Body: noise(i, size)})
		}
		s := c.consume(q, autoAck, nil)
		for i, size := range sizes {
			c.equal(fmt.Sprint("intact body of ", size), bytes.Equal(s.next().Body, noise(i, size)), true)
		}
	})
}

func TestBodyLimit(t *testing.T) {
	c := start(t)
	q, body := c.queue(nil), noise(0, maxBodyBytes+1)
	c.send("", q, msg{Body: body[:maxBodyBytes]})
	// The close can overtake the rest of the body, so the call's own result varies.
	_ = c.Publish("", q, false, false, msg{Body: body})
	c.closedWith(406, "message size 16777217 is larger than configured max size 16777216")
	c.equal("largest body intact", bytes.Equal(c.get(q, autoAck).Body, body[:maxBodyBytes]), true)
	c.holds(q, "")
}

func TestLargeBodyReachesSeveralQueuesIntact(t *testing.T) {
	c := start(t)
	x, body := c.exchange("fanout", nil), noise(0, 1_500_000)
	deleted, purged := c.bound(x, "", nil), c.bound(x, "", nil)
	queues := []string{c.bound(x, "", nil), c.bound(x, "", nil), c.bound(x, "", nil)}
	c.send(x, "", msg{DeliveryMode: amqp.Persistent, Body: body})
	c.deleteQueue(deleted)
	c.purge(purged)
	for _, q := range queues {
		c.equal("body intact", bytes.Equal(c.get(q, autoAck).Body, body), true)
	}
}

func TestUserID(t *testing.T) {
	c := start(t)
	q, user := c.queue(nil), c.uri().Username
	c.refused(c.Publish("", q, false, false, msg{UserId: "other"}),
		406, "user_id property set to 'other' but authenticated user was '"+user+"'")
	c.send("", q, msg{UserId: user, Body: []byte("a")})
	c.equal("user_id", c.holds(q, "a")[0].UserId, user)
}

func TestInvalidExpiration(t *testing.T) {
	c := start(t)
	unroutable := c.name()
	for value, why := range map[string]string{
		"-1":                   "{value_negative,-1}",
		"1.5":                  `{leftover_string,".5"}`,
		"1x":                   `{leftover_string,"x"}`,
		" 1":                   "no_integer",
		"abc":                  "no_integer",
		"315360000001":         "{value_too_large,315360000001}",
		"99999999999999999999": "{value_too_large,…",
	} {
		c.refused(c.Publish("", unroutable, false, false, msg{Expiration: value}), 406, "invalid expiration '"+value+"': "+why)
	}
	for _, value := range []string{"0", "+1", "315360000000"} {
		c.send("", unroutable, msg{Expiration: value})
	}
}
