package session

import "slices"

// Transaction is one that a client declares and names in each of its steps, so a channel
// can have several, and work outside them too. The protocol ends each before it releases
// the channel.
type Transaction struct {
	channel *Channel
	work    transaction
	// forgotten has the tag of each delivery that is settled here, and whether the client
	// has let go of it.
	forgotten map[uint64]bool
}

// Declare begins a transaction.
func (ch *Channel) Declare() *Transaction {
	return &Transaction{channel: ch, forgotten: map[uint64]bool{}}
}

// Publish adds a whole message. After an error the transaction can only be rolled back.
func (t *Transaction) Publish(p Publication) error { return t.channel.publishIn(&t.work, p) }

// Settle adds what is to become of deliveries. forget says that the client will not answer
// for them again, so that a rollback returns them to their queues. Errors are as for Publish.
func (t *Transaction) Settle(span Span, v Verdict, forget bool) error {
	ch := t.channel
	taken := ch.takeSpans([]Span{span}, v.Outcome)
	defer ch.session.keepScratch(taken)
	for i := range taken {
		t.forgotten[taken[i].tag] = forget
	}
	return ch.settleIn(&t.work, taken, v)
}

// Forget says that the client has let go of deliveries that it had settled here before.
func (t *Transaction) Forget(span Span) {
	if span.Last-span.First < uint64(len(t.forgotten)) { // so that one at a time is not quadratic
		for tag := span.First; tag <= span.Last; tag++ {
			if _, settled := t.forgotten[tag]; settled {
				t.forgotten[tag] = true
			}
		}
		return
	}
	for _, d := range t.work.settled {
		if span.First <= d.tag && d.tag <= span.Last {
			t.forgotten[d.tag] = true
		}
	}
}

// Commit carries out all of the transaction, and ends it. After an error nothing is done,
// and it is still open. Sync comes before the answer.
func (t *Transaction) Commit() error { return t.channel.commit(&t.work) }

// Abandon ends the transaction of a channel that is about to be released.
func (t *Transaction) Abandon() { t.channel.undo(&t.work) }

// Rollback ends the transaction. A delivery that it has settled is unsettled again, unless
// the client has forgotten it or its consumer has gone: that goes back to its queue.
func (t *Transaction) Rollback() {
	ch, s := t.channel, t.channel.session
	var returned []delivered
	s.mu.Lock()
	t.work.settled = slices.DeleteFunc(t.work.settled, func(d delivered) bool {
		consumer := d.receipt.Consumer
		back := t.forgotten[d.tag] || ch.consumers[consumer.Tag] != consumer
		if back {
			returned = append(returned, d)
		}
		return back
	})
	s.mu.Unlock()
	ch.undo(&t.work)
	slices.SortFunc(returned, byTag)
	s.settle(returned, Verdict{Outcome: Requeue})
}
