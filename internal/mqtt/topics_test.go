package mqtt_test

import (
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/settmq/settmq/internal/mqtt/packet"
	"github.com/settmq/settmq/internal/node"
)

func TestTopicsArriveUnchangedAndOnlyWhereTheyMatch(t *testing.T) {
	s := start(t)
	long := strings.Repeat("é", 200)
	pub := s.clean()
	for _, c := range []struct{ filter, matches, differs string }{
		{"a.b/c", "a.b/c", "a/b/c"}, {"a/b/c", "a/b/c", "a.b/c"}, {"+/c", "a.b/c", "a/b/c"}, {"a.b/+", "a.b/c.d", "a.b/c/d"},
		{"a/+/c", "a/b/c", "a.b.c"}, {"*", "*", "a"}, {"#", "a", "$a"}, {"$a/#", "$a", "a"}, {"/+", "/", "a/"},
		{long + "/1", long + "/1", long + "/2"}, {"+/1", long + "/1", long + "/2"},
	} {
		sub := s.clean(to(c.filter, 0))
		equal(t, c.filter+" with "+c.differs, pub.Publish(msg(c.differs, 1, "")), packet.NoSubscribers)
		pub.Publish(msg(c.matches, 1, ""))
		s.expect(sub, c.matches+"= q0")
		sub.Disconnect()
	}
}

func TestARoutingKeyBecomesAValidTopic(t *testing.T) {
	s := start(t)
	all, dotted, ch := s.clean(to("#", 0)), s.clean(to("a.*", 0)), s.channel()
	for key, want := range map[string]string{"a.b": "a/b", "": "/", "x.#.+": "x/\uFFFD/\uFFFD"} {
		check(t, ch.Publish("amq.topic", key, false, false, amqp.Publishing{}))
		s.expect(all, want+"= q0")
	}
	s.expect(dotted, "a/b= q0")
}

func TestAMessageTooLargeForItsClientIsSkipped(t *testing.T) {
	s := start(t)
	c := s.connect(packet.Connect{ClientID: "c", Properties: number(packet.MaximumPacketSize, 64).WithNumber(packet.TopicAliasMaximum, 1)})
	c.Subscribe(to("t", 1))
	pub := s.clean()
	for _, payload := range []string{strings.Repeat("x", 64), "first", "second"} {
		pub.Publish(msg("t", 1, payload))
	}
	s.expect(c, "t=first q1", "=second q1")
}

func withUser(m packet.Publish, name, value string) packet.Publish {
	m.Properties = m.Properties.With(packet.Property{ID: packet.UserProperty, Name: name, Value: value})
	return m
}

func TestAUserPropertyDelays(t *testing.T) {
	s := start(t, func(c *node.Config) { c.MQTTExchange = "later" })
	check(t, s.channel().ExchangeDeclare("later", "x-delayed-message", true, false, false, false, amqp.Table{"x-delayed-type": "topic"}))
	c, pub := s.clean(to("a.b/+", 1)), s.clean()
	pub.Publish(withUser(msg("a.b/c", 1, "late"), "x-delay", "3600000"))
	pub.Publish(msg("a.b/c", 1, "now"))
	s.expect(c, "a.b/c=now q1")
	s.Advance(time.Hour)
	s.expect(c, "a.b/c=late q1")
}

func TestUserPropertiesDeduplicateAndOrder(t *testing.T) {
	s := start(t)
	ch := s.channel()
	_, err := ch.QueueDeclare("jobs", true, false, false, false, amqp.Table{"x-message-deduplication": true, "x-message-group-header": "key"})
	check(t, err)
	check(t, ch.QueueBind("jobs", "#", "amq.topic", false, nil))
	pub := s.clean()
	for _, job := range [][2]string{{"1", "a"}, {"1", "a"}, {"2", "a"}, {"3", "b"}} {
		m := withUser(withUser(msg("t", 1, job[0]), "x-deduplication-header", job[0]), "key", job[1])
		equal(t, "the PUBACK", pub.Publish(withUser(m, "CC", "not a routing key")), packet.Success)
	}
	equal(t, "the messages in the queue", s.stats("jobs").Ready, 3)
	deliveries, err := ch.Consume("jobs", "", false, false, false, false, nil)
	check(t, err)
	first, second := <-deliveries, <-deliveries
	check(t, first.Ack(false))
	equal(t, "the order", string(first.Body)+string(second.Body)+string((<-deliveries).Body), "132")
}

func TestADeadLetterWithAnotherKeyGoesByThat(t *testing.T) {
	s := start(t)
	ch := s.channel()
	_, err := ch.QueueDeclare("wait", true, false, false, false,
		amqp.Table{"x-message-ttl": 0, "x-dead-letter-exchange": "amq.topic", "x-dead-letter-routing-key": "dead.letter"})
	check(t, err)
	check(t, ch.QueueBind("wait", "t", "amq.topic", false, nil))
	c := s.clean(to("dead/+", 1))
	s.clean().Publish(msg("t", 1, "x"))
	s.expect(c, "dead/letter=x q1")
}
