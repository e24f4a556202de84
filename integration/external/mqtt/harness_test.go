package mqtt

import (
	"crypto/rand"
	"net"
	"os"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/eclipse/paho.golang/paho"
	paho3 "github.com/eclipse/paho.mqtt.golang"
	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/settmq/settmq/broker/brokertest"
)

const patience = time.Minute

// site is a broker, and a name that no other test uses on it.
type site struct {
	*testing.T
	url, webURL, amqpURL string
	name                 string
	own                  *brokertest.Server // nil for another broker
}

func start(t *testing.T) *site {
	t.Parallel()
	s := &site{T: t, url: os.Getenv("MQTT_URL"), webURL: os.Getenv("WEB_MQTT_URL"), amqpURL: os.Getenv("AMQP_URL"), name: "t" + rand.Text()[:12]}
	if s.url == "" {
		s.own = brokertest.New(t)
		s.url, s.webURL, s.amqpURL = "tcp://"+s.own.MQTTAddr(), s.own.WebMQTTURL(), s.own.URL()
	}
	return s
}

func (s *site) beyondRabbitMQ() *site {
	if s.own == nil && s.amqpURL != "" {
		s.Skip("RabbitMQ lacks this")
	}
	return s
}

func (s *site) beyondMosquitto() *site {
	if s.amqpURL == "" {
		s.Skip("mosquitto lacks this")
	}
	return s
}

