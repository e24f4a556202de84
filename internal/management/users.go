package management

import (
	"errors"
	"slices"

	"github.com/settmq/settmq/internal/auth"
	"github.com/settmq/settmq/internal/definitions"
	"github.com/settmq/settmq/internal/reply"
	"github.com/settmq/settmq/internal/vhost"
)

// users returns the user that the path names, or all if it names none.
func (r *request) users() ([]*auth.User, error) {
	if !r.has("user") {
		return r.registry.Users.All(), nil
	}
	if u := r.registry.Users.Get(r.PathValue("user")); u != nil {
		return []*auth.User{u}, nil
	}
	return nil, errNotFound
}

// ofUsers returns the objects of the path's users, in the path's vhost.
func (r *request) ofUsers(of func(*auth.User) []object) (all []object, err error) {
	users, err := r.users()
	for _, u := range users {
		all = append(all, of(u)...)
	}
	return slices.DeleteFunc(all, func(o object) bool { return r.vhost != nil && o["vhost"] != r.vhost.Name }), err
}

func (r *request) listOfUsers(of func(*auth.User) []object) error {
	all, err := r.ofUsers(of)
	if err != nil {
		return err
	}
	return r.list(all)
}

func (r *request) showOfUser(of func(*auth.User) []object) error {
	all, _ := r.ofUsers(of)
	if len(all) == 0 {
		return errNotFound
	}
	return r.show(all[0])
}

func userObjects(u *auth.User) []object { return []object{definitions.UserMap(u)} }

func (s *Server) listUsers(r *request) error { return r.listOfUsers(userObjects) }

func (s *Server) getUser(r *request) error { return r.showOfUser(userObjects) }

func (s *Server) listUsersWithoutPermissions(r *request) error {
	return r.listOfUsers(func(u *auth.User) []object {
		if len(u.Permissions) > 0 {
			return nil
		}
		return userObjects(u)
	})
}

func (s *Server) putUser(r *request) error {
	change := vhost.UserChange{Name: r.PathValue("user"), Create: true}
	err := r.read(func(o *definitions.Object) {
		// A Go client sends a list with no tags as null.
		if change.Apply = o.User(); !o.Mentions("tags") {
			o.Fail(errors.New("tags_not_present"))
		}
	})
	if err != nil {
		return err
	}
	created := s.registry.Users.Get(change.Name) == nil
	_, err = s.registry.Import(&vhost.Definitions{Users: []vhost.Entry[vhost.UserChange]{{Value: change}}})
	return r.put(created, err)
}

func (s *Server) deleteUser(r *request) error {
	return r.deleted(s.registry.DeleteUser(r.PathValue("user")))
}

func (s *Server) deleteUsers(r *request) error {
	var names []string
	err := r.read(func(o *definitions.Object) {
		o.Require("users")
		names = o.List("users")
	})
	for i := 0; i < len(names) && err == nil; i++ {
		if err = s.registry.DeleteUser(names[i]); err != nil && reply.From(err).Code == reply.NotFound {
			err = nil
		}
	}
	return r.done(err)
}

// updateUser changes the path's user, or returns absent if there is none or
// change finds nothing to change.
func (s *Server) updateUser(r *request, absent error, change func(*auth.User) (found bool)) error {
	return s.registry.UpdateUser(r.PathValue("user"), func(u *auth.User, exists bool) error {
		if !exists || !change(u) {
			return absent
		}
		return nil
	})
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
		err = vhost.CheckUserLimit(name)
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

func (s *Server) listPermissions(r *request) error { return r.listOfUsers(definitions.PermissionMaps) }

func (s *Server) getPermission(r *request) error { return r.showOfUser(definitions.PermissionMaps) }

// grant gives the path's user a right in the path's vhost.
func (s *Server) grant(r *request, set func(*auth.User) (created bool)) error {
	user, in, created := r.PathValue("user"), r.PathValue("in"), false
	if s.registry.VHost(in) == nil || s.registry.Users.Get(user) == nil {
		return badRequest("vhost_or_user_not_found")
	}
	change := vhost.UserChange{Name: user, Apply: func(u *auth.User) { created = set(u) }}
	_, err := s.registry.Import(&vhost.Definitions{Users: []vhost.Entry[vhost.UserChange]{{VHost: in, Value: change}}})
	return r.put(created, err)
}

func (s *Server) putPermission(r *request) error {
	var p auth.Permission
	if err := r.read(func(o *definitions.Object) { p = o.Permission() }); err != nil {
		return err
	}
	return s.grant(r, func(u *auth.User) bool {
		_, existed := u.Permissions[r.PathValue("in")]
		u.Permissions[r.PathValue("in")] = p
		return !existed
	})
}

func (s *Server) deletePermission(r *request) error {
	return r.done(s.updateUser(r, errNotFound, func(u *auth.User) bool {
		_, found := u.Permissions[r.vhost.Name]
		delete(u.Permissions, r.vhost.Name)
		return found
	}))
}

func (s *Server) listTopicPermissions(r *request) error {
	return r.listOfUsers(definitions.TopicPermissionMaps)
}

func (s *Server) getTopicPermissions(r *request) error {
	all, _ := r.ofUsers(definitions.TopicPermissionMaps)
	if len(all) == 0 {
		return errNotFound
	}
	return r.list(all)
}

func (s *Server) putTopicPermission(r *request) error {
	var set func(*auth.User) bool
	if err := r.read(func(o *definitions.Object) { set = o.TopicPermission(r.PathValue("in")) }); err != nil {
		return err
	}
	return s.grant(r, set)
}

func (s *Server) deleteTopicPermissions(r *request) error {
	return r.done(s.updateUser(r, errNotFound, func(u *auth.User) bool {
		topics := u.Topics[r.vhost.Name]
		before := len(topics)
		if r.has("exchange") {
			delete(topics, r.PathValue("exchange"))
		} else {
			clear(topics)
		}
		if len(topics) == 0 {
			delete(u.Topics, r.vhost.Name)
		}
		return len(topics) < before
	}))
}
