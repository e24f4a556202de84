package mqtt_test

import (
	"fmt"
	"net"
	"reflect"
	"runtime/debug"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/settmq/settmq/internal/auth"
	"github.com/settmq/settmq/internal/blocklog"
	"github.com/settmq/settmq/internal/clock"
	"github.com/settmq/settmq/internal/commit"
	"github.com/settmq/settmq/internal/importer"
	"github.com/settmq/settmq/internal/mqtt"
	"github.com/settmq/settmq/internal/mqtt/mqtttest"
	"github.com/settmq/settmq/internal/mqtt/packet"
	"github.com/settmq/settmq/internal/node"
	"github.com/settmq/settmq/internal/pattern"
	"github.com/settmq/settmq/internal/queue"
	"github.com/settmq/settmq/internal/quota"
	"github.com/settmq/settmq/internal/session"
	"github.com/settmq/settmq/internal/vhost"
	"github.com/settmq/settmq/persistence"
)

var to = mqtttest.To

// site is a broker in memory.
type site struct {
	*node.Node
	t       testing.TB
	address string
	clients int
	dialled []*mqtttest.Client
	// registry is set where there is no node.
	registry *vhost.Registry
}

func start(t testing.TB, change ...func(*node.Config)) *site {
	if test, ok := t.(*testing.T); ok {
		test.Parallel()
	}
	return startAnother(t, change...)
}

func startAnother(t testing.TB, change ...func(*node.Config)) *site {
	c := node.Config{InMemory: true, AMQPAddr: "127.0.0.1:0", HTTPAddr: "127.0.0.1:0", MQTTAddr: "127.0.0.1:0", MemoryLimit: -1}
	for _, f := range change {
		f(&c)
	}
	n, err := node.Start(c)
	check(t, err)
	t.Cleanup(func() { check(t, n.Close()) })
	return &site{Node: n, t: t, address: n.Addrs()["mqtt"]}
}

// startCore serves MQTT with no node around it, for limits that a node's settings cannot reach.
func startCore(t *testing.T, limits quota.Limits) *site {
	t.Parallel()
	committer := commit.New(persistence.NewMemory(), nil)
	registry, err := vhost.Open(vhost.Config{
		Committer: committer, Clock: clock.Frozen(1), Tuning: blocklog.DefaultTuning(), MaxMessageSize: 1 << 20, Quota: limits,
		Seed: vhost.Seed{VHost: "/", User: "guest", Password: "guest"},
	})
	check(t, err)
	server := mqtt.NewServer(mqtt.Config{Broker: session.NewBroker(session.Config{Registry: registry, ConsumerTimeout: time.Hour}), VHost: "/"})
	l, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	go func() {
		for socket, err := l.Accept(); err == nil; socket, err = l.Accept() {
			server.Serve(socket, nil)
		}
	}()
	t.Cleanup(func() {
		check(t, l.Close())
		server.Close(nil)
		check(t, committer.Close())
	})
	return &site{t: t, address: l.Addr().String(), registry: registry}
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T any](t testing.TB, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("%s: got %+v, want %+v", what, got, want)
	}
}

func (s *site) eventually(what string, holds func() bool) {
	s.t.Helper()
	for began := time.Now(); !holds(); time.Sleep(time.Millisecond) {
		if time.Since(began) > mqtttest.Patience {
			s.t.Fatalf("gave up waiting until %s", what)
		}
	}
}

func (s *site) dial() *mqtttest.Client {
	c := mqtttest.Dial(s.address, func(err error) { s.t.Fatalf("%v\n%s", err, debug.Stack()) })
	s.t.Cleanup(c.Close)
	s.dialled = append(s.dialled, c)
	return c
}

// try connects with MQTT 5 unless told otherwise, and may be refused.
func (s *site) try(connect packet.Connect) *mqtttest.Client {
	if connect.Version == 0 {
		connect.Version = packet.V5
	}
	connect.HasUser, connect.HasPassword = connect.User != "", connect.Password != ""
	return s.dial().Connect(connect)
}

