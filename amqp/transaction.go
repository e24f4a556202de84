package amqp

import (
	"github.com/settmq/settmq/internal/queue"
	"github.com/settmq/settmq/internal/reply"
	"github.com/settmq/settmq/internal/vhost"
	"github.com/settmq/settmq/internal/wire"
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
	publications []vhost.Publication
	settlements  []queue.Settlement
	settled      []delivered // to put back at a rollback
	bytes        int64
}

var errNotTransactional = reply.PreconditionFailed.Errorf("channel is not transactional")

func (ch *channel) selectTx() error {
	if ch.confirms.on {
		return reply.PreconditionFailed.Errorf("cannot switch from confirm to tx mode")
	}
	if ch.tx == nil {
		ch.connection.mu.Lock()
		ch.tx = new(transaction)
		ch.connection.mu.Unlock()
	}
	ch.send(&wire.TxSelectOk{})
	return nil
}

func (ch *channel) growTx(bytes int64) error {
	c := ch.connection
	ch.counts.noteTx(ch.tx)
	ch.tx.bytes += bytes
	c.memory.tx += bytes
	if limit := txBytes + c.server.config.Registry.MaxMessageSize(); c.memory.tx > limit {
		return reply.PreconditionFailed.Errorf(
			"transaction too large: the connection's open transactions hold %d bytes, and the limit is %d", c.memory.tx, limit)
	}
	return nil
}

func (ch *channel) publishInTx(p vhost.Publication) error {
	ch.tx.publications = append(ch.tx.publications, p)
	return ch.growTx(int64(p.Message.Size()) + txMessageBytes)
}

func (ch *channel) settleInTx(taken []delivered, outcome queue.Outcome) error {
	tx := ch.tx
	tx.settled = append(tx.settled, taken...)
	tx.settlements = append(tx.settlements, queue.Settlement{Claims: appendClaims(nil, taken), Outcome: outcome})
	bytes := int64(len(taken)+1) * txMessageBytes
	if outcome != queue.Ack {
		// The commit may have to read these back, to dead-letter them.
		for i := range taken {
			bytes += taken[i].claim.BodySize()
		}
	}
	return ch.growTx(bytes)
}

func (ch *channel) commitTx() error {
	if ch.tx == nil {
		return errNotTransactional
	}
	c := ch.connection
	if err := c.session.Commit(ch.tx.publications, ch.tx.settlements); err != nil {
		return err
	}
	ch.counts.published.Add(vhost.TrafficOfRun(ch.tx.publications))
	c.mu.Lock()
	for i := range ch.tx.publications {
		c.returnIfUnroutable(ch, &ch.tx.publications[i])
	}
	c.mu.Unlock()
	ch.resetTx()
	return ch.answer(&wire.TxCommitOk{}, false, nil)
}

func (ch *channel) rollbackTx() error {
	if ch.tx == nil {
		return errNotTransactional
	}
	ch.rollback()
	ch.send(&wire.TxRollbackOk{})
	return nil
}

// rollback leaves what the transaction settled unacknowledged, not requeued.
func (ch *channel) rollback() {
	if ch.tx == nil {
		return
	}
	if c := ch.connection; len(ch.tx.settled) > 0 {
		c.mu.Lock()
		ch.unacked.restore(ch.tx.settled)
		_, due := ch.unacked.firstDue(c.timeoutOf)
		c.armTimeout(due)
		c.mu.Unlock()
	}
	ch.resetTx()
}

func (ch *channel) resetTx() {
	ch.connection.memory.tx -= ch.tx.bytes
	*ch.tx = transaction{}
	ch.counts.noteTx(ch.tx)
}
