package management

import (
	"weak"

	"github.com/settmq/settmq/exchange"
	"github.com/settmq/settmq/internal/definitions"
	"github.com/settmq/settmq/internal/session"
	"github.com/settmq/settmq/internal/vhost"
)

type listedExchange struct {
	*vhost.Exchange
	vhost *vhost.VHost
}

func (x listedExchange) subject() subject {
	t := x.vhost.TrafficOf(x.Exchange)
	counts := []count{
		{"publish_in", int64(t.Published)}, {"publish_out", int64(t.Published - t.Returned - t.Dropped - t.Duplicates)},
		{"return_unroutable", int64(t.Returned)}, {"drop_unroutable", int64(t.Dropped + t.Lost)},
	}
	if x.Cache != nil {
		counts = append(counts, count{"duplicate", int64(x.Cache.Stats().Duplicates)})
	}
	return subject{weak.Make(x.Exchange), counts}
}

func (s *Server) exchangeObject(x listedExchange) object {
	o := definitions.ExchangeMap(x.vhost.Name, x.Exchange)
	o["user_who_performed_action"] = "unknown" // RabbitMQ's word where it has no record either
	o["message_stats"] = lazy(func() value { return s.samples.rated(x.subject()) })
	if x.Delay != nil {
		describeHold(o, x.Delay.HoldStats())
	}
	if p := x.vhost.Policies().ForExchange(x.Name); p != nil {
		o["policy"], o["effective_policy_definition"] = p.Name, definitions.TableMap(p.Definition)
	}
	return o
}

func (s *Server) listExchanges(r *request) error {
	vhosts := r.vhosts()
	if err := r.reserveItems(vhost.SizeOf(vhosts...).Exchanges); err != nil {
		return err
	}
	var all []listedExchange
	for _, v := range vhosts {
		for _, x := range v.Exchanges() {
			all = append(all, listedExchange{x, v})
		}
	}
	return listing[listedExchange]{
		items: all, name: func(x listedExchange) string { return x.Name },
		render: func(x listedExchange) value { return s.exchangeObject(x) },
		watch:  func(page []listedExchange) { watch(s.samples, r, page, listedExchange.subject) },
	}.serve(r)
}

func (s *Server) getExchange(r *request) error {
	x := listedExchange{r.vhost.Exchange(r.exchangeName("exchange")), r.vhost}
	if x.Exchange == nil {
		return errNotFound
	}
	watch(s.samples, r, []listedExchange{x}, listedExchange.subject)
	o := s.exchangeObject(x)
	o["incoming"], o["outgoing"] = []object{}, []object{}
	return r.show(o)
}

func putExchange(r *request) error {
	var def exchange.Definition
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
	if r.vhost.Exchange(name) == nil {
		return errNotFound
	}
	return r.done(r.change(func(s *session.Request) error { return s.DeleteExchange(name, r.flag("if-unused")) }))
}
