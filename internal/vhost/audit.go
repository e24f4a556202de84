package vhost

import (
	"bytes"
	"cmp"
	"maps"
	"slices"

	"github.com/settmq/settmq/internal/auth"
	"github.com/settmq/settmq/internal/field"
)

// Audit tells of what one user has changed in the users, vhosts, policies and parameters.
// Each change is a line in the log and an event. No lock is held, since the log may be slow.
type Audit struct {
	registry *Registry
	by       string
}

// Audit returns that of a user.
func (r *Registry) Audit(by string) Audit { return Audit{r, by} }

func (a Audit) note(key string, headers ...field.Field) {
	a.log(key, headers...)
	a.emit(key, headers...)
}

func (a Audit) log(key string, details ...field.Field) {
	line := a.registry.config.Logger.Info().Str("change", key).Str("by", a.by)
	for _, f := range details {
		if table, nested := f.Value.AsTable(); nested {
			for _, inner := range table {
				line.Str(f.Name+"."+inner.Name, inner.Value.String())
			}
		} else if items, listed := f.Value.AsArray(); listed {
			texts := make([]string, len(items))
			for i, item := range items {
				texts[i] = item.String()
			}
			line.Strs(f.Name, texts)
		} else {
			line.Str(f.Name, f.Value.String())
		}
	}
	line.Msg("definition changed")
}

func (a Audit) emit(key string, headers ...field.Field) {
	a.registry.emit(key, append(slices.Clip(headers), byField(a.by))...)
}

// User tells what differs between two states of a user. before is nil for a new one.
func (a Audit) User(before, after *auth.User) {
	name, created := textField("name", after.Name), before == nil
	switch {
	case created:
		before = new(auth.User)
		a.note("user.created", name)
	case bytes.Equal(before.Password.Hash, after.Password.Hash):
	case len(after.Password.Hash) == 0:
		a.note("user.password.cleared", name)
	default:
		a.note("user.password.changed", name)
	}
	if created || !slices.Equal(before.Tags, after.Tags) {
		a.note("user.tags.set", name, listField("tags", after.Tags))
	}
	a.permissions(before, after)
	a.topicPermissions(before, after)
	a.limits("user", textField("username", after.Name), before.Limits, after.Limits)
}

// keysOf returns the keys that either map has, in order.
func keysOf[V any](a, b map[string]V) []string {
	keys := slices.AppendSeq(slices.Collect(maps.Keys(a)), maps.Keys(b))
	slices.Sort(keys)
	return slices.Compact(keys)
}

func (a Audit) permissions(before, after *auth.User) {
	patterns := func(p auth.Permission) [3]string {
		return [3]string{p.Configure.String(), p.Write.String(), p.Read.String()}
	}
	for _, vhost := range keysOf(before.Permissions, after.Permissions) {
		old, had := before.Permissions[vhost]
		now, has := after.Permissions[vhost]
		user, in := textField("user", after.Name), textField("vhost", vhost)
		switch p := patterns(now); {
		case !has:
			a.note("permission.deleted", user, in)
		case !had || p != patterns(old):
			a.note("permission.created", user, in, textField("configure", p[0]), textField("write", p[1]), textField("read", p[2]))
		}
	}
}

func (a Audit) topicPermissions(before, after *auth.User) {
	for _, vhost := range keysOf(before.Topics, after.Topics) {
		for _, exchange := range keysOf(before.Topics[vhost], after.Topics[vhost]) {
			old, had := before.Topics[vhost][exchange]
			now, has := after.Topics[vhost][exchange]
			where := field.Table{textField("user", after.Name), textField("vhost", vhost), textField("exchange", exchange)}
			switch write, read := now.Write.String(), now.Read.String(); {
			case !has:
				a.note("topic.permission.deleted", where...)
			case !had || write != old.Write.String() || read != old.Read.String():
				a.note("topic.permission.created", append(where, textField("write", write), textField("read", read))...)
			}
		}
	}
}

func (a Audit) limits(of string, owner field.Field, before, after map[string]int64) {
	if maps.Equal(before, after) {
		return
	}
	key, headers := of+".limits.cleared", field.Table{textField("name", "limits"), owner}
	for _, limit := range slices.Sorted(maps.Keys(after)) {
		key, headers = of+".limits.set", append(headers, intField(limit, after[limit]))
	}
	a.note(key, headers...)
}

// UserDeleted tells of that.
func (a Audit) UserDeleted(name string) { a.note("user.deleted", textField("name", name)) }

// VHost tells what differs between two states of a vhost. before is nil for a new one.
func (a Audit) VHost(name string, before, after *Metadata) {
	queueType := func(m *Metadata) string { return cmp.Or(string(m.DefaultQueueType), "classic") }
	headers := field.Table{
		textField("name", name), textField("description", after.Description), listField("tags", after.Tags),
		textField("default_queue_type", queueType(after)), flagField("protected_from_deletion", after.Protected),
	}
	switch {
	case before == nil:
		before = new(Metadata)
		a.note("vhost.created", headers...)
	case before.Description != after.Description, !slices.Equal(before.Tags, after.Tags),
		queueType(before) != queueType(after), before.Protected != after.Protected:
		a.note("vhost.updated", headers...)
	}
	a.limits("vhost", textField("vhost", name), before.Limits, after.Limits)
}

// VHostDeleted tells of that.
func (a Audit) VHostDeleted(name string) { a.note("vhost.deleted", textField("name", name)) }

func policyFields(p *Policy) field.Table {
	return field.Table{
		textField("pattern", p.Pattern.String()), textField("apply-to", p.ApplyTo), intField("priority", p.Priority), tableField("definition", p.Definition),
	}
}

// Policy tells that one has been set.
func (a Audit) Policy(vhost string, p *Policy) {
	a.note("policy.set", append(policyFields(p), textField("name", p.Name), textField("vhost", vhost), flagField("operator", p.Operator))...)
}

// PolicyDeleted tells of that.
func (a Audit) PolicyDeleted(vhost, name string, operator bool) {
	key := "policy.cleared"
	if operator {
		key = "operator.policy.cleared"
	}
	a.note(key, textField("name", name), textField("vhost", vhost))
}

// QueuePolicies has an event for each queue whose policy is another than it was under before.
func (a Audit) QueuePolicies(v *VHost, before Policies) {
	if !a.registry.Watched() {
		return
	}
	after := v.Policies()
	for _, q := range v.Queues() {
		old, now := before.Find(before.ForQueue(q.Name, q.Type).Policy, false), after.Find(after.ForQueue(q.Name, q.Type).Policy, false)
		which := field.Table{textField("name", q.Name), textField("vhost", v.Name), textField("type", TypeModule(q.Type))}
		switch now {
		case old:
		case nil:
			a.emit("queue.policy.cleared", which...)
		default:
			a.emit("queue.policy.updated", append(which, policyFields(now)...)...)
		}
	}
}

// Parameter tells that a global parameter has been set, or cleared. Its value may be a secret.
func (a Audit) Parameter(name string, set bool) {
	key := "parameter.cleared"
	if set {
		key = "parameter.set"
	}
	a.note(key, textField("component", "global"), textField("name", name))
}
