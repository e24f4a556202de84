// Package importer adds many definitions to a broker at once. It checks them all against
// the broker's state first, and then makes them in bounded steps.
package importer

import (
	"fmt"
	"slices"

	"github.com/rs/zerolog"

	"github.com/settmq/settmq/exchange"
	"github.com/settmq/settmq/internal/auth"
	"github.com/settmq/settmq/internal/queue"
	"github.com/settmq/settmq/internal/reply"
	"github.com/settmq/settmq/internal/vhost"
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
	// Apply is called twice: on a copy for the checks, and then for good.
	Apply func(*auth.User)
}

// Definitions is topology, users and policies, to be imported together.
type Definitions struct {
	// VHosts are created or changed. An entry without limits keeps the present ones.
	VHosts     []Entry[vhost.Metadata]
	Limits     []Entry[map[string]int64]
	Users      []Entry[UserChange]
	Parameters []Entry[vhost.Parameter]
	Components []Entry[vhost.ComponentParameter]
	Policies   []Entry[vhost.Policy]
	Exchanges  []Entry[exchange.Definition]
	Queues     []Entry[queue.Definition]
	Bindings   []Entry[vhost.BindingDefinition]
	// Creator, if set, is a user who gets every right in the vhosts that are new.
	Creator string
	// Tracing turns that of some vhosts on or off.
	Tracing []Entry[bool]
	// By, if set, is the user in whose name the changes are logged.
	By string
}

// Skipped is an entry that an import left out.
type Skipped struct {
	Entry  string `json:"entry"`
	Reason string `json:"reason"`
}

// Import adds definitions to what exists, and returns once they are synced. If any is
// invalid or they do not fit, nothing changes. A queue or exchange that exists stays as it
// is, and is reported if it differs. A crash, or a disk that fills meanwhile, can leave the
// first part of a large import, which importing it again completes.
func Import(r *vhost.Registry, d *Definitions) ([]Skipped, error) {
	p, err := newPlan(r, d)
	if err != nil {
		return nil, err
	}
	err = p.carryOut()
	if p.begun {
		r.ApplyPolicies()
	}
	if err != nil {
		return nil, err
	}
	return p.skipped, r.Env.Committer.Flush()
}

// AtStart returns a vhost.Config.Import for d. It adds the seed to them, so that a first
// start with a bad file leaves the store as new as it found it. If they have users, the
// seed's user is not created.
//
// No client is there to wait, so it is one operation. It heeds no limit, since the
// operator's own file must not keep the broker from starting.
func AtStart(d Definitions, logger zerolog.Logger) func(*vhost.Registry, *vhost.Seed) error {
	return func(r *vhost.Registry, seed *vhost.Seed) error {
		p, err := newPlan(r, withSeed(d, seed))
		if err == nil {
			err = p.make(p.newOp(), p.changes)
		}
		if err != nil {
			return fmt.Errorf("cannot import the definitions: %s", reply.From(err).Detail)
		}
		for _, s := range p.skipped {
			logger.Warn().Str("entry", s.Entry).Str("reason", s.Reason).Msg("a definition was left out")
		}
		return nil
	}
}

func withSeed(d Definitions, seed *vhost.Seed) *Definitions {
	if seed == nil || seed.YieldToDefinitions {
		return &d
	}
	d.VHosts = slices.Insert(slices.Clone(d.VHosts), 0, Entry[vhost.Metadata]{VHost: seed.VHost})
	if !slices.ContainsFunc(d.Users, func(e Entry[UserChange]) bool { return e.Value.Create }) {
		d.Creator = seed.User
		d.Users = slices.Insert(slices.Clone(d.Users), 0, Entry[UserChange]{Value: UserChange{seed.User, true, seed.Fill}})
	}
	return &d
}
