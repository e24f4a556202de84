package differential

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/settmq/settmq/internal/wire"
)

func (p *player) consumerCall(ch *channel, s step) (seen string, err error) {
	switch s.method {
	case qos:
		// RabbitMQ counts these against a new global prefetch, and never lets go of them.
		if s.has(global) && slices.ContainsFunc(ch.unacked, func(d delivery) bool { return d.consumer == "" }) {
			return "skipped", nil
		}
		return "ok", ch.Qos(s.prefetch, 0, s.has(global))
	case recoverAll:
		if p.splits(s.queue, ch.unacked) {
			return "skipped", nil
		}
		ch.unacked = nil
		return "ok", ch.Recover(true) //nolint:staticcheck // The library deprecates it, but applications still send it.
	case cancel:
		if len(ch.consumers) == 0 {
			return "skipped", nil
		}
		i := s.nth % len(ch.consumers)
		tag := ch.consumers[i].tag
		ch.consumers = slices.Delete(ch.consumers, i, i+1)
		return tag, ch.Cancel(tag, false)
	}
	deliveries, err := ch.Consume(p.own(s.queue), s.tag, s.has(autoAck), s.has(exclusive), false, false, s.table)
	if err == nil {
		ch.consumers = append(ch.consumers, consumer{s.tag, s.has(autoAck)})
		go func() {
			for range deliveries { // the tap has them
			}
		}()
	}
	return "ok", err
}

// splits reports whether a consumer could notice that RabbitMQ answers for the
// deliveries one consumer tag at a time, and delivers in between.
func (p *player) splits(queue string, deliveries []delivery) bool {
	consuming := func(second bool) bool {
		ch := p.channels[channelName(queue, second)]
		return ch != nil && len(ch.consumers) > 0
	}
	return firstOfAnother(deliveries) >= 0 && (consuming(false) || consuming(true))
}

// firstOfAnother returns the index of the first delivery to a second consumer, or -1.
func firstOfAnother(deliveries []delivery) int {
	return slices.IndexFunc(deliveries, func(d delivery) bool { return d.consumer != deliveries[0].consumer })
}

// busy reports whether closing the channel would change anything for its queue.
func (ch *channel) busy() bool {
	return ch != nil && !ch.IsClosed() && len(ch.unacked)+len(ch.consumers) > 0
}

// view is what a player can see between two steps.
type view struct {
	ready map[string]int // by queue; gone for one that has just been deleted
	text  string         // that, with the consumers and the methods that each channel has heard
}

const gone = -1

func (p *player) look() view {
	defer p.watch()()
	v := view{ready: map[string]int{}}
	var counts, lines []string
	for _, name := range slices.Sorted(maps.Keys(p.quorum)) {
		var q amqp.Queue
		ch, err := p.channel(topologyChannel)
		if err == nil {
			q, err = ch.QueueDeclarePassive(p.own(name), false, false, false, false, nil)
		}
		if refusal, ok := errors.AsType[*amqp.Error](err); ok && refusal.Code == amqp.NotFound {
			q.Messages = gone
		} else if err != nil {
			p.err = err
		}
		if p.quorum[name] {
			q.Consumers = 0 // RabbitMQ counts gets among them
		}
		v.ready[name] = q.Messages
		counts = append(counts, fmt.Sprintf("%s:%d/%d", name, q.Messages, q.Consumers))
	}
	for _, name := range slices.Sorted(maps.Keys(p.channels)) {
		ch := p.channels[name]
		ch.listen(p.socket.take(ch.number))
		for _, h := range ch.heard {
			lines = append(lines, fmt.Sprint("\n      ", name, ": ", h))
		}
	}
	v.text = strings.ReplaceAll(strings.Join(counts, " ")+strings.Join(lines, ""), p.prefix, "@")
	return v
}

// listen keeps the methods whose place among the others is certain.
func (ch *channel) listen(methods []heard) {
	for _, h := range methods {
		switch m := h.Method.(type) {
		case *wire.BasicDeliver:
			if !slices.Contains(ch.consumers, consumer{m.ConsumerTag, true}) {
				ch.unacked = append(ch.unacked, delivery{m.DeliveryTag, m.ConsumerTag})
			}
		case *wire.ExchangeDeclareOk, *wire.QueueDeclareOk, *wire.ChannelClose:
			continue // they answer the player's own questions, or are a step's outcome
		case *wire.BasicAck, *wire.BasicNack:
			continue // ahead of a channel's error, and RabbitMQ may not get to send them
		}
		ch.heard = append(ch.heard, h)
	}
}

// moveOn ends a step that the brokers agree on.
func (p *player) moveOn(v view) {
	for _, ch := range p.channels {
		ch.heard = nil
	}
	p.ready = v.ready
	for queue, ready := range v.ready {
		if ready == gone {
			p.forget(queue)
		}
	}
}
