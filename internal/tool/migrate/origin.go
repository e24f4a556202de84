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
	ages     ages
	// lookUp returns a queue of the vhost, as the definitions made it at the target.
	lookUp func(name string) (queue, error)

	deadLetterExchanges map[string][]any // by queue
	restarted           int              // messages whose TTL starts again
}

// of returns the value of vhost.MoveHeader for a message.
func (o *origins) of(d *amqp.Delivery, now time.Time) (amqp.Table, error) {
	origin := amqp.Table{vhost.OriginExchange: d.Exchange, vhost.OriginRoutingKey: d.RoutingKey}
	died, err := o.deadLettered(d)
	if err != nil {
		return nil, err
	}
	if died {
		origin[vhost.OriginDeadLettered] = true
	}
	ttl := o.queueTTL
	if own, err := message.ParseExpiration([]byte(d.Expiration)); err == nil {
		ttl = min(ttl, own)
	}
	if ttl == unlimited {
		return origin, nil
	}
	// The source has just found it alive. So an age at which it would not be is not what counts there.
	if age, known := o.ages.of(d, now); known && age.Milliseconds() < ttl {
		origin[vhost.OriginTTL] = ttl - age.Milliseconds()
	} else {
		o.restarted++
	}
	return origin, nil
}

// deadLettered reports whether the source wrote x-death. Any
// publisher can send that header, so the message must have come through the
// dead-letter exchange of the queue that it names.
func (o *origins) deadLettered(d *amqp.Delivery) (bool, error) {
	deaths, _ := d.Headers["x-death"].([]any)
	if len(deaths) == 0 {
		return false, nil
	}
	death, _ := deaths[0].(amqp.Table)
	name, _ := death["queue"].(string)
	exchanges, known := o.deadLetterExchanges[name]
	if !known && name != "" {
		q, err := o.lookUp(name)
		if err != nil && !apiclient.NotFound(err) {
			return false, err
		}
		exchanges = q.settings("dead-letter-exchange")
		o.deadLetterExchanges[name] = exchanges
	}
	return slices.Contains(exchanges, any(d.Exchange)), nil
}
