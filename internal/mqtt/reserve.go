package mqtt

import (
	"github.com/settmq/settmq/internal/mqtt/packet"
	"github.com/settmq/settmq/internal/packetid"
	"github.com/settmq/settmq/internal/session"
	"github.com/settmq/settmq/internal/topic"
)

// A client keeps the identifier of a message with QoS 2 until its PUBREL, and meanwhile takes any
// other under that identifier for a repeat. The message may expire or be purged after a crash, so the
// queue cannot tell what the client has. Instead a kept session stores which message an identifier
// is reserved for, before that is sent and until its PUBREC. One that is still reserved when
// another message needs it is released first.
//
// The commit of a reservation also follows that of the identifier's last PUBCOMP. Otherwise a crash
// would have it released again, and the new message with it.

// reservation ties a packet identifier to a message.
type reservation struct {
	seq   uint64
	epoch session.Epoch // the commit that stores it
	// inherited is set if an earlier connection has made it, and so may have sent the message.
	inherited bool
}

func (f *flights) reserve(r reservation) {
	if f.reserved == nil {
		f.reserved = map[uint16]reservation{}
	}
	f.reserved[packetid.ExactlyOnce(r.seq)] = r
}

// reservationOf finds that of a delivery from the session's queue. A queue that has been
// declared anew numbers from the start, so the number alone does not prove an inherited one.
func (f *flights) reservationOf(d *session.Delivery) (r reservation, found bool) {
	r, found = f.reserved[packetid.ExactlyOnce(d.Seq())]
	return r, found && r.seq == d.Seq() && (d.Redelivered || !r.inherited)
}

// mayHaveSent reports whether an earlier connection may have sent the message with QoS 2.
func (f *flights) mayHaveSent(d *session.Delivery) bool {
	if len(f.reserved) == 0 {
		return false
	}
	r, found := f.reservationOf(d)
	return found && r.inherited
}

// isReserved reports whether a delivery with QoS 2 may be sent as far as the store goes. If not,
// the writer is woken when that may have changed. It needs the mutex.
func (c *client) isReserved(d *session.Delivery) bool {
	f := &c.outbound.flights
	if !c.mqtt.Stored() {
		return true
	}
	if r, found := f.reservationOf(d); found {
		return c.Session.Committed(r.epoch)
	}
	if _, taken := f.byID[packetid.ExactlyOnce(d.Seq())]; !taken && !f.reserving {
		f.reserving = true
		c.Post(eventReserve)
	}
	return false
}

// reserveHeld makes the reservations for all the deliveries that wait, in one commit.
func (c *client) reserveHeld() {
	c.Mu.Lock()
	steps := c.planReservations()
	c.Mu.Unlock()
	c.mqtt.Acknowledge(nil, &steps)
	epoch := c.Session.AskForCommit()

	c.Mu.Lock()
	for _, seq := range steps.Reserve {
		c.outbound.reserve(reservation{seq: seq, epoch: epoch})
	}
	for _, id := range steps.Pubrec {
		c.answers = append(c.answers, answer{packet.Ack{Type: packet.TypePubrel, ID: id}, epoch})
	}
	c.outbound.reserving = false
	c.Mu.Unlock()
	c.WakeWriter()
}

// planReservations needs the mutex. An identifier whose message has gone is moved on as if its PUBREC had come.
func (c *client) planReservations() (steps session.MQTTAcks) {
	o := &c.outbound
	var seen packetid.Set
	for i := range o.held {
		d := &o.held[i]
		if !c.goesExactlyOnce(d) {
			continue
		}
		id := packetid.ExactlyOnce(d.Seq())
		_, taken := o.byID[id]
		_, found := o.reservationOf(d)
		switch {
		case taken || found || seen.Has(id):
		case o.reserved[id].inherited:
			delete(o.reserved, id)
			o.add(id, flight{awaits: packet.TypePubcomp})
			steps.Pubrec = append(steps.Pubrec, id)
		default:
			steps.Reserve = append(steps.Reserve, d.Seq())
		}
		seen.Add(id)
	}
	return steps
}

// goesExactlyOnce reports whether a delivery is to be sent with QoS 2. It needs the mutex.
func (c *client) goesExactlyOnce(d *session.Delivery) bool {
	var h topic.Header
	if d.Message.IsZero() || d.Consumer.Tag != c.queues[1] || !h.Read(d.Message) {
		return false
	}
	var p packet.Publish
	return c.applySubscriptions(&p, d, &h, true) && (p.QoS == 2 || c.outbound.mayHaveSent(d))
}
