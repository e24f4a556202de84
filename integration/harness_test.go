package integration

import (
	"crypto/rand"
	"flag"
	"fmt"
	"os"
	"reflect"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

// patience bounds every wait. Only a failing test uses it up.
const patience = 15 * time.Second

func TestMain(m *testing.M) {
	// The tests mostly wait on sockets, so more of them than there are CPUs can
	// run at once. A -parallel flag still wins, being parsed later.
	if err := flag.Set("test.parallel", "8"); err != nil {
		panic(err)
	}
	m.Run()
}

// server is the control a test has over a broker of its own.
type server interface {
	URL() string
	Advance(time.Duration)
	Restart()
	DropConnections()
}

// external reports whether the tests run against the broker in AMQP_URL.
func external() bool { return os.Getenv("AMQP_URL") != "" }

// ours marks a test of something only settmq does, or does differently.
func ours(t *testing.T, reason string) {
	t.Helper()
	if external() {
		t.Skip("settmq only: " + reason)
	}
}

func slowTests() bool { return os.Getenv("SETTMQ_SLOW_TESTS") != "" }

// slow marks a test that has to wait many seconds of real time.
func slow(t *testing.T) {
	t.Helper()
	if !slowTests() {
		t.Skip("waits in real time: set SETTMQ_SLOW_TESTS=1")
	}
}

// env is one test's broker and the names that the test has used on it.
type env struct {
	t      *testing.T
	url    string
	server server // nil with AMQP_URL
	prefix string
	names  []string
	quorum bool // whether client.queue declares quorum queues
}

// newEnv makes the test parallel and finds it a broker.
func newEnv(t *testing.T) *env {
	t.Helper()
	t.Parallel()
	e := &env{t: t, url: os.Getenv("AMQP_URL"), prefix: "it-" + rand.Text()[:10]}
	if external() {
		t.Cleanup(e.deleteNames)
	} else {
		e.server = newServer(t)
		e.url = e.server.URL()
	}
	return e
}

// start begins a test, with one connection and one channel in confirm mode.
func start(t *testing.T) *client {
	t.Helper()
	return newEnv(t).connect()
}

// run is start for a subtest.
func run(t *testing.T, name string, test func(c *client)) {
	t.Helper()
	t.Run(name, func(t *testing.T) { test(start(t)) })
}

// eachQueueType runs a test on classic queues and again on quorum queues.
func eachQueueType(t *testing.T, test func(c *client)) {
	t.Helper()
	t.Parallel()
	run(t, "classic", test)
	run(t, "quorum", func(c *client) {
		c.quorum = true
		test(c)
	})
}

// name returns a queue or exchange name that nobody has used.
func (e *env) name() string {
	return e.own(fmt.Sprintf("%s-%d", e.prefix, len(e.names)))
}

// own has the named queue or exchange deleted after the test.
func (e *env) own(name string) string {
	e.names = append(e.names, name)
	return name
}

func (e *env) deleteNames() {
	conn, err := amqp.Dial(e.url)
	e.must(err)
	defer func() { _ = conn.Close() }()
	var ch *amqp.Channel
	for _, name := range e.names {
		// A refusal closes the channel: an exclusive queue may still be on its
		// way out, and no exchange has a server-made name.
		if ch == nil || ch.IsClosed() {
			ch, err = conn.Channel()
			e.must(err)
		}
		if _, err := ch.QueueDelete(name, false, false, false); err == nil {
			_ = ch.ExchangeDelete(name, false, false)
		}
	}
}

// tick is the unit of the tests' TTLs: short where it must pass in real time,
// and otherwise too long to pass by accident.
func tick() time.Duration {
	if external() {
		return 250 * time.Millisecond
	}
	return time.Minute
}

// ticks is n ticks as a queue argument.
func ticks(n int) int64 { return int64(n) * tick().Milliseconds() }

// expiration is n ticks as a message's expiration property.
func expiration(n int) string { return fmt.Sprint(ticks(n)) }

// never is a number of ticks that no test lets pass.
const never = 10_000

// pass lets a little more than n ticks go by on the broker's clock.
func (c *client) pass(n int) {
	c.t.Helper()
	c.advance(time.Duration(n)*tick() + tick()/10)
}

// advance lets d go by, once the broker has seen all that this channel sent.
func (c *client) advance(d time.Duration) {
	c.t.Helper()
	c.sync()
	if external() {
		time.Sleep(d)
		return
	}
	c.server.Advance(d)
}

func (e *env) must(err error) {
	e.t.Helper()
	if err != nil {
		e.t.Fatal(err)
	}
}

func (e *env) equal(what string, got, want any) {
	e.t.Helper()
	if !reflect.DeepEqual(got, want) {
		e.t.Fatalf("%s:\n got %#v\nwant %#v", what, got, want)
	}
}

// eventually polls check until it has nothing to object.
func (e *env) eventually(check func() error) {
	e.t.Helper()
	deadline := time.Now().Add(patience)
	for pause := time.Millisecond; ; pause = min(2*pause, 50*time.Millisecond) {
		err := check()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			e.t.Fatal(err)
		}
		time.Sleep(pause)
	}
}

// await returns the next value from ch, and false if ch was closed instead.
func await[T any](t *testing.T, what string, ch <-chan T) (v T, ok bool) {
	t.Helper()
	select {
	case v, ok = <-ch:
	case <-time.After(patience):
		t.Fatalf("timed out waiting for %s", what)
	}
	return v, ok
}

// receive returns the next value from ch.
func receive[T any](t *testing.T, what string, ch <-chan T) T {
	t.Helper()
	v, ok := await(t, what, ch)
	if !ok {
		t.Fatalf("closed while waiting for %s", what)
	}
	return v
}

// errOf drops a call's result.
func errOf[T any](_ T, err error) error { return err }
