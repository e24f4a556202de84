package session_test

import (
	"net"
	"slices"
	"testing"

	"github.com/settmq/settmq/internal/mqtt/mqtttest"
	"github.com/settmq/settmq/internal/mqtt/packet"
)

func (s *simulation) connectMQTT(m *member, id string, clean bool) *mqtttest.Client {
	near, far := net.Pipe()
	m.mqtt.Serve(far, nil)
	connect := packet.Connect{Version: packet.V5, ClientID: id, CleanStart: clean, HasUser: true, User: "guest", HasPassword: true, Password: "guest"}
	connect.Properties = connect.Properties.WithNumber(packet.ReceiveMaximum, 8)
	if !clean {
		connect.Properties = connect.Properties.WithNumber(packet.SessionExpiry, 3600)
	}
	c := mqtttest.Over(near, nil).Connect(connect)
	check(s.t, c.Err)
	s.t.Cleanup(c.Close)
	return c
}

// publishExactlyOnce sends a stream to the topic of that name, with some messages of QoS 1 in between.
func (s *simulation) publishExactlyOnce(m *member, stream string) {
	c := s.connectMQTT(m, "to "+stream, true)
	s.repeat(stream, func(sent int) (int, error) {
		n := 1 + s.roll(12)
		for i := range n {
			c.Send(packet.Publish{Topic: stream, QoS: 2, ID: uint16(1 + i), Payload: body(stream, sent+i)})
		}
		for i := range n {
			c.ExpectAck(packet.TypePubrec, uint16(1+i))
		}
		for i := range n {
			c.SendAck(packet.TypePubrel, uint16(1+i))
			c.ExpectAck(packet.TypePubcomp, uint16(1+i))
		}
		c.Publish(packet.Publish{Topic: stream, QoS: 1})
		return n, c.Err
	})
}

// subscribeExactlyOnce requires each message of a stream to be sent once, and in order.
func (s *simulation) subscribeExactlyOnce(m *member, stream string, clean bool) {
	c, next := s.connectMQTT(m, stream, clean), s.receivedFrom(stream)
	c.Subscribe(mqtttest.To(stream, 2))
	go func() {
		for p := c.Next(); c.Err == nil; p = c.Next() {
			if p.Type == packet.TypePubrel {
				c.SendAck(packet.TypePubcomp, c.Ack(p).ID)
				continue
			}
			if p.Type != packet.TypePublish {
				return
			}
			message := c.Message(p)
			if message.QoS == 1 {
				c.SendAck(packet.TypePuback, message.ID)
				continue
			}
			s.mu.Lock()
			if !slices.Equal(message.Payload, body(stream, next[stream])) {
				s.t.Errorf("MQTT gives %.20q where %d is next", message.Payload, next[stream])
			}
			next[stream]++
			s.mu.Unlock()
			s.dawdle()
			c.SendAck(packet.TypePubrec, message.ID)
		}
	}()
}

func TestAnIdentifierOfQoS2OutlastsItsMemberAndItsMessage(t *testing.T) {
	const own, identifiers = "mqtt-subscription-cqos1", 1 << 14
	for name, lost := range map[string]int{"the leader": 0, "a follower": 1} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t, 1)
			s, m, rest := &simulation{world: w}, w.members[lost], []*member{w.members[1-lost], w.members[2]}
			c, pub := s.connectMQTT(m, "c", false), s.connectMQTT(rest[1], "pub", true)
			c.Subscribe(mqtttest.To("t", 2))
			pub.Publish(packet.Publish{Topic: "t", QoS: 2, Payload: []byte("first")})
			id := c.Receive().ID
			check(t, c.Err)
			if lost == 0 {
				w.end(true)
				w.elect(2, rest...)
			} else {
				m.cut()
			}
			m.carrier.Stop()
			m.mqtt.Drop()

			ch := w.channel(w.dial(rest[0]))
			eventually(t, "the message is purged", func() bool {
				n, err := ch.QueuePurge(own, false)
				check(t, err)
				return n == 1
			})
			w.end(true)
			w.elect(2, rest...)
			w.leader.registry.VHost("/").Queue(own).SkipTo(identifiers)
			pub.Publish(packet.Publish{Topic: "t", QoS: 2, Payload: []byte("second")})
			c = s.connectMQTT(rest[0], "c", false)
			c.ExpectAck(packet.TypePubrel, id)
			c.SendAck(packet.TypePubcomp, id)
			if m := c.Receive(); c.Err != nil || m.ID != id || string(m.Payload) != "second" {
				t.Fatalf("got %q as %d, want the second as %d: %v", m.Payload, m.ID, id, c.Err)
			}
		})
	}
}
