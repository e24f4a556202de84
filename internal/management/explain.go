package management

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/settmq/settmq/internal/auth"
	"github.com/settmq/settmq/internal/definitions"
	"github.com/settmq/settmq/internal/field"
	"github.com/settmq/settmq/internal/message"
	"github.com/settmq/settmq/internal/reply"
	"github.com/settmq/settmq/internal/vhost"
)

func extraKeys(headers field.Table, name string) (keys []string) {
	header, _ := headers.Get(name)
	values, _ := header.AsArray()
	for _, v := range values {
		if key, ok := v.AsString(); ok {
			keys = append(keys, key)
		}
	}
	return keys
}

func explain(r *request) error {
	to := message.Envelope{Exchange: r.exchangeName("exchange")}
	var p message.Properties
	err := r.read(func(o *definitions.Object) {
		// Properties matter to a consistent hash of one.
		o.Nested("properties", func(o *definitions.Object) { p, _ = message.DecodeProperties(readProperties(o)) })
		if to.RoutingKey = readRoutingKey(o); o.Has("headers") {
			p.Headers.Set(o.Table("headers"))
		}
	})
	if err != nil {
		return err
	}
	to.CC, to.BCC = extraKeys(p.Headers.Value, "CC"), extraKeys(p.Headers.Value, "BCC")
	p.Headers.Value = p.Headers.Value.Without("BCC")
	m, err := message.New(to, p.Append(nil), nil)
	if err != nil {
		return badRequest("%v", err)
	}
	e, err := r.vhost.Explain(m)
	if err != nil {
		return missingAs("exchange_not_found", err)
	}

	queues, delays := []string{}, takeDelays(&e)
	for _, q := range e.Queues {
		queues = append(queues, q.Name)
	}
	slices.Sort(queues)
	var steps []object
	for _, step := range e.Steps {
		matched := []object{}
		for _, b := range step.Matched {
			matched = append(matched, bindingObject(r.vhost.Name, vhost.BindingOf(b)))
		}
		if step.Exchange.Name == "" {
			for _, name := range queues {
				matched = append(matched, bindingObject(r.vhost.Name, defaultBinding(name)))
			}
		}
		o := object{"exchange": step.Exchange.Name, "type": step.Exchange.Type, "matched": matched, "alternate": nil, "alternate_missing": false}
		if step.TriedAlternate {
			o["alternate"], o["alternate_missing"] = step.AlternateName, step.Alternate == nil
		}
		steps = append(steps, o)
	}
	answer := object{"routed": len(queues) > 0, "queues": queues, "steps": steps}
	if len(queues) == 0 {
		answer["reason"] = whyUnroutable(r.vhost, &e, to.RoutingKey)
	}
	explainDelays(answer, delays, m)
	return r.ok(answer)
}

// whyUnroutable names each exchange at which the message's way ends.
func whyUnroutable(v *vhost.VHost, e *vhost.Explanation, key string) string {
	var sentences []string
	for _, step := range e.Steps {
		x := step.Exchange
		if x.Name == "" {
			return fmt.Sprintf("There is no queue named %q.", key)
		}
		if len(step.Matched) > 0 {
			continue
		}
		var why string
		switch n := len(v.BindingsFrom(x.Name)); {
		case n == 0:
			why = fmt.Sprintf("Exchange %q has no bindings", x.Name)
		case x.Matching() == "headers":
			why = fmt.Sprintf("No binding of exchange %q (it has %d) matches the headers", x.Name, n)
		default:
			why = fmt.Sprintf("No binding of exchange %q (it has %d) matches the routing key %q", x.Name, n, key)
		}
		if step.TriedAlternate && step.Alternate == nil {
			why += fmt.Sprintf(", and its alternate exchange %q does not exist", step.AlternateName)
		} else if step.TriedAlternate {
			why += fmt.Sprintf(", so the message goes to its alternate exchange %q", step.AlternateName)
		}
		sentences = append(sentences, why+".")
	}
	return cmp.Or(strings.Join(sentences, " "), "The bindings that match lead round in a circle of exchanges, and to no queue.")
}

// listUnroutable shows a message's key and headers only to those who could have
// bound a queue to get it.
func listUnroutable(r *request) error {
	all := []object{}
	for _, v := range r.vhosts() {
		for _, u := range v.Unroutable() {
			x, key := reply.Exchange(v.Name, string(u.Exchange)), string(u.RoutingKey)
			if r.user.Check(auth.Read, x) != nil || r.user.TopicGuard(auth.Read, x).Check(key) != nil {
				continue
			}
			headers, _ := field.Decode(u.Headers) // validated when published
			all = append(all, object{
				"vhost": v.Name, "exchange": x.Name, "routing_key": definitions.Text(key), "headers": definitions.TableMap(headers),
				"payload_bytes": u.BodySize, "mandatory": u.Mandatory, "user": u.User, "connection": cmp.Or(u.Connection, "HTTP API"),
				"at": u.At.Std().UnixMilli(),
			})
		}
	}
	slices.SortStableFunc(all, func(a, b object) int { return cmp.Compare(b["at"].(int64), a["at"].(int64)) })
	return r.list(all[:min(len(all), 1000)])
}
