//go:build unix

package cluster

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/settmq/settmq/internal/mqtt/mqtttest"
	"github.com/settmq/settmq/internal/mqtt/packet"
)

// connection waits until the node serves.
func (n *node) connection() (conn *amqp.Connection) {
	n.t.Helper()
	eventually(n.t, n.name+" takes a client", func() bool {
		conn, _ = n.dial(0)
		return conn != nil && !conn.IsClosed()
	})
	n.t.Cleanup(func() { _ = conn.CloseDeadline(time.Now()) })
	return conn
}

func next[T any](t *testing.T, from <-chan T) (v T) {
	t.Helper()
	select {
	case v, open := <-from:
		if !open {
			t.Fatal("the client was closed")
		}
		return v
	case <-time.After(patience):
		t.Fatal("nothing came")
		return v
	}
}

func consume(t *testing.T, ch *amqp.Channel, queue string, autoAck bool) <-chan amqp.Delivery {
	t.Helper()
	deliveries, err := ch.Consume(queue, "", autoAck, false, false, false, nil)
	check(t, err)
	return deliveries
}

func receive(t *testing.T, from <-chan amqp.Delivery, body string, redelivered bool) amqp.Delivery {
	t.Helper()
	d := next(t, from)
	if string(d.Body) != body || d.Redelivered != redelivered {
		t.Fatalf("got %q, redelivered %v; want %q, %v", d.Body, d.Redelivered, body, redelivered)
	}
	return d
}

func refusedWith(err error, code int) bool {
	refusal, ok := errors.AsType[*amqp.Error](err)
	return ok && refusal.Code == code
}

// eachChange runs a test across a hand-over, with its clients on the old leader, and across
// the leader's death, with them on a follower. setUp may add flags.
func eachChange(t *testing.T, setUp func(*node), test func(t *testing.T, c *cluster, on *node, change func(), planned bool)) {
	c := newCluster(t, false)
	for _, n := range c.nodes {
		setUp(n)
	}
	leader := c.start().leader()
	test(t, c, leader, func() { c.transferTo(c.others(leader)[0]) }, true)
	leader = c.awaitWhole()
	test(t, c, c.others(leader)[0], leader.kill, false)
}

func TestAConnectionOutlastsTheLeader(t *testing.T) {
	t.Parallel()
	eachChange(t, func(*node) {}, func(t *testing.T, c *cluster, on *node, change func(), planned bool) {
		name := func(s string) string { return fmt.Sprint(s, "-", planned) }
		ch, ofLeader := on.channel(), c.leader().channel()
		check(t, ch.ExchangeDeclare(name("x"), "fanout", false, true, false, false, nil))
		var subscribers []<-chan amqp.Delivery
		for _, exclusive := range []bool{true, false} {
			q, err := ch.QueueDeclare("", false, !exclusive, exclusive, false, nil)
			check(t, errors.Join(err, ch.QueueBind(q.Name, "", name("x"), false, nil)))
			subscribers = append(subscribers, consume(t, ch, q.Name, true))
		}
		_, err := ch.QueueDeclare(name("transient"), false, false, false, false, nil)
		check(t, errors.Join(err, ch.Publish("", name("transient"), false, false, amqp.Publishing{Body: []byte("waiting")})))
		_, err = ch.QueueDeclare(name("mine"), false, false, true, false, nil)
		check(t, err)
		_, err = ofLeader.QueueDeclare(name("the leader's"), false, false, true, false, nil)
		check(t, err)
		_, err = ofLeader.QueueDeclare(name("read on the leader"), false, true, false, false, nil)
		check(t, err)
		consume(t, ofLeader, name("read on the leader"), true)

		replies := consume(t, ch, "amq.rabbitmq.reply-to", true)
		declare(t, ch, name("work"), nil)
		check(t, ch.Publish("", name("work"), false, false, amqp.Publishing{DeliveryMode: amqp.Persistent, ReplyTo: "amq.rabbitmq.reply-to", Body: []byte("1")}))
		publish(t, ch, name("work"), "2")
		check(t, ch.Qos(1, 0, false))
		work := consume(t, ch, name("work"), false)
		old := receive(t, work, "1", false)

		change()

		again := receive(t, work, "1", true)
		check(t, old.Ack(true))
		if n := declare(t, ch, name("work"), nil); n != 1 || again.DeliveryTag <= old.DeliveryTag {
			t.Errorf("after a late ack %d messages wait, and tag %d follows %d", n, again.DeliveryTag, old.DeliveryTag)
		}
		other := c.others(on)[slices.IndexFunc(c.others(on), func(n *node) bool { return n.cmd != nil })]
		check(t, other.channel().Publish("", old.ReplyTo, false, false, amqp.Publishing{Body: []byte("reply")}))
		receive(t, replies, "reply", false)
		check(t, again.Ack(false))
		check(t, receive(t, work, "2", !planned).Ack(false))

		check(t, other.channel().Publish(name("x"), "", false, false, amqp.Publishing{Body: []byte("news")}))
		for _, subscriber := range subscribers {
			receive(t, subscriber, "news", false)
		}
		expect(t, ch, name("transient"), "waiting")
		if _, err := other.channel().QueueDeclare(name("mine"), false, false, true, false, nil); !refusedWith(err, amqp.ResourceLocked) {
			t.Errorf("declaring another's exclusive queue gives %v", err)
		}
		for queue, lasts := range map[string]int{"the leader's": amqp.ResourceLocked, "read on the leader": 0} {
			_, err := other.channel().QueueDeclarePassive(name(queue), false, false, false, false, nil)
			if (planned && (err != nil) != refusedWith(err, lasts)) || planned == refusedWith(err, amqp.NotFound) {
				t.Errorf("looking for the queue %q gives %v", name(queue), err)
			}
		}
	})
}

