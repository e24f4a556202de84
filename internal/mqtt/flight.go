package mqtt

import (
	"github.com/settmq/settmq/internal/mqtt/packet"
	"github.com/settmq/settmq/internal/packetid"
	"github.com/settmq/settmq/internal/session"
	"github.com/settmq/settmq/internal/topic"
)

// A message from the session's own queue gets its packet identifier from its sequence number
// there, so it is sent again under the same one, after a crash too. Each QoS has a range of its
// own, since an acknowledgement of QoS 1 is not synced. The last range is for any other message.
const (
	atLeastOnceIDs = 1 << 15
	firstSpareID   = 1 + packetid.ExactlyOnceIDs + atLeastOnceIDs
	spareIDs       = 1<<16 - firstSpareID
)

func atLeastOnceID(seq uint64) uint16 {
	return uint16(1 + packetid.ExactlyOnceIDs + seq%atLeastOnceIDs)
}

// flight is a message that has been sent, and that the client has yet to be done with.
type flight struct {
	tag    uint64
	awaits packet.Type
}

// flights is the broker's messages in flight.
type flights struct {
	byID  map[uint16]flight
	spare uint16 // counts those that were given a spare identifier
	// reserved is the reservations of the messages with QoS 2 that have yet to be sent on this connection.
	reserved  map[uint16]reservation
	reserving bool // the reader has been asked for more
}

func (f *flights) add(id uint16, added flight) {
	if f.byID == nil {
		f.byID = map[uint16]flight{}
	}
	f.byID[id] = added
}

// resumeFlights takes up where the session's last connection has left off.
func (c *client) resumeFlights() {
	released, unreceived := c.mqtt.InFlight()
	c.Mu.Lock()
	defer c.Mu.Unlock()
	f := &c.outbound.flights
	for _, id := range released {
		f.add(id, flight{awaits: packet.TypePubcomp})
		c.answers = append(c.answers, answer{Ack: packet.Ack{Type: packet.TypePubrel, ID: id}})
	}
	for _, seq := range unreceived {
		f.reserve(reservation{seq: seq, inherited: true})
	}
}

// exactlyOnce returns the tags of the deliveries that a cluster's next leader must not make
// again. It needs the mutex.
func (c *client) exactlyOnce() (tags []uint64) {
	o := &c.outbound
	for _, sent := range o.byID {
		if sent.awaits == packet.TypePubrec {
			tags = append(tags, sent.tag)
		}
	}
	var h topic.Header
	for i := range o.held {
		if d := &o.held[i]; !d.Message.IsZero() && h.Read(d.Message) && h.QoS == 2 {
			tags = append(tags, d.Tag)
		}
	}
	return tags
}

// freeID returns the packet identifier for a delivery, or 0 if that has to wait. It needs the mutex.
func (c *client) freeID(d *session.Delivery, qos uint8, own bool) uint16 {
	f := &c.outbound.flights
	// A reservation is asked for first, so that its commit overlaps the wait for the window.
	if (qos == 2 && !c.isReserved(d)) || len(f.byID) >= c.window {
		return 0
	}
	if qos == 2 {
		id := packetid.ExactlyOnce(d.Seq())
		if _, taken := f.byID[id]; taken {
			return 0
		}
		return id
	}
	id := atLeastOnceID(d.Seq())
	for _, taken := f.byID[id]; taken || !own; _, taken = f.byID[id] {
		f.spare = (f.spare + 1) % spareIDs
		id, own = firstSpareID+f.spare, true
	}
	return id
}

// ackRun is the acknowledgements that have not gone to the core yet.
type ackRun struct {
	packets []packet.Ack
	// The rest is scratch.
	tags    []uint64
	steps   session.MQTTAcks
	answers []packet.Ack
}

// flushAcks acts on the run. PUBREL and PUBCOMP go out only once the step that they answer
// is on disk: the client forgets the identifier then, and may use it again.
func (c *client) flushAcks() {
	run := &c.acks
	if len(run.packets) == 0 {
		return
	}
	c.Mu.Lock()
	for _, a := range run.packets {
		c.sortAck(a)
	}
	c.Mu.Unlock()
	c.mqtt.Acknowledge(run.tags, &run.steps)
	c.complete(run.steps.Pubcomp)
	c.answer(c.mqtt.Stored(), run.answers...)

	steps := &run.steps
	steps.Pubrec, steps.Pubrel, steps.Pubcomp = steps.Pubrec[:0], steps.Pubrel[:0], steps.Pubcomp[:0]
	run.packets, run.tags, run.answers = run.packets[:0], run.tags[:0], run.answers[:0]
}

// sortAck needs the mutex. It ignores an acknowledgement of nothing in flight, which is from
// an earlier connection: the message is about to be sent again.
func (c *client) sortAck(a packet.Ack) {
	run, f := &c.acks, &c.outbound.flights
	if a.Type == packet.TypePubrel {
		answer := packet.Ack{Type: packet.TypePubcomp, ID: a.ID}
		if !c.mqtt.Received(a.ID) {
			answer.Code = packet.UnknownPacketID
		}
		run.steps.Pubrel, run.answers = append(run.steps.Pubrel, a.ID), append(run.answers, answer)
		return
	}
	switch sent := f.byID[a.ID]; {
	case a.Type == packet.TypePubrec && sent.awaits == packet.TypePubcomp:
		run.answers = append(run.answers, packet.Ack{Type: packet.TypePubrel, ID: a.ID})
	case a.Type != sent.awaits:
	case a.Type == packet.TypePubcomp:
		run.steps.Pubcomp = append(run.steps.Pubcomp, a.ID)
	case a.Type == packet.TypePuback:
		delete(f.byID, a.ID)
		run.tags = append(run.tags, sent.tag)
	case a.Code.Failed(): // the client has refused the message, and keeps no identifier
		f.byID[a.ID] = flight{}
		run.tags = append(run.tags, sent.tag)
		run.steps.Pubrec, run.steps.Pubcomp = append(run.steps.Pubrec, a.ID), append(run.steps.Pubcomp, a.ID)
	default:
		f.byID[a.ID] = flight{awaits: packet.TypePubcomp}
		run.tags, run.steps.Pubrec = append(run.tags, sent.tag), append(run.steps.Pubrec, a.ID)
		run.answers = append(run.answers, packet.Ack{Type: packet.TypePubrel, ID: a.ID})
	}
}

// complete frees identifiers that the session has just forgotten, and lets deliveries go
// that have waited for room.
func (c *client) complete(ids []uint16) {
	c.Mu.Lock()
	defer c.Mu.Unlock()
	for _, id := range ids {
		delete(c.outbound.byID, id)
	}
	if len(c.outbound.held) > 0 {
		c.WakeWriter()
	}
}
