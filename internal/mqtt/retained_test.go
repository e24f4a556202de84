package mqtt_test

import (
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/settmq/settmq/internal/commit"
	"github.com/settmq/settmq/internal/mqtt/mqtttest"
	"github.com/settmq/settmq/internal/mqtt/packet"
	"github.com/settmq/settmq/internal/node"
	"github.com/settmq/settmq/internal/quota"
	storecheck "github.com/settmq/settmq/internal/tool/check"
	"github.com/settmq/settmq/persistence"
)

func TestRetainedMessagesMatchWildcardsAndOutlastARestart(t *testing.T) {
	s := start(t)
	pub := s.clean()
	large := strings.Repeat("0123456789", 100_000)
	for _, m := range []packet.Publish{
		retained("a", 0, "parent"), retained("a/1", 1, "old"), retained("a/1", 2, "new"), retained("a/2", 1, "gone"), retained("a/2", 1, ""),
		retained("a/x.y", 1, "dot"), retained("ab", 1, "other"), retained("$a/1", 1, "reserved"), retained("large", 1, large+large), retained("large", 1, large),
	} {
		pub.Publish(m)
	}
	for range 2 {
		for filter, want := range map[string][]string{
			"a/#":  {"a=parent q0 retained", "a/1=new q2 retained", "a/x.y=dot q1 retained"},
			"+/1":  {"a/1=new q2 retained"},
			"$a/+": {"$a/1=reserved q1 retained"},
			"a":    {"a=parent q0 retained"},
		} {
			c := s.clean(to(filter, 2))
			s.expect(c, want...)
			c.Ping()
		}
		equal(t, "the large payload is whole", string(s.clean(to("large", 0)).Receive().Payload) == large, true)
		check(t, s.Restart())
	}
}

func TestARetainedMessageExpires(t *testing.T) {
	s := start(t)
	before := s.Registry().Quota().Used(quota.Topology)
	m := retained("t", 1, "x")
	m.Properties = number(packet.MessageExpiry, 3600)
	s.clean().Publish(m)
	s.Advance(30 * time.Minute)
	check(t, s.Restart())
	c := s.clean(to("t", 1))
	if left := c.Receive().Properties.Number(packet.MessageExpiry, 0); left > 1800 || left < 1700 {
		t.Errorf("it expires in %d s, want about 1800", left)
	}
	c.Disconnect()
	s.Advance(30 * time.Minute)
	equal(t, "the quota", s.Registry().Quota().Used(quota.Topology), before)
}

func TestManyRetainedMessagesArriveInSteps(t *testing.T) {
	const n = 30_000
	s := start(t)
	var packets []byte
	for i := range n {
		packets = new(retained(fmt.Sprintf("d/%06d", i), 0, "x")).Append(packets, packet.V5)
	}
	pub := s.clean()
	pub.Write(packets)
	pub.Ping()
	c := s.clean(to("d/+", 1))
	for i := range n {
		s.expect(c, fmt.Sprintf("d/%06d=x q0 retained", i))
	}
}

func TestANewSubscriberEndsWithTheLastValue(t *testing.T) {
	const last = 3000
	s := start(t)
	pub := mqtttest.Dial(s.address, nil).Connect(packet.Connect{Version: packet.V5})
	defer pub.Close()
	go func() {
		for i := range last + 1 {
			pub.Send(retained("t", 0, strconv.Itoa(i)))
		}
	}()
	for range 20 {
		c := s.clean()
		c.Write((&packet.Subscribe{Type: packet.TypeSubscribe, ID: 1, Subscriptions: []packet.Subscription{to("t", 0)}}).Append(nil, packet.V5))
		defer func() {
			for seen := -1; seen < last; {
				if p := c.Next(); p.Type == packet.TypePublish {
					value, _ := strconv.Atoi(string(c.Message(p).Payload))
					if value < seen {
						t.Fatalf("got %d after %d", value, seen)
					}
					seen = value
				}
			}
		}()
	}
}

func TestRetainedMessagesAreBounded(t *testing.T) {
	s := startCore(t, quota.Limits{Topology: 2 << 20})
	sub, pub := s.clean(to("t/+", 1)), s.clean()
	payload := strings.Repeat("x", 400<<10)
	for i, want := range []packet.Code{packet.Success, packet.Success, packet.QuotaExceeded} {
		equal(t, "the PUBACK", pub.Publish(retained(fmt.Sprint("t/", i), 1, payload)), want)
	}
	used, limit := s.registry.Retained()
	equal(t, "the payloads that are counted, and the limit", [2]int64{used / int64(len(payload)), limit}, [2]int64{2, 1 << 20})
	equal(t, "the PUBACK for a replacement", pub.Publish(retained("t/0", 1, payload)), packet.Success)
	old := s.connect(packet.Connect{Version: packet.V311, CleanStart: true})
	old.Send(packet.Publish{Topic: "t/2", QoS: 1, ID: 1, Retain: true, Payload: []byte(payload)})
	equal(t, "what a client of 3.1.1 gets before the close", old.Rest(), nil)
	pub.Publish(retained("t/1", 1, ""))
	equal(t, "the PUBACK once there is room", pub.Publish(retained("t/3", 2, payload)), packet.Success)
	for _, topic := range []string{"t/0", "t/1", "t/0", "t/1", "t/3"} {
		equal(t, "the topic", sub.Receive().Topic, topic)
	}
}

