package shovel

import (
	"bytes"
	"cmp"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/rs/zerolog"

	"github.com/settmq/settmq/internal/node"
)

type logged struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (l *logged) Write(b []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(b)
}

func (l *logged) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.String()
}

func startNode(t *testing.T, c node.Config) (*node.Node, *site) {
	c.InMemory, c.AMQPAddr, c.HTTPAddr, c.MemoryLimit = c.Store == nil, "127.0.0.1:0", "127.0.0.1:0", cmp.Or(c.MemoryLimit, -1)
	n, err := node.Start(c)
	check(t, err)
	t.Cleanup(func() { check(t, n.Close()) })
	return n, newSite(t, n.HTTPURL().String(), n.URL().String())
}

func TestAPeerThatFailsIsShownWithItsReasonAndNoPassword(t *testing.T) {
	t.Parallel()
	var log logged
	far := settmq(t)
	_, near := startNode(t, node.Config{Logger: zerolog.New(&log)})
	far.put(object{"password": "hunter2", "tags": ""}, "users", "u")
	far.put(object{"configure": ".*", "write": ".*", "read": ".*"}, "permissions", far.vhost, "u")
	closed, silent, good := newProxy(t, far.addr), newProxy(t, far.addr), newProxy(t, far.addr)
	closed.down.Store(true)
	silent.frozen.Lock()
	defer silent.frozen.Unlock()
	at := func(addr, rest string) string { return "amqp://u:hunter2@" + addr + "/" + rest }
	from := func(name string, uri any) {
		near.shovel(name, object{"src-uri": uri, "src-queue": "q", "dest-uri": near.local(), "dest-queue": "q", "reconnect-delay": 0.3})
	}

	from("closed", at(closed.addr, far.vhost))
	from("silent", at(silent.addr, far.vhost+"?connection_timeout=50"))
	from("login", "amqp://u:hunter2x@"+far.addr+"/"+far.vhost)
	from("vhost", at(far.addr, "other"))
	from("list", []string{at(closed.addr, far.vhost), at(good.addr, far.vhost+"?heartbeat=1")})
	near.federate("amq.topic", object{"uri": at(closed.addr, far.vhost), "reconnect-delay": 60})
	near.awaitShovel("closed", "terminated", "at the source: cannot connect to amqp://"+closed.addr)
	near.awaitShovel("silent", "terminated", "has not answered within 50ms")
	near.awaitShovel("login", "terminated", "username or password not allowed")
	near.awaitShovel("vhost", "terminated", "vhost")
	near.awaitStatus("federation-links", map[string]string{"status": "error", "error": "cannot connect"})
	near.awaitStatus("shovels", map[string]string{"name": "list", "state": "running", "src_uri": good.addr})
	good.frozen.Lock()
	near.awaitShovel("list", "terminated", "not even a heartbeat")
	good.frozen.Unlock()
	near.awaitShovel("list", "running", "")

	shown := log.String() + near.text("/metrics")
	for _, path := range []string{"shovels", "shovels/vhost/" + near.vhost + "/list", "federation-links/state/down", "connections"} {
		shown += near.text("/api/" + path)
	}
	if strings.Contains(shown, "hunter2") || !strings.Contains(log.String(), "username or password not allowed") {
		t.Errorf("the password is shown, or the reason is not logged:\n%s", shown)
	}
	if n := strings.Count(log.String(), `"link":"Shovel login"`); n != 1 {
		t.Errorf("one fault took %d lines of the log", n)
	}
}

func TestASlowDestinationKeepsLittleInMemory(t *testing.T) {
	t.Parallel()
	const messages, size = 100, 1 << 20
	far, near := settmq(t), settmq(t)
	source, destination := newProxy(t, far.addr), newProxy(t, far.addr)
	near.shovel("s", object{
		"src-uri": far.uriAt(source.addr), "src-queue": "from", "dest-uri": far.uriAt(destination.addr) + "?heartbeat=600", "dest-queue": "to",
	})
	near.awaitShovel("s", "running", "")
	far.publish("", "from", numbered(0, 1)...)
	far.expect("to", 0, 1)

	destination.frozen.Lock()
	for range messages {
		far.publish("", "from", amqp.Publishing{Body: make([]byte, size)})
	}
	near.awaitShovel("s", "flow", "has not confirmed")
	// Beside the link's own window, the proxy has filled a socket's buffers, which may be 40 MiB.
	if got := source.received.Load(); got > messages*size*3/4 {
		t.Errorf("the shovel has read %d MiB", got>>20)
	}
	destination.frozen.Unlock()
	far.awaitDepth("to", messages)
	near.awaitShovel("s", "running", "")
}

