package session

import (
	"maps"
	"slices"

	"github.com/settmq/settmq/internal/carry"
	"github.com/settmq/settmq/internal/clock"
	"github.com/settmq/settmq/internal/field"
	"github.com/settmq/settmq/internal/queue"
	"github.com/settmq/settmq/internal/reply"
	"github.com/settmq/settmq/internal/stream"
)

const (
	// A receipt's Remote has the leader's tag in its low bits, and above them the line that it
	// came on. So an ack that comes after a change of leader settles nothing.
	tagBits = 44
	// maxUnanswered bounds the settlements that wait at the leader.
	maxUnanswered = 256
)

func remoteOf(l *line, tag uint64) uint64 { return l.number<<tagBits | tag }

type carriedChannel struct {
	carry.Channel
	getters [2]*Consumer // with and without acknowledgement
	paused  bool         // guarded by the session's mutex
}

// carriedConsumer is a consumer as the next leader has to make it. The core's mutex guards it.
type carriedConsumer struct {
	carry.Consumer
	standIn *Consumer
	started bool
	early   []Delivery // that have come before that
	ended   bool       // it is stopped, or its queue is gone

	// used is its credit that is spent, and base how much of that earlier leaders have spent.
	used, base uint64
	// A stream's consumer with no group goes on from next.
	ofStream bool
	next     uint64
}

// inbox is the deliveries that wait for the writer. The leader sends a batch when the last is
// written, and pays for it until then. So does this node, if it is another.
type inbox struct {
	items          []Delivery
	heard, written uint64 // the last batches on this line
	unwritten      charge
	arrived, held  int64 // the parts of that
}

func (c *carried) openChannel(ch *Channel, add func()) error {
	if _, err := c.call(&carry.Call{Op: carry.OpenChannel, Channel: ch.number}); err != nil {
		return err
	}
	add()
	c.session.mu.Lock()
	defer c.session.mu.Unlock()
	if c.channels == nil {
		c.channels = map[uint16]*carriedChannel{}
	}
	c.channels[ch.number] = &carriedChannel{Channel: carry.Channel{Number: ch.number}}
	return nil
}

func (c *carried) releaseChannel(ch *Channel) {
	c.change(func() *carry.Call {
		c.session.mu.Lock()
		defer c.session.mu.Unlock()
		delete(c.channels, ch.number)
		return &carry.Call{Op: carry.ReleaseChannel, Channel: ch.number}
	})
}

func (*carried) closeChannel(*Channel) {} // the leader has closed its own at the release

func (c *carried) sharePrefetch(ch *Channel, n int) {
	if own := c.channels[ch.number]; own != nil && own.SharedPrefetch != n {
		c.change(func() *carry.Call {
			own.SharedPrefetch = n
			return &carry.Call{Op: carry.SharePrefetch, Channel: ch.number, Number: uint64(n)}
		})
	}
}

func (c *carried) pause(ch *Channel, paused bool) {
	if own := c.channels[ch.number]; own != nil {
		own.paused = paused
		c.signal(c.currentLine(), &carry.Call{Op: carry.Pause, Channel: ch.number, Flag: paused})
	}
}

// pauseAgain tells a new leader which channels are paused.
func (c *carried) pauseAgain(l *line) {
	c.session.mu.Lock()
	defer c.session.mu.Unlock()
	for _, ch := range c.channels {
		if ch.paused {
			c.signal(l, &carry.Call{Op: carry.Pause, Channel: ch.Number, Flag: true})
		}
	}
}

func (c *carried) resume(ch *Channel) {
	c.change(func() *carry.Call { return &carry.Call{Op: carry.Resume, Channel: ch.number} })
}

func (c *carried) subscribe(_ *Channel, name string, sub Subscription) (*Consumer, error) {
	for {
		l, err := c.attach()
		if err != nil {
			return nil, err
		}
		own := c.expect(name, sub)
		n := c.exchange(l, &carry.Call{Op: carry.Subscribe, Ask: &carry.Ask{Consumers: []carry.Consumer{{ID: own.ID, Queue: name, Subscription: sub}}}})
		err = errorOf(answerOf(n).Fault)
		c.mu.Lock()
		if n == nil || err != nil {
			c.forget(own.standIn)
		} else {
			own.Queue, own.Replies, own.ofStream, own.next = answerOf(n).Text, name == ReplyTo, n.Flag, max(own.next, n.Number)
			own.standIn.Queue.Name = own.Queue
		}
		c.mu.Unlock()
		if err != nil {
			return nil, err
		}
		if n != nil {
			return own.standIn, nil
		}
	}
}

// expect adds a consumer ahead of the leader's answer, which its first deliveries may overtake.
func (c *carried) expect(name string, sub Subscription) *carriedConsumer {
	c.consumerIDs++
	own := &carriedConsumer{Consumer: carry.Consumer{ID: c.consumerIDs, Subscription: sub}, standIn: queue.StandIn(sub, c.opening.VHost, name)}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.consumers == nil {
		c.consumers, c.standIns = map[uint64]*carriedConsumer{}, map[*Consumer]*carriedConsumer{}
	}
	c.consumers[own.ID], c.standIns[own.standIn] = own, own
	return own
}

