package check_test

import (
	"encoding/binary"
	"strings"
	"testing"
	"time"

	"github.com/settmq/settmq/exchange"
	"github.com/settmq/settmq/internal/blocklog"
	"github.com/settmq/settmq/internal/clock"
	"github.com/settmq/settmq/internal/commit"
	"github.com/settmq/settmq/internal/field"
	"github.com/settmq/settmq/internal/message"
	"github.com/settmq/settmq/internal/outbox"
	"github.com/settmq/settmq/internal/queue"
	"github.com/settmq/settmq/internal/tool/check"
	"github.com/settmq/settmq/internal/vhost"
	"github.com/settmq/settmq/persistence"
	"github.com/settmq/settmq/persistence/diskstore"
)

// useEveryFeature leaves eight messages in store: two delayed, one retrying and
// one behind its key, two deduplicated, and one in a stream and in its group.
func useEveryFeature(t *testing.T, store persistence.Store) {
	ok := func(_ any, err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	j := commit.New(store, nil)
	r, err := vhost.Open(vhost.Config{
		Committer: j, Clock: clock.Frozen(1_700_000_000_000_000), Tuning: blocklog.DefaultTuning(), Seed: vhost.Seed{VHost: "/", User: "u"},
	})
	ok(nil, err)
	s, err := r.Connect(r.Users.Get("u"), "/", nil)
	ok(nil, err)
	text := func(name, value string) field.Field { return field.Field{Name: name, Value: field.String(value)} }
	declare := func(name string, arguments ...field.Field) {
		ok(s.DeclareQueue(vhost.QueueDeclaration{Name: name, Durable: true, Arguments: arguments}))
	}
	publish := func(exchange, key string, header field.Field) {
		p := message.Properties{Headers: message.Some(field.Table{header}), DeliveryMode: message.Some[uint8](message.Persistent)}
		m, err := message.New(message.Envelope{Exchange: exchange, RoutingKey: key}, p.Append(nil), []byte("body"))
		ok(nil, err)
		s.Publish([]vhost.Publication{{Message: m}})
	}

	ok(s.DeclareExchange(exchange.Definition{
		Name: "later", Type: "x-delayed-message", Durable: true, Arguments: field.Table{text("x-delayed-type", "fanout")},
	}))
	for _, delay := range []time.Duration{time.Second, 300 * 24 * time.Hour} {
		publish("later", "", field.Field{Name: "x-delay", Value: field.Int(delay.Milliseconds())})
	}

	declare("work", text("x-message-group-header", "key"), text("x-delayed-retry-type", "all"),
		field.Field{Name: "x-delayed-retry-min", Value: field.Int(60_000)})
	publish("", "work", text("key", "k"))
	publish("", "work", text("key", "k"))
	d, _, err := s.Get("work", false)
	ok(nil, err)
	s.Op().SettleInSteps([]queue.Receipt{d.Receipt}, queue.Requeue)

	declare("twins", text("x-message-deduplication", "true"))
	publish("", "twins", text("x-deduplication-header", "k"))
	declare("once", text("x-message-deduplication", "true"), text("x-cache-ttl", "60000"))
	publish("", "once", text("x-deduplication-header", "k"))

	declare("log", text("x-queue-type", "stream"))
	publish("", "log", text("key", "k"))
	c, err := s.Subscribe("log", queue.Subscription{Prefetch: 1, Arguments: field.Table{text("x-stream-group", "g")}},
		outbox.New(func() {}).NewLimiter())
	ok(nil, err)
	s.Start(c)
	ok(nil, j.Close())
}

func TestADirectoryThatUsesEveryFeatureIsSound(t *testing.T) {
	dir := t.TempDir()
	disk, err := diskstore.Open(dir, diskstore.Options{})
	if err != nil {
		t.Fatal(err)
	}
	useEveryFeature(t, disk)
	if err := disk.Close(); err != nil {
		t.Fatal(err)
	}
	report, err := check.Directory(dir, false)
	if err != nil || len(report.Findings) > 0 || report.Queues != 4 || report.Messages != 8 || report.Bytes != 7*4 {
		t.Errorf("got %+v and %v, want 4 sound queues and 7 messages of 4 bytes and a group's pointer", report, err)
	}
}

// Each key of the store is damaged in turn.
func TestDamageToAFeatureIsNamedAndDropped(t *testing.T) {
	sound := persistence.NewMemory()
	useEveryFeature(t, sound)
	var said strings.Builder
	all := persistence.Range{Space: persistence.Replicated}
	err := sound.Clone().Scan(all, func(key, value []byte) bool {
		switch commit.Kind(key[0]) {
		case commit.KindMessages, commit.KindLog, commit.KindGroup, commit.KindQueue, commit.KindExchange:
		default:
			return true
		}
		store := sound.Clone()
		spoilt := persistence.Write{Key: key, Value: binary.BigEndian.AppendUint16(append([]byte{}, value...), 7)}
		if err := store.Apply(&persistence.Commit{Number: store.Last() + 1, Writes: []persistence.Write{spoilt}}); err != nil {
			t.Fatal(err)
		}
		report, err := check.Store(store)
		if err != nil || len(report.Findings) == 0 {
			t.Fatalf("damage to key %x: got %+v and %v, want a finding", key, report, err)
		}
		for _, f := range report.Findings {
			said.WriteString(f.Subject + ": " + f.Problem + "\n")
		}
		if err := report.Repair(store); err != nil {
			t.Fatal(err)
		}
		if report, err = check.Store(store); err != nil || len(report.Findings) > 0 {
			t.Errorf("after the repair of key %x: got %+v and %v", key, report.Findings, err)
		}
		return true
	})
	if err != nil {
		t.Fatal(err)
	}
	for _, want := range []string{
		"exchange 'later' in vhost '/': the block ending",
		"queue 'work' in vhost '/': the acks of",
		"queue 'once' in vhost '/': 1 deduplication keys are damaged",
		"queue 'twins' in vhost '/': 1 deduplication keys are damaged",
		"queue 'twins' in vhost '/': 1 deduplication keys may belong to damaged messages",
		"the list of deduplication keys of queue 'once'",
		"it has no definition, and holds messages",
		"group 'g' of queue 'log' in vhost '/': the block ending",
		"the definition of a consumer group",
	} {
		if !strings.Contains(said.String(), want) {
			t.Errorf("no finding says %q in\n%s", want, &said)
		}
	}
}
