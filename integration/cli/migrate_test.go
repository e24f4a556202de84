package cli

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"reflect"
	"strconv"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/settmq/settmq/broker"
	"github.com/settmq/settmq/broker/brokertest"
	"github.com/settmq/settmq/internal/tool/apiclient"
)

// migration has a vhost, and a user of the same name, at the source. That is a
// settmq, unless SETTMQ_TEST_MIGRATE_FROM has the URL of a RabbitMQ's API.
type migration struct {
	*testing.T
	from, to            shell
	name                string
	target, standIn     *brokertest.Server // the latter is the source unless a RabbitMQ is
	there               *amqp.Channel
	ports               map[string]int // the source's, by protocol
	amqpThere, amqpHere string
}

func newMigration(t *testing.T) *migration {
	to, target := start(t)
	standIn := brokertest.New(t)
	from := shell{T: t, url: cmp.Or(os.Getenv("SETTMQ_TEST_MIGRATE_FROM"), standIn.HTTPURL())}
	m := &migration{T: t, from: from, to: to, target: target, standIn: standIn, name: "m-" + rand.Text()[:8]}
	api, err := apiclient.New(apiclient.Config{URL: from.url})
	must(t, err)
	from.run("declare vhost", m.name)
	from.run("users add", m.name, "secret")
	t.Cleanup(func() {
		for _, kind := range []string{"vhosts", "users"} {
			must(t, api.Do(context.Background(), http.MethodDelete, apiclient.Path(kind, m.name), nil, nil))
		}
	})
	m.source("users grant " + m.name)

	var overview struct {
		Listeners []struct {
			Protocol string
			Port     int
		}
	}
	from.decode(&overview, "status")
	m.ports = map[string]int{}
	for _, l := range overview.Listeners {
		m.ports[l.Protocol] = l.Port
	}
	m.amqpThere = fmt.Sprintf("amqp://%s:secret@%s:%d", m.name, api.URL().Hostname(), m.ports["amqp"])
	m.there = channel(t, m.amqpThere, m.name)
	u, err := url.Parse(target.URL())
	must(t, err)
	u.User = url.UserPassword(m.name, "secret")
	m.amqpHere = u.String()
	return m
}

func (m *migration) source(commands ...string) {
	m.Helper()
	for _, words := range commands {
		m.from.run(words, "--vhost", m.name)
	}
}

func (m *migration) words() string {
	return "migrate --messages --from " + m.from.url + " --vhost " + m.name
}

// here logs in at the target with the user's old password.
func (m *migration) here() *amqp.Channel { return channel(m.T, m.amqpHere, m.name) }

// fill publishes messages whose bodies count from 0.
func (m *migration) fill(exchange, key string, n int, p amqp.Publishing) {
	var confirms []*amqp.DeferredConfirmation
	for i := range n {
		p.Body = []byte(strconv.Itoa(i))
		confirm, err := m.there.PublishWithDeferredConfirm(exchange, key, false, false, p)
		must(m.T, err)
		confirms = append(confirms, confirm)
	}
	for _, confirm := range confirms {
		if !confirm.Wait() {
			m.Fatal("the source refused a message")
		}
	}
}

func (m *migration) depth(ch *amqp.Channel, queue string) int {
	m.Helper()
	q, err := ch.QueueDeclarePassive(queue, true, false, false, false, nil)
	must(m.T, err)
	return q.Messages
}

// counts checks that messages count from first to just before end.
func (m *migration) counts(what string, messages []amqp.Delivery, first, end int) {
	m.Helper()
	if len(messages) != end-first {
		m.Fatalf("%s has %d messages, want %d", what, len(messages), end-first)
	}
	for i, d := range messages {
		if string(d.Body) != strconv.Itoa(first+i) {
			m.Fatalf("%s has message %s in place of %d", what, d.Body, first+i)
		}
	}
}

func TestMigrateMovesEverythingInOrder(t *testing.T) {
	m := newMigration(t)
	m.source("declare exchange orders --type topic", "declare queue billing --type quorum", "declare queue plain", "declare queue copied",
		"declare queue fleeting --transient --auto-delete", "bind orders billing *.paid", "declare policy ttl ^billing --set message-ttl=3600000")
	_, err := m.there.QueueDeclare("private", false, true, true, false, nil)
	must(t, err)
	full := amqp.Publishing{
		ContentType: "text/plain", ContentEncoding: "identity", DeliveryMode: 2, Priority: 3, CorrelationId: "c", ReplyTo: "r", Expiration: "600000",
		MessageId: "m", Timestamp: time.Unix(1700000000, 0), Type: "t", UserId: m.name, AppId: "a",
		Headers: amqp.Table{"n": int16(7), "bytes": []byte{0xff}, "nested": amqp.Table{"list": []any{1.5, "x"}}},
	}
	m.fill("orders", "eu.paid", 1200, full)
	m.fill("", "plain", 700, amqp.Publishing{Headers: amqp.Table{"CC": []any{"copied"}}})
	m.fill("", "fleeting", 3, amqp.Publishing{})

	m.to.run("migrate --from", m.from.url)
	m.to.has(m.to.run("list queues --vhost", m.name), "billing quorum 0 0 0 ttl")
	m.to.has(m.to.run(m.words()), "billing 1200 0", "plain 700 0", "copied 700 0", "fleeting 3 0")
	m.to.run(m.words())

	here := m.here()
	for queue, n := range map[string]int{"billing": 1200, "plain": 700, "copied": 700, "fleeting": 3} {
		moved := drain(t, here, queue)
		m.counts(queue, moved, 0, n)
		m.counts(queue+" at the source", drain(t, m.there, queue), 0, 0)
		if d := moved[0]; queue == "copied" && (d.Exchange != "" || d.RoutingKey != "plain") {
			t.Errorf("a copy is from %q with key %s", d.Exchange, d.RoutingKey)
		} else if queue == "billing" {
			got := amqp.Publishing{
				Headers: d.Headers, ContentType: d.ContentType, ContentEncoding: d.ContentEncoding, DeliveryMode: d.DeliveryMode, Priority: d.Priority,
				CorrelationId: d.CorrelationId, ReplyTo: d.ReplyTo, Expiration: d.Expiration, MessageId: d.MessageId, Timestamp: d.Timestamp,
				Type: d.Type, UserId: d.UserId, AppId: d.AppId,
			}
			if !reflect.DeepEqual(got, full) || d.Exchange != "orders" || d.RoutingKey != "eu.paid" {
				t.Errorf("got %+v from %s with key %s, want %+v", got, d.Exchange, d.RoutingKey, full)
			}
		}
	}
	m.to.run("publish orders us.paid bound --vhost", m.name)
	if left := m.to.run("list users") + m.to.run("list exchanges"); strings.Contains(left, "settmq-migrate") {
		t.Errorf("the migration left something behind:\n%s", left)
	}
}

