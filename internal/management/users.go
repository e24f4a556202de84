package management

import (
	"errors"
	"slices"

	"github.com/settmq/settmq/internal/auth"
	"github.com/settmq/settmq/internal/definitions"
	"github.com/settmq/settmq/internal/importer"
	"github.com/settmq/settmq/internal/reply"
)

// users returns the user that the path names, or all if it names none.
func (r *request) users() ([]*auth.User, error) {
	if !r.has("user") {
		return r.admin.Users.All(), nil
	}
	if u := r.admin.Users.Get(r.PathValue("user")); u != nil {
		return []*auth.User{u}, nil
	}
	return nil, errNotFound
}

// ofUsers returns the objects of the path's users, in the path's vhost.
func (r *request) ofUsers(of func(*auth.User) []object) (objects, error) {
	users, err := r.users()
	return definitions.MapsOfEach(users, func(u *auth.User) []object {
		return slices.DeleteFunc(of(u), func(o object) bool { return r.vhost != nil && o["vhost"] != r.vhost.Name })
	}), err
}

func (r *request) listOfUsers(of func(*auth.User) []object) error {
	all, err := r.ofUsers(of)
	if err != nil {
		return err
	}
	return r.listEach(all)
}

func (r *request) showOfUser(of func(*auth.User) []object) error {
	all, _ := r.ofUsers(of)
	for o := range all {
		return r.show(o)
	}
	return errNotFound
}

// hashPassword gives a password_hash for a definitions file.
func hashPassword(r *request) error {
	return r.ok(object{"ok": base64Bytes(auth.HashPassword(r.PathValue("password")).Hash)})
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
	change := importer.UserChange{Name: r.PathValue("user"), Create: true}
	var grants []importer.Entry[importer.UserChange]
	err := r.read(func(o *definitions.Object) {
		change.Apply, grants = o.User(), o.Grants(change.Name)
		// A Go client sends a list with no tags as null.
		if !o.Mentions("tags") && !o.Has("administrator") {
			o.Fail(errors.New("tags_not_present"))
		}
	})
	if err != nil {
		return err
	}
	created := s.admin.Users.Get(change.Name) == nil
	changes := []importer.Entry[importer.UserChange]{{Value: change}}
	if created { // as in RabbitMQ
		changes = append(changes, grants...)
	}
	_, err = r.admin.Import(&importer.Definitions{Users: changes})
	return r.put(created, err)
}

func (s *Server) deleteUser(r *request) error {
	if r.user.IsOperator() {
		return r.deleted(r.admin.DeleteAnyUser(r.PathValue("user")))
	}
	return r.deleted(r.admin.DeleteUser(r.PathValue("user")))
}

func (s *Server) deleteUsers(r *request) error {
	var names []string
	err := r.read(func(o *definitions.Object) {
		o.Require("users")
		names = o.List("users")
	})
	for i := 0; i < len(names) && err == nil; i++ {
		if err = r.admin.DeleteUser(names[i]); err != nil && reply.From(err).Code == reply.NotFound {
			err = nil
		}
	}
	return r.done(err)
}

// updateUser changes the path's user, or returns absent if there is none or
// change finds nothing to change.
func (s *Server) updateUser(r *request, absent error, change func(*auth.User) (found bool)) error {
	return r.admin.UpdateUser(r.PathValue("user"), func(u *auth.User, exists bool) error {
		if !exists || !change(u) {
			return absent
		}
		return nil
	})
}
