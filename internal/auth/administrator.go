package auth

import "github.com/settmq/settmq/internal/reply"

// Administrator is the tag of a user who may change users.
const Administrator = "administrator"

// administers reports whether u can put right a mistake in the users. That is
// done through the HTTP API, which only a password opens.
func (u *User) administers() bool {
	return u != nil && u.HasTag(Administrator) && u.Password.usable()
}

// CheckChanges refuses changes that would together take away the last
// administrator. They are by name, with nil for a user who is deleted.
func (us *Users) CheckChanges(changes map[string]*User) error {
	us.mu.RLock()
	defer us.mu.RUnlock()
	return us.checkChanges(changes)
}

func (us *Users) checkChanges(changes map[string]*User) error {
	var lost *User
	for name, u := range changes {
		if u.administers() {
			return nil
		}
		if old := us.byName[name]; old.administers() && (lost == nil || name < lost.Name) {
			lost = old
		}
	}
	if lost == nil {
		return nil
	}
	for name, u := range us.byName {
		if _, changed := changes[name]; !changed && u.administers() {
			return nil
		}
	}
	return reply.PreconditionFailed.Errorf(
		"user '%s' is the last administrator, and must keep that tag and a password; make another administrator first", lost.Name)
}
