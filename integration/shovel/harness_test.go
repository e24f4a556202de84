package shovel

import (
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/settmq/settmq/broker/brokertest"
	"github.com/settmq/settmq/internal/tool/apiclient"
)

type object = apiclient.Object

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(90 * time.Second); !holds(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("never happened:", what)
		}
	}
}

// site is a vhost of a test's own, on settmq or on RabbitMQ.
type site struct {
	testing.TB
	api         *apiclient.Client
	addr, vhost string
	server      *brokertest.Server // nil unless it is in memory
	rabbit      bool
	ch          *amqp.Channel
}

func newSite(t testing.TB, httpURL, amqpURL string) *site {
	api, err := apiclient.New(apiclient.Config{URL: httpURL})
	check(t, err)
	u, err := url.Parse(amqpURL)
	check(t, err)
	s := &site{TB: t, api: api, addr: u.Host, vhost: "links-" + rand.Text()[:8]}
	s.put(object{}, "vhosts", s.vhost)
	return s
}

func settmq(t testing.TB) *site {
	server := brokertest.New(t)
	s := newSite(t, server.HTTPURL(), server.URL())
	s.server = server
	return s
}

func withRabbitMQ() bool { return os.Getenv("MANAGEMENT_URL") != "" }

func rabbitMQ(t testing.TB) *site {
	s := newSite(t, os.Getenv("MANAGEMENT_URL"), os.Getenv("AMQP_URL"))
	s.rabbit = true
	t.Cleanup(func() { _ = s.do(http.MethodDelete, nil, "vhosts", s.vhost) })
	return s
}

// sibling returns another vhost of the same broker.
func (s *site) sibling() *site {
	other := newSite(s.TB, s.api.URL().String(), "amqp://"+s.addr)
	other.server, other.rabbit = s.server, s.rabbit
	s.Cleanup(func() { _ = s.do(http.MethodDelete, nil, "vhosts", other.vhost) })
	return other
}

// pairs runs a test with the link on near, for each pair of brokers that there is.
func pairs(t *testing.T, test func(t *testing.T, near, far *site)) {
	t.Parallel()
	run := func(name string, near, far func(testing.TB) *site) {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			other := far(t) // first, so that it outlasts the link
			test(t, near(t), other)
		})
	}
	run("settmq", settmq, settmq)
	if withRabbitMQ() {
		run("far RabbitMQ", settmq, rabbitMQ)
		run("near RabbitMQ", rabbitMQ, settmq)
	}
}

func (s *site) uri() string { return s.uriAt(s.addr) }

func (s *site) uriAt(addr string) string { return "amqp://guest:guest@" + addr + "/" + s.vhost }

func (s *site) local() string { return "amqp:///" + s.vhost }

// do tries again after RabbitMQ's own faults, which it has when two vhosts change their federation at once.
func (s *site) do(method string, body any, path ...string) (err error) {
	for range 5 {
		err = s.api.Do(context.Background(), method, apiclient.Path(path...), body, nil)
		if err == nil || !s.rabbit || !strings.Contains(err.Error(), "answered 500") {
			break
		}
	}
	return err
}

func (s *site) put(body object, path ...string) {
	s.Helper()
	check(s, s.do(http.MethodPut, body, path...))
}

func (s *site) delete(path ...string) {
	s.Helper()
	check(s, s.do(http.MethodDelete, nil, path...))
}

func (s *site) list(path ...string) (all []object) {
	s.Helper()
	check(s, s.api.Get(context.Background(), apiclient.Path(path...), &all))
	return all
}

func (s *site) text(path string) string {
	s.Helper()
	answer, err := http.Get("http://guest:guest@" + s.api.URL().Host + path)
	check(s, err)
	defer func() { _ = answer.Body.Close() }()
	text, err := io.ReadAll(answer.Body)
	if err != nil || answer.StatusCode != http.StatusOK {
		s.Fatalf("%s: %s, %v", path, answer.Status, err)
	}
	return string(text)
}

// as returns the site as a new user sees it, whose rights are those of a pattern.
func (s *site) as(tags, pattern string) (other *site, name string) {
	name = "user-" + rand.Text()[:8]
	s.put(object{"password": "secret", "tags": tags}, "users", name)
	s.Cleanup(func() { _ = s.do(http.MethodDelete, nil, "users", name) })
	s.put(object{"configure": pattern, "write": pattern, "read": pattern}, "permissions", s.vhost, name)
	other = new(*s)
	other.api = s.api.As(name, "secret")
	return other, name
}

func (s *site) tryParameter(component, name string, value any) error {
	return s.do(http.MethodPut, object{"value": value}, "parameters", component, s.vhost, name)
}

// parameter has a link try again soon. RabbitMQ takes only whole seconds.
func (s *site) parameter(component, name string, value object) {
	s.Helper()
	if value["reconnect-delay"] == nil {
		value["reconnect-delay"] = map[bool]any{true: 1, false: 0.02}[s.rabbit]
	}
	check(s, s.tryParameter(component, name, value))
}

func (s *site) shovel(name string, value object) {
	s.Helper()
	s.parameter("shovel", name, value)
}

// federate gives an upstream to the exchanges and queues of a pattern. It and its policy have the
// vhost's name, since RabbitMQ restarts the links of every vhost that has an upstream of the same name.
func (s *site) federate(pattern string, upstream object) {
	s.Helper()
	name := s.vhost
	s.parameter("federation-upstream", name, upstream)
	s.put(object{"pattern": pattern, "definition": object{"federation-upstream": name}}, "policies", s.vhost, name)
}

