//go:build unix

package cluster

import (
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
)

func TestHalfMessagesAndTheirDecisionsOutliveTheLeader(t *testing.T) {
	t.Parallel()
	c := newCluster(t, false).start()
	leader := c.leader()
	ch := leader.channel()
	send := func(exchange, id string, headers amqp.Table) {
		t.Helper()
		m := persistent([]byte(id))
		m.MessageId, m.Headers = id, headers
		confirm, err := ch.PublishWithDeferredConfirm(exchange, "", false, false, m)
		check(t, err)
		if !confirm.Wait() {
			t.Fatalf("%s %v was not confirmed", id, headers)
		}
	}
	decide := func(exchange, id, decision string) { send(exchange, id, amqp.Table{"x-decision": decision}) }

	declare(t, ch, "q", nil)
	declare(t, ch, "checks", nil)
	check(t, ch.ExchangeDeclare("half", "x-half-message", true, false, false, false,
		amqp.Table{"x-half-type": "fanout", "x-check-queue": "checks", "x-check-interval": 300, "x-check-limit": 10_000}))
	check(t, ch.ExchangeDeclare("later", "x-delayed-message", true, false, false, false, amqp.Table{"x-delayed-type": "fanout"}))
	for _, exchange := range []string{"half", "later"} {
		check(t, ch.QueueBind("q", "", exchange, false, nil))
	}
	for _, id := range []string{"committed", "rolled back", "undecided"} {
		send("half", id, nil)
	}
	for _, id := range []string{"cancelled", "released"} {
		send("later", id, amqp.Table{"x-delay": 3_600_000})
	}
	decide("half", "committed", "commit")
	decide("half", "rolled back", "rollback")
	decide("later", "cancelled", "cancel")

	leader.kill()
	survivor := c.others(leader)[0]
	ch = survivor.channel()
	_, err := ch.QueuePurge("checks", false)
	check(t, err)
	checks, err := ch.Consume("checks", "", true, false, false, false, nil)
	check(t, err)
	for d := range checks { // the new leader goes on asking
		if d.MessageId == "undecided" {
			break
		}
	}
	for _, id := range []string{"committed", "rolled back", "undecided"} {
		send("half", id, nil)
		decide("half", id, "commit")
	}
	decide("later", "cancelled", "release")
	decide("later", "released", "release")
	expect(t, ch, "q", "committed", "undecided", "released")
	succeeded(t, "No messages.")(survivor.command("half", "list", "half"))
}
