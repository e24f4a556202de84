package faults

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"net"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/settmq/settmq/internal/mqtt/mqtttest"
	"github.com/settmq/settmq/internal/mqtt/packet"
)

var mqttKills = flag.Int("mqtt-kills", 4, "kill the broker this many times under MQTT clients")

// sender is the publishing side of a kept session, as the specification has it. It numbers
// its messages from 0.
type sender struct {
	qos      uint8
	next     int
	flights  map[uint16]*mqttFlight
	finished atomic.Int64
}

type mqttFlight struct {
	number   int
	released bool
}

func (s *sender) send(c *mqtttest.Client, id uint16, again bool) {
	if f := s.flights[id]; f.released {
		c.SendAck(packet.TypePubrel, id)
	} else {
		c.Send(packet.Publish{Topic: fmt.Sprint("qos", s.qos), QoS: s.qos, ID: id, Dup: again, Payload: []byte(strconv.Itoa(f.number))})
	}
}

// run goes on until the connection breaks, or without more until nothing is in flight. It
// reuses each identifier at once, which is hardest on the broker.
func (s *sender) run(c *mqtttest.Client, more bool) {
	const window = 40
	for _, id := range slices.SortedFunc(maps.Keys(s.flights), func(a, b uint16) int { return s.flights[a].number - s.flights[b].number }) {
		s.send(c, id, true)
	}
	for c.Err == nil && (more || len(s.flights) > 0) {
		for id := uint16(1); more && id <= window; id++ {
			if s.flights[id] == nil {
				s.flights[id] = &mqttFlight{number: s.next}
				s.next++
				s.send(c, id, false)
			}
		}
		switch p := c.Next(); p.Type {
		case packet.TypePubrec:
			s.flights[c.Ack(p).ID].released = true
			s.send(c, c.Ack(p).ID, false)
		case packet.TypePuback, packet.TypePubcomp:
			delete(s.flights, c.Ack(p).ID)
			s.finished.Add(1)
		}
	}
}

// receiver is the other side. It takes a message with QoS 2 at its PUBLISH, and keeps the
// identifier until its PUBREL.
type receiver struct {
	kept   map[uint16]bool
	counts [3]map[int]int // by QoS and number
	order  []int          // of those with QoS 2
}

func (r *receiver) run(c *mqtttest.Client) {
	for c.Err == nil {
		p := c.Next()
		if p.Type == packet.TypePubrel {
			delete(r.kept, c.Ack(p).ID)
			c.SendAck(packet.TypePubcomp, c.Ack(p).ID)
		}
		if p.Type != packet.TypePublish {
			continue
		}
		m := c.Message(p)
		if m.Topic == "end" {
			return
		}
		number, _ := strconv.Atoi(string(m.Payload)) // a wrong one shows in the counts
		if m.QoS == 1 {
			r.counts[1][number]++
			c.SendAck(packet.TypePuback, m.ID)
			continue
		}
		if !r.kept[m.ID] {
			r.counts[2][number]++
			r.kept[m.ID], r.order = true, append(r.order, number)
		}
		c.SendAck(packet.TypePubrec, m.ID)
	}
}

func TestKillsLoseNoMQTTMessageAndRepeatNoneWithQoS2(t *testing.T) {
	t.Parallel()
	l, err := net.Listen("tcp", fmt.Sprintf("127.0.%d.%d:0", 1+rand.IntN(250), 1+rand.IntN(250))) // an address whose ports nobody else takes
	must(t, err)
	dir, address := t.TempDir(), l.Addr().String()
	must(t, l.Close())
	connect := func(id string) *mqtttest.Client {
		c := mqtttest.Dial(address, nil).Connect(packet.Connect{Version: packet.V311, ClientID: id})
		t.Cleanup(c.Close)
		must(t, c.Err)
		return c
	}
	senders := []*sender{{qos: 1, flights: map[uint16]*mqttFlight{}}, {qos: 2, flights: map[uint16]*mqttFlight{}}}
	r := receiver{kept: map[uint16]bool{}, counts: [3]map[int]int{1: {}, 2: {}}}

	for life := 0; life <= *mqttKills; life++ {
		p, last := serve(t, dir, "--mqtt-addr", address), life == *mqttKills
		sub := connect("receiver")
		if life == 0 {
			sub.Subscribe(mqtttest.To("#", 2))
		}
		var sending, receiving sync.WaitGroup
		receiving.Go(func() { r.run(sub) })
		before := senders[1].finished.Load()
		for _, s := range senders {
			c := connect(fmt.Sprint("sender", s.qos))
			sending.Go(func() { s.run(c, !last) })
		}
		if last {
			sending.Wait()
			connect("end").Publish(packet.Publish{Topic: "end", QoS: 1})
			receiving.Wait()
			must(t, sub.Err)
			p.stop()
			break
		}
		if rand.IntN(4) > 0 { // or else during the resending
			eventually(t, "messages go through", func() bool { return senders[1].finished.Load() > before })
		}
		time.Sleep(rand.N(40 * time.Millisecond))
		p.crash()
		sending.Wait()
		receiving.Wait()
	}

	repeats := 0
	for _, s := range senders {
		if len(s.flights) > 0 || len(r.counts[s.qos]) != s.next {
			t.Fatalf("QoS %d: %d of %d messages have arrived, and %d are in flight", s.qos, len(r.counts[s.qos]), s.next, len(s.flights))
		}
		for number, n := range r.counts[s.qos] {
			repeats += n - 1
			if s.qos == 2 && n != 1 {
				t.Fatalf("message %d with QoS 2 has arrived %d times", number, n)
			}
		}
	}
	if !slices.IsSorted(r.order) {
		t.Error("the messages with QoS 2 have arrived out of order")
	}
	mustBeSound(t, dir)
	t.Logf("%d kills: %d messages with QoS 1, of which %d came again, and %d with QoS 2", *mqttKills, senders[0].next, repeats, senders[1].next)
}
