package amqp10

import (
	"strings"
	"unsafe"

	"github.com/settmq/settmq/internal/field"
	"github.com/settmq/settmq/internal/session"
	"github.com/settmq/settmq/internal/wire10"
)

// publish adds a message to the run or to its transaction, or refuses it.
func (l *link) publish(a *arrival) {
	ch, in := l.channel, l.in
	c := ch.conn
	// One look serves a run. What is on its way as the queue goes is released.
	if name, isQueue := in.to.queue(); isQueue && !in.relays && !in.publishing && a.transaction == nil && !c.Session.Nodes().HasQueue(name) {
		l.fail(c.errDeleted(name))
		return
	}
	p, fault := l.accept(a)
	if a.transaction != nil {
		l.publishInTransaction(a, p, fault)
		return
	}
	if fault != nil {
		l.refuseMessage(a, fault)
		return
	}
	if !a.settled {
		ch.published = append(ch.published, awaited{id: a.id, settleSecond: in.settleSecond})
	}
	if !in.publishing {
		in.publishing, c.publishing = true, append(c.publishing, l)
	}
	if c.Session.Blocked() {
		c.block(ch.number)
	}
	_ = ch.Publish(&p) // it fails only on a channel that is itself a transaction
}

// refuseMessage also ends a link that no later message would do better on.
func (l *link) refuseMessage(a *arrival, fault *wire10.Error) {
	if fault.Condition == wire10.NotFound && !l.in.relays {
		l.answer(a, wire10.Released)
		l.fail(fault)
		return
	}
	l.refuse(a, fault)
}

// accept converts a message, and has it checked and packed.
func (l *link) accept(a *arrival) (p session.Publication, fault *wire10.Error) {
	ch := l.channel
	c := ch.conn
	in := &c.inbound
	if fault := in.Convert(a.payload, c.now); fault != nil {
		return p, fault
	}
	if len(in.Properties)+len(in.Native.Bytes) > pieceBytes {
		c.Session.TidySoon()
	}
	size := in.BodySize()
	if limit := c.Broker.MaxMessageSize(); int64(size) > limit {
		return p, errTooLarge(int64(size), limit)
	}
	to, fault := l.in.addressOf(&in.Sections)
	if fault != nil {
		return p, fault
	}
	offer := session.Offer{
		Exchange: to.exchange, RoutingKey: to.key, Properties: in.Properties, Native: in.Native, BodySize: uint64(size), Room: size,
	}
	m, body, err := ch.Accept(&offer)
	if err != nil {
		fault = errorOf(err)
		if strings.HasPrefix(fault.Description, "user_id ") {
			fault.Condition = wire10.UnauthorizedAccess // as in RabbitMQ, whose 0-9-1 calls it a failed precondition
		}
		return p, fault
	}
	in.CopyBody(body)
	ch.EndBody()
	// A relay has no attach at which to declare a queue, and a commit cannot say "released".
	if name, isQueue := to.queue(); isQueue && (a.transaction != nil || (l.in.relays && to.declares)) {
		if err := c.ensureQueue(address{key: strings.Clone(name), declares: l.in.relays && to.declares}); err != nil {
			return p, errorOf(err)
		}
	}
	p = session.Publication{Message: m, Destination: offer.Destination}
	if a.transaction == nil {
		// An unsettled message that reaches no queue comes back, to be answered as released.
		p.Mandatory, p.Unconfirmed = !a.settled && !to.topic, a.settled
	}
	return p, nil
}

// addressOf returns where a message goes. The result may alias the message.
func (in *intake) addressOf(m *wire10.Message) (address, *wire10.Error) {
	text := func(p wire10.Property) (string, bool) {
		v := m.Property(p)
		if v.Type() != wire10.String {
			return "", false
		}
		return unsafe.String(unsafe.SliceData(v.Bytes()), len(v.Bytes())), true
	}
	to := in.to
	if in.relays {
		own, ok := text(wire10.To)
		if !ok {
			return to, wire10.PreconditionFailed.Errorf("anonymous terminus requires 'to' address to be set")
		}
		var fault *wire10.Error
		if to, fault = parseAddress(own, isForTopic(m)); fault != nil {
			return to, wire10.PreconditionFailed.Errorf("bad 'to' address string: %s", own)
		}
	}
	if to.bySubject {
		to.key, _ = text(wire10.Subject)
		if len(to.key) > field.MaxName {
			return to, wire10.InvalidField.Errorf("the subject is the routing key, which has at most %d bytes", field.MaxName)
		}
	}
	return to, nil
}

// isForTopic reports whether a JMS client has marked the message's address as a topic's.
func isForTopic(m *wire10.Message) bool {
	const topic = 1
	v, _ := m.Annotations.Lookup("x-opt-jms-dest")
	n, _ := v.Integer()
	return n == topic
}

// flushPublishes gives the run to the core. What the disk has no room for blocks the
// connection.
func (c *conn) flushPublishes() {
	links := c.publishing
	if len(links) > 0 {
		c.Mu.Lock()
		for _, l := range links {
			ch := l.channel
			ch.outcomes.add(ch.published)
			ch.published, l.in.publishing = ch.published[:0], false
		}
		c.Mu.Unlock()
	}
	clear(links)
	c.publishing = links[:0]

	answered, waiting := c.Session.Flush()
	if answered {
		c.Mu.Lock()
		c.encodeOutcomes()
		c.Mu.Unlock()
		c.WakeWriter()
	}
	for _, ch := range waiting {
		c.block(ch.Number() - 1)
	}
}
