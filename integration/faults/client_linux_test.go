package faults

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"net"
	"sync/atomic"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

var noise = func() []byte {
	b := make([]byte, 9*mib)
	_, _ = rand.NewChaCha8([32]byte{}).Read(b) // it never fails
	return b
}()

// numbered returns the body of message n, which no other message has.
func numbered(n uint64, size int) []byte {
	return append(binary.BigEndian.AppendUint64(make([]byte, 0, size), n), filling(n, size)...)
}

func filling(n uint64, size int) []byte { return noise[n*4099%mib:][:size-8] }

func numberOf(d *amqp.Delivery) (uint64, error) {
	n := binary.BigEndian.Uint64(d.Body)
	if !bytes.Equal(d.Body[8:], filling(n, len(d.Body))) {
		return n, fmt.Errorf("the body of message %d has changed", n)
	}
	return n, nil
}

// client is a connection with one channel.
type client struct {
	*amqp.Channel
	t         *testing.T
	conn      *amqp.Connection
	blocked   atomic.Pointer[string] // the reason, or nil
	blockings atomic.Int64
}

// patientSocket keeps a client from timing out on a machine that these tests
// have overloaded. Their own waits are bounded.
type patientSocket struct{ net.Conn }

func (patientSocket) SetReadDeadline(time.Time) error { return nil }

func connect(url string) (conn *amqp.Connection, socket net.Conn, err error) {
	conn, err = amqp.DialConfig(url, amqp.Config{Dial: func(network, address string) (_ net.Conn, err error) {
		socket, err = net.Dial(network, address)
		return patientSocket{socket}, err
	}})
	return conn, socket, err
}

func dial(t *testing.T, url string) *client {
	t.Helper()
	conn, socket, err := connect(url)
	must(t, err)
	c := &client{t: t, conn: conn}
	t.Cleanup(func() { _ = socket.Close() }) // the broker may be gone
	notices := conn.NotifyBlocked(make(chan amqp.Blocking, 1))
	go func() {
		for notice := range notices {
			if notice.Active {
				c.blockings.Add(1)
				c.blocked.Store(&notice.Reason)
			} else {
				c.blocked.Store(nil)
			}
		}
	}()
	c.Channel, err = conn.Channel()
	must(t, err)
	return c
}

func (c *client) declare(name string, arguments amqp.Table) (messages int) {
	c.t.Helper()
	q, err := c.QueueDeclare(name, true, false, false, false, arguments)
	must(c.t, err)
	return q.Messages
}

func (c *client) awaitBlocked(reason string) {
	c.t.Helper()
	eventually(c.t, "the publisher is blocked", func() bool { return c.blocked.Load() != nil || c.conn.IsClosed() })
	if got := c.blocked.Load(); c.conn.IsClosed() || (got != nil && *got != reason) {
		c.t.Fatalf("the publisher is closed, or blocked for another reason than %q", reason)
	}
}

// stream is numbered messages on their way, with confirms.
type stream struct {
	exchange, key string
	transient     bool
	headers       amqp.Table
	size          func(n uint64) int
	window        int
	// before, if set, is called before each publish, and may wait.
	before func(n uint64)

	sent, confirmed atomic.Uint64
	halted          atomic.Bool
	done            chan error
}

func streamTo(queue string, size int) *stream {
	return &stream{key: queue, size: func(uint64) int { return size }, window: min(max(4*mib/size, 1), 1000)}
}

const endless = 1 << 62

// publish sends the messages after s.sent up to last in the background.
func (c *client) publish(s *stream, last uint64) *stream {
	c.t.Helper()
	must(c.t, c.Confirm(false))
	confirms := c.NotifyPublish(make(chan amqp.Confirmation, s.window))
	s.done = make(chan error, 1)
	s.confirmed.Store(s.sent.Load())
	mode := amqp.Persistent
	if s.transient {
		mode = amqp.Transient
	}
	run := func() error {
		for {
			n := s.sent.Load() + 1
			more, waiting := n <= last && !s.halted.Load(), int(n-1-s.confirmed.Load())
			if more && waiting < s.window && len(confirms) == 0 {
				if s.before != nil {
					s.before(n)
				}
				s.sent.Store(n)
				if c.Publish(s.exchange, s.key, false, false, amqp.Publishing{DeliveryMode: mode, Headers: s.headers, Body: numbered(n, s.size(n))}) != nil {
					last = 0 // but confirms that have come still count
				}
			} else if waiting == 0 {
				return nil
			} else if confirm := <-confirms; !confirm.Ack {
				return fmt.Errorf("message %d is not confirmed", s.confirmed.Load()+1)
			} else {
				s.confirmed.Add(1)
			}
		}
	}
	go func() { s.done <- run() }()
	return s
}

// awaitEnd waits for a stream whose broker was killed, whatever it made of that.
func (s *stream) awaitEnd() { <-s.done }

// finish waits until all that is to be sent is confirmed.
func (s *stream) finish(t *testing.T) {
	t.Helper()
	for last := uint64(endless); ; {
		select {
		case err := <-s.done:
			must(t, err)
			return
		case <-time.After(patience):
			if last == s.confirmed.Load() {
				t.Fatalf("publishing is stuck after message %d", last)
			}
			last = s.confirmed.Load()
		}
	}
}

// reader consumes numbered messages, which must come without a gap.
type reader struct {
	*client
	deliveries <-chan amqp.Delivery
	last       atomic.Uint64
}

func (c *client) read(queue string, prefetch int) *reader {
	c.t.Helper()
	must(c.t, c.Qos(prefetch, 0, false))
	deliveries, err := c.Consume(queue, "", false, false, false, false, nil)
	must(c.t, err)
	return &reader{client: c, deliveries: deliveries}
}

func (r *reader) next() amqp.Delivery {
	r.t.Helper()
	select {
	case d, ok := <-r.deliveries:
		if !ok {
			r.t.Fatalf("the consumer was cut off after message %d", r.last.Load())
		}
		n, err := numberOf(&d)
		must(r.t, err)
		if n != r.last.Add(1) {
			r.t.Fatalf("got message %d, want %d", n, r.last.Load())
		}
		return d
	case <-time.After(patience):
		r.t.Fatalf("message %d does not come", r.last.Load()+1)
		return amqp.Delivery{}
	}
}

// upTo acknowledges every message up to last.
func (r *reader) upTo(last uint64) {
	r.t.Helper()
	for r.last.Load() < last {
		must(r.t, r.next().Ack(false))
	}
}
