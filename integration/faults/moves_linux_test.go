package faults

import (
	"fmt"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
)

// The broker's own work, expiry and delays, must not exhaust it.

func (c *client) declareDelayed(name string) {
	c.t.Helper()
	must(c.t, c.ExchangeDeclare(name, "x-delayed-message", true, false, false, false, amqp.Table{"x-delayed-type": "fanout"}))
}

// fillToAlarm publishes to the queues in turn until the disk's alarm stops it, and
// returns how many messages each has for certain.
func fillToAlarm(t *testing.T, p *process, queues []string) (each uint64) {
	t.Helper()
	c := dial(t, p.url)
	must(t, c.Confirm(false))
	for {
		var last *amqp.DeferredConfirmation
		for n := each + 1; n <= each+50; n++ {
			for _, queue := range queues {
				var err error
				last, err = c.PublishWithDeferredConfirm("", queue, false, false, amqp.Publishing{DeliveryMode: amqp.Persistent, Body: numbered(n, 10_000)})
				must(t, err)
			}
		}
		eventually(t, "a confirm or the alarm comes", func() bool { return last.Acked() || c.blocked.Load() != nil })
		if !last.Acked() {
			return each
		}
		each += 50
	}
}

func TestExpiryOnAFullDiskWaitsAndLosesNothing(t *testing.T) {
	t.Parallel()
	dir := smallFilesystem(t, fmt.Sprintf("size=%dm", sized(200, 2000)))
	margin := []string{"--disk-free-limit", fmt.Sprint(sized(64, 256) * mib)}
	p := serveShared(t, dir, containerLimit, "", margin...)
	c, queues := dial(t, p.url), []string{"expiring", "b", "c", "d", "e"}
	c.declare("dead", nil)
	// The dead letters expire again, into two further queues, so the backlog triples.
	c.declare("expiring", amqp.Table{"x-message-ttl": sized(2000, 30_000), "x-dead-letter-exchange": "amq.fanout"})
	must(t, c.QueueBind("dead", "", "amq.fanout", false, nil))
	for _, name := range []string{"again", "and again"} {
		c.declare(name, amqp.Table{"x-message-ttl": 1, "x-dead-letter-exchange": "", "x-dead-letter-routing-key": "dead " + name})
		c.declare("dead "+name, nil)
		must(t, c.QueueBind(name, "", "amq.fanout", false, nil))
	}
	for _, name := range queues[1:] {
		c.declare(name, nil)
	}
	each := fillToAlarm(t, p, queues)
	eventually(t, "expiry has begun", func() bool { return c.depth("dead") > 0 })

	p.crash()
	p = serveShared(t, dir, containerLimit, "", margin...).staysUnder(containerLimit)
	for _, name := range append(queues[1:], "dead", "dead again", "dead and again") {
		r := dial(t, p.url).read(name, 100)
		r.upTo(each)
		must(t, r.Close())
	}
	p.stop()
	mustBeSound(t, dir)
}

func TestDelayedMessagesFallDueOnAFullDisk(t *testing.T) {
	t.Parallel()
	dir := smallFilesystem(t, fmt.Sprintf("size=%dm", sized(200, 600)))
	p := serveShared(t, dir, containerLimit, "", "--disk-free-limit", fmt.Sprint(sized(64, 256)*mib)).staysUnder(containerLimit)
	c, last := dial(t, p.url), uint64(sized(4000, 8000))
	c.declareDelayed("later")
	queues := c.fanout("later", 10, nil)
	s := streamTo("", 10_000)
	s.exchange, s.headers = "later", amqp.Table{"x-delay": 3000}
	dial(t, p.url).publish(s, last).finish(t)
	c.declare("filler", nil)
	filled := fillToAlarm(t, p, []string{"filler"})

	eventually(t, "some have fallen due", func() bool { return c.depth(queues[0]) > 0 })
	c.read("filler", 100).upTo(filled)
	for _, name := range queues {
		dial(t, p.url).read(name, 100).upTo(last)
	}
	p.stop()
	mustBeSound(t, dir)
}

func TestDelayedMessagesFallDueToAThousandQueues(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	p := serveShared(t, dir, containerLimit, "").staysUnder(containerLimit)
	c := dial(t, p.url)
	c.declareDelayed("later")
	queues, s := c.fanout("later", 1000, nil), streamTo("", 1000)
	s.exchange, s.headers = "later", amqp.Table{"x-delay": 500}
	c.publish(s, 1000).finish(t)

	p.crash()
	p = serveShared(t, dir, containerLimit, "").staysUnder(containerLimit)
	p.bystander().isServed()
	dial(t, p.url).read(queues[999], 100).upTo(1000)
}

// Each dead letter goes to every queue that it has not yet died in, and dies there too.
func TestACascadeOfDeadLettersStopsNobodyElse(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		rule             string
		queues, messages int
	}{{`"max-length": 100`, 8, 300}, {`"message-ttl": 0`, 10, 1}} {
		t.Run(c.rule, func(t *testing.T) {
			policy := `{"vhost": "/", "name": "all", "pattern": ".*", "apply-to": "queues", "definition": {"dead-letter-exchange": "amq.fanout", ` + c.rule + `}}`
			p := serveShared(t, t.TempDir(), containerLimit, policy).staysUnder(containerLimit)
			careless, b := dial(t, p.url), p.bystander()
			queues := careless.fanout("amq.fanout", c.queues, nil)
			for range c.messages {
				must(t, careless.Publish("amq.fanout", "", false, false, amqp.Publishing{DeliveryMode: amqp.Persistent, Body: noise[:100]}))
			}
			for range sized(3, 60) {
				b.isServed()
			}
			operator := dial(t, p.url)
			for _, name := range queues {
				_, err := operator.QueueDelete(name, false, false, false)
				must(t, err)
			}
			p.stop()
		})
	}
}
