package shovel

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/settmq/settmq/internal/field"
	"github.com/settmq/settmq/internal/reply"
	"github.com/settmq/settmq/internal/session"
	"github.com/settmq/settmq/internal/shovel/spec"
)

// moveJob is the link of one queue during a live move. The queue has a twin on the other broker,
// with the same name and bindings, and messages go to whichever of the two has consumers.
//
// A private queue cannot have a twin. It gets a stand-in under another name, which subscribes
// there on its behalf.
type moveJob struct {
	spec.Move
	queue   *session.Queue
	there   string
	private bool
	made    bindings
	// exchanges says for this connection which of them exist there.
	exchanges map[string]bool
}

const (
	// linkPriority puts the link's consumers behind all others.
	linkPriority = math.MinInt32
	// pollerPatience is how long a client that gets messages one by one counts as a consumer.
	pollerPatience = 5 * time.Second
	// standInExpiry is how long a stand-in outlasts its link, should that be unable to delete it.
	standInExpiry = 30 * time.Minute
)

func planMove(v *session.VHost, p *session.ComponentParameter) (plans []plan) {
	m, _ := spec.ParseMove(v.Name, p.Value) // it has been checked
	terms := termsOf(p)
	for _, q := range v.Queues() {
		key := Key{Kind: MovedQueue, VHost: v.Name, Name: q.Name, NameThere: q.Name}
		private := q.Owner != 0 || strings.HasPrefix(q.Name, "amq.")
		if !linkable(q) || strings.HasPrefix(q.Name, spec.MovePrefix) || (private && len(v.BindingsTo(q.Name, false)) == 0) {
			continue
		}
		if private {
			key.Upstream = fmt.Sprint(q.ID) // a later queue of this name is another's
			key.NameThere = spec.MovePrefix + key.ID()
		}
		plans = append(plans, plan{
			initial: Status{Key: key, From: m.URIs[0].String()}, title: spec.MovePrefix + "link " + q.Name,
			vhost: v, parameter: p, terms: fmt.Sprint(q.ID, " ", terms), peers: m.URIs, delay: m.ReconnectDelay,
			job: &moveJob{Move: m, queue: q, there: key.NameThere, private: private, made: bindings{}},
		})
	}
	return plans
}

func (j *moveJob) run(ctx context.Context, l *link) error {
	return l.between(ctx, j.URIs, l.here(), func(there, here end) error {
		update := func() error { return j.rebind(l, there) }
		if err := j.prepare(there, update); err != nil {
			return atSource(err)
		}
		l.connected(there, here)
		in := &tap{
			mover:        mover{link: l, from: there, to: here, flow: j.Flow, lane: &l.forwarded, address: j.inward(l)},
			subscription: subscription{queue: j.there, prefetch: j.Prefetch, arguments: withPriority(linkPriority)},
		}
		door := spec.MovePrefix + l.initial.ID()
		out := &tap{
			mover: mover{
				link: l, from: here, to: there, flow: j.Flow, lane: &l.returned, address: j.outward(door),
				mend: func() error { return j.openDoor(there, door) },
			},
			subscription: subscription{queue: j.queue.Name, prefetch: j.Prefetch, arguments: withPriority(linkPriority)},
		}
		// Nothing is renewed, since an application there may have unbound on purpose.
		return l.whileRebinding(ctx, there, nil, update, func(ctx context.Context) error { return j.steer(ctx, in, out) })
	})
}

func (j *moveJob) prepare(there end, update func() error) error {
	d := declarationOf(j.queue, j.there)
	if j.private {
		d = session.QueueDeclaration{Name: j.there, Durable: true, Arguments: field.Table{
			text("x-queue-type", "classic"), {Name: "x-expires", Value: field.Int(standInExpiry.Milliseconds())},
		}}
	}
	status, err := ensureQueue(there, d)
	if err != nil {
		return err
	}
	if status.Created {
		clear(j.made)
	}
	j.exchanges = map[string]bool{}
	return update()
}

// rebind gives the queue there the bindings that the one here has, and takes away those that it has lost.
func (j *moveJob) rebind(l *link, there end) error {
	wanted := bindings{}
	for _, b := range l.vhost.BindingsTo(j.queue.Name, false) {
		d := b.Definition()
		d.Destination = j.there
		reaches, err := j.reaches(l, there, d.Source)
		if err != nil {
			return err
		}
		if reaches {
			wanted.add(d)
		}
	}
	if l.vhost.Queue(j.queue.Name) != j.queue {
		return nil // its twin may still have consumers, and keeps its bindings
	}
	return j.made.become(wanted, there.bind, there.unbind)
}

// reaches reports whether an exchange exists there, or could be declared. If not, no publisher there uses it.
func (j *moveJob) reaches(l *link, there end, name string) (bool, error) {
	exists, asked := j.exchanges[name]
	x, found := l.vhost.Exchange(name)
	if asked || !found {
		return exists, nil
	}
	err := ensureExchange(there, *x.ExchangeDefinition)
	if err != nil && !refusedWith(reply.PreconditionFailed, err) && !refusedWith(reply.AccessRefused, err) {
		return false, err
	}
	j.exchanges[name] = err == nil
	return err == nil, nil
}

// openDoor declares the exchange through which a message reaches the twin with its routing key unchanged.
func (j *moveJob) openDoor(there end, door string) error {
	if _, err := there.checkQueue(j.there); err != nil {
		there.fail(err) // the next connection declares it, with its bindings
		return err
	}
	if err := there.declareExchange(session.ExchangeDefinition{Name: door, Type: "fanout", Durable: true, AutoDelete: true}); err != nil {
		return err
	}
	return there.bind(session.BindingDefinition{Source: door, Destination: j.there})
}

