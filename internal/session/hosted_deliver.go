package session

import (
	"github.com/settmq/settmq/internal/carry"
	"github.com/settmq/settmq/internal/queue"
	"github.com/settmq/settmq/internal/reply"
)

type hostedConsumer struct {
	id       uint64
	channel  *Channel
	consumer *Consumer
	stopped  bool // nothing more is sent to it; guarded by the mutex
}

// add subscribes a consumer, and does not start it.
func (h *hosted) add(c *carry.Consumer) (consumer *Consumer, err error) {
	ch, sub := h.session.channels[c.Channel], c.Subscription
	if ch == nil || h.consumerOf(c.ID) != nil || ch.consumer(c.Tag) != nil {
		return nil, errMalformed
	}
	if sub.Selector == nil && sub.Filters != nil {
		if sub.Selector, err = h.peer.host.config.Selector(sub.Filters); err != nil {
			return nil, reply.InternalError.Errorf("%v", err)
		}
	}
	ch.SetPrefetch(sub.Prefetch)
	return ch.addConsumer(c.Queue, sub, func(consumer *Consumer) {
		if h.consumers == nil {
			h.consumers, h.owners = map[uint64]*hostedConsumer{}, map[*Consumer]*hostedConsumer{}
		}
		own := &hostedConsumer{id: c.ID, channel: ch, consumer: consumer}
		h.consumers[c.ID], h.owners[consumer] = own, own
	})
}

func (h *hosted) consumerOf(id uint64) *hostedConsumer {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.consumers[id]
}

// forget needs the mutex.
func (h *hosted) forget(own *hostedConsumer) {
	own.channel.forget(own.consumer)
	delete(h.consumers, own.id)
	delete(h.owners, own.consumer)
}

// subscribe answers with the queue's own name, and where in a stream the consumer begins.
func (h *hosted) subscribe(ask *carry.Ask, n *carry.Notice) error {
	if len(ask.Consumers) != 1 {
		return errMalformed
	}
	if err := h.awaitGathering(); err != nil {
		return err
	}
	c, err := h.add(&ask.Consumers[0])
	if err != nil {
		return err
	}
	answerIn(n).Text = c.Queue.Name
	n.Number, n.Flag = c.StreamStart()
	if c.Replies || c.Queue.AutoDelete || (c.Source() != c.Queue && !n.Flag) {
		err = h.session.AwaitCommit() // it has made a queue or a group, or armed an auto-delete
	}
	if err == nil {
		h.core.start(c) // before its answer, or one that subscribes after that could become the active one
	}
	return err
}

// resubscribe leaves it to the gathering to start a queue's single active consumers, in their order.
func (h *hosted) resubscribe(again *carry.Consumer) error {
	c, err := h.add(again)
	if err != nil {
		return err
	}
	if single, _ := c.Activity(); !single || !h.peer.host.gathering.standBy(standby{c, again.Served, h.core.ID()}) {
		h.core.start(c)
	}
	if c.Credited {
		h.core.grant(c, again.Grant)
	}
	return nil
}

func (h *hosted) changeConsumers(op carry.Op, named []carry.Consumer) {
	for i := range named {
		own := h.consumerOf(named[i].ID)
		switch {
		case own == nil: // its queue has gone
		case op == carry.Grant:
			h.core.grant(own.consumer, named[i].Grant)
		case op == carry.Stop:
			h.core.stop(own.consumer)
			h.mu.Lock()
			own.stopped = true
			h.mu.Unlock()
		default:
			h.cancel(own)
		}
	}
	h.WakeWriter()
}

// cancel sends a running consumer what it has been given. What a stopped one has been given
// goes back to its queue first, so that nobody takes over before.
func (h *hosted) cancel(own *hostedConsumer) {
	ch, c := own.channel, own.consumer
	if !own.stopped {
		h.core.cancel(c)
	}
	h.mu.Lock()
	if !own.stopped {
		h.sendDue()
	}
	unsent := ch.withdraw(func(other *Consumer) bool { return other == c })
	h.forget(own)
	h.mu.Unlock()
	h.session.undeliver(unsent)
	if own.stopped {
		h.core.cancel(c)
	}
}

