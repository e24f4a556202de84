package auth

import "context"

// operator has the name that RabbitMQ gives to those who use its own commands.
var operator = &User{Name: "rmq-cli", Tags: []string{Administrator}}

// IsOperator reports whether u stands for somebody on the control socket, who has every
// right in every vhost. That is no stored user, not even one of the same name.
func (u *User) IsOperator() bool { return u == operator }

// IsStored reports whether u's rights are those of the stored user of its name.
func (u *User) IsStored() bool { return u.Token == nil && !u.IsOperator() }

type operatorKey struct{}

// WithOperator marks the context of a request that has come in on a control socket.
func WithOperator(ctx context.Context) context.Context {
	return context.WithValue(ctx, operatorKey{}, operator)
}

// OperatorOf returns the operator if WithOperator has marked ctx, or else nil.
func OperatorOf(ctx context.Context) *User {
	u, _ := ctx.Value(operatorKey{}).(*User)
	return u
}
