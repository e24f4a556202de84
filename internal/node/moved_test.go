package node_test

import (
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/settmq/settmq/internal/auth"
	"github.com/settmq/settmq/internal/node"
	"github.com/settmq/settmq/internal/vhost"
)

func movedFrom(exchange, key string, more amqp.Table) amqp.Publishing {
	origin := amqp.Table{vhost.OriginExchange: exchange, vhost.OriginRoutingKey: key}
	for name, value := range more {
		origin[name] = value
	}
	return amqp.Publishing{Headers: amqp.Table{vhost.MoveHeader: origin}, DeliveryMode: amqp.Persistent}
}

func (l *link) depth(queue string) int {
	q, err := l.QueueDeclarePassive(queue, true, false, false, false, nil)
	l.site.must(err)
	return q.Messages
}

func TestAMovedMessageKeepsItsOriginAndGoesToOneQueue(t *testing.T) {
	t.Parallel()
	s := startSite(t, node.Config{})
	l := s.link("guest")
	s.must(l.declare("q", nil))
	s.must(l.declare("other", nil))
	s.must(l.QueueBind("other", "", "amq.fanout", false, nil))
	for _, exchange := range []string{"amq.fanout", "gone", ""} {
		s.must(l.publish(vhost.MoveExchange, "q", movedFrom(exchange, "other", nil)))
		d, _, err := l.Get("q", true)
		if err != nil || d.Exchange != exchange || d.RoutingKey != "other" || d.Headers != nil || l.depth("other") != 0 {
			t.Errorf("from %q: got %+v, %v", exchange, d, err)
		}
	}

	// In one run, an ordinary message does not follow a moved one that looks like it.
	conn, err := s.dial("guest", "v")
	s.must(err)
	tx, err := conn.Channel()
	s.must(err)
	s.must(tx.Tx())
	s.must(tx.Publish(vhost.MoveExchange, "q", false, false, movedFrom("", "other", nil)))
	s.must(tx.Publish("", "other", false, false, amqp.Publishing{}))
	s.must(tx.TxCommit())
	if l.depth("q") != 1 || l.depth("other") != 1 {
		t.Errorf("the queues have %d and %d messages, want one each", l.depth("q"), l.depth("other"))
	}

	returns := l.NotifyReturn(make(chan amqp.Return, 1))
	s.must(l.Publish(vhost.MoveExchange, "missing", true, false, movedFrom("", "q", nil)))
	within(t, returns)
}

func TestAMovedMessageHasWhatWasLeftOfItsTTL(t *testing.T) {
	t.Parallel()
	s := startSite(t, node.Config{})
	l := s.link("guest")
	s.must(l.declare("q", amqp.Table{"x-message-ttl": 7200_000}))
	m := movedFrom("", "q", amqp.Table{vhost.OriginTTL: 600_000})
	m.Expiration = "3600000"
	s.must(l.publish(vhost.MoveExchange, "q", m))
	s.must(l.publish(vhost.MoveExchange, "q", m))
	s.must(s.Restart())
	s.Advance(5 * time.Minute)
	l = s.link("guest")
	if d, _, err := l.Get("q", true); err != nil || d.Expiration != m.Expiration {
		t.Errorf("got %+v, %v", d, err)
	}
	s.Advance(5 * time.Minute)
	if l.depth("q") != 0 {
		t.Error("the message has outlived its TTL")
	}
}

func TestOnlyAnAdministratorStatesAnOrigin(t *testing.T) {
	t.Parallel()
	s := startSite(t, node.Config{})
	s.grant(".*", ".*", ".*")
	s.changeUser(func(u *auth.User) { u.Tags = []string{"impersonator", "policymaker", "monitoring"} })
	l := s.link("u")
	s.must(l.declare("q", nil))
	forged := movedFrom("payments", "paid", nil)
	s.refused(s.link("u").publish(vhost.MoveExchange, "q", forged),
		"ACCESS_REFUSED - only an administrator may publish to exchange 'amq.settmq.move' in vhost 'v', and user 'u' is none")

	// Nor do the broker's own ways lead there.
	s.must(l.declare("dies", amqp.Table{"x-message-ttl": 0, "x-dead-letter-exchange": vhost.MoveExchange, "x-dead-letter-routing-key": "q"}))
	s.must(l.publish("", "dies", forged))
	s.must(l.ExchangeDeclare("x", "direct", false, false, false, false, amqp.Table{"alternate-exchange": vhost.MoveExchange}))
	s.must(l.publish("x", "q", forged))
	s.must(l.publish("", "q", forged))
	s.Advance(time.Second)
	if d, _, err := l.Get("q", true); err != nil || d.Exchange != "" || d.RoutingKey != "q" || l.depth("q") != 0 {
		t.Errorf("got %+v, %v", d, err)
	}

	for _, bad := range []amqp.Publishing{
		{}, movedFrom(strings.Repeat("x", 256), "", nil), movedFrom("", "", amqp.Table{vhost.OriginTTL: -1}), movedFrom("", "", amqp.Table{vhost.OriginTTL: "1"}),
	} {
		if err := s.link("guest").publish(vhost.MoveExchange, "q", bad); err == nil || !strings.Contains(err.Error(), vhost.MoveHeader) {
			t.Errorf("%v: got %v", bad.Headers, err)
		}
	}
}
