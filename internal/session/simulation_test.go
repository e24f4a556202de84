package session_test

import (
	"context"
	"flag"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	client "github.com/rabbitmq/amqp091-go"
)

var seeds = flag.Int("seeds", 3, "how many worlds TestCarriedSessions simulates")

// A world's weather is the worst that happens in it.
const (
	handOvers = iota
	crashes
	cuts
)

// simulation has every member publish, consume and transact through changes of leader.
type simulation struct {
	*world
	weather     int
	stop        context.Context
	connections []*client.Connection
	publishers  sync.WaitGroup
	consumers   sync.WaitGroup
	steps       []*atomic.Int64 // of each publisher

	mu       sync.Mutex
	sent     map[string]int            // by stream; all are confirmed in the end
	received map[string]map[string]int // by queue and then by stream: how many, with no gap
}

func body(stream string, n int) []byte {
	b := fmt.Appendf(nil, "%s %d ", stream, n)
	if n%97 == 0 {
		b = append(b, make([]byte, 200<<10)...)
	}
	return b
}

func parse(d *client.Delivery) (stream string, n int) {
	_, _ = fmt.Sscan(string(d.Body[:min(len(d.Body), 40)]), &stream, &n)
	return stream, n
}

func (s *simulation) connect(m *member) *client.Channel {
	conn := s.dial(m)
	s.connections = append(s.connections, conn)
	return s.channel(conn)
}

// declare makes a queue that gets all of an exchange's messages.
func (s *simulation) declare(ch *client.Channel, name, exchange string, durable, exclusive bool, arguments client.Table) string {
	q, err := ch.QueueDeclare(name, durable, false, exclusive, false, arguments)
	check(s.t, err)
	check(s.t, ch.QueueBind(q.Name, "", exchange, false, nil))
	return q.Name
}

// repeat runs step until the simulation stops, with the number of messages sent so far.
func (s *simulation) repeat(stream string, step func(sent int) (more int, err error)) {
	steps := new(atomic.Int64)
	s.steps = append(s.steps, steps)
	s.publishers.Go(func() {
		for sent := 0; s.stop.Err() == nil; steps.Add(1) {
			more, err := step(sent)
			if err != nil {
				s.t.Errorf("%s, after %d messages: %v", stream, sent, err)
				return
			}
			sent += more
			s.mu.Lock()
			s.sent[stream] = sent
			s.mu.Unlock()
			s.dawdle()
			time.Sleep(time.Duration(steps.Load()) * 50 * time.Microsecond) // so that a slow machine is given no more to do
		}
	})
}

// publish has several runs in flight, among them messages that come back.
func (s *simulation) publish(ch *client.Channel, stream, exchange string, mode uint8) {
	check(s.t, ch.Confirm(false))
	returned, unroutable := ch.NotifyReturn(make(chan client.Return, 64)), 0
	s.repeat(stream, func(sent int) (int, error) {
		var confirms []*client.DeferredConfirmation
		n := 1 + s.roll(12)
		for i := range n {
			c, err := ch.PublishWithDeferredConfirm(exchange, "", false, false, client.Publishing{DeliveryMode: mode, Body: body(stream, sent+i)})
			if confirms = append(confirms, c); err == nil && s.roll(8) == 0 {
				c, err = ch.PublishWithDeferredConfirm("", "nowhere", true, false, client.Publishing{DeliveryMode: mode})
				confirms, unroutable = append(confirms, c), unroutable+1
			}
			if err != nil {
				return 0, err
			}
		}
		if slices.ContainsFunc(confirms, func(c *client.DeferredConfirmation) bool { return !c.Wait() }) {
			return 0, fmt.Errorf("a message is not confirmed, and the channel is closed: %v", ch.IsClosed())
		}
		if len(returned) != unroutable {
			return 0, fmt.Errorf("%d of %d unroutable messages have come back before their confirms", len(returned), unroutable)
		}
		for ; unroutable > 0; unroutable-- {
			<-returned
		}
		return n, nil
	})
}

func (s *simulation) transact(ch *client.Channel, stream, exchange string) {
	check(s.t, ch.Tx())
	s.repeat(stream, func(sent int) (int, error) {
		for i := range 3 {
			m := client.Publishing{DeliveryMode: client.Persistent, Headers: client.Table{"key": stream}, Body: body(stream, sent+i)}
			if err := ch.Publish(exchange, "", false, false, m); err != nil {
				return 0, err
			}
		}
		return 3, ch.TxCommit()
	})
}

