package amqp10

import (
	"strconv"

	"github.com/settmq/settmq/internal/session"
	"github.com/settmq/settmq/internal/wire10"
)

// outlet is the broker's end of a link on which the client receives.
type outlet struct {
	// Fixed once the link is attached.
	consumer *session.Consumer // nil on a management link
	settled  bool
	maxSize  uint64 // 0 for no limit

	// Guarded by the connection's mutex.
	used, limit uint64 // the delivery count, which does not wrap here, and where credit ends
	drain       bool
	closed      bool
	failure     *wire10.Error // why the writer has closed it
	replies     replies
}

var outcomesOffered = wire10.Symbols(
	wire10.DescAccepted.Name(), wire10.DescRejected.Name(), wire10.DescReleased.Name(), wire10.DescModified.Name())

// openSource opens a link on which the client receives.
func (l *link) openSource(a *wire10.Attach, answer wire10.Attach) error {
	if a.Source.IsNull() {
		// That is how a client asks for a durable subscription that it has left.
		return wire10.NotFound.Errorf("the link has no source")
	}
	var source wire10.Terminus
	if err := source.Decode(a.Source); err != nil {
		return malformed(err)
	}
	ch := l.channel
	l.out = &outlet{settled: a.SendMode == wire10.SendSettled, maxSize: a.MaxMessageSize}
	answer.MaxMessageSize = a.MaxMessageSize
	if source.Address.Value == managementAddress {
		if err := l.joinPair(a, &answer); err != nil {
			return err
		}
		l.out.settled, answer.SendMode = true, wire10.SendSettled
		ch.send(answer)
		return nil
	}

	sub := session.Subscription{Tag: strconv.FormatUint(uint64(l.handle), 10), NoAck: l.out.settled}
	if err := readWishes(&sub, source.Filter, a.Properties); err != nil {
		return err
	}
	queue, err := l.findSource(&source)
	if err != nil {
		return err
	}
	sub.Discards = l.temporary != "" && !source.Dynamic // nobody else knows of a subscription's queue
	source.DefaultOutcome, source.Outcomes = wire10.Released, outcomesOffered
	answer.Offered = wire10.Symbols("AMQP_FILTEX_PROP_V1_0", "AMQP_FILTEX_SQL_V1_0")
	return ch.Attach(queue, sub, func(consumer *session.Consumer) {
		if queue == session.ReplyTo {
			describeDynamic(&source, consumer.Queue.Name, capabilityVolatile)
		}
		l.out.consumer, ch.consumers[consumer] = consumer, l
		answer.Source = source.As(wire10.DescSource)
		ch.conn.encode(ch.number, answer)
	})
}

// findSource returns the queue to consume from, and makes source say what it is.
func (l *link) findSource(source *wire10.Terminus) (queue string, err error) {
	switch {
	case source.Dynamic && source.Capabilities.Has(capabilityVolatile):
		return session.ReplyTo, nil
	case source.Dynamic:
		err = l.declareTemporary(dynamicPrefix)
		describeDynamic(source, l.temporary, capabilityTemporary)
		return l.temporary, err
	}
	c, topic := l.channel.conn, source.Capabilities.Has(capabilityTopic)
	from, fault := parseAddress(source.Address.Value, topic)
	switch _, isQueue := from.queue(); {
	case fault != nil:
		return "", fault
	case isQueue:
		return from.key, c.findQueue(from, source.Distribution)
	case topic && source.Durable > 0:
		return "", wire10.NotImplemented.Errorf("durable subscriptions are not supported: bind a queue to the exchange, and receive from that")
	case from.exchange == "":
		return "", wire10.InvalidField.Errorf("bad address '%s': it names no queue", source.Address.Value)
	}
	if err := l.declareTemporary(""); err != nil {
		return "", err
	}
	source.Durable, source.Expiry = 0, "link-detach"
	return l.temporary, c.Session.Bind(session.BindingDefinition{Source: from.exchange, Destination: l.temporary, Key: from.key})
}

// findQueue refuses a link that wants to look at messages and leave them, as a JMS
// QueueBrowser does, unless that is what the queue does anyway. RabbitMQ lets it consume them.
func (c *conn) findQueue(from address, distribution string) error {
	if distribution != "copy" {
		return c.ensureQueue(from)
	}
	q, err := c.Session.Nodes().DescribeQueue(from.key)
	if err == nil && q.Type != session.Stream {
		return wire10.NotImplemented.Errorf("the distribution mode 'copy' is only for streams: to browse a queue, use 'settmq peek' or the HTTP API")
	}
	return err
}

// closeOutlet returns to its queue all that the link has been given and has not settled.
func (l *link) closeOutlet() {
	ch, out := l.channel, l.out
	mu := &ch.conn.Mu
	mu.Lock()
	out.closed = true
	ch.dropHeld(func(other *link) bool { return other == l })
	mu.Unlock()
	if out.consumer != nil {
		ch.Detach(out.consumer)
	}
	mu.Lock()
	delete(ch.consumers, out.consumer)
	resume := ch.sendHeld() // what waited behind a message of this link
	mu.Unlock()
	if resume {
		ch.Resume()
	}
}
