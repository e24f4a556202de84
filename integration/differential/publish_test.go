package differential

import (
	"fmt"
	"slices"
	"strings"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/settmq/settmq/internal/wire"
)

// nowhere is a routing key that names no queue.
const nowhere = "@nowhere"

// publish sends all the messages, then waits for their confirms.
func (p *player) publish(ch *channel, publishes []step) (seen string, err error) {
	var confirms []*amqp.DeferredConfirmation
	for _, s := range publishes {
		m := amqp.Publishing{
			Headers: p.ownValue(s.table).(amqp.Table), Body: []byte(s.body),
			Priority: s.priority, Expiration: s.expiration, DeliveryMode: amqp.Persistent,
		}
		if s.has(transient) {
			m.DeliveryMode = amqp.Transient
		}
		confirm, err := ch.PublishWithDeferredConfirm(p.own(s.exchange), p.own(s.key), s.has(mandatory), false, m)
		if err != nil {
			return "", err
		}
		if confirm == nil {
			return "sent", ch.sync()
		}
		confirms = append(confirms, confirm)
	}
	var words []string
	for _, confirm := range confirms {
		words = append(words, map[bool]string{true: "ack", false: "nack"}[confirm.Wait()])
	}
	if ch.IsClosed() {
		return "", amqp.ErrClosed
	}
	frames := p.socket.take(ch.number)
	for i, h := range frames {
		if _, ok := h.Method.(*wire.BasicReturn); ok {
			n := slices.IndexFunc(publishes, func(s step) bool { return s.body == h.body })
			words = append(words, fmt.Sprint("; ", h, placeOfReturn(frames, i, publishes[:n], confirms[n].DeliveryTag)))
		}
	}
	return strings.Join(words, " "), nil
}

// placeOfReturn says where frames[i], the return of the message with the tag, stands
// among the confirms. Brokers need not agree on how confirms are grouped, or on the
// place of those that wait for a queue.
func placeOfReturn(frames []heard, i int, earlier []step, tag uint64) string {
	acks := func(tag uint64) func(heard) bool {
		return func(h heard) bool {
			ack, ok := h.Method.(*wire.BasicAck)
			return ok && (ack.DeliveryTag == tag || (ack.Multiple && ack.DeliveryTag > tag))
		}
	}
	own := slices.IndexFunc(frames, acks(tag))
	if slices.ContainsFunc(earlier, func(s step) bool { return s.key != nowhere }) {
		return fmt.Sprint(" before its ack=", own > i)
	}
	return fmt.Sprint(" next is its ack=", own == i+1, " after the ack before=", len(earlier) == 0 || slices.ContainsFunc(frames[:i], acks(tag-1)))
}
