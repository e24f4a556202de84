package shovel

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/settmq/settmq/internal/node"
)

// awaitBindings waits until the keys with which links are bound to an exchange are those given.
func (s *site) awaitBindings(exchange string, keys ...string) (found []object) {
	s.Helper()
	eventually(s, fmt.Sprint("the bindings ", keys), func() bool {
		found = slices.DeleteFunc(s.list("bindings", s.vhost), func(b object) bool {
			return b["source"] != exchange || !strings.HasPrefix(b["destination"].(string), "federation: ")
		})
		var got []string
		for _, b := range found {
			got = append(got, b["routing_key"].(string))
		}
		slices.Sort(got)
		return slices.Equal(got, keys)
	})
	return found
}

// ofLinks returns the names of the queues and exchanges that links have made.
func (s *site) ofLinks() (names []string) {
	for _, o := range append(s.list("queues", s.vhost), s.list("exchanges", s.vhost)...) {
		if name := o["name"].(string); strings.HasPrefix(name, "federation: ") {
			names = append(names, name)
		}
	}
	return names
}

func TestFederatedExchange(t *testing.T) {
	pairs(t, func(t *testing.T, near, far *site) {
		near.exchange("news", "topic")
		near.bind("news", "q", "eu.#")
		near.bind("news", "twin", "eu.#")
		near.federate("^news$", object{"uri": far.uri(), "expires": 600_000})
		binding := far.awaitBindings("news", "eu.#")[0]
		queue := "federation: news -> " + near.clusterName() + ":" + near.vhost + ":news"
		relay := binding["destination"].(string)
		want := fmt.Sprintf("map[x-bound-from:[map[cluster-name:%s exchange:%s:news%s hops:1 vhost:%[2]s]]]", near.clusterName(), near.vhost, relay[len(queue):])
		if got := fmt.Sprint(binding["arguments"]); got != want {
			t.Errorf("the binding's arguments are %s, not %s", got, want)
		}
		far.queue(queue, amqp.Table{"x-expires": 600_000, "x-internal-purpose": "federation", "x-queue-type": "classic"})
		near.awaitStatus("federation-links", map[string]string{
			"status": "running", "type": "exchange", "exchange": "news", "upstream_exchange": "news", "upstream": near.vhost, "uri": "amqp://" + far.addr,
		})

		far.publish("news", "us.rain", numbered(9, 10)...)
		far.publish("news", "eu.rain", amqp.Publishing{UserId: "guest", Body: []byte("0")})
		d := near.expect("q", 0, 1)[0]
		hops := []any{amqp.Table{
			"uri": "amqp://" + far.addr + "/" + far.vhost, "exchange": "news", "redelivered": false, "cluster-name": far.clusterName(), "vhost": far.vhost,
		}}
		if !reflect.DeepEqual(d.Headers["x-received-from"], hops) || d.UserId != "" || d.Exchange != "news" || d.RoutingKey != "eu.rain" {
			t.Errorf("the message is %+v", d)
		}

		near.bind("news", "q", "us.#")
		check(t, near.channel().QueueUnbind("q", "eu.#", "news", nil))
		far.awaitBindings("news", "eu.#", "us.#")
		near.delete("queues", near.vhost, "twin")
		far.awaitBindings("news", "us.#")
		far.publish("news", "us.sun", numbered(1, 4)...)
		near.expect("q", 1, 4)

		near.delete("policies", near.vhost, near.vhost)
		eventually(t, "the link's clearing up", func() bool { return len(far.ofLinks())+len(near.list("federation-links", near.vhost)) == 0 })
	})
}

// RabbitMQ deletes the queue whenever its link stops in good order.
func TestFederatedExchangeMissesNothingWhileItIsAway(t *testing.T) {
	pairs(t, func(t *testing.T, near, far *site) {
		if near.rabbit {
			t.Skip("needs a restart")
		}
		p := newProxy(t, far.addr)
		near.bind("amq.direct", "q", "kept")
		near.bind("amq.direct", "q", "dropped")
		upstream := object{"uri": far.uriAt(p.addr), "queue-type": "quorum", "trust-user-id": true}
		near.federate("^amq.direct$", upstream)
		near.awaitStatus("federation-links", map[string]string{"status": "running"})

		p.down.Store(true)
		near.server.Restart()
		near.ch = nil
		far.publish("amq.direct", "kept", amqp.Publishing{UserId: "guest", Body: []byte("0")})
		check(t, near.channel().QueueUnbind("q", "dropped", "amq.direct", nil))
		upstream["prefetch-count"] = 7
		near.parameter("federation-upstream", near.vhost, upstream)
		// As after a crash between building one relay and deleting the other.
		check(t, far.channel().ExchangeDeclare(far.ofLinks()[0]+" B", "fanout", true, true, true, false, nil))
		p.down.Store(false)
		if d := near.expect("q", 0, 1)[0]; d.UserId != "guest" {
			t.Errorf("the user_id is %q", d.UserId)
		}
		far.awaitBindings("amq.direct", "kept")
		if names := far.ofLinks(); len(names) != 2 {
			t.Errorf("the upstream has %q", names)
		}
		if len(near.list("global-parameters")) != 1 {
			t.Error("the cluster's name is not stored")
		}

		near.delete("federation-links", "vhost", near.vhost, near.list("federation-links")[0]["id"].(string), "node", "restart")
		far.publish("amq.direct", "kept", numbered(1, 50)...)
		if got := near.take("q", 49); string(got[0].Body) != "1" {
			t.Errorf("got %s", got[0].Body)
		}
		upstream["resource-cleanup-mode"] = "never"
		near.parameter("federation-upstream", near.vhost, upstream)
		near.delete("parameters", "federation-upstream", near.vhost, near.vhost)
		if len(far.ofLinks()) == 0 {
			t.Error("the queue was not kept")
		}
	})
}

