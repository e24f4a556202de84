//go:build unix

package cluster

import (
	"testing"

	"github.com/settmq/settmq/internal/mqtt/mqtttest"
	"github.com/settmq/settmq/internal/mqtt/packet"
)

func TestMQTTSessionsAndRetainedMessagesOutlastTheLeader(t *testing.T) {
	t.Parallel()
	c := newCluster(t, false)
	addresses := map[*node]string{}
	for _, n := range c.nodes {
		addresses[n] = freeAddress()
		n.flags = append(n.flags, "--mqtt-addr", addresses[n])
	}
	connect := func(n *node, id string) (client *mqtttest.Client) {
		eventually(t, "a client of MQTT is let in", func() bool {
			client = mqtttest.Dial(addresses[n], nil).Connect(packet.Connect{Version: packet.V311, ClientID: id})
			t.Cleanup(client.Close)
			return client.Err == nil && client.Code == packet.Success
		})
		return client
	}
	leader := c.start().leader()
	followers := c.others(leader)
	sub := connect(followers[0], "sub")
	sub.Subscribe(mqtttest.To("a.b/+", 2))
	sub.Disconnect()
	m := packet.Publish{Topic: "a.b/c", QoS: 2, ID: 7, Retain: true, Payload: []byte("once")}
	pub := connect(followers[1], "pub")
	pub.Send(m)
	pub.ExpectAck(packet.TypePubrec, m.ID)
	check(t, sub.Err)
	check(t, pub.Err)
	leader.kill()

	pub, m.Dup = connect(followers[0], "pub"), true
	pub.Publish(m)
	pub.Publish(packet.Publish{Topic: "a.b/d", QoS: 1, Payload: []byte("next")})
	sub, late := connect(followers[1], "sub"), connect(followers[1], "late")
	late.Subscribe(mqtttest.To("#", 1))
	got := string(sub.Receive().Payload) + " " + string(sub.Receive().Payload) + ", retained " + string(late.Receive().Payload)
	if want := "once next, retained once"; got != want {
		t.Fatalf("got %q, want %q; errors: %v, %v, %v", got, want, pub.Err, sub.Err, late.Err)
	}
}
