package shovel

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/rs/zerolog"

	"github.com/settmq/settmq/internal/field"
	"github.com/settmq/settmq/internal/message"
	"github.com/settmq/settmq/internal/reply"
	"github.com/settmq/settmq/internal/session"
	"github.com/settmq/settmq/internal/shovel/spec"
)

// shovelJob moves all that reaches its source.
type shovelJob struct {
	spec.Shovel
	// These count from its first connection.
	remaining int64 // or a negative value of DeleteAfter
	expires   time.Time
}

func planShovel(v *session.VHost, p *session.ComponentParameter) plan {
	s, _ := spec.ParseShovel(p.Value) // it has been checked
	endpoint := func(e spec.End) Endpoint { return Endpoint{e.Protocol, e.Queue, e.Exchange, e.Key} }
	return plan{
		initial: Status{
			Key: Key{Kind: Shovel, VHost: v.Name, Name: p.Name}, From: s.Source.URIs[0].String(), To: s.Destination.URIs[0].String(),
			Source: endpoint(s.Source), Destination: endpoint(s.Destination), Remaining: s.DeleteAfter,
		},
		title: "Shovel " + p.Name, vhost: v, parameter: p, terms: termsOf(p), delay: s.ReconnectDelay,
		job: &shovelJob{Shovel: s, remaining: s.DeleteAfter},
	}
}

var errExpired = errors.New("the shovel's time is up")

func (j *shovelJob) run(ctx context.Context, l *link) error {
	if j.remaining != 0 {
		err := l.between(ctx, j.Source.URIs, j.Destination.URIs, func(from, to end) error { return j.move(ctx, l, from, to) })
		if err != nil && j.remaining != 0 && !errors.Is(err, errExpired) {
			return err
		}
	}
	// The same definition may have been put again since, and any other is a new shovel.
	p := l.vhost.ComponentParameter(spec.ShovelComponent, l.initial.Name)
	if p == nil || termsOf(p) != l.terms {
		return nil
	}
	l.log(zerolog.InfoLevel).Int64("messages", l.forwarded.moved.Load()).Msg("a shovel has finished, and is deleted")
	return l.links.admin.DeleteComponentParameter(l.vhost, p.Component, p.Name, p)
}

func (j *shovelJob) move(ctx context.Context, l *link, from, to end) error {
	m := &mover{
		link: l, from: from, to: to, flow: j.Flow, lane: &l.forwarded,
		address: j.addresser(l, from, to), mend: func() error { return j.prepareDestination(to) },
	}
	if err := m.mend(); err != nil {
		return atDestination(err)
	}
	source, err := j.prepareSource(from)
	if err != nil {
		return atSource(err)
	}
	if j.DeleteAfter == spec.Never {
		if err := j.preventLoop(l, from, to, source.Name); err != nil {
			return atDestination(err)
		}
	}
	if j.remaining == spec.QueueLength {
		j.remaining = int64(source.Messages)
	}
	l.remaining.Store(j.remaining)
	if j.remaining == 0 {
		return nil
	}
	prefetch := j.Prefetch
	if j.remaining > 0 {
		prefetch = int(min(int64(prefetch), j.remaining))
	}
	if j.Lifetime > 0 {
		j.expires = cmp.Or(j.expires, time.Now().Add(j.Lifetime))
		var cancel context.CancelFunc
		ctx, cancel = context.WithDeadlineCause(ctx, j.expires, errExpired)
		defer cancel()
	}
	if err := m.subscribe(ctx, subscription{source.Name, j.ConsumerTag, prefetch, j.ConsumerArguments}); err != nil {
		return err
	}
	l.connected(from, to)
	if j.remaining < 0 {
		return m.run(ctx)
	}
	for j.remaining > 0 {
		n, err := m.step(ctx, int(min(j.remaining, maxBatch)))
		j.remaining -= int64(n)
		l.remaining.Store(j.remaining)
		if err != nil {
			return err
		}
		if n == 0 {
			m.await(ctx, nil)
		}
	}
	return nil
}

var errLoop = errors.New("a message would return to the shovel's source, and go round for ever")

