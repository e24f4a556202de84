package mqtt_test

import (
	"strconv"
	"testing"
	"time"

	"github.com/settmq/settmq/internal/mqtt/packet"
)

func TestAPublishWithQoS2CountsOnceUntilItIsReleased(t *testing.T) {
	s := start(t)
	sub := s.connect(kept("sub"))
	sub.Subscribe(to("t", 1))
	sub.Disconnect()
	m := packet.Publish{Topic: "t", QoS: 2, ID: 7, Payload: []byte("once")}
	pub := s.connect(kept("pub"))
	pub.Write(m.Append(m.Append(nil, packet.V5), packet.V5))
	pub.ExpectAck(packet.TypePubrec, 7)
	pub.ExpectAck(packet.TypePubrec, 7)
	check(t, s.Restart())

	pub = s.connect(kept("pub"))
	m.Dup = true
	pub.Publish(m)
	pub.SendAck(packet.TypePubrel, 7)
	equal(t, "a second PUBCOMP", pub.ExpectAck(packet.TypePubcomp, 7), packet.UnknownPacketID)
	m.Payload = []byte("new")
	pub.Publish(m)
	s.expect(s.connect(kept("sub")), "t=once q1", "t=new q1")
}

func TestADeliveryWithQoS2GoesOnWhereItWasCut(t *testing.T) {
	s := start(t)
	c := s.connect(kept("c"))
	c.Subscribe(to("t", 2))
	s.clean().Publish(msg("t", 2, "x"))
	id := s.expect(c, "t=x q2").ID
	check(t, s.Restart())

	c = s.connect(kept("c"))
	equal(t, "the packet identifier", s.expect(c, "t=x q2 dup").ID, id)
	c.SendAck(packet.TypePubrec, id)
	c.ExpectAck(packet.TypePubrel, id)
	check(t, s.Restart())

	c = s.connect(kept("c"))
	c.ExpectAck(packet.TypePubrel, id)
	c.SendAck(packet.TypePubcomp, id)
	c.Disconnect()
	c = s.connect(kept("c"))
	s.clean().Publish(msg("t", 2, "next"))
	s.expect(c, "t=next q2")
}

// flood fills the sequence numbers between two messages that get one packet identifier.
func (s *site) flood(topic string) {
	var packets []byte
	for range 1<<14 - 1 {
		packets = new(msg(topic, 0, "")).Append(packets, packet.V5)
	}
	pub := s.clean()
	pub.Write(packets)
	pub.Publish(msg(topic, 2, "second"))
}

func TestAnIdentifierIsNotReusedBeforeItsPubcomp(t *testing.T) {
	s := start(t)
	c := s.connect(kept("c"))
	c.Subscribe(to("t", 2))
	s.clean().Publish(msg("t", 2, "first"))
	id := s.expect(c, "t=first q2").ID
	c.SendAck(packet.TypePubrec, id)
	c.ExpectAck(packet.TypePubrel, id)
	s.flood("t")
	for range 1<<14 - 1 {
		s.expect(c, "t= q0")
	}
	c.Ping()
	c.SendAck(packet.TypePubcomp, id)
	equal(t, "the packet identifier", s.expect(c, "t=second q2").ID, id)
}

func TestTheIdentifierOfAMessageThatExpiredInFlightIsReleased(t *testing.T) {
	s := start(t)
	c := s.connect(kept("c"))
	c.Subscribe(to("t", 2))
	first := msg("t", 2, "first")
	first.Properties = number(packet.MessageExpiry, 600)
	s.clean().Publish(first)
	id := s.expect(c, "t=first q2").ID
	c.Cut()
	s.Advance(11 * time.Minute)
	s.flood("t")
	c = s.connect(kept("c"))
	for range 1<<14 - 1 {
		s.expect(c, "t= q0")
	}
	c.ExpectAck(packet.TypePubrel, id)
	c.SendAck(packet.TypePubcomp, id)
	equal(t, "the packet identifier", s.expect(c, "t=second q2").ID, id)
}

func TestARefusedMessageLeavesNoIdentifierBehind(t *testing.T) {
	s := start(t)
	c := s.connect(kept("c"))
	c.Subscribe(to("t", 2))
	s.clean().Publish(msg("t", 2, "first"))
	id := s.expect(c, "t=first q2").ID
	c.Write(packet.Ack{Type: packet.TypePubrec, ID: id, Code: packet.QuotaExceeded}.Append(nil, packet.V5))
	c.Disconnect()
	c = s.connect(kept("c"))
	s.Registry().VHost("/").Queue("mqtt-subscription-cqos1").SkipTo(1 << 14)
	s.clean().Publish(msg("t", 2, "second"))
	equal(t, "the packet identifier", s.expect(c, "t=second q2").ID, id)
}

func TestReceiveMaximumCountsUntilPubcomp(t *testing.T) {
	s := start(t)
	c := s.connect(packet.Connect{ClientID: "c", Properties: number(packet.ReceiveMaximum, 1)})
	c.Subscribe(to("t", 2))
	pub := s.clean()
	pub.Publish(msg("t", 2, "1"))
	pub.Publish(msg("t", 1, "2"))
	pub.Publish(msg("t", 1, "3"))
	id := s.expect(c, "t=1 q2").ID
	c.SendAck(packet.TypePubrec, id)
	c.ExpectAck(packet.TypePubrel, id)
	c.Ping()
	c.SendAck(packet.TypePubcomp, id)
	id = s.expect(c, "t=2 q1").ID
	c.Ping()
	c.SendAck(packet.TypePuback, id)
	s.expect(c, "t=3 q1")
}

func TestAcknowledgementsKeepTheOrderOfTheirMessages(t *testing.T) {
	s := start(t)
	c := s.connect(kept("sub"))
	c.Subscribe(to("stored", 1))
	c.Disconnect()
	pub := s.connect(kept("pub"))
	types := []packet.Type{packet.TypePuback, packet.TypePubrec}
	for id := range uint16(600) {
		pub.Send(packet.Publish{Topic: []string{"stored", "nobody's", "nobody's"}[id%3], QoS: uint8(1 + id%2), ID: id + 1})
	}
	for id := range uint16(600) {
		want := []packet.Code{packet.Success, packet.NoSubscribers, packet.NoSubscribers}[id%3]
		equal(t, "the code of "+strconv.Itoa(int(id)), pub.ExpectAck(types[id%2], id+1), want)
	}
}

func TestTooManyUnreleasedMessagesEndTheConnection(t *testing.T) {
	s := start(t)
	c := s.clean()
	for id := range uint16(1025) {
		c.Send(packet.Publish{Topic: "t", QoS: 2, ID: id + 1})
	}
	s.closedWith(c, packet.TooManyInFlight)
}
