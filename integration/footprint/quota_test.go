package footprint

import (
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strconv"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

// thing is a kind of object that the quota counts. Each is used once and then left idle, since
// much of what it keeps is only made for its first message.
type thing struct {
	name  string
	count int
	// make returns once the broker has the object, which it gives a name that is new.
	make func(c *clients, name string)
}

const manyDefinitions, manyConnections = 800, 100

func queueThing(name string, arguments amqp.Table) thing {
	return thing{name + " queue", manyDefinitions, func(c *clients, name string) {
		must(c.channel.QueueDeclare(name, true, false, false, true, arguments))
		lanes, _ := arguments["x-max-priority"].(int)
		for priority := range lanes + 1 {
			for _, mode := range []uint8{amqp.Transient, amqp.Persistent} {
				c.publish("", name, mode, priority)
			}
		}
		for arguments["x-queue-type"] != "stream" && c.take(name) {
		}
	}}
}

func exchangeThing(kind string, arguments amqp.Table) thing {
	return thing{kind + " exchange", manyDefinitions, func(c *clients, name string) {
		check(c.channel.ExchangeDeclare(name, kind, true, false, false, true, arguments))
		c.publish(name, "key", amqp.Persistent, 0)
	}}
}

func bindingThing(kind string, key func(name string) (string, amqp.Table)) thing {
	return thing{kind + " binding", manyDefinitions, func(c *clients, name string) {
		key, arguments := key(name)
		check(c.channel.QueueBind("classic", key, "amq."+kind, false, arguments))
	}}
}

func consumerThing(name, queue string, arguments func(name string) amqp.Table) thing {
	return thing{name, manyDefinitions, func(c *clients, name string) {
		must(c.channel.Consume(queue, name, false, false, false, false, arguments(name)))
	}}
}

func things() []thing {
	none := func(string) amqp.Table { return nil }
	all := []thing{
		queueThing("classic", nil),
		queueThing("quorum", amqp.Table{"x-queue-type": "quorum"}),
		queueThing("stream", amqp.Table{"x-queue-type": "stream"}),
		queueThing("priority", amqp.Table{"x-max-priority": 3}),
		queueThing("expiring", amqp.Table{"x-message-ttl": 600_000, "x-dead-letter-exchange": "amq.direct"}),
		queueThing("retrying", amqp.Table{"x-delayed-retry-type": "all", "x-delayed-retry-min": 1000}),
		queueThing("deduplicating", amqp.Table{"x-message-deduplication": true}),
		queueThing("ordering", amqp.Table{"x-message-group-header": "key"}),
		queueThing("recording", amqp.Table{"x-history-age": "1h"}),

		exchangeThing("direct", nil), exchangeThing("fanout", nil), exchangeThing("topic", nil), exchangeThing("headers", nil),
		exchangeThing("x-consistent-hash", nil),
		exchangeThing("x-delayed-message", amqp.Table{"x-delayed-type": "direct"}),
		exchangeThing("x-half-message", amqp.Table{"x-half-type": "direct"}),
		exchangeThing("x-message-deduplication", amqp.Table{"x-cache-size": 10}),

		bindingThing("direct", func(name string) (string, amqp.Table) { return name, nil }),
		bindingThing("fanout", func(name string) (string, amqp.Table) { return name, nil }),
		bindingThing("topic", func(name string) (string, amqp.Table) { return name + ".*.b.#", nil }),
		bindingThing("headers", func(name string) (string, amqp.Table) { return "", amqp.Table{name: 1, "x-match": "any"} }),

		consumerThing("consumer", "classic", none),
		consumerThing("consumer with a selector", "classic", func(name string) amqp.Table { return amqp.Table{"x-selector": "key = '" + name + "'"} }),
		consumerThing("reader of a stream", "stream", none),
		consumerThing("group of a stream", "stream", func(name string) amqp.Table { return amqp.Table{"x-stream-group": name} }),

		{"channel", manyDefinitions, func(c *clients, _ string) { c.use(c.conn) }},
		{"AMQP 1.0 link", manyDefinitions, func(c *clients, name string) { c.attach(name) }},
		{"kept MQTT session", 3 * manyConnections, func(c *clients, name string) { c.mqtt("mqtt", name, false).Disconnect() }},
	}
	for _, port := range []string{"amqp", "amqps"} {
		all = append(all,
			thing{port + " connection", manyConnections, func(c *clients, _ string) { c.use(c.amqp(port)) }},
			thing{port + " 1.0 connection", manyConnections, func(c *clients, _ string) { c.amqp10(port) }})
	}
	for _, form := range []string{"%s", "%ss", "web-%s", "web-%ss"} {
		mqtt, stomp := fmt.Sprintf(form, "mqtt"), fmt.Sprintf(form, "stomp")
		all = append(all,
			thing{mqtt + " connection", manyConnections, func(c *clients, name string) { c.mqtt(mqtt, name, true) }},
			thing{stomp + " connection", manyConnections, func(c *clients, _ string) { c.stomp(stomp) }})
	}
	return all
}

// The store is in memory, so that none of its buffers come and go, and its copy of a definition counts too.
func TestTheQuotaCountsAllThatAThingKeeps(t *testing.T) {
	t.Parallel()
	for _, thing := range things() {
		t.Run(thing.name, func(t *testing.T) {
			t.Parallel()
			c := newClients(t)
			thing.make(c, "first") // and what all of them share
			c.sync()
			liveBefore, countedBefore := c.live(), c.counted()
			for i := range thing.count {
				thing.make(c, fmt.Sprint("name-", i))
			}
			c.sync()
			// A connection lets go of its large buffers only after a while.
			for deadline := time.Now().Add(time.Minute); ; time.Sleep(400 * time.Millisecond) {
				kept, counted := (c.live()-liveBefore)/float64(thing.count), (c.counted()-countedBefore)/float64(thing.count)
				if kept <= counted || time.Now().After(deadline) {
					if t.Logf("keeps %.0f bytes, and counts for %.0f", kept, counted); kept > counted {
						t.Fail()
					}
					return
				}
			}
		})
	}
}

// live returns the bytes of the broker's heap and stacks, without garbage.
func (p *broker) live() float64 {
	const path = "/debug/pprof/heap?gc=1&debug=1"
	p.sum(path, `# HeapAlloc = (\d+)`) // pools take two collections to empty
	return p.sum(path, `# (?:HeapAlloc|Stack) = (\d+)`)
}

func (p *broker) counted() float64 {
	return p.sum("/metrics", `settmq_budget_used_bytes\{share="(?:topology|clients|messages)"\} (\S+)`)
}

// sum adds up the numbers that a pattern finds in an answer.
func (p *broker) sum(path, pattern string) (sum float64) {
	r := must(http.NewRequest("GET", p.http+path, nil))
	r.SetBasicAuth("guest", "guest")
	response := must(http.DefaultClient.Do(r))
	defer func() { check(response.Body.Close()) }()
	matches := regexp.MustCompile(pattern).FindAllSubmatch(must(io.ReadAll(response.Body)), -1)
	if matches == nil {
		p.b.Fatalf("%s has nothing like %s", path, pattern)
	}
	for _, match := range matches {
		sum += must(strconv.ParseFloat(string(match[1]), 64))
	}
	return sum
}
