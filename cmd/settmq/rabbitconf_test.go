//go:build unix

package main

import (
	"encoding/json"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/settmq/settmq/internal/tool/rabbitconf"
)

// rabbitDir writes files, by name and text, into a new directory.
func rabbitDir(t *testing.T, files ...string) string {
	t.Helper()
	dir := t.TempDir()
	for i := 0; i < len(files); i += 2 {
		path := filepath.Join(dir, files[i])
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(strings.ReplaceAll(files[i+1], "DIR", dir)), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

const onLoopback = "listeners.tcp.1 = 127.0.0.1:0\nmanagement.tcp.ip = 127.0.0.1\nmanagement.tcp.port = 0\n"

// serveRabbit leaves the addresses to the files.
func serveRabbit(t *testing.T, line ...string) *child {
	t.Helper()
	c := spawn(t, append([]string{"SETTMQ_AMQP_ADDR=", "SETTMQ_HTTP_ADDR="}, line...)...)
	c.await(&c.stdout, "Server startup complete")
	return c
}

func (c *child) address(scheme, login string) string {
	u, err := url.Parse(c.url(scheme))
	c.must(err)
	return scheme + "://" + login + "@" + u.Host + u.Path
}

// ask returns the answer of the API as compact JSON.
func (c *child) ask(login, path string) string {
	c.t.Helper()
	response, err := http.Get(c.address("http", login) + "/api/" + path)
	c.must(err)
	defer func() { _ = response.Body.Close() }()
	var answer any
	c.must(json.NewDecoder(response.Body).Decode(&answer))
	text, err := json.Marshal(answer)
	c.must(err)
	return string(text)
}

func TestRabbitConfShapesTheBroker(t *testing.T) {
	t.Parallel()
	dir := rabbitDir(t, "enabled_plugins", "[rabbitmq_management].", "password", "s3#cret\n",
		"conf.d/20-late.conf", "heartbeat = 7\nchannel_max = 9\n",
		"rabbitmq.conf", onLoopback+`
			heartbeat = 5
			frame_max = 8192
			connection_max = 1
			cluster_name = $(REGION)-1
			default_vhost = shop
			default_queue_type = quorum
			default_user = app
			default_pass = $(<password)
			default_user_tags.administrator = true
			default_user_tags.monitoring = true
			default_permissions.configure = ^app
			management.path_prefix = /broker
			hipe_compile = true`)
	c := serveRabbit(t, "REGION=eu", "SETTMQ_CHANNEL_MAX=11", "serve", "--in-memory", "--rabbitmq-dir", dir)
	const login = "app:s3%23cret"
	conn, err := amqp.DialConfig(c.address("amqp", login), amqp.Config{Heartbeat: time.Minute})
	c.must(err)
	if got := conn.Config; got.Heartbeat != 7*time.Second || got.ChannelMax != 11 || got.FrameSize != 8192 || conn.Properties["cluster_name"] != "eu-1" {
		t.Errorf("the connection has %+v and %v", got, conn.Properties)
	}
	if _, err := amqp.Dial(c.address("amqp", login)); err == nil {
		t.Error("a second connection was let in")
	}
	for path, want := range map[string]string{
		"users?columns=name,tags":                `[{"name":"app","tags":["administrator","monitoring"]}]`,
		"permissions":                            `[{"configure":"^app","read":".*","user":"app","vhost":"shop","write":".*"}]`,
		"vhosts?columns=name,default_queue_type": `[{"default_queue_type":"quorum","name":"shop"}]`,
	} {
		if got := c.ask(login, path); got != want {
			t.Errorf("%s is %s, want %s", path, got, want)
		}
	}
	c.await(&c.stderr, `"key":"hipe_compile","in":"[^"]*rabbitmq.conf:17"`)
	if !strings.HasSuffix(c.url("http"), "/broker") {
		t.Errorf("the API is at %s", c.url("http"))
	}
}

func TestRabbitConfDefinitionsReplaceTheDefaults(t *testing.T) {
	t.Parallel()
	dir := rabbitDir(t, "rabbitmq.conf", onLoopback+"load_definitions = DIR/d.json",
		"d.json", `{"vhosts":[{"name":"v"}],"users":[{"name":"u","password":"p","tags":"administrator"}]}`)
	c := serveRabbit(t, "RABBITMQ_CONFIG_FILE="+filepath.Join(dir, "rabbitmq"), "serve", "--in-memory")
	if got := c.ask("u:p", "vhosts?columns=name") + c.ask("u:p", "users?columns=name"); got != `[{"name":"v"}][{"name":"u"}]` {
		t.Errorf("the vhosts and users are %s", got)
	}
}

func TestUnchangedDefinitionsBringNoDeletedUserBack(t *testing.T) {
	t.Parallel()
	const users = `{"users":[{"name":"gone","password":"p","tags":""},{"name":"u","password":"p","tags":"administrator"}]}`
	dir := rabbitDir(t, "d.json", users, "rabbitmq.conf", onLoopback+"definitions.local.path = DIR/d.json\ndefinitions.skip_if_unchanged = true")
	for _, start := range []struct{ file, want string }{
		{users, `[{"name":"gone"},{"name":"u"}]`}, {users, `[{"name":"u"}]`}, {users + "\n", `[{"name":"gone"},{"name":"u"}]`},
	} {
		if err := os.WriteFile(filepath.Join(dir, "d.json"), []byte(start.file), 0o600); err != nil {
			t.Fatal(err)
		}
		c := serveRabbit(t, "serve", "--rabbitmq-dir", dir, "--data-dir", filepath.Join(dir, "data"), "--control-dir", ".")
		if got := c.ask("u:p", "users?columns=name"); got != start.want {
			t.Errorf("the users are %s, want %s", got, start.want)
		}
		for _, command := range [][]string{{"delete_user", "gone"}, {"stop"}} {
			ctl := exec.Command(c.cmd.Path, append([]string{"ctl"}, command...)...)
			ctl.Dir, ctl.Env = c.cmd.Dir, append(c.cmd.Environ(), "SETTMQ_CONTROL_DIR=.")
			c.must(ctl.Run())
		}
		c.succeeds()
	}
}

func TestRabbitConfDecidesWhatACertificateMayDo(t *testing.T) {
	t.Parallel()
	ca := newIdentity(t, commonName("ca"), nil)
	server, guest := newIdentity(t, commonName("server"), ca), newIdentity(t, commonName("guest"), ca)
	const external, optional = "auth_mechanisms.1 = EXTERNAL\n", "ssl_options.fail_if_no_peer_cert = false\n"
	for more, want := range map[string]string{
		"":       "password-with-certificate",
		optional: "password password-with-certificate",
		external: "",
		external + "ssl_cert_login_from = common_name\nssl_options.depth = 0": "certificate",
	} {
		dir := rabbitDir(t, "rabbitmq.conf", onLoopback+"listeners.ssl.1 = 127.0.0.1:0\nssl_options.verify = verify_peer\n"+
			"ssl_options.cacertfile = "+ca.certFile+"\nssl_options.certfile = "+server.certFile+"\nssl_options.keyfile = "+server.keyFile+"\n"+more)
		c := serveRabbit(t, "serve", "--in-memory", "--config", filepath.Join(dir, "rabbitmq.conf"))
		var got []string
		if _, err := amqp.DialTLS(c.url("amqps"), ca.trustedBy(nil)); err == nil {
			got = append(got, "password")
		}
		if _, err := amqp.DialTLS(c.url("amqps"), ca.trustedBy(guest)); err == nil {
			got = append(got, "password-with-certificate")
		}
		if _, err := amqp.DialTLS_ExternalAuth(c.url("amqps"), ca.trustedBy(guest)); err == nil {
			got = append(got, "certificate")
		}
		if strings.Join(got, " ") != want {
			t.Errorf("with %q these log in: %q, want %q", more, got, want)
		}
	}
}

func TestWhatCannotBeHonouredStopsTheStart(t *testing.T) {
	t.Parallel()
	dir := rabbitDir(t, "rabbitmq.conf", "auth_backends.1 = ldap", "mnesia/rabbit@host/msg_stores/x", "")
	spawn(t, "serve", "--in-memory", "--rabbitmq-dir", dir).failsWith("auth_backends.1", "rabbitmq.conf:1", "internal backend")
	for _, data := range []string{dir, filepath.Join(dir, "mnesia"), filepath.Join(dir, "mnesia", "settmq")} {
		spawn(t, "serve", "--data-dir", data).failsWith("rabbit@host", "settmq migrate")
	}
	if left, _ := os.ReadDir(filepath.Join(dir, "mnesia")); len(left) != 1 {
		t.Errorf("RabbitMQ's directory now holds %v", left)
	}
}

func TestTOMLMayEndInConf(t *testing.T) {
	t.Parallel()
	dir := rabbitDir(t, "broker.conf", "in-memory = true\nheartbeat = '3s'")
	c := spawn(t, "serve", "--config", filepath.Join(dir, "broker.conf"))
	conn, err := amqp.DialConfig(c.url("amqp"), amqp.Config{Heartbeat: time.Minute})
	c.must(err)
	if conn.Config.Heartbeat != 3*time.Second {
		t.Errorf("the heartbeat is %v", conn.Config.Heartbeat)
	}
}

func TestConfigCheckStartsNothing(t *testing.T) {
	t.Parallel()
	dir := rabbitDir(t, "rabbitmq.conf", "default_user = app\ndefault_pass = secret\nhipe_compile = true\nmax_message_size = 1000",
		"enabled_plugins", rabbitconf.FormatPlugins(supportedPlugins()),
		"bad.conf", "load_definitions = DIR/d.json", "d.json", `{"queues":[{"vhost":"absent","name":"q"}]}`)
	c := spawn(t, "SETTMQ_HTTP_ADDR=", "config", "check", "--rabbitmq-dir", dir)
	out := c.succeeds()
	for _, want := range []string{"max-message-size = 1000, from max_message_size", "http-addr = :15672", "mqtt-addr = :1883", "note     hipe_compile", "sound"} {
		if !strings.Contains(out, want) || strings.Contains(out, "secret") {
			t.Errorf("want %q and no password in:\n%s", want, out)
		}
	}
	if left, _ := os.ReadDir(c.cmd.Dir); len(left) > 0 {
		t.Errorf("it has made %v", left)
	}
	bad := spawn(t, "config", "check", "--config", filepath.Join(dir, "bad.conf"))
	if bad.exitCode() != 1 || !strings.Contains(bad.stderr.String(), "absent") {
		t.Errorf("definitions that cannot be imported give: %s", &bad.stderr)
	}
}

func supportedPlugins() (names []string) {
	for _, p := range rabbitconf.Plugins {
		if p.Supported() {
			names = append(names, p.Name)
		}
	}
	return names
}

func TestTheBinaryActsAsRabbitMQsCommands(t *testing.T) {
	t.Parallel()
	c := spawn(t, "serve", "--http-addr=off")
	c.url("amqp")
	link := filepath.Join(t.TempDir(), "rabbitmq-diagnostics")
	c.must(os.Symlink(c.cmd.Path, link))
	ping := exec.Command(link, "-q", "ping")
	ping.Dir, ping.Env = c.cmd.Dir, c.cmd.Env
	if out, err := ping.CombinedOutput(); err != nil || string(out) != "Ping succeeded\n" {
		t.Errorf("ping: %s, %v", out, err)
	}
	dir, err := os.MkdirTemp("", "ctl") // a test's own may be too long for a socket
	c.must(err)
	defer func() { c.must(os.RemoveAll(dir)) }()
	variable := "SETTMQ_CONTROL_DIR=" + dir
	spawn(t, variable, "health").failsWith("no broker is running")
	other := spawn(t, variable, "serve", "--in-memory")
	other.url("amqp")
	spawn(t, variable, "health").succeeds()
	if code := spawn(t, variable, "ctl", "change_password", "nobody", "x").exitCode(); code != 67 {
		t.Errorf("the exit code for a missing user is %d", code)
	}
	spawn(t, variable, "ctl", "stop").succeeds()
	other.succeeds()
}
