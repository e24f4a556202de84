package session

import (
	"weak"

	"github.com/settmq/settmq/internal/argument"
	"github.com/settmq/settmq/internal/message"
	"github.com/settmq/settmq/internal/queue"
	"github.com/settmq/settmq/internal/vhost"
)

// VHost is a vhost as an operator sees it: its Name, and the methods here. The same vhost is
// always the same pointer.
type VHost vhost.VHost

func (v *VHost) core() *vhost.VHost { return (*vhost.VHost)(v) }

// Metadata returns what an operator has said about the vhost.
func (v *VHost) Metadata() Metadata { return v.core().Metadata() }

// Policies returns the policies of both kinds.
func (v *VHost) Policies() Policies { return v.core().Policies() }

// Totals sums the vhost's queues.
func (v *VHost) Totals() Totals { return v.core().Totals() }

// Traffic returns what clients have published, and looks at no queue.
func (v *VHost) Traffic() Traffic { return v.core().Traffic() }

// MQTTSessionCount returns how many sessions of MQTT there are.
func (v *VHost) MQTTSessionCount() int { return v.core().MQTTSessionCount() }

// MQTTSessions returns them by client identifier.
func (v *VHost) MQTTSessions() []MQTTSessionState { return v.core().MQTTSessions() }

// MQTTFilters returns the topic filters with which a session's queues are bound.
func (v *VHost) MQTTFilters(queues []string) []string { return v.core().MQTTFilters(queues) }

// Unroutable returns the latest messages that reached no queue.
func (v *VHost) Unroutable() []Unroutable { return v.core().Unroutable() }

// SizeOf returns about how many of each thing the vhosts list, and looks at no queue.
func SizeOf(vhosts ...*VHost) Size { return vhost.SizeOf(each(vhosts, (*VHost).core)...) }

// Queue returns the named queue if Queues lists it, or nil.
func (v *VHost) Queue(name string) *Queue { return (*Queue)(v.core().ListedQueue(name)) }

// Queues returns the queues by name, without those behind direct reply-to.
func (v *VHost) Queues() []*Queue {
	return each(v.core().Queues(), func(q *queue.Queue) *Queue { return (*Queue)(q) })
}

// Exchange is an exchange as an operator sees it. Its definition never changes.
type Exchange struct {
	*ExchangeDefinition
	VHost *VHost
	core  *vhost.Exchange
}

func (v *VHost) exchange(x *vhost.Exchange) Exchange { return Exchange{&x.Definition, v, x} }

// Exchange returns the named exchange.
func (v *VHost) Exchange(name string) (x Exchange, found bool) {
	if core := v.core().Exchange(name); core != nil {
		return v.exchange(core), true
	}
	return x, false
}

// Exchanges returns the exchanges by name.
func (v *VHost) Exchanges() []Exchange { return each(v.core().Exchanges(), v.exchange) }

// UsedExchanges returns those that have been published to, in no order.
func (v *VHost) UsedExchanges() []Exchange { return each(v.core().UsedExchanges(), v.exchange) }

// ExchangeKey tells an exchange from all others, also from an earlier one of its name. It
// does not keep the exchange in memory.
type ExchangeKey struct{ of weak.Pointer[vhost.Exchange] }

// Gone reports whether the exchange is deleted, and no longer in memory.
func (k ExchangeKey) Gone() bool { return k.of.Value() == nil }

// Key returns the exchange's key.
func (x Exchange) Key() ExchangeKey { return ExchangeKey{weak.Make(x.core)} }

// Traffic returns what clients have published to the exchange.
func (x Exchange) Traffic() Traffic { return x.VHost.core().TrafficOf(x.core) }

// Duplicates returns how many messages the exchange has dropped, if it deduplicates.
func (x Exchange) Duplicates() (n uint64, deduplicates bool) {
	if x.core.Cache == nil {
		return 0, false
	}
	return x.core.Cache.Stats().Duplicates, true
}

// Held counts the messages that wait in the exchange, if it is of a type that keeps any.
func (x Exchange) Held() (stats HoldStats, holds bool) {
	if x.core.Delay == nil {
		return stats, false
	}
	return x.core.Delay.HoldStats(), true
}

// Hold is a delayed or a half-message exchange at one moment.
type Hold struct {
	VHost, Exchange string
	HoldStats
}

// Holds returns those of all vhosts.
func (a *Admin) Holds() (all []Hold) {
	for _, v := range a.registry.VHosts() {
		for _, q := range v.Holds() {
			all = append(all, Hold{v.Name, q.Name, q.HoldStats()})
		}
	}
	return all
}

// Binding stands for a binding in a list, where its definition would take ten times the memory.
type Binding struct{ core *vhost.Binding }

// Definition returns the binding's ends, key and arguments.
func (b Binding) Definition() BindingDefinition { return vhost.BindingOf(b.core) }

func bindings(all []*vhost.Binding) []Binding {
	return each(all, func(b *vhost.Binding) Binding { return Binding{b} })
}

// Bindings returns the bindings, without those of the default exchange.
func (v *VHost) Bindings() []Binding { return bindings(v.core().Bindings()) }

// BindingsFrom returns the bindings whose source is the named exchange.
func (v *VHost) BindingsFrom(name string) []Binding { return bindings(v.core().BindingsFrom(name)) }

// BindingsTo returns the bindings that lead to the named queue or exchange.
func (v *VHost) BindingsTo(name string, toExchange bool) []Binding {
	return bindings(v.core().BindingsTo(name, toExchange))
}

// Explanation tells how a message is routed.
type Explanation struct {
	// Steps has each exchange that the message reaches, starting with the one it is published to.
	Steps []RoutingStep
	// Queues names the queues that it goes to, and HeldBy the exchanges that keep it for now.
	Queues, HeldBy []string
}

// RoutingStep is what happens to a message at one exchange.
type RoutingStep struct {
	Exchange ExchangeDefinition
	// Matched is empty for the default exchange, which has no bindings.
	Matched []BindingDefinition
	// Refused has the bindings that would match but for their selectors.
	Refused []RefusedBinding
	// TriedAlternate says that nothing matched and that the exchange names an alternate.
	TriedAlternate, AlternateMissing bool
	AlternateName                    string
}

// RefusedBinding is a binding with the text of the selector that has refused a message.
type RefusedBinding struct {
	BindingDefinition
	Selector string
}

// Explain routes m without publishing it.
func (v *VHost) Explain(m message.Message) (e Explanation, err error) {
	routed, err := v.core().Explain(m)
	for _, step := range routed.Steps {
		e.Steps = append(e.Steps, RoutingStep{
			Exchange: step.Exchange.Definition, Matched: each(step.Matched, vhost.BindingOf),
			Refused:        each(step.Refused, func(b *vhost.Binding) RefusedBinding { return RefusedBinding{vhost.BindingOf(b), b.Selector()} }),
			TriedAlternate: step.TriedAlternate, AlternateMissing: step.TriedAlternate && step.Alternate == nil, AlternateName: step.AlternateName,
		})
	}
	for _, q := range routed.Queues {
		if q.Type == argument.Delay {
			e.HeldBy = append(e.HeldBy, q.Name)
		} else {
			e.Queues = append(e.Queues, q.Name)
		}
	}
	return e, err
}
