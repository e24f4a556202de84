package faults

import (
	"fmt"
	"net"
	"sync/atomic"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
)

const memoryLimit = 96 * mib

var limitMemory = []string{"--memory-limit", fmt.Sprint(memoryLimit)}

// deafSocket stops reading when told to.
type deafSocket struct {
	net.Conn
	deaf  atomic.Bool
	ended <-chan struct{}
}

func (s *deafSocket) Read(b []byte) (int, error) {
	if s.deaf.Load() {
		<-s.ended
	}
	return s.Conn.Read(b)
}

func TestMemoryDoesNotFollowTheBacklog(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	p := serve(t, dir, limitMemory...)
	c, memory := dial(t, p.url), watch(p.anonymous)
	for _, name := range []string{"no consumer", "never reads", "never acks", "healthy"} {
		c.declare(name, nil)
		must(t, c.QueueBind(name, "", "amq.fanout", false, nil))
	}

	socket := &deafSocket{ended: t.Context().Done()}
	conn, err := amqp.DialConfig(p.url, amqp.Config{Dial: func(network, address string) (_ net.Conn, err error) {
		socket.Conn, err = net.Dial(network, address)
		return patientSocket{socket}, err
	}})
	must(t, err)
	ch, err := conn.Channel()
	must(t, err)
	_, err = ch.Consume("never reads", "", true, false, false, false, nil)
	must(t, err)
	socket.deaf.Store(true)

	hoarder, healthy := dial(t, p.url).read("never acks", 0), dial(t, p.url).read("healthy", 100)
	s := &stream{exchange: "amq.fanout", transient: true, size: func(n uint64) int { return 10_000 + int(n%4)*20_000 }, window: 100}
	last := *megabytes * 1e6 / 40_000 / 2
	c.publish(s, last)
	for n := range last {
		hoarder.next()
		healthy.upTo(n + 1)
	}
	s.finish(t)
	peak := memory()
	t.Logf("with %d MB in each of three queues, memory peaked at %d MiB", *megabytes/2, peak/mib)
	if peak > memoryLimit {
		t.Errorf("that is over the limit of %d MiB", memoryLimit/mib)
	}
	if n := c.declare("never reads", nil); uint64(n) < last*3/4 {
		t.Errorf("only %d of %d messages wait for the consumer that never reads", n, last)
	}
	must(t, socket.Close())
	must(t, hoarder.Close())
	c.read("never acks", 100).upTo(last)
}

// An open transaction cannot be paged out, so it is a way to run memory short.
func TestTheMemoryAlarmBlocksOnlyPublishersAndClears(t *testing.T) {
	t.Parallel()
	p := serve(t, t.TempDir(), limitMemory...)
	c := dial(t, p.url)
	c.declare("q", nil)
	s := streamTo("q", 1000)
	s.window = 1
	c.publish(s, endless)
	eventually(t, "there is a backlog", func() bool { return s.confirmed.Load() > 20 })

	conn, socket, err := connect(p.url)
	must(t, err)
	hog, err := conn.Channel()
	must(t, err)
	must(t, hog.Tx())
	go func() {
		for range 75 {
			_ = hog.Publish("", "q", false, false, amqp.Publishing{Body: noise[:mib]}) // it is cut off in the end
		}
	}()
	c.awaitBlocked("low on memory")
	r, atAlarm := dial(t, p.url).read("q", 5), s.confirmed.Load()
	r.upTo(atAlarm)
	if r.blocked.Load() != nil {
		t.Fatal("the consumer is blocked")
	}
	must(t, socket.Close())
	r.upTo(atAlarm + 100)
}
