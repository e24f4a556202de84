package management

import (
	"fmt"
	"net/url"
	"os/exec"
	"slices"
	"strings"
	"testing"

	rabbithole "github.com/michaelklishin/rabbit-hole/v3"
	amqp "github.com/rabbitmq/amqp091-go"
)

func TestBrokerDescribesItself(t *testing.T) {
	e := newEnv(t)
	overview := must(e.api.Overview())
	e.equal(overview.RabbitMQVersion[:4], "4.2.")
	e.equal(must(e.api.GetNode(overview.Node)).IsRunning, true)
	e.equal(must(e.api.ListNodes())[0].MemUsed > 0 || external(), true)
	e.equal(must(e.api.Whoami()).Name, e.user)
	e.equal(fmt.Sprint(must(e.api.ProtocolPorts())["amqp"]), e.amqp.Port())
	e.equal(must(e.api.GetClusterName()).Name, must(e.tryDial("")).Properties["cluster_name"])
	e.equal(slices.ContainsFunc(must(e.api.ListFeatureFlags()), func(f rabbithole.FeatureFlag) bool {
		return f.Name == "stream_queue" && f.State == rabbithole.StateEnabled
	}), true)
	must(e.api.ListDeprecatedFeatures())

	e.equal(must(e.api.HealthCheckAlarms()).Status, "ok")
	e.equal(must(e.api.HealthCheckLocalAlarms()).Status, "ok")
	e.equal(must(e.api.HealthCheckNodeIsQuorumCritical()).Status, "ok")
	e.equal(must(e.api.HealthCheckCertificateExpiration(1, rabbithole.DAYS)).Status, "ok")
	e.equal(must(e.api.HealthCheckProtocolListener(rabbithole.AMQP091)).Status, "ok")
	e.equal(must(e.api.HealthCheckPortListener(1)).Missing, uint(1))
	e.expect(200, "GET", "health/checks/port-listener/"+e.amqp.Port(), nil)
	e.expect(503, "GET", "health/checks/protocol-listener/stream", nil)
	e.sameJSON(e.expect(200, "GET", "aliveness-test/{v}", nil), `{"status":"ok"}`)
}

func TestFailures(t *testing.T) {
	e := newEnv(t)
	e.declare("q", nil)
	for _, c := range []struct {
		method, path, body string
		status             int
		name               string
	}{
		{"GET", "queues/{v}/none", "", 404, "Object Not Found"},
		{"DELETE", "queues/{v}/none", "", 404, "Object Not Found"},
		{"DELETE", "exchanges/{v}/none", "", 404, "Object Not Found"},
		{"DELETE", "policies/{v}/none", "", 404, "Object Not Found"},
		{"DELETE", "connections/none", "", 404, "Object Not Found"},
		{"GET", "queues/no-such-vhost", "", 404, "Object Not Found"},
		{"GET", "no-such-route", "", 404, "Object Not Found"},
		{"PUT", "queues/no-such-vhost/q", "{}", 404, "not_found"},
		{"POST", "bindings/{v}/e/amq.topic/q/none", "{}", 404, "not_found"},
		{"POST", "queues/{v}/none/get", `{"count":1,"ackmode":"ack_requeue_true","encoding":"auto"}`, 404, "not_found"},
		{"POST", "exchanges/{v}/none/publish", `{"routing_key":"","properties":{},"payload":"","payload_encoding":"string"}`, 404, "not_found"},
		{"PUT", "queues/{v}/q", `{"durable":false}`, 400, "bad_request"},
		{"PUT", "queues/{v}/new", `{"durable":`, 400, "bad_request"},
		{"PUT", "queues/{v}/new", `{"arguments":{"x-message-ttl":-1}}`, 400, "bad_request"},
		{"PUT", "exchanges/{v}/new", `{"type":"nonsense"}`, 400, "bad_request"},
		{"POST", "queues/{v}/q/get", `{"count":1}`, 400, "bad_request"},
		{"PUT", "policies/{v}/p", `{"pattern":"","definition":{}}`, 400, "bad_request"},
		{"PUT", "policies/{v}/p", `{"pattern":"","definition":{"max-lenght":1}}`, 400, "bad_request"},
		{"PUT", "policies/{v}/p", `{"pattern":"","definition":{"max-length":"1"}}`, 400, "bad_request"},
		{"PUT", "policies/{v}/p", `{"pattern":"(","definition":{"max-length":1}}`, 400, "bad_request"},
		{"PUT", "operator-policies/{v}/p", `{"pattern":"","definition":{"dead-letter-exchange":"x"}}`, 400, "bad_request"},
		{"PUT", "vhost-limits/{v}/max-nonsense", `{"value":1}`, 400, "bad_request"},
		{"PUT", "permissions/{v}/nobody", `{"configure":"","write":"","read":""}`, 400, "bad_request"},
		{"PUT", "users/nobody", `{"password":"p"}`, 400, "bad_request"},
		{"GET", "queues/{v}?page=2", "", 400, "page_out_of_range"},
		{"PUT", "queues/{v}/amq.new", "{}", 401, "not_authorised"},
		{"DELETE", "exchanges/{v}/amq.topic", "", 401, "not_authorised"},
	} {
		e.equal(decode[object](e.expect(c.status, c.method, c.path, c.body))["error"], c.name)
	}
	e.expect(400, "GET", "queues/{v}?page=1&page_size=501", nil)
	e.expect(405, "POST", "queues/{v}/q", nil)
	e.sameJSON(e.as(e.user, "wrong").expect(401, "GET", "whoami", nil), `{"error":"not_authorized","reason":"Not_Authorized"}`)
}

