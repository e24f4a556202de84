package patterns_test

import (
	"log"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/settmq/settmq/broker/brokertest"
)

// server is a broker, and stands in for the *testing.T that an example lacks.
type server struct {
	*brokertest.Server
	cleanups []func()
}

func (*server) Helper()                           {}
func (*server) Fatalf(format string, args ...any) { log.Fatalf(format, args...) }
func (s *server) Cleanup(f func())                { s.cleanups = append(s.cleanups, f) }

func start() *server {
	s := new(server)
	s.Server = brokertest.New(s)
	return s
}

func (s *server) stop() {
	for _, f := range s.cleanups {
		f()
	}
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// connect returns a channel on a new connection, with confirms and a prefetch.
func (s *server) connect(prefetch int) *amqp.Channel {
	conn, err := amqp.Dial(s.URL())
	check(err)
	ch, err := conn.Channel()
	check(err)
	check(ch.Confirm(false))
	check(ch.Qos(prefetch, 0, false))
	return ch
}

// declare declares a durable queue.
func declare(ch *amqp.Channel, queue string, arguments amqp.Table) {
	_, err := ch.QueueDeclare(queue, true, false, false, false, arguments)
	check(err)
}

// publish sends a persistent message, and returns once the broker has confirmed it.
func publish(ch *amqp.Channel, exchange, key, body string, headers amqp.Table) {
	confirm, err := ch.PublishWithDeferredConfirm(exchange, key, false, false,
		amqp.Publishing{DeliveryMode: amqp.Persistent, Headers: headers, Body: []byte(body)})
	check(err)
	if !confirm.Wait() {
		log.Fatalf("%s was not confirmed", body)
	}
}

// consume starts a consumer that has to acknowledge.
func consume(ch *amqp.Channel, queue string, arguments amqp.Table) <-chan amqp.Delivery {
	deliveries, err := ch.Consume(queue, "", false, false, false, false, arguments)
	check(err)
	return deliveries
}

// ready returns how many messages wait for a consumer.
func ready(ch *amqp.Channel, queue string) int {
	q, err := ch.QueueDeclarePassive(queue, true, false, false, false, nil)
	check(err)
	return q.Messages
}
