package management

import (
	"github.com/settmq/settmq/internal/definitions"
	"github.com/settmq/settmq/internal/session"
)

func (s *Server) exchangeObject(x session.Exchange) object {
	o := definitions.ExchangeMap(x)
	o["user_who_performed_action"] = "unknown" // RabbitMQ's word where it has no record either
	o["message_stats"] = lazy(func() value { return s.recorder.ofExchange(x).rated(exchangeCounts(x), 0) })
	if stats, holds := x.Held(); holds {
		describeHold(o, stats)
	}
	if p := x.VHost.Policies().ForExchange(x.Name); p != nil {
		o["policy"], o["effective_policy_definition"] = p.Name, definitions.TableMap(p.Definition)
	}
	return o
}

func (s *Server) listExchanges(r *request) error {
	vhosts := r.vhosts()
	if err := r.reserveItems(session.SizeOf(vhosts...).Exchanges); err != nil {
		return err
	}
	var all []session.Exchange
	for _, v := range vhosts {
		all = append(all, v.Exchanges()...)
	}
	return listing[session.Exchange]{
		items: all, name: func(x session.Exchange) string { return x.Name },
		render: func(x session.Exchange) value { return s.exchangeObject(x) },
		keep:   holdFilter(r),
	}.serve(r)
}

// holdFilter keeps only the delayed and half-message exchanges, if the request asks for that.
func holdFilter(r *request) func(session.Exchange) bool {
	if !r.flag("holding") {
		return nil
	}
	return func(x session.Exchange) bool { return x.Holds() }
}

func (s *Server) getExchange(r *request) error {
	x, found := r.vhost.Exchange(r.exchangeName("exchange"))
	if !found {
		return errNotFound
	}
	o := s.exchangeObject(x)
	o["incoming"], o["outgoing"] = []object{}, []object{}
	return r.show(o)
}

func putExchange(r *request) error {
	var def session.ExchangeDefinition
	if err := r.read(func(o *definitions.Object) { def = o.Exchange(r.exchangeName("exchange"), false) }); err != nil {
		return err
	}
	created := false
	err := r.change(func(s *session.Request) (err error) {
		created, err = s.DeclareExchange(def)
		return err
	})
	return r.put(created, err)
}

func deleteExchange(r *request) error {
	name := r.exchangeName("exchange")
	if _, found := r.vhost.Exchange(name); !found {
		return errNotFound
	}
	return r.done(r.change(func(s *session.Request) error { return s.DeleteExchange(name, r.flag("if-unused")) }))
}
