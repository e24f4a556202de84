package stomp

import "github.com/settmq/settmq/internal/session"

// maxTransactions is how many a connection may have open.
const maxTransactions = 256

type transaction struct {
	*session.Transaction
	// receipts are those of its SENDs. They say that a message is stored, so as in RabbitMQ
	// they follow the commit.
	receipts []string
	// settled has the subscriptions with an ack here, which an abort undoes.
	settled map[*subscription]bool
	bytes   int // of its name and its receipts
}

func (f *frame) transactionName() (string, error) {
	name, named := f.get("transaction")
	if !named {
		return "", mistake("Missing transaction", "%q must include a 'transaction' header", f.command)
	}
	return name, nil
}

func (c *conn) findTransaction(name string) (*transaction, error) {
	if t := c.transactions[name]; t != nil {
		return t, nil
	}
	return nil, mistake("Bad transaction", "Invalid transaction identifier: %s", quoted(name))
}

func (c *conn) begin(f *frame) error {
	name, err := f.transactionName()
	if err != nil {
		return err
	}
	if c.transactions[name] != nil {
		return fatal("Bad transaction", "The transaction %s has begun already", quoted(name))
	}
	if len(c.transactions) >= maxTransactions {
		return fatal("Bad transaction", "%d transactions are open, which is the limit", maxTransactions)
	}
	if c.transactions == nil {
		c.transactions = map[string]*transaction{}
	}
	c.transactions[name] = &transaction{Transaction: c.channel.Declare(), settled: map[*subscription]bool{}, bytes: len(name)}
	c.txBytes += len(name)
	return nil
}

func (c *conn) keepReceipt(t *transaction, id string) {
	t.receipts, t.bytes, c.txBytes = append(t.receipts, id), t.bytes+len(id), c.txBytes+len(id)
}

func (c *conn) settleInTransaction(name string, sub *subscription, tag uint64, outcome session.Outcome) error {
	t, err := c.findTransaction(name)
	if err != nil {
		return err
	}
	c.flushSettles()
	spans := []session.Span{{First: tag, Last: tag}}
	if sub.mode == ackCumulative {
		spans = c.spansUpTo(nil, sub, tag)
	}
	for _, span := range spans {
		t.settled[sub] = true
		if err := t.Settle(span, session.Verdict{Outcome: outcome}, false); err != nil {
			return err
		}
	}
	return nil
}

// finish ends the frame's transaction in the given way, unless that fails.
func (c *conn) finish(f *frame, how func(*transaction) error) error {
	name, err := f.transactionName()
	if err != nil {
		return err
	}
	t, err := c.findTransaction(name)
	if err != nil {
		return err
	}
	if err := how(t); err != nil {
		return err
	}
	delete(c.transactions, name)
	c.txBytes -= t.bytes
	return nil
}

func (c *conn) commit(f *frame) error {
	return c.finish(f, func(t *transaction) error {
		if err := t.Commit(); err != nil {
			return err
		}
		for _, id := range t.receipts {
			c.answer(true, func(b []byte) []byte { return appendReceipt(b, c.version, id) })
		}
		return nil
	})
}

func (c *conn) abort(f *frame) error {
	return c.finish(f, func(t *transaction) error {
		t.Rollback()
		for sub := range t.settled {
			sub.settled = sub.first
		}
		return nil
	})
}
