package session

import (
	"errors"
	"net/netip"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/settmq/settmq/internal/blocklog"
	"github.com/settmq/settmq/internal/clock"
	"github.com/settmq/settmq/internal/commit"
	"github.com/settmq/settmq/internal/vhost"
	"github.com/settmq/settmq/persistence"
)

// These tests use a session as a protocol with no frames would. The details are tested
// through amqp.

func newBroker(t *testing.T) *Broker {
	committer := commit.New(persistence.NewMemory(), nil)
	t.Cleanup(func() { _ = committer.Close() })
	registry, err := vhost.Open(vhost.Config{
		Committer: committer, Clock: clock.Frozen(1 << 50), Tuning: blocklog.DefaultTuning(), MaxMessageSize: 1 << 20,
		Seed: vhost.Seed{VHost: "/", User: "guest", Password: "guest"},
	})
	must(t, err)
	return NewBroker(Config{Registry: registry, ConsumerTimeout: time.Hour})
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func guestFrom(peer netip.Addr) Credentials {
	return Credentials{Protocol: "test", Peer: peer, User: "guest", Password: "guest"}
}

// poller is a client that looks for itself, and so needs no waking.
type poller struct{}

func (poller) Close(error)           {}
func (poller) Abort()                {}
func (poller) Post(Event)            {}
func (poller) WakeReader()           {}
func (poller) WakeWriter()           {}
func (poller) Name() string          { return "poller" }
func (poller) Describe() Description { return Description{} }

// open returns a channel in confirm mode, in a vhost that has the durable queue q.
func open(t *testing.T, b *Broker) (*Session, *Channel) {
	s := b.NewSession(poller{}, new(sync.Mutex))
	_, user, err := b.Login(guestFrom(netip.IPv6Loopback()))
	must(t, err)
	must(t, s.Open(user, "/"))
	t.Cleanup(func() {
		s.Close(Closed, false)
		s.Free()
	})
	_, err = s.DeclareQueue(QueueDeclaration{Name: "q", Durable: true})
	must(t, err)
	ch, err := s.OpenChannel(1)
	must(t, err)
	must(t, ch.SelectConfirms())
	return s, ch
}

var noProperties = []byte{0, 0}

// publish adds a message to the run, whose body is one byte.
func publish(t *testing.T, ch *Channel, key string, body byte) {
	m, room, err := ch.Accept(&Offer{RoutingKey: key, Properties: noProperties, BodySize: 1, Room: 1})
	must(t, err)
	room[0] = body
	ch.EndBody()
	must(t, ch.Publish(&Publication{Message: m, Mandatory: true}))
}

// take returns the answers that are due, and the body of each delivery by its tag.
func take(s *Session) (answers []Answer, bodies map[uint64]byte) {
	synctest.Wait()
	s.mu.Lock()
	answers, bodies = slices.Clone(s.Answers()), map[uint64]byte{}
	for _, d := range s.Deliveries() {
		bodies[d.Tag] = d.Message.Body()[0]
	}
	w := s.BeginWrite(len(bodies))
	s.mu.Unlock()
	s.EndWrite(w, true)
	return answers, bodies
}

func TestARunIsAnsweredInOrderAndDeliveredAsCreditAllows(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, ch := open(t, newBroker(t))
		ch.SetPrefetch(2)
		must(t, ch.Subscribe("q", Subscription{Tag: "c"}, func() {}))
		for i, key := range []string{"q", "q", "nowhere", "q"} {
			publish(t, ch, key, "abxc"[i])
		}
		s.Flush()

		answers, bodies := take(s)
		if len(answers) != 4 || answers[1].Returned.IsZero() || string(answers[1].Returned.Body()) != "x" {
			t.Fatalf("the answers are %+v", answers)
		}
		for i, want := range map[int]uint64{0: 2, 2: 3, 3: 4} {
			if a := answers[i]; a.UpTo != want || a.Multiple != (i == 0) || a.Nack {
				t.Errorf("answer %d is %+v", i, a)
			}
		}
		if len(bodies) != 2 || bodies[1] != 'a' || bodies[2] != 'b' {
			t.Fatalf("with credit for two came %v", bodies)
		}

		must(t, ch.Settle([]Tags{{Tag: 1}}, Ack))
		if _, bodies := take(s); len(bodies) != 1 || bodies[3] != 'c' {
			t.Fatalf("after an ack came %v", bodies)
		}
		if ch.Settle([]Tags{{Tag: 1}}, Ack) == nil {
			t.Error("a delivery was settled twice")
		}
	})
}

func TestAnAlarmBlocksASessionAndRefusesARequest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBroker(t)
		s, ch := open(t, b)
		r, err := b.NewRequest(b.config.Registry.Users.Get("guest"), "/")
		must(t, err)
		defer r.Close()

		b.config.Registry.SetAlarm("disk", "the disk is full")
		_, err = r.Publish(Offer{RoutingKey: "q", Properties: noProperties}, []byte("r"))
		if blocked, ok := errors.AsType[*BlockedError](err); !ok || blocked.Alarm != "the disk is full" {
			t.Errorf("the request got %v", err)
		}
		publish(t, ch, "q", 's')
		if answered, waiting := s.Flush(); answered || len(waiting) != 1 || s.Block() != "the disk is full" {
			t.Fatalf("answered is %v, and %d messages wait", answered, len(waiting))
		}
		if unblocked, _ := s.Unblock(); unblocked {
			t.Fatal("unblocked during the alarm")
		}

		b.config.Registry.SetAlarm("disk", "")
		if unblocked, alarmEnded := s.Unblock(); !unblocked || !alarmEnded {
			t.Fatal("still blocked after the alarm")
		}
		s.Flush()
		if d, left, err := r.Get("q"); err != nil || left != 0 || d.Message.IsZero() || string(d.Message.Body()) != "s" {
			t.Fatalf("the queue gave %+v and has %d more: %v", d, left, err)
		}
	})
}

func TestGuestLogsInOnlyFromLoopback(t *testing.T) {
	b := newBroker(t)
	for peer, want := range map[string]error{
		"127.0.0.1": nil, "::1": nil, "::ffff:127.0.0.1": nil, "192.0.2.1": ErrRemoteGuest, "no address": ErrRemoteGuest,
	} {
		addr, _ := netip.ParseAddr(peer)
		if _, user, err := b.Login(guestFrom(addr)); err != want || (user == nil) != (want != nil) {
			t.Errorf("from %s: %v", peer, err)
		}
	}
	if n := b.Logins.Read()["test"]; n != (Attempts{Succeeded: 3, Failed: 2}) {
		t.Errorf("the attempts are %+v", n)
	}
}
