package vhost

import (
	"strconv"
	"strings"

	"github.com/settmq/settmq/internal/auth"
	"github.com/settmq/settmq/internal/field"
	"github.com/settmq/settmq/internal/message"
	"github.com/settmq/settmq/internal/queue"
	"github.com/settmq/settmq/internal/reply"
)

// A message that is moved from another broker is published to MoveExchange, with
// its queue's name as the routing key. It goes to that queue alone, as it was at
// the source, which the table in MoveHeader describes. No exchange has this name,
// so no binding, alternate or dead letter can lead to it.
const (
	MoveExchange = "amq.settmq.move"
	MoveHeader   = "x-settmq-origin"

	OriginExchange     = "exchange"
	OriginRoutingKey   = "routing-key"
	OriginTTL          = "ttl"           // the milliseconds left, if that is known
	OriginDeadLettered = "dead-lettered" // x-death is the source's own, and not a publisher's
)

// checkMover refuses a user who may not move messages. Consumers trust a message's
// exchange, user_id and x-death, so only an administrator may state them.
func (in *Intake) checkMover(user *auth.User) error {
	if !user.HasTag(auth.Administrator) {
		return reply.AccessRefused.Errorf("only an administrator may publish to %s, and user '%s' is none", in.resource(MoveExchange), user.Name)
	}
	return user.Check(auth.Write, in.resource(""))
}

// acceptMoved is Accept for MoveExchange.
func (in *Intake) acceptMoved(user *auth.User, o *Offer) (m message.Message, body []byte, err error) {
	if err := in.checkMover(user); err != nil {
		return m, nil, err
	}

	p, _ := message.DecodeProperties(o.Properties) // scanned already
	header, _ := p.Headers.Value.Get(MoveHeader)
	origin, _ := header.AsTable()
	exchange, hasExchange := originName(origin, OriginExchange)
	key, hasKey := originName(origin, OriginRoutingKey)
	if !hasExchange || !hasKey || o.RoutingKey == "" {
		return m, nil, reply.PreconditionFailed.Errorf("a moved message needs a queue's name as its routing key, and the header %s with '%s' and '%s' of at most 255 bytes",
			MoveHeader, OriginExchange, OriginRoutingKey)
	}
	to := message.Envelope{Exchange: exchange, RoutingKey: key}
	deadLettered, _ := origin.Get(OriginDeadLettered)
	to.DeadLettered, _ = deadLettered.AsBool()
	// A dead letter is routed by these keys too.
	copies, _ := p.Headers.Value.Get("CC")
	keys, _ := copies.AsArray()
	for _, v := range keys {
		if key, _ := v.AsString(); v.Kind() == field.KindString {
			to.CC = append(to.CC, key)
		}
	}

	p.Headers.Value = p.Headers.Value.Without(MoveHeader)
	if len(p.Headers.Value) == 0 {
		p.Headers.Clear()
	}
	properties := p.Append(nil)
	summary, _ := message.Scan(properties) // the broker encoded them itself
	if v, given := origin.Get(OriginTTL); given {
		ms, ok := v.AsInt()
		if !ok || ms < 0 || ms > message.MaxTTL {
			return m, nil, reply.PreconditionFailed.Errorf("'%s' in the header %s must be from 0 to %d milliseconds", OriginTTL, MoveHeader, message.MaxTTL)
		}
		// The message expires by this, while its expiration property stays as it was.
		summary.Expiration = strconv.AppendInt(nil, ms, 10)
	}
	o.Destination = strings.Clone(o.RoutingKey) // the offer may point into a buffer
	m, body = message.Allocate(&to, properties, &summary, o.Room)
	return m, body, nil
}

func originName(origin field.Table, name string) (string, bool) {
	v, _ := origin.Get(name)
	text, ok := v.AsString()
	return text, ok && len(text) <= 255
}

// destination routes a moved message. The vhost is locked.
func (v *VHost) destination(name string) []*queue.Queue {
	if q := v.queues[name]; q != nil {
		return []*queue.Queue{q}
	}
	return nil
}
