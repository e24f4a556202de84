package mqtt

import (
	"fmt"
	"strconv"
	"strings"
	"testing"

	paho3 "github.com/eclipse/paho.mqtt.golang"
)

func TestTheLowerQoSCounts(t *testing.T) {
	s := start(t)
	for _, version := range []uint{3, 4} {
		speak := func(o *paho3.ClientOptions) { o.SetProtocolVersion(version) }
		for granted := range byte(2) {
			c := s.connect3(fmt.Sprint(version, granted), speak) // RabbitMQ may cut a client that reuses an identifier at once
			equal(s, "the granted QoS", c.subscribe(s.topic("+/x"), granted), granted)
			for qos := range byte(2) {
				c.publish("a/x", qos, false, "hello")
				equal(s, "the QoS", c.expect("a/x", "hello").Qos(), min(qos, granted))
			}
			c.leave()
		}
	}
}

func TestWildcardsAndUnsubscribe(t *testing.T) {
	s := start(t)
	c := s.connect3("c")
	c.subscribe(s.topic("a/#"), 1)
	c.subscribe(s.topic("b/+"), 1)
	for _, topic := range []string{"a", "a/1/2", "b", "b/1/2", "b/1"} {
		c.publish(topic, 1, false, "")
	}
	for _, topic := range []string{"a", "a/1/2", "b/1"} {
		c.expect(topic, "")
	}
	c.done(c.Unsubscribe(s.topic("a/#")))
	c.publish("a", 1, false, "")
	c.publish("b/2", 1, false, "")
	c.expect("b/2", "")
}

func TestAKeptSessionGetsWhatItMissedInOrder(t *testing.T) {
	s := start(t)
	keep := s.keep("c")
	c := s.connect3("c", keep, func(o *paho3.ClientOptions) { o.SetAutoAckDisabled(true) })
	equal(s, "a new session is present", c.present, false)
	c.subscribe(s.topic("t"), 1)
	pub := s.connect3("pub")
	pub.publish("t", 1, false, "unacknowledged")
	c.expect("t", "unacknowledged")
	c.leave()
	for i := range 100 {
		pub.publish("t", 1, false, strconv.Itoa(i))
	}
	c = s.connect3("c", keep)
	equal(s, "the session is present", c.present, true)
	equal(s, "DUP", c.expect("t", "unacknowledged").Duplicate(), true)
	for i := range 100 {
		c.expect("t", strconv.Itoa(i))
	}
	c.leave()
	s.connect3("c").leave()
	equal(s, "present after a clean session", s.connect3("c", keep).present, false)
}

func TestARetainedMessageUntilAnEmptyOne(t *testing.T) {
	s := start(t)
	pub := s.connect3("pub")
	pub.subscribe(s.topic("t"), 1)
	for _, payload := range []string{"old", "new"} {
		pub.publish("t", 1, true, payload)
		equal(s, "retain on a live message", pub.expect("t", payload).Retained(), false)
	}
	c := s.connect3("c")
	c.subscribe(s.topic("t"), 1)
	equal(s, "retain", c.expect("t", "new").Retained(), true)
	pub.publish("t", 1, true, "")
	c.expect("t", "")
	c.subscribe(s.topic("t"), 1)
	pub.publish("t", 1, false, "live")
	c.expect("t", "live")
}

func TestATakeoverPublishesTheWill(t *testing.T) {
	s := start(t)
	watcher := s.connect3("watcher")
	watcher.subscribe(s.topic("will"), 1)
	s.connect3("polite", func(o *paho3.ClientOptions) { o.SetWill(s.topic("will"), "withdrawn", 1, false) }).leave()
	old := s.connect3("c", func(o *paho3.ClientOptions) { o.SetWill(s.topic("will"), "taken over", 1, false) })
	s.connect3("c")
	_ = await(s, "the end of the old connection", old.lost) // however it is worded
	watcher.expect("will", "taken over")
}

func TestLogins(t *testing.T) {
	s := start(t).beyondMosquitto()
	for _, c := range []struct {
		user, password string
		code           byte
	}{{"guest", "guest", 0}, {"/:guest", "guest", 0}, {"guest", "wrong", 4}, {"guest", "", 4}, {"missing:guest", "guest", 4}} {
		client, token := s.try3("c", func(o *paho3.ClientOptions) { o.SetUsername(c.user).SetPassword(c.password) })
		equal(s, "the return code for "+c.user+" with "+c.password, token.ReturnCode(), c.code)
		client.leave()
	}
	_, token := s.try3("", func(o *paho3.ClientOptions) { o.SetClientID("").SetCleanSession(false) })
	equal(s, "the return code for a kept session with no identifier", token.ReturnCode(), 2)
}

func TestWebSocket(t *testing.T) {
	s := start(t)
	if s.webURL == "" {
		t.Skip("WEB_MQTT_URL is not set")
	}
	web := s.connect3("web", func(o *paho3.ClientOptions) {
		o.Servers = nil
		o.AddBroker(s.webURL)
	})
	plain := s.connect3("plain")
	web.subscribe(s.topic("down"), 1)
	plain.subscribe(s.topic("up"), 1)
	for _, payload := range []string{"\x00\xff", strings.Repeat("long", 100_000)} {
		web.publish("up", 1, false, payload)
		plain.expect("up", payload)
		plain.publish("down", 1, false, payload)
		web.expect("down", payload)
	}
}

func TestQoS2ToAKeptSession(t *testing.T) {
	s := start(t).beyondRabbitMQ()
	keep := s.keep("c")
	c := s.connect3("c", keep)
	equal(s, "the granted QoS", c.subscribe(s.topic("t"), 2), 2)
	c.leave()
	pub := s.connect3("pub")
	for i := range 50 {
		pub.publish("t", 2, false, strconv.Itoa(i))
	}
	c = s.connect3("c", keep)
	for i := range 50 {
		equal(s, "the QoS", c.expect("t", strconv.Itoa(i)).Qos(), 2)
	}
}

func TestTopicsWithDotsAndLongOnes(t *testing.T) {
	s := start(t).beyondRabbitMQ()
	c := s.connect3("c")
	c.subscribe(s.topic("+/x"), 1)
	for _, topic := range []string{"192.168.0.1/x", strings.Repeat("long", 1000) + "/x"} {
		c.publish("a.x", 1, false, "one level")
		c.publish(topic, 1, false, "")
		c.expect(topic, "")
	}
}

func TestRetainedMessagesForAWildcard(t *testing.T) {
	s := start(t).beyondRabbitMQ()
	c := s.connect3("c")
	for _, topic := range []string{"a/1", "a/2", "b/1"} {
		c.publish(topic, 1, true, topic)
		defer c.publish(topic, 1, true, "")
	}
	c.subscribe(s.topic("+/1"), 1)
	equal(s, "retain", c.expect("a/1", "a/1").Retained(), true)
	c.expect("b/1", "b/1")
}
