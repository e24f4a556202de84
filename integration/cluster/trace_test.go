//go:build unix

package cluster

import (
	"encoding/json"
	"fmt"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
)

func TestHistoryOutlivesTheLeader(t *testing.T) {
	t.Parallel()
	c := newCluster(t, false).start()
	leader := c.leader()
	ch := leader.channel()
	declare(t, ch, "q", amqp.Table{"x-history-age": "1h", "x-history-bodies": true})
	const n = 1000 // enough for the index
	send := func(i int) *amqp.DeferredConfirmation {
		m := persistent(fmt.Append(nil, "body-", i))
		m.MessageId = fmt.Sprint(i)
		confirm, err := ch.PublishWithDeferredConfirm("", "q", false, false, m)
		check(t, err)
		return confirm
	}
	for i := range n {
		send(i)
	}
	for _, autoAck := range []bool{true, false} {
		eventually(t, "a message", func() bool {
			_, found, err := ch.Get("q", autoAck)
			check(t, err)
			return found
		})
	}
	if !send(n).Wait() { // this also covers the gets before it
		t.Fatal("the last message was not confirmed")
	}

	leader.kill()
	survivor := c.others(leader)[0]
	ch = survivor.channel()
	for key, want := range map[string]string{
		"0": "[{[{enqueued } {delivered } {acked }]}]", "1": "[{[{enqueued } {delivered } {requeued restart}]}]", fmt.Sprint(n): "[{[{enqueued }]}]",
	} {
		status, body := survivor.get("/api/history/%2F?key=" + key)
		var page struct {
			Items []struct {
				Events []struct{ Kind, Reason string }
			}
		}
		check(t, json.Unmarshal([]byte(body), &page))
		if got := fmt.Sprint(page.Items); got != want {
			t.Errorf("message %s: got %d %s, want %s", key, status, body, want)
		}
	}
	_, err := ch.QueuePurge("q", false)
	check(t, err)
	succeeded(t, "Sent again.")(survivor.command("resend", "q", "1"))
	expect(t, ch, "q", "body-0")
	succeeded(t, "purged")(survivor.command("trace", "500"))
}
