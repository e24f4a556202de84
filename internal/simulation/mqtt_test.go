package simulation

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/settmq/settmq/internal/clock"
	"github.com/settmq/settmq/internal/message"
	"github.com/settmq/settmq/internal/queue"
	"github.com/settmq/settmq/internal/topic"
	"github.com/settmq/settmq/internal/vhost"
)

const (
	deviceID  = "device"
	willDelay = 2 * time.Second
)

// device is the scenario of an MQTT client with a kept session, which publishes with QoS 2 to
// a queue that it also takes from. A message has to be stored together with its packet identifier
// and its retained copy, an acknowledgement with its identifier, and a will in one place only.
type device struct {
	ready    []parcel
	received map[uint16]bool
	released map[uint16]bool
	retained map[string]parcel
	will     *parcel
	willDue  clock.Time
	serial   int
	declared bool

	access  *vhost.Access // nil while it is not connected
	session *vhost.MQTTSession
}

func newDevice() scenario {
	return &device{received: map[uint16]bool{}, released: map[uint16]bool{}, retained: map[string]parcel{}}
}

func attachDevice(s *vhost.Access) *vhost.MQTTSession {
	session, _, err := s.AttachMQTT(vhost.MQTTClient{ID: deviceID, Expiry: year})
	check(err)
	return session
}

func (p parcel) fromDevice(name string, retain bool) vhost.Publication {
	header := topic.Header{Topic: name, QoS: 2, Retain: retain}
	to := message.Envelope{Exchange: "amq.topic", RoutingKey: topic.Key(name), Native: message.Native{Protocol: message.MQTT, Bytes: header.Append(nil)}}
	var payload []byte
	if p.size > 0 {
		payload = body(p.id, p.size)
	}
	return vhost.Publication{Message: must(message.New(to, message.Properties{DeliveryMode: message.Some(message.Persistent)}.Append(nil), payload))}
}

func (m *device) next(w *world) parcel {
	m.serial++
	p := w.parcel(m.serial)
	p.persistent = true
	if w.oneIn(60) {
		p.size = 600_000 // retained in several records
	}
	return p
}

func (m *device) act(w *world) {
	id := uint16(1 + w.IntN(6)*40)
	switch n := w.IntN(100); {
	case !m.declared:
		w.note("declare")
		s := w.session()
		declare(s, "inbox")
		check(s.Bind(vhost.BindingDefinition{Source: "amq.topic", Destination: "inbox", Key: "t.*"}))
		m.declared = true
		w.answer(s)
	case m.access == nil && n < 60:
		w.jumpTo(m.willDue)
	case m.access == nil:
		w.note("connect")
		m.access = w.session()
		m.session, m.will = attachDevice(m.access), nil
		w.confirm(true)
	case n < 45 && !m.received[id]:
		m.publish(w, id)
	case n < 60:
		w.note("PUBREL %d", id)
		m.session.Acknowledge(m.access, nil, &vhost.MQTTAcks{Pubrel: []uint16{id}})
		delete(m.received, id)
		w.confirm(true)
	case n < 82 && len(m.ready) > 0:
		w.note("PUBREC %d", id)
		d, _, err := m.access.Get("inbox", false)
		check(err)
		m.session.Acknowledge(m.access, []queue.Receipt{d.Receipt}, &vhost.MQTTAcks{Pubrec: []uint16{id}})
		m.ready, m.released[id] = m.ready[1:], true
		w.confirm(true)
	case n < 92:
		w.note("PUBCOMP %d", id)
		m.session.Acknowledge(m.access, nil, &vhost.MQTTAcks{Pubcomp: []uint16{id}})
		delete(m.released, id)
	default:
		w.note("leave a will")
		will := m.next(w)
		will.size = min(will.size, 3000)
		m.will, m.willDue = &will, w.clock.Now().Add(willDelay)
		m.session.Detach(m.access, vhost.MQTTLeave{Expiry: year, Will: will.fromDevice("t/will", true).Message, WillDelay: willDelay})
		m.access = nil
	}
}

func (m *device) publish(w *world, id uint16) {
	p, name, retain := m.next(w), pick(w, "t/a", "t/b", "t/c"), w.oneIn(2)
	w.note("publish %v to %s as %d, retain %v", p, name, id, retain)
	stored, _, err := m.session.Publish(m.access, []vhost.Publication{p.fromDevice(name, retain)}, []vhost.MQTTExtra{{PacketID: id, Retain: retain}})
	check(err)
	m.ready, m.received[id] = append(m.ready, p), true
	if retain {
		m.retained[name] = p
	}
	w.confirm(stored)
}

func (m *device) elapse(now clock.Time) {
	if m.will != nil && m.willDue <= now {
		m.ready, m.retained["t/will"], m.will = append(m.ready, *m.will), *m.will, nil
	}
}

func (m *device) survivor() scenario {
	kept := *m
	kept.ready, kept.received, kept.released, kept.retained = slices.Clone(m.ready), maps.Clone(m.received), maps.Clone(m.released), maps.Clone(m.retained)
	kept.access, kept.session = nil, nil
	return &kept
}

func (m *device) restarted(bool) {}

func (m *device) expected() string {
	var will []parcel
	retained := maps.Clone(m.retained)
	if m.will != nil {
		will, retained["t/will"] = append(will, *m.will), *m.will
	}
	return fmt.Sprintln(m.declared, m.ready, will, slices.Sorted(maps.Keys(m.received)), slices.Sorted(maps.Keys(m.released)), retained)
}

// observe lets a will fall due, to see whether there is one. Then it ends the session and
// removes the retained messages, so that whatever stays counts as leaked.
func (m *device) observe(b *broker) string {
	s := b.session()
	if s.VHost().Queue("inbox") == nil {
		return newDevice().expected()
	}
	ready := drain(s, "inbox")
	b.clock.Advance(year / 2)
	will := drain(s, "inbox")

	session := attachDevice(s)
	var received []uint16
	for id := range uint16(256) {
		if session.Received(id) {
			received = append(received, id)
		}
	}
	released, retained := slices.Collect(session.Released()), map[string]parcel{}
	for _, name := range []string{"t/a", "t/b", "t/c", "t/will"} {
		must(session.Replay(s, "inbox", name, ""))
		for _, p := range drain(s, "inbox") {
			retained[name] = p
		}
		_, _, err := session.Publish(s, []vhost.Publication{parcel{}.fromDevice(name, true)}, []vhost.MQTTExtra{{Retain: true}})
		check(err)
		must(s.Purge("inbox"))
	}
	session.Detach(s, vhost.MQTTLeave{})
	return fmt.Sprintln(true, ready, will, received, released, retained)
}
