package importer

import (
	"encoding/json"
	"maps"
	"slices"

	"github.com/settmq/settmq/internal/auth"
	"github.com/settmq/settmq/internal/commit"
	"github.com/settmq/settmq/internal/reply"
	"github.com/settmq/settmq/internal/vhost"
)

// userPlan is all that an import does to one user.
type userPlan struct {
	draft   *auth.User // with the entries applied; only for the checks
	exists  bool
	entries []*Entry[UserChange]
}

// user returns the plan of a user, or nil.
func (p *plan) user(name string, create bool) *userPlan {
	if p.users[name] == nil {
		if u, exists := p.registry.Users.Draft(name); exists || create {
			p.users[name] = &userPlan{draft: u, exists: exists}
		}
	}
	return p.users[name]
}

func errNoUser(name string) error { return reply.NotFound.Errorf("user '%s' not found", name) }

func (p *plan) changeUser(e *Entry[UserChange]) error {
	u := p.user(e.Value.Name, e.Value.Create)
	switch {
	case u == nil:
		return errNoUser(e.Value.Name)
	case !e.Value.Create && p.vhost(e.VHost) == nil:
		return errNoVHost(e.VHost)
	}
	e.Value.Apply(u.draft)
	u.entries = append(u.entries, e)
	return vhost.CheckName(u.draft.Name)
}

func (p *plan) finishUsers(creator string) error {
	for name, vp := range p.vhosts {
		if vp.existing != nil {
			continue
		}
		if u := p.user(creator, false); u != nil {
			if _, given := u.draft.Permissions[name]; !given {
				u.draft.Permissions[name], vp.creator = auth.FullPermission(), u
			}
		}
	}
	drafts := map[string]*auth.User{}
	users := slices.Collect(maps.Values(p.users))
	administratorsFirst(users)
	for _, u := range users {
		drafts[u.draft.Name] = u.draft
		value, err := json.Marshal(u.draft)
		if err != nil || len(value) > commit.MaxRecordBytes {
			return reply.PreconditionFailed.Errorf("user '%s' would take %d bytes, and the limit is %d", u.draft.Name, len(value), commit.MaxRecordBytes)
		}
		if len(u.entries) > 0 {
			p.add(change{label: u.entries[0].Label, make: u.make})
		}
	}
	return p.registry.Users.CheckChanges(drafts)
}

// make applies the entries again, to the user as it is by now.
func (u *userPlan) make(edit *vhost.Edit) (err error) {
	for _, e := range u.entries {
		switch user := edit.User(e.Value.Name, e.Value.Create); {
		case user == nil:
			err = errNoUser(e.Value.Name)
		case !e.Value.Create && !edit.HasVHost(e.VHost):
			err = errNoVHost(e.VHost)
		default:
			e.Value.Apply(user)
		}
	}
	return err
}