func TestOfflineSessionsAreBounded(t *testing.T) {
	s := startCore(t, quota.Limits{Topology: 64 << 10})
	for i := 0; ; i++ {
		c := s.try(kept(strconv.Itoa(i)))
		if c.Code != packet.Success || i == 100 {
			equal(t, "the CONNACK", c.Code, packet.QuotaExceeded)
			break
		}
		c.Disconnect()
	}
	equal(t, "an earlier session is present", s.connect(kept("0")).Present, true)
	s.clean().Ping()
}

func TestDeletingAVHostFreesItsSessionsAndRetainedMessages(t *testing.T) {
	s := start(t)
	s.addVHost("v")
	s.addUser("u", "v", ".*", ".*")
	before := s.Registry().Quota().Used(quota.Topology)
	connect := kept("away")
	connect.User, connect.Password = "v:u", "u"
	s.connect(connect).Disconnect()
	connect.ClientID = "here"
	c := s.connect(connect)
	c.Publish(retained("t", 1, "only in v"))
	other := s.clean(to("t", 0))
	other.Ping()
	other.Disconnect()

	check(t, s.Registry().DeleteVHost("v"))
	s.closedWith(c, packet.Administrative)
	left := s.Registry().Quota().Used(quota.Topology)
	if left >= before {
		t.Errorf("the quota has %d bytes, and had %d with the empty vhost", left, before)
	}
	check(t, s.Restart())
	equal(t, "the damage", s.Registry().Damaged(), 0)
	equal(t, "the quota after a restart", s.Registry().Quota().Used(quota.Topology), left)
}

// keptOpen is a store that outlasts its broker.
type keptOpen struct{ *persistence.Memory }

func (keptOpen) Close() error { return nil }

func TestDamageCostsOnlyTheRetainedMessageThatItHits(t *testing.T) {
	store := keptOpen{persistence.NewMemory()}
	on := func(c *node.Config) { c.InMemory, c.Store = false, store }
	s := start(t, on)
	pub := s.clean()
	pub.Publish(retained("in parts", 1, strings.Repeat("x", 600_000)))
	pub.Publish(retained("whole", 1, "x"))
	check(t, s.Close())

	var keys [][]byte
	check(t, commit.Load(store, commit.KindRetained, func(key, _ []byte) error {
		keys = append(keys, key)
		return nil
	}, nil))
	check(t, store.Apply(&persistence.Commit{Number: store.Last() + 1, Writes: []persistence.Write{{Key: keys[1], Value: []byte("damaged")}}}))
	report, err := storecheck.Store(store)
	check(t, err)
	equal(t, "the findings", len(report.Findings), 3)
	equal(t, "their subject", report.Findings[0].Subject, "a retained message")
	check(t, report.Repair(store))

	s = start(struct{ testing.TB }{t}, on)
	equal(t, "the damage after the repair", s.Registry().Damaged(), 0)
	s.expect(s.clean(to("#", 0)), "whole=x q0 retained")
}

func TestSubscribingOverAndOverDoesNotFillTheDisk(t *testing.T) {
	s := start(t)
	s.clean().Publish(retained("big", 1, strings.Repeat("x", 4<<20)))
	c := s.connect(packet.Connect{ClientID: "c", Properties: number(packet.ReceiveMaximum, 1)})
	c.Subscribe(to("big", 1))
	first := c.Receive()
	for range 40 {
		c.Subscribe(to("big", 1))
	}
	equal(t, "the copies that wait", s.stats("mqtt-subscription-cqos1").Ready, 17)

	c.Unsubscribe("big") // with a replay still owed
	c.Subscribe(to("other", 1))
	c.SendAck(packet.TypePuback, first.ID)
	equal(t, "the next topic", c.Receive().Topic, "big")
}

func TestWillsThatWaitAreBounded(t *testing.T) {
	const limit = 280 << 10
	s := startCore(t, quota.Limits{Topology: limit, Total: 8 << 20})
	will := func(delay uint32) *packet.Publish {
		return &packet.Publish{Topic: "will", QoS: 1, Payload: make([]byte, 60<<10), Properties: number(packet.WillDelay, delay)}
	}
	watcher := s.clean(to("will", 1))
	var leaving []*mqtttest.Client
	for i := range 6 {
		connect := kept(strconv.Itoa(i))
		connect.Will = will(600)
		leaving = append(leaving, s.connect(connect))
	}
	for _, c := range leaving {
		c.Cut()
	}
	for range 2 { // four have room for their delay
		equal(t, "the topic", watcher.Receive().Topic, "will")
	}
	watcher.Ping()

	s.registry.SetAlarm("disk", "low on disk space")
	for range 10 {
		s.connect(packet.Connect{Will: will(0)}).Cut()
	}
	if used := s.registry.Quota().Used(quota.Topology); used > limit {
		t.Errorf("during an alarm, wills take %d bytes of %d", used, limit)
	}
}