// awaitStatus returns the first of a list whose members begin with or hold the given texts.
func (s *site) awaitStatus(list string, want map[string]string) (found object) {
	s.Helper()
	var all []object
	defer func() {
		if found == nil {
			s.Logf("%s: %v", list, all)
		}
	}()
	eventually(s, fmt.Sprint(list, " with ", want), func() bool {
		all = s.list(list, s.vhost)
	links:
		for _, o := range all {
			for member, text := range want {
				if !strings.Contains(fmt.Sprint(o[member]), text) {
					continue links
				}
			}
			found = o
			return true
		}
		return false
	})
	return found
}

func (s *site) awaitShovel(name, state, reason string) object {
	s.Helper()
	return s.awaitStatus("shovels", map[string]string{"name": name, "state": state, "reason": reason})
}

// channel returns one in confirm mode, the same while it stays open.
func (s *site) channel() *amqp.Channel {
	s.Helper()
	if s.ch == nil || s.ch.IsClosed() {
		s.ch = s.newChannel()
	}
	return s.ch
}

func (s *site) newChannel() *amqp.Channel {
	s.Helper()
	conn, err := amqp.Dial(s.uri())
	check(s, err)
	s.Cleanup(func() { _ = conn.Close() })
	ch, err := conn.Channel()
	check(s, err)
	check(s, ch.Confirm(false))
	return ch
}

func (s *site) queue(name string, arguments amqp.Table) {
	s.Helper()
	_, err := s.channel().QueueDeclare(name, true, false, false, false, arguments)
	check(s, err)
}

func (s *site) exchange(name, kind string) {
	s.Helper()
	check(s, s.channel().ExchangeDeclare(name, kind, true, false, false, false, nil))
}

func (s *site) bind(exchange, queue, key string) {
	s.Helper()
	s.queue(queue, nil)
	check(s, s.channel().QueueBind(queue, key, exchange, false, nil))
}

// inspect returns nil for a queue that does not exist.
func (s *site) inspect(queue string) *amqp.Queue {
	q, err := s.channel().QueueDeclarePassive(queue, false, false, false, false, nil)
	if err != nil {
		return nil
	}
	return &q
}

func (s *site) awaitDepth(queue string, n int) {
	s.Helper()
	eventually(s, fmt.Sprint(n, " messages in ", queue), func() bool {
		q := s.inspect(queue)
		return q != nil && q.Messages == n
	})
}

func (s *site) publish(exchange, key string, messages ...amqp.Publishing) {
	s.Helper()
	var confirms []*amqp.DeferredConfirmation
	for _, m := range messages {
		c, err := s.channel().PublishWithDeferredConfirm(exchange, key, false, false, m)
		check(s, err)
		confirms = append(confirms, c)
	}
	for _, c := range confirms {
		if !c.Wait() {
			s.Fatal("a message was not confirmed")
		}
	}
}

func numbered(from, to int) (messages []amqp.Publishing) {
	for n := from; n < to; n++ {
		messages = append(messages, amqp.Publishing{DeliveryMode: amqp.Persistent, Body: []byte(strconv.Itoa(n))})
	}
	return messages
}

// take waits for so many messages of a queue.
func (s *site) take(queue string, n int) (all []amqp.Delivery) {
	s.Helper()
	eventually(s, "queue "+queue, func() bool { return s.inspect(queue) != nil })
	eventually(s, fmt.Sprint(n, " messages from ", queue), func() bool {
		for len(all) < n {
			d, found, err := s.channel().Get(queue, true)
			check(s, err)
			if !found {
				return false
			}
			all = append(all, d)
		}
		return true
	})
	return all
}

// expect takes the numbered messages, in order and once each.
func (s *site) expect(queue string, from, to int) []amqp.Delivery {
	s.Helper()
	all := s.take(queue, to-from)
	for i, d := range all {
		if string(d.Body) != strconv.Itoa(from+i) {
			s.Fatalf("%s gave message %.20s in the place of %d", queue, d.Body, from+i)
		}
	}
	if left := s.inspect(queue).Messages; left > 0 {
		s.Fatalf("%s has %d messages more", queue, left)
	}
	return all
}

// proxy stands between a link and its peer.
type proxy struct {
	addr     string
	accepted atomic.Int64 // connections
	received atomic.Int64 // bytes from the peer
	down     atomic.Bool  // it hangs up on new connections
	frozen   sync.RWMutex // held, it passes nothing on

	mu    sync.Mutex
	conns []net.Conn
}

func newProxy(t testing.TB, target string) *proxy {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	p := &proxy{addr: l.Addr().String()}
	t.Cleanup(func() {
		_ = l.Close()
		p.cut()
	})
	go func() {
		for {
			near, err := l.Accept()
			if err != nil {
				return
			}
			far, err := net.Dial("tcp", target)
			if err != nil {
				_ = near.Close()
				continue
			}
			p.mu.Lock()
			p.conns = append(p.conns, near, far)
			p.mu.Unlock()
			p.accepted.Add(1)
			if p.down.Load() {
				p.cut()
			}
			go p.carry(far, near, new(atomic.Int64))
			go p.carry(near, far, &p.received)
		}
	}()
	return p
}

func (p *proxy) carry(to, from net.Conn, count *atomic.Int64) {
	defer func() { _ = to.Close() }()
	for b := make([]byte, 32<<10); ; {
		n, err := from.Read(b)
		p.frozen.RLock()
		count.Add(int64(n))
		p.frozen.RUnlock()
		if _, fault := to.Write(b[:n]); err != nil || fault != nil {
			return
		}
	}
}

func (p *proxy) cut() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, conn := range p.conns {
		_ = conn.Close()
	}
	p.conns = nil
}
