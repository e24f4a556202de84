package session

import (
	"github.com/settmq/settmq/internal/queue"
	"github.com/settmq/settmq/internal/reply"
	"github.com/settmq/settmq/internal/vhost"
)

const (
	// txBytes bounds what the open transactions of one connection hold, beyond
	// one message of the largest size.
	txBytes = 64 << 20
	// txMessageBytes is what each message counts for beyond its own size.
	txMessageBytes = 128
)

// transaction is what a channel has done since its last commit or rollback.
type transaction struct {
	publications []Publication
	settlements  []queue.Settlement
	settled      []delivered // to put back at a rollback
	bytes        int64
}

var errNotTransactional = reply.PreconditionFailed.Errorf("channel is not transactional")

// SelectTx has publishes and settlements wait for Commit from now on.
func (ch *Channel) SelectTx() error {
	if ch.confirms.on {
		return reply.PreconditionFailed.Errorf("cannot switch from confirm to tx mode")
	}
	if ch.tx == nil {
		ch.session.mu.Lock()
		ch.tx = new(transaction)
		ch.session.mu.Unlock()
	}
	return nil
}

func (ch *Channel) growTx(tx *transaction, bytes int64) error {
	s := ch.session
	ch.counts.noteTx(tx)
	tx.bytes += bytes
	s.memory.tx += bytes
	if limit := txBytes + s.broker.MaxMessageSize(); s.memory.tx > limit {
		return reply.PreconditionFailed.Errorf(
			"transaction too large: the connection's open transactions hold %d bytes, and the limit is %d", s.memory.tx, limit)
	}
	return nil
}

func (ch *Channel) publishIn(tx *transaction, p Publication) error {
	tx.publications = append(tx.publications, p)
	return ch.growTx(tx, int64(p.Message.Size())+txMessageBytes)
}

func (ch *Channel) settleIn(tx *transaction, taken []delivered, v Verdict) error {
	tx.settled = append(tx.settled, taken...)
	tx.settlements = append(tx.settlements, queue.Settlement{Receipts: appendReceipts(nil, taken), Outcome: v.Outcome, Amendment: v.Amendment})
	bytes := int64(len(taken)+1) * txMessageBytes
	if v.Amendment != nil {
		bytes += v.Amendment.Bytes
	}
	if v.Outcome != Ack {
		// The commit may have to read these back, to dead-letter them.
		for i := range taken {
			bytes += taken[i].receipt.BodySize()
		}
	}
	return ch.growTx(tx, bytes)
}

// Commit carries out the transaction, all of it or none. After ErrNoRoom it is still
// open. Sync comes before the answer.
func (ch *Channel) Commit() error {
	if ch.tx == nil {
		return errNotTransactional
	}
	return ch.commit(ch.tx)
}

func (ch *Channel) commit(tx *transaction) error {
	s := ch.session
	if err := s.core.commit(ch, tx); err != nil {
		return err
	}
	ch.counts.published.Add(vhost.TrafficOfRun(tx.publications))
	s.mu.Lock()
	for i := range tx.publications {
		ch.returnIfUnroutable(&tx.publications[i])
	}
	s.mu.Unlock()
	ch.resetTx(tx)
	return nil
}

// Rollback forgets what the transaction holds.
func (ch *Channel) Rollback() error {
	if ch.tx == nil {
		return errNotTransactional
	}
	ch.rollback()
	return nil
}

func (ch *Channel) rollback() {
	if ch.tx != nil {
		ch.undo(ch.tx)
	}
}

// undo leaves what the transaction settled unacknowledged, not requeued.
func (ch *Channel) undo(tx *transaction) {
	if s := ch.session; len(tx.settled) > 0 {
		s.mu.Lock()
		ch.unacked.restore(tx.settled)
		_, due := ch.unacked.firstDue(s.timeoutOf)
		s.armTimeout(due)
		s.mu.Unlock()
	}
	ch.resetTx(tx)
}

func (ch *Channel) resetTx(tx *transaction) {
	ch.session.memory.tx -= tx.bytes
	*tx = transaction{}
	ch.counts.noteTx(tx)
}

// InTx reports whether SelectTx has been called.
func (ch *Channel) InTx() bool { return ch.tx != nil }
