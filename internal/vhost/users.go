package vhost

import (
	"maps"
	"slices"

	"github.com/settmq/settmq/internal/auth"
	"github.com/settmq/settmq/internal/queue"
	"github.com/settmq/settmq/internal/reply"
)

// UpdateUser creates or changes a user, as auth.Users.Update does. Open
// sessions are held to the new permissions.
func (r *Registry) UpdateUser(name string, change func(u *auth.User, exists bool) error) error {
	return r.durably(func(*queue.Op) error {
		// The lock keeps a vhost from going between change's look and its write.
		r.mu.RLock()
		defer r.mu.RUnlock()
		err := r.Users.Update(name, func(u *auth.User, exists bool) error {
			if err := change(u, exists); err != nil {
				return err
			}
			for _, vhost := range slices.AppendSeq(slices.Collect(maps.Keys(u.Permissions)), maps.Keys(u.Topics)) {
				if r.vhosts[vhost] == nil {
					return reply.NotFound.Errorf("vhost %s not found", vhost)
				}
			}
			return nil
		})
		r.eachClientOf(name, Client.Recheck)
		return err
	})
}

// DeleteUser deletes a user and closes its sessions.
func (r *Registry) DeleteUser(name string) error { return r.deleteUser(name, r.Users.Delete) }

// DeleteAnyUser is DeleteUser for the operator, who may delete the last administrator.
func (r *Registry) DeleteAnyUser(name string) error { return r.deleteUser(name, r.Users.DeleteAny) }

func (r *Registry) deleteUser(name string, remove func(name string) error) error {
	return r.durably(func(*queue.Op) error {
		r.mu.RLock()
		defer r.mu.RUnlock()
		if err := remove(name); err != nil {
			return err
		}
		r.eachClientOf(name, func(c Client) { c.Close(reply.ConnectionForced.Errorf("user '%s' is deleted", name)) })
		return nil
	})
}

func (r *Registry) eachClientOf(user string, do func(Client)) {
	for s := range r.sessions {
		if s.userName == user {
			do(s.client)
		}
	}
}
