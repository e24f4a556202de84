package mqtt_test

import (
	"errors"
	"math/rand/v2"
	"strconv"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/settmq/settmq/internal/mqtt/packet"
	"github.com/settmq/settmq/internal/node"
	"github.com/settmq/settmq/persistence"
)

// crashable is a broker whose next run starts from what it has committed.
type crashable struct {
	*site
	store *persistence.Memory
}

func startOn(t testing.TB, store *persistence.Memory) crashable {
	return crashable{startAnother(t, func(c *node.Config) { c.InMemory, c.Store, c.HTTPAddr = false, store, "" }), store}
}

func (s *crashable) crash() {
	left := s.store.Clone()
	for _, c := range s.dialled {
		c.Close()
	}
	check(s.t, s.Close())
	*s = startOn(s.t, left)
}

func (s *site) purge(queue string) {
	conn, err := amqp.Dial(s.URL().String())
	check(s.t, err)
	ch, err := conn.Channel()
	check(s.t, err)
	_, err = ch.QueuePurge(queue, false)
	check(s.t, errors.Join(err, conn.Close()))
}

func TestAnIdentifierIsReleasedIfItsMessageGoesAfterACrash(t *testing.T) {
	t.Parallel()
	s := startOn(t, persistence.NewMemory())
	c := s.connect(kept("c"))
	c.Subscribe(to("t", 2))
	s.clean().Publish(msg("t", 2, "first"))
	id := s.expect(c, "t=first q2").ID
	s.crash()
	s.purge("mqtt-subscription-cqos1")
	s.connect(kept("c"))
	s.crash()

	s.flood("t")
	for range 2 { // the client does not hear the first PUBREL
		c = s.connect(kept("c"))
		p := c.Next()
		for p.Type == packet.TypePublish && c.Message(p).QoS == 0 {
			p = c.Next()
		}
		equal(t, "the packet", p.Type, packet.TypePubrel)
		equal(t, "the packet identifier", c.Ack(p).ID, id)
	}
	c.SendAck(packet.TypePubcomp, id)
	m := c.Receive()
	for m.QoS == 0 {
		m = c.Receive()
	}
	equal(t, "the message", string(m.Payload), "second")
}

// The subscriber is the specification's: it takes a message for a repeat while it holds its identifier.
func TestQoS2IsExactThroughCrashesAndPurges(t *testing.T) {
	const queue, identifiers = "mqtt-subscription-cqos1", 1 << 14
	for seed := range uint64(8) {
		t.Run(strconv.FormatUint(seed, 10), func(t *testing.T) {
			t.Parallel()
			random := rand.New(rand.NewPCG(seed, 0))
			s := startOn(t, persistence.NewMemory())
			first := s.connect(kept("c"))
			first.Subscribe(to("t", 2))
			first.Disconnect()
			held, taken, owed := map[uint16]int{}, map[int]bool{}, map[int]bool{}
			for round, sent := 1, 0; round <= 25; round++ {
				// The same few identifiers come round again, unless the broker's own numbering does that.
				if random.IntN(3) > 0 {
					s.Registry().VHost("/").Queue(queue).SkipTo(uint64(round * identifiers))
				}
				pub, older := s.clean(), sent
				for range 1 + random.IntN(4) {
					sent++
					pub.Publish(msg("t", 2, strconv.Itoa(sent)))
					owed[sent] = true
				}
				if random.IntN(3) == 0 {
					s.crash()
				}

				c := s.connect(kept("c"))
				for len(owed) > 0 {
					p := c.Next()
					if p.Type == packet.TypePubrel {
						delete(held, c.Ack(p).ID)
						c.SendAck(packet.TypePubcomp, c.Ack(p).ID)
						continue
					}
					m := c.Message(p)
					n, _ := strconv.Atoi(string(m.Payload))
					if other, repeat := held[m.ID]; repeat && other != n {
						t.Fatalf("message %d is taken for a repeat of %d", n, other)
					} else if !repeat && taken[n] {
						t.Fatalf("message %d has come twice", n)
					}
					held[m.ID], taken[n] = n, true
					delete(owed, n)
					if n <= older || random.IntN(2) == 0 {
						c.SendAck(packet.TypePubrec, m.ID)
					}
				}
				if random.IntN(3) == 0 {
					c.Cut()
				}
				for range random.IntN(3) {
					s.crash()
					if random.IntN(2) == 0 {
						s.purge(queue)
					}
				}
				c.Close()
			}
		})
	}
}
