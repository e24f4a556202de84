package console

import (
	"fmt"

	amqp "github.com/rabbitmq/amqp091-go"
)

func (p *page) queue(ch *amqp.Channel, name string, arguments amqp.Table) {
	_, err := ch.QueueDeclare(name, true, false, false, false, arguments)
	must(p.T, err)
}

func testDelayed(p *page) {
	ch := p.channel("reminders")
	must(p.T, ch.ExchangeDeclare("later", "x-delayed-message", true, false, false, false, amqp.Table{"x-delayed-type": "fanout"}))
	p.queue(ch, "due", nil)
	must(p.T, ch.QueueBind("due", "", "later", false, nil))
	for _, id := range []string{"r-1", "r-2"} {
		must(p.T, ch.Publish("later", "remind", false, false, amqp.Publishing{MessageId: id, Headers: amqp.Table{"x-delay": 5_400_000}, Body: []byte("call back")}))
	}
	p.logIn("guest", "guest")
	p.visit("#/exchanges/%2F/later", "later")
	p.count(".message", 2)
	p.sees(".message", "due ")
	p.press(".message summary")
	p.look("delayed")
	p.click(".message", "Drop")
	p.submit("Drop")
	p.count(".message", 1)
	p.holds("due", 0)
	p.click(".message", "Release now")
	p.submit("Release now")
	p.sees("main", "No messages are waiting")
	p.holds("due", 1)

	must(p.T, ch.ExchangeDeclare("orders", "x-half-message", true, false, false, false,
		amqp.Table{"x-half-type": "fanout", "x-check-interval": 1, "x-check-limit": 1}))
	must(p.T, ch.QueueBind("due", "", "orders", false, nil))
	must(p.T, ch.Publish("orders", "placed", false, false, amqp.Publishing{MessageId: "4711", Body: []byte("3 pieces")}))
	p.visit("#/exchanges/%2F/orders", "orders")
	p.sees("main", "Past their last check")
	p.click("main", "Refresh")
	p.sees(".message", "unanswered")
	p.press(".message summary")
	p.click(".message", "Commit")
	p.submit("Commit")
	p.sees("main", "No messages are waiting")
	p.holds("due", 2)
}

func testStream(p *page) {
	ch := p.channel("indexer")
	p.queue(ch, "log", amqp.Table{"x-queue-type": "stream"})
	for n := range 5 {
		must(p.T, ch.Publish("", "log", false, false, amqp.Publishing{Body: fmt.Append(nil, "entry ", n)}))
	}
	p.holds("log", 5)
	must(p.T, ch.Qos(1, 0, false))
	_, err := ch.Consume("log", "", false, false, false, false, amqp.Table{"x-stream-group": "search"})
	must(p.T, err)
	must(p.T, ch.Close())

	p.logIn("guest", "guest")
	p.visit("#/queues/%2F/log", "log")
	p.sees("main", "5 behind", "Next offset5", "entry 4")
	p.click("tbody", "Rewind")
	p.submit("Rewind", "offset", "2")
	p.sees("tbody", "3 behind")
	p.look("stream")
	p.click("tbody", "Delete")
	p.submit("Delete")
	p.sees("main", "No groups")
}

func testHeldBack(p *page) {
	ch := p.channel("worker")
	p.queue(ch, "plain", nil)
	p.queue(ch, "work", amqp.Table{
		"x-delayed-retry-type": "all", "x-delayed-retry-min": 3_600_000, "x-message-deduplication": true, "x-message-group-header": "order",
	})
	for _, id := range []string{"a", "a", "b", "c"} {
		must(p.T, ch.Publish("", "work", false, false, amqp.Publishing{Headers: amqp.Table{"x-deduplication-header": id, "order": "17"}}))
	}
	deliveries, err := ch.Consume("work", "", false, false, false, false, nil)
	must(p.T, err)
	must(p.T, (<-deliveries).Reject(true))

	p.logIn("guest", "guest")
	p.visit("#/queues/%2F/plain", "plain")
	p.count(".stat", 5)
	p.visit("#/queues/%2F/work", "work")
	p.sees(".stat", "Retrying1", "Waiting for key2", "Duplicates1")
	p.look("held-back")
}
