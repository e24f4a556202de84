package vhost

import (
	"github.com/settmq/settmq/internal/auth"
	"github.com/settmq/settmq/internal/quota"
	"github.com/settmq/settmq/internal/reply"
)

// Renew gives a session that a token has opened the rights of a newer token. The caller
// holds the consumers to them.
func (a *Access) Renew(user *auth.User) error {
	if a.User().Token == nil || user.Token == nil || user.Name != a.userName {
		return reply.NotAllowed.Errorf("the new token is for user '%s', and the connection for user '%s'", user.Name, a.userName)
	}
	if err := user.CheckVHost(a.vhost.Name); err != nil {
		return err
	}
	growth := user.Token.Bytes() - a.user.Token.Bytes()
	if growth > 0 {
		if err := a.op.Client.Check(quota.Clients, growth, "take a larger token"); err != nil {
			return reply.NotAllowed.Errorf("%s", reply.From(err).Detail)
		}
	}
	a.addClientBytes(growth)
	a.user = user
	return nil
}

// userLimits returns those of the stored user. As in RabbitMQ, they bind a token of the same name too.
func (a *Access) userLimits() map[string]int64 {
	if u := a.registry.Users.Get(a.userName); u != nil {
		return u.Limits
	}
	return nil
}

// storedName returns the user's name, or "" if its rights are a token's, and so may
// differ from one login to the next.
func (a *Access) storedName() string {
	if a.User().Token != nil {
		return ""
	}
	return a.userName
}