func TestSTOMPAndMQTTClientsOutlastTheLeader(t *testing.T) {
	t.Parallel()
	stompAt, mqttAt := map[*node]string{}, map[*node]string{}
	eachChange(t, func(n *node) {
		stompAt[n], mqttAt[n] = freeAddress(), freeAddress()
		n.flags = append(n.flags, "--stomp-addr", stompAt[n], "--mqtt-addr", mqttAt[n])
	}, func(t *testing.T, _ *cluster, on *node, change func(), planned bool) {
		topic := fmt.Sprint(planned)
		conn, err := net.Dial("tcp", stompAt[on])
		check(t, errors.Join(err, conn.SetDeadline(time.Now().Add(patience))))
		defer func() { _ = conn.Close() }()
		in := bufio.NewReader(conn)
		stomp := func(frames string, want ...string) (heard string) {
			t.Helper()
			_, err := io.WriteString(conn, frames)
			for slices.ContainsFunc(want, func(w string) bool { return !strings.Contains(heard, w) }) {
				if check(t, err); strings.Contains(heard, "ERROR") {
					t.Fatalf("got %q, want %q", heard, want)
				}
				var frame string
				frame, err = in.ReadString(0)
				heard += frame
			}
			return heard
		}
		connect := func(id string, clean bool, filter string, qos uint8) *mqtttest.Client {
			client := mqtttest.Dial(mqttAt[on], func(err error) { t.Helper(); check(t, err) })
			t.Cleanup(client.Close)
			client.Connect(packet.Connect{Version: packet.V311, ClientID: id + topic, CleanStart: clean}).Subscribe(mqtttest.To(filter, qos))
			return client
		}
		stomp("CONNECT\naccept-version:1.2\n\n\x00SUBSCRIBE\nid:0\nack:client\ndestination:/topic/"+topic+"\nreceipt:on\n\n\x00", "receipt-id:on")
		subscribers := []*mqtttest.Client{connect("clean", true, topic, 0), connect("kept", false, topic, 1), connect("shared", true, "$share/g/"+topic, 1)}
		publisher, exact := connect("publisher", false, "nothing", 0), connect("exact", false, topic, 2)
		first := packet.Publish{Topic: topic, QoS: 2, ID: 1, Payload: []byte("first")}
		publisher.Send(first)
		publisher.ExpectAck(packet.TypePubrec, first.ID)
		stomp("", "first")
		for _, s := range subscribers {
			s.Receive()
		}
		inFlight := exact.Message(exact.Expect(packet.TypePublish))
		publisher.Publish(packet.Publish{Topic: "to/be/stored", QoS: 1, Retain: true, Payload: []byte("so that the rest is")})

		change()

		first.Dup = true
		publisher.Publish(first) // which is not published again
		heard := stomp("SEND\ndestination:/topic/"+topic+"\npersistent:true\nreceipt:sent\n\nsecond\x00", "receipt-id:sent", "second")
		if strings.Count(heard, "first") != 1 || !strings.Contains(heard, "redelivered:true") {
			t.Errorf("after the change STOMP gives %q", heard)
		}
		for i, s := range subscribers {
			m := s.Receive()
			if string(m.Payload) == "first" && (m.Dup || (m.QoS == 0 && !planned)) { // a crash may come before its removal is committed
				m = s.Receive()
			}
			if string(m.Payload) != "second" {
				t.Errorf("subscriber %d gets %+v", i, m)
			}
		}
		// What is in flight with QoS 2 is not sent again.
		if m := exact.Receive(); string(m.Payload) != "second" {
			t.Errorf("%+v is followed by %+v", inFlight, m)
		}
		exact.SendAck(packet.TypePubrec, inFlight.ID)
		exact.ExpectAck(packet.TypePubrel, inFlight.ID)
	})
}

