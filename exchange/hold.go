package exchange

import (
	"github.com/settmq/settmq/internal/argument"
	"github.com/settmq/settmq/internal/message"
)

// Delayed reports whether the exchange keeps messages for their x-delay.
func (d *Definition) Delayed() bool { return d.Type == typeDelayed }

// Half reports whether the exchange keeps each message until it is decided.
func (d *Definition) Half() bool { return d.Type == typeHalf }

// Holds reports whether messages can wait in the exchange, which then needs a Delay.
func (d *Definition) Holds() bool { return d.Delayed() || d.Half() }

// MatchingArgument names the argument that says how an exchange that Holds routes.
func (d *Definition) MatchingArgument() string {
	if d.Half() {
		return argument.HalfType
	}
	return "x-delayed-type"
}

// intercepts reports whether an exchange that Holds keeps m from its bindings, and if so
// whether m goes to its Delay or nowhere.
//
// A decision counts only if it is published to the exchange itself. Through a binding or as
// a dead letter it would come from somebody who has no right to that exchange.
//
// A dead letter is no half message. No transaction waits for it, and one that a retry loop
// brings back would be dropped as a repeat of itself. A check must not get past in that way.
func (d *Definition) intercepts(m message.Message, published bool) (intercepted, kept bool) {
	decision := m.Decision()
	if d.Delayed() && !decision.ForDelayed() {
		waits := m.Delay() > 0
		return waits, waits
	}
	if d.Half() && m.DeadLettered() {
		_, isCheck := m.Header(message.CheckExchangeHeader)
		return isCheck || decision != message.NoDecision, false
	}
	if len(message.IDIn(m.Properties())) == 0 {
		return true, false
	}
	return true, decision == message.NoDecision || (published && (d.Delayed() || decision.ForHalf()))
}

// Onward is Route for a message that has waited in x, which does not keep it again. With
// passes it is Sift.
func (r *Router[Q]) Onward(t *Table[Q], x *Exchange[Q], m message.Message, passes func(cache Q) bool) []Q {
	r.onward = true
	queues := r.Sift(t, x, m, passes)
	r.onward = false
	return queues
}
