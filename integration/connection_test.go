package integration

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
)

// Celery reads the product and the version to decide how basic.qos works.
func TestServerProperties(t *testing.T) {
	c := start(t)
	properties := c.conn.Properties
	c.equal("protocol version", []int{c.conn.Major, c.conn.Minor}, []int{0, 9})
	c.equal("locales", c.conn.Locales, []string{"en_US"})
	c.equal("product", properties["product"], "RabbitMQ")
	c.matches("version", fmt.Sprint(properties["version"]), `^4\.\d+\.\d+$`)
	for _, name := range []string{"cluster_name", "copyright", "information", "platform"} {
		if s, _ := properties[name].(string); s == "" {
			t.Errorf("server property %s is %#v, want some text", name, properties[name])
		}
	}
	c.equal("capabilities", properties["capabilities"], table{
		"publisher_confirms": true, "exchange_exchange_bindings": true, "basic.nack": true,
		"consumer_cancel_notify": true, "connection.blocked": true, "consumer_priorities": true,
		"authentication_failure_close": true, "per_consumer_qos": true, "direct_reply_to": true,
	})
}

func (e *env) matches(what, got, pattern string) {
	e.t.Helper()
	if !regexp.MustCompile(pattern).MatchString(got) {
		e.t.Fatalf("%s %q does not match %s", what, got, pattern)
	}
}

func TestServerPropertiesNameSettmq(t *testing.T) {
	ours(t, "its own name")
	c := start(t)
	c.matches("platform", fmt.Sprint(c.conn.Properties["platform"]), "settmq")
	c.matches("information", fmt.Sprint(c.conn.Properties["information"]), "settmq")
}

func TestWrongCredentials(t *testing.T) {
	e := newEnv(t)
	_, err := amqp.DialConfig(e.url, amqp.Config{SASL: []amqp.Authentication{&amqp.PlainAuth{Username: e.prefix, Password: "x"}}})
	if !errors.Is(err, amqp.ErrCredentials) {
		t.Fatalf("got %v, want %v", err, amqp.ErrCredentials)
	}
}

func TestUpdateSecret(t *testing.T) {
	c := start(t)
	q := c.queue(nil)
	c.must(c.conn.UpdateSecret(c.uri().Password, "renewal"))
	c.must(c.conn.UpdateSecret("a token", "a password login has no use for it"))
	c.fill(q, "a")
	c.connect().holds(q, "a")
}

func TestChannelsAreIndependent(t *testing.T) {
	c := start(t)
	q := c.queue(nil)
	var channels []*client
	for range 100 {
		channels = append(channels, c.channel())
	}
	missing := c.name()
	c.refused(c.declareQueue(missing, passive, nil), 404, "no "+c.theQueue(missing))
	for _, ch := range channels {
		ch.fill(q, "a")
		c.equal("delivery tag", ch.holds(q, "a")[0].DeliveryTag, uint64(1))
		c.must(ch.Close())
	}
}

func TestPublishThenCloseAtOnce(t *testing.T) {
	c := start(t)
	q := c.queue(nil)
	publisher := c.connect().plainChannel()
	publisher.fill(q, "a b c")
	c.must(publisher.Close())
	c.must(publisher.conn.Close())
	c.holds(q, "a b c")
}

func TestNotImplemented(t *testing.T) {
	c := start(t)
	c.refused(c.Publish("", "key", false, true, msg{}), 540, "immediate=true")
	c.refused(c.basicRecover(false), 540, "requeue=false")
	c.refused(c.Flow(false), 540, "active=false")
	c.must(c.Flow(true))
}

func TestLongReplyTextIsCut(t *testing.T) {
	c := start(t)
	q := strings.Repeat("n", 255)
	c.refused(c.declareQueue(q, passive, nil), 404, ("no queue '" + q)[:255-len("NOT_FOUND - ...")]+"...")
}

func TestNoWait(t *testing.T) {
	c := start(t).plainChannel()
	q, source, x := c.name(), c.name(), c.name()
	c.must(c.ExchangeDeclare(source, "fanout", false, false, false, true, nil))
	c.must(c.ExchangeDeclare(x, "fanout", false, false, false, true, nil))
	c.must(errOf(c.QueueDeclare(q, true, false, false, true, nil)))
	c.must(c.ExchangeBind(x, "", source, true, nil))
	c.must(c.QueueBind(q, "", x, true, nil))
	c.publish(source, "", "purged")
	c.must(errOf(c.QueuePurge(q, true)))
	c.publish(source, "", "a")

	// A stray reply to any of these would be taken for the answer to a later call.
	deliveries, err := c.Consume(q, "tag", true, false, false, true, nil)
	c.must(err)
	(&consumer{c, "tag", deliveries}).gets("a")
	c.must(c.Cancel("tag", true))
	c.counts(q, 0, 0)
	c.must(c.ExchangeUnbind(x, "", source, true, nil))
	c.sync()
	c.equal("routed after unbind", c.channel().routed(source, "", nil), false)
	c.must(errOf(c.QueueDelete(q, false, false, true)))
	c.must(c.ExchangeDelete(x, false, true))
	c.inspect(c.queue(nil))
	c.queueGone(q)
	c.exchangeGone(x)
}

func TestFrameSizesDifferBetweenConnections(t *testing.T) {
	large := start(t)
	small := large.connectWith(amqp.Config{FrameSize: 8192})
	q := large.queue(nil)
	body := noise(1, 300_000)
	for _, pair := range [][2]*client{{large, small}, {small, large}} {
		pair[0].send("", q, msg{Body: body})
		large.equal("body intact", bytes.Equal(pair[1].get(q, autoAck).Body, body), true)
	}
}

func TestDropConnections(t *testing.T) {
	ours(t, "needs control of the broker")
	c := start(t)
	q, private := c.queueWith(0, nil), c.queueWith(exclusive, nil)
	c.send("", q, transient("a"))
	c.take(q, "a")
	c.server.DropConnections()
	_ = receive(t, "the connection's end", c.closed)

	c = c.connect()
	c.holds(q, "a*")
	c.queueGone(private)
}