func TestQueueLife(t *testing.T) {
	e := newEnv(t)
	const name = "a b/%#"
	settings := rabbithole.QueueSettings{Durable: true, Arguments: object{"x-max-length": 10}}
	e.status(201)(e.api.DeclareQueue(e.vhost, name, settings))
	e.status(204)(e.api.DeclareQueue(e.vhost, name, settings))
	e.equal(must(e.api.GetQueue(e.vhost, name)).Arguments, object{"x-max-length": 10.0, "x-queue-type": "classic"})

	ch := e.channel()
	for i := range 3 {
		send(ch, "", name, text(i))
	}
	e.ok(ch.Qos(1, 0, false))
	<-must(ch.Consume(name, "worker", false, false, false, false, nil))
	e.eventually([]int64{3, 2, 1, 3, 1, 3, 1}, func() any {
		q := must(e.api.GetQueue(e.vhost, name))
		if q.MessageStats == nil {
			return nil
		}
		return []int64{
			int64(q.Messages), int64(q.MessagesReady), int64(q.MessagesUnacknowledged), q.MessagesBytes, int64(q.Consumers),
			q.MessageStats.Publish, q.MessageStats.DeliverGet,
		}
	})
	e.equal((*must(e.api.GetQueue(e.vhost, name)).ConsumerDetails)[0].ConsumerTag, "worker")

	e.status(400)(e.api.DeleteQueue(e.vhost, name, rabbithole.QueueDeleteOptions{IfEmpty: true}))
	e.status(204)(e.api.PurgeQueue(e.vhost, name))
	e.equal(depth(ch, name)(), 0)
	e.status(400)(e.api.DeleteQueue(e.vhost, name, rabbithole.QueueDeleteOptions{IfUnused: true}))
	e.status(204)(e.api.DeleteQueue(e.vhost, name))
	e.equal(len(must(e.api.ListQueuesIn(e.vhost))), 0)
}

