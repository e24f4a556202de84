package vhost

import (
	"slices"

	"github.com/settmq/settmq/internal/field"
	"github.com/settmq/settmq/internal/queue"
)

// Policies are matched with no lock held, since a pattern can be slow, and are then
// applied in steps. After a crash between two steps the next start applies them all.

// policyStep is how many queues or exchanges get their policies in one operation.
const policyStep = 256

// applyPolicies brings the vhost's queues and exchanges up to date with its policies.
// The caller holds no lock. One that is declared meanwhile is matched by its declare.
func (v *VHost) applyPolicies() {
	v.applying.Lock()
	defer v.applying.Unlock()
	policies := v.Policies()
	op := &queue.Op{Env: v.registry.Env}
	for queues := range slices.Chunk(v.Queues(), policyStep) {
		definitions := make([]field.Table, len(queues))
		for i, q := range queues {
			definitions[i] = policies.ForQueue(q.Name, q.Type).Definition
		}
		v.committer().Throttle()
		op.Begin()
		for i, q := range queues {
			q.SetPolicy(op, definitions[i])
		}
		op.End()
	}
	for exchanges := range slices.Chunk(v.Exchanges(), policyStep) {
		definitions := make([]field.Table, len(exchanges))
		for i, x := range exchanges {
			definitions[i] = policies.definitionFor(x.Name)
		}
		op.Begin()
		v.mu.Lock()
		for i, x := range exchanges {
			setAlternate(x, definitions[i])
			if x.Cache != nil {
				x.Cache.SetPolicy(op, definitions[i])
			}
		}
		v.mu.Unlock()
		op.End()
	}
}

// definitionFor returns the keys that policies give an exchange.
func (ps Policies) definitionFor(exchange string) field.Table {
	if p := ps.ForExchange(exchange); p != nil {
		return p.Definition
	}
	return nil
}

// setAlternate gives x the alternate of its policy. An argument wins over that.
func setAlternate(x *Exchange, policy field.Table) {
	var alternate field.Value
	if _, own := x.Arguments.Get(argAlternate); !own {
		alternate, _ = policy.Get(argAlternate)
	}
	x.SetAlternate(alternate.AsString())
}

// same reports whether no policy has changed between two looks at a vhost.
func (ps Policies) same(other Policies) bool { return slices.Equal(ps, other) }
