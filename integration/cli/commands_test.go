package cli

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"unicode"

	amqp "github.com/rabbitmq/amqp091-go"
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

func TestGrantSaysWhatItReplaces(t *testing.T) {
	s, _ := start(t)
	s.run("users add ada secret")
	for _, step := range [][2]string{
		{"--write ^own --read ^$", ""},
		{"--write ^own --read ^$", ""},
		{"--read ^own", `This has replaced the permissions of "ada" in the vhost "/": write was "^own" and is now ".*"; read was "^$" and is now "^own".`},
	} {
		out, said, err := s.try("users grant ada " + step[0])
		if err != nil || out != "" || strings.TrimSpace(said) != step[1] {
			t.Errorf("%s: got %q, %q and %v; want %q", step[0], out, said, err, step[1])
		}
	}
}

func TestGrantNamesWhatIsMissing(t *testing.T) {
	s, _ := start(t)
	s.has(s.fails("users grant ada"), `not found: user "ada"`)
	s.has(s.fails("users grant guest --vhost shop"), `not found: vhost "shop"`)
	s.run("declare vhost shop")
	s.run("users revoke guest --vhost shop")
	s.run("users grant guest --vhost shop") // an administrator needs no right there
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
		s.has(out, want)
		if strings.Contains(out, "secret") {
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
	s.decode(&queues, "list queues")
	if len(queues) != 1 || queues[0].Name != name {
		t.Errorf("JSON changed the name: %q", queues)
	}
}

func TestDelayed(t *testing.T) {
	s, _ := start(t)
	s.run("declare exchange later --type x-delayed-message --arg x-delayed-type=fanout")
	s.run("declare queue q")
	s.run("bind later q")
	for _, id := range []string{"a", "b"} {
		s.run("publish later key --header x-delay=3600000 --message-id", id, "body-"+id)
	}
	s.has(s.run("explain later key --header x-delay=1000"), "Delayed:")
	s.has(s.run("delayed list later"), "due_at", "body-a", "body-b")
	if out := s.run("delayed list later --message-id b"); strings.Contains(out, "body-a") {
		t.Errorf("not filtered:\n%s", out)
	}
	s.has(s.run("delayed cancel later a"), "Cancelled 1.")
	s.has(s.run("delayed release later b"), "Released 1.")
	s.has(s.run("delayed list later"), "No messages.")
	s.has(s.run("peek q"), "body-b")
}

func TestHeldKeys(t *testing.T) {
	s, broker := start(t)
	ch := channel(t, broker.URL(), "/")
	_, err := ch.QueueDeclare("orders", true, false, false, false, amqp.Table{"x-message-group-header": "order", "x-message-group-hold": true})
	must(t, err)
	for _, key := range []string{"first", "second", "third"} {
		s.run("publish --header order="+key, "", "orders", "paid")
		d, _, err := ch.Get("orders", false)
		must(t, err)
		must(t, d.Reject(false))
	}
	must(t, ch.Close())
	s.has(s.run("held list orders"), "2 first 20", "4 second", "rejected")
	s.has(s.fails("held release orders"), "exactly one")
	s.has(s.run("held release orders --key first"), "Released 1.")
	s.has(s.fails("held release orders --key first"), "no such key is held")
	s.has(s.run("held release orders --id 4"), "Released 1.")
	s.has(s.run("held release orders --all"), "Released 1.")
}

func TestGroups(t *testing.T) {
	s, broker := start(t)
	s.run("declare queue log --type stream")
	for range 3 {
		s.run("publish", "", "log", "entry")
	}
	ch := channel(t, broker.URL(), "/")
	must(t, ch.Qos(1, 0, false))
	_, err := ch.Consume("log", "", false, false, false, false, amqp.Table{"x-stream-group": "g"})
	must(t, err)
	must(t, ch.Close())
	s.run("groups rewind log g 1")
	s.has(s.run("groups list log"), "g 1 2 0 0")
	s.run("groups rewind log g first")
	s.has(s.run("groups list log"), "g 0 3 0 0")
	s.run("groups delete log g")
	s.has(s.fails("groups delete log g"), `"g"`)
}

func TestAPasswordOnStandardInput(t *testing.T) {
	s, _ := start(t)
	s.run("users add app old --tags administrator")
	for i, line := range []string{"%s", "%s\r\n", "\ufeff%s\n\n"} {
		password := fmt.Sprint("s3 crét", i)
		s.piping(fmt.Sprintf(line, password)).run("users password app")
		s.run("users list --user app --password", password)
	}
	for line, want := range map[string]string{"secret \r\n": "white space", "\n": "empty", "gr\xfcn\n": "UTF-8"} {
		s.has(s.piping(line).fails("users password app"), want)
	}
}
