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

// Intake accepts a session's messages on the node that has its client.
type Intake struct {
	publisher Publisher
	vhost     string
	maxSize   int64
	clientID  string // of an MQTT client
	target    target
}

// Publisher is a session as its Intake sees it.
type Publisher interface {
	// Standing returns the user as it is now, and a count that changes when an exchange is deleted.
	Standing() (user *auth.User, deletes uint64)
	// Target refuses an exchange that nobody can publish to.
	Target(exchange string) (Target, error)
}

// Target is what accepting a message needs to know of its exchange.
type Target struct {
	Name  string
	Topic bool
	Holds *exchange.Definition // of one that does
}

// NewIntake returns the intake of a session whose vhost may be on another node.
func NewIntake(p Publisher, vhost string, maxMessageSize int64) *Intake {
	return &Intake{publisher: p, vhost: vhost, maxSize: maxMessageSize}
}

// VHost returns the name of the session's vhost.
func (in *Intake) VHost() string { return in.vhost }

// SetClientID gives topic permissions the identifier of an MQTT client.
func (in *Intake) SetClientID(id string) { in.clientID, in.target = id, target{} }

func (in *Intake) resource(exchange string) reply.Resource { return reply.Exchange(in.vhost, exchange) }

// Intake returns that of a session whose client is on this node.
func (a *Access) Intake() *Intake { return &a.intake }

// Accept is that of the session's Intake.
func (a *Access) Accept(o *Offer) (message.Message, []byte, error) { return a.intake.Accept(o) }

// Standing implements Publisher.
func (a *Access) Standing() (*auth.User, uint64) { return a.User(), a.vhost.exchangeDeletes.Load() }

// Target implements Publisher.
func (a *Access) Target(name string) (t Target, err error) {
	a.vhost.mu.RLock()
	x, err := a.vhost.exchange(name)
	a.vhost.mu.RUnlock()
	if err != nil {
		return t, err
	}
	if x.Internal {
		return t, reply.AccessRefused.Errorf("cannot publish to internal %s", a.exchangeResource(name))
	}
	t = Target{Name: x.Name, Topic: x.Matching() == "topic"}
	if x.Holds() {
		t.Holds = &x.Definition
	}
	return t, nil
}

// target remembers the last exchange that the user was found free to publish to.
type target struct {
	name    string
	user    *auth.User
	deletes uint64
	topics  *auth.TopicGuard
	holds   *exchange.Definition // of one that Holds
}

func (t *target) is(name string, user *auth.User, deletes uint64) bool {
	return t.user == user && t.name == name && t.deletes == deletes
}

// Accept checks a message, and returns it with the room asked for. The
// caller fills that in before publishing.
func (in *Intake) Accept(o *Offer) (m message.Message, body []byte, err error) {
	var summary message.Summary
	if err := summary.Scan(o.Properties); err != nil {
		return m, nil, reply.FrameError.Errorf("cannot decode the properties: %v", err)
	}
	if limit := in.maxSize; o.BodySize > uint64(limit) {
		return m, nil, reply.PreconditionFailed.Errorf("message size %d is larger than configured max size %d", o.BodySize, limit)
	}
	if n := len(o.Native.Bytes); n > message.MaxNativeSize {
		return m, nil, reply.PreconditionFailed.Errorf("the message has %d bytes beside its body, and the limit is %d", n, message.MaxNativeSize)
	}
	user, deletes := in.publisher.Standing()
	if o.Exchange == MoveExchange {
		return in.acceptMoved(user, o)
	}
	if !in.target.is(o.Exchange, user, deletes) {
		if err := in.setTarget(o.Exchange, user, deletes); err != nil {
			return m, nil, err
		}
	}
	if err := in.target.topics.Check(o.RoutingKey); err != nil {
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
	if in.target.holds != nil {
		if err := in.checkHeld(summary.Headers, o.Properties); err != nil {
			return m, nil, err
		}
	}

	var to message.Envelope // a literal would be built aside and then copied
	to.Exchange, to.RoutingKey = o.Exchange, o.RoutingKey
	properties := o.Properties
	if summary.HasCC || summary.HasBCC || string(summary.ReplyTo) == ReplyTo {
		if to, properties, err = in.rewrite(o); err != nil {
			return m, nil, err
		}
		summary, _ = message.Scan(properties) // the broker encoded them itself
	}
	to.Native = o.Native
	m, body = message.Allocate(&to, properties, &summary, o.Room)
	return m, body, nil
}

func (in *Intake) setTarget(name string, user *auth.User, deletes uint64) error {
	if err := user.Check(auth.Write, in.resource(name)); err != nil {
		return err
	}
	t, err := in.publisher.Target(name)
	if err != nil {
		return err
	}
	in.target = target{name: t.Name, user: user, deletes: deletes, holds: t.Holds}
	if t.Topic {
		in.target.topics = user.ClientTopicGuard(auth.Write, in.resource(t.Name), in.clientID)
	}
	return nil
}

// Readmit refuses a message that another node has accepted, if its exchange has gone since, or
// the user's right to it.
func (in *Intake) Readmit(p *Publication) error {
	user, deletes := in.publisher.Standing()
	if p.Destination != "" {
		return in.checkMover(user)
	}
	if name := p.Message.Exchange(); !in.target.is(name, user, deletes) {
		if err := in.setTarget(name, user, deletes); err != nil {
			return err
		}
	}
	return in.target.topics.Check(p.Message.RoutingKey())
}

// CheckPublish refuses an exchange that the user cannot publish to, as Accept would, and
// otherwise reports whether it delays messages.
func (in *Intake) CheckPublish(exchange string) (delays bool, err error) {
	user, deletes := in.publisher.Standing()
	err = in.setTarget(exchange, user, deletes)
	return err == nil && in.target.holds != nil && in.target.holds.Delayed(), err
}

// CheckTopic refuses a key that the user may not publish or bind with. Unlike a message's or
// a binding's own, it may be of any length.
func (in *Intake) CheckTopic(right auth.Right, exchange, key string) error {
	user, _ := in.publisher.Standing()
	if err := user.Check(right, in.resource(exchange)); err != nil {
		return err
	}
	return user.ClientTopicGuard(right, in.resource(exchange), in.clientID).Check(key)
}

// rewrite takes the extra routing keys from the headers, hides BCC, and puts the
// real reply address in the place of the pseudo-queue.
func (in *Intake) rewrite(o *Offer) (to message.Envelope, properties []byte, err error) {
	to = message.Envelope{Exchange: o.Exchange, RoutingKey: o.RoutingKey}
	p, _ := message.DecodeProperties(o.Properties) // scanned already
	if to.CC, err = in.extraKeys(o, p.Headers.Value, "CC"); err != nil {
		return to, nil, err
	}
	if to.BCC, err = in.extraKeys(o, p.Headers.Value, "BCC"); err != nil {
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

func (in *Intake) extraKeys(o *Offer, headers field.Table, name string) (keys []string, err error) {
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
			if err := in.target.topics.Check(key); err != nil {
				return nil, err
			}
			keys = append(keys, key)
		}
	}
	return keys, nil
}
