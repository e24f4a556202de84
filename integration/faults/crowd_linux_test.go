package faults

import (
	"flag"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

// The tests of the budget share what is in this file: a broker in a small container,
// and a modest client in another vhost, who must not notice what the others do.

var fullSize = flag.Bool("full", false, "run the tests of the budget at their full size")

// sized returns the size of a quick run, or with -full the real one.
func sized(quick, full int) int {
	if *fullSize {
		return full
	}
	return quick
}

// containerLimit is the default memory limit in a container of 512 MiB.
const containerLimit = 307 * mib

// serveShared starts a broker that has a second vhost, the given policies, and the
// user "reader", who may only read.
func serveShared(t *testing.T, dir string, memoryLimit int64, policies string, flags ...string) *process {
	t.Helper()
	definitions := filepath.Join(t.TempDir(), "definitions.json")
	must(t, os.WriteFile(definitions, []byte(`{
		"vhosts": [{"name": "/"}, {"name": "other"}],
		"users": [{"name": "guest", "password": "guest", "tags": "administrator"}, {"name": "reader", "password": "secret"}],
		"permissions": [
			{"user": "guest", "vhost": "/", "configure": ".*", "write": ".*", "read": ".*"},
			{"user": "guest", "vhost": "other", "configure": ".*", "write": ".*", "read": ".*"},
			{"user": "reader", "vhost": "/", "configure": "", "write": "", "read": ".*"}
		],
		"policies": [`+policies+`]}`), 0o600))
	return serve(t, dir, append(flags, "--memory-limit", fmt.Sprint(memoryLimit), "--definitions", definitions)...)
}

// urlFor returns the broker's URL with another login and vhost.
func (p *process) urlFor(user, password, vhost string) string {
	uri, err := amqp.ParseURI(p.url)
	must(p.t, err)
	uri.Username, uri.Password, uri.Vhost = user, password, vhost
	return uri.String()
}

// staysUnder fails the test if the broker's memory passes a bound before the test ends.
func (p *process) staysUnder(bytes int64) *process {
	peak := watch(p.anonymous)
	p.t.Cleanup(func() {
		if most := peak(); most > bytes {
			p.t.Errorf("memory peaked at %d MiB, want at most %d", most/mib, bytes/mib)
		} else {
			p.t.Logf("memory peaked at %d MiB", most/mib)
		}
	})
	return p
}

// bystander publishes in the vhost "other", and waits for each confirm.
type bystander struct {
	*client
	longest time.Duration
}

func (p *process) bystander() *bystander {
	b := &bystander{client: dial(p.t, p.urlFor("guest", "guest", "other"))}
	b.declare("q", amqp.Table{"x-max-length": 100})
	must(p.t, b.Confirm(false))
	p.t.Cleanup(func() { p.t.Logf("the bystander's longest wait was %v", b.longest.Round(time.Millisecond)) })
	return b
}

// isServed requires confirms and a delivery, with no alarm.
func (b *bystander) isServed() {
	b.t.Helper()
	for range 30 {
		began := time.Now()
		confirm, err := b.PublishWithDeferredConfirm("", "q", false, false, amqp.Publishing{DeliveryMode: amqp.Persistent, Body: noise[:1000]})
		must(b.t, err)
		eventually(b.t, "the bystander has its confirm", func() bool { return confirm.Acked() || b.blocked.Load() != nil })
		if reason := b.blocked.Load(); reason != nil {
			b.t.Fatalf("the bystander is blocked: %s", *reason)
		}
		b.longest = max(b.longest, time.Since(began))
	}
	if _, ok, err := b.Get("q", true); !ok {
		b.t.Fatalf("the bystander gets no message: %v", err)
	}
}

// fanout declares n durable queues and binds them to an exchange that exists.
func (c *client) fanout(exchange string, n int, arguments amqp.Table) (queues []string) {
	c.t.Helper()
	for i := range n {
		name := fmt.Sprint("of ", exchange, " ", i)
		_, err := c.QueueDeclare(name, true, false, false, true, arguments)
		must(c.t, err)
		must(c.t, c.QueueBind(name, "", exchange, i < n-1, nil))
		queues = append(queues, name)
	}
	return queues
}

func (c *client) depth(queue string) int {
	c.t.Helper()
	q, err := c.QueueDeclarePassive(queue, true, false, false, false, nil)
	must(c.t, err)
	return q.Messages
}

// stallingSocket stops writing once it has written so many bytes, and reading when told to.
type stallingSocket struct {
	deafSocket
	writable atomic.Int64
}

func (s *stallingSocket) Write(b []byte) (int, error) {
	if s.writable.Add(-int64(len(b))) < 0 {
		<-s.ended
		return 0, net.ErrClosed
	}
	return s.Conn.Write(b)
}

// dialStalling returns a channel whose socket can stall until ended is closed.
func dialStalling(url string, ended <-chan struct{}) (*amqp.Channel, *stallingSocket, error) {
	socket := &stallingSocket{deafSocket: deafSocket{ended: ended}}
	socket.writable.Store(endless)
	conn, err := amqp.DialConfig(url, amqp.Config{Dial: func(network, address string) (_ net.Conn, err error) {
		socket.Conn, err = net.Dial(network, address)
		return patientSocket{socket}, err
	}})
	if err != nil {
		return nil, nil, err
	}
	go func() {
		<-ended
		_ = socket.Close() // the broker may have closed it first
	}()
	ch, err := conn.Channel()
	return ch, socket, err
}
