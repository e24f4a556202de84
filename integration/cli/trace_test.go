package cli

import (
	"strings"
	"testing"
)

func TestTraceResendAndSearch(t *testing.T) {
	s, broker := start(t)
	s.run("declare queue orders --arg x-dead-letter-exchange= --arg x-dead-letter-routing-key=dead")
	s.run("declare queue dead")
	s.run("declare policy history .* --set history-age=1h --set history-headers=order --set history-bodies=true")
	s.run("publish", "", "orders", "first\x1b[2J", "--header", "order=4711")
	s.run("publish", "", "orders", "second", "--header", "order=4712")
	d, _, err := channel(t, broker.URL(), "/").Get("orders", false)
	must(t, err)
	must(t, d.Reject(false))
	eventually(t, "a dead letter", func() bool { return strings.Contains(s.run("trace 4711 --queue dead"), "enqueued") })
	s.has(s.run("trace 4711"), "Message 1 in queue orders", "order 4711", "delivered user guest, connection 127.0.0.1",
		"dead_lettered to dead, reason rejected", "enqueued from orders", "It is still in the queue.", `body: first\x1b[2J`)
	s.has(s.run("trace 4711 --count 1"), "add --after")
	s.has(s.run("trace 4711 --until 1h"), "No history has this key")
	s.has(s.fails("trace 4711 --since noon"), "since must be")

	s.has(s.run("resend orders 1"), "Sent again.")
	s.has(s.fails("resend orders 99"), "no message 99")
	s.has(s.fails("resend orders one"), "not a message's number")
	for _, search := range []string{"--key 4711", "--offset 3", "--since 1h --selector order<>4712"} {
		if out := s.run("peek orders " + search); !strings.Contains(out, "first") || strings.Contains(out, "second") {
			t.Errorf("peek %s shows %s", search, out)
		}
	}
	s.has(s.fails("peek orders --selector order="), "selector:")
}
