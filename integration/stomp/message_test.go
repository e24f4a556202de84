package stomp

import (
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

var everyHeader = []string{
	"content-type:text/plain", "content-encoding:gzip", "persistent:true", "priority:7", "correlation-id:c", "reply-to:/queue/r",
	"expiration:600000", "amqp-message-id:m", "timestamp:1700000000", "type:t", "user-id:guest", "app-id:a", `a\cb:one\ntwo\\`,
}

func TestHeadersBecomePropertiesAndComeBack(t *testing.T) {
	e := start(t)
	q, c := e.name(), e.connect()
	for range 2 {
		c.write("SEND", "body", append(everyHeader, "destination:"+q)...)
	}
	c.send(e.name(), "")
	d := e.get(q)
	e.equal("the properties",
		[]any{d.ContentType, d.ContentEncoding, d.DeliveryMode, d.Priority, d.CorrelationId, d.ReplyTo, d.Expiration, d.MessageId, d.Timestamp.Unix(), d.Type, d.UserId, d.AppId},
		[]any{"text/plain", "gzip", uint8(2), uint8(7), "c", "/queue/r", "600000", "m", int64(1700000000), "t", "guest", "a"})
	e.equal("the headers", d.Headers, amqp.Table{"a:b": "one\ntwo\\"})
	c.subscribe("0", q)
	e.has(c.receive("body")[0], append(everyHeader, "content-length:4")...)
}

func TestAnAMQPMessageArrivesWithItsHeadersAsText(t *testing.T) {
	e := start(t)
	q, c := e.declare(nil), e.connect()
	e.must(e.amqp().Publish("", q, false, false, amqp.Publishing{ReplyTo: "back", Type: "property", Headers: amqp.Table{
		"text": "x", "int": int32(-1), "long": int64(1) << 40, "table": amqp.Table{}, "destination": "forged", "content-length": "9",
		"on": true, "byte": int8(3), "half": 0.5, "third": float32(0.3), "when": time.Unix(7, 0), "price": amqp.Decimal{Scale: 3, Value: 25},
		"type": "header", "nul": "a\x00b",
	}}))
	c.subscribe("0", q)
	m := c.receive("")[0]
	e.has(m, "reply-to:/reply-queue/back", "text:x", "int:-1", "long:1099511627776", "table:", "destination:/queue/"+q)
	if !external() {
		e.has(m, "on:true", "byte:3", "half:0.5", "third:0.3", "when:7", "price:0.025", "type:property", "nul:")
	}
}

func TestEachVersionGetsTheEscapesThatItHas(t *testing.T) {
	ours(t, "RabbitMQ escapes as 1.2 does for all")
	e := start(t)
	for version, want := range map[string]string{"1.0": `a:b\c\r\n`, "1.1": `a\cb\\c` + "\r" + `\n`, "1.2": `a\cb\\c\r\n`} {
		q, c := e.declare(nil), e.connect("accept-version:"+version)
		e.must(e.amqp().Publish("", q, false, false, amqp.Publishing{Headers: amqp.Table{"h": "a:b\\c\r\n"}}))
		c.subscribe("0", q)
		e.has(c.receive("")[0], "h:"+want)
	}
	q := e.name()
	e.connect("accept-version:1.0").call("SEND", "", "destination: "+q, `path: C:\temp`)
	e.equal("the headers", e.get(q).Headers, amqp.Table{"path": `C:\temp`})
}

func TestBodiesOfAnySizeArriveWholeHoweverTheyAreCut(t *testing.T) {
	eachTransport(t, func(e *env) {
		source := rand.NewChaCha8([32]byte{1})
		random, q, c := rand.New(source), e.name(), e.connect()
		var bodies []string
		var script strings.Builder
		for i := range 40 {
			body := make([]byte, random.IntN(1<<(i%21)))
			for j := range body {
				body[j] = 'a' + byte(random.IntN(26))
			}
			bodies = append(bodies, string(body))
			length := []string{"content-length:" + strconv.Itoa(len(body)), "unsized:true"}[i%2]
			script.WriteString(encode("SEND", string(body), "destination:"+q, length))
		}
		for rest := script.String(); rest != ""; {
			n := min(len(rest), 1+random.IntN(1<<random.IntN(19)))
			c.raw(rest[:n])
			rest = rest[n:]
		}
		c.subscribe("0", q)
		c.receive(bodies...)
	})
}

func TestReceiptsComeInTheOrderOfTheirFrames(t *testing.T) {
	ours(t, "RabbitMQ's overtake those of messages that are not stored yet")
	e := start(t)
	q, c := e.name(), e.connect()
	var script strings.Builder
	const frames = 3000
	for i := range frames {
		receipt := "receipt:" + strconv.Itoa(i) + strings.Repeat(" ", i%400)
		script.WriteString([]string{
			encode("SEND", "", "destination:"+q, "persistent:true") + encode("SEND", "", "destination:"+q, "persistent:true", receipt),
			encode("BEGIN", "", "transaction:t", receipt),
			encode("SEND", "", "destination:/topic/nobody", receipt),
			encode("SEND", "", "destination:/nowhere/", receipt),
			encode("ABORT", "", "transaction:t", receipt),
		}[i%5])
	}
	go func() { _, _ = c.socket.Write([]byte(script.String())) }()
	for i := range frames {
		f, err := c.read()
		e.must(err)
		e.equal("the answer", []any{f.command == "ERROR", strings.TrimSpace(f.headers["receipt-id"])}, []any{i%5 == 3, strconv.Itoa(i)})
	}
	e.equal("what is stored", e.depth(q), 2*frames/5)
}

func TestAFullQueuesRefusalIsToldInThePlaceOfTheReceipt(t *testing.T) {
	ours(t, "RabbitMQ's connection crashes")
	e := start(t)
	send := func(q, receipt string) string {
		return encode("SEND", "", "destination:"+q, "x-max-length:1", "x-overflow:reject-publish", "persistent:true", receipt)
	}
	for header, want := range map[string]string{"receipt:2": "receipt-id:2", "x:y": "receipt-id:"} {
		q, c := e.name(), e.connect()
		c.raw(send(q, "receipt:1") + send(q, header) + encode("DISCONNECT", "", "receipt:bye"))
		e.has(c.expect("RECEIPT"), "receipt-id:1")
		e.has(c.refused("precondition_failed"), want)
		c.closed()
	}
}