func TestAnUpstreamKeepsItsQueueUntilItIsAnotherOne(t *testing.T) {
	t.Parallel()
	far := settmq(t)
	n, near := startNode(t, node.Config{})
	near.bind("amq.fanout", "q", "")
	near.federate("^amq.fanout$", object{"uri": far.uri()})
	near.awaitStatus("federation-links", map[string]string{"status": "running"})

	n.Registry().SetAlarm("test", "low on tea")
	far.publish("amq.fanout", "", numbered(3, 6)...)
	alias := strings.Replace(far.addr, "127.0.0.1", "localhost", 1)
	near.parameter("federation-upstream", near.vhost, object{"uri": far.uriAt(alias)})
	near.awaitStatus("federation-links", map[string]string{"status": "running", "uri": alias})
	n.Registry().SetAlarm("test", "")
	near.expect("q", 3, 6)

	near.parameter("federation-upstream", near.vhost, object{"uri": far.sibling().uri()})
	eventually(t, "the link's clearing up", func() bool { return len(far.ofLinks()) == 0 })
}

func TestMaxHopsAndCycles(t *testing.T) {
	pairs(t, func(t *testing.T, near, far *site) {
		// Messages go round a ring, and the second link is between two vhosts of one broker.
		ring := []*site{far, near, near.sibling(), far.sibling()}
		for i, s := range ring {
			uri := ring[(i+3)%4].uri()
			if i == 2 {
				uri = near.local()
			}
			s.bind("amq.topic", "q", fmt.Sprint("to.", i))
			s.bind("amq.topic", "q", "all")
			s.federate("^amq.topic$", object{"uri": uri, "max-hops": 2})
		}
		for i, s := range ring {
			keys := []string{"all", "all", fmt.Sprint("to.", (i+1)%4), fmt.Sprint("to.", (i+2)%4)}
			slices.Sort(keys)
			s.awaitBindings("amq.topic", keys...)
			s.awaitStatus("federation-links", map[string]string{"status": "running"})
		}
		far.publish("amq.topic", "all", numbered(0, 1)...)
		far.publish("amq.topic", "to.2", numbered(1, 2)...)
		if d := ring[2].expect("q", 0, 2)[1]; len(d.Headers["x-received-from"].([]any)) != 2 {
			t.Errorf("the headers are %v", d.Headers)
		}
		ring[2].publish("amq.topic", "to.3", numbered(2, 3)...) // behind the first, had that gone a third hop
		ring[3].expect("q", 2, 3)
		near.expect("q", 0, 1)
		far.expect("q", 0, 1)
	})
}

func TestExchangesFederatedBothWaysSendNothingBack(t *testing.T) {
	pairs(t, func(t *testing.T, near, far *site) {
		for _, pair := range [][2]*site{{near, far}, {far, near}} {
			pair[0].bind("amq.fanout", "q", "")
			pair[0].federate("^amq.fanout$", object{"uri": pair[1].uri(), "max-hops": 5})
		}
		near.awaitBindings("amq.fanout", "")
		far.awaitBindings("amq.fanout", "")
		for n, s := range []*site{near, far, near} {
			s.publish("amq.fanout", "", numbered(n, n+1)...)
			far.expect("q", n, n+1)
			near.expect("q", n, n+1)
		}
	})
}

