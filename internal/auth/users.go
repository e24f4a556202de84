// Package auth owns users: their passwords, tags and permissions, and the
// checks made against them.
package auth

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/settmq/settmq/internal/commit"
	"github.com/settmq/settmq/internal/reply"
)

// Guest is the well-known user, who may log in only from the broker's machine
// unless the broker is told otherwise.
const Guest = "guest"

// Users is the broker's users. Changes are made inside the committer's gate.
type Users struct {
	committer *commit.Committer
	version   atomic.Uint64

	mu     sync.RWMutex
	byName map[string]*User
}

// Load reads the stored users. One that is damaged is reported and left out.
func Load(j *commit.Committer, damaged func(key []byte, err error)) (*Users, error) {
	us := &Users{committer: j, byName: map[string]*User{}}
	err := commit.Load(j.Store(), commit.KindUser, func(_, value []byte) error {
		u := new(User)
		if err := json.Unmarshal(value, u); err != nil {
			return err
		}
		us.byName[u.Name] = u
		return nil
	}, damaged)
	return us, err
}

// Version changes whenever any user does, so checks can be remembered until then.
func (us *Users) Version() uint64 { return us.version.Load() }

// Get returns the named user, or nil.
func (us *Users) Get(name string) *User {
	us.mu.RLock()
	defer us.mu.RUnlock()
	return us.byName[name]
}

// All returns the users by name.
func (us *Users) All() []*User {
	us.mu.RLock()
	defer us.mu.RUnlock()
	return slices.SortedFunc(maps.Values(us.byName), func(a, b *User) int { return strings.Compare(a.Name, b.Name) })
}

// Login returns the user whose name and password these are. The error is for
// the log: a client is not told which of the two was wrong.
func (us *Users) Login(name, password string) (*User, error) {
	return login(us.Get(name), password)
}

// login checks the password of u, which is nil for an unknown name.
func login(u *User, password string) (*User, error) {
	switch {
	case u == nil:
		return nil, errors.New("no such user")
	case !u.Password.Matches(password):
		return nil, errors.New("wrong password")
	default:
		return u, nil
	}
}

// Draft returns a copy of the named user, or a new one, for the caller to change.
func (us *Users) Draft(name string) (u *User, exists bool) { return draft(name, us.Get(name)) }

// Clone returns a copy that shares nothing that can be changed.
func (u *User) Clone() *User {
	clone, _ := draft(u.Name, u)
	return clone
}

func draft(name string, old *User) (u *User, exists bool) {
	u = &User{Name: name}
	if old != nil {
		*u = *old
	}
	u.detach()
	return u, old != nil
}

// Update hands change a copy of the named user, or a new one, and stores it
// unless change fails.
func (us *Users) Update(name string, change func(u *User, exists bool) error) error {
	us.mu.Lock()
	defer us.mu.Unlock()
	u, exists := draft(name, us.byName[name])
	if err := change(u, exists); err != nil {
		return err
	}
	return us.apply(map[string]*User{name: u})
}

// Put stores drafts, by name: all of them or none.
func (us *Users) Put(drafts map[string]*User) error {
	us.mu.Lock()
	defer us.mu.Unlock()
	return us.apply(drafts)
}

// apply makes changes that checkChanges allows.
func (us *Users) apply(changes map[string]*User) error {
	if err := us.checkChanges(changes); err != nil {
		return err
	}
	return us.store(changes)
}

func (us *Users) store(changes map[string]*User) error {
	records := make(map[string][]byte, len(changes))
	for name, u := range changes {
		value, err := json.Marshal(u)
		if err != nil {
			return err
		}
		if len(value) > commit.MaxRecordBytes {
			return fmt.Errorf("user %q would take %d bytes, and the limit is %d", name, len(value), commit.MaxRecordBytes)
		}
		records[name] = value
	}
	for name, u := range changes {
		if u == nil {
			delete(us.byName, name)
			us.committer.Delete(commit.KindUser.Named(name))
		} else {
			us.byName[name] = u
			us.committer.Put(commit.KindUser.Named(name), records[name])
		}
		us.version.Add(1)
	}
	return nil
}

// detach gives u maps and slices of its own, none of them nil.
func (u *User) detach() {
	u.Tags = slices.Clone(u.Tags)
	u.Permissions, u.Limits, u.Topics = copyOf(u.Permissions), copyOf(u.Limits), copyOf(u.Topics)
	for vhost, topics := range u.Topics {
		u.Topics[vhost] = copyOf(topics)
	}
}

func copyOf[V any](m map[string]V) map[string]V {
	c := make(map[string]V, len(m))
	maps.Copy(c, m)
	return c
}

// Delete removes a user, unless that is the last administrator.
func (us *Users) Delete(name string) error { return us.delete(name, us.apply) }

// DeleteAny is Delete for the operator, who needs no administrator to get in again.
func (us *Users) DeleteAny(name string) error { return us.delete(name, us.store) }

func (us *Users) delete(name string, apply func(map[string]*User) error) error {
	us.mu.Lock()
	defer us.mu.Unlock()
	if us.byName[name] == nil {
		return reply.NotFound.Errorf("user '%s' not found", name)
	}
	return apply(map[string]*User{name: nil})
}

// ForgetVHost takes away every right in a deleted vhost, so that a new one of
// the same name starts with none.
func (us *Users) ForgetVHost(vhost string) {
	for _, u := range us.All() {
		if _, ok := u.Permissions[vhost]; !ok && u.Topics[vhost] == nil {
			continue
		}
		// This fails only for a user who has just been deleted.
		_ = us.Update(u.Name, func(u *User, exists bool) error {
			if !exists {
				return errors.New("no such user")
			}
			delete(u.Permissions, vhost)
			delete(u.Topics, vhost)
			return nil
		})
	}
}
