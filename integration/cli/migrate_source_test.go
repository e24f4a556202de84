package cli

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/settmq/settmq/broker/brokertest"
)

func fromRabbitMQ() bool { return os.Getenv("SETTMQ_TEST_MIGRATE_FROM") != "" }

// through returns the source's API with a handler in front of one path.
func (m *migration) through(path string, handle func(w http.ResponseWriter, passOn func())) string {
	api, err := url.Parse(m.from.url)
	must(m.T, err)
	behind := httputil.NewSingleHostReverseProxy(api)
	mux := http.NewServeMux()
	mux.Handle("/", behind)
	mux.HandleFunc(path, func(w http.ResponseWriter, r *http.Request) { handle(w, func() { behind.ServeHTTP(w, r) }) })
	proxy := httptest.NewServer(mux)
	m.Cleanup(proxy.Close)
	return strings.Replace(m.from.url, api.Host, proxy.Listener.Addr().String(), 1)
}

// mapped returns the source's API as it is behind a port mapping, where the AMQP
// port that it names is that of another broker.
func (m *migration) mapped(other string) string {
	uri, err := amqp.ParseURI(other)
	must(m.T, err)
	return m.through("/api/overview", func(w http.ResponseWriter, _ func()) {
		_, _ = fmt.Fprintf(w, `{"node":"n","listeners":[{"node":"n","protocol":"amqp","port":%d}]}`, uri.Port)
	})
}

func TestMigrateFailsWhileMessagesArrive(t *testing.T) {
	m := newMigration(t)
	m.source("declare queue classic", "declare queue quorum --type quorum", "declare queue stream --type stream")
	api := m.through("/api/queues/"+m.name, func(_ http.ResponseWriter, passOn func()) {
		for _, queue := range []string{"classic", "quorum", "stream"} {
			m.fill("", queue, 1, amqp.Publishing{})
		}
		passOn()
	})
	const why = " 4 1 messages are still arriving"
	m.to.has(m.to.fails("migrate --messages --vhost", m.name, "--from", api), "classic"+why, "quorum"+why, "stream"+why)
}

func TestMigrateVerifiesBothEnds(t *testing.T) {
	m := newMigration(t)
	m.source("declare queue q")
	m.fill("", "q", 5, amqp.Publishing{})
	third := brokertest.New(t)
	for _, other := range []shell{m.to, {T: t, url: third.HTTPURL()}} {
		other.run("migrate --from", m.from.url)
		other.run("publish --vhost", m.name, "", "q", "theirs")
	}
	words := "migrate --messages --vhost " + m.name + " --from "
	for _, wrong := range []string{m.target.URL(), third.URL()} {
		m.to.has(m.to.fails(words+m.mapped(wrong)), "is not the source", "--from-amqp")
	}
	m.to.has(m.to.fails(m.words(), "--to-amqp", third.URL()), "--to-amqp")
	m.to.has(m.to.fails(words+m.mapped(m.target.URL()), "--from-amqp", m.amqpThere, "--queues", "^typo$"), "no queue at the source matches")
	m.to.has(m.to.fails(words+strings.Replace(m.to.url, "127.0.0.1", "localhost", 1)), "are the same broker")
	m.to.has(m.to.run(words+m.mapped(m.target.URL()), "--from-amqp", m.amqpThere), "q 5 0")
	m.counts("q", drain(t, m.here(), "q")[1:], 0, 5)
	if len(drain(t, channel(t, third.URL(), m.name), "q")) != 1 {
		t.Error("the third broker's queue was touched")
	}
}

func TestMigrateNeedsOnlyToReadTheSource(t *testing.T) {
	m := newMigration(t)
	m.source("declare queue q", "declare queue other")
	m.fill("", "q", 5, amqp.Publishing{})
	m.fill("", "other", 3, amqp.Publishing{})
	m.source("users grant --configure ^$ --write ^$ " + m.name)
	m.to.has(m.to.run(m.words(), "--from-amqp", m.amqpThere, "--queues", "^q$"), "q 5 0")

	// With its statistics off, RabbitMQ lists a connection by its addresses alone.
	api := m.through("/api/connections", func(w http.ResponseWriter, _ func()) {
		var connections []struct {
			Name string `json:"name"`
		}
		m.from.decode(&connections, "list connections")
		_ = json.NewEncoder(w).Encode(connections)
	})
	m.to.has(m.to.run(m.words(), "--from-amqp", m.amqpThere, "--from", api), "other 3 0")
}

