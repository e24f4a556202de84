package vhost

import (
	"fmt"
	"slices"

	"github.com/settmq/settmq/exchange"
	"github.com/settmq/settmq/internal/auth"
	"github.com/settmq/settmq/internal/commit"
	"github.com/settmq/settmq/internal/queue"
	"github.com/settmq/settmq/internal/quota"
	"github.com/settmq/settmq/internal/reply"
)

// Entry is one definition, with where it stood in its file.
type Entry[T any] struct {
	// Label names the entry in reports, such as "queues[3]".
	Label string
	VHost string
	Value T
	// Optional makes a binding with a missing end one to skip, and no fault.
	Optional bool
}

// UserChange sets some of what a user has. Its entry's vhost, if any, must exist.
type UserChange struct {
	Name string
	// Create says that the user need not exist.
	Create bool
	Apply  func(*auth.User)
}

// Definitions is topology, users and policies, to be imported together.
type Definitions struct {
	// VHosts are created or changed. An entry without limits keeps the present ones.
	VHosts     []Entry[Metadata]
	Limits     []Entry[map[string]int64]
	Users      []Entry[UserChange]
	Parameters []Entry[Parameter]
	Policies   []Entry[Policy]
	Exchanges  []Entry[exchange.Definition]
	Queues     []Entry[queue.Definition]
	Bindings   []Entry[BindingDefinition]
	// Creator, if set, is a user who gets every right in the vhosts that are new.
	Creator string
}

// Skipped is an entry that an import left out.
type Skipped struct {
	Entry  string `json:"entry"`
	Reason string `json:"reason"`
}

// Import adds definitions to what exists, in one commit. If any is invalid,
// nothing changes. A queue or exchange that exists stays as it is, and is
// reported if it differs.
func (r *Registry) Import(d *Definitions) (skipped []Skipped, err error) {
	op := &queue.Op{Env: r.Env}
	if err := op.Reserve(commit.Define, d.records()*2*commit.KeyBytes); err != nil {
		return nil, quota.NoRoom("import the definitions", err)
	}
	op.Begin()
	skipped, err = r.importAll(op, d, true)
	op.End()
	if err != nil {
		return nil, err
	}
	r.applyPolicies()
	return skipped, r.Env.Committer.Flush()
}

func (d *Definitions) records() int64 {
	return int64(len(d.VHosts) + len(d.Users) + len(d.Policies) + len(d.Exchanges) + len(d.Queues) + len(d.Bindings))
}

// importAtStart adds the seed to the file's definitions, so that a first start
// with a bad file leaves the store as new as it found it.
func (r *Registry) importAtStart(op *queue.Op, d Definitions, fresh bool) error {
	if seed := r.config.Seed; fresh {
		d.VHosts = slices.Insert(slices.Clone(d.VHosts), 0, Entry[Metadata]{VHost: seed.VHost})
		if !slices.ContainsFunc(d.Users, func(e Entry[UserChange]) bool { return e.Value.Create }) {
			d.Creator = seed.User
			d.Users = slices.Insert(slices.Clone(d.Users), 0, Entry[UserChange]{Value: UserChange{seed.User, true, func(u *auth.User) {
				u.Password, u.Tags = auth.HashPassword(seed.Password), []string{"administrator"}
			}}})
		}
	}
	skipped, err := r.importAll(op, &d, false) // the operator's own file must not keep the broker from starting
	for _, s := range skipped {
		r.config.Logger.Warn().Str("entry", s.Entry).Str("reason", s.Reason).Msg("a definition was left out")
	}
	if err != nil {
		return fmt.Errorf("cannot import the definitions: %s", reply.From(err).Detail)
	}
	return nil
}

func (r *Registry) importAll(op *queue.Op, d *Definitions, limited bool) ([]Skipped, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	p := &plan{registry: r, vhosts: map[string]*vhostPlan{}, users: map[string]*auth.User{}}
	defer p.unlock()
	for _, check := range []func() error{
		func() error { return each(d.VHosts, p.addVHost) },
		func() error { return each(d.Limits, inVHost(p, (*vhostPlan).setLimits)) },
		func() error { return each(d.Users, p.changeUser) },
		func() error { return p.finishUsers(d.Creator) },
		func() error { return each(d.Parameters, func(e *Entry[Parameter]) error { return e.Value.validate() }) },
		func() error { return each(d.Policies, inVHost(p, (*vhostPlan).addPolicy)) },
		func() error { return each(d.Exchanges, inVHost(p, p.addExchange)) },
		func() error { return each(d.Queues, inVHost(p, p.addQueue)) },
		func() error { return each(d.Bindings, inVHost(p, p.addBinding)) },
	} {
		if err := check(); err != nil {
			return nil, err
		}
	}
	if limited && p.cost > 0 {
		importer := r.quota.NewTenant().NewClient()
		if err := importer.Check(quota.Topology, p.cost, "import the definitions"); err != nil {
			return nil, err
		}
	}
	for _, e := range d.Parameters {
		r.putParameter(e.Value)
	}
	return p.skipped, p.carryOut(op)
}
