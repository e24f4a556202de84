package queue

import (
	"slices"

	"github.com/settmq/settmq/internal/argument"
	"github.com/settmq/settmq/internal/clock"
	"github.com/settmq/settmq/internal/field"
	"github.com/settmq/settmq/internal/message"
)

// reason is why a message was dead-lettered, as x-death spells it.
type reason string

const (
	reasonRejected      reason = "rejected"
	reasonExpired       reason = "expired"
	reasonMaxLength     reason = "maxlen"
	reasonDeliveryLimit reason = "delivery_limit"
)

// deaths is the x-death header: a table for each queue and reason, latest first.
type deaths []field.Value

// deathsOf ignores an x-death header that a client sent, as RabbitMQ 4 does.
func deathsOf(m message.Message) deaths {
	if !m.DeadLettered() {
		return nil
	}
	header, _ := m.Header("x-death")
	all, _ := header.AsArray()
	return all
}

func deathField(death field.Value, name string) field.Value {
	table, _ := death.AsTable()
	v, _ := table.Get(name)
	return v
}

// Death is where and why a message died, and how it was addressed until then.
type Death struct {
	Queue, Reason, Exchange string
	Keys                    []string
}

// LastDeath returns the latest death that the broker has recorded in m, or the zero Death.
func LastDeath(m message.Message) (d Death) {
	all := deathsOf(m)
	if len(all) == 0 {
		return d
	}
	text := func(name string) string { return argument.StringOf(deathField(all[0], name)) }
	d = Death{Queue: text("queue"), Reason: text("reason"), Exchange: text("exchange")}
	keys, _ := deathField(all[0], "routing-keys").AsArray()
	for _, key := range keys {
		d.Keys = append(d.Keys, argument.StringOf(key))
	}
	return d
}

// cycleThrough reports whether the message has died in the queue before with no
// rejection since. Such a loop has no client in it and would never end.
func (d deaths) cycleThrough(queue string) bool {
	for _, death := range d {
		if reason(argument.StringOf(deathField(death, "reason"))) == reasonRejected {
			return false
		}
		if argument.StringOf(deathField(death, "queue")) == queue {
			return true
		}
	}
	return false
}

// recordDeath returns the properties that m has as a dead letter, and the deaths in them.
func recordDeath(m message.Message, queue string, why reason, now clock.Time) ([]byte, deaths) {
	p, _ := message.DecodeProperties(m.Properties()) // validated when published
	var history deaths
	if header, _ := p.Headers.Value.Get("x-death"); m.DeadLettered() {
		history, _ = header.AsArray()
	}

	var latest field.Table
	i := slices.IndexFunc(history, func(death field.Value) bool {
		return argument.StringOf(deathField(death, "queue")) == queue && reason(argument.StringOf(deathField(death, "reason"))) == why
	})
	if i >= 0 {
		count, _ := deathField(history[i], "count").AsInt()
		latest, _ = history[i].AsTable()
		latest = latest.With("count", field.Int(count+1))
		history = slices.Delete(history, i, i+1)
	} else {
		latest = firstDeath(m, &p, queue, why, now)
	}

	history = append(deaths{field.Nested(latest)}, history...)
	headers := p.Headers.Value.With("x-death", field.Array(history...))
	prefixes := []string{"x-first-death-", "x-last-death-"}
	if m.DeadLettered() {
		prefixes = prefixes[1:]
	}
	for _, prefix := range prefixes {
		headers = headers.
			With(prefix+"exchange", field.String(m.Exchange())).
			With(prefix+"queue", field.String(queue)).
			With(prefix+"reason", field.String(string(why)))
	}
	p.Headers.Set(headers)
	p.Expiration.Clear() // or it would expire again in the next queue
	return p.Append(nil), history
}

func firstDeath(m message.Message, p *message.Properties, queue string, why reason, now clock.Time) field.Table {
	keys := []field.Value{field.String(m.RoutingKey())}
	for _, key := range m.Envelope().CC {
		keys = append(keys, field.String(key))
	}
	death := field.Table{
		{Name: "count", Value: field.Int(1)},
		{Name: "reason", Value: field.String(string(why))},
		{Name: "queue", Value: field.String(queue)},
		{Name: "time", Value: field.Timestamp(uint64(now.Std().Unix()))},
		{Name: "exchange", Value: field.String(m.Exchange())},
		{Name: "routing-keys", Value: field.Array(keys...)},
	}
	if p.Expiration.Present {
		death = death.With("original-expiration", field.String(p.Expiration.Value))
	}
	return death
}
