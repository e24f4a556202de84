package management

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/settmq/settmq/internal/definitions"
	"github.com/settmq/settmq/internal/field"
	"github.com/settmq/settmq/internal/message"
	"github.com/settmq/settmq/internal/session"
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
		// Properties matter to selectors, and to a consistent hash of one.
		o.Nested("properties", func(o *definitions.Object) { p, _ = message.DecodeProperties(readProperties(o)) })
		to.RoutingKey = readRoutingKey(o)
		if o.Has("headers") {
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

	queues := definitions.Strings(e.Queues)
	slices.Sort(queues)
	var steps []object
	for _, step := range e.Steps {
		matched := []object{}
		for _, b := range step.Matched {
			matched = append(matched, bindingObject(r.vhost.Name, b))
		}
		if step.Exchange.Name == "" {
			for _, name := range queues {
				matched = append(matched, bindingObject(r.vhost.Name, defaultBinding(name)))
			}
		}
		refused := []object{}
		for _, b := range step.Refused {
			o := bindingObject(r.vhost.Name, b.BindingDefinition)
			o["selector"] = definitions.Text(b.Selector)
			refused = append(refused, o)
		}
		o := object{"exchange": step.Exchange.Name, "type": step.Exchange.Type, "matched": matched, "refused": refused, "alternate": nil, "alternate_missing": false}
		if step.TriedAlternate {
			o["alternate"], o["alternate_missing"] = step.AlternateName, step.AlternateMissing
		}
		steps = append(steps, o)
	}
	answer := object{"routed": len(queues) > 0, "queues": queues, "steps": steps}
	if len(queues) == 0 {
		answer["reason"] = whyUnroutable(r.vhost, &e, m)
	}
	explainDelays(answer, r.vhost, e.HeldBy, m)
	return r.ok(answer)
}

// whyUnroutable names each exchange at which the message's way ends.
func whyUnroutable(v *session.VHost, e *session.Explanation, m message.Message) string {
	key := m.RoutingKey()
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
		case x.Holds() && (x.Half() || m.Decision().ForDelayed()):
			why = fmt.Sprintf("Exchange %q takes a half message only with a message_id, and a decision only if it has one and is published there", x.Name)
		case len(step.Refused) == 1:
			why = fmt.Sprintf("The selector of the one binding of exchange %q that matches is not true for the message: %.200s", x.Name, step.Refused[0].Selector)
		case len(step.Refused) > 1:
			why = fmt.Sprintf("None of the selectors of the %d bindings of exchange %q that match is true for the message", len(step.Refused), x.Name)
		case n == 0:
			why = fmt.Sprintf("Exchange %q has no bindings", x.Name)
		case x.Matching() == "headers":
			why = fmt.Sprintf("No binding of exchange %q (it has %d) matches the headers", x.Name, n)
		default:
			why = fmt.Sprintf("No binding of exchange %q (it has %d) matches the routing key %q", x.Name, n, key)
		}
		if step.AlternateMissing {
			why += fmt.Sprintf(", and its alternate exchange %q does not exist", step.AlternateName)
		} else if step.TriedAlternate {
			why += fmt.Sprintf(", so the message goes to its alternate exchange %q", step.AlternateName)
		}
		sentences = append(sentences, why+".")
	}
	return cmp.Or(strings.Join(sentences, " "), "The bindings that match lead round in a circle of exchanges, and to no queue.")
}

// explainDelays adds to the answer of explain that exchanges would keep m.
func explainDelays(answer object, v *session.VHost, exchanges []string, m message.Message) {
	if len(exchanges) == 0 {
		return
	}
	answer["routed"], answer["delayed_by"] = true, exchanges
	switch x, found := v.Exchange(exchanges[0]); {
	case found && (x.Half() && m.Decision().ForHalf() || x.Delayed() && m.Decision().ForDelayed()):
		answer["reason"] = fmt.Sprintf("Exchange %q takes it as a decision about the waiting messages with its message_id.", x.Name)
	case found && x.Half():
		answer["reason"] = fmt.Sprintf("Exchange %q keeps the message until it is committed, and then routes it by the bindings of that moment.", x.Name)
	default:
		ms := min(m.Delay(), session.MaxDelay)
		answer["delay_ms"] = ms
		answer["reason"] = fmt.Sprintf("Exchange %q keeps the message for %d ms, and then routes it by the bindings of that moment.", exchanges[0], ms)
	}
}
