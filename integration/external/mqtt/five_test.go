package mqtt

import (
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/eclipse/paho.golang/paho"
	amqp "github.com/rabbitmq/amqp091-go"
)

func TestRequestAndResponseKeepEveryProperty(t *testing.T) {
	s := start(t)
	server, asker := s.clean5("server").listen("ask", 1), s.clean5("asker").listen("answer", 1)
	sent := paho.PublishProperties{
		ContentType: "text/plain", CorrelationData: []byte{0, 255}, ResponseTopic: s.topic("answer"), PayloadFormat: new(byte(1)),
		User: paho.UserProperties{{Key: "z", Value: "1"}, {Key: "a", Value: "2"}, {Key: "z", Value: "3"}},
	}
	asker.publish(paho.Publish{Topic: "ask", QoS: 1, Payload: []byte("?"), Properties: &sent})
	got := server.expect("ask", "?").Properties
	equal(s, "the properties", *got, sent)
	server.publish(paho.Publish{
		Topic: strings.TrimPrefix(got.ResponseTopic, s.topic("")), QoS: 1, Properties: &paho.PublishProperties{CorrelationData: got.CorrelationData},
	})
	equal(s, "the correlation data", asker.expect("answer", "").Properties.CorrelationData, sent.CorrelationData)
}

func TestReasonCodes(t *testing.T) {
	s := start(t)
	c := s.connect5(paho.Connect{CleanStart: true})
	equal(s, "an identifier is assigned", c.connack.Properties.AssignedClientID != "", true)
	equal(s, "the PUBACK with no subscriber", c.send("t", 1, ""), 0x10)
	c.listen("t", 1)
	equal(s, "the PUBACK", c.send("t", 1, ""), 0)
	answer, err := c.Unsubscribe(t.Context(), &paho.Unsubscribe{Topics: []string{s.topic("t"), s.topic("other")}})
	s.check(err)
	equal(s, "the UNSUBACK", answer.Reasons, []byte{0, 0x11})
}

func TestReasonCodesOfALoginAndATakeover(t *testing.T) {
	s := start(t).beyondMosquitto()
	c, _ := s.try5(paho.Connect{ClientID: "c", Username: "guest", Password: []byte("wrong")})
	equal(s, "the CONNACK", c.connack.ReasonCode, 0x86)
	old := s.clean5("c")
	s.clean5("c")
	equal(s, "the DISCONNECT", await(s, "a DISCONNECT", old.disconnected).ReasonCode, 0x8E)
}

func TestSessionExpiry(t *testing.T) {
	s := start(t)
	c := s.connect5(lasting("c", 600)).listen("t", 1)
	c.cut()
	c = s.connect5(lasting("c", 1))
	equal(s, "the session is present", c.connack.SessionPresent, true)
	c.cut()
	s.pass(3 * time.Second)
	equal(s, "the PUBACK", s.clean5("pub").send("t", 1, ""), 0x10)
	equal(s, "present after its expiry", s.connect5(lasting("c", 0)).connack.SessionPresent, false)
}

func TestMessageExpiry(t *testing.T) {
	s := start(t)
	s.connect5(lasting("c", 600)).listen("t", 1).cut()
	pub := s.clean5("pub")
	for _, seconds := range []uint32{1, 600} {
		pub.publish(paho.Publish{Topic: "t", QoS: 1, Payload: []byte(strconv.Itoa(int(seconds))), Properties: &paho.PublishProperties{MessageExpiry: &seconds}})
	}
	s.pass(3 * time.Second)
	if left := *s.connect5(lasting("c", 0)).expect("t", "600").Properties.MessageExpiry; left > 598 || left < 500 {
		t.Errorf("%d s are left of 600, after 3", left)
	}
}

func TestWillDelay(t *testing.T) {
	s := start(t)
	watcher := s.clean5("watcher").listen("will", 1)
	leave := func(id, payload string, delay uint32) {
		connect := lasting(id, 600)
		connect.WillMessage = &paho.WillMessage{Topic: s.topic("will"), QoS: 1, Payload: []byte(payload)}
		connect.WillProperties = &paho.WillProperties{WillDelayInterval: &delay, User: paho.UserProperties{{Key: "k", Value: "v"}}}
		s.connect5(connect).listen("other", 1).cut()
	}
	leave("resumes", "withdrawn", 300)
	s.connect5(lasting("resumes", 0)).cut()
	leave("c", "delayed", 2)
	s.pass(2 * time.Second)
	equal(s, "the user property", watcher.expect("will", "delayed").Properties.User.Get("k"), "v")
	s.connect5(lasting("c", 0)).cut()
}

