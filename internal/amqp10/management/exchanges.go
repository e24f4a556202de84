package management

import (
	"cmp"
	"net/http"

	"github.com/settmq/settmq/internal/reply"
	"github.com/settmq/settmq/internal/session"
)

func checkNotDefault(exchange string) error {
	if exchange == "" {
		return refuse(http.StatusForbidden, "operation not permitted on the default exchange")
	}
	return nil
}

func (s server) declareExchange(name string) error {
	d := session.ExchangeDefinition{Name: name, Type: "direct", Durable: true}
	err := cmp.Or(checkNotDefault(name), s.read("exchange", form{
		flags: map[string]*bool{"durable": &d.Durable, "auto_delete": &d.AutoDelete, "internal": &d.Internal},
		texts: map[string]*string{"type": &d.Type}, arguments: &d.Arguments,
	}))
	exists := s.CheckExchange(name) == nil
	if err == nil && !exists {
		err = checkNotReserved(reply.Exchange(s.VHost(), name))
	}
	if err != nil {
		return err
	}
	if _, err = s.DeclareExchange(d); exists {
		return withStatus(err, reply.PreconditionFailed, http.StatusConflict)
	}
	return err
}

func (s server) deleteExchange(name string) error {
	if err := cmp.Or(checkNotDefault(name), checkNotReserved(reply.Exchange(s.VHost(), name))); err != nil {
		return err
	}
	return s.DeleteExchange(name, false)
}