func (s *simulation) receivedFrom(queue string) map[string]int {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.received[queue] == nil {
		s.received[queue] = map[string]int{}
	}
	return s.received[queue]
}

// displace has a consumer of a quorum queue be the active one, until one of a higher priority comes.
func (s *simulation) displace(low, high *client.Channel, queue string) (displaced <-chan client.Delivery) {
	displaced, err := low.Consume(queue, "", false, false, false, false, client.Table{"x-priority": -1})
	check(s.t, err)
	check(s.t, low.Publish("", queue, false, false, client.Publishing{}))
	check(s.t, low.Tx())
	check(s.t, (<-displaced).Ack(false))
	check(s.t, low.TxCommit())
	s.consume(high, queue, false, true)
	return displaced
}

// consume requires each stream in order with no gap, and any repeat to be flagged. It keeps
// its acks back for a while, so that many of them come after a change of leader.
func (s *simulation) consume(ch *client.Channel, queue string, autoAck, repeats bool) {
	check(s.t, ch.Qos(40, 0, false))
	deliveries, err := ch.Consume(queue, "", autoAck, queue == "classic" && s.weather < cuts, false, false, nil)
	check(s.t, err)
	next, shared := s.receivedFrom(queue), queue == "keyed" // one consumer's first copy may come after another's repeat
	s.consumers.Go(func() {
		for d := range deliveries {
			stream, n := parse(&d)
			s.mu.Lock()
			if want := next[stream]; n > want || (n < want && !shared && (!repeats || !d.Redelivered)) || !slices.Equal(d.Body, body(stream, n)) {
				s.t.Errorf("%s gives %d of %s, redelivered %v, where %d is next", queue, n, stream, d.Redelivered, want)
			}
			next[stream] = max(next[stream], n+1)
			s.mu.Unlock()
			if !autoAck && s.roll(10) == 0 {
				s.dawdle()
			}
			if !autoAck {
				_ = d.Ack(s.roll(2) == 0) // it fails only at the end
			}
		}
	})
}

// move takes each message from one queue and publishes it, in a transaction. One that settles a
// delivery of the last leader fails, and closes its channel.
func (s *simulation) move(conn *client.Connection, from, to string) {
	s.consumers.Go(func() {
		for {
			ch, err := conn.Channel()
			if err != nil || ch.Tx() != nil || ch.Qos(200, 0, false) != nil {
				return
			}
			deliveries, _ := ch.Consume(from, "", false, false, false, false, nil) // the next channel tells
			for deliveries != nil && err == nil {
				d, open := <-deliveries
				if !open {
					break
				}
				_, _ = ch.Publish("", to, false, false, client.Publishing{DeliveryMode: client.Persistent, Body: d.Body}), d.Ack(false) // the commit tells
				if s.roll(5) == 0 || s.isLast(&d) {
					err = ch.TxCommit()
				}
			}
			if err != nil && !strings.Contains(err.Error(), "the cluster's leader has changed") && s.stop.Err() == nil {
				s.t.Errorf("a transaction fails with %v", err)
			}
		}
	})
}

// isLast reports whether nothing is known to follow a delivery.
func (s *simulation) isLast(d *client.Delivery) bool {
	stream, n := parse(d)
	s.mu.Lock()
	defer s.mu.Unlock()
	return n+1 >= s.sent[stream]
}

func (s *simulation) awaitProgress() {
	for i, steps := range s.steps {
		before := steps.Load()
		eventually(s.t, fmt.Sprint("publisher ", i, " goes on"), func() bool { return steps.Load() > before || s.t.Failed() })
	}
}

func (s *simulation) awaitAll(queue string, streams ...string) {
	eventually(s.t, queue+" has given every message", func() bool {
		s.mu.Lock()
		defer s.mu.Unlock()
		return s.t.Failed() || !slices.ContainsFunc(streams, func(stream string) bool { return s.received[queue][stream] != s.sent[stream] })
	})
}