func TestTopicAliases(t *testing.T) {
	s := start(t).beyondMosquitto() // which gives none itself
	sub := s.connect5(paho.Connect{ClientID: "sub", CleanStart: true, Properties: &paho.ConnectProperties{TopicAliasMaximum: new(uint16(1))}}).listen("+", 1)
	pub := s.clean5("pub")
	equal(s, "the broker's maximum", *pub.connack.Properties.TopicAliasMaximum, 16)
	for _, topic := range []string{"a", "", "b", ""} {
		pub.publish(paho.Publish{Topic: topic, QoS: 1, Properties: &paho.PublishProperties{TopicAlias: new(uint16(16))}})
	}
	equal(s, "the first alias", sub.expect("a", "").Properties.TopicAlias, new(uint16(1)))
	equal(s, "the same again", sub.expect("a", "").Properties.TopicAlias, new(uint16(1))) // Paho puts the topic back
	equal(s, "the alias past the maximum", sub.expect("b", "").Properties.TopicAlias, nil)
	sub.expect("b", "")
}

func TestSubscriptionOptionsOutlastAConnection(t *testing.T) {
	s := start(t)
	c, other := s.connect5(lasting("c", 600)), s.clean5("other")
	c.subscribe(paho.SubscribeOptions{Topic: s.topic("t"), QoS: 1, NoLocal: true, RetainAsPublished: true, RetainHandling: 2}, 268_435_455)
	c.cut()
	c = s.connect5(lasting("c", 0))
	c.send("t", 1, "own")
	for _, payload := range []string{"another's", ""} {
		other.publish(paho.Publish{Topic: "t", QoS: 1, Retain: true, Payload: []byte(payload)})
		m := c.expect("t", payload)
		equal(s, "retain", m.Retain, true)
		equal(s, "the subscription identifier", m.Properties.SubscriptionIdentifier, new(268_435_455))
	}
}

func TestRetainHandling(t *testing.T) {
	s := start(t)
	c := s.clean5("c")
	c.publish(paho.Publish{Topic: "t", QoS: 1, Retain: true, Payload: []byte("retained")})
	defer c.publish(paho.Publish{Topic: "t", QoS: 1, Retain: true})
	for _, step := range []struct {
		handling byte
		sent     bool
	}{{1, true}, {1, false}, {2, false}, {0, true}} {
		c.subscribe(paho.SubscribeOptions{Topic: s.topic("t"), QoS: 1, RetainHandling: step.handling}, 0)
		if step.sent {
			c.expect("t", "retained")
		}
		c.send("t", 1, "live")
		c.expect("t", "live")
	}
}

func TestASharedSubscriptionGivesEachMessageToOneMember(t *testing.T) {
	s := start(t).beyondRabbitMQ()
	members := []*five{s.clean5("a"), s.clean5("b")}
	for _, c := range members {
		c.subscribe(paho.SubscribeOptions{Topic: "$share/g/" + s.topic("+"), QoS: 1}, 0)
	}
	pub := s.clean5("pub")
	var got, want []string
	for i := range 10 {
		want = append(want, strconv.Itoa(i))
		pub.send("t", 1, want[i])
	}
	for i := range want {
		got = append(got, string(await(s, "a message", members[i%2].messages).Payload))
	}
	slices.Sort(got)
	equal(s, "what the members got", got, want)
}

func TestQoS2(t *testing.T) {
	s := start(t).beyondRabbitMQ()
	c := s.clean5("c").listen("t", 2)
	for qos := range byte(3) {
		c.send("t", qos, "x")
		equal(s, "the QoS", c.expect("t", "x").QoS, qos)
	}
}

