//go:build unix

package cluster

import (
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
)

func TestHeldKeysAndSelectorsOutliveTheLeader(t *testing.T) {
	t.Parallel()
	c := newCluster(t, false).start()
	leader := c.leader()
	ch := leader.channel()
	send := func(order, body string) {
		t.Helper()
		m := persistent([]byte(body))
		m.Headers = amqp.Table{"order": order}
		confirm, err := ch.PublishWithDeferredConfirm("amq.fanout", "", false, false, m)
		check(t, err)
		if !confirm.Wait() {
			t.Fatalf("%s was not confirmed", body)
		}
	}
	declare(t, ch, "dead", nil)
	declare(t, ch, "q", amqp.Table{
		"x-message-group-header": "order", "x-message-group-hold": true, "x-dead-letter-exchange": "", "x-dead-letter-routing-key": "dead",
	})
	check(t, ch.QueueBind("q", "", "amq.fanout", false, amqp.Table{"x-selector": "order <> 'test'"}))
	send("7", "paid")
	d, _, err := ch.Get("q", false)
	check(t, err)
	check(t, d.Reject(false))
	send("7", "shipped") // its confirm covers the reject

	leader.kill()
	survivor := c.others(leader)[0]
	ch = survivor.channel()
	send("test", "refused")
	send("8", "other")
	take := func(want string) {
		t.Helper()
		var d amqp.Delivery
		eventually(t, "a message is ready", func() (ok bool) {
			d, ok, err = ch.Get("q", true)
			check(t, err)
			return ok
		})
		if string(d.Body) != want {
			t.Fatalf("got %s, want %s", d.Body, want)
		}
	}
	take("other")
	succeeded(t, "rejected")(survivor.command("held", "list", "q"))
	succeeded(t, "Replayed 1")(survivor.command("replay", "dead", "--all"))
	take("paid")
	take("shipped")
	expect(t, ch, "q")
}