// preventLoop keeps a shovel from feeding itself, which would take a core, and fill every other queue
// on the way. The definition is not refused, since RabbitMQ accepts it and bindings change.
// Within a vhost here each message's route is looked at. On another broker only the names can tell.
func (j *shovelJob) preventLoop(l *link, from, to end, source string) error {
	_, nearSource := from.(*local)
	near, nearDestination := to.(*local)
	if nearSource && nearDestination && from.site() == to.site() {
		if v := l.links.admin.VHost(near.at.VHost); v != nil {
			near.comesBack = func(p *session.Publication) bool { return p.Destination == "" && v.Reaches(p, source) }
		}
		return nil
	}
	s, d := &j.Source, &j.Destination
	sameQueue := d.Queue != nil && *d.Queue == source
	sameExchange := s.Exchange != nil && d.Queue == nil && *cmp.Or(d.Exchange, s.Exchange) == *s.Exchange &&
		(d.Key == nil || *d.Key == *cmp.Or(s.Key, new("")))
	if !nearSource && !nearDestination && from.uri() == to.uri() && (sameQueue || sameExchange) {
		return errLoop
	}
	return nil
}

func prepareQueue(t topology, e *spec.End) (session.QueueStatus, error) {
	if e.Predeclared {
		return t.checkQueue(*e.Queue)
	}
	return ensureQueue(t, session.QueueDeclaration{Name: *e.Queue, Durable: true, Arguments: e.QueueArguments})
}

// prepareDestination comes before the source is touched, so that a fault here costs no delivery there.
func (j *shovelJob) prepareDestination(to topology) (err error) {
	switch d := &j.Destination; {
	case d.Queue != nil:
		_, err = prepareQueue(to, d)
	case d.Exchange != nil && *d.Exchange != "":
		err = to.checkExchange(*d.Exchange)
		if refusedWith(reply.AccessRefused, err) { // it may still be allowed to publish
			return nil
		}
	}
	return err
}

func (j *shovelJob) prepareSource(from topology) (session.QueueStatus, error) {
	s := &j.Source
	if s.Queue != nil {
		return prepareQueue(from, s)
	}
	q, err := from.declareQueue(session.QueueDeclaration{Exclusive: true})
	if err != nil {
		return q, err
	}
	return q, from.bind(session.BindingDefinition{Source: *s.Exchange, Destination: q.Name, Key: *cmp.Or(s.Key, new(""))})
}

func (j *shovelJob) addresser(l *link, from, to end) func(*letter) {
	d, hop := &j.Destination, j.hop(l, from, to)
	return func(m *letter) {
		if d.Exchange != nil {
			m.exchange = *d.Exchange
		}
		if d.Key != nil {
			m.key = *d.Key
		}
		if d.Queue != nil {
			m.exchange, m.key, m.forQueue = "", *d.Queue, true
		}
		if j.Properties != nil {
			m.change(func(p *message.Properties) { overlay(p, j.Properties) })
			m.vouched = m.vouched && !j.Properties.UserID.Present
		}
		if j.ForwardHeaders {
			m.prependTo("x-shovelled", hop)
		}
		if j.TimestampHeader {
			m.setHeader("x-shovelled-timestamp", field.Int(time.Now().Unix()))
		}
	}
}

// hop returns the shovel's entry in x-shovelled.
func (j *shovelJob) hop(l *link, from, to end) field.Table {
	hop := field.Table{
		text("shovelled-by", l.links.admin.ClusterName()), text("shovel-type", "dynamic"), text("shovel-name", l.initial.Name),
		text("shovel-vhost", l.initial.VHost), text("src-uri", from.uri()), text("dest-uri", to.uri()),
	}
	add := func(name string, value *string) {
		if value != nil {
			hop = append(hop, text(name, *value))
		}
	}
	add("src-queue", j.Source.Queue)
	if j.Source.Exchange != nil {
		add("src-exchange", j.Source.Exchange)
		add("src-exchange-key", cmp.Or(j.Source.Key, new("")))
	}
	add("dest-exchange", j.Destination.Exchange)
	add("dest-exchange-key", j.Destination.Key)
	add("dest-queue", j.Destination.Queue)
	return hop
}

func overlay(p, set *message.Properties) {
	for _, pair := range [][2]*message.Optional[string]{
		{&p.ContentType, &set.ContentType}, {&p.ContentEncoding, &set.ContentEncoding}, {&p.CorrelationID, &set.CorrelationID},
		{&p.ReplyTo, &set.ReplyTo}, {&p.Expiration, &set.Expiration}, {&p.MessageID, &set.MessageID}, {&p.Type, &set.Type},
		{&p.UserID, &set.UserID}, {&p.AppID, &set.AppID}, {&p.ClusterID, &set.ClusterID},
	} {
		replace(pair[0], pair[1])
	}
	replace(&p.DeliveryMode, &set.DeliveryMode)
	replace(&p.Priority, &set.Priority)
	replace(&p.Timestamp, &set.Timestamp)
}

func replace[T any](own, set *message.Optional[T]) {
	if set.Present {
		*own = *set
	}
}
