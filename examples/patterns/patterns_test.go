package patterns_test

import (
	"fmt"
	"strings"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

// Workers share a queue, and each takes a task only when it is free.
func Example_workQueue() {
	s := start()
	defer s.stop()
	ch := s.connect(0)
	declare(ch, "tasks", nil)
	for _, task := range []string{"video", "thumbnail", "icon"} {
		publish(ch, "", "tasks", task, nil)
	}

	slow := consume(s.connect(1), "tasks", nil)
	fmt.Printf("worker 1 is busy with %s\n", (<-slow).Body)
	quick := consume(s.connect(1), "tasks", nil)
	for range 2 {
		d := <-quick
		fmt.Printf("worker 2 does %s\n", d.Body)
		check(d.Ack(false))
	}
	// Output:
	// worker 1 is busy with video
	// worker 2 does thumbnail
	// worker 2 does icon
}

// Each subscriber binds a queue of its own, and gets a copy of what matches.
func Example_publishSubscribe() {
	s := start()
	defer s.stop()
	ch := s.connect(10)
	check(ch.ExchangeDeclare("events", "topic", true, false, false, false, nil))
	declare(ch, "audit", nil)
	check(ch.QueueBind("audit", "#", "events", false, nil))
	declare(ch, "shipping", nil)
	check(ch.QueueBind("shipping", "order.paid", "events", false, nil))

	publish(ch, "events", "order.created", "order 7", nil)
	publish(ch, "events", "order.paid", "order 7", nil)
	fmt.Println("audit has", ready(ch, "audit"), "and shipping", ready(ch, "shipping"))
	// Output: audit has 2 and shipping 1
}

// The caller names where the answer goes. Direct reply-to needs no queue.
func Example_rpc() {
	s := start()
	defer s.stop()
	service := s.connect(10)
	declare(service, "upper", nil)
	requests := consume(service, "upper", nil)
	go func() {
		d := <-requests
		check(service.Publish("", d.ReplyTo, false, false,
			amqp.Publishing{CorrelationId: d.CorrelationId, Body: []byte(strings.ToUpper(string(d.Body)))}))
		_ = d.Ack(false) // if the connection has gone, the request is delivered again
	}()

	const replyTo = "amq.rabbitmq.reply-to"
	caller := s.connect(0)
	replies, err := caller.Consume(replyTo, "", true, false, false, false, nil)
	check(err)
	check(caller.Publish("", "upper", false, false,
		amqp.Publishing{ReplyTo: replyTo, CorrelationId: "1", Expiration: "30000", Body: []byte("badger")}))
	select {
	case d := <-replies:
		fmt.Printf("answer to call %s: %s\n", d.CorrelationId, d.Body)
	case <-time.After(30 * time.Second):
		fmt.Println("no answer")
	}
	// Output: answer to call 1: BADGER
}

// A delayed exchange keeps a message for its x-delay, and routes it then.
func Example_delay() {
	s := start()
	defer s.stop()
	ch := s.connect(10)
	check(ch.ExchangeDeclare("later", "x-delayed-message", true, false, false, false, amqp.Table{"x-delayed-type": "direct"}))
	declare(ch, "reminders", nil)
	check(ch.QueueBind("reminders", "remind", "later", false, nil))

	publish(ch, "later", "remind", "the trial ends today", amqp.Table{"x-delay": (14 * 24 * time.Hour).Milliseconds()})
	s.Advance(13 * 24 * time.Hour)
	fmt.Println("after 13 days:", ready(ch, "reminders"))
	s.Advance(24 * time.Hour)
	fmt.Printf("after 14 days: %s\n", (<-consume(ch, "reminders", nil)).Body)
	// Output:
	// after 13 days: 0
	// after 14 days: the trial ends today
}

// A publish with x-decision cancels the delayed messages that have its message_id.
func Example_cancelADelay() {
	s := start()
	defer s.stop()
	ch := s.connect(10)
	check(ch.ExchangeDeclare("later", "x-delayed-message", true, false, false, false, amqp.Table{"x-delayed-type": "direct"}))
	declare(ch, "timeouts", nil)
	check(ch.QueueBind("timeouts", "unpaid", "later", false, nil))
	send := func(key string, m amqp.Publishing) {
		confirm, err := ch.PublishWithDeferredConfirm("later", key, false, false, m)
		check(err)
		confirm.Wait()
	}

	inHalfAnHour := amqp.Table{"x-delay": (30 * time.Minute).Milliseconds()}
	send("unpaid", amqp.Publishing{MessageId: "order-7", Headers: inHalfAnHour, DeliveryMode: amqp.Persistent})
	send("unpaid", amqp.Publishing{MessageId: "order-8", Headers: inHalfAnHour, DeliveryMode: amqp.Persistent})
	send("", amqp.Publishing{MessageId: "order-7", Headers: amqp.Table{"x-decision": "cancel"}})
	s.Advance(30 * time.Minute)
	fmt.Println(ready(ch, "timeouts"), "timed out:", (<-consume(ch, "timeouts", nil)).MessageId)
	// Output: 1 timed out: order-8
}

// Three tries with growing waits, and then the dead-letter queue.
func Example_retry() {
	s := start()
	defer s.stop()
	ch := s.connect(10)
	declare(ch, "failed", nil)
	declare(ch, "webhooks", amqp.Table{
		"x-delayed-retry-type": "all", "x-delayed-retry-min": 60_000, "x-delayed-retry-multiplier": 5,
		"x-delivery-limit": 2, "x-dead-letter-exchange": "", "x-dead-letter-routing-key": "failed",
	})
	publish(ch, "", "webhooks", "notify the shop", nil)

	deliveries := consume(ch, "webhooks", nil)
	for _, wait := range []time.Duration{0, time.Minute, 5 * time.Minute} {
		s.Advance(wait)
		d := <-deliveries
		fmt.Printf("after %v: %s\n", wait, d.Body)
		check(d.Nack(false, true))
	}
	fmt.Println("dead-lettered:", (<-consume(ch, "failed", nil)).Headers["x-first-death-reason"])
	// Output:
	// after 0s: notify the shop
	// after 1m0s: notify the shop
	// after 5m0s: notify the shop
	// dead-lettered: delivery_limit
}

// An order's next event goes out only when its last is acknowledged, to whichever
// worker is free. Other orders go past.
func Example_ordering() {
	s := start()
	defer s.stop()
	ch := s.connect(10)
	declare(ch, "orders", amqp.Table{"x-message-group-header": "order"})
	publish(ch, "", "orders", "7 created", amqp.Table{"order": 7})
	publish(ch, "", "orders", "7 paid", amqp.Table{"order": 7})
	publish(ch, "", "orders", "8 created", amqp.Table{"order": 8})

	deliveries := consume(ch, "orders", nil)
	first, second := <-deliveries, <-deliveries
	fmt.Printf("at once: %s, %s\n", first.Body, second.Body)
	check(first.Ack(false))
	fmt.Printf("after the ack: %s\n", (<-deliveries).Body)
	// Output:
	// at once: 7 created, 8 created
	// after the ack: 7 paid
}

// A stream keeps its messages. A group carries on where it was, and anybody can
// read from the start.
func Example_replay() {
	s := start()
	defer s.stop()
	ch := s.connect(1)
	declare(ch, "ledger", amqp.Table{"x-queue-type": "stream", "x-max-age": "30D"})
	for _, entry := range []string{"+10", "-3", "+5"} {
		publish(ch, "", "ledger", entry, nil)
	}
	billing := amqp.Table{"x-stream-group": "billing"}
	check((<-consume(ch, "ledger", billing)).Ack(false))
	check(ch.Close())

	s.Restart()
	fmt.Printf("billing carries on with %s\n", (<-consume(s.connect(1), "ledger", billing)).Body)
	all := consume(s.connect(100), "ledger", amqp.Table{"x-stream-offset": "first"})
	for range 3 {
		d := <-all
		fmt.Printf("offset %d: %s\n", d.Headers["x-stream-offset"], d.Body)
		check(d.Ack(false))
	}
	// Output:
	// billing carries on with -3
	// offset 0: +10
	// offset 1: -3
	// offset 2: +5
}

// A transient message, sent once, to a consumer that does not acknowledge.
func Example_atMostOnce() {
	s := start()
	defer s.stop()
	ch := s.connect(0)
	declare(ch, "samples", nil)
	deliveries, err := ch.Consume("samples", "", true, false, false, false, nil)
	check(err)
	check(ch.Publish("", "samples", false, false, amqp.Publishing{Body: []byte("21 °C")}))
	fmt.Printf("got %s\n", (<-deliveries).Body)

	s.DropConnections() // the consumer dies before it has done anything
	fmt.Println("left in the queue:", ready(s.connect(0), "samples"))
	// Output:
	// got 21 °C
	// left in the queue: 0
}

// A persistent, confirmed message, acknowledged only after the work.
func Example_atLeastOnce() {
	s := start()
	defer s.stop()
	ch := s.connect(10)
	declare(ch, "invoices", nil)
	publish(ch, "", "invoices", "invoice 7", nil)
	fmt.Printf("got %s\n", (<-consume(ch, "invoices", nil)).Body)

	s.Restart() // before the ack
	d := <-consume(s.connect(10), "invoices", nil)
	fmt.Printf("got %s, redelivered: %v\n", d.Body, d.Redelivered)
	check(d.Ack(false))
	// Output:
	// got invoice 7
	// got invoice 7, redelivered: true
}

// The queue drops a publisher's resends, and the worker acknowledges its input
// and publishes its output in one transaction.
func Example_exactlyOnce() {
	s := start()
	defer s.stop()
	ch := s.connect(0)
	declare(ch, "payments", amqp.Table{"x-message-deduplication": true, "x-cache-ttl": 600_000})
	declare(ch, "receipts", nil)
	for range 2 { // as if the first confirm was lost
		publish(ch, "", "payments", "payment 7", amqp.Table{"x-deduplication-header": "payment-7"})
	}

	for _, dies := range []bool{true, false} {
		conn, err := amqp.Dial(s.URL())
		check(err)
		worker, err := conn.Channel()
		check(err)
		check(worker.Tx())
		d := <-consume(worker, "payments", nil)
		check(worker.Publish("", "receipts", false, false, amqp.Publishing{DeliveryMode: amqp.Persistent, Body: d.Body}))
		check(d.Ack(false))
		if !dies {
			check(worker.TxCommit())
		}
		check(conn.Close())
	}
	fmt.Println("payments:", ready(ch, "payments"), "receipts:", ready(ch, "receipts"))
	// Output: payments: 0 receipts: 1
}

// Requests for the same work are folded into the job that is already waiting.
func Example_oneJobForEachKey() {
	s := start()
	defer s.stop()
	ch := s.connect(1)
	declare(ch, "reindex", amqp.Table{"x-message-deduplication": true})
	request := func() {
		publish(ch, "", "reindex", "user 7", amqp.Table{"x-deduplication-header": "user-7"})
	}
	request()
	request()
	fmt.Println("after two requests:", ready(ch, "reindex"))

	_, _, err := ch.Get("reindex", true)
	check(err)
	request()
	fmt.Println("after the job and another request:", ready(ch, "reindex"))
	// Output:
	// after two requests: 1
	// after the job and another request: 1
}
