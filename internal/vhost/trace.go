package vhost

import (
	"math"
	"slices"

	"github.com/settmq/settmq/internal/commit"
	"github.com/settmq/settmq/internal/field"
	"github.com/settmq/settmq/internal/message"
	"github.com/settmq/settmq/internal/queue"
)

// TraceExchange gets a copy of each message that is published or delivered in a vhost
// whose tracing is on.
const TraceExchange = "amq.rabbitmq.trace"

// traceHeaderBytes keeps a trace's properties within a frame of the usual size.
const traceHeaderBytes = 128<<10 - 20

// Tracing reports whether tracing is on.
func (v *VHost) Tracing() bool {
	v.mu.RLock()
	defer v.mu.RUnlock()
	return v.tracing
}

// setTracing is not stored: as in RabbitMQ, a restart ends what somebody has forgotten to.
func (v *VHost) setTracing(on bool) (changed bool) {
	v.mu.Lock()
	defer v.mu.Unlock()
	changed, v.tracing = v.tracing != on, on
	v.noteObservers()
	return changed
}

// Traced reports whether anybody gets the traces of the session's vhost. Any goroutine may ask.
func (a *Access) Traced() bool { return a.vhost.traced.Load() }

// traceStep comes before the messages are enqueued, so that the trace of a publish is ahead
// of that of its delivery. Messages that the disk turns away come again, and are traced then.
func (a *Access) traceStep(step []Publication, routed *queue.Routed) {
	if a.registry.Env.Committer.Room(commit.Publish) >= routed.Cost() {
		a.tracePublishes(step, routed)
	} else {
		a.registry.traces.dropped.Add(uint64(len(step)))
	}
}

func (a *Access) tracePublishes(run []Publication, routed *queue.Routed) {
	for i, queues := range routed.Destinations() {
		names := make([]string, len(queues))
		for k, q := range queues {
			names[k] = publicName(q)
		}
		m := run[i].Message
		a.trace("publish.", m.Exchange(), m, run[i].Channel, int64(len(names))*16, func() field.Field { return listField("routed_queues", names) })
	}
}

// TraceDelivery is for a session that is Traced. Any goroutine may call it, with any lock held.
func (a *Access) TraceDelivery(d *queue.Delivery, channel uint16) {
	var redelivered int64
	if d.Redelivered {
		redelivered = 1
	}
	m := d.Message
	a.trace("deliver.", publicName(d.Consumer.Source()), m, channel, 0, func() field.Field { return smallIntField("redelivered", redelivered) })
}

// trace takes the header that only its kind has, and the memory that this holds.
func (a *Access) trace(kind, name string, m message.Message, channel uint16, bytes int64, own func() field.Field) {
	if m.Exchange() == TraceExchange {
		return // or each trace would have one
	}
	r, v, user, connection := a.registry, a.vhost, a.userName, a.clientName
	r.traces.post(notice{vhost: v, bytes: int64(m.Size()) + bytes, build: func() (message.Message, error) {
		from := m.Envelope()
		original, _ := message.DecodeProperties(m.Properties()) // validated when published
		encode := func() []byte {
			var p message.Properties
			p.Headers.Set(field.Table{
				textField("exchange_name", from.Exchange),
				listField("routing_keys", slices.Concat([]string{from.RoutingKey}, from.CC, from.BCC)),
				tableField("properties", propertyTable(&original)),
				textField("node", r.config.NodeName), textField("vhost", v.Name), textField("connection", connection),
				smallIntField("channel", int64(channel)), textField("user", user), own(),
			})
			if p.Headers.Value.Check() != nil {
				return nil
			}
			return p.Append(nil)
		}
		properties := encode()
		// A header that only just fitted the message does not fit its trace, and would
		// break the connection of whoever reads that.
		if properties == nil || len(properties) > traceHeaderBytes {
			original.Headers.Clear()
			properties = encode()
		}
		if len(properties) > traceHeaderBytes {
			return message.Message{}, errNoticeTooLarge
		}
		key := kind + name
		return message.New(message.Envelope{Exchange: TraceExchange, RoutingKey: key[:min(len(key), math.MaxUint8)]}, properties, m.Body())
	}})
}

// publicName hides the secret address of a queue behind direct reply-to.
func publicName(q *queue.Queue) string {
	if isReplyAddress(q.Name) {
		return ReplyTo
	}
	return q.Name
}

func propertyTable(p *message.Properties) (t field.Table) {
	text := func(name string, o message.Optional[string]) {
		if o.Present {
			t = append(t, textField(name, o.Value))
		}
	}
	number := func(name string, n int64, present bool) {
		if present {
			t = append(t, smallIntField(name, n))
		}
	}
	text("content_type", p.ContentType)
	text("content_encoding", p.ContentEncoding)
	if p.Headers.Present {
		t = append(t, tableField("headers", p.Headers.Value))
	}
	number("delivery_mode", int64(p.DeliveryMode.Value), p.DeliveryMode.Present)
	number("priority", int64(p.Priority.Value), p.Priority.Present)
	text("correlation_id", p.CorrelationID)
	text("reply_to", p.ReplyTo)
	text("expiration", p.Expiration)
	text("message_id", p.MessageID)
	number("timestamp", int64(p.Timestamp.Value), p.Timestamp.Present)
	text("type", p.Type)
	text("user_id", p.UserID)
	text("app_id", p.AppID)
	text("cluster_id", p.ClusterID)
	return t
}

// smallIntField has 32 bits, as in RabbitMQ's traces, unless n needs more.
func smallIntField(name string, n int64) field.Field {
	if n != int64(int32(n)) {
		return intField(name, n)
	}
	return field.Field{Name: name, Value: field.IntOf(field.KindInt32, n)}
}

func intField(name string, n int64) field.Field { return field.Field{Name: name, Value: field.Int(n)} }

func tableField(name string, t field.Table) field.Field {
	return field.Field{Name: name, Value: field.Nested(t)}
}

func listField(name string, items []string) field.Field {
	values := make([]field.Value, len(items))
	for i, item := range items {
		values[i] = field.String(item)
	}
	return field.Field{Name: name, Value: field.Array(values...)}
}
