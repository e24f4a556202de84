package console

import (
	"fmt"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

// shop declares a small application, and returns a channel of it.
func (p *page) shop() *amqp.Channel {
	ch := p.channel("checkout")
	exchange := func(name, kind string, arguments amqp.Table) {
		must(p.T, ch.ExchangeDeclare(name, kind, true, false, false, false, arguments))
	}
	queue := func(name string, arguments amqp.Table, source string, keys ...string) {
		_, err := ch.QueueDeclare(name, true, false, false, false, arguments)
		must(p.T, err)
		for _, key := range keys {
			must(p.T, ch.QueueBind(name, key, source, false, nil))
		}
	}
	exchange("orders", "topic", nil)
	exchange("notify", "direct", amqp.Table{"alternate-exchange": "unmatched"})
	exchange("unmatched", "fanout", nil)
	exchange("failed", "fanout", nil)
	must(p.T, ch.ExchangeBind("notify", "eu.#", "orders", false, nil))
	queue("billing", amqp.Table{"x-dead-letter-exchange": "failed", "x-queue-type": "quorum"}, "orders", "*.paid", "*.refunded")
	queue("shipping", amqp.Table{"x-dead-letter-exchange": "failed"}, "orders", "*.packed")
	queue("email", nil, "notify", "eu.paid")
	queue("sms", nil, "notify", "eu.packed")
	queue("leftovers", nil, "unmatched", "")
	queue("dead-letters", nil, "failed", "")
	return ch
}

func (p *page) order(ch *amqp.Channel, key string, n int) {
	must(p.T, ch.Publish("orders", key, false, false, amqp.Publishing{
		ContentType: "application/json", MessageId: fmt.Sprint("order-", n), DeliveryMode: amqp.Persistent,
		Headers: amqp.Table{"tenant": "acme"}, Body: fmt.Appendf(nil, `{"order":%d,"total":"49.90","currency":"EUR"}`, n),
	}))
}

// fail has billing reject orders 1 to n.
func (p *page) fail(ch *amqp.Channel, n int) {
	for i := range n {
		p.order(ch, "us.paid", i+1)
	}
	p.holds("billing", n)
	for range n {
		d, _, err := ch.Get("billing", false)
		must(p.T, err)
		must(p.T, d.Reject(false))
	}
	p.holds("dead-letters", n)
}

// trade keeps orders flowing until the test ends.
func (p *page) trade() {
	worker, checkout := p.channel("billing-worker"), p.channel("storefront")
	must(p.T, worker.Qos(20, 0, false))
	deliveries, err := worker.Consume("billing", "billing-1", false, false, false, false, nil)
	must(p.T, err)
	go func() {
		for d := range deliveries {
			_ = d.Ack(false) // it fails only once the test is over
		}
	}()
	go func() {
		for n := 0; !checkout.IsClosed(); n++ {
			time.Sleep(time.Duration(4+n/300%3*3) * time.Millisecond)
			_ = checkout.Publish("orders", []string{"us.paid", "eu.paid", "us.paid", "eu.packed"}[n%4], false, false, amqp.Publishing{Body: []byte("{}")})
		}
	}()
}
