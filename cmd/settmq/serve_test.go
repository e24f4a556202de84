//go:build unix

package main

import (
	"encoding/json"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
)

func (c *child) connect(url string) (*amqp.Connection, *amqp.Channel) {
	c.t.Helper()
	conn, err := amqp.Dial(url)
	c.must(err)
	ch, err := conn.Channel()
	c.must(err)
	return conn, ch
}

func TestServeStopsInGoodOrderOnASignal(t *testing.T) {
	for _, signal := range []os.Signal{syscall.SIGINT, syscall.SIGTERM} {
		t.Run(signal.String(), func(t *testing.T) {
			t.Parallel()
			first := spawn(t, "serve")
			conn, ch := first.connect(first.url("amqp"))
			closed := conn.NotifyClose(make(chan *amqp.Error, 1))
			first.must(first.cmd.Process.Signal(syscall.SIGHUP)) // must not stop it
			_, err := ch.QueueDeclare("q", true, false, false, false, nil)
			first.must(err)
			for range 2 {
				first.must(ch.Publish("", "q", false, false, amqp.Publishing{DeliveryMode: amqp.Persistent}))
			}
			_, _, err = ch.Get("q", false)
			first.must(err)
			first.stop(signal)
			if told := <-closed; told == nil || told.Code != amqp.ConnectionForced {
				t.Errorf("the client was told %v", told)
			}

			second := spawn(t, "serve", "--data-dir", filepath.Join(first.cmd.Dir, "settmq-data"))
			_, ch = second.connect(second.url("amqp"))
			for _, redelivered := range []bool{true, false} {
				if d, ok, err := ch.Get("q", true); !ok || d.Redelivered != redelivered {
					t.Errorf("found %t, redelivered %t, error %v", ok, d.Redelivered, err)
				}
			}
		})
	}
}

func TestServeKeepsEveryConfirmedMessageThroughAKill(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	first := spawn(t, "serve", "--data-dir", dir)
	_, ch := first.connect(first.url("amqp"))
	_, err := ch.QueueDeclare("q", true, false, false, false, nil)
	first.must(err)
	first.must(ch.Confirm(false))
	inFlight := make(chan *amqp.DeferredConfirmation, 200)
	go func() {
		defer close(inFlight)
		for i := 0; ; i++ {
			m := amqp.Publishing{DeliveryMode: amqp.Persistent, MessageId: fmt.Sprint(i), Body: make([]byte, 300)}
			confirm, err := ch.PublishWithDeferredConfirm("", "q", false, false, m)
			if err != nil {
				return
			}
			inFlight <- confirm
		}
	}()
	confirmed := 0
	for confirm := range inFlight {
		if !confirm.Wait() {
			continue
		}
		confirmed++
		if confirmed == 3000 {
			first.must(first.cmd.Process.Kill())
		}
	}
	<-first.exited

	second := spawn(t, "serve", "--data-dir", dir)
	_, ch = second.connect(second.url("amqp"))
	q, err := ch.QueueDeclarePassive("q", true, false, false, false, nil)
	second.must(err)
	if confirmed < 3000 || q.Messages < confirmed {
		t.Fatalf("%d messages were confirmed, and %d are there", confirmed, q.Messages)
	}
	deliveries, err := ch.Consume("q", "", true, false, false, false, nil)
	second.must(err)
	for i := range q.Messages {
		if d := <-deliveries; d.MessageId != fmt.Sprint(i) || !d.Redelivered {
			t.Fatalf("message %d is %q, redelivered %t", i, d.MessageId, d.Redelivered)
		}
	}
}

