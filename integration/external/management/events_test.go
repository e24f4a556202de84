package management

import (
	"crypto/rand"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

// tap reads what an internal exchange publishes.
type tap struct {
	*env
	deliveries <-chan amqp.Delivery
	unmatched  []amqp.Delivery
}

func (e *env) tap(exchange, key string) *tap {
	ch := e.channel()
	q := must(ch.QueueDeclare("", false, true, true, false, nil)).Name
	e.ok(ch.QueueBind(q, key, exchange, false, nil))
	return &tap{env: e, deliveries: must(ch.Consume(q, "", true, false, false, false, nil))}
}

func (e *env) inDefaultVHost() *env {
	root := *e
	root.vhost = "/"
	return &root
}

func (e *env) events() *tap {
	root := e.inDefaultVHost()
	if external() && root.channel().ExchangeDeclarePassive("amq.rabbitmq.event", "topic", true, false, true, false, nil) != nil {
		e.t.Skip("the broker lacks the plugin rabbitmq_event_exchange")
	}
	return root.tap("amq.rabbitmq.event", "#")
}

func (t *tap) next() amqp.Delivery {
	t.t.Helper()
	select {
	case d := <-t.deliveries:
		return d
	case <-time.After(patience):
		for _, d := range t.unmatched {
			t.t.Logf("%s %#v", d.RoutingKey, d.Headers)
		}
		t.t.Fatal("the message did not come")
		return amqp.Delivery{}
	}
}

// has waits for a message with the key and at least the headers. The broker may have other users.
func (t *tap) has(key string, headers amqp.Table) amqp.Delivery {
	t.t.Helper()
	matches := func(d amqp.Delivery) bool {
		for name, want := range headers {
			if !reflect.DeepEqual(d.Headers[name], want) {
				return false
			}
		}
		return d.RoutingKey == key
	}
	for {
		if i := slices.IndexFunc(t.unmatched, matches); i >= 0 {
			d := t.unmatched[i]
			t.unmatched = slices.Delete(t.unmatched, i, i+1)
			return d
		}
		t.unmatched = append(t.unmatched, t.next())
	}
}

func merged(a, b amqp.Table) amqp.Table {
	all := maps.Clone(a)
	maps.Copy(all, b)
	return all
}

func TestEventsOfClientsAndTopology(t *testing.T) {
	e := newEnv(t)
	events, app := e.events(), e.newUser("", ".*", ".*", ".*")
	by := amqp.Table{"vhost": e.vhost, "user_who_performed_action": app.user}

	_, err := e.as(app.user, "wrong").tryDial("")
	e.equal(err != nil, true)
	events.has("user.authentication.failure", amqp.Table{"name": app.user, "connection_type": "network", "peer_host": "{127,0,0,1}"})

	conn := must(app.tryDial("the app"))
	name := fmt.Sprint(conn.LocalAddr(), " -> ", conn.RemoteAddr())
	events.has("user.authentication.success", amqp.Table{"name": app.user, "connection_name": name})
	created := events.has("connection.created", merged(by, amqp.Table{
		"name": name, "user": app.user, "user_provided_name": "the app", "protocol": "{0,9,1}", "auth_mechanism": "PLAIN",
		"ssl": false, "host": "{127,0,0,1}", "frame_max": int64(131072),
	}))
	e.equal(slices.Contains(created.Headers["client_properties"].([]any), `{<<"connection_name">>,longstr,<<"the app">>}`), true)
	e.equal(created.DeliveryMode, amqp.Persistent)
	e.equal(created.Timestamp.Unix(), created.Headers["timestamp_in_ms"].(int64)/1000)

	ch := must(conn.Channel())
	channel := events.has("channel.created", merged(by, amqp.Table{"name": name + " (1)", "number": int64(1), "connection": created.Headers["pid"]})).Headers["pid"]

	e.ok(ch.ExchangeDeclare("x", "topic", true, false, false, false, amqp.Table{"a": "b"}))
	events.has("exchange.created", merged(by, amqp.Table{
		"name": "x", "type": "topic", "durable": true, "auto_delete": false, "internal": false, "arguments": []any{`{<<"a">>,longstr,<<"b">>}`},
	}))
	must(ch.QueueDeclare("q", true, false, false, false, nil))
	events.has("queue.created", merged(by, amqp.Table{"name": "q", "type": "rabbit_classic_queue", "durable": true, "exclusive": false, "owner_pid": ""}))
	binding := merged(by, amqp.Table{"source_name": "x", "source_kind": "exchange", "destination_name": "q", "destination_kind": "queue", "routing_key": "k"})
	e.ok(ch.QueueBind("q", "k", "x", false, nil))
	events.has("binding.created", binding)
	e.ok(ch.QueueUnbind("q", "k", "x", nil))
	events.has("binding.deleted", binding)

	// A consumer ends by a cancel, with its queue, or with its channel.
	must(ch.QueueDeclare("gone", true, false, false, false, nil))
	e.ok(ch.Qos(3, 0, false))
	for _, c := range []struct {
		tag, queue string
		end        func() error
	}{
		{"cancelled", "q", func() error { return ch.Cancel("cancelled", false) }},
		{"orphaned", "gone", func() error { _, err := ch.QueueDelete("gone", false, false, false); return err }},
		{"closed", "q", ch.Close},
	} {
		consumer := amqp.Table{"vhost": e.vhost, "consumer_tag": c.tag, "queue": c.queue, "channel": channel}
		must(ch.Consume(c.queue, c.tag, false, false, false, false, nil))
		events.has("consumer.created", merged(consumer, amqp.Table{"ack_required": true, "exclusive": false, "prefetch_count": int64(3)}))
		e.ok(c.end())
		if !external() || c.tag != "closed" { // RabbitMQ then tells only of the channel
			events.has("consumer.deleted", consumer)
		}
	}
	events.has("queue.deleted", merged(by, amqp.Table{"name": "gone"}))
	events.has("channel.closed", amqp.Table{"pid": channel})

	e.ok(must(conn.Channel()).ExchangeDelete("x", false, false))
	events.has("exchange.deleted", merged(by, amqp.Table{"name": "x"}))
	e.ok(conn.Close())
	events.has("connection.closed", amqp.Table{"name": name, "pid": created.Headers["pid"]})
}

func TestEventsOfAdministration(t *testing.T) {
	e := newEnv(t)
	events, admin := e.events(), e.newUser("administrator", ".*", ".*", ".*")
	name := "it-" + rand.Text()[:10]
	e.declare("q", nil)
	user, granted := amqp.Table{"name": name}, amqp.Table{"user": name, "vhost": e.vhost}
	policy := amqp.Table{"vhost": e.vhost, "pattern": "^q$", "apply-to": "queues", "priority": int64(2), "definition": amqp.Table{"max-length": int64(3)}}
	const policyBody = `{"pattern":"^q$","apply-to":"queues","priority":2,"definition":{"max-length":3}}`

	for _, step := range []struct {
		call, body string
		events     map[string]amqp.Table
	}{
		{"PUT users/{n}", `{"password":"a","tags":"management"}`, map[string]amqp.Table{"user.created": user, "user.tags.set": merged(user, amqp.Table{"tags": []any{"management"}})}},
		{"PUT users/{n}", `{"password":"b","tags":"monitoring"}`, map[string]amqp.Table{"user.password.changed": user, "user.tags.set": merged(user, amqp.Table{"tags": []any{"monitoring"}})}},
		{"PUT permissions/{v}/{n}", `{"configure":"a","write":"b","read":"c"}`, map[string]amqp.Table{"permission.created": merged(granted, amqp.Table{"configure": "a", "write": "b", "read": "c"})}},
		{"PUT topic-permissions/{v}/{n}", `{"exchange":"a","write":"b","read":"c"}`, map[string]amqp.Table{"topic.permission.created": merged(granted, amqp.Table{"exchange": "a", "write": "b", "read": "c"})}},
		{"DELETE topic-permissions/{v}/{n}", "", map[string]amqp.Table{"topic.permission.deleted": granted}},
		{"DELETE permissions/{v}/{n}", "", map[string]amqp.Table{"permission.deleted": granted}},
		{"PUT user-limits/{n}/max-channels", `{"value":3}`, map[string]amqp.Table{"user.limits.set": {"username": name, "max-channels": int64(3)}}},
		{"DELETE user-limits/{n}/max-channels", "", map[string]amqp.Table{"user.limits.cleared": {"username": name}}},
		{"DELETE users/{n}", "", map[string]amqp.Table{"user.deleted": user}},
		{"PUT policies/{v}/p", policyBody, map[string]amqp.Table{"policy.set": merged(policy, amqp.Table{"name": "p"}), "queue.policy.updated": merged(policy, amqp.Table{"name": "q"})}},
		{"DELETE policies/{v}/p", "", map[string]amqp.Table{"policy.cleared": {"name": "p", "vhost": e.vhost}, "queue.policy.cleared": {"name": "q", "vhost": e.vhost}}},
		{"PUT operator-policies/{v}/o", policyBody, map[string]amqp.Table{"policy.set": merged(policy, amqp.Table{"name": "o"})}},
		{"DELETE operator-policies/{v}/o", "", map[string]amqp.Table{"operator.policy.cleared": {"name": "o", "vhost": e.vhost}}},
		{"PUT global-parameters/{n}", `{"value":1}`, map[string]amqp.Table{"parameter.set": {"component": "global", "name": name}}},
		{"DELETE global-parameters/{n}", "", map[string]amqp.Table{"parameter.cleared": {"component": "global", "name": name}}},
		{"PUT vhosts/{n}", `{"description":"d"}`, map[string]amqp.Table{"vhost.created": {"name": name, "description": "d"}, "permission.created": {"user": admin.user, "vhost": name}}},
		{"PUT vhosts/{n}", `{"description":"e"}`, map[string]amqp.Table{"vhost.updated": {"name": name, "description": "e"}}},
		{"PUT vhost-limits/{n}/max-queues", `{"value":3}`, map[string]amqp.Table{"vhost.limits.set": {"vhost": name, "max-queues": int64(3)}}},
		{"DELETE vhosts/{n}", "", map[string]amqp.Table{"vhost.deleted": {"name": name}}},
	} {
		method, path, _ := strings.Cut(strings.ReplaceAll(step.call, "{n}", name), " ")
		if status, answer := admin.call(method, path, step.body); status > 299 {
			t.Fatalf("%s: got %d %s", step.call, status, answer)
		}
		for key, headers := range step.events {
			events.has(key, merged(headers, amqp.Table{"user_who_performed_action": admin.user}))
		}
	}
}

func TestOnlyAMonitorBindsToTheEvents(t *testing.T) {
	root := settmqOnly(t).inDefaultVHost()
	root.expect(404, "GET", "exchanges/{v}/amq.rabbitmq.event", nil)
	bind := func(e *env) error {
		ch := e.channel()
		return ch.QueueBind(must(ch.QueueDeclare("", false, true, true, false, nil)).Name, "#", "amq.rabbitmq.event", false, nil)
	}
	root.ok(bind(root.newUser("monitoring", ".*", ".*", ".*")))
	root.refused(bind(root.newUser("management", ".*", ".*", ".*")), 403, "needs the tag monitoring")
	root.refused(bind(root.newUser("monitoring", ".*", ".*", `^amq\.gen`)), 403, "read access")
	root.expect(200, "GET", "exchanges/{v}/amq.rabbitmq.event", nil)
}

func TestAnImportedBindingGetsEventsAcrossARestart(t *testing.T) {
	root := settmqOnly(t).inDefaultVHost()
	root.expect(204, "POST", "definitions", `{"queues":[{"vhost":"/","name":"audit","durable":true}],"bindings":[
		{"vhost":"/","source":"amq.rabbitmq.event","destination":"audit","destination_type":"queue","routing_key":"vhost.created"}]}`)
	root.expect(201, "PUT", "vhosts/before", nil)
	root.server.Restart()
	root.expect(201, "PUT", "vhosts/after", nil)
	audit := &tap{env: root, deliveries: must(root.channel().Consume("audit", "", true, false, false, false, nil))}
	root.equal([]any{audit.next().Headers["name"], audit.next().Headers["name"]}, []any{"before", "after"})
}