func (s *site) connect(connect packet.Connect) *mqtttest.Client {
	s.t.Helper()
	c := s.try(connect)
	equal(s.t, "the CONNACK's code", c.Code, packet.Success)
	return c
}

// clean connects a new client whose session ends with it.
func (s *site) clean(subscriptions ...packet.Subscription) *mqtttest.Client {
	s.t.Helper()
	s.clients++
	c := s.connect(packet.Connect{ClientID: fmt.Sprint("client", s.clients), CleanStart: true})
	for _, sub := range subscriptions {
		equal(s.t, "the SUBACK for "+sub.Filter, c.Subscribe(sub), []byte{sub.QoS})
	}
	return c
}

// kept returns a CONNECT whose session lasts an hour.
func kept(id string) packet.Connect {
	return packet.Connect{ClientID: id, Properties: number(packet.SessionExpiry, 3600)}
}

func number(id packet.ID, n uint32) packet.Properties { return packet.Properties{}.WithNumber(id, n) }

func msg(topic string, qos uint8, payload string) packet.Publish {
	return packet.Publish{Topic: topic, QoS: qos, Payload: []byte(payload)}
}

func retained(topic string, qos uint8, payload string) packet.Publish {
	return packet.Publish{Topic: topic, QoS: qos, Payload: []byte(payload), Retain: true}
}

func describe(m packet.Publish) string {
	text := fmt.Sprintf("%s=%s q%d", m.Topic, m.Payload, m.QoS)
	if m.Retain {
		text += " retained"
	}
	if m.Dup {
		text += " dup"
	}
	return text
}

// expect reads messages, which it does not acknowledge, and returns the last.
func (s *site) expect(c *mqtttest.Client, want ...string) (m packet.Publish) {
	s.t.Helper()
	for _, w := range want {
		m = c.Receive()
		equal(s.t, "the message", describe(m), w)
	}
	return m
}

// closedWith reads to the end, which is a DISCONNECT with the code.
func (s *site) closedWith(c *mqtttest.Client, code packet.Code) {
	s.t.Helper()
	rest := c.Rest()
	if len(rest) == 0 || rest[len(rest)-1].Type != packet.TypeDisconnect {
		s.t.Fatalf("got %v, want a DISCONNECT with 0x%02X", rest, code)
	}
	if body := rest[len(rest)-1].Body; packet.Code(body[0]) != code {
		s.t.Fatalf("got the DISCONNECT %q, want 0x%02X", body, code)
	}
}

func (s *site) queues() (names []string) {
	for _, q := range s.Registry().VHost("/").Queues() {
		names = append(names, q.Name)
	}
	return names
}

func (s *site) stats(name string) queue.Stats { return s.Registry().VHost("/").Queue(name).Stats() }

func (s *site) channel() *amqp.Channel {
	conn, err := amqp.Dial(s.URL().String())
	check(s.t, err)
	s.t.Cleanup(func() { _ = conn.Close() })
	ch, err := conn.Channel()
	check(s.t, err)
	return ch
}

func (s *site) addVHost(name string) {
	_, err := importer.Import(s.Registry(), &importer.Definitions{VHosts: []importer.Entry[vhost.Metadata]{{VHost: name}}})
	check(s.t, err)
}

// addUser adds one whose password is its name, with a pattern for its queues and one for its topics.
func (s *site) addUser(name, vhost, queues, topics string) {
	compile := func(source string) pattern.Pattern {
		p, err := pattern.Compile(source)
		check(s.t, err)
		return p
	}
	check(s.t, s.Registry().UpdateUser(name, func(u *auth.User, _ bool) error {
		names := compile(queues + `|^amq\.topic$`)
		u.Password, u.Permissions[vhost] = auth.HashPassword(name), auth.Permission{Configure: names, Write: names, Read: names}
		u.Topics = map[string]map[string]auth.TopicPermission{vhost: {"amq.topic": {Write: compile(topics), Read: compile(topics)}}}
		return nil
	}))
}

func as(user string, connect packet.Connect) packet.Connect {
	connect.User, connect.Password = user, user
	return connect
}
