package session

import (
	"maps"

	"github.com/settmq/settmq/internal/auth"
	"github.com/settmq/settmq/internal/importer"
	"github.com/settmq/settmq/internal/vhost"
)

// As returns the administration for a user, in whose name its changes are logged.
func (a *Admin) As(user string) *Admin {
	own := *a
	own.by = user
	return &own
}

func (a *Admin) audit() vhost.Audit { return a.registry.Audit(a.by) }

// Import adds definitions to what exists, as importer.Import does.
func (a *Admin) Import(d *importer.Definitions) ([]importer.Skipped, error) {
	d.By = a.by
	return importer.Import(a.registry, d)
}

// UpdateVHost hands change a copy of the metadata, and stores it.
func (a *Admin) UpdateVHost(v *VHost, change func(*Metadata)) error {
	var before, after Metadata
	err := v.core().Update(func(m *Metadata) {
		before = *m
		before.Limits = maps.Clone(m.Limits)
		change(m)
		after = *m
	})
	if err == nil {
		a.audit().VHost(v.Name, &before, &after)
	}
	return err
}

// DeleteVHost deletes a vhost with all that is in it, and closes its connections.
func (a *Admin) DeleteVHost(name string) error {
	err := a.registry.DeleteVHost(name)
	if err == nil {
		a.audit().VHostDeleted(name)
	}
	return err
}

// PutPolicy creates or replaces a policy. It applies at once.
func (a *Admin) PutPolicy(v *VHost, p Policy) (created bool, err error) {
	before := v.Policies()
	if created, err = v.core().PutPolicy(p); err == nil {
		a.audit().QueuePolicies(v.core(), before)
		a.audit().Policy(v.Name, &p)
	}
	return created, err
}

// DeletePolicy deletes a policy.
func (a *Admin) DeletePolicy(v *VHost, name string, operator bool) error {
	before := v.Policies()
	err := v.core().DeletePolicy(name, operator)
	if err == nil {
		a.audit().QueuePolicies(v.core(), before)
		a.audit().PolicyDeleted(v.Name, name, operator)
	}
	return err
}

// UpdateUser hands change a copy of the named user, or a new one, and stores it unless
// change fails. Open connections are held to the new permissions.
func (a *Admin) UpdateUser(name string, change func(u *auth.User, exists bool) error) error {
	var before, after *auth.User
	err := a.registry.UpdateUser(name, func(u *auth.User, exists bool) error {
		if exists {
			before = u.Clone()
		}
		after = u
		return change(u, exists)
	})
	if err == nil {
		a.audit().User(before, after)
	}
	return err
}

// DeleteUser deletes a user and closes its connections.
func (a *Admin) DeleteUser(name string) error { return a.deleteUser(name, a.registry.DeleteUser) }

// DeleteAnyUser is DeleteUser that deletes the last administrator too.
func (a *Admin) DeleteAnyUser(name string) error { return a.deleteUser(name, a.registry.DeleteAnyUser) }

func (a *Admin) deleteUser(name string, remove func(string) error) error {
	err := remove(name)
	if err == nil {
		a.audit().UserDeleted(name)
	}
	return err
}

// PutParameter creates or replaces a global parameter.
func (a *Admin) PutParameter(p Parameter) (created bool, err error) {
	if created, err = a.registry.PutParameter(p); err == nil {
		a.audit().Parameter(p.Name, true)
	}
	return created, err
}

// DeleteParameter deletes a global parameter.
func (a *Admin) DeleteParameter(name string) error {
	err := a.registry.DeleteParameter(name)
	if err == nil {
		a.audit().Parameter(name, false)
	}
	return err
}