func TestFederatedQueueTakesOnlyWhatItsConsumersWant(t *testing.T) {
	pairs(t, func(t *testing.T, near, far *site) {
		near.queue("jobs", amqp.Table{"x-max-length": 1000})
		near.federate("^jobs$", object{"uri": far.uri(), "prefetch-count": 2})
		near.awaitStatus("federation-links", map[string]string{"status": "running", "type": "queue", "queue": "jobs", "consumer_tag": "federation-link-" + near.vhost})
		far.queue("jobs", amqp.Table{"x-max-length": 1000}) // as the link has declared it
		check(t, far.channel().QueueBind("jobs", "key", "amq.direct", false, nil))
		messages := numbered(0, 200)
		messages[0].Headers = amqp.Table{"CC": []any{"other"}}
		far.publish("amq.direct", "key", messages...)
		if q := far.inspect("jobs"); q.Messages != 200 || q.Consumers != 0 {
			t.Fatalf("with no consumer, the upstream has %+v", q)
		}

		ch := near.newChannel()
		check(t, ch.Qos(1, 0, false))
		deliveries, err := ch.Consume("jobs", "", false, false, false, false, nil)
		check(t, err)
		first := <-deliveries
		want := amqp.Table{
			"x-original-exchange": "amq.direct", "x-original-routing-key": "key", "x-original-cc": []any{"other"},
			"x-received-from": []any{amqp.Table{"uri": "amqp://" + far.addr + "/" + far.vhost, "queue": "jobs", "redelivered": false, "visit-count": int64(1)}},
		}
		if !reflect.DeepEqual(first.Headers, want) || first.Exchange != "" || first.RoutingKey != "jobs" {
			t.Errorf("the message is %+v", first)
		}
		eventually(t, "the link's pause", func() bool { return far.inspect("jobs").Consumers == 0 })
		if left := far.inspect("jobs").Messages; left < 100 {
			t.Errorf("for a consumer that is full, all but %d were taken", left)
		}
		check(t, first.Ack(false))
		check(t, ch.Close())

		deliveries, err = near.newChannel().Consume("jobs", "", true, false, false, false, nil)
		check(t, err)
		for n := 1; n < 200; n++ {
			if d := <-deliveries; string(d.Body) != fmt.Sprint(n) {
				t.Fatalf("got %s in the place of %d", d.Body, n)
			}
		}
	})
}

func TestPoliciesChooseUpstreams(t *testing.T) {
	pairs(t, func(t *testing.T, near, far *site) {
		near.exchange("x", "direct")
		for _, name := range []string{"eu-1", "eu-2", "us"} {
			near.parameter("federation-upstream", name, object{"uri": far.uri(), "exchange": name})
		}
		check(t, near.tryParameter("federation-upstream-set", "some", []object{{"upstream": "us", "exchange": "own"}, {"upstream": "missing"}}))
		policy := func(definition object) error {
			return near.do("PUT", object{"pattern": "^x$", "definition": definition}, "policies", near.vhost, "p")
		}
		for want, definition := range map[string]object{
			"eu-1 eu-2 us": {"federation-upstream-set": "all"}, "own": {"federation-upstream-set": "some"},
			"eu-1 eu-2": {"federation-upstream-pattern": "^eu"}, "us": {"federation-upstream": "us"}, "": {"federation-upstream": "missing"},
		} {
			check(t, policy(definition))
			eventually(t, "the links to "+want, func() bool {
				var got []string
				for _, l := range near.list("federation-links", near.vhost) {
					if l["status"] == "running" {
						got = append(got, l["upstream_exchange"].(string))
					}
				}
				slices.Sort(got)
				return strings.Join(got, " ") == want
			})
		}
		for _, err := range []error{
			policy(object{"federation-upstream": "us", "federation-upstream-set": "all"}), policy(object{"federation-upstream": 1}),
			policy(object{"federation-upstream-pattern": "("}),
			near.tryParameter("federation-upstream", "u", object{}), near.tryParameter("federation-upstream", "u", object{"uri": far.uri(), "max-hops": "x"}),
			near.tryParameter("federation-upstream-set", "s", []object{{"upstream": "us", "uri": far.uri()}}),
		} {
			if err == nil {
				t.Error("a bad policy, upstream or set was accepted")
			}
		}
	})
}

func TestQueuesFederatedBothWaysRestWhileTheirConsumersAreFull(t *testing.T) {
	t.Parallel()
	a, b := settmq(t), settmq(t)
	for _, pair := range [][2]*site{{a, b}, {b, a}} {
		pair[0].queue("jobs", nil)
		pair[0].federate("^jobs$", object{"uri": pair[1].uri()})
		ch := pair[0].newChannel()
		check(t, ch.Qos(1, 0, false))
		_, err := ch.Consume("jobs", "", false, false, false, false, nil)
		check(t, err)
	}
	consumers := func(n int) func() bool {
		return func() bool { return a.inspect("jobs").Consumers == n && b.inspect("jobs").Consumers == n }
	}
	eventually(t, "both links' consuming", consumers(2))
	a.publish("", "jobs", numbered(0, 20)...)
	eventually(t, "both links' pause", consumers(1))
	eventually(t, "the rest's being ready", func() bool { return a.inspect("jobs").Messages+b.inspect("jobs").Messages == 18 })
}
