package management

import (
	"bytes"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"reflect"
	"strings"
	"testing"
	"time"

	rabbithole "github.com/michaelklishin/rabbit-hole/v3"
	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/settmq/settmq/broker/brokertest"
)

type object = map[string]any

// patience covers RabbitMQ's statistics, which are some seconds old.
const patience = 30 * time.Second

// env is a vhost of its own on a broker, as one user.
type env struct {
	t              *testing.T
	server         *brokertest.Server // nil for an outside broker
	api            *rabbithole.Client
	http           string
	amqp           url.URL
	user, password string
	vhost          string
}

func external() bool { return os.Getenv("MANAGEMENT_URL") != "" }

func newEnv(t *testing.T) *env {
	t.Parallel()
	if !external() {
		return newOwn(t)
	}
	return connect(t, nil, os.Getenv("AMQP_URL"), os.Getenv("MANAGEMENT_URL"))
}

func settmqOnly(t *testing.T) *env {
	if external() {
		t.Skip("only settmq does this")
	}
	return newEnv(t)
}

func newOwn(t *testing.T) *env {
	s := brokertest.New(t)
	return connect(t, s, s.URL(), s.HTTPURL())
}

func connect(t *testing.T, s *brokertest.Server, amqpURL, httpURL string) *env {
	u := must(url.Parse(amqpURL))
	password, _ := u.User.Password()
	// A slash in the name holds every route to its escaping.
	e := (&env{t: t, server: s, http: httpURL, amqp: *u, vhost: "it/" + rand.Text()[:10]}).as(u.User.Username(), password)
	e.status(201)(e.api.PutVhost(e.vhost, rabbithole.VhostSettings{}))
	t.Cleanup(func() { e.call("DELETE", "vhosts/{v}", nil) })
	return e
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
	for deadline := time.Now().Add(patience); !reflect.DeepEqual(get(), want); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			e.equal(get(), want)
		}
	}
}

func (e *env) as(user, password string) *env {
	other := *e
	other.user, other.password, other.api = user, password, must(rabbithole.NewClient(e.http, user, password))
	return &other
}

// newUser creates a user, with permissions in the vhost if three are given.
func (e *env) newUser(tag string, configureWriteRead ...string) *env {
	name := "user-" + rand.Text()[:10]
	e.status(201)(e.api.PutUser(name, rabbithole.UserSettings{Password: "secret", Tags: strings.Fields(tag)}))
	e.t.Cleanup(func() { e.call("DELETE", "users/"+name, nil) })
	if p := configureWriteRead; len(p) == 3 {
		e.status(201)(e.api.UpdatePermissionsIn(e.vhost, name, rabbithole.Permissions{Configure: p[0], Write: p[1], Read: p[2]}))
	}
	return e.as(name, "secret")
}

// status checks the outcome of a rabbit-hole call.
func (e *env) status(want int) func(*http.Response, error) {
	return func(response *http.Response, err error) {
		e.t.Helper()
		if failure, ok := errors.AsType[rabbithole.ErrorResponse](err); ok && failure.StatusCode == want {
			return
		}
		e.ok(err)
		e.ok(response.Body.Close())
		e.equal(response.StatusCode, want)
	}
}

// call sends a request, with {v} in its path standing for the vhost. A body that
// is a string is sent as it is.
func (e *env) call(method, path string, body any) (status int, answer []byte) {
	text, raw := body.(string)
	if !raw && body != nil {
		text = string(must(json.Marshal(body)))
	}
	r := must(http.NewRequest(method, e.http+"/api/"+strings.ReplaceAll(path, "{v}", url.PathEscape(e.vhost)), strings.NewReader(text)))
	r.SetBasicAuth(e.user, e.password)
	r.Header.Set("Content-Type", "application/json")
	response := must(http.DefaultClient.Do(r))
	defer func() { _ = response.Body.Close() }()
	return response.StatusCode, must(io.ReadAll(response.Body))
}

func (e *env) expect(want int, method, path string, body any) []byte {
	e.t.Helper()
	status, answer := e.call(method, path, body)
	if status != want {
		e.t.Fatalf("%s %s: got %d %s, want %d", method, path, status, answer, want)
	}
	return answer
}

func decode[T any](data []byte) (v T) {
	err := json.Unmarshal(data, &v)
	return must(v, err)
}

// sameJSON compares an answer with JSON text, whatever the order of members.
func (e *env) sameJSON(got []byte, want string) {
	e.t.Helper()
	if !reflect.DeepEqual(decode[any](got), decode[any]([]byte(want))) {
		e.t.Fatalf("got %s, want %s", bytes.TrimSpace(got), want)
	}
}

func (e *env) tryDial(name string) (*amqp.Connection, error) {
	u := e.amqp
	u.User = url.UserPassword(e.user, e.password)
	c, err := amqp.DialConfig(u.String(), amqp.Config{Vhost: e.vhost, Properties: amqp.Table{"connection_name": name}})
	if err == nil {
		e.t.Cleanup(func() { _ = c.Close() })
	}
	return c, err
}

func (e *env) channel() *amqp.Channel {
	ch := must(must(e.tryDial("")).Channel())
	e.ok(ch.Confirm(false))
	return ch
}

// send returns once the broker has confirmed the message, or closed the channel.
func send(ch *amqp.Channel, exchange, key string, p amqp.Publishing) (acked bool) {
	confirm, err := ch.PublishWithDeferredConfirm(exchange, key, false, false, p)
	return err == nil && confirm.Wait()
}

func text(body any) amqp.Publishing {
	return amqp.Publishing{Body: fmt.Append(nil, body), DeliveryMode: amqp.Persistent}
}

func (e *env) declare(name string, arguments object) {
	e.t.Helper()
	e.status(201)(e.api.DeclareQueue(e.vhost, name, rabbithole.QueueSettings{Durable: true, Arguments: arguments}))
}

func (e *env) drain(ch *amqp.Channel, queue string) (bodies []string) {
	for {
		d, found, err := ch.Get(queue, true)
		e.ok(err)
		if !found {
			return bodies
		}
		bodies = append(bodies, string(d.Body))
	}
}

func depth(ch *amqp.Channel, queue string) func() any {
	return func() any { return must(ch.QueueDeclarePassive(queue, false, false, false, false, nil)).Messages }
}

func (e *env) refused(err error, code int, part string) {
	e.t.Helper()
	if failure, ok := errors.AsType[*amqp.Error](err); !ok || failure.Code != code || !strings.Contains(failure.Reason, part) {
		e.t.Fatalf("got %v, want %d with %q", err, code, part)
	}
}

func (e *env) closedWith(closed chan *amqp.Error, code int, part string) {
	e.t.Helper()
	select {
	case err := <-closed:
		e.refused(err, code, part)
	case <-time.After(patience):
		e.t.Fatalf("not closed with %d", code)
	}
}

func closings() chan *amqp.Error { return make(chan *amqp.Error, 1) }
