package management

import (
	"cmp"
	"slices"
	"time"

	"github.com/settmq/settmq/internal/definitions"
	"github.com/settmq/settmq/internal/session"
)

// previewed is how many queues and exchanges a preview names.
const previewed = 20

// affected is a queue that a change of policies touches.
type affected struct {
	*session.Queue
	session.Forecast
	policy string // of the kind that is changed, afterwards
}

func (a affected) harmed() bool { return a.Excess > 0 || a.Aged || a.Expires }

func (a affected) object() object {
	return object{
		"name": a.Name, "policy": orNull(a.policy), "messages_ready": a.Stats().Ready,
		"excess": a.Excess, "estimated": a.Estimated, "dead_letters": a.DeadLetters, "aged": a.Aged, "expires": a.Expires,
	}
}

// preview tells what putting a policy would do, or with the body {"delete":true} deleting it.
func (kind policies) preview(r *request) error {
	name, before := r.PathValue("name"), r.vhost.Policies()
	var policy *session.Policy
	err := r.read(func(o *definitions.Object) {
		if !o.Bool("delete", false) {
			policy = new(o.Policy(name, kind.operator))
		}
	})
	if err != nil {
		return err
	}
	after := before.Without(before.Find(name, kind.operator))
	if policy != nil {
		if err := policy.Validate(); err != nil {
			return err
		}
		after = before.With(policy)
	}
	size := session.SizeOf(r.vhost)
	if err := r.reserveItems(size.Queues + size.Exchanges); err != nil {
		return err
	}
	answer, err := kind.previewQueues(r, policy, before, after)
	if err != nil {
		return err
	}
	exchanges := []string{}
	for _, x := range r.vhost.Exchanges() {
		was, is := before.ForExchange(x.Name), after.ForExchange(x.Name)
		if was != is {
			exchanges = append(exchanges, x.Name)
		}
	}
	answer["exchange_count"], answer["exchanges"] = len(exchanges), exchanges[:min(len(exchanges), previewed)]
	return r.ok(answer)
}

// previewQueues finds the queues that have the request's policy before or after, worst first.
func (kind policies) previewQueues(r *request, policy *session.Policy, before, after session.Policies) (object, error) {
	var all []affected
	var overruled, excess, harmed int
	name, now, deadline := r.PathValue("name"), r.admin.Now(), time.Now().Add(filterTimeout)
	for _, q := range r.vhost.Queues() {
		if time.Now().After(deadline) {
			return nil, badRequest("matching the patterns took longer than %v", filterTimeout)
		}
		applied := after.ForQueue(q.Name, q.Type)
		if kind.nameIn(applied) != name && kind.nameIn(before.ForQueue(q.Name, q.Type)) != name {
			if policy != nil && kind.nameIn(session.Policies{policy}.ForQueue(q.Name, q.Type)) == name {
				overruled++
			}
			continue
		}
		a := affected{q, q.Forecast(applied, now), kind.nameIn(applied)}
		all, excess, harmed = append(all, a), excess+a.Excess, harmed+int(oneIf(a.harmed()))
	}
	slices.SortStableFunc(all, func(a, b affected) int {
		return cmp.Or(cmp.Compare(b.Excess, a.Excess), cmp.Compare(oneIf(b.harmed()), oneIf(a.harmed())))
	})
	return object{
		"queue_count": len(all), "overruled_count": overruled, "harmed_count": harmed, "excess": excess,
		"queues": definitions.Maps(all[:min(len(all), previewed)], affected.object),
	}, nil
}

func (kind policies) nameIn(a session.Applied) string {
	if kind.operator {
		return a.OperatorPolicy
	}
	return a.Policy
}
