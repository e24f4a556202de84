package differential

import (
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"net"
	"slices"
	"strings"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

// patience bounds one step. Only a broker that hangs uses it up.
const patience = 30 * time.Second

// target is a broker to play against.
type target struct {
	name, url string
	restart   func() // nil if it is never restarted
}

// player performs steps on one broker and describes what it sees.
type player struct {
	target
	prefix string
	socket net.Conn
	conn   *amqp.Connection
	// channels holds a channel for each queue's gets and their answers, so that
	// no step requeues into two queues at once, and some for the other methods.
	channels  map[string]*channel
	quorum    map[string]bool // for each queue that exists
	unlimited map[string]bool // whether a queue has no delivery limit
	declared  map[string]bool // every name to clean up
	err       error           // why the broker can no longer be played against
}

type channel struct {
	*amqp.Channel
	closed  chan *amqp.Error
	returns chan amqp.Return
	unacked []uint64
}

// outcome is what a step showed. Only seen is compared; note helps the reader.
type outcome struct{ seen, note string }

const (
	topologyChannel  = "topology"
	confirmedChannel = "confirmed"
	plainChannel     = "plain"
)

func newPlayer(t target) *player {
	p := &player{target: t, prefix: "diff-" + rand.Text()[:10] + "-", quorum: map[string]bool{}, unlimited: map[string]bool{}, declared: map[string]bool{}}
	p.connect()
	return p
}

func (p *player) connect() {
	p.channels = map[string]*channel{}
	p.conn, p.err = amqp.DialConfig(p.url, amqp.Config{Dial: func(network, address string) (_ net.Conn, err error) {
		p.socket, err = amqp.DefaultDial(patience)(network, address)
		return p.socket, err
	}})
}

// watch cuts the connection unless stop is called in time. The client has no
// other way to give up on a reply.
func (p *player) watch() (stop func() bool) {
	socket := p.socket
	return time.AfterFunc(patience, func() { _ = socket.Close() }).Stop
}

// cleanUp deletes what the player declared, and disconnects.
func (p *player) cleanUp() error {
	if p.conn == nil || p.conn.IsClosed() {
		if p.connect(); p.err != nil {
			return p.err
		}
	}
	defer p.watch()()
	ch, err := p.conn.Channel()
	for name := range p.declared {
		if err != nil {
			break
		}
		if slices.Contains(queueNames, name) {
			_, err = ch.QueueDelete(p.own(name), false, false, false)
		} else {
			err = ch.ExchangeDelete(p.own(name), false, false)
		}
	}
	return errors.Join(err, p.conn.Close())
}

func (p *player) channel(name string) (*channel, error) {
	if ch := p.channels[name]; ch != nil && !ch.IsClosed() {
		return ch, nil
	}
	opened, err := p.conn.Channel()
	if err != nil {
		return nil, err
	}
	ch := &channel{
		Channel: opened,
		closed:  opened.NotifyClose(make(chan *amqp.Error, 1)),
		returns: opened.NotifyReturn(make(chan amqp.Return, 16)),
	}
	p.channels[name] = ch
	if name == confirmedChannel {
		err = ch.Confirm(false)
	}
	return ch, err
}

// sync returns once the broker has handled what was sent on the channel.
func (ch *channel) sync() error { return ch.Qos(0, 0, false) }

// own puts the player's prefix on the names in s.
func (p *player) own(s string) string { return strings.ReplaceAll(s, "@", p.prefix) }

func (p *player) ownValue(value any) any {
	switch v := value.(type) {
	case string:
		return p.own(v)
	case []any:
		owned := []any{}
		for _, item := range v {
			owned = append(owned, p.ownValue(item))
		}
		return owned
	case amqp.Table:
		owned := amqp.Table{}
		for name, item := range v {
			owned[name] = p.ownValue(item)
		}
		return owned
	}
	return value
}

func (p *player) perform(s step) outcome {
	if s.method == restart {
		return p.reconnect()
	}
	defer p.watch()()
	name := topologyChannel
	switch s.method {
	case get, ack, nack, reject, closeChannel:
		name = s.queue
	case publish:
		if name = confirmedChannel; s.has(unconfirmed) {
			name = plainChannel
		}
	}
	ch, err := p.channel(name)
	if err != nil {
		p.err = err
		return outcome{seen: "no channel"}
	}
	seen, err := p.call(ch, s)
	if err == nil {
		return outcome{seen: strings.ReplaceAll(seen, p.prefix, "@")}
	}
	// A call that finds the channel closed already does not say why.
	if ch.IsClosed() {
		if reason := <-ch.closed; reason != nil {
			err = reason
		}
	}
	var refusal *amqp.Error
	if !errors.As(err, &refusal) || p.conn.IsClosed() {
		p.err = err
		return outcome{seen: "connection lost"}
	}
	return outcome{fmt.Sprint("error ", refusal.Code), strings.ReplaceAll(refusal.Reason, p.prefix, "@")}
}

func (p *player) reconnect() outcome {
	for _, ch := range p.channels {
		if len(ch.unacked) > 0 && !ch.IsClosed() {
			return outcome{seen: "skipped"}
		}
	}
	if p.err = p.conn.CloseDeadline(time.Now().Add(patience)); p.err == nil {
		if p.restart != nil {
			p.restart()
		}
		p.connect()
	}
	return outcome{seen: "ok"}
}

func (p *player) call(ch *channel, s step) (seen string, err error) {
	exchange, queue, key := p.own(s.exchange), p.own(s.queue), p.own(s.key)
	table := p.ownValue(s.table).(amqp.Table)
	switch s.method {
	case declareExchange:
		p.declared[s.exchange] = true
		return "ok", ch.ExchangeDeclare(exchange, s.kind, !s.has(transient), s.has(autoDelete), s.has(internal), false, table)
	case deleteExchange:
		return "ok", ch.ExchangeDelete(exchange, s.has(ifUnused), false)
	case bindExchange:
		return "ok", ch.ExchangeBind(p.own(s.destination), key, exchange, false, table)
	case unbindExchange:
		return "ok", ch.ExchangeUnbind(p.own(s.destination), key, exchange, false, table)
	case bindQueue:
		return "ok", ch.QueueBind(queue, key, exchange, false, table)
	case unbindQueue:
		return "ok", ch.QueueUnbind(queue, key, exchange, table)
	case declareQueue:
		p.declared[s.queue] = true
		q, err := ch.QueueDeclare(queue, !s.has(transient), s.has(autoDelete), false, false, table)
		if err == nil {
			p.quorum[s.queue] = table["x-queue-type"] == "quorum"
			p.unlimited[s.queue] = s.liftsDeliveryLimit()
		}
		// There are no consumers, but RabbitMQ's quorum queues count gets as such.
		return fmt.Sprint(q.Messages, " messages"), err
	case deleteQueue:
		return p.deleteQueue(ch, s)
	case purge:
		n, err := ch.QueuePurge(queue, false)
		return fmt.Sprint(n, " messages"), err
	case publish:
		return ch.publish(exchange, key, table, s)
	case get:
		return ch.get(queue, s.has(autoAck), p.quorum[s.queue])
	case closeChannel:
		// With no delivery limit, a close sends what a get took to the back here and
		// to the front in RabbitMQ, which also returns tag 10 of a quorum queue before
		// tag 9. They agree about a nack.
		if n := len(ch.unacked); n > 0 && (p.unlimited[s.queue] || (p.quorum[s.queue] && ch.unacked[n-1] > 9)) {
			if err := ch.Nack(0, true, true); err != nil {
				return "", err
			}
		}
		return "ok", ch.Close()
	}
	return ch.answer(s)
}

func (p *player) deleteQueue(ch *channel, s step) (string, error) {
	// A condition on a quorum queue would close the whole connection.
	classic := !p.quorum[s.queue]
	n, err := ch.QueueDelete(p.own(s.queue), classic && s.has(ifUnused), classic && s.has(ifEmpty), false)
	if err != nil {
		return "", err
	}
	delete(p.quorum, s.queue)
	// RabbitMQ would apply answers to old deliveries to a new queue of this name.
	if old := p.channels[s.queue]; old != nil {
		err = old.Close()
	}
	return fmt.Sprint(n, " messages"), err
}

func (ch *channel) publish(exchange, key string, headers amqp.Table, s step) (string, error) {
	m := amqp.Publishing{Headers: headers, Body: []byte(s.body), Priority: s.priority, Expiration: s.expiration, DeliveryMode: amqp.Persistent}
	if s.has(transient) {
		m.DeliveryMode = amqp.Transient
	}
	confirm, err := ch.PublishWithDeferredConfirm(exchange, key, s.has(mandatory), false, m)
	seen := "sent"
	switch {
	case err != nil:
	case confirm == nil:
		err = ch.sync()
	case confirm.Wait():
		seen = "ack"
	case ch.IsClosed():
		err = amqp.ErrClosed
	default:
		seen = "nack"
	}
	// A return comes before the confirm, so it is here by now.
	for len(ch.returns) > 0 {
		r := <-ch.returns
		seen += fmt.Sprintf(", returned %d %s exchange=%s key=%s mode=%d priority=%d expiration=%s %s",
			r.ReplyCode, r.Body, r.Exchange, r.RoutingKey, r.DeliveryMode, r.Priority, r.Expiration, show(r.Headers))
	}
	return seen, err
}

func (ch *channel) get(queue string, autoAck, quorum bool) (string, error) {
	d, ok, err := ch.Get(queue, autoAck)
	if !ok {
		return "empty", err
	}
	if !autoAck {
		ch.unacked = append(ch.unacked, d.DeliveryTag)
	}
	left := fmt.Sprint(d.MessageCount)
	if quorum {
		left = "?" // RabbitMQ still counts what expires on reaching the head
	}
	return fmt.Sprintf("%s tag=%d left=%s redelivered=%v exchange=%s key=%s mode=%d priority=%d expiration=%s %s",
		d.Body, d.DeliveryTag, left, d.Redelivered, d.Exchange, d.RoutingKey,
		d.DeliveryMode, d.Priority, d.Expiration, show(d.Headers)), nil
}

func (ch *channel) answer(s step) (seen string, err error) {
	tag := uint64(1000)
	if !s.has(unknownTag) {
		if len(ch.unacked) == 0 {
			return "skipped", nil
		}
		last := s.nth % len(ch.unacked)
		first := last
		if s.has(multiple) {
			first = 0
		}
		tag = ch.unacked[last]
		ch.unacked = slices.Delete(ch.unacked, first, last+1)
	}
	switch s.method {
	case ack:
		err = ch.Ack(tag, s.has(multiple))
	case nack:
		err = ch.Nack(tag, s.has(multiple), s.has(requeue))
	default:
		err = ch.Reject(tag, s.has(requeue))
	}
	if err == nil {
		err = ch.sync()
	}
	return fmt.Sprint("tag ", tag), err
}

// counts returns the number of ready messages in each queue.
func (p *player) counts() map[string]int {
	defer p.watch()()
	counts := map[string]int{}
	for _, name := range slices.Sorted(maps.Keys(p.quorum)) {
		var q amqp.Queue
		ch, err := p.channel(topologyChannel)
		if err == nil {
			q, err = ch.QueueDeclarePassive(p.own(name), false, false, false, false, nil)
		}
		if err != nil {
			p.err = err
			break
		}
		counts[name] = q.Messages
	}
	return counts
}
