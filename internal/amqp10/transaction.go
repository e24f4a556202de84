package amqp10

import (
	"encoding/binary"
	"errors"

	"github.com/settmq/settmq/internal/session"
	"github.com/settmq/settmq/internal/wire10"
)

const (
	// maxTransactionID is the size of the ids that the broker gives.
	maxTransactionID = 8
	// maxTransactions is how many a channel may have open.
	maxTransactions = 256
)

// coordinator is the target of a link that declares and discharges transactions.
var coordinator = func() wire10.Value {
	b, mark := wire10.StartDescribed(nil, wire10.DescCoordinator)
	return wire10.Composite(wire10.Symbols("amqp:local-transactions", "amqp:multi-txns-per-ssn").Append(b), mark)
}()

// transaction is a local transaction, which belongs to the channel that has declared it.
type transaction struct {
	work       *session.Transaction // nil once it has failed
	failure    *wire10.Error
	controller *link
	// unsettled is what the broker settles after the commit.
	unsettled []wire10.Disposition
}

// doom rolls back a transaction that has lost a part, so that the rest cannot be committed.
func (t *transaction) doom(cause *wire10.Error) {
	if t.work != nil {
		t.work.Rollback()
		t.work, t.failure, t.unsettled = nil, cause, nil
	}
}

func errUnknownTransaction(id []byte) *wire10.Error {
	return wire10.UnknownTransaction.Errorf("this session has no transaction %x", id)
}

// coordinate answers a declare or a discharge.
func (l *link) coordinate(a *arrival, request wire10.Value) error {
	switch request.Descriptor() {
	case wire10.DescDeclare:
		l.declare(a, request)
	case wire10.DescDischarge:
		return l.discharge(a, request)
	default:
		l.refuse(a, wire10.DecodeError.Errorf("a coordinator takes only declare and discharge"))
	}
	return nil
}

func (l *link) declare(a *arrival, request wire10.Value) {
	ch := l.channel
	switch fields := request.Items(); {
	case a.settled:
		l.fail(wire10.IllegalState.Errorf("a declare that is settled cannot be answered"))
	case !fields.Next().IsNull():
		l.refuse(a, wire10.NotImplemented.Errorf("distributed transactions are not supported"))
	case len(ch.transactions) == maxTransactions:
		l.refuse(a, wire10.ResourceLimitExceeded.Errorf("%d transactions are open, which is the limit", maxTransactions))
	default:
		ch.conn.transactions++
		id := binary.BigEndian.AppendUint64(nil, ch.conn.transactions)
		if ch.transactions == nil {
			ch.transactions = map[string]*transaction{}
		}
		ch.transactions[string(id)] = &transaction{work: ch.Declare(), controller: l}
		l.answer(a, wire10.Declared(id))
	}
}

func (l *link) discharge(a *arrival, request wire10.Value) error {
	ch := l.channel
	var d wire10.Discharge
	if err := d.Decode(request); err != nil {
		l.refuse(a, wire10.DecodeError.Errorf("%v", err))
		return nil
	}
	t := ch.transactions[string(d.Transaction)]
	switch {
	case t == nil:
		l.refuse(a, errUnknownTransaction(d.Transaction))
		return nil
	case d.Fail:
		t.doom(nil)
	case t.work != nil:
		if err := ch.commit(t); err != nil {
			return err
		}
	}
	delete(ch.transactions, string(d.Transaction))
	if t.failure != nil && !d.Fail {
		l.refuse(a, wire10.TransactionRollback.Errorf("%s", t.failure.Description))
	} else {
		l.answer(a, wire10.Accepted)
	}
	return nil
}

// commit returns once the transaction is on disk, or has failed.
func (ch *channel) commit(t *transaction) error {
	switch err := t.work.Commit(); {
	case errors.Is(err, session.ErrNoRoom):
		return err
	case err != nil:
		t.doom(errorOf(err))
		return nil
	}
	if err := ch.conn.Session.Sync(); err != nil {
		return err
	}
	for _, d := range t.unsettled {
		ch.send(d)
	}
	return nil
}

// publishInTransaction takes a message that has been accepted, or why it has not been.
func (l *link) publishInTransaction(a *arrival, p session.Publication, fault *wire10.Error) {
	t := l.channel.transactions[string(a.transaction)]
	switch {
	case t == nil:
		l.refuse(a, errUnknownTransaction(a.transaction))
		return
	case fault != nil:
		t.doom(fault)
	case t.work != nil:
		if err := t.work.Publish(p); err != nil {
			t.doom(errorOf(err))
		}
	}
	outcome := wire10.Accepted
	if t.failure != nil {
		outcome = wire10.Rejected(t.failure)
	}
	l.answer(a, wire10.InTransaction(a.transaction, outcome))
}

func (ch *channel) settleInTransaction(d *wire10.Disposition, state *wire10.State, verdict session.Verdict) error {
	t := ch.transactions[string(state.Transaction)]
	if t == nil {
		if !d.Settled {
			return channelError{errUnknownTransaction(state.Transaction)}
		}
		// Some clients settle after the discharge, and repeat the state as they do.
		t = new(transaction)
	}
	span := ids{d.First, d.Last}.span(ch.lastTag())
	if t.work == nil {
		if d.Settled {
			ch.SettleSpans([]session.Span{span}, session.Verdict{Outcome: session.Requeue})
		}
		return nil
	}
	if !d.Settled {
		outcome := wire10.Composite(wire10.StartDescribed(nil, state.Outcome.Descriptor()))
		t.unsettled = append(t.unsettled, wire10.Disposition{First: d.First, Last: d.Last, Settled: true, State: outcome})
	} else if len(t.unsettled) > 0 {
		t.work.Forget(span)
	}
	if err := t.work.Settle(span, verdict, d.Settled); err != nil {
		t.doom(errorOf(err))
	}
	return nil
}

// forgetInTransactions follows a disposition that settles deliveries and names no transaction.
func (ch *channel) forgetInTransactions(r ids) {
	for _, t := range ch.transactions {
		if len(t.unsettled) > 0 {
			t.work.Forget(r.span(ch.lastTag()))
		}
	}
}

// rollBack ends the transactions that a link has declared.
func (ch *channel) rollBack(controller *link) {
	for id, t := range ch.transactions {
		if t.controller == controller {
			t.doom(nil)
			delete(ch.transactions, id)
		}
	}
}

// rollBackAll leaves what the transactions have settled for the channel's release to return.
func (ch *channel) rollBackAll() {
	for _, t := range ch.transactions {
		if t.work != nil {
			t.work.Abandon()
		}
	}
	ch.transactions = nil
}
