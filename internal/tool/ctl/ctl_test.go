//go:build unix

package ctl_test

import (
	"bytes"
	"encoding/json"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/settmq/settmq/broker"
	"github.com/settmq/settmq/internal/control"
	"github.com/settmq/settmq/internal/tool/ctl"
	"github.com/settmq/settmq/internal/vhost"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eventually(t *testing.T, condition func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !condition(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("the condition was not met in time")
		}
	}
}

// machine is a directory with a control socket and a list of plugins, and perhaps a broker.
type machine struct {
	*testing.T
	dir, stdin string
	broker     *broker.Broker
}

func newMachine(t *testing.T) *machine {
	dir, err := os.MkdirTemp("", "ctl") // a test's own may be too long for a socket
	must(t, err)
	t.Cleanup(func() { must(t, os.RemoveAll(dir)) })
	return &machine{T: t, dir: dir}
}

func startMachine(t *testing.T) *machine {
	m := newMachine(t)
	m.start(broker.Config{InMemory: true, HTTPAddr: "127.0.0.1:0"})
	return m
}

func (m *machine) start(c broker.Config) {
	c.AMQPAddr, c.ControlDir, c.DataDir = "127.0.0.1:0", m.dir, m.dir
	b, err := broker.Start(c)
	must(m.T, err)
	m.Cleanup(func() { must(m.T, b.Close()) })
	m.broker = b
}

func (m *machine) nodeName() string { return vhost.HostName() }

func (m *machine) run(words []string) (stdout, stderr string, code int) {
	var out, errs bytes.Buffer
	code = ctl.Run(m.Context(), ctl.Environment{
		Tool: words[0], ControlDirs: []string{m.dir}, PluginsFile: filepath.Join(m.dir, "enabled_plugins"), Getenv: func(string) string { return "" },
		Stdin: strings.NewReader(m.stdin), Stdout: &out, Stderr: &errs, Printable: strings.NewReplacer("\n", `\n`, "\t", `\t`).Replace,
		Password: func() (string, error) { return m.stdin, nil },
	}, words[1:])
	return out.String(), errs.String(), code
}

// expect returns the output of a command that has to exit with a code, and print a text.
func (m *machine) expect(line string, wantCode int, text string) string {
	m.Helper()
	stdout, stderr, code := m.run(shellWords("rabbitmqctl " + line))
	if code != wantCode || !strings.Contains(stdout+stderr, text) {
		m.Errorf("%s: exit code %d, want %d and %q:\n%s%s", line, code, wantCode, text, stdout, stderr)
	}
	return stdout
}

func TestOnlyTheOwnerGetsInWithNoPassword(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	private := filepath.Dir(control.Path(m.dir))
	must(t, os.Mkdir(private, 0o777)) // as another user may have left it
	must(t, os.WriteFile(control.Path(m.dir), nil, 0o666))
	m.start(broker.Config{InMemory: true, HTTPAddr: "127.0.0.1:0"})
	if info, err := os.Stat(private); err != nil || info.Mode().Perm() != 0o700 {
		t.Fatalf("the socket's directory is %v, %v", info, err)
	}
	// A stored user with the operator's name gains nothing by it.
	m.expect("add_user rmq-cli secret", 0, "")
	m.expect("add_vhost new", 0, "")
	if granted := m.expect("-q list_user_permissions rmq-cli", 0, ""); granted != "\n" {
		t.Errorf("it was granted %q", granted)
	}
	for _, login := range []string{"", "rmq-cli:secret@"} {
		for _, request := range [][2]string{{"GET", "users"}, {"GET", control.NodePath}, {"POST", control.StopPath}} {
			r, err := http.NewRequest(request[0], strings.Replace(m.broker.HTTPURL(), "//", "//"+login, 1)+"/api/"+request[1], nil)
			must(t, err)
			response, err := http.DefaultClient.Do(r)
			must(t, err)
			must(t, response.Body.Close())
			if response.StatusCode != http.StatusUnauthorized && response.StatusCode != http.StatusNotFound {
				t.Errorf("%v over TCP as %q: %s", request, login, response.Status)
			}
		}
	}
	if _, err := broker.Start(broker.Config{InMemory: true, AMQPAddr: "127.0.0.1:0", ControlDir: m.dir}); err == nil || !strings.Contains(err.Error(), "another settmq") {
		t.Errorf("a second broker took the socket: %v", err)
	}
	m.expect("ping", 0, "Ping succeeded")
}

func TestScriptsMayDeleteGuestFirst(t *testing.T) {
	t.Parallel()
	m := startMachine(t)
	m.expect("delete_user guest", 0, "")
	m.stdin = "from stdin"
	m.expect("add_user app", 0, "")
	m.expect("authenticate_user app 'from stdin'", 0, "Success")
	m.expect("authenticate_user guest guest", 65, "invalid credentials")
}

