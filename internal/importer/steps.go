package importer

import (
	"cmp"
	"slices"

	"github.com/settmq/settmq/internal/commit"
	"github.com/settmq/settmq/internal/history"
	"github.com/settmq/settmq/internal/queue"
	"github.com/settmq/settmq/internal/quota"
	"github.com/settmq/settmq/internal/reply"
	"github.com/settmq/settmq/internal/vhost"
)

const (
	// stepChanges is how many changes one operation makes.
	stepChanges = 256
	// recordBytes is what a definition takes in the store, without its names and arguments.
	recordBytes = 2 * commit.KeyBytes
)

// change is one part of a plan. The broker goes on between the check and the change, so
// that can still find its vhost or its queue deleted, or its name taken.
type change struct {
	label string
	cost  int64 // in the quota
	// match, if not nil, runs just before the change's step, with no lock held.
	match func()
	make  func(*vhost.Edit) error
}

// carryOut makes the changes in operations of a bounded size, between which the committer
// and other clients have their turn. The plan's whole cost is counted from the start, so
// that they cannot take the room that it was let in for.
func (p *plan) carryOut() error {
	const what = "import the definitions"
	committer := p.registry.Env.Committer
	room, err := committer.Reserve(commit.Define, int64(len(p.changes))*recordBytes)
	if err != nil {
		return quota.NoRoom(what, err)
	}
	room.Release()

	tenant, held := p.registry.Quota().NewTenant(), costOf(p.changes)
	if held > 0 {
		client := tenant.NewClient()
		if err := client.Check(quota.Topology, held, what); err != nil {
			return err
		}
	}
	tenant.Add(quota.Topology, held)
	defer func() { tenant.Add(quota.Topology, -held) }()

	op := p.newOp()
	for rest := p.changes; len(rest) > 0; {
		step := firstStep(rest, committer.StepBytes())
		if err := op.Reserve(commit.Define, int64(len(step))*recordBytes); err != nil {
			if p.begun {
				return quota.NoRoom("import the rest of the definitions", err)
			}
			return quota.NoRoom(what, err)
		}
		if err := p.make(op, step); err != nil {
			return err
		}
		cost := costOf(step)
		tenant.Add(quota.Topology, -cost)
		held, rest = held-cost, rest[len(step):]
	}
	return nil
}

func (p *plan) newOp() *queue.Op {
	op := &queue.Op{Env: p.registry.Env}
	if p.by != "" {
		op.Actor = &history.Actor{User: p.by}
	}
	return op
}

func costOf(changes []change) (cost int64) {
	for _, c := range changes {
		cost += c.cost
	}
	return cost
}

func firstStep(changes []change, bytes int64) []change {
	n := 0
	for ; n < min(len(changes), stepChanges) && (n == 0 || bytes > 0); n++ {
		bytes -= changes[n].cost
	}
	return changes[:n]
}

// make makes changes in one operation. An entry of a file that no longer fits is left
// out, as if it had been imported just before whatever has happened since the check.
func (p *plan) make(op *queue.Op, changes []change) error {
	for _, c := range changes {
		if c.match != nil {
			c.match()
		}
	}
	p.begun = true
	return p.registry.Edit(op, func(edit *vhost.Edit) error {
		for _, c := range changes {
			err := c.make(edit)
			if err != nil && c.label == "" {
				return err
			}
			if err != nil {
				p.skip(c.label, "the broker has changed during the import: %s", reply.From(err).Detail)
			}
		}
		return nil
	})
}

// administratorsFirst orders users so that no step leaves the broker without one.
func administratorsFirst(users []*userPlan) {
	rank := func(u *userPlan) int {
		if u.draft.HasTag("administrator") && len(u.draft.Password.Hash) > 0 {
			return 0
		}
		return 1
	}
	slices.SortFunc(users, func(a, b *userPlan) int { return cmp.Or(rank(a)-rank(b), cmp.Compare(a.draft.Name, b.draft.Name)) })
}
