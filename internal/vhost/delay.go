package vhost

import (
	"cmp"
	"slices"

	"github.com/settmq/settmq/exchange"
	"github.com/settmq/settmq/internal/argument"
	"github.com/settmq/settmq/internal/auth"
	"github.com/settmq/settmq/internal/field"
	"github.com/settmq/settmq/internal/message"
	"github.com/settmq/settmq/internal/queue"
	"github.com/settmq/settmq/internal/reply"
)

// openDelay gives a delayed or a half-message exchange the place for its messages. A durable
// one's are stored under the exchange's own id.
func (v *VHost) openDelay(op *queue.Op, x *Exchange) {
	if !x.Holds() {
		return
	}
	def := queue.Definition{VHost: v.Name, Name: x.Name, Durable: x.Durable, Kept: v.registry.config.Replicated}
	for _, name := range halfArguments {
		if value, ok := x.Arguments.Get(name); ok && x.Half() {
			def.Arguments = def.Arguments.With(name, value)
		}
	}
	x.Delay = queue.NewDelay(op, (*host)(v), x.ID, def)
}

var halfArguments = []string{argument.HalfType, argument.CheckQueue, argument.CheckInterval, argument.CheckLimit, argument.DecisionWindow}

func (h *host) Onward(exchange string, m message.Message, into []*queue.Queue, passes func(cache *queue.Queue) bool) []*queue.Queue {
	h.mu.RLock()
	defer h.mu.RUnlock()
	x := h.exchanges.Get(exchange)
	if x == nil {
		return into
	}
	r := h.routers.Get().(*router)
	defer h.release(r)
	return append(into, r.Onward(h.exchanges, x, m, passes)...)
}

func (h *host) Named(name string) *queue.Queue { return (*VHost)(h).Queue(name) }

// checkAsking holds who names a check queue to the rights that moving messages there would take.
func (a *Access) checkAsking(r reply.Resource, def *exchange.Definition) error {
	if _, named := def.Arguments.Get(argument.CheckQueue); !named || !def.Half() {
		return nil
	}
	return cmp.Or(a.User().Check(auth.Read, r), a.User().Check(auth.Write, a.exchangeResource("")))
}

// equivalentHold is the part of a second declare that is about holding messages.
func equivalentHold(r reply.Resource, again, current *exchange.Definition) error {
	if current.Holds() && again.Matching() != current.Matching() {
		return r.Inequivalent(current.MatchingArgument(), again.Matching(), current.Matching())
	}
	if !current.Half() {
		return nil
	}
	has, _ := argument.HalfOf(current.Arguments) // they were accepted
	switch asks, err := argument.HalfOf(again.Arguments); {
	case err != nil:
		return reply.PreconditionFailed.Errorf("%v", err)
	case asks.CheckQueue != has.CheckQueue:
		return r.Inequivalent(argument.CheckQueue, asks.CheckQueue, has.CheckQueue)
	case asks.CheckInterval != has.CheckInterval:
		return r.Inequivalent(argument.CheckInterval, asks.CheckInterval.Milliseconds(), has.CheckInterval.Milliseconds())
	case asks.CheckLimit != has.CheckLimit:
		return r.Inequivalent(argument.CheckLimit, asks.CheckLimit, has.CheckLimit)
	case asks.Window != has.Window:
		return r.Inequivalent(argument.DecisionWindow, asks.Window.Milliseconds(), has.Window.Milliseconds())
	}
	return nil
}

// checkHeld checks a publish to the session's target, which holds messages.
func (in *Intake) checkHeld(headers, properties []byte) error {
	x, decision := in.target.holds, message.DecisionIn(headers)
	hasID := len(message.IDIn(properties)) > 0
	switch {
	case decision == message.NoDecision && x.Delayed():
		return checkDelay(headers)
	case decision == message.NoDecision && !hasID:
		return reply.PreconditionFailed.Errorf("a message for %s needs a message_id, by which it is decided", in.resource(x.Name))
	case decision == message.NoDecision:
		return nil
	case x.Delayed() && !decision.ForDelayed(), x.Half() && !decision.ForHalf():
		v, _ := field.Lookup(headers, message.DecisionHeader)
		expected := "'cancel' or 'release'"
		if x.Half() {
			expected = "'commit' or 'rollback'"
		}
		return reply.PreconditionFailed.Errorf("invalid x-decision '%.100v' for %s: expected %s", v, in.resource(x.Name), expected)
	case !hasID:
		return reply.PreconditionFailed.Errorf("x-decision '%v' needs the message_id of what it decides", decision)
	case in.target.topics != nil:
		return errSomeKeys(in.target.user, in.resource(x.Name))
	}
	return nil
}

