package mqtt

import (
	"errors"
	"slices"
	"strings"

	"github.com/settmq/settmq/internal/mqtt/packet"
	"github.com/settmq/settmq/internal/packetid"
	"github.com/settmq/settmq/internal/session"
	"github.com/settmq/settmq/internal/topic"
)

// maxPropertyBytes bounds the properties of a message, which as headers have to fit a frame of AMQP.
const maxPropertyBytes = 96 << 10

// inbound is the client's messages on their way to the core.
type inbound struct {
	// These three are the run, side by side.
	run     []session.Publication
	extras  []session.MQTTExtra
	answers []packet.Ack // with no type for QoS 0

	exactlyOnce packetid.Set // in the run
	failure     error

	aliases []string
	held    int // bytes of aliases, and of a run that is blocked
	blocked int // the latter

	key, header []byte // scratch
}

func (in *inbound) tidy() {
	if len(in.run) == 0 {
		in.run, in.extras, in.answers = nil, nil, nil
	}
	in.key, in.header = nil, nil
}

func checkPublish(p *packet.Publish) error {
	if err := topic.CheckName(p.Topic); err != nil {
		return packet.BadTopic.Errorf("%v", err)
	}
	if len(p.Properties) > maxPropertyBytes {
		return packet.TooLarge.Errorf("the properties have %d bytes, and the limit is %d", len(p.Properties), maxPropertyBytes)
	}
	if response, ok := p.Properties.Get(packet.ResponseTopic); ok {
		if err := topic.CheckName(response.Value); err != nil {
			return packet.ProtocolError.Errorf("in the response topic, %v", err)
		}
	}
	return nil
}

// publish adds a message to the run.
func (c *client) publish(h packet.Header, whole []byte) error {
	in := &c.inbound
	var p packet.Publish
	if err := p.Parse(c.version, h.Flags, whole[h.Start:]); err != nil {
		return err
	}
	repeated := p.QoS == 2 && (in.exactlyOnce.Has(p.ID) || c.mqtt.Received(p.ID))
	alarmed := c.Broker.Alarm() != ""
	if repeated || alarmed {
		c.flushPublishes()
	}
	if alarmed || c.Session.Blocked() {
		c.Defer(whole)
		return nil
	}
	if err := in.resolveAlias(&p); err != nil {
		return err
	}
	if err := checkPublish(&p); err != nil {
		return err
	}
	if repeated && c.mqtt.Received(p.ID) {
		c.answer(c.mqtt.Stored(), packet.Ack{Type: packet.TypePubrec, ID: p.ID})
		return nil
	}
	if p.QoS == 2 && c.version == packet.V5 && c.mqtt.ReceivedCount()+in.exactlyOnce.Len() >= receiveMaximum {
		return packet.TooManyInFlight.Errorf("%d messages with QoS 2 are not released, which is the Receive Maximum", receiveMaximum)
	}
	m, err := c.pack(&p, 0)
	if err != nil {
		return err
	}

	extra, ack := session.MQTTExtra{Retain: p.Retain}, packet.Ack{ID: p.ID}
	switch p.QoS {
	case 1:
		ack.Type = packet.TypePuback
	case 2:
		ack.Type, extra.PacketID = packet.TypePubrec, p.ID
		in.exactlyOnce.Add(p.ID)
	}
	in.run, in.extras, in.answers = append(in.run, session.Publication{Message: m}), append(in.extras, extra), append(in.answers, ack)
	return nil
}

func (in *inbound) resolveAlias(p *packet.Publish) error {
	alias, ok := p.Properties.Get(packet.TopicAlias)
	if !ok {
		return nil
	}
	if alias.Number == 0 || alias.Number > maxAliases {
		return packet.BadAlias.Errorf("the topic alias %d is not between 1 and %d", alias.Number, maxAliases)
	}
	if in.aliases == nil {
		in.aliases = make([]string, maxAliases)
	}
	known := &in.aliases[alias.Number-1]
	switch {
	case p.Topic == "" && *known == "":
		return packet.ProtocolError.Errorf("the topic alias %d has not been given a topic", alias.Number)
	case p.Topic == "":
		p.Topic = *known
	case p.Topic != *known:
		in.held += len(p.Topic) - len(*known)
		*known = strings.Clone(p.Topic)
	}
	return nil
}

// flushPublishes gives the run to the core. What the disk has no room for stays in it, and
// blocks the connection.
func (c *client) flushPublishes() {
	in := &c.inbound
	for len(in.run) > 0 && in.failure == nil && !c.Session.Blocked() {
		n, stored, err := c.mqtt.PublishRun(in.run, in.extras)
		for i := range n {
			in.answers[i].Code = codeOf(&in.run[i])
		}
		switch {
		case err == nil:
		case errors.Is(err, session.ErrNoRoom):
			c.Block()
		case c.version == packet.V5 && in.answers[n].Type != 0:
			in.answers[n].Code = packet.QuotaExceeded
			n++
		default: // a close is the only way to tell this client
			in.failure = err
		}
		c.answer(stored, in.answers[:n]...)
		in.drop(n)
	}
}

func codeOf(p *session.Publication) packet.Code {
	switch {
	case p.Refused:
		return packet.Refused
	case p.Unroutable && !p.Duplicate:
		return packet.NoSubscribers
	}
	return packet.Success
}

// drop takes the first n messages out of the run.
func (in *inbound) drop(n int) {
	for _, x := range in.extras[:n] {
		if x.PacketID != 0 {
			in.exactlyOnce.Remove(x.PacketID)
		}
	}
	in.run, in.extras, in.answers = slices.Delete(in.run, 0, n), slices.Delete(in.extras, 0, n), slices.Delete(in.answers, 0, n)
	in.held -= in.blocked
	in.blocked = 0
	for i := range in.run {
		in.blocked += in.run[i].Message.Size()
	}
	in.held += in.blocked
}
