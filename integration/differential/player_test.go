package differential

import (
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"net/http"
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
	api       string // the address of its HTTP API, if known
	restart   func() // nil if it is never restarted
}

// player performs steps on one broker and describes what it sees.
type player struct {
	target
	prefix string
	socket *tap
	conn   *amqp.Connection
	// channels holds two channels for each queue's gets, consumers and answers, so that
	// no step requeues into two queues at once, and some for the other methods.
	channels map[string]*channel
	quorum   map[string]bool // for each queue that exists
	ready    map[string]int  // by queue, after the last step
	refusing map[string]bool // the queues for which a policy has had reject-publish
	policies map[string]bool // the paths of those to clean up
	declared map[string]bool // every name to clean up
	err      error           // why the broker can no longer be played against
}

type channel struct {
	*amqp.Channel
	number    uint16
	closed    chan *amqp.Error
	heard     []heard // and not yet compared
	unacked   []delivery
	consumers []consumer
}

type delivery struct {
	tag      uint64
	consumer string // empty for a get
}

type consumer struct {
	tag     string
	autoAck bool
}

// outcome is what a step showed. Only seen is compared; note helps the reader.
type outcome struct{ seen, note string }

const (
	topologyChannel  = "topology"
	confirmedChannel = "confirmed"
	plainChannel     = "plain"
)

func newPlayer(t target) *player {
	p := &player{target: t, prefix: "diff-" + rand.Text()[:10] + "-", quorum: map[string]bool{}, policies: map[string]bool{}, declared: map[string]bool{}}
	p.refusing = map[string]bool{}
	p.connect()
	return p
}

func (p *player) connect() {
	p.channels = map[string]*channel{}
	p.conn, p.err = amqp.DialConfig(p.url, amqp.Config{Dial: func(network, address string) (net.Conn, error) {
		socket, err := amqp.DefaultDial(patience)(network, address)
		p.socket = newTap(socket)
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
		p.connect()
		if p.err != nil {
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
	for path := range p.policies {
		err = errors.Join(err, p.request(http.MethodDelete, path, nil))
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
	ch := &channel{Channel: opened, number: p.socket.latestChannel(), closed: opened.NotifyClose(make(chan *amqp.Error, 1))}
	p.channels[name] = ch
	if name == confirmedChannel {
		err = ch.Confirm(false)
	}
	return ch, err
}

// sync returns once the broker has handled what was sent on the channel.
func (ch *channel) sync() error {
	return ch.ExchangeDeclarePassive("amq.direct", "direct", true, false, false, false, nil)
}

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

func channelName(queue string, second bool) string {
	if second {
		return queue + "/second"
	}
	return queue
}

func (p *player) perform(s step) outcome {
	name := topologyChannel
	switch s.method {
	case restart:
		return p.reconnect()
	case setPolicy:
		return p.setPolicy(s)
	case get, ack, nack, reject, recoverAll, qos, consume, cancel, closeChannel, deleteQueue:
		name = channelName(s.queue, s.has(second))
	case publish, burst:
		name = confirmedChannel
		if s.has(unconfirmed) {
			name = plainChannel
		}
	}
	defer p.watch()()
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
		if ch.busy() {
			return outcome{seen: "skipped"}
		}
	}
	p.err = p.conn.CloseDeadline(time.Now().Add(patience))
	if p.err == nil {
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
		}
		return fmt.Sprint(q.Messages, " messages"), err
	case deleteQueue:
		return p.deleteQueue(ch, s)
	case purge:
		n, err := ch.QueuePurge(queue, false)
		return fmt.Sprint(n, " messages"), err
	case publish:
		return p.publish(ch, []step{s})
	case burst:
		return p.publish(ch, s.publishes)
	case get:
		// RabbitMQ's quorum queues still count what expires on reaching the head.
		d, ok, err := ch.Get(queue, s.has(autoAck))
		if ok && !s.has(autoAck) {
			ch.unacked = append(ch.unacked, delivery{tag: d.DeliveryTag})
		}
		if !ok || p.quorum[s.queue] {
			return "ok", err
		}
		return fmt.Sprint(d.MessageCount, " left"), err
	case qos, consume, cancel, recoverAll:
		return p.consumerCall(ch, s)
	case closeChannel:
		// RabbitMQ returns tag 10 of a quorum queue's gets before tag 9. They agree about a nack.
		if n := len(ch.unacked); n > 0 && p.quorum[s.queue] && ch.unacked[n-1].tag > 9 && len(ch.consumers) == 0 {
			if err := ch.Nack(0, true, true); err != nil {
				return "", err
			}
		}
		return "ok", ch.Close()
	}
	return p.answer(ch, s)
}

func (p *player) deleteQueue(ch *channel, s step) (string, error) {
	// A condition on a quorum queue would close the whole connection.
	classic := !p.quorum[s.queue]
	n, err := ch.QueueDelete(p.own(s.queue), classic && s.has(ifUnused), classic && s.has(ifEmpty), false)
	if err != nil {
		return "", err
	}
	return fmt.Sprint(n, " messages"), nil
}

// forget closes the channels of a queue that has gone. RabbitMQ would apply answers
// to old deliveries to a new queue of its name.
func (p *player) forget(queue string) {
	defer p.watch()()
	delete(p.quorum, queue)
	for _, second := range []bool{false, true} {
		if ch := p.channels[channelName(queue, second)]; ch != nil && p.err == nil {
			p.err = ch.Close()
			delete(p.channels, channelName(queue, second))
		}
	}
}

func (p *player) answer(ch *channel, s step) (seen string, err error) {
	tag, many := uint64(1000), s.has(multiple)
	if n := len(ch.unacked); s.has(unknownTag) && n > 0 && p.quorum[s.queue] && ch.unacked[n-1].tag > 9 {
		return "skipped", nil // it would close the channel; see closeChannel in call
	}
	if !s.has(unknownTag) {
		if len(ch.unacked) == 0 {
			return "skipped", nil
		}
		last := s.nth % len(ch.unacked)
		first := last
		many = many && !p.splits(s.queue, ch.unacked[:last+1])
		if many {
			first = 0
		}
		tag = ch.unacked[last].tag
		ch.unacked = slices.Delete(ch.unacked, first, last+1)
	}
	switch s.method {
	case ack:
		err = ch.Ack(tag, many)
	case nack:
		err = ch.Nack(tag, many, s.has(requeue))
	default:
		err = ch.Reject(tag, s.has(requeue))
	}
	if err == nil {
		err = ch.sync()
	}
	return fmt.Sprint("tag ", tag), err
}
