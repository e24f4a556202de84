package management

import (
	"crypto/rand"
	"fmt"
	"net/url"
	"regexp"
	"strings"
	"sync"
	"time"

	rabbithole "github.com/michaelklishin/rabbit-hole/v3"
	amqp "github.com/rabbitmq/amqp091-go"
)

// scene is a vhost with one of everything in it, and traffic of every kind.
type scene struct {
	*env
	values map[string]string // of the routes' variables
	stop   func()            // ends the traffic
}

// sceneQueues are told apart in lists, since each has fields of its own.
var sceneQueues = []string{"classic", "quorum", "stream", "backlog", "single", "exclusive"}

func newScene(e *env) *scene {
	client := e.newUser("management", ".*", ".*", ".*")
	e.newUser("")
	overview := decode[object](e.expect(200, "GET", "overview", nil))
	s := &scene{env: e, values: map[string]string{
		"vhost": e.vhost, "node": overview["node"].(string), "cluster": overview["cluster_name"].(string),
		"user": client.user, "username": client.user, "name": "scene-" + rand.Text()[:10], "password": "secret",
		"exchange": "events", "source": "events", "dtype": "q", "queue": "classic", "destination": "classic", "props": "busy",
		"component": "vhost-limits", "filter": "management", "pattern": ".*",
		"within": "1", "unit": "days", "port": e.amqp.Port(), "protocols": "amqp",
	}}
	s.define()
	connection := must(client.tryDial("scene"))
	s.values["connection"] = fmt.Sprintf("%s -> %s", connection.LocalAddr(), connection.RemoteAddr())
	s.values["channel"] = s.values["connection"] + " (1)"
	s.run(must(connection.Channel()))
	return s
}

func (s *scene) define() {
	user, name := s.values["user"], s.values["name"]
	for _, x := range []string{"events", "onward"} {
		s.expect(201, "PUT", "exchanges/{v}/"+x, `{"type":"topic","durable":true}`)
	}
	s.expect(201, "POST", "bindings/{v}/e/events/e/onward", `{"routing_key":"busy"}`)
	for queue, arguments := range map[string]object{
		"classic": {"x-max-length": 1000}, "quorum": {"x-queue-type": "quorum"}, "stream": {"x-queue-type": "stream"},
		"single": {"x-single-active-consumer": true},
	} {
		s.declare(queue, arguments)
		s.expect(201, "POST", "bindings/{v}/e/events/q/"+queue, `{"routing_key":"busy"}`)
	}
	s.declare("backlog", nil)
	s.expect(201, "POST", "bindings/{v}/e/events/q/backlog", `{"routing_key":"backlog"}`)
	s.expect(201, "PUT", "policies/{v}/"+name, `{"pattern":"^(classic|events)$","definition":{"alternate-exchange":"none"}}`)
	s.expect(201, "PUT", "operator-policies/{v}/"+name, `{"pattern":"^classic$","apply-to":"queues","definition":{"max-length":900}}`)
	s.expect(204, "PUT", "vhost-limits/{v}/max-connections", limitBody)
	s.expect(204, "PUT", "user-limits/"+user+"/max-connections", limitBody)
	s.expect(201, "PUT", "topic-permissions/{v}/"+user, topicBody)
	s.expect(201, "PUT", "global-parameters/"+name, `{"value":{"a":1}}`)
	s.t.Cleanup(func() { s.call("DELETE", "global-parameters/"+name, nil) })
}

// run keeps all the traffic on one channel, so that it has every count.
func (s *scene) run(ch *amqp.Channel) {
	s.ok(ch.Confirm(false))
	s.ok(ch.Qos(10, 0, false))
	must(ch.QueueDeclare("exclusive", false, false, true, false, nil))
	s.ok(ch.QueueBind("exclusive", "busy", "events", false, nil))
	for _, queue := range []string{"classic", "quorum", "stream", "single", "exclusive"} {
		noAck := queue == "exclusive"
		deliveries := must(ch.Consume(queue, queue, noAck, noAck, false, false, nil))
		go func() {
			for d := range deliveries {
				if !noAck {
					_ = d.Ack(false) // a probe closes the connection in the end
				}
			}
		}()
	}
	for range 3 {
		s.equal(send(ch, "events", "backlog", amqp.Publishing{Body: []byte("a"), DeliveryMode: amqp.Persistent, Timestamp: time.Now()}), true)
	}
	d, _, err := ch.Get("backlog", false)
	s.ok(err)
	s.ok(d.Reject(true))
	round := func() {
		send(ch, "events", "busy", text("a"))
		send(ch, "events", "nowhere", text("a"))
		_ = ch.Publish("events", "nowhere", true, false, text("a")) // the counts show whether it went
		_, _, _ = ch.Get("classic", true)
	}
	round()
	done := make(chan struct{})
	var running sync.WaitGroup
	running.Go(func() {
		for {
			select {
			case <-done:
				return
			case <-time.After(20 * time.Millisecond):
				round()
			}
		}
	})
	s.stop = sync.OnceFunc(func() {
		close(done)
		running.Wait()
	})
	s.t.Cleanup(s.stop)
}

// awaitStatistics waits for the fields that RabbitMQ adds only once it has
// collected twice.
func (s *scene) awaitStatistics() {
	s.eventually(true, func() any {
		queues := must(s.api.ListQueuesIn(s.vhost))
		for _, q := range queues {
			if q.MessageStats == nil || (q.Name == "backlog") != (q.MessageStats.PublishDetails.Rate == 0) {
				return false
			}
		}
		_, backlog := s.call("GET", "queues/{v}/backlog", nil)
		_, channel := s.call("GET", "channels/"+url.PathEscape(s.values["channel"]), nil)
		return len(queues) == len(sceneQueues) && decode[object](backlog)["idle_since"] != nil &&
			decode[rabbithole.ChannelInfo](channel).ConsumerCount > 0
	})
}

var variable = regexp.MustCompile(`:\w+`)

// send returns the status and body of the answer to p.
func (s *scene) send(p probe) (int, []byte) {
	own := must(url.ParseQuery(p.with))
	path := variable.ReplaceAllStringFunc(p.route[1:], func(name string) string {
		if own.Has(name[1:]) {
			return url.PathEscape(own.Get(name[1:]))
		}
		return url.PathEscape(s.values[name[1:]])
	})
	return s.call(p.verb(), path, strings.NewReplacer("{node}", s.values["node"], "{cluster}", s.values["cluster"]).Replace(p.body))
}
