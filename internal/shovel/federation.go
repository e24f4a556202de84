package shovel

import (
	"cmp"
	"fmt"

	"github.com/settmq/settmq/internal/argument"
	"github.com/settmq/settmq/internal/field"
	"github.com/settmq/settmq/internal/pattern"
	"github.com/settmq/settmq/internal/session"
	"github.com/settmq/settmq/internal/shovel/spec"
)

// upstream is one as a policy has chosen it, perhaps through a set.
type upstream struct {
	spec.Upstream
	parameter *session.ComponentParameter
	terms     string
}

// planFederation plans a link for each upstream of each exchange and queue that a policy federates.
func planFederation(v *session.VHost, all []*session.ComponentParameter) (plans []plan) {
	if len(all) == 0 {
		return nil
	}
	policies, chosen := v.Policies(), map[string][]upstream{}
	var exchanges, queues bool
	for _, p := range policies {
		if upstreams := upstreamsOf(v, p.Definition, all); !p.Operator && len(upstreams) > 0 {
			chosen[p.Name] = upstreams
			exchanges, queues = exchanges || p.ApplyTo == "all" || p.ApplyTo == "exchanges", queues || p.ApplyTo != "exchanges"
		}
	}
	add := func(u *upstream, key Key, j job) *plan {
		key.VHost, key.Upstream = v.Name, u.parameter.Name
		plans = append(plans, plan{
			initial: Status{Key: key, From: u.URIs[0].String()}, title: fmt.Sprintf("Federation link (upstream: %s, %s: %s)", key.Upstream, key.Kind, key.Name),
			vhost: v, parameter: u.parameter, terms: u.terms, peers: u.URIs, delay: u.ReconnectDelay, job: j,
		})
		return &plans[len(plans)-1]
	}
	if exchanges {
		for _, x := range v.Exchanges() {
			p := policies.ForExchange(x.Name)
			if p == nil || x.Internal { // nobody may publish to it, and a link's own are among them
				continue
			}
			for i := range chosen[p.Name] {
				u := &chosen[p.Name][i]
				there := cmp.Or(u.Exchange, x.Name)
				add(u, Key{Kind: FederatedExchange, Name: x.Name, NameThere: there}, &exchangeJob{Upstream: &u.Upstream, exchange: x.ExchangeDefinition, source: there})
			}
		}
	}
	if queues {
		for _, q := range v.Queues() {
			if !linkable(q) || q.Owner != 0 {
				continue
			}
			upstreams := chosen[policies.ForQueue(q.Name, q.Type).Policy]
			for i := range upstreams {
				u := &upstreams[i]
				j := &queueJob{Upstream: &u.Upstream, queue: q, there: cmp.Or(u.Queue, q.Name), tag: cmp.Or(u.ConsumerTag, "federation-link-"+u.parameter.Name)}
				p := add(u, Key{Kind: FederatedQueue, Name: q.Name, NameThere: j.there}, j)
				p.initial.ConsumerTag, p.terms = j.tag, fmt.Sprint(q.ID, " ", u.terms)
			}
		}
	}
	return plans
}

// linkable leaves out streams, from which nothing is taken, and the queues of other brokers' links.
func linkable(q *session.Queue) bool {
	_, ofLink := q.Arguments.Get(spec.PurposeArgument)
	return q.Type != argument.Stream && !ofLink
}

// upstreamsOf returns those that a policy names. As in RabbitMQ, one that does not exist is passed over.
func upstreamsOf(v *session.VHost, policy field.Table, all []*session.ComponentParameter) (chosen []upstream) {
	choose := func(member field.Table, matches func(name string) bool) {
		for _, p := range all {
			if !matches(p.Name) {
				continue
			}
			if u, err := spec.ParseUpstream(v.Name, p.Value, member); err == nil {
				chosen = append(chosen, upstream{u, p, termsOf(p, field.Field{Name: "member", Value: field.Nested(member)})})
			}
		}
	}
	named := func(wanted string) func(string) bool { return func(name string) bool { return name == wanted } }
	for _, f := range policy {
		switch name, _ := f.Value.AsString(); {
		case f.Name == argument.FederationUpstream:
			choose(nil, named(name))
		case f.Name == argument.FederationPattern:
			choose(nil, pattern.Stored(name).Match)
		case f.Name == argument.FederationSet && name == "all":
			choose(nil, func(string) bool { return true })
		case f.Name == argument.FederationSet:
			if set := v.ComponentParameter(spec.SetComponent, name); set != nil {
				members, _ := spec.ParseSet(set.Value) // it has been checked
				for _, m := range members {
					choose(m.Keys, named(m.Upstream))
				}
			}
		}
	}
	return chosen
}
