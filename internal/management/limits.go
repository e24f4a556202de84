package management

import (
	"github.com/settmq/settmq/internal/auth"
	"github.com/settmq/settmq/internal/definitions"
	"github.com/settmq/settmq/internal/session"
)

func (r *request) readLimit() (value int64, err error) {
	err = r.read(func(o *definitions.Object) {
		o.Require("value")
		value = o.Int("value")
	})
	return value, err
}

func listVHostLimits(r *request) error {
	return r.listEach(definitions.MapsOfEach(r.vhosts(), func(v *session.VHost) []object {
		if limits := v.Metadata().Limits; len(limits) > 0 {
			return []object{{"vhost": v.Name, "value": limits}}
		}
		return nil
	}))
}

func putVHostLimit(r *request) error {
	value, err := r.readLimit()
	if err != nil {
		return err
	}
	return r.done(r.admin.UpdateVHost(r.vhost, func(m *session.Metadata) { m.Limits[r.PathValue("name")] = value }))
}

func deleteVHostLimit(r *request) error {
	return r.done(r.admin.UpdateVHost(r.vhost, func(m *session.Metadata) { delete(m.Limits, r.PathValue("name")) }))
}

func (s *Server) listUserLimits(r *request) error {
	return r.listOfUsers(func(u *auth.User) []object {
		if len(u.Limits) == 0 || (!isMonitor(r.user) && u.Name != r.user.Name) {
			return nil
		}
		return []object{{"user": u.Name, "value": u.Limits}}
	})
}

func (s *Server) putUserLimit(r *request) error {
	name := r.PathValue("name")
	value, err := r.readLimit()
	if err == nil {
		err = session.CheckUserLimit(name)
	}
	if err != nil {
		return err
	}
	return r.done(s.updateUser(r, missing("user_not_found"), func(u *auth.User) bool {
		u.Limits[name] = value
		return true
	}))
}

func (s *Server) deleteUserLimit(r *request) error {
	return r.done(s.updateUser(r, errNotFound, func(u *auth.User) bool {
		delete(u.Limits, r.PathValue("name"))
		return true
	}))
}