func (s *site) check(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func equal[T any](s *site, what string, got, want T) {
	s.Helper()
	if !reflect.DeepEqual(got, want) {
		s.Fatalf("%s: got %#v, want %#v", what, got, want)
	}
}

func await[T any](s *site, what string, c <-chan T) (v T) {
	s.Helper()
	select {
	case v = <-c:
	case <-time.After(patience):
		s.Fatalf("gave up waiting for %s", what)
	}
	return v
}

// pass lets time go by, on the broker's clock if that can be moved.
func (s *site) pass(d time.Duration) {
	if s.own != nil {
		s.own.Advance(d)
	} else {
		time.Sleep(d)
	}
}

// topic puts a topic or a filter under the test's name.
func (s *site) topic(rest string) string { return s.name + "/" + rest }

func (s *site) channel() *amqp.Channel {
	conn, err := amqp.Dial(s.amqpURL)
	s.check(err)
	s.Cleanup(func() { _ = conn.Close() })
	ch, err := conn.Channel()
	s.check(err)
	return ch
}

// three is a client of MQTT 3.1.1 or 3.1.
type three struct {
	paho3.Client
	site     *site
	messages chan paho3.Message
	lost     chan error
	present  bool
}

func (s *site) try3(id string, change ...func(*paho3.ClientOptions)) (*three, *paho3.ConnectToken) {
	c := &three{site: s, messages: make(chan paho3.Message, 4096), lost: make(chan error, 1)}
	o := paho3.NewClientOptions().AddBroker(s.url).SetClientID(s.name + id).SetProtocolVersion(4).SetAutoReconnect(false).SetConnectTimeout(patience).
		SetDefaultPublishHandler(func(_ paho3.Client, m paho3.Message) { c.messages <- m }).
		SetConnectionLostHandler(func(_ paho3.Client, err error) { c.lost <- err })
	for _, f := range change {
		f(o)
	}
	c.Client = paho3.NewClient(o)
	token := c.Connect().(*paho3.ConnectToken)
	await(s, "the CONNACK", token.Done())
	c.present = token.SessionPresent()
	s.Cleanup(c.leave)
	return c, token
}

func (s *site) connect3(id string, change ...func(*paho3.ClientOptions)) *three {
	s.Helper()
	c, token := s.try3(id, change...)
	s.check(token.Error())
	return c
}

// keep asks for a session that lasts, and has the test end it.
func (s *site) keep(id string) func(*paho3.ClientOptions) {
	s.Cleanup(func() {
		c, _ := s.try3(id)
		c.leave()
	})
	return func(o *paho3.ClientOptions) { o.SetCleanSession(false) }
}

func (c *three) leave() {
	if c.IsConnectionOpen() {
		c.Disconnect(uint(patience.Milliseconds()))
	}
}

func (c *three) done(token paho3.Token) {
	c.site.Helper()
	await(c.site, "an answer", token.Done())
	c.site.check(token.Error())
}

func (c *three) subscribe(filter string, qos byte) (granted byte) {
	token := c.Subscribe(filter, qos, nil).(*paho3.SubscribeToken)
	c.done(token)
	for _, granted = range token.Result() {
	}
	return granted
}

func (c *three) publish(topic string, qos byte, retain bool, payload string) {
	c.site.Helper()
	c.done(c.Publish(c.site.topic(topic), qos, retain, payload))
}

func (c *three) expect(topic, payload string) paho3.Message {
	c.site.Helper()
	m := await(c.site, "a message", c.messages)
	equal(c.site, "the message", m.Topic()+" "+string(m.Payload()), c.site.topic(topic)+" "+payload)
	return m
}

// five is a client of MQTT 5.
type five struct {
	*paho.Client
	site         *site
	socket       net.Conn
	connack      *paho.Connack
	messages     chan *paho.Publish
	disconnected chan *paho.Disconnect
}

func (s *site) try5(connect paho.Connect) (*five, error) {
	socket, err := net.Dial("tcp", strings.TrimPrefix(s.url, "tcp://"))
	s.check(err)
	c := &five{site: s, socket: socket, messages: make(chan *paho.Publish, 4096), disconnected: make(chan *paho.Disconnect, 1)}
	c.Client = paho.NewClient(paho.ClientConfig{
		Conn: socket, PacketTimeout: patience,
		OnServerDisconnect: func(d *paho.Disconnect) { c.disconnected <- d },
		OnPublishReceived: []func(paho.PublishReceived) (bool, error){func(r paho.PublishReceived) (bool, error) {
			c.messages <- r.Packet
			return true, nil
		}},
	})
	if connect.ClientID != "" {
		connect.ClientID = s.name + connect.ClientID
	}
	connect.UsernameFlag, connect.PasswordFlag = connect.Username != "", connect.Password != nil
	s.Cleanup(func() { _ = socket.Close() })
	c.connack, err = c.Connect(s.Context(), &connect)
	return c, err
}

func (s *site) connect5(connect paho.Connect) *five {
	s.Helper()
	c, err := s.try5(connect)
	s.check(err)
	return c
}

func (s *site) clean5(id string) *five {
	return s.connect5(paho.Connect{ClientID: id, CleanStart: true})
}

func lasting(id string, seconds uint32) paho.Connect {
	return paho.Connect{ClientID: id, Properties: &paho.ConnectProperties{SessionExpiryInterval: &seconds}}
}

func (c *five) subscribe(o paho.SubscribeOptions, id int) (granted byte) {
	c.site.Helper()
	asked := &paho.Subscribe{Subscriptions: []paho.SubscribeOptions{o}}
	if id != 0 {
		asked.Properties = &paho.SubscribeProperties{SubscriptionIdentifier: &id}
	}
	answer, err := c.Subscribe(c.site.Context(), asked)
	c.site.check(err)
	return answer.Reasons[0]
}

func (c *five) listen(filter string, qos byte) *five {
	c.site.Helper()
	equal(c.site, "the granted QoS", c.subscribe(paho.SubscribeOptions{Topic: c.site.topic(filter), QoS: qos}, 0), qos)
	return c
}

// publish returns the reason code.
func (c *five) publish(p paho.Publish) byte {
	c.site.Helper()
	if p.Topic != "" {
		p.Topic = c.site.topic(p.Topic)
	}
	answer, err := c.Publish(c.site.Context(), &p)
	c.site.check(err)
	if answer == nil {
		return 0
	}
	return answer.ReasonCode
}

func (c *five) send(topic string, qos byte, payload string) byte {
	c.site.Helper()
	return c.publish(paho.Publish{Topic: topic, QoS: qos, Payload: []byte(payload)})
}

func (c *five) expect(topic, payload string) *paho.Publish {
	c.site.Helper()
	m := await(c.site, "a message", c.messages)
	equal(c.site, "the message", m.Topic+" "+string(m.Payload), c.site.topic(topic)+" "+payload)
	return m
}

// cut ends the connection with no DISCONNECT, and returns once the broker has ended its side.
func (c *five) cut() {
	c.site.check(c.socket.(*net.TCPConn).CloseWrite())
	await(c.site, "the end of the connection", c.Done())
}
