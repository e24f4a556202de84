//go:build unix

package cluster

import (
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/settmq/settmq/internal/binarytest"
)

// patience is how long anything may take on a busy machine.
const patience = 2 * time.Minute

var binary string

func TestMain(m *testing.M) {
	flag.StringVar(&binary, "binary", "", "test this settmq binary, in place of one that is built now")
	if err := flag.Set("test.parallel", "10"); err != nil { // the tests mostly wait for elections
		panic(err)
	}
	flag.Parse()
	enterOwnNetwork()
	os.Exit(binarytest.Run(m, &binary))
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	// A look costs the nodes a request or more, so a long wait takes them less often.
	for start := time.Now(); !holds(); time.Sleep(min(10*time.Millisecond+time.Since(start)/10, 100*time.Millisecond)) {
		if time.Since(start) > patience {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

var takenPorts sync.Map

// freeAddress is below the range of outgoing ports, so it is still free when a
// node comes back to it.
func freeAddress() string {
	for {
		address := fmt.Sprint("127.0.0.1:", 10000+rand.IntN(5000))
		if _, taken := takenPorts.LoadOrStore(address, true); taken {
			continue
		}
		if l, err := net.Listen("tcp", address); err == nil {
			_ = l.Close()
			return address
		}
	}
}

// node is a data directory with its addresses, and at times a process.
type node struct {
	t                            *testing.T
	name, dir, logPath           string
	amqpAddr, httpAddr, raftAddr string
	flags                        []string // beyond those of a single node
	descriptors                  int      // its limit, if not 0
	binary                       string
	launch                       func(*exec.Cmd) error // starts the process
	image                        *image                // that its directory is on, if any
	mayLogErrors                 bool

	cmd    *exec.Cmd
	exited chan struct{}
}

func newNode(t *testing.T, name string) *node {
	dir := t.TempDir()
	n := &node{
		t: t, name: name, binary: binary, launch: (*exec.Cmd).Start, dir: filepath.Join(dir, "data"), logPath: filepath.Join(dir, "log"),
		amqpAddr: freeAddress(), httpAddr: freeAddress(), raftAddr: freeAddress(),
	}
	t.Cleanup(func() {
		n.kill()
		lines := slices.DeleteFunc(strings.Split(n.log(), "\n"), func(l string) bool { return strings.Contains(l, `"message":"connection `) })
		if text := strings.Join(lines, "\n"); strings.Contains(text, `"level":"error"`) && !n.mayLogErrors || strings.Contains(text, "goroutine ") {
			t.Errorf("%s logged an error", name)
			lines = slices.DeleteFunc(lines, func(l string) bool {
				return strings.Contains(l, `"level":"info"`) || strings.Contains(l, `"level":"warn"`)
			})
			t.Log(strings.Join(lines[:min(len(lines), 40)], "\n"))
		} else if t.Failed() {
			t.Logf("the end of %s's log:\n%s", name, strings.Join(lines[max(0, len(lines)-25):], "\n"))
		}
	})
	return n
}

func (n *node) serveArgs() []string {
	return append([]string{"serve", "--data-dir", n.dir, "--amqp-addr", n.amqpAddr, "--http-addr", n.httpAddr}, n.flags...)
}

func (n *node) start() {
	log, err := os.OpenFile(n.logPath, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	check(n.t, err)
	cmd, exited := exec.Command(n.binary, n.serveArgs()...), make(chan struct{})
	if n.descriptors > 0 {
		cmd = exec.Command("sh", append([]string{"-c", fmt.Sprintf(`ulimit -n %d && exec "$0" "$@"`, n.descriptors)}, cmd.Args...)...)
	}
	cmd.Stdout, cmd.Stderr = log, log
	check(n.t, n.launch(cmd))
	check(n.t, log.Close())
	n.cmd, n.exited = cmd, exited
	go func() {
		_ = cmd.Wait()
		close(exited)
	}()
}

func (n *node) signal(s syscall.Signal) { check(n.t, n.cmd.Process.Signal(s)) }

func (n *node) kill() {
	if n.cmd == nil {
		return
	}
	select {
	case <-n.exited:
		log := n.log()
		n.t.Errorf("%s ended by itself with %v, after:\n%s", n.name, n.cmd.ProcessState, log[max(0, len(log)-3000):])
	default:
		_ = n.cmd.Process.Kill()
		<-n.exited
	}
	n.cmd = nil
}

// killUnlessEndedBy is kill for a node that may have ended by itself, with those last words.
func (n *node) killUnlessEndedBy(words string) {
	if strings.HasSuffix(n.log(), words) {
		<-n.exited
		n.t.Logf("%s ended with %q", n.name, words)
		n.cmd = nil
	}
	n.kill()
}

func (n *node) stop() {
	n.t.Helper()
	n.signal(syscall.SIGTERM)
	select {
	case <-n.exited:
	case <-time.After(patience):
		n.t.Fatalf("%s did not stop", n.name)
	}
	if !n.cmd.ProcessState.Success() {
		n.t.Errorf("%s stopped with %v", n.name, n.cmd.ProcessState)
	}
	n.cmd = nil
}

func (n *node) log() string {
	b, _ := os.ReadFile(n.logPath)
	return string(b)
}

func (n *node) awaitLog(text string) {
	n.t.Helper()
	eventually(n.t, fmt.Sprintf("%s logs %q", n.name, text), func() bool { return strings.Contains(n.log(), text) })
}

// get returns the status and body of an HTTP request, or 0 and the error.
func (n *node) get(path string) (int, string) {
	client := http.Client{Timeout: 5 * time.Second, Transport: &http.Transport{DisableKeepAlives: true}}
	response, err := client.Get("http://guest:guest@" + n.httpAddr + path)
	if err != nil {
		return 0, err.Error()
	}
	defer func() { _ = response.Body.Close() }()
	body, _ := io.ReadAll(response.Body)
	return response.StatusCode, string(body)
}

type member struct {
	Name    string
	Running bool
	Cluster struct {
		ID, Lag uint64
		Role    string
	}
}

func (n *node) members() (members []member) {
	if status, body := n.get("/api/nodes"); status == http.StatusOK {
		check(n.t, json.Unmarshal([]byte(body), &members))
	}
	return members
}

// settmq runs a command that ends by itself.
func settmq(args ...string) (string, error) {
	out, err := exec.Command(binary, args...).CombinedOutput()
	return string(out), err
}

func (n *node) command(args ...string) (string, error) {
	return settmq(append(args, "--url", "http://"+n.httpAddr)...)
}

func (n *node) clusterCommand(args ...string) (string, error) {
	return n.command(append([]string{"cluster"}, args...)...)
}

func (n *node) dial(heartbeat time.Duration) (*amqp.Connection, error) {
	return amqp.DialConfig("amqp://guest:guest@"+n.amqpAddr, amqp.Config{Heartbeat: heartbeat, Dial: amqp.DefaultDial(3 * time.Second)})
}

// channel waits until the node serves, and returns a channel in confirm mode.
func (n *node) channel() (ch *amqp.Channel) {
	n.t.Helper()
	eventually(n.t, n.name+" takes a client", func() bool {
		conn, err := n.dial(0)
		if err != nil {
			return false
		}
		n.t.Cleanup(func() { _ = conn.CloseDeadline(time.Now()) })
		ch, err = conn.Channel()
		return err == nil && ch.Confirm(false) == nil
	})
	return ch
}

func writeSecret(t *testing.T, secret string) string {
	path := filepath.Join(t.TempDir(), "secret")
	check(t, os.WriteFile(path, []byte(secret), 0o600))
	return path
}

type cluster struct {
	t       *testing.T
	nodes   []*node
	secret  string
	proxies map[[2]*node]*proxy // by caller and callee, if there are any
	network *network            // in place of those
}

// newCluster prepares three nodes, and starts none.
func newCluster(t *testing.T, proxied bool) *cluster {
	c := &cluster{t: t, secret: writeSecret(t, "a secret for one test only"), proxies: map[[2]*node]*proxy{}}
	for i := range 3 {
		c.nodes = append(c.nodes, newNode(t, fmt.Sprint("n", i+1)))
	}
	for _, from := range c.nodes {
		for _, to := range c.nodes {
			if proxied && from != to {
				c.proxies[[2]*node{from, to}] = newProxy(t, to.raftAddr)
			}
		}
		c.configure(from, c.nodes...)
	}
	return c
}

func (c *cluster) configure(n *node, peers ...*node) {
	var list []string
	for _, peer := range peers {
		address := peer.raftAddr
		if p := c.proxies[[2]*node{n, peer}]; p != nil {
			address = p.listener.Addr().String()
		}
		list = append(list, peer.name+"="+address)
	}
	n.flags = []string{"--node-id", n.name, "--cluster-addr", n.raftAddr, "--peers", strings.Join(list, ","), "--cluster-secret-file", c.secret}
}

func (c *cluster) start() *cluster {
	for _, n := range c.nodes {
		n.start()
	}
	c.awaitWhole()
	return c
}

// awaitWhole waits until every node runs, votes and has nearly all, and returns
// the leader.
func (c *cluster) awaitWhole() (leader *node) {
	c.t.Helper()
	eventually(c.t, "the cluster is whole", func() bool {
		leader = nil
		for _, n := range c.nodes {
			members := n.members()
			if len(members) != len(c.nodes) {
				return false
			}
			for _, m := range members {
				if !m.Running || m.Cluster.Role == "learner" || m.Cluster.Lag > 100 {
					return false
				}
				if m.Cluster.Role == "leader" {
					leader = c.named(m.Name)
				}
			}
		}
		return leader != nil
	})
	return leader
}

// leader returns whom a running node calls the leader, once one does.
func (c *cluster) leader() (leader *node) {
	c.t.Helper()
	eventually(c.t, "there is a leader", func() bool {
		for _, m := range c.nodes[rand.IntN(len(c.nodes))].members() {
			if m.Cluster.Role == "leader" {
				leader = c.named(m.Name)
			}
		}
		return leader != nil
	})
	return leader
}

func (c *cluster) named(name string) *node {
	return c.nodes[slices.IndexFunc(c.nodes, func(n *node) bool { return n.name == name })]
}

func (c *cluster) others(n *node) []*node {
	return slices.DeleteFunc(slices.Clone(c.nodes), func(other *node) bool { return other == n })
}

// partition sets the links between n and the others, in both directions.
func (c *cluster) partition(n *node, state linkState, others ...*node) {
	for _, other := range others {
		if c.network != nil {
			c.network.set(n, other, state == open)
			continue
		}
		c.proxies[[2]*node{n, other}].set(state)
		c.proxies[[2]*node{other, n}].set(state)
	}
}

func declare(t *testing.T, ch *amqp.Channel, queue string, args amqp.Table) int {
	t.Helper()
	q, err := ch.QueueDeclare(queue, true, false, false, false, args)
	check(t, err)
	return q.Messages
}

func persistent(body []byte) amqp.Publishing {
	return amqp.Publishing{DeliveryMode: amqp.Persistent, Body: body}
}

func publish(t *testing.T, ch *amqp.Channel, queue string, bodies ...string) {
	t.Helper()
	for _, body := range bodies {
		confirm, err := ch.PublishWithDeferredConfirm("", queue, false, false, persistent([]byte(body)))
		check(t, err)
		if !confirm.Wait() {
			t.Fatalf("a message for %s was not confirmed", queue)
		}
	}
}

// expect takes all that is in the queue, which must be those bodies.
func expect(t *testing.T, ch *amqp.Channel, queue string, bodies ...string) (got []amqp.Delivery) {
	t.Helper()
	for {
		d, ok, err := ch.Get(queue, true)
		check(t, err)
		if !ok {
			break
		}
		got = append(got, d)
	}
	if !slices.EqualFunc(got, bodies, func(d amqp.Delivery, body string) bool { return string(d.Body) == body }) {
		t.Fatalf("%s holds %d messages, which are not %.20q", queue, len(got), bodies)
	}
	return got
}
