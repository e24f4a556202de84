package conversion

import (
	"crypto/rand"
	"net"

	"github.com/eclipse/paho.golang/paho"
)

func (s *scene) mqtt(received chan<- *paho.Publish) *paho.Client {
	c := paho.NewClient(paho.ClientConfig{
		Conn: must(net.Dial("tcp", s.mqttAddr)),
		OnPublishReceived: []func(paho.PublishReceived) (bool, error){func(p paho.PublishReceived) (bool, error) {
			received <- p.Packet
			return true, nil
		}},
	})
	must(c.Connect(s.ctx, &paho.Connect{ClientID: rand.Text(), CleanStart: true}))
	s.Cleanup(func() { s.ok(c.Disconnect(&paho.Disconnect{})) })
	return c
}

func publishMQTT(s *scene) {
	must(s.mqtt(nil).Publish(s.ctx, &paho.Publish{Topic: s.key, QoS: 1, Payload: []byte("body"), Properties: &paho.PublishProperties{
		CorrelationData: []byte("text"), ContentType: "text/plain", ResponseTopic: "re/ply", PayloadFormat: new(byte(1)), MessageExpiry: new(uint32(3600)),
		User: paho.UserProperties{{Key: "string", Value: "é"}, {Key: "twice", Value: "1"}, {Key: "twice", Value: "2"}, {Key: "x-string", Value: "s"}},
	}}))
}

func publishOddMQTT(s *scene) {
	must(s.mqtt(nil).Publish(s.ctx, &paho.Publish{Topic: s.key, Payload: []byte{0xff}, Properties: &paho.PublishProperties{CorrelationData: []byte{0, 1}}}))
}

func subscribeMQTT(s *scene) func() arrived {
	received := make(chan *paho.Publish, 1)
	must(s.mqtt(received).Subscribe(s.ctx, &paho.Subscribe{Subscriptions: []paho.SubscribeOptions{{Topic: s.key, QoS: 1}}}))
	return func() (a arrived) {
		p := await(s, received)
		a.add("topic", p.Topic)
		a.add("qos", p.QoS)
		a.add("payload", p.Payload)
		addSet(&a, "content type", p.Properties.ContentType)
		addSet(&a, "response topic", p.Properties.ResponseTopic)
		addSet(&a, "correlation data", string(p.Properties.CorrelationData))
		if format := p.Properties.PayloadFormat; format != nil {
			a.add("payload format", *format)
		}
		if seconds := p.Properties.MessageExpiry; seconds != nil {
			a.add("expiry in hours", (*seconds+1800)/3600) // it counts down
		}
		for _, u := range p.Properties.User {
			a.add("user "+u.Key, u.Value)
		}
		return a
	}
}
