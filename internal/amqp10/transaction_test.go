package amqp10

import (
	"encoding/binary"
	"testing"

	"github.com/settmq/settmq/internal/session"
	"github.com/settmq/settmq/internal/wire10"
)

const control = 9 // the handle of the link to the coordinator

var toCoordinatorLink = wire10.Attach{Handle: control, Target: coordinator}

func transactionID(n uint64) []byte { return binary.BigEndian.AppendUint64(nil, n) }

func request(d wire10.Descriptor, fields ...[]byte) []byte {
	return append(wire10.AppendDescriptor(nil, wire10.DescValue), section(d, wire10.EndFields, fields...)...)
}

func (p *peer) declaration() withPayload { return p.transfer(control, request(wire10.DescDeclare)) }

func (p *peer) discharge(n uint64, fail bool) withPayload {
	return p.transfer(control, request(wire10.DescDischarge, wire10.AppendBinary(nil, transactionID(n)), wire10.AppendBool(nil, fail)))
}

func (p *peer) post(n uint64, handle uint32, payload []byte) withPayload {
	t := p.transfer(handle, payload)
	t.State = wire10.InTransaction(transactionID(n), wire10.Value{})
	return t
}

func retire(n uint64, id uint32, settled bool) wire10.Disposition {
	return wire10.Disposition{Receiver: true, First: id, Last: id, Settled: settled, State: wire10.InTransaction(transactionID(n), wire10.Accepted)}
}

// transacting has a sender to q, two deliveries from the queue in, and the transactions 1 and 2.
func transacting(r *rig) *peer {
	r.declare("in")
	r.fill("in", "1", "2")
	p := r.connect(100)
	p.attachSender(0, "/queues/q")
	p.attachReceiver(1, "in")
	p.send(toCoordinatorLink, p.declaration(), p.declaration(), p.credit(1, 0, 2))
	p.expect("attach", "flow count 0 credit 4096", "0-0 declared", "1-1 declared", "message 1", "message 2")
	return p
}

func TestACommitIsSyncedAndWhole(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		p := transacting(r)
		p.send(p.post(1, 0, durable("a")), p.post(2, 0, durable("never")), retire(1, 0, true), retire(1, 1, false))
		p.expect("2-2 accepted in transaction", "3-3 accepted in transaction")
		p.send(p.transfer(0, durable("outside")))
		p.expect("4-4 accepted")

		resume := r.store.stall()
		defer resume()
		p.send(p.discharge(1, false))
		p.expect()
		before := r.crash()
		before.holds("q", "outside*")
		before.holds("in", "1*", "2*")
		resume()
		p.expect("1-1 accepted", "5-5 accepted")
		after := r.crash()
		after.holds("q", "outside*", "a*")
		after.holds("in")

		p.send(p.discharge(1, false), p.post(1, 0, durable("late")), wire10.Close{})
		p.expect("6-6 rejected transaction:unknown-id", "7-7 rejected transaction:unknown-id", "close")
		r.holds("q", "outside", "a")
	})
}

func TestARollbackReturnsOnlyWhatTheClientHasLetGoOf(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		p := transacting(r)
		p.send(p.post(1, 0, durable("a")), retire(1, 0, true), retire(1, 1, false), p.discharge(1, true))
		p.expect("2-2 accepted in transaction", "3-3 accepted")
		r.holds("q")
		r.holds("in", "1*")
		p.send(retire(2, 1, true), p.discharge(2, false), wire10.End{})
		p.expect("4-4 accepted", "end")
		r.holds("in")
	})
}

func TestARollbackReturnsWhatWasSettledAfterItsOutcome(t *testing.T) {
	for last, want := range map[uint32][]string{0: {"1*"}, 1: {"1*", "2*"}, 1000: {"1*", "2*"}} {
		inBubble(t, func(t *testing.T, r *rig) {
			p := transacting(r)
			p.send(retire(1, 0, false), retire(1, 1, false), settle(0, last, wire10.Value{}), p.discharge(1, true))
			p.expect("2-2 accepted")
			r.holds("in", want...)
		})
	}
}

func TestATransactionCannotCommitAMessageForAQueueThatIsGone(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		p := transacting(r)
		must(r.admin.DeleteQueue("q", session.Condition{}))
		p.send(retire(1, 0, true), p.post(1, 0, durable("a")), p.discharge(1, false))
		p.expect("2-2 rejected not-found in transaction", "3-3 rejected transaction:rollback")
		r.holds("in", "1*")
	})
}

func TestATransactionEndsWithItsLinkOrSession(t *testing.T) {
	for name, ending := range map[string][]wire10.Performative{
		"both links": {wire10.Detach{Handle: 1}, wire10.Detach{Handle: control}},
		"session":    {wire10.End{}},
		"connection": {wire10.Close{}},
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(t *testing.T, r *rig) {
				p := transacting(r)
				p.send(p.post(1, 0, durable("a")), retire(1, 0, true), retire(2, 1, false))
				p.send(ending...)
				r.holds("q")
				r.holds("in", "1*", "2*")
			})
		})
	}
}

func TestATransactionThatHasLostAPartCannotCommit(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		r.declare("full", "x-max-length", 0, "x-overflow", "reject-publish")
		p := transacting(r)
		p.attachSender(2, "/queues/full")
		p.send(p.post(1, 0, durable("a")), p.post(1, 0, []byte("?")), retire(1, 0, true), p.discharge(1, false))
		p.expect("2-2 accepted in transaction", "3-3 rejected decode-error in transaction", "4-4 rejected transaction:rollback")
		p.send(p.post(2, 0, durable("b")), p.post(2, 2, durable("c")), retire(2, 1, true), p.discharge(2, false))
		p.expect("5-5 accepted in transaction", "6-6 accepted in transaction", "7-7 rejected transaction:rollback")
		r.holds("q")
		r.holds("in", "1*", "2*")
	})
}
