package management

import (
	"testing"

	rabbithole "github.com/michaelklishin/rabbit-hole/v3"
)

func (e *env) policy(name, pattern string, priority int, definition object) {
	e.t.Helper()
	e.status(201)(e.api.PutPolicy(e.vhost, name, rabbithole.Policy{Pattern: pattern, ApplyTo: "all", Priority: priority, Definition: definition}))
}

func TestPolicyTrimsALiveQueue(t *testing.T) {
	e := newEnv(t)
	e.declare("work", nil)
	e.declare("dead", nil)
	ch := e.channel()
	for i := range 4 {
		send(ch, "", "work", text(i))
	}
	e.policy("cap", "^work$", 0, object{"max-length": 1, "dead-letter-exchange": "", "dead-letter-routing-key": "dead"})
	e.eventually(3, depth(ch, "dead"))
	e.equal(e.drain(ch, "dead"), []string{"0", "1", "2"})
	e.equal(must(e.api.GetPolicy(e.vhost, "cap")).Pattern, "^work$")

	e.status(204)(e.api.DeletePolicy(e.vhost, "cap"))
	e.eventually("", func() any { return must(e.api.GetQueue(e.vhost, "work")).Policy })
	send(ch, "", "work", text(4))
	e.equal(e.drain(ch, "work"), []string{"3", "4"})
}

func TestWhichPolicyApplies(t *testing.T) {
	e := newEnv(t)
	e.policy("low", "", 0, object{"max-length": 1, "message-ttl": 1})
	e.policy("high", `^(?!amq\.)`, 1, object{"max-length": 3, "expires": 900000, "overflow": "reject-publish"})
	e.policy("not-for-classic", "", 2, object{"max-length": 9, "dead-letter-strategy": "at-most-once"})
	e.status(201)(e.api.PutOperatorPolicy(e.vhost, "operator", rabbithole.OperatorPolicy{
		Pattern: "", ApplyTo: "queues", Definition: object{"max-length": 5, "expires": 800000, "overflow": "drop-head"},
	}))
	e.declare("plain", nil)
	e.declare("short", object{"x-max-length": 2})

	e.eventually(object{
		"policy": "high", "operator_policy": "operator",
		"effective_policy_definition": object{"max-length": 3.0, "expires": 800000.0, "overflow": "drop-head"},
	}, func() any {
		return decode[any](e.expect(200, "GET", "queues/{v}/plain?columns=policy,operator_policy,effective_policy_definition", nil))
	})
	ch := e.channel()
	for name, want := range map[string][]string{"plain": {"2", "3", "4"}, "short": {"3", "4"}} {
		for i := range 5 {
			send(ch, "", name, text(i))
		}
		e.equal(e.drain(ch, name), want)
	}
}

func TestPolicyGivesAnAlternateExchange(t *testing.T) {
	e := newEnv(t)
	e.declare("lost", nil)
	ch := e.channel()
	e.ok(ch.QueueBind("lost", "", "amq.fanout", false, nil))
	e.ok(ch.ExchangeDeclare("old", "direct", true, false, false, false, nil))
	send(ch, "old", "k", text("before"))
	e.policy("alternate", "^(old|new|own|amq.direct)$", 0, object{"alternate-exchange": "amq.fanout"})
	e.ok(ch.ExchangeDeclare("new", "direct", true, false, false, false, nil))
	e.ok(ch.ExchangeDeclare("own", "direct", true, false, false, false, object{"alternate-exchange": "none"}))
	check := func() {
		for _, name := range []string{"old", "new", "own", "amq.direct"} {
			send(ch, name, "k", text(name))
		}
		e.equal(e.drain(ch, "lost"), []string{"old", "new", "amq.direct"})
	}
	check()
	if e.server != nil {
		e.server.Restart()
		ch = e.channel()
		check()
	}
	e.status(204)(e.api.DeletePolicy(e.vhost, "alternate"))
	send(ch, "old", "k", text("after"))
	e.equal(depth(ch, "lost")(), 0)
}

func TestDeliveryLimitByPolicy(t *testing.T) {
	e := newEnv(t)
	e.declare("q", object{"x-queue-type": "quorum"})
	e.status(201)(e.api.PutPolicy(e.vhost, "p", rabbithole.Policy{Pattern: "^q$", ApplyTo: "quorum_queues", Definition: object{"delivery-limit": 100000}}))
	e.eventually(100000.0, func() any { return decode[object](e.expect(200, "GET", "queues/{v}/q", nil))["delivery_limit"] })
}

func TestDeliveryLimitReachesClassicQueuesOnlyOnPurpose(t *testing.T) {
	e := newEnv(t)
	if e.server == nil {
		t.Skip("settmq only: RabbitMQ's classic queues have no delivery limit")
	}
	e.declare("q", nil)
	for _, c := range []struct {
		applyTo    string
		definition object
		want       string
	}{
		{"all", object{"delivery-limit": 2}, ""},
		{"classic_queues", object{"delivery-limit": 2}, "p"},
		{"all", object{"delivery-limit": 2, "delayed-retry-type": "all", "delayed-retry-min": 1}, ""},
		{"all", object{"delayed-retry-type": "all", "delayed-retry-min": 1}, "p"},
	} {
		e.status(201)(e.api.PutPolicy(e.vhost, "p", rabbithole.Policy{Pattern: "^q$", ApplyTo: c.applyTo, Definition: c.definition}))
		e.equal(must(e.api.GetQueue(e.vhost, "q")).Policy, c.want)
		e.status(204)(e.api.DeletePolicy(e.vhost, "p"))
	}
}

func TestGlobalParameters(t *testing.T) {
	e := newEnv(t)
	e.status(201)(e.api.PutGlobalParameter(e.vhost, object{"a": "b"}))
	e.equal(must(e.api.GetGlobalParameter(e.vhost)).Value, object{"a": "b"})
	e.status(204)(e.api.DeleteGlobalParameter(e.vhost))
	e.expect(404, "GET", "global-parameters/{v}", nil)
}