func TestToAMQP(t *testing.T) {
	s := start(t).beyondMosquitto()
	ch := s.channel()
	q, err := ch.QueueDeclare("", false, true, true, false, nil)
	s.check(err)
	s.check(ch.QueueBind(q.Name, s.name+".#", "amq.topic", false, nil))
	deliveries, err := ch.Consume(q.Name, "", true, false, false, false, nil)
	s.check(err)
	c := s.clean5("c")
	c.publish(paho.Publish{Topic: "a.b/c", QoS: 1, Payload: []byte("x"), Properties: &paho.PublishProperties{
		ContentType: "text/plain", CorrelationData: []byte("id"), ResponseTopic: "reply/here", MessageExpiry: new(uint32(600)),
		User: paho.UserProperties{{Key: "k", Value: "first"}, {Key: "k", Value: "second"}},
	}})
	d := await(s, "a delivery", deliveries)
	equal(s, "the delivery", []any{d.RoutingKey, string(d.Body), d.DeliveryMode, d.ContentType, d.CorrelationId, d.Expiration, d.Headers},
		[]any{s.name + ".a.b.c", "x", uint8(2), "text/plain", "id", "600000", amqp.Table{"k": "first", "x-reply-to-topic": "reply.here"}})

	c.publish(paho.Publish{Topic: "t", Properties: &paho.PublishProperties{CorrelationData: []byte{0, 255}}})
	d = await(s, "a delivery", deliveries)
	equal(s, "the delivery", []any{d.DeliveryMode, d.CorrelationId, d.Headers}, []any{uint8(1), "", amqp.Table{"x-correlation-id": "\x00\xff"}})
}

func TestFromAMQP(t *testing.T) {
	s := start(t).beyondMosquitto()
	c, ch := s.clean5("c").listen("+/c", 1), s.channel()
	s.check(ch.Publish("amq.topic", s.name+".a.c", false, false, amqp.Publishing{
		Body: []byte("x"), DeliveryMode: 2, ContentType: "text/plain", CorrelationId: "id", Expiration: "600000",
		Headers: amqp.Table{"x-reply-to-topic": "reply.here", "text": "v", "number": int32(7), "flag": true, "table": amqp.Table{}, "list": []any{}},
	}))
	m := c.expect("a/c", "x")
	p := m.Properties
	slices.SortFunc(p.User, func(a, b paho.UserProperty) int { return strings.Compare(a.Key, b.Key) })
	equal(s, "the message", []any{m.QoS, p.ContentType, string(p.CorrelationData), p.ResponseTopic, p.User},
		[]any{byte(1), "text/plain", "id", "reply/here", paho.UserProperties{{Key: "flag", Value: "true"}, {Key: "number", Value: "7"}, {Key: "text", Value: "v"}}})
	if left := p.MessageExpiry; s.own != nil && (left == nil || *left < 500 || *left > 600) { // RabbitMQ tells none
		t.Errorf("the expiry is %v, want about 600", left)
	}
	s.check(ch.Publish("amq.topic", s.name+".b.c", false, false, amqp.Publishing{}))
	equal(s, "the QoS of a transient message", c.expect("b/c", "").QoS, 0)
}

func TestAQueueThatRefusesSaysSo(t *testing.T) {
	s := start(t).beyondMosquitto()
	ch := s.channel()
	q, err := ch.QueueDeclare("", false, true, true, false, amqp.Table{"x-max-length": 1, "x-overflow": "reject-publish"})
	s.check(err)
	s.check(ch.QueueBind(q.Name, s.name+".t", "amq.topic", false, nil))
	c := s.clean5("c")
	c.send("t", 1, "")
	answer, _ := c.Publish(t.Context(), &paho.Publish{Topic: s.topic("t"), QoS: 1})
	equal(s, "the PUBACK", answer.ReasonCode, 0x83)
}

func TestASessionsQueueHasRabbitMQsName(t *testing.T) {
	s := start(t).beyondMosquitto()
	s.connect5(lasting("c", 600)).listen("t", 1).cut()
	s.clean5("pub").send("t", 1, "")
	q, err := s.channel().QueueDeclarePassive("mqtt-subscription-"+s.name+"cqos1", true, false, false, false, nil)
	s.check(err)
	equal(s, "its messages", q.Messages, 1)
	s.clean5("c")
}