// errSomeKeys refuses a user who has a right to some routing keys, where an id can have any.
func errSomeKeys(user *auth.User, exchange reply.Resource) error {
	return reply.AccessRefused.Errorf("user '%s' has topic permissions on %s, and so no access to all the messages that wait in it",
		user.Name, exchange)
}

func checkDelay(headers []byte) error {
	v, ok := field.Lookup(headers, message.DelayHeader)
	if !ok || v.Kind() == field.KindVoid {
		return nil
	}
	if ms, ok := v.AsLooseInt(); !ok || ms > queue.MaxDelay {
		return reply.PreconditionFailed.Errorf("invalid x-delay '%v': expected at most %d milliseconds", v, queue.MaxDelay)
	}
	return nil
}

// holdOf returns where a delayed or else a half-message exchange keeps its messages, for a
// user who has the rights on the exchange.
func (a *Access) holdOf(name string, half bool, rights ...auth.Right) (*queue.Queue, error) {
	r := a.exchangeResource(name)
	for _, right := range rights {
		if err := a.User().Check(right, r); err != nil {
			return nil, err
		}
	}
	a.vhost.mu.RLock()
	x, err := a.vhost.exchange(name)
	a.vhost.mu.RUnlock()
	switch {
	case err != nil:
		return nil, err
	case half && !x.Half():
		return nil, reply.PreconditionFailed.Errorf("%s is not of type x-half-message", r)
	case !half && !x.Delayed():
		return nil, reply.PreconditionFailed.Errorf("%s is not of type x-delayed-message", r)
	}
	for _, right := range rights {
		if x.Matching() == "topic" && a.User().TopicGuard(right, r) != nil {
			return nil, errSomeKeys(a.User(), r)
		}
	}
	return x.Delay, nil
}

// ListDelayed returns a page of the messages that wait in a delayed exchange, as
// queue.Queue.ListDelayed does.
func (a *Access) ListDelayed(exchange string, after queue.Position, count int, id string) (page []queue.Delayed, more bool, err error) {
	return a.listHeld(exchange, false, after, count, id)
}

// ListHalf is ListDelayed for the undecided messages of a half-message exchange.
func (a *Access) ListHalf(exchange string, after queue.Position, count int, id string) (page []queue.Delayed, more bool, err error) {
	return a.listHeld(exchange, true, after, count, id)
}

func (a *Access) listHeld(exchange string, half bool, after queue.Position, count int, id string) (page []queue.Delayed, more bool, err error) {
	q, err := a.holdOf(exchange, half, auth.Read)
	if err == nil {
		page, more = q.ListDelayed(after, count, id)
	}
	return page, more, err
}

// Decide acts on the messages with a message_id that wait in an exchange, as
// queue.Queue.Decide does. Sync comes before the answer.
func (a *Access) Decide(exchange, id string, d message.Decision) (queue.Ended, error) {
	q, err := a.holdOf(exchange, d.ForHalf(), auth.Read, auth.Write)
	if err != nil {
		return queue.Ended{}, err
	}
	a.needsSync = true
	return q.Decide(&a.op, id, d)
}

// Holds returns where the vhost's delayed and half-message exchanges keep their messages, by name.
func (v *VHost) Holds() (holds []*queue.Queue) {
	v.mu.RLock()
	for x := range v.exchanges.All() {
		if x.Delay != nil {
			holds = append(holds, x.Delay)
		}
	}
	v.mu.RUnlock()
	slices.SortFunc(holds, func(a, b *queue.Queue) int { return cmp.Compare(a.Name, b.Name) })
	return holds
}
