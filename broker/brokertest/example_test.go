package brokertest_test

import (
	"fmt"
	"log"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/settmq/settmq/broker/brokertest"
)

// exampleT stands in for the *testing.T that a test has and an example lacks.
type exampleT struct{ cleanups []func() }

func (*exampleT) Helper()                           {}
func (*exampleT) Fatalf(format string, args ...any) { log.Fatalf(format, args...) }
func (t *exampleT) Cleanup(f func())                { t.cleanups = append(t.cleanups, f) }

func (t *exampleT) end() {
	for _, f := range t.cleanups {
		f()
	}
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func channel(url string) *amqp.Channel {
	conn, err := amqp.Dial(url)
	check(err)
	ch, err := conn.Channel()
	check(err)
	return ch
}

func declare(ch *amqp.Channel, queue string, arguments amqp.Table) amqp.Queue {
	q, err := ch.QueueDeclare(queue, true, false, false, false, arguments)
	check(err)
	return q
}

func Example() {
	t := new(exampleT)
	defer t.end()

	s := brokertest.New(t)
	ch := channel(s.URL())
	declare(ch, "greetings", nil)
	deliveries, err := ch.Consume("greetings", "", true, false, false, false, nil)
	check(err)
	check(ch.Publish("", "greetings", false, false, amqp.Publishing{Body: []byte("hello")}))
	fmt.Println(string((<-deliveries).Body))
	// Output: hello
}

// A retry that waits an hour is tested without the wait.
func ExampleServer_Advance() {
	t := new(exampleT)
	defer t.end()

	s := brokertest.New(t)
	ch := channel(s.URL())
	declare(ch, "work", nil)
	declare(ch, "wait", amqp.Table{
		"x-message-ttl": time.Hour.Milliseconds(), "x-dead-letter-exchange": "", "x-dead-letter-routing-key": "work",
	})
	check(ch.Publish("", "wait", false, false, amqp.Publishing{Body: []byte("job")}))

	s.Advance(50 * time.Minute)
	fmt.Println("after 50 minutes:", declare(ch, "work", nil).Messages)
	s.Advance(10 * time.Minute)
	fmt.Println("after an hour:", declare(ch, "work", nil).Messages)
	// Output:
	// after 50 minutes: 0
	// after an hour: 1
}

// A restart shows which messages an application forgot to make persistent.
func ExampleServer_Restart() {
	t := new(exampleT)
	defer t.end()

	s := brokertest.New(t)
	ch := channel(s.URL())
	declare(ch, "work", nil)
	check(ch.Publish("", "work", false, false, amqp.Publishing{Body: []byte("transient")}))
	check(ch.Publish("", "work", false, false, amqp.Publishing{Body: []byte("persistent"), DeliveryMode: amqp.Persistent}))

	s.Restart()
	d, _, err := channel(s.URL()).Get("work", true)
	check(err)
	fmt.Println(string(d.Body), "and", d.MessageCount, "more")
	// Output: persistent and 0 more
}

// A worker that loses its connection gets its job again.
func ExampleServer_DropConnections() {
	t := new(exampleT)
	defer t.end()

	s := brokertest.New(t)
	ch := channel(s.URL())
	declare(ch, "work", nil)
	check(ch.Publish("", "work", false, false, amqp.Publishing{Body: []byte("job")}))
	_, _, err := ch.Get("work", false)
	check(err)

	s.DropConnections()
	d, _, err := channel(s.URL()).Get("work", false)
	check(err)
	fmt.Println(string(d.Body), "redelivered:", d.Redelivered)
	// Output: job redelivered: true
}