func TestServeTakesFlagsThenVariablesThenTheFile(t *testing.T) {
	// Saved as Notepad does.
	file := tempFileWith(t, "\ufeff# settings\r\n\r\nin-memory = true\r\ndefault-user = 'file'\r\ndefault-pass = 'guest'\r\ndefault-vhost = \"vhost\"\r\n")
	const rabbit, ours = "RABBITMQ_DEFAULT_USER=rabbit", "SETTMQ_DEFAULT_USER=variable"
	for user, line := range map[string][]string{
		"file":     {"SETTMQ_CONFIG=" + file, "serve"},
		"rabbit":   {rabbit, "serve", "--config", file},
		"variable": {rabbit, ours, "serve", "--config", file},
		"flag":     {rabbit, ours, "serve", "--default-user", "flag", "--config", file},
	} {
		t.Run(user, func(t *testing.T) {
			t.Parallel()
			c := spawn(t, line...)
			conn, _ := c.connect(c.url("amqp"))
			if uri, _ := amqp.ParseURI(c.url("amqp")); uri.Username != user || conn.Config.Vhost != "vhost" {
				t.Errorf("the URL is %s", c.url("amqp"))
			}
			if files, _ := os.ReadDir(c.cmd.Dir); len(files) > 0 {
				t.Errorf("a broker in memory made %v", files)
			}
		})
	}
}

func TestServeTakesRabbitMQsVariablesAndPrintsNoPassword(t *testing.T) {
	t.Parallel()
	variables := []string{"RABBITMQ_DEFAULT_USER=app", "RABBITMQ_DEFAULT_PASS=s3cret", "RABBITMQ_DEFAULT_VHOST=shop"}
	c := spawn(t, append(variables, "serve", "--in-memory", "--log-level=debug")...)
	c.connect(strings.Replace(c.url("amqp"), "app@", "app:s3cret@", 1))
	if _, err := amqp.Dial(strings.Replace(c.url("amqp"), "app@", "guest:guest@", 1)); err == nil || !strings.HasSuffix(c.url("amqp"), "/shop") {
		t.Errorf("the URL is %s, and guest's login gave %v", c.url("amqp"), err)
	}
	c.stop(syscall.SIGTERM)
	help := spawn(t, append(variables, "serve", "--help")...).succeeds()
	if printed := c.stdout.String() + c.stderr.String() + help; strings.Contains(printed, "s3cret") {
		t.Errorf("the password is printed:\n%s", printed)
	}
}

func TestServePrintsNoLoginThatDoesNotWork(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	first := spawn(t, "serve", "--data-dir", dir, "--default-user=app", "--default-pass=s3cret")
	first.url("amqp")
	first.stop(syscall.SIGTERM)
	c := spawn(t, "serve", "--data-dir", dir)
	if url := c.url("amqp"); strings.Contains(url, "@") {
		t.Fatalf("the URL is %s, though only app can log in", url)
	}
	c.connect(strings.Replace(c.url("amqp"), "//", "//app:s3cret@", 1))
}

func TestServeAppliesItsLimits(t *testing.T) {
	t.Parallel()
	file := tempFileWith(t, "max-message-size = 1000\nconsumer-timeout = '5ms'")
	c := spawn(t, "serve", "--in-memory", "--config", file)
	for size, want := range map[int]string{1001: "configured max size 1000", 1000: "Timeout value used: 5 ms"} {
		_, ch := c.connect(c.url("amqp"))
		closed := ch.NotifyClose(make(chan *amqp.Error, 1))
		q, err := ch.QueueDeclare("", false, false, true, false, nil)
		c.must(err)
		_, err = ch.Consume(q.Name, "", false, false, false, false, nil)
		c.must(err)
		c.must(ch.Publish("", q.Name, false, false, amqp.Publishing{Body: make([]byte, size)}))
		if told := <-closed; told == nil || !strings.Contains(told.Reason, want) {
			t.Errorf("got %v, want %q", told, want)
		}
	}
}

