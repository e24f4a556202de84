package integration

import "testing"

// tx opens another channel on the same connection, in transaction mode.
func (c *client) tx() *client {
	c.t.Helper()
	tx := c.plainChannel()
	c.must(tx.Tx())
	return tx
}

func TestTxPublishes(t *testing.T) {
	eachQueueType(t, func(c *client) {
		one, two, tx := c.queue(nil), c.queue(nil), c.tx()
		tx.fill(one, "dropped")
		c.must(tx.TxRollback())
		tx.fill(one, "a b")
		tx.send("", two, transient("c"))
		c.must(tx.Tx())
		tx.holds(one, "")
		c.must(tx.TxCommit())
		c.holds(one, "a b")
		c.holds(two, "c")

		c.must(tx.TxCommit())
		tx.fill(one, "abandoned")
		c.must(tx.Close())
		c.holds(one, "")
	})
}

func TestTxAcks(t *testing.T) {
	eachQueueType(t, func(c *client) {
		in, out, tx := c.queue(nil), c.queue(nil), c.tx()
		c.fill(in, "a b")
		d := tx.take(in, "a b")
		c.must(d[0].Ack(false))
		tx.fill(out, "A")
		c.must(tx.TxCommit())
		c.must(d[1].Ack(false))
		tx.fill(out, "B")
		c.must(tx.Close())
		c.holds(in, "b*")
		c.holds(out, "A")
	})
}

func TestTxRollbackLeavesMessagesUnacked(t *testing.T) {
	c := start(t)
	q, tx := c.queue(nil), c.tx()
	c.fill(q, "a b c")
	d := tx.take(q, "a b c")
	c.must(d[1].Ack(true))
	c.must(d[2].Reject(true))
	c.must(tx.TxRollback())
	tx.holds(q, "")

	c.must(d[1].Ack(false))
	c.must(tx.TxCommit())
	c.must(tx.Close())
	c.holds(q, "a* c*")
}

func TestTxRejectsWaitForCommit(t *testing.T) {
	c := start(t)
	q, dead := c.deadLettering(nil)
	c.fill(q, "a b")
	tx := c.tx()
	d := tx.take(q, "a b")
	c.must(d[0].Reject(true))
	c.must(d[1].Nack(false, false))
	tx.holds(q, "")
	tx.holds(dead, "")
	c.must(tx.TxCommit())
	c.holds(q, "a*")
	c.holds(dead, "b")
}

func TestTxAckFreesPrefetchAtCommit(t *testing.T) {
	c := start(t)
	q, tx := c.queue(nil), c.tx()
	c.fill(q, "a b")
	tx.prefetch(1)
	s := tx.consume(q, 0, nil)
	c.must(s.gets("a")[0].Ack(false))
	c.equal("messages ready", tx.inspect(q).Messages, 1)
	c.must(tx.TxCommit())
	s.gets("b")
}

func TestTxReturnWaitsForCommit(t *testing.T) {
	tx := start(t).tx()
	tx.offer("", tx.name(), true, transient("dropped"))
	tx.must(tx.TxRollback())
	tx.offer("", tx.name(), true, transient("a"))
	tx.sync()
	tx.equal("returns before the commit", len(tx.returns), 0)
	tx.must(tx.TxCommit())
	tx.equal("returned", string(receive(t, "a return", tx.returns).Body), "a")
}

func TestTxRefusals(t *testing.T) {
	c := start(t)
	c.refused(c.Tx(), 406, "cannot switch from confirm to tx mode")
	plain := c.plainChannel()
	plain.refused(plain.TxCommit(), 406, "channel is not transactional")
	plain.refused(plain.TxRollback(), 406, "channel is not transactional")
	tx := c.tx()
	tx.refused(tx.Confirm(false), 406, "cannot switch from tx to confirm mode")

	q, missing := c.queue(nil), c.name()
	tx = c.tx()
	tx.fill(q, "dropped")
	tx.refused(tx.Publish(missing, "", false, false, msg{}), 404, "no "+c.theExchange(missing))

	c.fill(q, "a")
	tx = c.tx()
	d := tx.take(q, "a")[0]
	c.must(d.Ack(false))
	tx.refused(d.Ack(false), 406, "unknown delivery tag 1")
	c.holds(q, "a*")

	tx = c.tx()
	tx.fill(c.queue(table{"x-max-length": 1, "x-overflow": "reject-publish"}), "a b")
	tx.refused(tx.TxCommit(), 406, "partial tx completion")
}

func TestTxCommitAfterQueueDelete(t *testing.T) {
	c := start(t)
	deleted, kept, tx := c.queue(nil), c.queue(nil), c.tx()
	c.fill(deleted, "a")
	c.must(tx.take(deleted, "a")[0].Ack(false))
	tx.fill(kept, "b")
	tx.sync()
	c.deleteQueue(deleted)
	c.must(tx.TxCommit())
	c.holds(kept, "b")
}
