package auth

import (
	"encoding/json"
	"errors"

	"github.com/settmq/settmq/internal/commit"
	"github.com/settmq/settmq/persistence"
)

// LoginFrom is Users.Login for a node that runs no broker. get reads a key of
// its copy of the replicated store.
func LoginFrom(get func(key []byte) ([]byte, error), name, password string) (*User, error) {
	var u *User
	key := commit.KindUser.Named(name[:min(len(name), 256)])
	value, err := get(key)
	if err == nil {
		value, err = commit.Unseal(key, value)
	}
	if err == nil {
		u = new(User)
		err = json.Unmarshal(value, u)
	}
	if err != nil && !errors.Is(err, persistence.ErrNotFound) {
		return nil, err
	}
	return login(u, password)
}
