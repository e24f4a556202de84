package mqtt_test

import (
	"strings"
	"sync"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/settmq/settmq/internal/mqtt/mqtttest"
	"github.com/settmq/settmq/internal/mqtt/packet"
	"github.com/settmq/settmq/internal/quota"
)

func TestEveryVersionAndQoS(t *testing.T) {
	s := start(t)
	for _, v := range []packet.Version{packet.V31, packet.V311, packet.V5} {
		for granted := range uint8(3) {
			sub := s.connect(packet.Connect{Version: v, ClientID: "sub", CleanStart: true})
			pub := s.connect(packet.Connect{Version: v, ClientID: "pub", CleanStart: true})
			equal(t, "the SUBACK", sub.Subscribe(to("a/+", granted)), []byte{granted})
			for qos := range uint8(3) {
				pub.Publish(msg("a/b", qos, "x"))
				s.expect(sub, describe(msg("a/b", min(qos, granted), "x")))
			}
		}
	}
}

func TestASessionOutlastsItsConnectionAndARestart(t *testing.T) {
	s := start(t)
	c := s.connect(kept("c"))
	c.Subscribe(to("a.b/#", 1))
	pub := s.clean()
	pub.Publish(msg("a.b/1", 1, "sent"))
	first := s.expect(c, "a.b/1=sent q1")
	c.Cut()
	pub.Publish(msg("a.b/2", 1, "waiting"))
	check(t, s.Restart())

	c = s.connect(kept("c"))
	equal(t, "the session is present", c.Present, true)
	equal(t, "the packet identifier", s.expect(c, "a.b/1=sent q1 dup").ID, first.ID)
	s.expect(c, "a.b/2=waiting q1")
	equal(t, "the UNSUBACK", c.Unsubscribe("a.b/#"), []byte{0})
	equal(t, "a second UNSUBACK", c.Unsubscribe("a.b/#"), []byte{byte(packet.NoSubscription)})
	equal(t, "the PUBACK", s.clean().Publish(msg("a.b/3", 1, "")), packet.NoSubscribers)
}

func TestASessionExpiresAndLeavesNothing(t *testing.T) {
	s := start(t)
	used := func() int64 { return s.Registry().Quota().Used(quota.Topology) }
	before := used()
	c := s.connect(kept("c"))
	c.Subscribe(to("a", 0), to("b", 2), to("$share/g/c", 1))
	c.Disconnect()
	s.Advance(59 * time.Minute)
	check(t, s.Restart())
	equal(t, "the queues", s.queues(), []string{"mqtt-subscription-$share/g/c-shared", "mqtt-subscription-cqos0", "mqtt-subscription-cqos1"})
	s.Advance(time.Minute)
	equal(t, "the queues", s.queues(), nil)
	equal(t, "the quota", used(), before)
	equal(t, "the session is present", s.connect(kept("c")).Present, false)
}

func TestASessionLastsADayAtMost(t *testing.T) {
	s := start(t)
	for _, connect := range []packet.Connect{
		{Version: packet.V311, ClientID: "c"}, {ClientID: "c", Properties: number(packet.SessionExpiry, 1<<32-1)},
	} {
		s.connect(connect).Disconnect()
		s.Advance(23 * time.Hour)
		c := s.connect(connect)
		equal(t, "present within a day", c.Present, true)
		c.Disconnect()
		s.Advance(24 * time.Hour)
		c = s.connect(connect)
		equal(t, "present after a day", c.Present, false)
		c.Disconnect()
	}
}

func TestWhatEndsASession(t *testing.T) {
	s := start(t)
	for name, end := range map[string]func(*mqtttest.Client){
		"a clean start": func(*mqtttest.Client) { s.connect(packet.Connect{ClientID: "c", CleanStart: true}).Disconnect() },
		"a resume with no expiry": func(*mqtttest.Client) {
			c := s.connect(packet.Connect{ClientID: "c"})
			equal(t, "the session is present", c.Present, true)
			c.Cut()
		},
		"an expiry of 0 in DISCONNECT": func(c *mqtttest.Client) {
			c.Write((&packet.Disconnect{Properties: number(packet.SessionExpiry, 0)}).Append(nil, packet.V5))
			c.Rest()
		},
		"the deletion of its queue": func(c *mqtttest.Client) {
			_, err := s.channel().QueueDelete("mqtt-subscription-cqos1", false, false, false)
			check(t, err)
			s.closedWith(c, packet.Administrative)
		},
	} {
		c := s.connect(kept("c"))
		c.Subscribe(to("a", 1))
		end(c)
		equal(t, "the queues after "+name, s.queues(), nil)
		equal(t, "present after "+name, s.connect(kept("c")).Present, false)
	}
}

func TestASessionImportedFromRabbitMQIsResumed(t *testing.T) {
	s := start(t)
	ch := s.channel()
	_, err := ch.QueueDeclare("mqtt-subscription-oldqos1", true, false, false, false, amqp.Table{"x-expires": 86400000})
	check(t, err)
	check(t, ch.QueueBind("mqtt-subscription-oldqos1", "a.*", "amq.topic", false, nil))
	pub := s.clean()
	pub.Publish(msg("a/b", 1, "x"))
	c := s.connect(kept("old"))
	equal(t, "the session is present", c.Present, true)
	s.expect(c, "a/b=x q1")
	equal(t, "the UNSUBACK", c.Unsubscribe("a/+"), []byte{0})
	equal(t, "the PUBACK", pub.Publish(msg("a/b", 1, "")), packet.NoSubscribers)
}