func TestServeNamesTheMistakeInASetting(t *testing.T) {
	t.Parallel()
	spawn(t, "serve", "--amqp-port=1").failsWith("amqp-port", "settmq serve --help")
	spawn(t, "serve", "data").failsWith(`not "data"`)
	spawn(t, "serve", "--log-level=loud").failsWith("log level", `"loud"`)
	spawn(t, "serve", "--log-format=xml").failsWith("log format", `"xml"`)
	spawn(t, "serve", "--memory-limit=1,5GB").failsWith("memory-limit", `"1,5GB"`, "no comma")
	spawn(t, "serve", "--amqp-addr=5672").failsWith("cannot listen for AMQP on 5672")
	spawn(t, "serve", "--config=missing.toml").failsWith("missing.toml")
	spawn(t, "SETTMQ_IN_MEMORY=perhaps", "serve").failsWith("SETTMQ_IN_MEMORY", `"perhaps"`)
	spawn(t, "SETTMQ_MEMORY_LIMIT=lots", "serve").failsWith("SETTMQ_MEMORY_LIMIT", `"lots"`)
	spawn(t, "serve", "--default-user=admin", "--default-pass=").failsWith("default-pass is empty")
	spawn(t, "serve", "--config", tempFileWith(t, "data-dir = ''")).failsWith("data-dir is empty")
	spawn(t, "serve", "--memory-limit=31MiB").failsWith("31 MiB", "at least 32 MiB")
	for content, want := range map[string]string{
		"colour = 'red'":                     `unknown key "colour"`,
		"data_dir = 'd'":                     `it is spelt "data-dir"`,
		"config = 'other.toml'":              `unknown key "config"`,
		"[serve]\nin-memory = true":          `unknown key "serve"`,
		"data-dir = ['a']":                   `key "data-dir" takes a string`,
		"in-memory = 'perhaps'":              `"perhaps" for key "in-memory"`,
		"consumer-timeout = 30":              `"30" for key "consumer-timeout"`,
		"\ndata-dir = d":                     "line 2",
		"in-memory = true\nin-memory = true": "line 2",
	} {
		file := tempFileWith(t, content)
		spawn(t, "serve", "--config", file).failsWith(file, want)
	}
}

func TestServeSaysInOneLineWhyItCannotStart(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	running := spawn(t, "serve", "--data-dir", dir)
	uri, err := amqp.ParseURI(running.url("amqp"))
	running.must(err)
	address := net.JoinHostPort(uri.Host, fmt.Sprint(uri.Port))

	late := spawn(t, "serve", "--amqp-addr", address)
	late.failsWith(address, "address already in use")
	if files, _ := os.ReadDir(late.cmd.Dir); len(files) > 0 {
		t.Errorf("a broker that did not start made %v", files)
	}
	spawn(t, "serve", "--data-dir", dir).failsWith(dir, "locked by another settmq")
	file := tempFileWith(t, "")
	spawn(t, "serve", "--data-dir", filepath.Join(file, "data")).failsWith(file, "not a directory")
	if os.Geteuid() != 0 { // root may write anywhere
		readOnly := t.TempDir()
		running.must(os.Chmod(readOnly, 0o500))
		spawn(t, "serve", "--data-dir", readOnly).failsWith(readOnly, "permission denied")
	}
	running.connect(running.url("amqp"))
}

func TestServeLogFormats(t *testing.T) {
	t.Parallel()
	logOf := func(flags ...string) string {
		c := spawn(t, append([]string{"serve", "--in-memory"}, flags...)...)
		c.connect(c.url("amqp"))
		// A client's text must not be able to start a line of its own.
		_, _ = amqp.Dial(strings.Replace(c.url("amqp"), "guest:", "x%0Aforged:", 1))
		c.stop(syscall.SIGTERM)
		if strings.Contains(c.stderr.String(), "\nforged") {
			t.Errorf("a user name broke a line:\n%s", &c.stderr)
		}
		return c.stderr.String()
	}
	var messages []string
	for line := range strings.Lines(logOf()) {
		var entry struct{ Level, Time, Message string }
		if err := json.Unmarshal([]byte(line), &entry); err != nil || entry.Level == "" || entry.Time == "" {
			t.Errorf("not a JSON log line: %s", line)
		}
		messages = append(messages, entry.Message)
	}
	if !strings.Contains(strings.Join(messages, ","), "connection opened") {
		t.Errorf("logged %q", messages)
	}
	if text := logOf("--log-format=text"); !strings.Contains(text, " INF connection opened ") || strings.Contains(text, "\x1b") {
		t.Errorf("as text:\n%s", text)
	}
	if quiet := logOf("--log-level=error"); quiet != "" {
		t.Errorf("at level error:\n%s", quiet)
	}
}
