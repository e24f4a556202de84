package session

// This file is for a protocol whose consumers share a channel's tags, and yet acknowledge
// and end each for itself.

// Consumer returns the consumer that has a tag, or nil. It needs the mutex.
func (ch *Channel) Consumer(tag string) *Consumer { return ch.consumers[tag] }

// SpansOf appends the parts of a span that are one consumer's and unsettled.
func (ch *Channel) SpansOf(spans []Span, consumer *Consumer, within Span) []Span {
	ch.session.mu.Lock()
	defer ch.session.mu.Unlock()
	u, adjoins := &ch.unacked, false
	for i, _ := u.find(within.First); i < len(u.all) && u.all[i].tag <= within.Last; i++ {
		d := &u.all[i]
		own := d.receipt.Consumer == consumer
		if own && adjoins {
			spans[len(spans)-1].Last = d.tag
		} else if own {
			spans = append(spans, Span{First: d.tag, Last: d.tag})
		}
		adjoins = own
	}
	return spans
}

// Unsubscribe ends a consumer from Subscribe, and returns all that it holds to its queue.
func (ch *Channel) Unsubscribe(consumer *Consumer) {
	ch.Detach(consumer)
	if consumer == ch.replyConsumer {
		ch.replyConsumer = nil
	}
}
