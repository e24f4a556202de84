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
		alternates := make([]field.Value, len(exchanges))
		for i, x := range exchanges {
			alternates[i] = policies.alternateOf(x.Name, x.Arguments)
		}
		v.mu.Lock()
		for i, x := range exchanges {
			x.SetAlternate(alternates[i].AsString())
		}
		v.mu.Unlock()
	}
}

// alternateOf returns the alternate that policies give an exchange. An argument wins
// over them.
func (ps Policies) alternateOf(name string, arguments field.Table) (alternate field.Value) {
	if _, own := arguments.Get(argAlternate); !own {
		if p := ps.ForExchange(name); p != nil {
			alternate, _ = p.Definition.Get(argAlternate)
		}
	}
	return alternate
}

// same reports whether no policy has changed between two looks at a vhost.
func (ps Policies) same(other Policies) bool { return slices.Equal(ps, other) }
