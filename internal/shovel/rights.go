package shovel

import (
	"context"
	"errors"
	"fmt"
	"net/netip"

	"github.com/settmq/settmq/internal/auth"
	"github.com/settmq/settmq/internal/field"
	"github.com/settmq/settmq/internal/session"
	"github.com/settmq/settmq/internal/shovel/spec"
)

// OwnerOf returns the Owner of a parameter that a user puts in a vhost. It refuses one that
// is not valid, or has an end on this broker that the user could not open.
func OwnerOf(b *session.Broker, user *auth.User, vhost, component string, value field.Value) (owner string, err error) {
	uris, err := spec.Check(component, vhost, value)
	if err != nil {
		return "", err
	}
	// An administrator may take any right, so none is gained where there is no user to keep.
	switch administrator := user.HasTag(auth.Administrator); {
	case component == spec.MoveComponent && !administrator:
		return "", errors.New("only an administrator may start a live move")
	case component == spec.MoveComponent, administrator && !user.IsStored():
	default:
		owner = user.Name
	}
	if component == spec.UpstreamComponent {
		uris = append(uris, spec.Here(vhost))
	}
	for _, at := range uris {
		if !at.Local() {
			continue
		}
		if _, hasPassword := at.Login.Password(); owner != "" && !user.IsStored() && !hasPassword {
			return "", errors.New("an end on this broker would outlast the token: make it as a stored user, or as an administrator")
		}
		as, err := userAt(b, owner, at)
		if err != nil {
			return "", err
		}
		if b.Admin().VHost(at.VHost) == nil || as.CheckVHost(at.VHost) != nil {
			return "", fmt.Errorf("user %q may not connect to vhost %q", as.Name, at.VHost)
		}
	}
	return owner, nil
}

// userAt returns the user as whom a parameter's owner opens a local URI.
func userAt(b *session.Broker, owner string, at spec.URI) (*auth.User, error) {
	name := at.Login.Username()
	if password, given := at.Login.Password(); given {
		_, user, err := b.Login(session.Credentials{Protocol: "amqp091", Peer: netip.IPv6Loopback(), User: name, Password: password})
		if err != nil {
			return nil, fmt.Errorf("the login of user %q is refused", name)
		}
		return user, nil
	}
	users := b.Admin().Users
	user := auth.OperatorOf(auth.WithOperator(context.Background()))
	if owner != "" {
		user = users.Get(owner)
	}
	switch {
	case user == nil:
		return nil, fmt.Errorf("user %q, who made it, has been deleted: make it again as another", owner)
	case name == "" || name == owner:
		return user, nil
	case !user.HasTag(auth.Administrator):
		return nil, fmt.Errorf("only an administrator may name user %q without a password", name)
	case users.Get(name) == nil:
		return nil, fmt.Errorf("there is no user %q", name)
	}
	return users.Get(name), nil
}