func TestClientIdentifiersThatNoQueueNameHoldsStayApart(t *testing.T) {
	s := start(t)
	long := strings.Repeat("é", 500)
	ids := []string{long + "1", long + "2", "a\nb", "ab"}
	for _, id := range ids {
		c := s.connect(kept(id))
		c.Subscribe(to("t", 1))
		c.Disconnect()
	}
	equal(t, "the number of queues", len(s.queues()), len(ids))
}

func TestATakeoverFollowsWhatTheOldConnectionHasSent(t *testing.T) {
	s := start(t)
	watcher := s.clean(to("#", 0))
	connect := packet.Connect{ClientID: "c", CleanStart: true, Will: new(msg("will", 0, "gone"))}
	for range 50 {
		c := s.connect(connect)
		c.Write(packet.AppendEmpty(new(msg("last", 0, "words")).Append(nil, packet.V5), packet.TypeDisconnect))
	}
	old := s.connect(connect)
	s.connect(packet.Connect{ClientID: "c"})
	s.closedWith(old, packet.TakenOver)
	for range 50 {
		s.expect(watcher, "last=words q0")
	}
	s.expect(watcher, "will=gone q0")
}

func TestOfManyWithOneIdentifierOneIsLeft(t *testing.T) {
	s := start(t)
	var racing sync.WaitGroup
	for i := range 20 {
		racing.Go(func() {
			connect := kept("c")
			connect.Version, connect.CleanStart = packet.V5, i%3 == 0
			c := mqtttest.Dial(s.address, nil).Connect(connect)
			t.Cleanup(c.Close)
			c.Subscribe(to("a", uint8(i%3)))
		})
	}
	racing.Wait()
	equal(t, "the connections", len(s.Registry().Connections()), 1)
}

func TestWills(t *testing.T) {
	s := start(t)
	watcher := s.clean(to("#", 1))
	withWill := func(payload string, delay uint32) packet.Connect {
		connect := kept("c")
		connect.Will = &packet.Publish{Topic: "will", QoS: 1, Payload: []byte(payload), Properties: number(packet.WillDelay, delay)}
		return connect
	}
	s.connect(withWill("withdrawn", 0)).Disconnect()
	s.connect(withWill("cut", 0)).Cut()
	s.expect(watcher, "will=cut q1")

	c := s.connect(withWill("asked for", 0))
	c.Write((&packet.Disconnect{Code: 0x04}).Append(nil, packet.V5))
	s.expect(watcher, "will=asked for q1")

	s.connect(withWill("resumed in time", 60)).Cut()
	s.connect(withWill("ended by a clean start", 60)).Cut()
	s.connect(packet.Connect{ClientID: "c", CleanStart: true}).Disconnect()
	s.expect(watcher, "will=ended by a clean start q1")

	s.connect(withWill("no later than the session's end", 7200)).Cut()
	s.Advance(59 * time.Minute)
	watcher.Ping()
	s.Advance(time.Minute)
	s.expect(watcher, "will=no later than the session's end q1")
}

func TestADelayedRetainedWillOutlastsARestart(t *testing.T) {
	s := start(t)
	connect := kept("c")
	connect.Will = new(retained("will", 2, "gone"))
	connect.Will.Properties = number(packet.WillDelay, 600).WithNumber(packet.MessageExpiry, 500)
	s.connect(connect).Cut()
	check(t, s.Restart())
	early := s.clean(to("will", 2))
	early.Ping()
	s.Advance(10 * time.Minute)
	s.expect(early, "will=gone q2")
	check(t, s.Restart())
	late := s.clean(to("will", 1))
	if left := s.expect(late, "will=gone q1 retained").Properties.Number(packet.MessageExpiry, 0); left < 400 || left > 500 {
		t.Errorf("the will expires in %d s, want about 500", left)
	}
}

func TestASilentClientIsClosedAndItsWillPublished(t *testing.T) {
	s := start(t)
	watcher := s.clean(to("will", 0))
	began := time.Now()
	s.closedWith(s.connect(packet.Connect{ClientID: "c", KeepAlive: 1, Will: new(msg("will", 0, "silent"))}), packet.KeepAliveTimeout)
	if took := time.Since(began); took < 1500*time.Millisecond {
		t.Errorf("it was closed after %v", took)
	}
	s.expect(watcher, "will=silent q0")
}

func TestSharedSubscriptions(t *testing.T) {
	s := start(t)
	pub := s.clean()
	pub.Publish(retained("jobs/old", 1, "never sent to a share"))
	a, b, other := s.connect(kept("a")), s.clean(to("$share/g/jobs/+", 1)), s.clean(to("$share/h/jobs/+", 0))
	equal(t, "the SUBACK for QoS 2", a.Subscribe(to("$share/g/jobs/+", 2)), []byte{1})
	pub.Publish(msg("jobs/x", 2, "1"))
	pub.Publish(msg("jobs/x", 1, "2"))
	s.expect(other, "jobs/x=1 q0", "jobs/x=2 q0")
	toA, toB := a.Receive(), b.Receive()
	if string(toA.Payload) == string(toB.Payload) {
		t.Fatalf("both members got %q", toA.Payload)
	}
	a.SendAck(packet.TypePuback, toA.ID)
	b.Cut()
	toB.Dup = true
	a.SendAck(packet.TypePuback, s.expect(a, describe(toB)).ID)

	a.Disconnect()
	pub.Publish(msg("jobs/x", 1, "while all are away"))
	check(t, s.Restart())
	a = s.connect(kept("a"))
	s.expect(a, "jobs/x=while all are away q1")
	a.Unsubscribe("$share/g/jobs/+")
	equal(t, "the queues", s.queues(), nil)
}
