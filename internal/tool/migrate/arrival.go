package migrate

import (
	"context"
	"slices"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

// RabbitMQ tells no client when a message entered its queue, which is when its TTL starts. Any
// time in a message may be older than that: a publisher chooses the property timestamp, and one
// that sends a message again copies x-death and stampHeader too. Only an interceptor that
// overwrites the latter makes it the broker's own word.
const stampHeader = "timestamp_in_ms"

// stamping is what is known of that interceptor at the source.
type stamping struct {
	// since is from when on it has stamped every message, by the source's clock, or else zero.
	since time.Time
	// ahead is the least by which the source's clock is ahead of this one.
	ahead time.Duration
}

// findStamping returns the zero value for a source that it cannot be sure of.
func (e *endpoint) findStamping(ctx context.Context, vhost string) stamping {
	stamp, stamped := e.probeStamp(vhost)
	if !stamped {
		return stamping{}
	}
	ahead := time.Until(stamp)
	var nodes []struct{ Uptime int64 }
	var parameters []struct {
		Component string
		Value     any
	}
	if e.api.Get(ctx, "nodes?columns=uptime", &nodes) != nil || len(nodes) == 0 || e.api.Get(ctx, "parameters", &parameters) != nil {
		return stamping{}
	}
	for _, p := range parameters {
		if keys, _ := p.Value.(map[string]any); p.Component == "shovel" && keys["dest-protocol"] == "local" {
			return stamping{} // it passes by the interceptors
		}
	}
	// A node may have had other settings before it started.
	uptime := int64(unlimited)
	for _, n := range nodes {
		uptime = min(uptime, n.Uptime)
	}
	return stamping{since: time.Now().Add(ahead - time.Duration(uptime)*time.Millisecond), ahead: ahead}
}

// probeStamp sends a message with a false stamp through a private queue, and returns what
// the broker has put in its place.
func (e *endpoint) probeStamp(vhost string) (stamp time.Time, replaced bool) {
	const falseStamp, patience = int64(1), 5 * time.Second
	// A broker with an alarm stops reading from a publisher, so this has a connection of its own.
	own := &endpoint{api: e.api, url: e.url, name: e.name}
	ch, err := own.channel(vhost)
	if err != nil {
		return stamp, false
	}
	defer func() { _ = own.conn.CloseDeadline(time.Now().Add(patience)) }()
	q, err := declarePrivate(ch)
	if err != nil {
		return stamp, false
	}
	const autoAck = true
	deliveries, err := ch.Consume(q.Name, "", autoAck, false, false, false, nil)
	if err != nil || ch.Publish("", q.Name, false, false, amqp.Publishing{Headers: amqp.Table{stampHeader: falseStamp}}) != nil {
		return stamp, false
	}
	select {
	case d := <-deliveries:
		ms, _ := d.Headers[stampHeader].(int64)
		return time.UnixMilli(ms), ms > falseStamp
	case <-time.After(patience):
		return stamp, false
	}
}

// ages tells how long messages have been in their queues at the source.
type ages struct {
	// trustPublishers is the user's word that no message carries a time from before it was published.
	trustPublishers bool
	stamping        func() stamping
}

// of returns the least time for which a message has been in its queue, if it can tell.
func (a ages) of(d *amqp.Delivery, now time.Time) (age time.Duration, known bool) {
	times := []time.Time{d.Timestamp}
	ms, stamped := d.Headers[stampHeader].(int64)
	if stamped {
		times = append(times, time.UnixMilli(ms))
		if s := a.stamping(); !s.since.IsZero() {
			now, known = now.Add(s.ahead), !time.UnixMilli(ms).Before(s.since)
		}
	}
	if deaths, _ := d.Headers["x-death"].([]any); len(deaths) > 0 {
		death, _ := deaths[0].(amqp.Table)
		died, timed := death["time"].(time.Time)
		if count, _ := death["count"].(int64); count != 1 || !timed {
			return 0, false // of repeated deaths it has the first one's time
		}
		times = append(times, died)
	}
	_, delayed := d.Headers["x-delay"] // it has waited in an exchange since
	latest := slices.MaxFunc(times, time.Time.Compare)
	if delayed || latest.IsZero() || latest.After(now.Add(time.Second)) || (!known && !a.trustPublishers) {
		return 0, false
	}
	// Most of these times are rounded down to a second, and each is taken just before the message is enqueued.
	return max(0, now.Sub(latest)-time.Second), true
}
