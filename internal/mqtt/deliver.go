package mqtt

import (
	"slices"
	"strings"
	"unsafe"

	"github.com/settmq/settmq/binding"
	"github.com/settmq/settmq/internal/mqtt/packet"
	"github.com/settmq/settmq/internal/session"
	"github.com/settmq/settmq/internal/topic"
)

// longestAliased is the length of the longest topic that the broker gives an alias.
const longestAliased = 255

// outbound is the broker's messages on their way to the client.
type outbound struct {
	flights
	// held is what is left of the last deliveries, from the first that had no identifier or
	// no room in the client's window. No more are taken meanwhile.
	held  []session.Delivery
	ended bool

	filters binding.Filters[*subscription] // those that are not shared
	shares  map[string]*subscription       // by queue
	// particular says that a subscription has had QoS 2 or an option, so that it matters which
	// ones a message matches.
	particular bool
	aliases    []string

	matches    []*subscription // scratch
	name       []byte          // scratch
	properties packet.Properties
}

func (o *outbound) tidy() {
	if len(o.byID) == 0 {
		o.byID = nil
	}
	if len(o.reserved) == 0 {
		o.reserved = nil
	}
	if len(o.held) == 0 {
		o.held = nil
	}
	o.matches, o.name, o.properties = nil, nil, nil
}

// end stops deliveries.
func (o *outbound) end(s *session.Session) {
	s.Hold(-sizeOf(o.held))
	o.held, o.ended = nil, true
}

func sizeOf(deliveries []session.Delivery) (bytes int) {
	for i := range deliveries {
		bytes += deliveries[i].Message.Size()
	}
	return bytes
}

func (c *client) EncodeDue() {
	o := &c.outbound
	c.encodeAnswers()
	if !c.accepted || o.ended {
		return
	}
	if len(o.held) > 0 {
		n := c.encodeDeliveries(o.held)
		c.Session.Hold(-sizeOf(o.held[:n]))
		o.held = slices.Delete(o.held, 0, n)
	}
	if len(o.held) > 0 {
		return
	}
	due := c.Session.Deliveries()
	if n := c.encodeDeliveries(due); n < len(due) {
		o.held = append(o.held, due[n:]...)
		c.Session.Hold(sizeOf(o.held))
	}
	clear(due)
}

// encodeDeliveries returns how many it is done with.
func (c *client) encodeDeliveries(due []session.Delivery) int {
	for i := range due {
		d := &due[i]
		if d.Message.IsZero() {
			c.Close(packet.Administrative.Errorf("the queue %q is deleted", d.Consumer.Tag))
		} else if !c.encodeDelivery(d) {
			return i
		}
	}
	return len(due)
}

// encodeDelivery reports whether it has sent the message, or dropped it as the client has asked.
func (c *client) encodeDelivery(d *session.Delivery) bool {
	o, m := &c.outbound, d.Message
	var h topic.Header
	native := h.Read(m)
	if !native && m.Persistent() {
		h.QoS = 1
	}
	if h.Topic == "" {
		o.name = topic.AppendName(o.name[:0], m.RoutingKey())
		h.Topic = unsafe.String(unsafe.SliceData(o.name), len(o.name))
	}
	p := packet.Publish{Topic: h.Topic, Payload: m.Body()}
	if c.version == packet.V5 {
		p.Properties = c.appendProperties(o.properties[:0], d, &h, native)
	}
	own := d.Consumer.Tag == c.queues[1] || d.Consumer.Tag == c.queues[0]
	wanted := c.applySubscriptions(&p, d, &h, own)
	if own && !d.Consumer.NoAck && o.mayHaveSent(d) {
		p.QoS = 2
	}
	newAlias := c.alias(&p)
	o.properties = p.Properties
	// A retained copy has entered its queue late, so that cannot tell when its time is up.
	expired := h.Replayed && h.Expires != 0 && !d.Redelivered && h.Expires <= c.Session.Now().UnixMicro()
	if !wanted || expired || p.Size(c.version) > c.maxOut {
		c.mqtt.AckOnceWritten(d)
		return true
	}

	if p.QoS == 0 {
		c.mqtt.AckOnceWritten(d)
	} else if !c.launch(&p, d, own) {
		return false
	}
	if newAlias {
		o.aliases = append(o.aliases, strings.Clone(p.Topic))
	}
	c.Out.Frames = p.AppendHead(c.Out.Ready(), c.version)
	c.Out.AppendBody(p.Payload)
	return true
}

// launch puts a message in flight, unless it has to wait.
func (c *client) launch(p *packet.Publish, d *session.Delivery, own bool) bool {
	p.ID, p.Dup = c.freeID(d, p.QoS, own), d.Redelivered
	if p.ID == 0 {
		return false
	}
	sent := flight{tag: d.Tag, awaits: packet.TypePuback}
	if p.QoS == 2 {
		sent.awaits = packet.TypePubrec
		delete(c.outbound.reserved, p.ID)
	}
	c.outbound.add(p.ID, sent)
	return true
}

// applySubscriptions gives p the QoS, the retain flag and the identifiers of the subscriptions
// that it matches, and reports whether any wants it. A message that matches none was queued for
// one that has ended since, or has come by an operator's binding, and is sent all the same.
func (c *client) applySubscriptions(p *packet.Publish, d *session.Delivery, h *topic.Header, own bool) (wanted bool) {
	o := &c.outbound
	p.QoS, p.Retain = min(h.QoS, 1), h.Replayed
	if d.Consumer.NoAck {
		p.QoS = 0
	}
	if !o.particular {
		return true
	}
	o.matches = o.matches[:0]
	if own {
		o.matches = o.filters.Match([]string{d.Message.RoutingKey()}, d.Message, o.matches)
	} else if s := o.shares[d.Consumer.Tag]; s != nil {
		o.matches = append(o.matches, s)
	}
	local := h.Publisher != 0 && h.Publisher == c.publisher && !h.Replayed
	matched := false
	for _, s := range o.matches {
		if s.queue != d.Consumer.Tag {
			continue
		}
		matched = true
		if s.NoLocal && local {
			continue
		}
		wanted = true
		p.QoS, p.Retain = max(p.QoS, min(h.QoS, s.QoS)), p.Retain || (h.Retain && s.RetainAsPublished)
		if s.id != 0 && c.version == packet.V5 {
			p.Properties = p.Properties.WithNumber(packet.SubscriptionID, s.id)
		}
	}
	return wanted || !matched
}

// alias puts an alias in the place of a topic that has one, and reports whether it has added
// one for the first time. As in RabbitMQ, the first topics keep theirs.
func (c *client) alias(p *packet.Publish) (added bool) {
	if c.aliasesOut == 0 || len(p.Topic) > longestAliased {
		return false
	}
	known := c.outbound.aliases
	i := slices.Index(known, p.Topic)
	switch {
	case i >= 0:
		p.Topic = ""
	case len(known) < c.aliasesOut:
		i, added = len(known), true
	default:
		return false
	}
	p.Properties = p.Properties.WithNumber(packet.TopicAlias, uint32(i+1))
	return added
}
