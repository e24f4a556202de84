package simulation

import (
	"fmt"

	"github.com/settmq/settmq/exchange"
	"github.com/settmq/settmq/internal/clock"
	"github.com/settmq/settmq/internal/vhost"
)

// exchanges is the scenario of exchanges, durable or not and auto-delete or not,
// that are bound to a durable and a transient queue.
type exchanges struct {
	all    [4]boundExchange
	queues [2]bool // whether each exists; the first is the durable one
}

type boundExchange struct {
	exists, durable, autoDelete bool
	bound                       [2]bool
}

func newExchanges() scenario { return new(exchanges) }

func (x *boundExchange) unbind(queue int) {
	was := x.bound[queue]
	x.bound[queue] = false
	if was && x.autoDelete && !x.bound[1-queue] {
		*x = boundExchange{}
	}
}

func (m *exchanges) act(w *world) {
	s, i, k := w.session(), w.IntN(len(m.all)), w.IntN(len(m.queues))
	x, def := &m.all[i], vhost.BindingDefinition{Source: fmt.Sprint("x", i), Destination: fmt.Sprint("q", k)}
	durable := x.durable && k == 0
	switch n := w.IntN(10); {
	case !m.queues[k]:
		w.note("declare %s", def.Destination)
		must(s.DeclareQueue(vhost.QueueDeclaration{Name: def.Destination, Durable: k == 0}))
		m.queues[k], durable = true, k == 0
	case !x.exists:
		*x = boundExchange{exists: true, durable: w.oneIn(2), autoDelete: w.oneIn(2)}
		w.note("declare %s as %+v", def.Source, *x)
		must(s.DeclareExchange(exchange.Definition{Name: def.Source, Type: "fanout", Durable: x.durable, AutoDelete: x.autoDelete}))
		durable = x.durable
	case n < 6:
		w.note("bind %s to %s", def.Destination, def.Source)
		check(s.Bind(def))
		x.bound[k] = true
	case n < 9:
		w.note("unbind %s from %s", def.Destination, def.Source)
		check(s.Unbind(def))
		x.unbind(k)
	default:
		w.note("delete %s", def.Source)
		check(s.DeleteExchange(def.Source, false))
		*x, durable = boundExchange{}, x.durable
	}
	if durable {
		w.answer(s)
	}
}

func (m *exchanges) elapse(clock.Time) {}

func (m *exchanges) survivor() scenario {
	left := *m
	left.queues[1] = false
	for i := range left.all {
		left.all[i].unbind(1)
	}
	return &left
}

func (m *exchanges) restarted(bool) {}

func (m *exchanges) expected() string { return fmt.Sprintf("%+v", *m) }

func (m *exchanges) observe(b *broker) string {
	var found exchanges
	v := b.session().VHost()
	for k := range found.queues {
		found.queues[k] = v.Queue(fmt.Sprint("q", k)) != nil
	}
	for i := range found.all {
		if x := v.Exchange(fmt.Sprint("x", i)); x != nil {
			found.all[i] = boundExchange{exists: true, durable: x.Durable, autoDelete: x.AutoDelete}
		}
	}
	for _, b := range v.Bindings() {
		if def := vhost.BindingOf(b); def.Source != "" {
			found.all[def.Source[1]-'0'].bound[def.Destination[1]-'0'] = true
		}
	}
	return found.expected()
}