func TestMigrateFailsWhileTheSourceHasMessages(t *testing.T) {
	m := newMigration(t)
	types := []string{"classic"}
	if fromRabbitMQ() { // waiting for a quorum queue's count takes many seconds
		types = append(types, "quorum")
	}
	for _, kind := range types {
		m.source("declare queue " + kind + " --type " + kind)
		m.fill("", kind, 5, amqp.Publishing{})
	}
	_, err := m.there.QueueDeclare("private", false, true, true, false, nil)
	must(t, err)
	m.fill("", "private", 1, amqp.Publishing{})
	holder := channel(t, m.amqpThere, m.name)
	for _, kind := range types {
		for range 2 {
			_, _, err := holder.Get(kind, false)
			must(t, err)
		}
	}
	out := m.to.fails(m.words())
	m.to.has(out, "private 0 1 exclusive")
	for _, kind := range types {
		m.to.has(out, kind+" 3 2 they are unacknowledged")
	}

	must(t, holder.Close())
	drain(t, m.there, "private")
	eventually(t, "the requeue", func() bool { return m.depth(m.there, types[len(types)-1]) == 2 })
	m.to.run(m.words())
	for _, kind := range types {
		moved := drain(t, m.here(), kind)
		m.counts(kind, moved[:3], 2, 5)
		m.counts(kind, moved[3:], 0, 2)
	}
}

func TestMigrateFailsWhileMessagesAreDelayed(t *testing.T) {
	if fromRabbitMQ() {
		t.Skip("needs the delayed-message plugin")
	}
	m := newMigration(t)
	m.source("declare exchange later --type x-delayed-message --arg x-delayed-type=fanout")
	m.fill("later", "", 2, amqp.Publishing{Headers: amqp.Table{"x-delay": 3600_000}})
	m.to.has(m.to.fails(m.words()), "exchange later 0 2 delayed messages")
}

func TestMigrateMovesASingleActiveConsumersQueue(t *testing.T) {
	m := newMigration(t)
	const single = " --type quorum --arg x-single-active-consumer=true --arg x-delivery-limit=0 --arg x-max-length=20"
	m.source("declare queue fits"+single, "declare queue tight"+single, "declare queue bytes"+single+" --arg x-max-length-bytes=100")
	m.to.run("migrate --from", m.from.url)
	for range 12 {
		m.to.run("publish --vhost", m.name, "", "tight", "x")
	}
	for _, queue := range []string{"fits", "tight", "bytes"} {
		m.fill("", queue, 15, amqp.Publishing{})
	}
	m.to.has(m.to.fails(m.words()), "fits 15 0", "bytes 15 0", "tight 8 7 the queue is at its length limit")
	// With no deliveries to spare, a message that was only looked at would be gone.
	m.to.run("purge tight --vhost", m.name)
	m.to.has(m.to.run(m.words()), "tight 7 0")
}

// after lets time pass at the target, where each of the queues must then hold so many messages.
func (m *migration) after(d time.Duration, want int, queues ...string) {
	m.Helper()
	m.target.Advance(d)
	here := m.here()
	for _, queue := range queues {
		if got := m.depth(here, queue); got != want {
			m.Errorf("%s has %d messages, want %d", queue, got, want)
		}
	}
}

// stampOf returns the header timestamp_in_ms of a message that was published to the source with these headers.
func (m *migration) stampOf(headers amqp.Table) any {
	m.source("declare queue probe")
	m.fill("", "probe", 1, amqp.Publishing{Headers: headers})
	return drain(m.T, m.there, "probe")[0].Headers["timestamp_in_ms"]
}

func TestMigrateLetsNoPublishersTimeShortenATTL(t *testing.T) {
	m := newMigration(t)
	old := time.Now().Add(-59 * time.Minute)
	death := amqp.Table{"queue": "work", "reason": "rejected", "count": int64(1), "time": old}
	messages := map[string]amqp.Publishing{
		"event": {Timestamp: old}, "zero": {Timestamp: time.Unix(0, 0)}, "milliseconds": {Timestamp: time.Unix(old.UnixMilli(), 0)},
		"forwarded": {Timestamp: old, Headers: amqp.Table{"timestamp_in_ms": old.UnixMilli()}},
		"retried":   {Headers: amqp.Table{"x-death": []any{death}}},
	}
	m.source("declare queue work --arg x-dead-letter-exchange=")
	for queue, message := range messages {
		m.source("declare queue " + queue + " --arg x-message-ttl=3600000")
		m.fill("", queue, 1, message)
	}
	m.to.run(m.words())
	queues := slices.Collect(maps.Keys(messages))
	m.after(59*time.Minute, 1, queues...)
	m.after(2*time.Minute, 0, queues...)
}