// It runs alone, since the memory limit holds for the whole process.
func TestManyBlockedLinksShareOneBound(t *testing.T) {
	const limit, links, messages, size = 256 << 20, 60, 40, 64 << 10
	_, s := startNode(t, node.Config{MemoryLimit: limit})
	s.queue("full", nil)
	s.put(object{"pattern": "full", "definition": object{"max-length": 0, "overflow": "reject-publish"}}, "policies", s.vhost, "p")
	for i := range links {
		s.bind("amq.fanout", fmt.Sprint(i), "")
	}
	s.publish("amq.fanout", "", slices.Repeat([]amqp.Publishing{{Body: make([]byte, size)}}, messages)...)
	for i := range links {
		s.shovel(fmt.Sprint(i), object{"src-uri": s.local(), "src-queue": fmt.Sprint(i), "dest-uri": s.local(), "dest-queue": "full"})
	}
	held := 0
	eventually(t, "every link's being blocked", func() bool {
		all := s.list("shovels")
		held = 0
		for _, o := range all {
			pending, _ := strconv.Atoi(fmt.Sprint(o["pending"]))
			held += pending * size
		}
		return !slices.ContainsFunc(all, func(o object) bool { return o["state"] != "blocked" })
	})
	if held < links*size || held > limit/8+links*3*size {
		t.Errorf("the links hold %d KiB", held>>10)
	}
	s.put(object{"pattern": "full", "definition": object{"max-length": 1}}, "policies", s.vhost, "p")
	eventually(t, "every message's being moved", func() bool {
		return !slices.ContainsFunc(s.list("shovels"), func(o object) bool { return fmt.Sprint(o["forwarded"]) != fmt.Sprint(messages) })
	})
}

func TestAnAlarmAtEitherEndIsShown(t *testing.T) {
	t.Parallel()
	n, far := startNode(t, node.Config{})
	near := settmq(t)
	far.queue("own", nil)
	far.publish("", "own", numbered(0, 3)...)
	near.queue("from", nil)
	near.publish("", "from", numbered(0, 3)...)
	n.Registry().SetAlarm("test", "low on tea")
	near.shovel("remote", object{"src-uri": near.local(), "src-queue": "from", "dest-uri": far.uri(), "dest-queue": "a"})
	far.shovel("local", object{"src-uri": far.local(), "src-queue": "own", "dest-uri": far.local(), "dest-queue": "b"})
	near.awaitShovel("remote", "blocked", "low on tea")
	far.awaitShovel("local", "blocked", "low on tea")
	n.Registry().SetAlarm("test", "")
	far.expect("a", 0, 3)
	far.expect("b", 0, 3)
}

func TestShovelOverTLS(t *testing.T) {
	t.Parallel()
	web := httptest.NewTLSServer(nil) // for its certificate, which is its own authority and names 127.0.0.1
	web.Close()
	key, err := x509.MarshalPKCS8PrivateKey(web.TLS.Certificates[0].PrivateKey)
	check(t, err)
	write := func(name, kind string, content []byte) string {
		path := filepath.Join(t.TempDir(), name)
		check(t, os.WriteFile(path, pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: content}), 0o600))
		return path
	}
	certFile := write("cert.pem", "CERTIFICATE", web.Certificate().Raw)
	n, far := startNode(t, node.Config{AMQPSAddr: "127.0.0.1:0", TLSCert: certFile, TLSKey: write("key.pem", "PRIVATE KEY", key)})
	near := settmq(t)
	trust := "cacertfile=" + url.QueryEscape(certFile)
	for i, c := range []struct{ query, state, reason string }{
		{"", "terminated", "certificate"},
		{trust + "&server_name_indication=other.invalid", "terminated", "not other.invalid"},
		{"cacertfile=" + url.QueryEscape(t.TempDir()), "terminated", "cannot read the cacertfile"},
		{"verify=verify_none", "running", ""},
		{trust, "running", ""},
	} {
		name, uri := fmt.Sprint("s", i), "amqps://guest:guest@"+n.TLSURL().Host+"/"+far.vhost+"?"+c.query
		near.shovel(name, object{"src-uri": uri, "src-queue": name, "dest-uri": near.local(), "dest-queue": name, "reconnect-delay": 0})
		near.awaitShovel(name, c.state, c.reason)
	}
	far.publish("", "s4", numbered(0, 2)...)
	near.expect("s4", 0, 2)
}

func TestCheckingAConfigurationRunsNoShovel(t *testing.T) {
	t.Parallel()
	far := settmq(t)
	p := newProxy(t, far.addr)
	path := filepath.Join(t.TempDir(), "definitions.json")
	check(t, os.WriteFile(path, fmt.Appendf(nil, `{"parameters": [{"component": "shovel", "vhost": "/", "name": "s",
		"value": {"src-uri": %q, "src-queue": "q", "dest-uri": "amqp://", "dest-queue": "q"}}]}`, far.uriAt(p.addr)), 0o600))
	far.queue("q", nil)
	far.publish("", "q", numbered(0, 2)...)
	check(t, node.Check(node.Config{InMemory: true, Definitions: path}))
	if p.received.Load() > 0 {
		t.Fatal("the check has connected")
	}
	_, near := startNode(t, node.Config{Definitions: path})
	near.vhost = "%2F"
	near.expect("q", 0, 2)
}