func TestLists(t *testing.T) {
	e := newEnv(t)
	for i, name := range []string{"job-b", "job-a", "mail", "JOB-c"} {
		e.declare(name, object{"x-max-length": 12 - i})
	}
	for query, want := range map[string]string{
		"page=1&page_size=3&sort=name":                         "JOB-c job-a job-b; 2 pages, 4 of 4",
		"page=2&page_size=3&sort=name":                         "mail; 2 pages, 4 of 4",
		"page=1&name=job&sort=name&sort_reverse=true":          "job-b job-a JOB-c; 1 pages, 3 of 4",
		"page=1&name=%5Ejob-%5Bab%5D&use_regex=true&sort=name": "job-a job-b; 1 pages, 2 of 4",
		"page=1&sort=arguments.x-max-length":                   "JOB-c mail job-a job-b; 1 pages, 4 of 4",
		"page=1&name=nothing":                                  "; 0 pages, 0 of 4",
	} {
		page := must(e.api.PagedListQueuesWithParametersIn(e.vhost, must(url.ParseQuery(query))))
		var names []string
		for _, q := range page.Items {
			names = append(names, q.Name)
		}
		e.equal(fmt.Sprintf("%s; %d pages, %d of %d", strings.Join(names, " "), page.PageCount, page.FilteredCount, page.TotalCount), want)
	}
	e.sameJSON(e.expect(200, "GET", "queues/{v}/mail?columns=name,durable,none", nil), `{"name":"mail","durable":true}`)
}

func TestExchangesAndBindings(t *testing.T) {
	e := newEnv(t)
	e.equal(len(must(e.api.ListExchangesIn(e.vhost))), 7)
	e.status(201)(e.api.DeclareExchange(e.vhost, "x", rabbithole.ExchangeSettings{Type: "topic", Durable: true}))
	e.equal(must(e.api.GetExchange(e.vhost, "x")).Type, "topic")
	e.equal(must(e.api.GetExchange(e.vhost, "amq.default")).Name, "")
	e.declare("q", nil)

	for key, want := range map[string]string{"": "~", "a b/#~": "a+b%2F%23%7E"} {
		b := rabbithole.BindingInfo{Source: "x", Destination: "q", DestinationType: "queue", RoutingKey: key}
		response, err := e.api.DeclareBinding(e.vhost, b)
		e.status(201)(response, err)
		e.equal(response.Header.Get("Location"), "q/"+url.QueryEscape(want))
		e.equal(must(e.api.ListQueueBindingsBetween(e.vhost, "x", "q"))[0].PropertiesKey, want)
		b.PropertiesKey = want
		e.status(204)(e.api.DeleteBinding(e.vhost, b))
	}
	for n := range 2 {
		e.status(201)(e.api.DeclareBinding(e.vhost, rabbithole.BindingInfo{
			Source: "x", Destination: "amq.fanout", DestinationType: "exchange", RoutingKey: "k", Arguments: object{"n": n},
		}))
	}
	both := must(e.api.ListExchangeBindingsWithDestination(e.vhost, "amq.fanout"))
	e.status(204)(e.api.DeleteBinding(e.vhost, both[0]))
	e.equal(must(e.api.ListExchangeBindingsWithSource(e.vhost, "x")), both[1:])
	e.equal(must(e.api.ListQueueBindings(e.vhost, "q"))[0].Source, "")
	e.equal(len(must(e.api.ListBindingsIn(e.vhost))), 2)

	e.expect(400, "DELETE", "exchanges/{v}/x?if-unused=true", nil)
	e.status(204)(e.api.DeleteExchange(e.vhost, "x"))
	e.equal(len(must(e.api.ListBindingsIn(e.vhost))), 1)
}