func TestMigrateLeavesWhatDoesNotFit(t *testing.T) {
	m := newMigration(t)
	queues := []string{"drops", "rejects"}
	m.source("declare queue drops --arg x-max-length=10", "declare queue rejects",
		"declare policy small ^rejects --set max-length-bytes=10 --set overflow=reject-publish")
	m.to.run("migrate --from", m.from.url)
	for _, queue := range queues {
		m.fill("", queue, 8, amqp.Publishing{})
		for range 4 {
			m.to.run("publish --vhost", m.name, "", queue, "x")
		}
	}
	m.to.has(m.to.fails(m.words()), "drops 6 2 the queue is at its length limit", "rejects 6 2", "still at the source")
	for _, queue := range queues {
		m.counts(queue, drain(t, m.here(), queue)[4:], 0, 6)
		m.counts(queue+" at the source", drain(t, m.there, queue), 6, 8)
	}
}

func TestMigrateKeepsWhatTheTargetRefuses(t *testing.T) {
	m := newMigration(t)
	small, err := broker.Start(broker.Config{InMemory: true, AMQPAddr: "127.0.0.1:0", HTTPAddr: "127.0.0.1:0", MemoryLimit: -1, MaxMessageSize: 1})
	must(t, err)
	defer func() { must(t, small.Close()) }()
	m.source("declare queue q")
	m.fill("", "q", 30, amqp.Publishing{})
	m.to.url = small.HTTPURL()
	m.to.has(m.to.fails(m.words()), "larger than")
	// Those before the refusal may not have been confirmed, and so be on both.
	left := drain(t, m.there, "q")
	m.counts("the source", left, min(30-len(left), 10), 30)
	m.counts("the target", drain(t, channel(t, small.URL(), m.name), "q"), 0, 10)
}

func TestMigrateKeepsTheLoginThatItUses(t *testing.T) {
	m := newMigration(t)
	m.source("declare queue q")
	m.fill("", "q", 2, amqp.Publishing{})
	m.to.run("users add", m.name, "other", "--tags", "administrator")
	login := []string{"--user", m.name, "--password", "other"}
	m.to.has(m.to.run("migrate --from "+m.from.url, login...), "Left out user "+m.name, "keeps its password")
	m.to.has(m.to.run(m.words(), login...), "q 2 0")
	m.to.run(m.words(), login...)
	// With the same password, it would still lose its tag.
	m.to.run("users password", m.name, "secret")
	login[3] = "secret"
	m.to.run(m.words(), login...)
	m.to.run("list users", login...)
	m.counts("q", drain(t, m.here(), "q"), 0, 2)
}

// read returns the first n messages of a stream, which must have no more.
func (m *migration) read(stream string, n int) (all []amqp.Delivery) {
	m.Helper()
	here := m.here()
	if got := m.depth(here, stream); got != n {
		m.Fatalf("%s has %d messages, want %d", stream, got, n)
	}
	must(m.T, here.Qos(n, 0, false))
	deliveries, err := here.Consume(stream, "", false, false, false, false, amqp.Table{"x-stream-offset": "first"})
	must(m.T, err)
	for range n {
		all = append(all, <-deliveries)
	}
	return all
}

func TestMigrateCopiesAStreamOnce(t *testing.T) {
	m := newMigration(t)
	m.source("declare queue log --type stream", "declare queue empty --type stream")
	m.fill("", "log", 600, amqp.Publishing{})
	m.to.has(m.to.run(m.words()), "log 600 0 a stream is copied")
	m.to.has(m.to.run(m.words()), "log 0 0 a stream is copied")
	m.fill("", "log", 700, amqp.Publishing{})
	m.to.has(m.to.run(m.words()), "log 700 0")
	copied := m.read("log", 1300)
	m.counts("log", copied[:600], 0, 600)
	m.counts("log", copied[600:], 0, 700)

	m.to.run("publish --vhost", m.name, "", "log", "here")
	m.fill("", "log", 1, amqp.Publishing{})
	m.to.has(m.to.fails(m.words()), "has other messages")
	m.read("log", 1301)
}
