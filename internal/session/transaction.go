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

func (ch *Channel) growTx(bytes int64) error {
	s := ch.session
	ch.counts.noteTx(ch.tx)
	ch.tx.bytes += bytes
	s.memory.tx += bytes
	if limit := txBytes + s.broker.MaxMessageSize(); s.memory.tx > limit {
		return reply.PreconditionFailed.Errorf(
			"transaction too large: the connection's open transactions hold %d bytes, and the limit is %d", s.memory.tx, limit)
	}
	return nil
}

func (ch *Channel) publishInTx(p Publication) error {
	ch.tx.publications = append(ch.tx.publications, p)
	return ch.growTx(int64(p.Message.Size()) + txMessageBytes)
}

func (ch *Channel) settleInTx(taken []delivered, outcome Outcome) error {
	tx := ch.tx
	tx.settled = append(tx.settled, taken...)
	tx.settlements = append(tx.settlements, queue.Settlement{Receipts: appendReceipts(nil, taken), Outcome: outcome})
	bytes := int64(len(taken)+1) * txMessageBytes
	if outcome != Ack {
		// The commit may have to read these back, to dead-letter them.
		for i := range taken {
			bytes += taken[i].receipt.BodySize()
		}
	}
	return ch.growTx(bytes)
}

// Commit carries out the transaction, all of it or none. After ErrNoRoom it is still
// open. Sync comes before the answer.
func (ch *Channel) Commit() error {
	if ch.tx == nil {
		return errNotTransactional
	}
	s := ch.session
	if err := s.access.Commit(ch.tx.publications, ch.tx.settlements); err != nil {
		return err
	}
	ch.counts.published.Add(vhost.TrafficOfRun(ch.tx.publications))
	s.mu.Lock()
	for i := range ch.tx.publications {
		ch.returnIfUnroutable(&ch.tx.publications[i])
	}
	s.mu.Unlock()
	ch.resetTx()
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

// rollback leaves what the transaction settled unacknowledged, not requeued.
func (ch *Channel) rollback() {
	if ch.tx == nil {
		return
	}
	if s := ch.session; len(ch.tx.settled) > 0 {
		s.mu.Lock()
		ch.unacked.restore(ch.tx.settled)
		_, due := ch.unacked.firstDue(s.timeoutOf)
		s.armTimeout(due)
		s.mu.Unlock()
	}
	ch.resetTx()
}

func (ch *Channel) resetTx() {
	ch.session.memory.tx -= ch.tx.bytes
	*ch.tx = transaction{}
	ch.counts.noteTx(ch.tx)
}

// InTx reports whether SelectTx has been called.
func (ch *Channel) InTx() bool { return ch.tx != nil }