func TestPublishAndGet(t *testing.T) {
	e := newEnv(t)
	e.declare("q", nil)
	properties := object{"delivery_mode": 2, "message_id": "m", "timestamp": 5, "headers": object{"n": 1, "f": 1.5, "l": []any{"a"}}}
	publish := rabbithole.PublishOptions{RoutingKey: "q", Payload: "héllo", PayloadEncoding: "string", Properties: properties}
	e.equal(must(e.api.PublishToExchange(e.vhost, "amq.default", publish)).Routed, true)
	e.equal(must(e.api.PublishToExchange(e.vhost, "amq.direct", publish)).Routed, false)
	e.expect(200, "POST", "exchanges/{v}//publish", `{"routing_key":"q","properties":{},"payload":"/wAB","payload_encoding":"base64"}`)

	e.sameJSON(e.expect(200, "POST", "queues/{v}/q/get", `{"count":"5","ackmode":"ack_requeue_true","encoding":"auto","truncate":4}`), `[
		{"payload":"hél","payload_encoding":"string","payload_bytes":6,"redelivered":false,"exchange":"","routing_key":"q","message_count":1,
		 "properties":{"delivery_mode":2,"message_id":"m","timestamp":5,"headers":{"n":1,"f":1.5,"l":["a"]}}},
		{"payload":"/wAB","payload_encoding":"base64","payload_bytes":3,"redelivered":false,"exchange":"","routing_key":"q","message_count":0,"properties":[]}]`)
	ch := e.channel()
	e.eventually(2, depth(ch, "q"))
	d, _, err := ch.Get("q", true)
	e.ok(err)
	e.equal([]any{d.Redelivered, d.Headers}, []any{true, amqp.Table{"n": int64(1), "f": 1.5, "l": []any{"a"}}})
	e.equal(len(decode[[]object](e.expect(200, "POST", "queues/{v}/q/get", `{"count":5,"ackmode":"ack_requeue_false","encoding":"auto"}`))), 1)
	e.equal(depth(ch, "q")(), 0)

	e.declare("full", object{"x-max-length": 0, "x-overflow": "reject-publish"})
	e.expect(400, "POST", "exchanges/{v}/amq.default/publish", `{"routing_key":"full","properties":{},"payload":"","payload_encoding":"string"}`)
}

func TestConnections(t *testing.T) {
	e := newEnv(t)
	worker, other := e.newUser("management", ".*", ".*", ".*"), e.newUser("management", ".*", ".*", ".*")
	e.declare("q", nil)
	c := must(worker.tryDial("billing"))
	closed, ch := c.NotifyClose(closings()), must(c.Channel())
	e.ok(ch.Qos(7, 0, false))
	must(ch.Consume("q", "tag", false, false, false, false, nil))

	e.eventually([]any{"billing", 1, 7, 1}, func() any {
		connections, channels := must(e.api.ListVhostConnections(e.vhost)), must(e.api.ListVhostChannels(e.vhost))
		if len(connections) == 0 || len(channels) == 0 {
			return nil
		}
		return []any{connections[0].ClientProperties["connection_name"], connections[0].Channels, channels[0].PrefetchCount, channels[0].ConsumerCount}
	})
	name := c.LocalAddr().String() + " -> " + c.RemoteAddr().String()
	e.equal(must(worker.api.GetConnection(name)).User, worker.user)
	e.equal(must(worker.api.GetChannel(name+" (1)")).ConnectionDetails.Name, name)
	e.equal(must(e.api.ListConsumersIn(e.vhost))[0].ChannelDetails.ConnectionName, name)
	e.equal(len(must(e.api.ListConnectionsOfUser(worker.user))), 1)

	e.equal(len(must(other.api.ListConnections()))+len(must(other.api.ListChannels())), 0)
	other.expect(401, "DELETE", "connections/"+url.PathEscape(name), nil)
	e.status(204)(e.api.CloseConnection(name))
	e.closedWith(closed, 320, "Closed via management plugin")
}

func TestRabbitmqadmin(t *testing.T) {
	program, err := exec.LookPath("rabbitmqadmin")
	if err != nil {
		t.Skip("needs rabbitmqadmin, version 1, in PATH")
	}
	e := newEnv(t)
	api := must(url.Parse(e.http))
	for _, step := range [][2]string{
		{"declare exchange name=x type=topic", "exchange declared"},
		{"declare queue name=q durable=true", "queue declared"},
		{"declare binding source=x destination=q routing_key=a.#", "binding declared"},
		{"list queues name durable", "q\tTrue"},
		{"publish exchange=x routing_key=a.b payload=hello", "Message published"},
		{"get queue=q count=1 ackmode=ack_requeue_false", "\thello\t"},
		{"purge queue name=q", "queue purged"},
		{"delete queue name=q", "queue deleted"},
	} {
		arguments := []string{"-H", api.Hostname(), "-P", api.Port(), "-u", e.user, "-p", e.password, "-V", e.vhost, "-f", "tsv"}
		out, err := exec.Command(program, append(arguments, strings.Fields(step[0])...)...).CombinedOutput()
		if err != nil || !strings.Contains(string(out), step[1]) {
			t.Fatalf("%s: %v: %s", step[0], err, out)
		}
	}
}
