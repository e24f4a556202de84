package mqtt_test

import (
	"bytes"
	"crypto/rand"
	"flag"
	"strconv"
	"testing"

	"github.com/settmq/settmq/internal/mqtt/packet"
	"github.com/settmq/settmq/internal/node"
	"github.com/settmq/settmq/persistence"
)

var subscribers = flag.Int("subscribers", 200, "how many kept sessions get the message that is stored once")

func TestAMessageToManySubscribersIsStoredOnce(t *testing.T) {
	store := persistence.NewMemory()
	s := start(t, func(c *node.Config) { c.InMemory, c.Store = false, store })
	for i := range *subscribers {
		c := s.connect(kept(strconv.Itoa(i)))
		c.Subscribe(to("all", 1))
		c.Disconnect()
	}
	for _, size := range []int{16, 1024, 100_000} {
		payload := make([]byte, size)
		_, _ = rand.Read(payload)
		s.clean().Publish(packet.Publish{Topic: "all", QoS: 1, Payload: payload})
		copies := 0
		check(t, store.Scan(persistence.Range{Space: persistence.Replicated}, func(_, value []byte) bool {
			copies += bytes.Count(value, payload)
			return true
		}))
		equal(t, "the copies of "+strconv.Itoa(size)+" bytes", copies, 1)
	}
}
