package check

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/rs/zerolog"

	"github.com/settmq/settmq/internal/blocklog"
	"github.com/settmq/settmq/internal/clock"
	"github.com/settmq/settmq/internal/commit"
	"github.com/settmq/settmq/internal/message"
	"github.com/settmq/settmq/internal/outbox"
	"github.com/settmq/settmq/internal/queue"
	"github.com/settmq/settmq/internal/vhost"
	"github.com/settmq/settmq/persistence"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// live runs a broker over store for the length of work, and returns its count of damage.
func live(t *testing.T, store persistence.Store, work func(*vhost.Access)) int64 {
	t.Helper()
	j, tuning := commit.New(store, nil), blocklog.DefaultTuning()
	tuning.BlockMessages = 3
	r, err := vhost.Open(vhost.Config{
		Committer: j, Clock: clock.Frozen(1), Logger: zerolog.Nop(), Tuning: tuning, Seed: vhost.Seed{VHost: "/", User: "guest"},
	})
	must(t, err)
	if user := r.Users.Get("guest"); user != nil && r.VHost("/") != nil {
		s, err := r.Connect(user, "/", nil)
		must(t, err)
		work(s)
	}
	must(t, j.Close())
	return r.Damaged()
}

func publish(t *testing.T, s *vhost.Access, to message.Envelope, body []byte) {
	m, err := message.New(to, message.Properties{DeliveryMode: message.Some(message.Persistent)}.Append(nil), body)
	must(t, err)
	s.Publish([]vhost.Publication{{Message: m}})
}

func bodyOf(n byte) []byte {
	if n == 7 {
		return bytes.Repeat([]byte{n}, 600_000)
	}
	return []byte{n}
}

// filled returns a store with messages 1 to 7 in queue a, and 2 to 7 in queue b.
// The last is large, and shared.
func filled(t *testing.T) *persistence.Memory {
	store := persistence.NewMemory()
	live(t, store, func(s *vhost.Access) {
		for _, name := range []string{"a", "b"} {
			_, err := s.DeclareQueue(vhost.QueueDeclaration{Name: name, Durable: true})
			must(t, err)
			must(t, s.Bind(vhost.BindingDefinition{Source: "amq.fanout", Destination: name}))
		}
		for n := range byte(7) {
			publish(t, s, message.Envelope{Exchange: "amq.fanout"}, bodyOf(n+1))
		}
	})
	live(t, store, func(s *vhost.Access) {
		_, _, err := s.Get("b", true)
		must(t, err)
	})
	return store
}

// drain adds message 9 to each queue that is left, and takes all there are.
func drain(t *testing.T, store *persistence.Memory) (found map[string][]byte, damaged int64) {
	t.Helper()
	found = map[string][]byte{}
	damaged = live(t, store.Clone(), func(s *vhost.Access) {
		for _, q := range s.VHost().Queues() {
			publish(t, s, message.Envelope{RoutingKey: q.Name}, bodyOf(9))
			for {
				d, _, err := s.Get(q.Name, true)
				must(t, err)
				if d.Message.IsZero() {
					break
				}
				body := d.Message.Body()
				found[q.Name] = append(found[q.Name], body[0])
				if !bytes.Equal(body, bodyOf(body[0])) {
					t.Fatalf("%s delivers a damaged message", q.Name)
				}
			}
			if got := found[q.Name]; !slices.IsSorted(got) || !slices.Contains(got, 9) {
				t.Fatalf("%s delivers %v, which is out of order or lacks the new message", q.Name, got)
			}
		}
	})
	return found, damaged
}

// consumed returns how many messages the queue hands to a consumer with no limit.
func consumed(t *testing.T, store *persistence.Memory, name string) (n int) {
	live(t, store.Clone(), func(s *vhost.Access) {
		box := outbox.New(func() {})
		c, err := s.Subscribe(name, queue.Subscription{NoAck: true}, box.NewLimiter())
		must(t, err)
		s.Start(c)
		n = len(box.Withdraw(func(*queue.Consumer) bool { return true }))
	})
	return n
}

func TestASoundStoreHasNoFindings(t *testing.T) {
	store := filled(t)
	before := store.Last()
	report, err := Store(store)
	if err != nil || len(report.Findings) > 0 || report.Queues != 2 || report.Messages != 13 || report.Bytes != 1_200_011 {
		t.Fatalf("got %+v, %v", report, err)
	}
	if store.Last() != before {
		t.Fatal("the check wrote to the store")
	}
}