// resubscriptions returns the consumers for a new leader, oldest first. It needs the core's mutex.
func (c *carried) resubscriptions() (all []carry.Consumer) {
	c.heard, c.inbox.written = 0, 0
	for _, id := range slices.Sorted(maps.Keys(c.consumers)) {
		own := c.consumers[id]
		if own.ended {
			continue
		}
		own.base = own.used
		again := own.Consumer
		again.Grant = own.credit()
		if own.ofStream {
			again.Arguments = slices.Clone(again.Arguments).With(stream.OffsetHeader, field.Int(int64(own.next)))
		}
		all = append(all, again)
	}
	return all
}

// credit returns the consumer's grant as the present leader counts.
func (own *carriedConsumer) credit() Grant {
	g := own.Grant
	g.Limit -= min(own.base, g.Limit)
	return g
}

// loseConsumer ends one that a new leader has refused. Only a queue that is gone is told as a cancel.
func (c *carried) loseConsumer(f carry.Failure) {
	if f.Fault.Code != reply.NotFound {
		c.failChannel(f.Channel, errorOf(&f.Fault))
		c.session.client.Post(EventRecheck)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	own := c.consumers[f.Consumer]
	if own == nil {
		return
	}
	own.ended = true
	if f.Fault.Code == reply.NotFound {
		c.items = append(c.items, Delivery{Receipt: queue.Receipt{Consumer: own.standIn}})
		c.session.wakeWriter()
	}
}

// callOn returns a call on those of the consumers that each is true of, or nil if there are none.
func (c *carried) callOn(op carry.Op, consumers []*Consumer, each func(*carriedConsumer) bool) *carry.Call {
	c.mu.Lock()
	defer c.mu.Unlock()
	var named []carry.Consumer
	for _, consumer := range consumers {
		if own := c.standIns[consumer]; own != nil && each(own) {
			named = append(named, carry.Consumer{ID: own.ID, Grant: own.credit()})
		}
	}
	if named == nil {
		return nil
	}
	return &carry.Call{Op: op, Ask: &carry.Ask{Consumers: named}}
}

func (c *carried) start(consumer *Consumer) {
	c.mu.Lock()
	defer c.mu.Unlock()
	own := c.standIns[consumer]
	c.items, own.early, own.started = append(c.items, own.early...), nil, true
}

// stop returns once the last delivery to the consumers is in the inbox.
func (c *carried) stop(consumers ...*Consumer) {
	c.changeConsumers(carry.Stop, consumers, func(own *carriedConsumer) bool {
		running := !own.ended
		own.ended = true
		return running
	})
}

func (c *carried) cancel(consumers ...*Consumer) {
	c.changeConsumers(carry.Cancel, consumers, func(own *carriedConsumer) bool {
		own.ended = true
		return true
	})
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, consumer := range consumers {
		c.forget(consumer)
	}
}

// forget needs the core's mutex.
func (c *carried) forget(consumer *Consumer) {
	if own := c.standIns[consumer]; own != nil {
		delete(c.consumers, own.ID)
		delete(c.standIns, consumer)
	}
}

func (c *carried) grant(consumer *Consumer, g Grant) {
	c.changeConsumers(carry.Grant, []*Consumer{consumer}, func(own *carriedConsumer) bool {
		own.Grant = g
		return !own.ended
	})
}

func (c *carried) changeConsumers(op carry.Op, consumers []*Consumer, each func(*carriedConsumer) bool) {
	if len(consumers) > 0 {
		c.change(func() *carry.Call { return c.callOn(op, consumers, each) })
	}
}

func (c *carried) get(ch *Channel, name string, noAck bool) (Delivery, int, error) {
	n, err := c.call(&carry.Call{Op: carry.Get, Channel: ch.number, Flag: noAck, Ask: &carry.Ask{Name: name}})
	if err != nil || len(n.Deliveries) == 0 {
		return Delivery{}, 0, err
	}
	getter := &c.channels[ch.number].getters[0]
	if noAck {
		getter = &c.channels[ch.number].getters[1]
	}
	if *getter == nil {
		*getter = queue.StandIn(Subscription{Channel: ch.number, NoAck: noAck}, c.opening.VHost, "")
	}
	p := &n.Deliveries[0].Parcel
	return p.For(*getter, remoteOf(c.line, p.Tag)), int(n.Number), nil
}

// receive takes a batch from the line.
func (c *carried) receive(n *carry.Notice) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.line == nil {
		return
	}
	var own *carriedConsumer
	var bytes int64
	now := c.session.clock.Now()
	for i := range n.Deliveries {
		p := &n.Deliveries[i]
		if own == nil || own.ID != p.Consumer {
			own = c.consumers[p.Consumer]
		}
		if own == nil {
			continue
		}
		own.note(&p.Parcel, now)
		into := &c.items
		if !own.started {
			into = &own.early
		}
		*into, bytes = append(*into, p.For(own.standIn, remoteOf(c.line, p.Tag))), bytes+int64(p.Message.Size())
	}
	c.heard = n.Serial
	if c.line.remote {
		c.arrived += bytes
		c.unwritten.add(bytes)
	}
	c.session.wakeWriter()
}

