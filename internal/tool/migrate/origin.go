package migrate

import (
	"slices"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/settmq/settmq/internal/message"
	"github.com/settmq/settmq/internal/tool/apiclient"
	"github.com/settmq/settmq/internal/vhost"
)

// origins describes one queue's messages to the target.
type origins struct {
	queueTTL int64 // in milliseconds, or unlimited
	// lookUp returns a queue of the vhost, as the definitions made it at the target.
	lookUp func(name string) (queue, error)

	deadLetterExchanges map[string][]any // by queue
	restarted           int              // messages whose TTL starts again
}

// of returns the value of vhost.MoveHeader for a message.
func (o *origins) of(d *amqp.Delivery, now time.Time) (amqp.Table, error) {
	origin := amqp.Table{vhost.OriginExchange: d.Exchange, vhost.OriginRoutingKey: d.RoutingKey}
	death, err := o.latestDeath(d)
	if err != nil {
		return nil, err
	}
	if death != nil {
		origin[vhost.OriginDeadLettered] = true
	}
	ttl := o.queueTTL
	if own, err := message.ParseExpiration([]byte(d.Expiration)); err == nil {
		ttl = min(ttl, own)
	}
	if ttl == unlimited {
		return origin, nil
	}
	// The source has just found it alive. So a time by which it would not be, or
	// one in the future, is not that of its arrival.
	arrived := arrival(d, death)
	if age := now.Sub(arrived).Milliseconds(); !arrived.IsZero() && age < ttl && age > -2*time.Second.Milliseconds() {
		origin[vhost.OriginTTL] = ttl - max(age, 0)
	} else {
		o.restarted++
	}
	return origin, nil
}

// latestDeath returns the first table of x-death, if the source wrote it. Any
// publisher can send that header, so the message must have come through the
// dead-letter exchange of the queue that it names.
func (o *origins) latestDeath(d *amqp.Delivery) (amqp.Table, error) {
	deaths, _ := d.Headers["x-death"].([]any)
	if len(deaths) == 0 {
		return nil, nil
	}
	death, _ := deaths[0].(amqp.Table)
	name, _ := death["queue"].(string)
	exchanges, known := o.deadLetterExchanges[name]
	if !known && name != "" {
		q, err := o.lookUp(name)
		if err != nil && !apiclient.NotFound(err) {
			return nil, err
		}
		exchanges = q.settings("dead-letter-exchange")
		o.deadLetterExchanges[name] = exchanges
	}
	if !slices.Contains(exchanges, any(d.Exchange)) {
		return nil, nil
	}
	return death, nil
}

// arrival returns when a message entered its queue, rounded up, or else zero.
// RabbitMQ tells no client that, so it goes by what the message carries.
func arrival(d *amqp.Delivery, death amqp.Table) time.Time {
	var second time.Time
	if _, died := d.Headers["x-death"]; died {
		// Its other times are from before, and so is that of a repeated death.
		if count, _ := death["count"].(int64); count == 1 {
			second, _ = death["time"].(time.Time)
		}
	} else if ms, stamped := d.Headers["timestamp_in_ms"].(int64); stamped {
		return time.UnixMilli(ms)
	} else {
		second = d.Timestamp
	}
	if second.IsZero() {
		return second
	}
	return second.Add(time.Second)
}
