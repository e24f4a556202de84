package amqp10

import (
	"context"
	"crypto/rand"
	"errors"
	"net/url"
	"os"
	"reflect"
	"testing"
	"time"

	"github.com/Azure/go-amqp"
	rabbithole "github.com/michaelklishin/rabbit-hole/v3"
	amqp091 "github.com/rabbitmq/amqp091-go"

	"github.com/settmq/settmq/broker/brokertest"
)

const patience = time.Minute

// env is a vhost of its own, with a session of AMQP 1.0 and a channel of AMQP 0-9-1.
type env struct {
	t       *testing.T
	ctx     context.Context
	server  *brokertest.Server // nil for an outside broker
	api     *rabbithole.Client
	url     url.URL
	vhost   string
	session *amqp.Session
	channel *amqp091.Channel
}

func external() bool { return os.Getenv("AMQP_URL") != "" }

func newEnv(t *testing.T) *env {
	t.Parallel()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	e := &env{t: t, ctx: ctx, vhost: "amqp10-" + rand.Text()[:10]}
	amqpURL, httpURL := os.Getenv("AMQP_URL"), os.Getenv("MANAGEMENT_URL")
	if !external() {
		e.server = brokertest.New(t)
		amqpURL, httpURL = e.server.URL(), e.server.HTTPURL()
	} else if httpURL == "" {
		t.Skip("an outside broker needs MANAGEMENT_URL too")
	}
	e.url = *must(url.Parse(amqpURL))
	e.url.Path, e.url.RawPath = "/"+e.vhost, ""
	password, _ := e.url.User.Password()
	e.api = must(rabbithole.NewClient(httpURL, e.url.User.Username(), password))
	e.ok(must(e.api.PutVhost(e.vhost, rabbithole.VhostSettings{})).Body.Close())
	t.Cleanup(func() { e.ok(must(e.api.DeleteVhost(e.vhost)).Body.Close()) })
	e.connect()
	return e
}

func settmqOnly(t *testing.T) *env {
	if external() {
		t.Skip("only settmq does this")
	}
	return newEnv(t)
}

func (e *env) connect() {
	e.session = must(e.dial(e.url, amqp.ConnOptions{}).NewSession(e.ctx, nil))
	conn := must(amqp091.Dial(e.url.String()))
	e.t.Cleanup(func() { _ = conn.Close() }) // a restart may have closed it
	e.channel = must(conn.Channel())
	e.ok(e.channel.Confirm(false))
}

func (e *env) dial(u url.URL, options amqp.ConnOptions) *amqp.Conn {
	options.HostName = "vhost:" + e.vhost
	conn := must(amqp.Dial(e.ctx, u.String(), &options))
	e.t.Cleanup(func() { _ = conn.Close() }) // the test may have ended it
	return conn
}

// must is for calls whose failure leaves nothing to test.
func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func (e *env) ok(err error) {
	e.t.Helper()
	if err != nil {
		e.t.Fatal(err)
	}
}

func (e *env) equal(got, want any) {
	e.t.Helper()
	if !reflect.DeepEqual(got, want) {
		e.t.Fatalf("got %#v, want %#v", got, want)
	}
}

func (e *env) eventually(want any, get func() any) {
	e.t.Helper()
	for !reflect.DeepEqual(get(), want) {
		if e.ctx.Err() != nil {
			e.equal(get(), want)
		}
		time.Sleep(5 * time.Millisecond)
	}
}

// refused checks the condition that the broker has given, whatever it has ended with it.
func (e *env) refused(err error, want amqp.ErrCond) (description string) {
	e.t.Helper()
	remote, _ := errors.AsType[*amqp.Error](err)
	if remote == nil || remote.Condition != want {
		e.t.Fatalf("got %v, want %s", err, want)
	}
	return remote.Description
}

// declare returns the address of a new durable queue.
func (e *env) declare(name string, arguments amqp091.Table) string {
	must(e.channel.QueueDeclare(name, true, false, false, false, arguments))
	return "/queues/" + name
}

func (e *env) ready(queue string) func() any {
	return func() any { return must(e.channel.QueueDeclarePassive(queue, true, false, false, false, nil)).Messages }
}

func (e *env) sender(address string) *amqp.Sender {
	return must(e.session.NewSender(e.ctx, address, nil))
}

func (e *env) receiver(address string, filters ...amqp.LinkFilter) *amqp.Receiver {
	return must(e.session.NewReceiver(e.ctx, address, &amqp.ReceiverOptions{Credit: 100, Filters: filters}))
}

func text(body string) *amqp.Message {
	m := amqp.NewMessage([]byte(body))
	m.Header = &amqp.MessageHeader{Durable: true, Priority: 4}
	return m
}

func (e *env) outcome(s *amqp.Sender, m *amqp.Message) amqp.DeliveryState {
	receipt := must(s.SendWithReceipt(e.ctx, m, nil))
	return must(receipt.Wait(e.ctx))
}

func (e *env) send(address string, messages ...*amqp.Message) {
	e.t.Helper()
	s := e.sender(address)
	for _, m := range messages {
		e.equal(e.outcome(s, m), &amqp.StateAccepted{})
	}
	e.ok(s.Close(e.ctx))
}

// expect receives messages with the given bodies, and returns the last.
func (e *env) expect(r *amqp.Receiver, bodies ...string) (m *amqp.Message) {
	e.t.Helper()
	for _, body := range bodies {
		m = must(r.Receive(e.ctx, nil))
		e.equal(string(m.GetData()), body)
	}
	return m
}