func (h *hosted) release(ch *Channel) {
	h.mu.Lock()
	for _, c := range ch.consumers {
		if own := h.owners[c]; own != nil {
			delete(h.consumers, own.id)
			delete(h.owners, c)
		}
	}
	h.mu.Unlock()
	ch.Release(Closed)
	ch.Close()
}

func (h *hosted) get(ch *Channel, call *carry.Call, n *carry.Notice) error {
	if err := h.awaitGathering(); err != nil {
		return err
	}
	d, left, err := ch.Get(askOf(call).Name, call.Flag)
	if err != nil || d.Message.IsZero() {
		return err
	}
	defer h.WakeWriter() // which gives back its memory
	h.mu.Lock()
	defer h.mu.Unlock()
	ch.Track(&d)
	h.unwritten += d.Message.Size()
	n.Number, n.Deliveries = uint64(left), []carry.Delivery{{Parcel: d.Parcel()}}
	return nil
}

// sendDue sends a batch, if anything is due. It needs the mutex.
func (h *hosted) sendDue() {
	s := h.session
	due, batch := s.Due(), h.batch[:0]
	var own *hostedConsumer
	for i := range due {
		d := &due[i]
		if own == nil || own.consumer != d.Consumer {
			own = h.owners[d.Consumer]
		}
		switch {
		case own == nil || own.stopped:
			s.channels[d.Consumer.Channel].Return(d)
			continue
		case !d.Message.IsZero():
			own.channel.send(d, s.taking)
			h.unwritten += d.Message.Size()
		case !d.Consumer.Credited:
			h.forget(own)
		}
		batch = append(batch, carry.Delivery{Consumer: own.id, Parcel: d.Parcel()})
	}
	if len(batch) > 0 {
		h.sent++
		h.notify(&carry.Notice{Kind: carry.Deliveries, Serial: h.sent, Deliveries: batch})
	}
	clear(due)
	clear(batch)
	h.batch = batch
}

// write is the session's writer. A write lasts until the member has written the batch to its
// client, so one that does not read holds up, and pays for, what it would on a single node.
func (h *hosted) write() {
	s := h.session
	for last := false; !last; {
		select {
		case <-h.wake:
		case <-h.writerEnding:
			last = true
		}
		h.mu.Lock()
		if !isClosed(h.ending) {
			h.sendDue()
		}
		w, sent := s.BeginWrite(h.unwritten), h.sent
		h.unwritten = 0
		h.mu.Unlock()
		s.EndWrite(w, h.awaitWritten(sent))
	}
}

// awaitWritten reports whether a batch has been, before the session ends.
func (h *hosted) awaitWritten(batch uint64) bool {
	if h.written.Load() < batch {
		h.session.AwaitOutput()
		defer h.session.OutputWent()
	}
	for h.written.Load() < batch {
		select {
		case <-h.acked:
		case <-h.ending:
			return false
		}
	}
	return !isClosed(h.ending)
}

// signal takes a call that does not wait for its turn.
func (h *hosted) signal(call *carry.Call) {
	switch call.Op {
	case carry.Report:
		if state := askOf(call).State; state != nil {
			h.state.Store(state)
		}
	case carry.Pause:
		h.mu.Lock()
		defer h.mu.Unlock()
		if ch := h.session.channels[call.Channel]; ch != nil {
			h.core.pause(ch, call.Flag)
		}
	case carry.Written:
		h.ackOnceWritten(call.Settlements)
		if call.Serial > 0 {
			h.written.Store(call.Serial)
			signal(h.acked)
		}
	}
}

// ackOnceWritten leaves to the writer the deliveries that the client is not going to acknowledge.
func (h *hosted) ackOnceWritten(settlements []carry.Settlement) {
	if len(settlements) == 0 {
		return
	}
	defer h.WakeWriter()
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, named := range settlements {
		if ch := h.session.channels[named.Channel]; ch != nil {
			b := h.session.openPending()
			b.autoAcked = appendReceipts(b.autoAcked, ch.takeTags(nil, named.Tags, queue.Ack))
		}
	}
}
