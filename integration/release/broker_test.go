package release

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"reflect"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/settmq/settmq/internal/node"
	"github.com/settmq/settmq/internal/node/durable"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func check(err error) { must(0, err) }

func equal[T any](b *broker, what string, got, want T) {
	b.t.Helper()
	if !reflect.DeepEqual(got, want) {
		b.t.Errorf("%s: got %.200v, want %.200v", what, fmt.Sprint(got), fmt.Sprint(want))
	}
}

// broker is a node on a data directory, with a confirming channel to it.
type broker struct {
	*node.Node
	*amqp.Channel
	conn *amqp.Connection
	t    *testing.T
}

func start(t *testing.T, dir string) *broker {
	n := must(durable.Start(node.Config{
		DataDir: dir, AMQPAddr: "127.0.0.1:0", HTTPAddr: "127.0.0.1:0", MQTTAddr: "127.0.0.1:0", MQTTMaxSessionExpiry: 100 * year, MemoryLimit: -1,
	}))
	t.Cleanup(func() { check(n.Close()) })
	b := &broker{Node: n, conn: must(amqp.Dial(n.URL().String())), t: t}
	b.openChannel()
	return b
}

func (b *broker) openChannel() {
	b.Channel = must(b.conn.Channel())
	check(b.Confirm(false))
	check(b.Qos(100, 0, false))
}

// api calls the HTTP API, and returns the answer if that is a JSON object.
func (b *broker) api(method, path, body string) (object map[string]any) {
	b.t.Helper()
	r := must(http.NewRequest(method, b.HTTPURL().String()+"/api/"+path, strings.NewReader(body)))
	r.SetBasicAuth("guest", "guest")
	r.Header.Set("Content-Type", "application/json")
	response := must(http.DefaultClient.Do(r))
	answer := must(io.ReadAll(response.Body))
	check(response.Body.Close())
	if response.StatusCode >= 300 {
		b.t.Fatalf("%s %s: %s %s", method, path, response.Status, answer)
	}
	_ = json.Unmarshal(answer, &object) // not every answer is an object
	return object
}

func (b *broker) declare(name string, arguments amqp.Table) {
	must(b.QueueDeclare(name, true, false, false, false, arguments))
}

func (b *broker) send(exchange, key string, p amqp.Publishing) {
	b.t.Helper()
	p.DeliveryMode = amqp.Persistent
	if !must(b.PublishWithDeferredConfirm(exchange, key, false, false, p)).Wait() {
		b.t.Fatalf("a publish to %q with key %q was refused", exchange, key)
	}
}

func (b *broker) sendText(queue string, headers amqp.Table, bodies ...string) {
	for _, body := range bodies {
		b.send("", queue, amqp.Publishing{Headers: headers, Body: []byte(body)})
	}
}

func (b *broker) take(queue string) amqp.Delivery {
	b.t.Helper()
	d, ok, err := b.Get(queue, false)
	if !ok {
		b.t.Fatalf("%s is empty (%v)", queue, err)
	}
	return d
}

// drain acknowledges all that a queue will give, and returns the bodies.
func (b *broker) drain(queue string) string {
	var bodies []string
	for {
		d, ok, err := b.Get(queue, true)
		check(err)
		if !ok {
			return strings.Join(bodies, " ")
		}
		bodies = append(bodies, string(d.Body))
	}
}

func (b *broker) next(deliveries <-chan amqp.Delivery) amqp.Delivery {
	b.t.Helper()
	select {
	case d := <-deliveries:
		return d
	case <-time.After(time.Minute):
		b.t.Fatal("no delivery")
		return amqp.Delivery{}
	}
}

// await returns the body of the next message that a queue gets.
func (b *broker) await(queue string) string {
	b.t.Helper()
	return string(b.next(must(b.Consume(queue, "", true, false, false, false, nil))).Body)
}
