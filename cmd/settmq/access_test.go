//go:build unix

package main

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
)

// logsIn reports whether a broker takes the login over AMQP.
func (c *child) logsIn(user, password string) bool {
	c.t.Helper()
	uri, err := amqp.ParseURI(c.url("amqp"))
	c.must(err)
	uri.Username, uri.Password = user, password
	conn, err := amqp.Dial(uri.String())
	if err == nil {
		_ = conn.Close()
	}
	return err == nil
}

func TestAFirstUserOtherThanGuestNeedsAPassword(t *testing.T) {
	t.Parallel()
	for _, line := range [][]string{
		{"serve", "--default-user=admin"},
		{"serve", "--default-user=Guest"},
		{"serve", "--config", tempFileWith(t, "default-user = 'admin'")},
		{"RABBITMQ_DEFAULT_USER=admin", "RABBITMQ_DEFAULT_PASS=", "RABBITMQ_DEFAULT_PASS_FILE=", "serve"},
		{"RABBITMQ_DEFAULT_USER_FILE=" + tempFileWith(t, "admin\n"), "serve"},
	} {
		c := spawn(t, line...)
		c.failsWith("has no password", "default-pass-file")
		if files, _ := os.ReadDir(c.cmd.Dir); len(files) > 0 {
			t.Errorf("a broker that did not start made %v", files)
		}
	}
	c := spawn(t, "serve", "--in-memory", "--default-user=admin", "--default-pass=guest")
	c.await(&c.stderr, "an administrator has the password guest")
}

func TestPasswordFilesAsPeopleSaveThem(t *testing.T) {
	t.Parallel()
	for _, content := range []string{"s3 cret", "s3 cret\n", "\ufeffs3 cret\r\n", "\ns3 cret\n \n", "\xff\xfes\x003\x00 \x00c\x00r\x00e\x00t\x00\r\x00\n\x00"} {
		c := spawn(t, "RABBITMQ_DEFAULT_USER_FILE="+tempFileWith(t, "app\n"), "RABBITMQ_DEFAULT_PASS_FILE="+tempFileWith(t, content), "serve", "--in-memory")
		if !c.logsIn("app", "s3 cret") || c.logsIn("app", "guest") {
			t.Errorf("%q does not give the password", content)
		}
		c.stop(syscall.SIGTERM)
	}
	for content, want := range map[string]string{
		"": "empty", "\r\n": "empty", "a\nb\n": "2 lines", "s3cret \r\n": "white space", "gr\xfcn": "UTF-8", "a\x00b\x00": "UTF-8", "a\x1a": "control character",
		strings.Repeat("a", 2<<20): "larger than",
	} {
		file := tempFileWith(t, content)
		spawn(t, "serve", "--default-pass-file", file).failsWith(file, want)
	}
	spawn(t, "RABBITMQ_DEFAULT_PASS_FILE=missing", "serve").failsWith("missing", "no such file")
	spawn(t, "RABBITMQ_DEFAULT_PASS=a", "serve", "--default-pass-file", tempFileWith(t, "b")).failsWith("both default-pass and default-pass-file")
}

func TestAnEmptyVariableIsUnset(t *testing.T) {
	t.Parallel()
	// Each of the others would hide the next variable, or the file, or be refused.
	line := []string{"RABBITMQ_DEFAULT_USER=app", "SETTMQ_CONFIG=" + tempFileWith(t, "default-pass = 'secret'\nin-memory = true")}
	for _, f := range serveCommand().Flags {
		if name := f.Names()[0]; !strings.HasSuffix(name, "p-addr") && name != configFlag {
			line = append(line, env(name)[0]+"=")
		}
	}
	c := spawn(t, append(line, "RABBITMQ_DEFAULT_PASS=", "RABBITMQ_DEFAULT_VHOST=", "serve")...)
	if !c.logsIn("app", "secret") {
		t.Error("app cannot log in")
	}
	if files, _ := os.ReadDir(c.cmd.Dir); len(files) > 0 {
		t.Errorf("a broker in memory made %v", files)
	}
	spawn(t, "SETTMQ_VHOST=", "declare", "queue", "q", "--url", c.url("http"), "--user=app", "--password=secret").succeeds()
}

