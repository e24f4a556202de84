package broker_test

import (
	"fmt"
	"log"
	"os"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/settmq/settmq/broker"
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// A program can carry its own broker, and keep its messages between runs.
func Example() {
	dir, err := os.MkdirTemp("", "settmq")
	check(err)
	defer func() { check(os.RemoveAll(dir)) }()

	run := func(work func(*amqp.Channel)) {
		b, err := broker.Start(broker.Config{DataDir: dir, AMQPAddr: "127.0.0.1:0"})
		check(err)
		conn, err := amqp.Dial(b.URL())
		check(err)
		ch, err := conn.Channel()
		check(err)
		work(ch)
		check(conn.Close())
		check(b.Close())
	}

	run(func(ch *amqp.Channel) {
		_, err := ch.QueueDeclare("orders", true, false, false, false, nil)
		check(err)
		check(ch.Publish("", "orders", false, false, amqp.Publishing{DeliveryMode: amqp.Persistent, Body: []byte("order 1")}))
	})
	run(func(ch *amqp.Channel) {
		d, _, err := ch.Get("orders", true)
		check(err)
		fmt.Println(string(d.Body))
	})
	// Output: order 1
}

// A broker whose storage fails stops by itself, and leaves it to its host what
// to do then.
func ExampleBroker_Done() {
	b, err := broker.Start(broker.Config{InMemory: true, AMQPAddr: "127.0.0.1:0"})
	check(err)
	go func() { check(b.Close()) }()

	<-b.Done()
	fmt.Println("stopped with error:", b.Err())
	// Output: stopped with error: <nil>
}
