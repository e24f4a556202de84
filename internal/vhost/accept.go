package vhost

import (
	"github.com/settmq/settmq/exchange"
	"github.com/settmq/settmq/internal/auth"
	"github.com/settmq/settmq/internal/field"
	"github.com/settmq/settmq/internal/message"
	"github.com/settmq/settmq/internal/reply"
)

// Offer is a message whose body has yet to arrive. Accept keeps no part of it,
// so it may point into a read buffer.
type Offer struct {
	Exchange, RoutingKey string
	Properties           []byte
	BodySize             uint64
	// Native is kept beside the properties, which are its conversion.
	Native message.Native
	// Room is how much of the body to allocate now. See message.Message.Grow.
	Room int
	// ReplyAddress is the queue name of the channel's direct reply-to consumer.
	ReplyAddress string
	// Vouched says that the user_id need not be the publisher's, since the broker itself passes it on.
	Vouched bool
	// Destination is set by Accept, and belongs in the message's Publication.
	Destination string
}

// target remembers the last exchange that the user was found free to publish to.
type target struct {
	name    string
	user    *auth.User
	deletes uint64
	topics  *auth.TopicGuard
	holds   *exchange.Definition // of one that Holds
}

// Accept checks a message, and returns it with the room asked for. The
// caller fills that in before publishing.
func (a *Access) Accept(o *Offer) (m message.Message, body []byte, err error) {
	summary, err := message.Scan(o.Properties)
	if err != nil {
		return m, nil, reply.FrameError.Errorf("cannot decode the properties: %v", err)
	}
	if limit := a.registry.config.MaxMessageSize; o.BodySize > uint64(limit) {
		return m, nil, reply.PreconditionFailed.Errorf("message size %d is larger than configured max size %d", o.BodySize, limit)
	}
	if n := len(o.Native.Bytes); n > message.MaxNativeSize {
		return m, nil, reply.PreconditionFailed.Errorf("the message has %d bytes beside its body, and the limit is %d", n, message.MaxNativeSize)
	}
	if o.Exchange == MoveExchange {
		return a.acceptMoved(o)
	}
	user := a.User()
	if t := &a.target; t.user != user || t.name != o.Exchange || t.deletes != a.vhost.exchangeDeletes.Load() {
		if err := a.setTarget(user, o.Exchange); err != nil {
			return m, nil, err
		}
	}
	if err := a.target.topics.Check(o.RoutingKey); err != nil {
		return m, nil, err
	}
	if summary.UserID != nil && !o.Vouched && string(summary.UserID) != user.Name && !user.HasTag("impersonator") {
		return m, nil, reply.PreconditionFailed.Errorf("user_id property set to '%s' but authenticated user was '%s'", summary.UserID, user.Name)
	}
	if summary.Expiration != nil {
		if _, err := message.ParseExpiration(summary.Expiration); err != nil {
			return m, nil, reply.PreconditionFailed.Errorf("invalid expiration '%s': %v", summary.Expiration, err)
		}
	}
	if a.target.holds != nil {
		if err := a.checkHeld(summary.Headers, o.Properties); err != nil {
			return m, nil, err
		}
	}

	to, properties := message.Envelope{Exchange: o.Exchange, RoutingKey: o.RoutingKey}, o.Properties
	if summary.HasCC || summary.HasBCC || string(summary.ReplyTo) == ReplyTo {
		if to, properties, err = a.rewrite(o); err != nil {
			return m, nil, err
		}
		summary, _ = message.Scan(properties) // the broker encoded them itself
	}
	to.Native = o.Native
	m, body = message.Allocate(to, properties, &summary, o.Room)
	return m, body, nil
}

func (a *Access) setTarget(user *auth.User, name string) error {
	r := a.exchangeResource(name)
	if err := user.Check(auth.Write, r); err != nil {
		return err
	}
	v := a.vhost
	v.mu.RLock()
	x, err := v.exchange(name)
	deletes := v.exchangeDeletes.Load()
	v.mu.RUnlock()
	if err != nil {
		return err
	}
	if x.Internal {
		return reply.AccessRefused.Errorf("cannot publish to internal %s", r)
	}
	a.target = target{name: x.Name, user: user, deletes: deletes}
	if x.Holds() {
		a.target.holds = &x.Definition
	}
	if x.Matching() == "topic" {
		a.target.topics = user.ClientTopicGuard(auth.Write, reply.Exchange(v.Name, x.Name), a.clientID)
	}
	return nil
}

// rewrite takes the extra routing keys from the headers, hides BCC, and puts the
// real reply address in the place of the pseudo-queue.
func (a *Access) rewrite(o *Offer) (to message.Envelope, properties []byte, err error) {
	to = message.Envelope{Exchange: o.Exchange, RoutingKey: o.RoutingKey}
	p, _ := message.DecodeProperties(o.Properties) // scanned already
	if to.CC, err = a.extraKeys(o, p.Headers.Value, "CC"); err != nil {
		return to, nil, err
	}
	if to.BCC, err = a.extraKeys(o, p.Headers.Value, "BCC"); err != nil {
		return to, nil, err
	}
	p.Headers.Value = p.Headers.Value.Without("BCC")
	if p.ReplyTo.Value == ReplyTo {
		if o.ReplyAddress == "" {
			return to, nil, reply.PreconditionFailed.Errorf("fast reply consumer does not exist")
		}
		p.ReplyTo.Value = o.ReplyAddress
	}
	return to, p.Append(nil), nil
}

func (a *Access) extraKeys(o *Offer, headers field.Table, name string) (keys []string, err error) {
	header, ok := headers.Get(name)
	if !ok {
		return nil, nil
	}
	values, ok := header.AsArray()
	if !ok && o.Native.Protocol != 0 {
		return nil, nil // in other protocols the name is a user's property like any other
	}
	if !ok {
		return nil, reply.PreconditionFailed.Errorf(`invalid message: {unacceptable_type_in_header,"%s",%s}`, name, header.TypeName())
	}
	for _, v := range values {
		if key, _ := v.AsString(); v.Kind() == field.KindString {
			if err := a.target.topics.Check(key); err != nil {
				return nil, err
			}
			keys = append(keys, key)
		}
	}
	return keys, nil
}
