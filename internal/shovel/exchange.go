package shovel

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/settmq/settmq/internal/field"
	"github.com/settmq/settmq/internal/message"
	"github.com/settmq/settmq/internal/reply"
	"github.com/settmq/settmq/internal/session"
	"github.com/settmq/settmq/internal/shovel/spec"
)

// exchangeJob is the link of a federated exchange, built as RabbitMQ builds it. At the upstream,
// the bindings of the exchange here lead from the exchange there to a relay, an internal exchange
// that feeds the link's queue.
//
// Nobody can list another broker's bindings over AMQP. So each connection builds a new relay
// beside the last, under the other of two names, and then deletes the last with whatever it had.
type exchangeJob struct {
	*spec.Upstream
	exchange *session.ExchangeDefinition
	source   string // the name of the exchange there
	// plain says that the upstream has no federation plugin, so that the relay has to be a fanout.
	plain bool
}

const boundFromArgument = "x-bound-from"

var suffixes = [2]string{" A", " B"}

// queueName returns that of the link's queue at an upstream.
func (j *exchangeJob) queueName(here, there message.Site) (string, error) {
	name := "federation: " + j.source + " -> " + here.Cluster
	switch {
	case here.VHost != there.VHost:
		name += ":" + here.VHost + ":" + j.exchange.Name
	case j.exchange.Name != j.source:
		name += ":" + j.exchange.Name
	}
	if len(name+suffixes[0]) > field.MaxName {
		return "", fmt.Errorf("the name of the link's queue would have more than %d bytes: %s", field.MaxName-len(suffixes[0]), name)
	}
	return name, nil
}

// keepClusterName stores a name that comes from the host's. It is in the name of the link's queue,
// which a new container or another member of a cluster has to find again.
func (ls *Links) keepClusterName() error {
	if ls.config.Named || ls.admin.Parameters()[session.ClusterNameParameter] != nil {
		return nil
	}
	name, _ := json.Marshal(ls.admin.ClusterName()) // a string always can be
	_, err := ls.admin.PutParameter(session.Parameter{Name: session.ClusterNameParameter, Value: name})
	return err
}

func (j *exchangeJob) run(ctx context.Context, l *link) error {
	if err := l.links.keepClusterName(); err != nil {
		return err
	}
	return l.between(ctx, j.URIs, l.here(), func(from, to end) error {
		here, there := to.site(), from.site()
		queue, err := j.queueName(here, there)
		if err != nil {
			return err
		}
		r := &relay{exchangeJob: j, link: l, upstream: from, here: here, there: there, queue: queue}
		if err := r.build(); err != nil {
			return atSource(err)
		}
		m := &mover{link: l, from: from, to: to, flow: j.Flow, lane: &l.forwarded, address: j.addresser(from, here)}
		return l.whileRebinding(ctx, from, r.made, r.update, func(ctx context.Context) error {
			if err := m.subscribe(ctx, subscription{queue: queue, prefetch: j.Prefetch}); err != nil {
				return err
			}
			l.connected(from, to)
			return m.run(ctx)
		})
	})
}

func (j *exchangeJob) addresser(from end, here message.Site) func(*letter) {
	there := from.site()
	return func(m *letter) {
		if hops, _ := m.header(message.ReceivedFromHeader).AsArray(); !here.Takes(hops, int64(j.MaxHops)) {
			m.sent = true
			return
		}
		m.exchange = j.exchange.Name
		m.prependTo(message.ReceivedFromHeader, field.Table{
			text("uri", from.uri()), text("exchange", j.exchange.Name), {Name: "redelivered", Value: field.Bool(m.redelivered)},
			text("cluster-name", there.Cluster), text("vhost", there.VHost),
		})
		if !j.TrustUserID {
			m.dropUserID()
		}
	}
}

func (j *exchangeJob) vacate(ctx context.Context, l *link) error {
	if j.KeepQueue {
		return nil
	}
	upstream, err := l.open(ctx, j.URIs)
	if err != nil {
		return err
	}
	defer upstream.close()
	queue, err := j.queueName(message.Site{Cluster: l.links.admin.ClusterName(), VHost: l.initial.VHost}, upstream.site())
	if err != nil {
		return nil // so there is none
	}
	return errors.Join(upstream.deleteQueue(queue), upstream.deleteExchange(queue+suffixes[0]), upstream.deleteExchange(queue+suffixes[1]))
}