func TestWaitingAndStopping(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	m.expect("ping", 69, "no broker is running")
	m.expect("stop", 69, "no broker is running")
	m.expect("stop --idempotent", 0, "")
	m.expect("await_startup -t 1", 70, "timed out")
	awaited := make(chan string)
	go func() { awaited <- m.expect("wait /no/such.pid -t 60", 0, "are running") }()
	m.start(broker.Config{}) // with no HTTP port
	<-awaited
	m.expect("-n rabbit@localhost check_port_connectivity", 0, "Successfully connected")
	m.expect("-n rabbit@elsewhere status", 69, "only the node")
	m.expect("join_cluster rabbit@other", 64, "settmq cluster add")
	m.expect("add_vhost kept", 0, "")
	m.expect("shutdown", 0, "")
	m.start(broker.Config{}) // the directory is free by now
	m.expect("list_vhosts", 0, "kept")
}

func TestPluginsAreWrittenForTheNextStart(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	m.expect("enable --offline rabbitmq_management rabbitmq_random_exchange", 0, "Offline change")
	m.expect("enable rabbitmq_auth_backend_ldap", 70, "not supported")
	m.start(broker.Config{InMemory: true, HTTPAddr: "127.0.0.1:0"})
	m.expect("list -E", 0, "[E*] rabbitmq_management ")
	m.expect("disable rabbitmq_management", 70, "restart")
	if text, err := os.ReadFile(filepath.Join(m.dir, "enabled_plugins")); string(text) != "[rabbitmq_random_exchange].\n" {
		t.Errorf("the file has %q, %v", text, err)
	}
}

func TestNamesStayText(t *testing.T) {
	t.Parallel()
	m := startMachine(t)
	conn, err := amqp.Dial(m.broker.URL())
	must(t, err)
	closed := conn.NotifyClose(make(chan *amqp.Error, 1))
	ch, err := conn.Channel()
	must(t, err)
	const name = "a\tb/../{node}?%"
	_, err = ch.QueueDeclare(name, true, false, false, false, nil)
	must(t, err)
	m.expect("-s list_queues", 0, `a\tb/../{node}?%`+"\t0\n")
	m.expect("purge_queue '"+name+"'", 0, `{node}?%' in vhost`)
	m.expect("list_queues -p ''", 64, "empty")

	exported := m.expect("export_definitions -", 0, "")
	m.expect("delete_queue '"+name+"'", 0, "successfully")
	m.stdin = exported
	m.expect("import_definitions", 0, "")
	var queues []struct{ Name string }
	must(t, json.Unmarshal([]byte(m.expect("list_queues --formatter json", 0, "")), &queues))
	if len(queues) != 1 || queues[0].Name != name {
		t.Errorf("the queues are %q", queues)
	}

	m.expect("close_connection "+m.expect("-s list_connections pid", 0, "<")+" enough", 0, "")
	if reason := <-closed; reason.Reason != "CONNECTION_FORCED - enough" {
		t.Errorf("the client was told %v", reason)
	}
}

func TestEveryMemberOfAClusterTakesCommands(t *testing.T) {
	t.Parallel()
	secret := filepath.Join(t.TempDir(), "secret")
	must(t, os.WriteFile(secret, []byte("a secret of sixteen bytes"), 0o600))
	names, peers := []string{"a", "b", "c"}, map[string]string{}
	for _, name := range names {
		l, err := net.Listen("tcp", "127.0.0.1:0")
		must(t, err)
		peers[name] = l.Addr().String()
		must(t, l.Close())
	}
	var machines []*machine
	for _, name := range names {
		m := newMachine(t)
		m.start(broker.Config{NodeID: name, Peers: peers, ClusterSecretFile: secret})
		if machines = append(machines, m); name == "a" {
			m.expect("ping", 0, "Ping succeeded")
			m.expect("check_running", 69, "not running")
		}
	}
	// On a busy machine the leader may change at any moment.
	prints := func(m *machine, line, pattern string) {
		t.Helper()
		eventually(t, func() bool {
			stdout, _, code := m.run(shellWords("rabbitmqctl " + line))
			return code == 0 && regexp.MustCompile(pattern).MatchString(stdout)
		})
	}
	for i, m := range machines {
		m.expect("await_online_nodes 3", 0, "")
		prints(m, "add_vhost "+names[i], "")
		prints(m, "cluster_status", "node "+names[i]+`(?s).*Running Nodes\n\na\nb\nc\n`)
		prints(m, "check_alarms", "no alarms")
		prints(m, "check_if_node_is_quorum_critical", "no queues")
	}
	prints(machines[0], "-s list_vhosts", "^/\na\nb\nc\n$")
}

func FuzzArguments(f *testing.F) {
	for _, line := range []string{"-q -p x list_queues name", "set_policy a b {} --priority=-1", "help add_user", "--no-table-headers -- -", "list ( -t 0"} {
		f.Add(line)
	}
	f.Fuzz(func(t *testing.T, line string) {
		if strings.Contains(line, "wait") {
			t.Skip("it would wait for a broker")
		}
		if _, stderr, code := newMachine(t).run(append([]string{"rabbitmqctl"}, strings.Fields(line)...)); (code != 0) != (stderr != "") {
			t.Errorf("exit code %d with the error %q", code, stderr)
		}
	})
}
