package management

import (
	"slices"

	"github.com/settmq/settmq/internal/auth"
	"github.com/settmq/settmq/internal/definitions"
	"github.com/settmq/settmq/internal/importer"
)

func (s *Server) listPermissions(r *request) error { return r.listOfUsers(definitions.PermissionMaps) }

func (s *Server) getPermission(r *request) error { return r.showOfUser(definitions.PermissionMaps) }

// grant gives the path's user a right in the path's vhost.
func (s *Server) grant(r *request, set func(*auth.User) (created bool)) error {
	user, in, created := r.PathValue("user"), r.PathValue("in"), false
	if s.admin.VHost(in) == nil || s.admin.Users.Get(user) == nil {
		return badRequest("vhost_or_user_not_found")
	}
	change := importer.UserChange{Name: user, Apply: func(u *auth.User) { created = set(u) }}
	_, err := r.admin.Import(&importer.Definitions{Users: []importer.Entry[importer.UserChange]{{VHost: in, Value: change}}})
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
	found, _ := r.ofUsers(definitions.TopicPermissionMaps)
	all := slices.Collect(found)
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