func (own *carriedConsumer) note(p *queue.Parcel, now clock.Time) {
	switch {
	case p.Reports:
		p.StreamSeq += own.base
		own.used, own.Grant.Drain, own.Grant.Echo = p.StreamSeq, false, false
	case p.Message.IsZero():
		own.ended = true
	default:
		own.used++
		own.Served, own.next = now, p.StreamSeq
	}
}

// dropRepeats forgets the deliveries that the next leader is going to make again, unless the
// client counts them. It needs the core's mutex.
func (c *carried) dropRepeats() {
	c.items = slices.DeleteFunc(c.items, func(d Delivery) bool {
		_, ofStream := d.Offset()
		return !d.Message.IsZero() && !d.Consumer.NoAck && !d.Consumer.Credited && !ofStream
	})
	c.session.wakeWriter()
}

func (c *carried) take(spare []Delivery) ([]Delivery, Epoch) {
	c.mu.Lock()
	defer c.mu.Unlock()
	due := c.items
	c.items = spare[:0]
	for i := range due {
		if d := &due[i]; d.Message.IsZero() && !d.Consumer.Credited {
			c.forget(d.Consumer)
		}
	}
	return due, 0
}

func (c *carried) withdraw(pick func(*Consumer) bool) (withdrawn []Delivery) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.items = slices.DeleteFunc(c.items, func(d Delivery) bool {
		if pick(d.Consumer) {
			withdrawn = append(withdrawn, d)
			return true
		}
		return false
	})
	return withdrawn
}

// The leader tells operators.
func (*carried) noteConsumer(*Consumer, bool)     {}
func (*carried) noteDelivery(*Channel, *Delivery) {}

// written has the leader send the next batch. That settles the last one's messages which
// need no acknowledgement.
func (c *carried) written(w Write, autoAcked []queue.Receipt, refill bool) {
	c.reportSoon()
	c.mu.Lock()
	l, batch := c.line, uint64(0)
	if !c.freed && len(c.items) == 0 && c.arrived > 0 {
		c.unwritten.add(-c.arrived)
		c.arrived = 0
	}
	if !c.freed && int64(w.held) != c.held {
		c.unwritten.add(int64(w.held) - c.held)
		c.held = int64(w.held)
	}
	if refill && len(c.items) == 0 && c.heard > c.inbox.written {
		batch, c.inbox.written = c.heard, c.heard
	}
	c.mu.Unlock()
	if l == nil {
		return
	}
	settlements, _ := appendSettlement(nil, queue.Settlement{Receipts: autoAcked}, l)
	if batch > 0 || len(settlements) > 0 {
		c.signal(l, &carry.Call{Op: carry.Written, Serial: batch, Settlements: settlements})
	}
}

// appendSettlement appends one for each channel's receipts that have come on the line, and
// reports whether any has not. It uses again the arrays that lie past the end.
func appendSettlement(all []carry.Settlement, s queue.Settlement, l *line) (_ []carry.Settlement, stale bool) {
	var last *carry.Settlement
	for i := range s.Receipts {
		r := &s.Receipts[i]
		tag := r.Remote & (1<<tagBits - 1)
		switch {
		case r.Consumer.NoAck:
			continue
		case r.Remote != remoteOf(l, tag):
			stale = true
			continue
		case last == nil || last.Channel != r.Consumer.Channel:
			all = slices.Grow(all, 1)[:len(all)+1]
			last = &all[len(all)-1]
			*last = carry.Settlement{Channel: r.Consumer.Channel, Outcome: s.Outcome, Tags: last.Tags[:0]}
			if s.Amendment != nil {
				last.Amendment = s.Amendment.Source
			}
		}
		last.Tags = append(last.Tags, tag)
	}
	return all, stale
}

func (c *carried) settle(s queue.Settlement) {
	if c.line == nil || c.failure != nil {
		return
	}
	c.settlements, _ = appendSettlement(c.settlements[:0], s, c.line)
	if len(c.settlements) == 0 {
		return
	}
	c.unanswered++
	if s.Amendment != nil || c.unanswered > maxUnanswered {
		c.exchange(c.line, &carry.Call{Op: carry.SettleAndAnswer, Settlements: c.settlements})
	} else {
		c.tell(&carry.Call{Op: carry.Settle, Settlements: c.settlements})
	}
}

func (c *carried) undeliver(unsent []Delivery) {
	var s queue.Settlement
	for i := range unsent {
		d := &unsent[i]
		if d.Message.IsZero() {
			continue
		}
		if d.Unsent() != s.Outcome {
			c.settle(s)
			s = queue.Settlement{Outcome: d.Unsent()}
		}
		s.Receipts = append(s.Receipts, d.Receipt)
	}
	c.settle(s)
}
