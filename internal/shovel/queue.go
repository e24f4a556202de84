package shovel

import (
	"context"
	"slices"

	"github.com/settmq/settmq/internal/field"
	"github.com/settmq/settmq/internal/message"
	"github.com/settmq/settmq/internal/session"
	"github.com/settmq/settmq/internal/shovel/spec"
)

// queueJob is the link of a federated queue. It consumes at the upstream only while the queue
// here is empty and has a consumer with room. It does so at priority -1, so that consumers there
// come first, and so that no link counts as a consumer for another.
type queueJob struct {
	*spec.Upstream
	queue      *session.Queue
	there, tag string
}

const (
	originalExchange = "x-original-exchange"
	originalKey      = "x-original-routing-key"
)

func declarationOf(q *session.Queue, name string) session.QueueDeclaration {
	return session.QueueDeclaration{Name: name, Durable: q.Durable, AutoDelete: q.AutoDelete, Arguments: q.Arguments}
}

func (j *queueJob) run(ctx context.Context, l *link) error {
	return l.between(ctx, j.URIs, l.here(), func(from, to end) error {
		if _, err := ensureQueue(from, declarationOf(j.queue, j.there)); err != nil {
			return atSource(err)
		}
		l.connected(from, to)
		t := &tap{
			mover:        mover{link: l, from: from, to: to, flow: j.Flow, lane: &l.forwarded, address: j.addresser(from.uri())},
			subscription: subscription{j.there, j.tag, j.Prefetch, withPriority(-1)},
		}
		for pace := new(pacer); ; {
			d := j.queue.Demand(0)
			wanted, most := d.Ready == 0 && d.Receptive, maxBatch
			// An auto-delete queue there would go with its last consumer, and its messages with it.
			if !wanted && t.open && j.queue.AutoDelete {
				wanted, most = true, 0
			}
			if err := t.turn(ctx, wanted); err != nil {
				return err
			}
			n, err := t.step(ctx, most)
			if err != nil {
				return err
			}
			pace.rest(ctx, &t.mover, n)
		}
	})
}

// addresser writes RabbitMQ's headers. A message may go to and fro for ever, so each place has
// one entry in x-received-from, with a count.
func (j *queueJob) addresser(uri string) func(*letter) {
	place := field.Table{text("uri", uri), text("queue", j.queue.Name)}
	return func(m *letter) {
		m.change(func(p *message.Properties) {
			headers := p.Headers.Value
			v, _ := headers.Get(message.ReceivedFromHeader)
			hops, federated := v.AsArray()
			if !federated {
				headers = headers.With(originalExchange, field.String(m.exchange)).With(originalKey, field.String(m.key))
			}
			var visits int64
			hops = slices.DeleteFunc(slices.Clone(hops), func(v field.Value) bool {
				hop, _ := v.AsTable()
				same := !slices.ContainsFunc(place, func(f field.Field) bool {
					other, _ := hop.Get(f.Name)
					return !other.Equal(f.Value)
				})
				if count, _ := hop.Get("visit-count"); same {
					visits, _ = count.AsInt()
				}
				return same
			})
			hop := place.With("redelivered", field.Bool(m.redelivered)).With("visit-count", field.Int(visits+1))
			headers = headers.With(message.ReceivedFromHeader, field.Array(slices.Insert(hops, 0, field.Nested(hop))...))
			if copies, copied := headers.Get("CC"); copied { // or it would go to those queues too
				headers = headers.Without("CC").With("x-original-cc", copies)
			}
			p.Headers.Set(headers)
			if !j.TrustUserID {
				p.UserID.Clear()
			}
		})
		m.exchange, m.key, m.forQueue = "", j.queue.Name, true
	}
}
