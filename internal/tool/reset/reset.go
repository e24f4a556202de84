// Package reset lets an operator back into a broker whose passwords are lost.
package reset

import (
	"errors"
	"fmt"

	"github.com/settmq/settmq/internal/auth"
	"github.com/settmq/settmq/internal/cluster"
	"github.com/settmq/settmq/internal/commit"
	"github.com/settmq/settmq/persistence/diskstore"
)

const maxNameBytes = 255

// Administrator makes a user an administrator with that password, in a data
// directory that no broker is using. It reports whether the user is new.
func Administrator(dir, name, password string) (created bool, err error) {
	if len(name) > maxNameBytes {
		return false, fmt.Errorf("a user's name has at most %d bytes", maxNameBytes)
	}
	store, err := diskstore.OpenStopped(dir, diskstore.Options{Definitions: commit.Definitions})
	if err != nil {
		return false, err
	}
	defer func() { err = errors.Join(err, store.Close()) }()
	switch member, err := cluster.MemberName(store); {
	case err != nil:
		return false, err
	case member != "":
		return false, fmt.Errorf("%s belongs to cluster member %s, and a change here would part it from the others; see settmq cluster recover --help", dir, member)
	case store.Last() == 0:
		return false, fmt.Errorf("no broker has started from %s yet; give its first start --default-user and --default-pass", dir)
	}

	committer := commit.New(store, nil)
	defer func() { err = errors.Join(err, committer.Close()) }()
	// A user whose record is damaged is made afresh, and others are left as they are.
	users, err := auth.Load(committer, func([]byte, error) {})
	if err != nil {
		return false, err
	}
	committer.Enter()
	err = users.Update(name, func(u *auth.User, exists bool) error {
		created, u.Password = !exists, auth.HashPassword(password)
		if !u.HasTag(auth.Administrator) {
			u.Tags = append(u.Tags, auth.Administrator)
		}
		return nil
	})
	committer.Leave()
	if err != nil {
		return false, err
	}
	return created, committer.Flush()
}
