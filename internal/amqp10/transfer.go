package amqp10

import (
	"bytes"

	"github.com/settmq/settmq/internal/message"
	"github.com/settmq/settmq/internal/wire10"
)

// unfinishedBytes bounds the messages that one connection has begun and not finished,
// beyond one of the largest size.
const unfinishedBytes = 64 << 20

// arrival is a whole message that the client has sent.
type arrival struct {
	id      uint32
	settled bool
	// transaction is nil unless the message is a part of one.
	transaction []byte
	payload     []byte
}

// partial is a message whose last transfer has yet to come. Its memory follows the bytes
// that have arrived.
type partial struct {
	arrival
	pieces [][]byte
	size   int
	cost   int
}

// pieceBytes is the least that is allocated for a partial message at once.
const pieceBytes = 4 << 10

func (p *partial) add(b []byte) {
	p.size += len(b)
	if n := len(p.pieces); n > 0 && len(b) <= cap(p.pieces[n-1])-len(p.pieces[n-1]) {
		p.pieces[n-1] = append(p.pieces[n-1], b...)
		return
	}
	piece := append(make([]byte, 0, max(len(b), pieceBytes)), b...)
	p.pieces, p.cost = append(p.pieces, piece), p.cost+cap(piece)
}

func (c *conn) dropPartial(in *intake) {
	if in.partial != nil {
		c.unfinished -= in.partial.cost
		in.partial = nil
	}
}

// transfer changes nothing if the frame has to be deferred.
func (ch *channel) transfer(v wire10.Value, payload []byte) error {
	var t wire10.Transfer
	if err := t.Decode(v); err != nil {
		return malformed(err)
	}
	l, err := ch.link(t.Handle)
	switch {
	case err != nil:
		return err
	case l.detached: // it was on its way when the broker detached the link
	case l.in == nil:
		return channelError{wire10.IllegalState.Errorf("transfer on link %d, whose receiver is the client", t.Handle)}
	default:
		if err := l.receive(&t, payload); err != nil {
			return err
		}
	}
	ch.nextIncomingID.Add(1)
	ch.unannounced++
	switch in := l.in; {
	case !l.detached && in.partial == nil && in.credit <= linkCredit/2 && (l.kind != toNode || !ch.conn.alarmed):
		l.giveCredit()
	case ch.unannounced > incomingWindow/2:
		ch.sendFlow(wire10.Flow{})
	}
	return nil
}

func (l *link) receive(t *wire10.Transfer, payload []byte) error {
	c, in := l.channel.conn, l.in
	p := in.partial
	if p == nil && l.mustWait() {
		return errDefer
	}
	a, fault := continueArrival(p, t)
	if fault == nil {
		fault = l.checkSize(len(payload))
	}
	switch {
	case fault != nil:
		l.fail(fault)
		return nil
	case t.Aborted:
	case t.More:
		return l.keep(a, payload)
	default:
		a.payload = payload
		if p != nil {
			a.payload = bytes.Join(append(p.pieces, payload), nil)
		}
		if err := l.arrive(&a); err != nil {
			return err
		}
	}
	c.dropPartial(in)
	in.count++
	in.credit -= min(in.credit, 1)
	return nil
}

// mustWait reports whether no message may begin on the link now.
func (l *link) mustWait() bool {
	c := l.channel.conn
	return (l.kind != toManagement && c.Session.Blocked()) || (l.kind == toNode && c.Broker.Alarm() != "")
}

// continueArrival returns what the transfers of a message have said so far.
func continueArrival(p *partial, t *wire10.Transfer) (a arrival, fault *wire10.Error) {
	switch {
	case t.Format != 0:
		return a, wire10.NotImplemented.Errorf("message format %d is not supported", t.Format)
	case p == nil && !t.DeliveryID.Present:
		return a, wire10.InvalidField.Errorf("the first transfer of a message has no delivery-id")
	case p == nil:
		a.id = t.DeliveryID.Value
	case t.DeliveryID.Present && t.DeliveryID.Value != p.id:
		return a, wire10.InvalidField.Errorf("delivery-id of continuation transfer (%d) differs from delivery-id on first transfer (%d)", t.DeliveryID.Value, p.id)
	default:
		a = p.arrival
	}
	a.settled = a.settled || t.Settled
	if !t.State.IsNull() {
		var state wire10.State
		if err := state.Decode(t.State); err != nil {
			return a, wire10.DecodeError.Errorf("%v", err)
		}
		if state.Transaction != nil {
			a.transaction = state.Transaction
		}
	}
	return a, nil
}

// checkSize leaves room for the sections around a body of the largest size.
func (l *link) checkSize(more int) *wire10.Error {
	size, limit := int64(more), l.channel.conn.Broker.MaxMessageSize()
	if p := l.in.partial; p != nil {
		size += int64(p.size)
	}
	if size > limit+message.MaxNativeSize {
		return errTooLarge(size, limit)
	}
	return nil
}

func errTooLarge(size, limit int64) *wire10.Error {
	return wire10.MessageSizeExceeded.Errorf("message size (%d bytes) > maximum message size (%d bytes)", size, limit)
}

// keep holds a part of a message.
func (l *link) keep(a arrival, payload []byte) error {
	c, in := l.channel.conn, l.in
	if in.partial == nil {
		in.partial = new(partial)
	}
	p := in.partial
	a.transaction = bytes.Clone(a.transaction[:min(len(a.transaction), maxTransactionID+1)])
	before := p.cost
	p.arrival = a
	p.add(payload)
	c.unfinished += p.cost - before
	c.Session.Received(len(payload))
	if limit := unfinishedBytes + c.Broker.MaxMessageSize(); int64(c.unfinished) > limit {
		return wire10.ResourceLimitExceeded.Errorf("messages of %d bytes are begun and not finished, and the limit is %d", c.unfinished, limit)
	}
	return nil
}

func (l *link) arrive(a *arrival) error {
	if l.kind == toNode {
		l.publish(a)
		return nil
	}
	c := l.channel.conn
	c.flushRuns()
	if c.Session.Blocked() && (l.kind == toCoordinator || c.deferring[l.channel.number]) {
		return errDefer
	}
	var request wire10.Message
	err := request.Decode(a.payload)
	if err == nil {
		err = request.Value().Check()
	}
	switch {
	case err != nil:
		l.refuse(a, wire10.DecodeError.Errorf("%v", err))
		return nil
	case l.kind == toCoordinator:
		return l.coordinate(a, request.Value())
	}
	return l.manage(a, &request)
}

// answer gives the outcome of a message that is not settled yet.
func (l *link) answer(a *arrival, outcome wire10.Value) {
	if !a.settled {
		l.channel.send(wire10.Disposition{Receiver: true, First: a.id, Last: a.id, Settled: !l.in.settleSecond, State: outcome})
	}
}

// refuse rejects a message. The sender of a settled one can only be told by ending the link.
func (l *link) refuse(a *arrival, cause *wire10.Error) {
	l.answer(a, wire10.Rejected(cause))
	if a.settled {
		l.fail(cause)
	}
}
