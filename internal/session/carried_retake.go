package session

import (
	"slices"

	"github.com/settmq/settmq/internal/carry"
	"github.com/settmq/settmq/internal/queue"
)

// A new leader delivers again what was unsettled, which MQTT's QoS 2 does not allow. So before
// such a session subscribes to its queue, it gets those messages from the head of it, and gives
// the receipts that it has the new leader's tags. A message is known by its sequence number,
// which lasts, since with QoS 2 it is delivered only once it is committed.

// retaking is what is left to do after Open.
type retaking struct {
	consumer carry.Consumer
	last     uint64 // the highest sequence number
}

// eachExactlyOnce visits the receipts whose messages the client must not get again.
func (m *carriedMQTT) eachExactlyOnce(visit func(*queue.Receipt)) {
	c, own := m.core, MQTTQueues(m.client.ID)[1]
	ofOwnQueue := func(r *queue.Receipt) {
		if r.Consumer.Tag == own {
			visit(r)
		}
	}
	c.session.mu.Lock()
	defer c.session.mu.Unlock()
	if ch := c.session.channels[m.channel]; ch != nil {
		for _, tag := range m.client.ExactlyOnce() {
			if i, unsettled := ch.unacked.find(tag); unsettled {
				ofOwnQueue(&ch.unacked.all[i].receipt)
			}
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, p := range c.pending {
		for i := 0; p.steps != nil && i < len(p.steps.taken); i++ {
			ofOwnQueue(&p.steps.taken[i])
		}
	}
}

// planRetaking takes the consumer out of a call of Open, or returns nil if there is no need.
func (m *carriedMQTT) planRetaking(open *carry.Ask) *retaking {
	var last uint64
	m.eachExactlyOnce(func(r *queue.Receipt) { last = max(last, r.Seq()) })
	own := MQTTQueues(m.client.ID)[1]
	i := slices.IndexFunc(open.Consumers, func(c carry.Consumer) bool { return c.Tag == own })
	if last == 0 || i < 0 {
		return nil
	}
	plan := &retaking{open.Consumers[i], last}
	open.Consumers = slices.Delete(open.Consumers, i, i+1)
	return plan
}

// retake returns nil too if the line is lost meanwhile.
func (m *carriedMQTT) retake(l *line, plan *retaking) error {
	c, got := m.core, map[uint64]queue.Parcel{}
	for seq := uint64(0); seq < plan.last; {
		n := c.exchange(l, &carry.Call{Op: carry.Get, Channel: m.channel, Ask: &carry.Ask{Name: plan.consumer.Queue}})
		if n == nil || len(n.Deliveries) == 0 { // the subscription tells why, if there is a reason
			break
		}
		p := &n.Deliveries[0].Parcel
		seq, got[p.Seq] = p.Seq, queue.Parcel{Tag: p.Tag, Redelivered: p.Redelivered}
	}
	m.eachExactlyOnce(func(r *queue.Receipt) {
		if p, again := got[r.Seq()]; again && p.Redelivered {
			r.Remote = remoteOf(l, p.Tag)
			delete(got, r.Seq())
		}
	})
	var others []carry.Settlement
	for _, p := range got {
		d := Delivery{Redelivered: p.Redelivered}
		others = append(others, carry.Settlement{Channel: m.channel, Outcome: d.Unsent(), Tags: []uint64{p.Tag}})
	}
	c.signal(l, &carry.Call{Op: carry.Settle, Settlements: others})
	n := c.exchange(l, &carry.Call{Op: carry.Subscribe, Ask: &carry.Ask{Consumers: []carry.Consumer{plan.consumer}}})
	return errorOf(answerOf(n).Fault)
}