// No other node can be elected meanwhile, so the same leader finds the follower's link ended.
func TestAFrozenLeaderCostsAFollowersClientsNothing(t *testing.T) {
	t.Parallel()
	c := newCluster(t, false).start()
	leader := c.leader()
	on := c.others(leader)[0]
	w, blocked := newWitness(t, on), on.connection().NotifyBlocked(make(chan amqp.Blocking, 2))
	c.others(leader)[1].kill()
	leader.signal(syscall.SIGSTOP)
	next(t, blocked)
	leader.signal(syscall.SIGCONT)
	check(t, w.probe())
}

func TestAResetOfTheLinkCostsAFollowersClientsNothing(t *testing.T) {
	t.Parallel()
	c := newCluster(t, true).start()
	leader := c.leader()
	on := c.others(leader)[0]
	w := newWitness(t, on)
	c.partition(on, broken, leader)
	c.partition(on, open, leader)
	check(t, w.probe())
}

func TestTheLeaderPublishesTheWillOfALostNodesClient(t *testing.T) {
	t.Parallel()
	c, at := newCluster(t, false), map[*node]string{}
	for _, n := range c.nodes {
		at[n] = freeAddress()
		n.flags = append(n.flags, "--mqtt-addr", at[n])
	}
	leader := c.start().leader()
	connect := func(n *node, connect packet.Connect) *mqtttest.Client {
		client := mqtttest.Dial(at[n], func(err error) { t.Helper(); check(t, err) })
		t.Cleanup(client.Close)
		connect.Version, connect.CleanStart = packet.V311, true
		return client.Connect(connect)
	}
	lost := c.others(leader)[0]
	watcher := connect(leader, packet.Connect{ClientID: "watcher"})
	watcher.Subscribe(mqtttest.To("gone", 0))
	// A second connection takes over from the first, through another node.
	connect(c.others(leader)[1], packet.Connect{ClientID: "device", Will: &packet.Publish{Topic: "gone", Payload: []byte("taken over")}})
	connect(lost, packet.Connect{ClientID: "device", Will: &packet.Publish{Topic: "gone", Payload: []byte("node lost")}})
	lost.kill()
	if got := string(watcher.Receive().Payload) + ", " + string(watcher.Receive().Payload); got != "taken over, node lost" {
		t.Errorf("the wills are %q", got)
	}
}

// witness is a connection with an exclusive queue, which has to last for as long as its
// node is with the majority.
type witness struct {
	ch         *amqp.Channel
	queue      string
	deliveries <-chan amqp.Delivery
	closed     chan *amqp.Error
	probes     int
}

func newWitness(t *testing.T, n *node) *witness {
	w := &witness{ch: n.channel()}
	w.closed = w.ch.NotifyClose(make(chan *amqp.Error, 1))
	q, err := w.ch.QueueDeclare("", false, false, true, false, nil)
	check(t, err)
	w.queue, w.deliveries = q.Name, consume(t, w.ch, q.Name, true)
	return w
}

// probe returns why a message does not come back.
func (w *witness) probe() error {
	w.probes++
	body := fmt.Sprint(w.probes)
	confirm, err := w.ch.PublishWithDeferredConfirm("", w.queue, false, false, persistent([]byte(body)))
	if err == nil && !confirm.Wait() && !w.ch.IsClosed() {
		return errors.New("a message was refused")
	}
	for timeout := time.After(patience); ; {
		select {
		case d, open := <-w.deliveries:
			if !open {
				return fmt.Errorf("it was closed: %v", <-w.closed)
			}
			if string(d.Body) == body {
				return nil
			}
		case <-timeout:
			return errors.New("a message did not come back")
		}
	}
}

// witnesses has one on each node.
type witnesses struct {
	cluster *cluster
	on      map[*node]*witness
	lasted  int
	// These are since the last check.
	faults  []string
	touched map[*node]bool
}

func (ws *witnesses) note(fault string, touched []*node) {
	for _, n := range touched {
		ws.touched[n], fault = true, fault+" "+n.name
	}
	ws.faults = append(ws.faults, fault)
}

// check follows faults. It requires the witnesses on the nodes that none has touched to have
// lasted, and replaces those of the others that have not.
func (ws *witnesses) check() {
	t, touched, faults := ws.cluster.t, ws.touched, ws.faults
	ws.touched, ws.faults = map[*node]bool{}, nil
	t.Helper()
	for _, n := range ws.cluster.nodes {
		if w := ws.on[n]; w != nil {
			err := w.probe()
			if err == nil && !touched[n] {
				ws.lasted++
			}
			if err == nil {
				continue
			}
			if !touched[n] {
				t.Errorf("%s stayed with the majority through %q, and yet its connection did not last: %v", n.name, faults, err)
			}
		}
		ws.on[n] = newWitness(t, n)
	}
}
