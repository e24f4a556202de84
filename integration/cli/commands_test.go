package cli

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"
	"unicode"
)

func TestTopologyAndMessages(t *testing.T) {
	s, broker := start(t)
	s.run("declare exchange orders --type topic")
	s.run("declare queue --type=quorum billing --arg x-dead-letter-exchange= --arg x-dead-letter-routing-key=dead")
	s.run("declare queue dead")
	s.run("declare policy cap ^dead --set max-length=10")
	s.run("bind orders billing *.paid")
	s.run("bind orders billing a~b/c+d --arg n=1")
	s.run("publish orders eu.paid one --header try=3 --header tags=a,b --message-id 7")
	s.piping("\xff\x00").run("publish", "", "billing")
	s.has(s.fails("publish orders eu.payed lost"), "no queue took the message", `"eu.payed"`)

	s.has(s.run("status"), "Broker settmq", "Queues 2", "Messages 2 ready", "Alarms none")
	s.has(s.run("list queues"), "/ billing quorum 2 0 0", "cap")
	s.has(s.run("list queues --columns name,arguments.x-queue-type"), "billing quorum dead classic")
	s.has(s.run("list unroutable"), "/ orders eu.payed 4 true guest")
	s.has(s.run("explain orders eu.paid"), "*.paid -> queue billing", "Routed to billing")
	s.has(s.run("explain orders x"), "no binding matches", "Not routed")
	s.has(s.run("peek billing"), "message_id 7", "header try 3", "header tags a,b", "body one", "body in base64 /wA=")
	var page struct {
		Next  string
		Items []struct{ Seq int }
	}
	s.decode(&page, "peek billing --count 1")
	s.has(s.run("peek billing --after", page.Next), "/wA=")

	ch := channel(t, broker.URL(), "/")
	for range 2 {
		d, _, err := ch.Get("billing", false)
		must(t, err)
		if d.Redelivered {
			t.Error("peeking marked a message as redelivered")
		}
		must(t, d.Reject(false))
	}
	eventually(t, "two dead letters", func() bool { s.decode(&page, "peek dead"); return len(page.Items) == 2 })
	s.has(s.run("replay dead --seq", fmt.Sprint(page.Items[1].Seq)), "Replayed 1", "1 to billing")
	s.has(s.run("replay dead --all --reason expired"), "Replayed 0")
	s.has(s.run("replay dead --all --died-in billing"), "Replayed 1")

	for _, kind := range strings.Fields("exchanges bindings connections channels consumers vhosts users permissions policies operator-policies nodes") {
		s.run("list --vhost /", kind)
	}
	s.has(s.fails("unbind orders billing a~b/c+d"), "no binding")
	s.run("unbind orders billing a~b/c+d --arg n=1")
	s.run("unbind orders billing *.paid")
	s.run("delete exchange orders --if-unused")
	s.run("publish", "", "dead", "body")
	s.has(s.fails("delete queue dead --if-empty"), "not empty")
	s.run("purge dead")
	s.run("delete queue dead --if-empty")
	s.run("delete policy cap")
}

func TestUsersAndDefinitions(t *testing.T) {
	s, _ := start(t)
	s.run("declare vhost shop")
	s.run("declare queue jobs --vhost shop")
	s.piping("first\r\n").run("users add ada")
	s.has(s.fails("users add ada again"), "exists already")
	s.run("users tags ada management")
	s.run("users grant ada --vhost shop --write ^$")
	s.has(s.run("list queues --user ada --password first"), "shop jobs")
	s.run("users password ada second")
	s.has(s.run("users list"), `ada ["management"]`)
	s.has(s.fails("status --user ada --password first"), `refused the login of user "ada"`)
	s.has(s.fails("users list --user ada --password second"), "may not do that")

	file := filepath.Join(t.TempDir(), "definitions.json")
	s.run("definitions export", file)
	other, _ := start(t)
	other.run("definitions import", file)
	other.has(other.run("list queues --user ada --password second"), "shop jobs")
	other.has(other.piping(`{"queues":[{"vhost":"/","name":"q","arguments":{"x-message-ttl":-1}}]}`).fails("definitions import -"), "queues[0]")
	other.has(other.piping("\ufeff"+`{"parameters":[{"component":"shovel","vhost":"/","name":"s","value":{}}]}`).run("definitions import -"), "Left out parameters[0]")

	s.run("users revoke ada --vhost shop")
	s.run("users delete ada")
	s.run("delete vhost shop")
	s.has(s.fails("list queues --vhost shop"), `not found: vhost "shop"`)
}

