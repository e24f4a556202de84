package vhost

import (
	"cmp"
	"slices"
	"strings"

	"github.com/settmq/settmq/internal/argument"
	"github.com/settmq/settmq/internal/commit"
	"github.com/settmq/settmq/internal/field"
	"github.com/settmq/settmq/internal/pattern"
	"github.com/settmq/settmq/internal/queue"
	"github.com/settmq/settmq/internal/reply"
)

// Policy gives settings to the queues and exchanges whose names match. One that
// a vhost has handed out never changes.
type Policy struct {
	Name string
	// Operator makes it an operator policy, which applies on top of the others.
	Operator bool
	Pattern  pattern.Pattern
	// ApplyTo is all, exchanges, queues, classic_queues, quorum_queues or streams.
	ApplyTo    string
	Priority   int64
	Definition field.Table

	id uint64
}

var policyTargets = []string{"all", "exchanges", "queues", "classic_queues", "quorum_queues", "streams"}

// Validate checks the policy before it is stored.
func (p *Policy) Validate() error {
	if !slices.Contains(policyTargets, p.ApplyTo) {
		return reply.PreconditionFailed.Errorf("apply-to '%s' unrecognised; should be one of %s", p.ApplyTo, strings.Join(policyTargets, ", "))
	}
	if err := argument.ValidatePolicy(p.Definition, p.Operator); err != nil {
		return reply.PreconditionFailed.Errorf("%v", err)
	}
	return cmp.Or(CheckName(p.Name), checkSize(p.Definition.With("pattern", field.String(p.Pattern.String()))))
}

func (p *Policy) coversQueue(name string, typ queue.Type) bool {
	switch p.ApplyTo {
	case "all", "queues", string(typ) + "_queues", string(typ) + "s":
		return typ.Takes(p.Definition) && (typ != queue.Classic || p.meansClassic()) && p.Pattern.Match(name)
	}
	return false
}

// meansClassic keeps a delivery limit that was written for RabbitMQ, where
// classic queues pass it over, from dropping their messages here.
func (p *Policy) meansClassic() bool {
	_, limits := p.Definition.Get("delivery-limit")
	return !limits || p.ApplyTo == "classic_queues"
}

// Policies is a vhost's policies of both kinds, highest priority first. A change
// replaces the whole slice, so it can be read with no lock.
type Policies []*Policy

// Applied is what policies say about one queue.
type Applied struct {
	// Policy and OperatorPolicy are names, empty for none.
	Policy, OperatorPolicy string
	Definition             field.Table
}

// ForQueue returns the best match of each kind, merged.
func (ps Policies) ForQueue(name string, typ queue.Type) (a Applied) {
	var imposed field.Table
	for _, p := range ps {
		switch {
		case !p.Operator && a.Policy == "" && p.coversQueue(name, typ):
			a.Policy, a.Definition = p.Name, p.Definition
		case p.Operator && a.OperatorPolicy == "" && p.coversQueue(name, typ):
			a.OperatorPolicy, imposed = p.Name, p.Definition
		}
	}
	a.Definition = argument.MergePolicies(a.Definition, imposed)
	return a
}

// ForExchange returns the best match, or nil.
func (ps Policies) ForExchange(name string) *Policy {
	for _, p := range ps {
		if name != "" && !p.Operator && (p.ApplyTo == "all" || p.ApplyTo == "exchanges") && p.Pattern.Match(name) {
			return p
		}
	}
	return nil
}

// Find returns the named policy of one kind, or nil.
func (ps Policies) Find(name string, operator bool) *Policy {
	if i := slices.IndexFunc(ps, func(p *Policy) bool { return p.Name == name && p.Operator == operator }); i >= 0 {
		return ps[i]
	}
	return nil
}

// Without returns a copy that lacks p.
func (ps Policies) Without(p *Policy) Policies {
	return slices.DeleteFunc(slices.Clone(ps), func(other *Policy) bool { return other == p })
}

// With returns a copy that has p, in the place of any policy of its name and kind.
func (ps Policies) With(p *Policy) Policies {
	ps = ps.Without(ps.Find(p.Name, p.Operator))
	i, _ := slices.BinarySearchFunc(ps, p, func(a, b *Policy) int {
		return cmp.Or(cmp.Compare(b.Priority, a.Priority), strings.Compare(a.Name, b.Name))
	})
	return slices.Insert(ps, i, p)
}

// Policies returns the vhost's policies.
func (v *VHost) Policies() Policies {
	v.mu.RLock()
	defer v.mu.RUnlock()
	return v.policies
}

// operate runs an operator's change to the vhost, and returns once it is synced.
func (v *VHost) operate(change func(op *queue.Op) error) error {
	return v.registry.durably(func(op *queue.Op) error {
		v.mu.Lock()
		defer v.mu.Unlock()
		if v.deleted {
			return errNoVHost(v.Name)
		}
		return change(op)
	})
}

func errNoVHost(name string) error { return reply.NotFound.Errorf("vhost %s not found", name) }

// PutPolicy creates or replaces a policy. It applies at once.
func (v *VHost) PutPolicy(p Policy) (created bool, err error) {
	if err := p.Validate(); err != nil {
		return false, err
	}
	err = v.changePolicies(func() error {
		created = v.putPolicy(p)
		return nil
	})
	return created, err
}

// changePolicies returns once the change, and what it does to queues at once, is synced.
func (v *VHost) changePolicies(change func() error) error {
	if err := v.operate(func(*queue.Op) error { return change() }); err != nil {
		return err
	}
	v.applyPolicies()
	return v.committer().Flush()
}

func (v *VHost) putPolicy(p Policy) (created bool) {
	old := v.policies.Find(p.Name, p.Operator)
	if old != nil {
		p.id = old.id
	} else {
		p.id = v.registry.ids.next()
	}
	v.policies = v.policies.With(&p)
	v.revise()
	v.put(commit.KindPolicy, p.id, textField("name", p.Name), flagField("operator", p.Operator),
		textField("pattern", p.Pattern.String()), textField("apply-to", p.ApplyTo),
		field.Field{Name: "priority", Value: field.Int(p.Priority)}, argumentsField(p.Definition))
	return old == nil
}

func (v *VHost) loadPolicy(_ *queue.Op, id uint64, rec record, definition field.Table) (err error) {
	p := &Policy{id: id, Name: rec.text("name"), Operator: rec.flag("operator"), ApplyTo: rec.text("apply-to"), Definition: definition}
	p.Priority, _ = rec.get("priority").AsInt()
	p.Pattern = pattern.Stored(rec.text("pattern"))
	v.policies = v.policies.With(p)
	return nil
}

// DeletePolicy deletes a policy.
func (v *VHost) DeletePolicy(name string, operator bool) error {
	return v.changePolicies(func() error {
		p := v.policies.Find(name, operator)
		if p == nil {
			return reply.NotFound.Errorf("no policy '%s' in vhost '%s'", name, v.Name)
		}
		v.policies = v.policies.Without(p)
		v.revise()
		v.unput(commit.KindPolicy, p.id)
		return nil
	})
}