// relay is the internal exchange of one connection.
type relay struct {
	*exchangeJob
	link          *link
	upstream      end
	here, there   message.Site
	queue, suffix string
	made          bindings
}

func (r *relay) build() error {
	if _, err := ensureQueue(r.upstream, session.QueueDeclaration{Name: r.queue, Durable: true, Arguments: r.QueueArguments}); err != nil {
		return err
	}
	var exists [2]bool
	for i, suffix := range suffixes {
		err := r.upstream.checkExchange(r.queue + suffix)
		if err != nil && !refusedWith(reply.NotFound, err) {
			return err
		}
		exists[i] = err == nil
	}
	// After a crash in the middle of this, either may lack some bindings. So the first is
	// completed before it is replaced.
	if exists[0] == exists[1] {
		if err := r.replace(1); err != nil || !exists[0] {
			return err
		}
	}
	if exists[0] {
		return r.replace(0)
	}
	return r.replace(1)
}

// replace builds the relay with the other suffix, and then deletes that with the old one.
func (r *relay) replace(old int) error {
	r.suffix, r.made = suffixes[1-old], bindings{}
	source := *r.exchange
	source.Name = r.source
	if err := ensureExchange(r.upstream, source); err != nil {
		return err
	}
	if err := r.declare(); err != nil {
		return err
	}
	if err := r.upstream.bind(session.BindingDefinition{Source: r.queue + r.suffix, Destination: r.queue}); err != nil {
		return err
	}
	if err := r.update(); err != nil {
		return err
	}
	return r.upstream.deleteExchange(r.queue + suffixes[old])
}

func (r *relay) declare() error {
	purpose := text(spec.PurposeArgument, "federation")
	d := session.ExchangeDefinition{Name: r.queue + r.suffix, Type: "fanout", Durable: true, AutoDelete: true, Internal: true, Arguments: field.Table{purpose}}
	if !r.plain {
		filtering := d
		filtering.Type, filtering.Arguments = "x-federation-upstream", field.Table{
			{Name: message.MaxHopsArgument, Value: field.Int(int64(r.MaxHops))},
			text(message.DownstreamNameArgument, r.here.Cluster), text(message.DownstreamVHostArgument, r.here.VHost), purpose,
		}
		err := ensureExchange(r.upstream, filtering)
		// Older releases close the connection over an unknown type, and the next one goes on from here.
		r.plain = refusedWith(reply.PreconditionFailed, err) || refusedWith(reply.CommandInvalid, err)
		if !r.plain {
			return err
		}
	}
	return ensureExchange(r.upstream, d)
}

// update brings the relay's bindings up to date with those of the exchange here.
func (r *relay) update() error {
	wanted := bindings{}
	for _, b := range r.link.vhost.BindingsFrom(r.exchange.Name) {
		d := b.Definition()
		if arguments, goesOn := r.onward(d.Arguments); goesOn {
			wanted.add(session.BindingDefinition{Source: r.source, Destination: r.queue + r.suffix, ToExchange: true, Key: d.Key, Arguments: arguments})
		}
	}
	return r.made.become(wanted, r.upstream.bind, r.upstream.unbind)
}

// onward returns the arguments with which a binding is passed on to the upstream, unless it
// has come from there or as far as it may.
func (r *relay) onward(arguments field.Table) (field.Table, bool) {
	hops := int64(r.MaxHops)
	v, _ := arguments.Get(boundFromArgument)
	earlier, _ := v.AsArray()
	if len(earlier) > 0 {
		last, _ := earlier[0].AsTable()
		v, _ := last.Get("hops")
		left, _ := v.AsInt()
		hops = min(hops, left-1)
	}
	if hops <= 0 || r.there.Among(earlier) {
		return nil, false
	}
	hop := field.Nested(field.Table{
		text("cluster-name", r.here.Cluster), text("vhost", r.here.VHost), text("exchange", r.here.VHost+":"+r.exchange.Name+r.suffix),
		{Name: "hops", Value: field.IntOf(field.KindInt16, hops)},
	})
	return arguments.With(boundFromArgument, field.Array(slices.Concat([]field.Value{hop}, earlier)...)), true
}