func TestMistakesAreNamed(t *testing.T) {
	s, _ := start(t)
	for words, want := range map[string]string{
		"peek":                              "QUEUE is missing",
		"peek a b":                          `unexpected argument "b"`,
		"peek a --cuont 1":                  `unknown flag "--cuont"`,
		"peek a --count":                    "--count needs a value",
		"peek a --count -1":                 `invalid value "-1" for --count`,
		"peek -- -a":                        `not found: queue "-a" in vhost "/"`,
		"declare queue a --arg x":           "NAME=VALUE",
		"declare thing":                     "one of: queue, exchange",
		"list things":                       "the kinds are bindings",
		"replay a":                          "one of --all, --count and --seq",
		"status --url amqp://u:secret@x/":   "such as http://",
		"migrate --from http://x --vhost /": "needs --messages",
	} {
		out := s.fails(words)
		if s.has(out, want); strings.Contains(out, "secret") {
			t.Errorf("the password is shown: %s", out)
		}
	}
	s.has(s.fails("delete queue", ""), "NAME is empty")
	s.has(s.run("peek a --help"), "settmq peek [command options] QUEUE")
}

func TestNothingReachesTheTerminalRaw(t *testing.T) {
	s, _ := start(t)
	const name = "a\x1b[2J\t\u009b\u202e\x7f/..?%"
	s.run("declare queue", name)
	s.run("declare queue ..")
	s.run("publish", "", name, "line\r\n"+name, "--header", name+"="+name)
	for _, out := range []string{
		s.run("list queues"), s.run("list queues --json"), s.run("peek", name), s.run("peek --json", name), s.run("explain", "", name),
		s.run("definitions export"), s.fails("declare queue --transient", name),
	} {
		if strings.ContainsFunc(out, func(r rune) bool { return r != '\n' && !unicode.IsGraphic(r) }) || !strings.Contains(out, "[2J") {
			t.Errorf("got %q", out)
		}
	}
	s.run("delete queue ..")
	var queues []struct{ Name string }
	if s.decode(&queues, "list queues"); len(queues) != 1 || queues[0].Name != name {
		t.Errorf("JSON changed the name: %q", queues)
	}
}

func TestRequestsForDelaysAndGroups(t *testing.T) {
	for _, c := range []struct{ words, request, answer, output string }{
		{"delayed list x --message-id m", "GET /api/exchanges/%2F/x/delayed?count=10&message_id=m&truncate=2000 ", `{"items":[{"seq":4,"due_at":1700000000000}]}`, "due_at 2023-11-1"},
		{"delayed cancel x m", `POST /api/exchanges/%2F/x/delayed/cancel {"message_id":"m"}`, `{"count":2}`, "Cancelled 2."},
		{"delayed release x m", `POST /api/exchanges/%2F/x/delayed/release {"message_id":"m"}`, `{"count":1}`, "Released 1."},
		{"groups list s", "GET /api/queues/%2F/s/groups ", `[{"name":"g","offset":5,"lag":6,"consumers":1,"unacked":0}]`, "g 5 6 1 0"},
		{"groups rewind s g 12", `POST /api/queues/%2F/s/groups/g/rewind {"offset":12}`, "", ""},
		{"groups rewind s g first", `POST /api/queues/%2F/s/groups/g/rewind {"offset":"first"}`, "", ""},
		{"groups delete s g", "DELETE /api/queues/%2F/s/groups/g ", "", ""},
	} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body)
			if got := fmt.Sprintf("%s %s %s", r.Method, r.RequestURI, body); got != c.request {
				t.Errorf("%s sent %s", c.words, got)
			}
			_, _ = io.WriteString(w, c.answer)
		}))
		s := shell{T: t, url: server.URL}
		s.has(s.run(c.words), c.output)
		server.Close()
	}
}
