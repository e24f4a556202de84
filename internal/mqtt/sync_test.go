package mqtt_test

import (
	"bytes"
	"errors"
	"os"
	"testing"
	"time"

	"github.com/settmq/settmq/internal/mqtt/mqtttest"
	"github.com/settmq/settmq/internal/mqtt/packet"
	"github.com/settmq/settmq/internal/node"
	"github.com/settmq/settmq/internal/storetest"
)

func startGated(t *testing.T) (*site, *storetest.Gated) {
	store := storetest.NewGated()
	return start(t, func(c *node.Config) { c.InMemory, c.Store = false, store }), store
}

func encoded(m packet.Publish) []byte {
	m.ID = 9
	return m.Append(nil, packet.V5)
}

// Killing the broker cannot show this, since the kernel keeps what was written and not synced.
func TestNoAnswerComesBeforeTheSync(t *testing.T) {
	ack := func(t packet.Type, id uint16) []byte { return packet.Ack{Type: t, ID: id}.Append(nil, packet.V5) }
	subscribe := packet.Subscribe{Type: packet.TypeSubscribe, ID: 1, Subscriptions: []packet.Subscription{to("new", 1)}}
	for name, step := range map[string]struct {
		ask    func(s *site, c *mqtttest.Client) []byte
		answer packet.Type
	}{
		"QoS 1 to a kept session": {func(*site, *mqtttest.Client) []byte { return encoded(msg("away", 1, "x")) }, packet.TypePuback},
		"QoS 1 to be retained":    {func(*site, *mqtttest.Client) []byte { return encoded(retained("nobody", 1, "x")) }, packet.TypePuback},
		"QoS 2 to nobody":         {func(*site, *mqtttest.Client) []byte { return encoded(msg("nobody", 2, "x")) }, packet.TypePubrec},
		"a subscription":          {func(*site, *mqtttest.Client) []byte { return subscribe.Append(nil, packet.V5) }, packet.TypeSuback},
		"a release": {func(_ *site, c *mqtttest.Client) []byte {
			c.Write(encoded(msg("away", 2, "x")))
			c.ExpectAck(packet.TypePubrec, 9)
			return ack(packet.TypePubrel, 9)
		}, packet.TypePubcomp},
		"a receipt of QoS 2": {func(s *site, c *mqtttest.Client) []byte {
			c.Subscribe(to("here", 2))
			s.clean().Publish(msg("here", 2, "x"))
			return ack(packet.TypePubrec, c.Receive().ID)
		}, packet.TypePubrel},
		"room for a delivery with QoS 2": {func(s *site, c *mqtttest.Client) []byte {
			c.Subscribe(to("here", 2))
			pub := s.clean()
			pub.Publish(msg("here", 1, "x"))
			pub.Publish(msg("here", 2, "y"))
			return ack(packet.TypePuback, c.Receive().ID)
		}, packet.TypePublish},
	} {
		t.Run(name, func(t *testing.T) {
			s, store := startGated(t)
			away := s.connect(kept("away"))
			away.Subscribe(to("away", 2))
			away.Disconnect()
			connect := kept("c")
			connect.Properties = connect.Properties.WithNumber(packet.ReceiveMaximum, 1)
			c := s.connect(connect)
			question := step.ask(s, c)

			resume := store.Stall()
			defer resume()
			c.Write(question)
			s.eventually("a commit waits", store.Waiting)
			check(t, c.Socket.SetReadDeadline(time.Now().Add(30*time.Millisecond)))
			if _, err := c.Socket.Read(make([]byte, 1)); !errors.Is(err, os.ErrDeadlineExceeded) {
				t.Fatalf("something came before the sync: %v", err)
			}
			resume()
			c.Expect(step.answer)
		})
	}
}

func TestAnswersDoNotPileUpBehindASlowDisk(t *testing.T) {
	const n = 250_000
	s, store := startGated(t)
	c := s.clean()
	resume := store.Stall()
	defer resume()
	written := make(chan error, 1)
	go func() {
		flood := append(encoded(retained("r", 1, "x")), bytes.Repeat(encoded(msg("nobody", 1, "")), n)...)
		_, err := c.Socket.Write(packet.AppendEmpty(flood, packet.TypePingreq))
		written <- err
	}()
	v := s.Registry().VHost("/")
	published := func() uint64 { return v.TrafficOf(v.Exchange("amq.topic")).Published }
	s.eventually("many answers wait", func() bool { return published() >= 1<<17 })
	time.Sleep(200 * time.Millisecond) // for a reader that should not go on
	if published() > n {
		t.Error("the broker has read all, with no answer going out")
	}
	resume()
	for answers := 0; answers <= n; {
		if c.Next().Type == packet.TypePuback {
			answers++
		}
	}
	check(t, <-written)
}
