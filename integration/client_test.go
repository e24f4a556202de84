package integration

import (
	"errors"
	"fmt"
	"maps"
	"strings"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

type (
	table = amqp.Table
	msg   = amqp.Publishing
)

// flags names the booleans of declare and consume.
type flags int

const (
	durable flags = 1 << iota
	autoDelete
	exclusive
	internal
	passive
	autoAck
)

func (f flags) has(g flags) bool { return f&g != 0 }

// client is a channel with helpers. Those that return no error fail the test.
//
// The helpers write a run of messages as their bodies with spaces between, and
// a star after each that is flagged redelivered: "a* b c".
type client struct {
	*env
	*amqp.Channel
	conn     *amqp.Connection
	confirms bool
	closed   chan *amqp.Error
	returns  chan amqp.Return
}

// connect opens another connection, with a channel in confirm mode.
func (e *env) connect() *client {
	e.t.Helper()
	return e.connectWith(amqp.Config{})
}

func (e *env) connectWith(config amqp.Config) *client {
	e.t.Helper()
	conn, err := amqp.DialConfig(e.url, config)
	e.must(err)
	// The library's calls have no timeout, so one that is never answered would
	// hang the whole suite. The limit allows for a backlog under the race detector.
	watchdog := time.AfterFunc(12*patience, func() { _ = conn.CloseDeadline(time.Now()) })
	e.t.Cleanup(func() {
		watchdog.Stop()
		_ = conn.CloseDeadline(time.Now().Add(patience))
	})
	c := &client{env: e, conn: conn, confirms: true}
	c.open()
	return c
}

// channel opens another channel on the same connection, in confirm mode.
func (c *client) channel() *client {
	c.t.Helper()
	other := &client{env: c.env, conn: c.conn, confirms: true}
	other.open()
	return other
}

// plainChannel opens another channel on the same connection, with no confirms.
func (c *client) plainChannel() *client {
	c.t.Helper()
	other := &client{env: c.env, conn: c.conn}
	other.open()
	return other
}

func (c *client) open() {
	c.t.Helper()
	ch, err := c.conn.Channel()
	c.must(err)
	c.Channel = ch
	c.closed = ch.NotifyClose(make(chan *amqp.Error, 1))
	c.returns = ch.NotifyReturn(make(chan amqp.Return, 16))
	if c.confirms {
		c.must(ch.Confirm(false))
	}
}

// sync returns once the broker has handled all that was sent on the channel.
func (c *client) sync() {
	c.t.Helper()
	c.must(c.declareExchange("amq.direct", "direct", passive, nil))
}

// Topology.

func (c *client) declareQueue(name string, f flags, args table) error {
	declare := c.QueueDeclare
	if f.has(passive) {
		declare = c.QueueDeclarePassive
	}
	return errOf(declare(name, f.has(durable), f.has(autoDelete), f.has(exclusive), false, args))
}

func (c *client) declareExchange(name, kind string, f flags, args table) error {
	declare := c.ExchangeDeclare
	if f.has(passive) {
		declare = c.ExchangeDeclarePassive
	}
	return declare(name, kind, f.has(durable), f.has(autoDelete), f.has(internal), false, args)
}

// queue declares a new durable queue of the type that the test runs on.
func (c *client) queue(args table) string {
	c.t.Helper()
	if c.quorum {
		args = quorum(args)
	}
	return c.queueWith(durable, args)
}

func (c *client) queueWith(f flags, args table) string {
	c.t.Helper()
	name := c.name()
	c.must(c.declareQueue(name, f, args))
	return name
}

// exchange declares a new durable exchange.
func (c *client) exchange(kind string, args table) string {
	c.t.Helper()
	return c.exchangeWith(kind, durable, args)
}

func (c *client) exchangeWith(kind string, f flags, args table) string {
	c.t.Helper()
	name := c.name()
	c.must(c.declareExchange(name, kind, f, args))
	return name
}

func (c *client) bind(queue, exchange, key string, args table) {
	c.t.Helper()
	c.must(c.QueueBind(queue, key, exchange, false, args))
}

// link binds the destination exchange to the source.
func (c *client) link(source, destination, key string) {
	c.t.Helper()
	c.must(c.ExchangeBind(destination, key, source, false, nil))
}

// bound declares a new queue and binds it.
func (c *client) bound(exchange, key string, args table) string {
	c.t.Helper()
	q := c.queue(nil)
	c.bind(q, exchange, key, args)
	return q
}

// deadLettering declares a queue, and another that receives its dead letters.
func (c *client) deadLettering(args table) (q, dead string) {
	c.t.Helper()
	dead = c.queueWith(durable, nil)
	return c.queue(deadLetterTo(dead, args)), dead
}

func (c *client) deleteQueue(q string) int {
	c.t.Helper()
	n, err := c.QueueDelete(q, false, false, false)
	c.must(err)
	return n
}

func (c *client) purge(q string) int {
	c.t.Helper()
	n, err := c.QueuePurge(q, false)
	c.must(err)
	return n
}

// with returns the fields of both tables.
func with(a, b table) table {
	both := table{}
	maps.Copy(both, a)
	maps.Copy(both, b)
	return both
}

func quorum(args table) table { return with(args, table{"x-queue-type": "quorum"}) }

func deadLetterTo(q string, args table) table {
	return with(args, table{"x-dead-letter-exchange": "", "x-dead-letter-routing-key": q})
}

// Publishing.

// offer publishes, and reports whether the broker acked. On a channel with no
// confirms it returns true at once.
func (c *client) offer(exchange, key string, mandatory bool, m msg) bool {
	c.t.Helper()
	confirm, err := c.PublishWithDeferredConfirm(exchange, key, mandatory, false, m)
	c.must(err)
	return confirm == nil || c.acked(confirm)
}

func (c *client) acked(confirm *amqp.DeferredConfirmation) bool {
	c.t.Helper()
	await(c.t, "a confirm", confirm.Done())
	if c.IsClosed() {
		c.t.Fatalf("channel closed before a confirm: %v", receive(c.t, "the reason", c.closed))
	}
	return confirm.Acked()
}

// send publishes a message that the broker must ack.
func (c *client) send(exchange, key string, m msg) {
	c.t.Helper()
	if !c.offer(exchange, key, false, m) {
		c.t.Fatalf("message %.40q was nacked", m.Body)
	}
}

// publish sends a persistent message for each word of bodies.
func (c *client) publish(exchange, key, bodies string) {
	c.t.Helper()
	for body := range strings.FieldsSeq(bodies) {
		c.send(exchange, key, persistent(body))
	}
}

// fill publishes straight to a queue.
func (c *client) fill(q, bodies string) {
	c.t.Helper()
	c.publish("", q, bodies)
}

// nacked publishes a message that the queue must refuse.
func (c *client) nacked(q, body string) {
	c.t.Helper()
	if c.offer("", q, false, persistent(body)) {
		c.t.Fatalf("message %q was acked, want a nack", body)
	}
}

// routed publishes a mandatory message and reports whether it found a queue.
// A return comes before its confirm, so there is nothing more to wait for.
func (c *client) routed(exchange, key string, headers table) bool {
	c.t.Helper()
	c.equal("acked", c.offer(exchange, key, true, headed("routed", headers)), true)
	select {
	case <-c.returns:
		return false
	default:
		return true
	}
}

func transient(body string) msg { return msg{Body: []byte(body)} }

func persistent(body string) msg { return msg{Body: []byte(body), DeliveryMode: amqp.Persistent} }

func headed(body string, headers table) msg {
	m := persistent(body)
	m.Headers = headers
	return m
}

func expiring(body string, ticks int) msg {
	m := persistent(body)
	m.Expiration = expiration(ticks)
	return m
}

func ranked(body string, priority uint8) msg {
	m := persistent(body)
	m.Priority = priority
	return m
}

// Getting.

func label(d amqp.Delivery) string {
	if d.Redelivered {
		return string(d.Body) + "*"
	}
	return string(d.Body)
}

// expect takes as many deliveries from next as want lists, and compares them.
func (e *env) expect(want string, next func() amqp.Delivery) []amqp.Delivery {
	e.t.Helper()
	var got []amqp.Delivery
	for i, word := range strings.Fields(want) {
		d := next()
		if label(d) != word {
			e.t.Fatalf("message %d of %q is %.40q", i+1, want, label(d))
		}
		got = append(got, d)
	}
	return got
}

// get polls the queue until it yields a message.
func (c *client) get(q string, f flags) (d amqp.Delivery) {
	c.t.Helper()
	c.eventually(func() error {
		c.t.Helper()
		got, ok, err := c.Get(q, f.has(autoAck))
		c.must(err)
		d = got
		if !ok {
			return fmt.Errorf("queue %s stays empty", q)
		}
		return nil
	})
	return d
}

// take gets the listed messages and leaves them unacked.
func (c *client) take(q, want string) []amqp.Delivery {
	c.t.Helper()
	return c.expect(want, func() amqp.Delivery { c.t.Helper(); return c.get(q, 0) })
}

// holds empties the queue, which must yield exactly the listed messages.
func (c *client) holds(q, want string) []amqp.Delivery {
	c.t.Helper()
	got := c.expect(want, func() amqp.Delivery { c.t.Helper(); return c.get(q, autoAck) })
	d, ok, err := c.Get(q, true)
	c.must(err)
	if ok {
		c.t.Fatalf("queue holds %.40q after %q", label(d), want)
	}
	return got
}

func (c *client) inspect(q string) amqp.Queue {
	c.t.Helper()
	state, err := c.QueueDeclarePassive(q, false, false, false, false, nil)
	c.must(err)
	return state
}

// ready waits until the queue has so many ready messages.
func (c *client) ready(q string, want int) {
	c.t.Helper()
	c.eventually(func() error {
		c.t.Helper()
		if got := c.inspect(q).Messages; got != want {
			return fmt.Errorf("%d ready, want %d", got, want)
		}
		return nil
	})
}

// counts waits until the queue has so many ready messages and consumers.
func (c *client) counts(q string, ready, consumers int) {
	c.t.Helper()
	c.eventually(func() error {
		c.t.Helper()
		if s := c.inspect(q); s.Messages != ready || s.Consumers != consumers {
			return fmt.Errorf("%d ready and %d consumers, want %d and %d", s.Messages, s.Consumers, ready, consumers)
		}
		return nil
	})
}

// queueGone waits until the queue does not exist.
func (c *client) queueGone(q string) {
	c.t.Helper()
	c.gone(q, func(probe *client) error { return probe.declareQueue(q, passive, nil) })
}

// exchangeGone waits until the exchange does not exist.
func (c *client) exchangeGone(x string) {
	c.t.Helper()
	c.gone(x, func(probe *client) error { return probe.declareExchange(x, "", passive, nil) })
}

func (c *client) gone(name string, declare func(probe *client) error) {
	c.t.Helper()
	c.eventually(func() error {
		probe := c.plainChannel()
		defer func() { _ = probe.Close() }()
		if err := declare(probe); codeOf(err) != amqp.NotFound {
			return fmt.Errorf("%s still exists (passive declare: %v)", name, err)
		}
		return nil
	})
}

// Consuming.

type consumer struct {
	c          *client
	tag        string
	deliveries <-chan amqp.Delivery
}

func (c *client) tryConsume(q, tag string, f flags, args table) error {
	return errOf(c.Consume(q, tag, f.has(autoAck), f.has(exclusive), false, false, args))
}

func (c *client) consume(q string, f flags, args table) *consumer {
	c.t.Helper()
	tag := c.name()
	deliveries, err := c.Consume(q, tag, f.has(autoAck), f.has(exclusive), false, false, args)
	c.must(err)
	return &consumer{c, tag, deliveries}
}

// prefetch sets the limit of each consumer that the channel starts from now on.
func (c *client) prefetch(n int) {
	c.t.Helper()
	c.must(c.Qos(n, 0, false))
}

func (s *consumer) next() amqp.Delivery {
	s.c.t.Helper()
	return receive(s.c.t, "a delivery", s.deliveries)
}

// gets waits for the listed deliveries.
func (s *consumer) gets(want string) []amqp.Delivery {
	s.c.t.Helper()
	return s.c.expect(want, s.next)
}

// cancel ends the consumer, which must have no delivery that was not looked at.
func (s *consumer) cancel() {
	s.c.t.Helper()
	s.c.must(s.c.Cancel(s.tag, false))
	if d, ok := await(s.c.t, "the consumer's end", s.deliveries); ok {
		s.c.t.Fatalf("unexpected delivery %.40q", label(d))
	}
}

func (c *client) basicRecover(requeue bool) error {
	return c.Recover(requeue) //nolint:staticcheck // The library deprecates it, but applications still send it.
}

// Refusals.

var replyNames = map[int]string{
	320: "CONNECTION_FORCED",
	403: "ACCESS_REFUSED",
	404: "NOT_FOUND",
	405: "RESOURCE_LOCKED",
	406: "PRECONDITION_FAILED",
	501: "FRAME_ERROR",
	503: "COMMAND_INVALID",
	504: "CHANNEL_ERROR",
	505: "UNEXPECTED_FRAME",
	530: "NOT_ALLOWED",
	540: "NOT_IMPLEMENTED",
}

// replyIs compares a reply with its code and the text that follows the code's
// name. A detail that ends in "…" gives only the start of that text.
func (e *env) replyIs(gotCode int, gotText string, code int, detail string) {
	e.t.Helper()
	want := replyNames[code] + " - " + detail
	prefix, partial := strings.CutSuffix(want, "…")
	if gotCode != code || gotText != want && (!partial || !strings.HasPrefix(gotText, prefix)) {
		e.t.Fatalf("reply:\n got %d %s\nwant %d %s", gotCode, gotText, code, want)
	}
}

// refused expects the call that returned err to make the broker close the
// channel, or the connection for a code of 500 or more. The client then goes
// on with a fresh one.
func (c *client) refused(err error, code int, detail string) {
	c.t.Helper()
	if err != nil && codeOf(err) == 0 {
		c.t.Fatalf("the call did not reach the broker: %v", err)
	}
	// A publish or an ack has no answer of its own; a round trip shows its fate.
	if err == nil && c.declareExchange("amq.direct", "direct", passive, nil) == nil {
		c.t.Fatalf("accepted, want %d %s", code, detail)
	}
	c.closedWith(code, detail)
}

func (c *client) closedWith(code int, detail string) {
	c.t.Helper()
	reply := receive(c.t, "a close", c.closed)
	c.replyIs(reply.Code, reply.Reason, code, detail)
	if code >= 500 {
		c.equal("connection closed", c.conn.IsClosed(), true)
		c.conn = c.connect().conn
	}
	c.open()
}

func codeOf(err error) int {
	if reply, ok := errors.AsType[*amqp.Error](err); ok {
		return reply.Code
	}
	return 0
}

// vhost is the name of the virtual host under test.
func (e *env) vhost() string { return e.uri().Vhost }

func (e *env) uri() amqp.URI {
	uri, err := amqp.ParseURI(e.url)
	e.must(err)
	return uri
}

// theQueue names a queue as reply texts do.
func (e *env) theQueue(q string) string { return fmt.Sprintf("queue '%s' in vhost '%s'", q, e.vhost()) }

// theExchange names an exchange as reply texts do.
func (e *env) theExchange(x string) string {
	return fmt.Sprintf("exchange '%s' in vhost '%s'", x, e.vhost())
}