// Each key in turn has a bit flipped, or is lost.
func TestDamageToAnyKey(t *testing.T) {
	sound := filled(t)
	must(t, sound.Scan(persistence.Range{}, func(key, value []byte) bool {
		value[len(value)/2] ^= 4
		for how, value := range map[string][]byte{"flipped": value, "lost": nil} {
			t.Run(fmt.Sprintf("%c%x %s", key[0], key[1:], how), func(t *testing.T) {
				store := sound.Clone()
				must(t, store.Apply(&persistence.Commit{Number: store.Last() + 1, Writes: []persistence.Write{{Key: key, Value: value}}}))
				repairAfterDamage(t, store, commit.Kind(key[0]), value == nil)
			})
		}
		return true
	}))
}

func repairAfterDamage(t *testing.T, store *persistence.Memory, kind commit.Kind, lost bool) {
	report, err := Store(store)
	must(t, err)
	// Nothing refers to a user or a binding, and the broker makes up for its own keys.
	unnoticed := kind == commit.KindNode || (lost && (kind == commit.KindUser || kind == commit.KindBinding))
	if (len(report.Findings) == 0) != unnoticed {
		t.Fatalf("the findings are %v", report.Findings)
	}
	ofMessages := kind == commit.KindMessages || kind == commit.KindLog
	if ofMessages && !strings.HasPrefix(report.Findings[0].Subject, "queue '") {
		t.Fatalf("%+v does not name the queue", report.Findings[0])
	}
	before, damaged := drain(t, store)
	if ofMessages && len(before["a"]) != 8 && len(before["b"]) != 7 {
		t.Fatalf("one key has harmed both queues: %v", before)
	}
	for name, got := range before {
		if n := consumed(t, store, name); n != len(got)-1 {
			t.Fatalf("a consumer of %s gets %d messages, where gets find %d", name, n, len(got)-1)
		}
	}
	// To a broker, a log with no summary has never been written to.
	if missing := len(before["a"])+len(before["b"]) < 15; ofMessages && missing && damaged == 0 && (kind != commit.KindLog || !lost) {
		t.Fatalf("only %v are delivered, and the broker reports no damage", before)
	}

	must(t, report.Repair(store))
	again, err := Store(store)
	if err != nil || len(again.Findings) > 0 {
		t.Fatalf("after %v, the check still finds %v, %v", report.Findings, again.Findings, err)
	}
	after, damaged := drain(t, store)
	if damaged > 0 {
		t.Fatal("the broker still finds damage")
	}
	for name, messages := range before {
		if len(after[name]) < len(messages) {
			t.Fatalf("the repair takes %s from %v to %v", name, messages, after[name])
		}
	}
	if kind == commit.KindQueue || kind == commit.KindVHost {
		if again.Messages != 13 || again.Queues != 2 {
			t.Fatalf("%d messages are left in %d queues, after %v", again.Messages, again.Queues, report.Findings)
		}
	} else if left := len(after["a"]) + len(after["b"]) - len(after); kind != commit.KindUser && uint64(left) != again.Messages {
		t.Fatalf("the check counts %d messages, and %v are delivered", again.Messages, after)
	}
}

func TestABodyThatNoQueueHoldsIsDropped(t *testing.T) {
	store := filled(t)
	key := commit.KindBody.Key(99, 1)
	must(t, store.Apply(&persistence.Commit{Number: store.Last() + 1, Writes: []persistence.Write{{Key: key, Value: []byte("x")}}}))
	report, err := Store(store)
	must(t, err)
	must(t, report.Repair(store))
	if _, err := store.Get(persistence.Replicated, key); err == nil || len(report.Findings) != 1 {
		t.Fatalf("the orphan stays, after %v", report.Findings)
	}
	live(t, store, func(s *vhost.Access) {
		if n, err := s.DeleteQueue("a", queue.Condition{}); n != 7 || err != nil {
			t.Fatalf("a holds %d messages: %v", n, err)
		}
	})
}

func TestADamagedDefinitionComesBackFromItsCopy(t *testing.T) {
	sound := filled(t)
	copied := func(key []byte) ([]byte, error) { return sound.Get(persistence.Replicated, key) }
	for _, kind := range []commit.Kind{commit.KindVHost, commit.KindQueue, commit.KindUser, commit.KindBinding} {
		store := sound.Clone()
		must(t, sound.Scan(persistence.Range{From: kind.Key(), To: (kind + 1).Key()}, func(key, _ []byte) bool {
			must(t, store.Apply(&persistence.Commit{Number: store.Last() + 1, Writes: []persistence.Write{{Key: key, Value: []byte("spoilt")}}}))
			return true
		}))
		report, err := inspect(store, copied)
		must(t, errors.Join(err, report.Repair(store)))
		if after, damaged := drain(t, store); len(after["a"]) != 8 || len(after["b"]) != 7 || damaged > 0 {
			t.Fatalf("%c: %v are delivered after %v", kind, after, report.Findings)
		}
	}
}