func TestPlainListenersCanBeOff(t *testing.T) {
	t.Parallel()
	ca := newIdentity(t, commonName("ca"), nil)
	for _, off := range []string{"off", ""} {
		c := serveTLS(t, newIdentity(t, commonName("server"), ca), "--amqp-addr="+off, "--http-addr="+off, "--https-addr=127.0.0.1:0")
		status := spawn(t, "status", "--json", "--url", c.url("https"), "--ca-file", ca.certFile).succeeds()
		if !strings.Contains(status, `"amqp/ssl"`) || strings.Contains(status, `"amqp"`) || strings.Contains(status, `"http"`) {
			t.Errorf("the listeners are those of:\n%s", status)
		}
		_, err := amqp.DialTLS(c.url("amqps"), ca.trustedBy(nil))
		c.must(err)
		c.stop(syscall.SIGTERM)
	}
	spawn(t, "serve", "--amqp-addr=off").failsWith("no client could connect", "amqps-addr")
}

func TestResetGivesAWayBackIn(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	first := spawn(t, "serve", "--data-dir", dir, "--default-user=admin", "--default-pass=forgotten")
	as := func(c *child, user, password string, words ...string) *child {
		return spawn(t, append(words, "--url", c.url("http"), "--user", user, "--password", password)...)
	}
	as(first, "admin", "forgotten", "declare", "queue", "q").succeeds()
	as(first, "admin", "forgotten", "publish", "", "q", "kept").succeeds()
	as(first, "admin", "forgotten", "users", "add", "app", "old").succeeds()
	spawn(t, "users", "reset", "admin", "new", "--data-dir", dir).failsWith("locked by another settmq")
	first.stop(syscall.SIGTERM)

	spawn(t, "users", "reset", "admin", "--data-dir", dir).failsWith("password is empty")
	spawn(t, "users", "reset", "admin", "new", "--data-dir", filepath.Join(dir, "typo")).failsWith("not a data directory")
	users := []string{"admin", "app", "rescue"}
	for _, user := range users {
		spawn(t, "users", "reset", user, "new", "--data-dir", dir).succeeds()
	}
	spawn(t, "check", "--data-dir", dir).succeeds()

	c := spawn(t, "serve", "--data-dir", dir)
	for _, user := range users {
		as(c, user, "new", "users", "list").succeeds()
	}
	if c.logsIn("admin", "forgotten") {
		t.Error("the old password still works")
	}
	_, ch := c.connect(strings.Replace(c.url("amqp"), "//", "//admin:new@", 1))
	if d, _, err := ch.Get("q", true); err != nil || string(d.Body) != "kept" || d.Redelivered {
		t.Errorf("got %+v, %v", d, err)
	}
}

func TestTheLastAdministratorStays(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	c := spawn(t, "serve", "--data-dir", dir)
	run := func(words ...string) *child { return spawn(t, append(words, "--url", c.url("http"))...) }
	file := func(users string) string { return tempFileWith(t, `{"users":[`+users+`]}`) }
	const untagged, last = `{"name":"guest","password":"guest","tags":["management"]}`, "'guest' is the last administrator"

	run("users", "delete", "guest").failsWith(last)
	run("users", "tags", "guest", "monitoring").failsWith(last)
	run("definitions", "import", file(untagged)).failsWith(last)
	run("definitions", "import", file(`{"name":"guest","password_hash":"","tags":["administrator"]}`)).failsWith(last)
	run("definitions", "import", file(untagged+`,{"name":"nopassword","password_hash":"","tags":["administrator"]}`)).failsWith(last)
	run("users", "password", "guest", "guest").succeeds()
	// One import may hand the tag on.
	run("definitions", "import", file(untagged+`,{"name":"next","password":"next","tags":["administrator"]}`)).succeeds()
	run("users", "delete", "guest", "--user=next", "--password=next").succeeds()
	c.stop(syscall.SIGTERM)

	spawn(t, "serve", "--data-dir", dir, "--definitions", file(`{"name":"next","password":"next","tags":[]}`)).failsWith("'next' is the last administrator")
}