func (s *simulation) run() {
	stop, stopPublishing := context.WithCancel(s.t.Context())
	defer stopPublishing()
	s.stop = stop
	anyMember := func() *member { return s.members[s.roll(len(s.members))] }
	admin := s.connect(anyMember())
	for _, name := range []string{"stored", "transacted", "transient"} {
		check(s.t, admin.ExchangeDeclare(name, "fanout", false, false, false, false, nil))
	}
	var stored, transacted, transient []string
	for _, m := range s.members {
		stored, transacted, transient = append(stored, m.name+"s"), append(transacted, m.name+"x"), append(transient, m.name+"t")
	}

	// What these hold is read only at the end, and has to be there exactly once.
	s.declare(admin, "untouched", "stored", true, false, nil)
	check(s.t, admin.QueueBind("untouched", "", "transacted", false, nil))
	s.declare(admin, "input", "transacted", true, false, nil)
	s.declare(admin, "output", "amq.fanout", true, false, nil)
	s.connect(anyMember())
	s.move(s.connections[len(s.connections)-1], "input", "output")

	want := map[string][]string{"classic": stored, "quorum": stored, "log": stored, "single": stored}
	s.declare(admin, "classic", "stored", true, false, nil)
	s.declare(admin, "quorum", "stored", true, false, client.Table{"x-queue-type": "quorum", "x-delivery-limit": 1000})
	s.declare(admin, "log", "stored", true, false, client.Table{"x-queue-type": "stream"})
	s.declare(admin, "single", "stored", true, false, client.Table{"x-single-active-consumer": true})
	for queue := range want {
		s.consume(s.connect(anyMember()), queue, false, queue != "log")
	}
	s.declare(admin, "keyed", "transacted", true, false, client.Table{"x-message-group-header": "key"})
	want["keyed"] = transacted
	for _, m := range s.members {
		s.consume(s.connect(m), "keyed", false, true)
	}
	var standby []<-chan client.Delivery
	if s.weather < cuts {
		s.declare(admin, "preempted", "stored", true, false, client.Table{"x-queue-type": "quorum", "x-delivery-limit": 1000, "x-single-active-consumer": true})
		standby, want["preempted"] = append(standby, s.displace(s.connect(anyMember()), s.connect(anyMember()), "preempted")), stored
		for _, id := range []string{"clean", "kept"} {
			s.subscribeExactlyOnce(anyMember(), id, id == "clean")
			s.publishExactlyOnce(anyMember(), id)
			want[id] = []string{id}
		}
	}
	for _, m := range s.members {
		if s.weather == cuts { // which loses the member what it has to itself
			break
		}
		deliveries, err := s.connect(m).Consume("single", "", false, false, false, false, nil)
		check(s.t, err)
		standby = append(standby, deliveries)
		ch := s.connect(m)
		if s.weather == handOvers {
			queue := s.declare(ch, "", "transient", false, true, nil)
			autoAck := s.roll(2) == 0
			s.consume(ch, queue, autoAck, !autoAck)
			want[queue] = transient
		} else {
			queue := s.declare(ch, "", "stored", false, true, nil)
			s.consume(ch, queue, false, true)
			want[queue] = stored
		}
	}
	for i, m := range s.members {
		s.publish(s.connect(m), stored[i], "stored", client.Persistent)
		s.publish(s.connect(m), transient[i], "transient", client.Transient)
		s.transact(s.connect(m), transacted[i], "transacted")
	}

	for range 10 {
		s.awaitProgress()
		// Some faults fall into the recovery from the last.
		for again := true; again && !s.t.Failed(); again = s.roll(3) == 0 {
			s.dawdle()
			if fault := s.roll(s.weather + 1); fault == cuts {
				s.relink(anyMember())
			} else {
				s.changeLeader(fault == crashes)
			}
		}
	}
	s.awaitProgress()
	stopPublishing()
	s.publishers.Wait()

	want["untouched"], want["output"] = slices.Concat(stored, transacted), transacted
	s.consume(s.connect(anyMember()), "untouched", true, false)
	s.consume(s.connect(anyMember()), "output", true, false)
	for queue, streams := range want {
		s.awaitAll(queue, streams...)
	}
	for _, deliveries := range standby {
		select {
		case <-deliveries:
			s.t.Error("a consumer that stood by has had a message")
		default:
		}
	}
	for i, conn := range s.connections {
		if err := conn.CloseDeadline(time.Now().Add(patience)); err != nil {
			s.t.Errorf("connection %d did not last: %v", i, err)
		}
	}
	s.consumers.Wait()
}

func TestCarriedSessions(t *testing.T) {
	for seed := range *seeds {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			s := &simulation{world: newWorld(t, uint64(seed)), weather: seed % 3, sent: map[string]int{}, received: map[string]map[string]int{}}
			t.Cleanup(func() {
				s.mu.Lock()
				defer s.mu.Unlock()
				if t.Failed() {
					t.Logf("sent %v, and received %v", s.sent, s.received)
				}
			})
			s.run()
		})
	}
}