func TestMigrateKeepsWhatIsLeftOfATTLByTheSourcesStamp(t *testing.T) {
	m := newMigration(t)
	if m.stampOf(amqp.Table{"timestamp_in_ms": int64(1)}) == int64(1) {
		t.Skip("this needs a RabbitMQ with message_interceptors.incoming.set_header_timestamp.overwrite = true")
	}
	m.source("declare queue q --arg x-message-ttl=3600000")
	m.fill("", "q", 1, amqp.Publishing{})
	time.Sleep(12 * time.Second) // its age is what is tested
	m.to.has(m.to.run(m.words()), "q 1 0 -")
	m.after(time.Hour-time.Minute, 1, "q")
	m.after(50*time.Second, 0, "q")
}

func TestMigrateKeepsWhatIsLeftOfATTLByTrustedTimestamps(t *testing.T) {
	m := newMigration(t)
	if m.stampOf(nil) != nil {
		t.Skip("this needs a source that stamps no messages")
	}
	m.source("declare queue own", "declare queue policy", "declare queue stamped --arg x-message-ttl=3600000", "declare queue silent", "declare queue event",
		"declare policy ttl ^policy --set message-ttl=3600000")
	sent := time.Now().Add(-40 * time.Minute)
	m.fill("", "own", 1, amqp.Publishing{Expiration: "3600000", Timestamp: sent})
	m.fill("", "policy", 1, amqp.Publishing{Timestamp: sent})
	m.fill("", "stamped", 1, amqp.Publishing{Headers: amqp.Table{"timestamp_in_ms": sent.UnixMilli()}, Timestamp: sent.Add(-10 * time.Minute)})
	m.fill("", "silent", 1, amqp.Publishing{Expiration: "3600000"})
	m.fill("", "event", 1, amqp.Publishing{Expiration: "3600000", Timestamp: sent.Add(-24 * time.Hour)})
	m.to.has(m.to.run(m.words(), "--trust-timestamps"), "silent 1 0 the TTL of 1 starts again", "event 1 0 the TTL of 1 starts again", "own 1 0 -")
	m.after(15*time.Minute, 1, "own", "policy", "stamped")
	m.after(6*time.Minute, 0, "own", "policy", "stamped")
	m.after(30*time.Minute, 1, "silent", "event")
	m.after(10*time.Minute, 0, "silent", "event")
}

func TestMigrateRenewsAQueueThatExpires(t *testing.T) {
	m := newMigration(t)
	m.source("declare queue own --arg x-expires=3600000", "declare queue empty --arg x-expires=3600000",
		"declare queue policy", "declare policy unused ^policy --set expires=3600000")
	m.to.run("migrate --from", m.from.url)
	m.target.Advance(59 * time.Minute) // while the applications still use the source
	m.fill("", "own", 1, amqp.Publishing{})
	m.fill("", "policy", 1, amqp.Publishing{})
	m.to.run(m.words())
	m.target.Advance(59 * time.Minute)
	m.to.has(m.to.run("list queues --vhost", m.name), "own", "policy", "empty")
}

func TestMigrateMovesNothingIntoAQueueThatWouldDropIt(t *testing.T) {
	m := newMigration(t)
	m.source("declare queue q")
	m.fill("", "q", 3, amqp.Publishing{})
	m.to.run("declare vhost", m.name)
	m.to.run("declare policy none ^q$ --set message-ttl=0 --vhost", m.name)
	m.to.has(m.to.fails(m.words()), "q 0 3 the queue has a TTL of 0 here")
}

func TestMigrateKeepsADeadLettersHistory(t *testing.T) {
	m := newMigration(t)
	const dies = " --arg x-dead-letter-exchange=amq.fanout"
	m.source("declare queue work"+dies, "declare queue dead"+dies, "bind amq.fanout dead")
	rejectTwo := func(ch *amqp.Channel, queue string) {
		for range 2 {
			d, _, err := ch.Get(queue, false)
			must(t, err)
			must(t, d.Reject(false))
		}
		eventually(t, "the dead letters", func() bool { return m.depth(ch, "dead") == 2 })
	}
	m.fill("", "work", 2, amqp.Publishing{})
	rejectTwo(m.there, "work")
	m.fill("", "dead", 1, amqp.Publishing{Headers: amqp.Table{"x-death": []any{amqp.Table{"queue": "work", "reason": "rejected", "count": int64(9)}}}})
	m.to.has(m.to.run(m.words()), "dead 3 0")
	m.to.has(m.to.run("replay dead --count 1 --vhost", m.name), "1 to work")

	// The next death adds to the source's own history, and replaces a publisher's.
	here := m.here()
	rejectTwo(here, "dead")
	var lengths []int
	for _, d := range drain(t, here, "dead") {
		lengths = append(lengths, len(d.Headers["x-death"].([]any)))
	}
	if fmt.Sprint(lengths) != "[2 1]" {
		t.Errorf("the histories have %v entries, want 2 and 1", lengths)
	}
}