// steer has at most one of the taps open.
func (j *moveJob) steer(ctx context.Context, in, out *tap) error {
	var polled time.Time
	gets := j.queue.Demand(0).Gets
	outlet := outlet{job: j, there: in.from, open: out.mend}
	lease := lease{job: j, link: in.link, here: in.to, there: in.from}
	for pace := new(pacer); ; {
		d := j.queue.Demand(linkPriority + 1)
		if d.Gets != gets {
			gets, polled = d.Gets, time.Now()
		}
		d.Consumed = d.Consumed || time.Since(polled) < pollerPatience
		if err := lease.renew(d); err != nil {
			return err
		}
		pull, push := j.wantedHere(d, in.open), false
		if !pull && in.from.idle() {
			var err error
			if push, err = outlet.wanted(d, out.open); err != nil {
				return err
			}
		}
		if err := cmp.Or(out.turn(ctx, push), in.turn(ctx, pull && out.from.idle())); err != nil {
			return err
		}
		active := in
		if !out.from.idle() {
			active = out
		}
		n, err := active.step(ctx, maxBatch)
		if err != nil {
			return err
		}
		pace.rest(ctx, &active.mover, n)
	}
}

// wantedHere leaves a backlog where it is, so that the consumers on both sides can share it. An auto-delete
// queue there would go with its last consumer, so that is never cancelled.
func (j *moveJob) wantedHere(d session.Demand, open bool) bool {
	switch {
	case j.private || j.Toward == spec.TowardHere || (open && j.queue.AutoDelete):
		return true
	case j.Toward == spec.TowardThere || !d.Consumed:
		return false
	}
	return d.Ready <= j.Prefetch/2 || (open && d.Ready <= 2*j.Prefetch)
}

// outlet decides whether messages go to the twin, which takes asking the other broker.
type outlet struct {
	job    *moveJob
	there  end
	open   func() error
	opened bool
	asked  time.Time
	status session.QueueStatus
}

func (o *outlet) wanted(d session.Demand, open bool) (wanted bool, err error) {
	j := o.job
	switch {
	case j.private || j.queue.AutoDelete || j.Toward == spec.TowardHere || (d.Ready == 0 && !open):
		return false, nil
	case j.Toward == spec.TowardThere:
	case d.Consumed:
		return false, nil
	default:
		// A queue that nobody reads, such as one of dead letters, is asked about seldom.
		wait := time.Second
		if o.status.Consumers > 0 {
			wait = 50 * time.Millisecond
		}
		if time.Since(o.asked) >= wait {
			o.asked = time.Now()
			if o.status, err = o.there.checkQueue(j.there); err != nil {
				return false, atDestination(err)
			}
		}
		if o.status.Consumers == 0 || o.status.Messages > 2*j.Prefetch {
			return false, nil
		}
	}
	if !o.opened {
		o.opened = true
		err = atDestination(o.open())
	}
	return true, err
}

// movedFrom holds the exchange of a message that has gone through a door.
const movedFrom = "x-settmq-exchange"

// inward has a message arrive with the exchange and the routing key that it had.
func (j *moveJob) inward(l *link) func(*letter) {
	return func(m *letter) {
		if strings.HasPrefix(m.exchange, spec.MovePrefix) {
			m.exchange, _ = m.header(movedFrom).AsString()
			m.dropHeaders(movedFrom)
		}
		m.dropHeaders(ofOneDelivery...)
		m.setHeader(session.MoveHeader, field.Nested(field.Table{
			text(session.OriginExchange, m.exchange), text(session.OriginRoutingKey, m.key),
			{Name: session.OriginDeadLettered, Value: field.Bool(deadLettered(l.vhost, m))},
		}))
		m.exchange, m.key, m.forQueue = session.MoveExchange, j.queue.Name, true
	}
}

// deadLettered reports whether a broker wrote x-death. Any publisher can send that header, so the
// message must have come through the dead-letter exchange of the queue that it names.
func deadLettered(v *session.VHost, m *letter) bool {
	deaths, _ := m.header("x-death").AsArray()
	if len(deaths) == 0 {
		return false
	}
	death, _ := deaths[0].AsTable()
	from, _ := death.Get("queue")
	name, _ := from.AsString()
	q := v.Queue(name)
	if q == nil {
		return false
	}
	exchange, own := q.Arguments.Get("x-dead-letter-exchange")
	if !own {
		exchange, _ = v.Policies().ForQueue(q.Name, q.Type).Definition.Get("dead-letter-exchange")
	}
	return exchange.Equal(field.String(m.exchange))
}

// outward keeps the routing key. RabbitMQ lets nobody state a message's exchange.
func (j *moveJob) outward(door string) func(*letter) {
	return func(m *letter) {
		m.dropHeaders(ofOneDelivery...)
		m.forQueue = true
		if m.exchange != "" || m.key != j.there || m.hasHeader("CC") {
			m.setHeader(movedFrom, field.String(m.exchange))
			m.exchange = door
		}
	}
}

// vacate leaves a twin, which applications there may use.
func (j *moveJob) vacate(ctx context.Context, l *link) error {
	if !j.private && l.returned.moved.Load() == 0 {
		return nil
	}
	there, err := l.open(ctx, j.URIs)
	if err != nil {
		return err
	}
	defer there.close()
	if j.private {
		return there.deleteQueue(j.there)
	}
	return there.deleteExchange(spec.MovePrefix + l.initial.ID())
}
