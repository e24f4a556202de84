package mqtt

import (
	"github.com/rs/zerolog"

	"github.com/settmq/settmq/internal/auth"
	"github.com/settmq/settmq/internal/field"
	"github.com/settmq/settmq/internal/mqtt/packet"
	"github.com/settmq/settmq/internal/session"
	"github.com/settmq/settmq/internal/topic"
)

const (
	// A subscriber with QoS 0 that falls further behind than this loses its oldest messages.
	lagMessages = 1_000_000
	lagBytes    = 64 << 20
	// sharePrefetch is how many unacknowledged messages one member of a shared subscription holds.
	sharePrefetch = 64
)

var classic = field.Field{Name: "x-queue-type", Value: field.String("classic")}

// queueArguments are those of a session's two queues, and shareArguments those of a shared subscription's.
var (
	queueArguments = [2]field.Table{
		{{Name: "x-max-length", Value: field.Int(lagMessages)}, {Name: "x-max-length-bytes", Value: field.Int(lagBytes)}, classic},
		{classic},
	}
	shareArguments = field.Table{{Name: session.MQTTShareArgument, Value: field.Bool(true)}, classic}
)

// changeSubscriptions answers a SUBSCRIBE or an UNSUBSCRIBE, once it is on disk if the session is.
func (c *client) changeSubscriptions(t packet.Type, body []byte) error {
	asked, err := packet.ParseSubscribe(c.version, t, body)
	if err != nil {
		return err
	}
	id := asked.Properties.Number(packet.SubscriptionID, 0)
	codes := make([]packet.Code, len(asked.Subscriptions))
	var firstRefusal error
	for i, s := range asked.Subscriptions {
		if t == packet.TypeSubscribe {
			codes[i], err = c.subscribe(s, id)
		} else {
			codes[i], err = c.unsubscribe(s.Filter)
		}
		if err == nil {
			continue
		}
		refusal, told := refusalOf(err)
		if !told || refusal.Code == packet.ProtocolError || (t == packet.TypeUnsubscribe && c.version != packet.V5) {
			return err
		}
		codes[i] = refusal.Code
		if firstRefusal == nil {
			firstRefusal = err
		}
	}
	if firstRefusal != nil {
		c.Log(zerolog.WarnLevel).Stringer("packet", t).Err(firstRefusal).Msg("a topic filter is refused")
	}
	if c.mqtt.Stored() {
		if err := c.Session.AwaitCommit(); err != nil {
			return err
		}
	}
	c.send(func(dst []byte) []byte { return asked.AppendAnswer(dst, c.version, codes) })
	c.replay()
	return nil
}

// subscribe returns the QoS that it has granted.
func (c *client) subscribe(asked packet.Subscription, id uint32) (packet.Code, error) {
	s, err := c.newSubscription(asked, id)
	if err != nil {
		return 0, err
	}
	if s.shared() && s.NoLocal {
		return 0, packet.ProtocolError.Errorf("a shared subscription cannot have No Local")
	}
	earlier := c.subscriptions[s.Filter]
	if s.shared() {
		err = c.join(s, earlier)
	} else {
		err = c.bind(s, earlier)
	}
	if err != nil {
		return 0, err
	}
	if !s.shared() && (s.RetainHandling == packet.RetainedAlways || (s.RetainHandling == packet.RetainedIfNew && earlier == nil)) {
		c.replays.add(s.Filter)
	}
	return packet.Code(s.QoS), nil
}

// mayRead checks the whole key of a filter, of which the binding may have only the start.
func (c *client) mayRead(s *subscription) error {
	filter, _ := topicFilter(s.Filter) // it has been checked
	return c.mqtt.CheckTopic(auth.Read, s.bound.Source, topic.Key(filter))
}

// bind adds the new binding before it removes an earlier one, so that no message falls between them.
func (c *client) bind(s, earlier *subscription) error {
	err := c.mayRead(s)
	if queue := min(s.QoS, 1); err == nil && !c.consuming[queue] {
		err = c.mqtt.DeclareOwnQueue(s.queue, queueArguments[queue])
		if err == nil {
			err = c.consumeOwn(int(queue))
		}
	}
	if err != nil {
		return err
	}
	c.replace(earlier, s) // first, so that the first message finds its options
	if err := c.Session.Bind(s.bound); err != nil {
		c.replace(s, earlier)
		return err
	}
	return c.unbindReplaced(earlier, s)
}

func (c *client) unbindReplaced(earlier, s *subscription) error {
	if earlier == nil || (earlier.queue == s.queue && earlier.bound.Arguments.Equal(s.bound.Arguments)) {
		return nil
	}
	return c.Session.Unbind(earlier.bound)
}

func (c *client) consumeOwn(queue int) error {
	err := c.consume(c.queues[queue], queue == 0, 0)
	c.consuming[queue] = err == nil
	return err
}

// consume adds a consumer whose tag is its queue's name.
func (c *client) consume(queue string, noAck bool, prefetch int) error {
	c.mqtt.SetPrefetch(prefetch)
	return c.mqtt.Subscribe(queue, session.Subscription{Tag: queue, NoAck: noAck}, func() {})
}

func (c *client) join(s, earlier *subscription) error {
	err := c.mayRead(s)
	if err == nil {
		err = c.mqtt.Join(s.queue, s.membership())
	}
	if err != nil {
		return err
	}
	c.mqtt.Cancel(s.queue, func() {})
	if err = c.consumeShared(s, earlier); err != nil {
		c.unjoin(s)
	}
	return err
}

func (c *client) consumeShared(s, earlier *subscription) error {
	c.replace(earlier, s)
	_, err := c.Session.DeclareQueue(session.QueueDeclaration{Name: s.queue, Durable: true, Arguments: shareArguments})
	if err == nil {
		err = c.Session.Bind(s.bound)
	}
	if err == nil {
		err = c.consume(s.queue, s.QoS == 0, sharePrefetch)
	}
	return err
}

func (c *client) unjoin(s *subscription) {
	c.mqtt.Cancel(s.queue, func() {})
	c.mqtt.Unjoin(s.queue)
	c.replace(s, nil)
}

func (c *client) unsubscribe(filter string) (packet.Code, error) {
	s := c.subscriptions[filter]
	switch {
	case s == nil:
		return packet.NoSubscription, nil
	case s.shared():
		c.unjoin(s)
		return packet.Success, nil
	}
	err := c.Session.Unbind(s.bound)
	if err == nil {
		c.replace(s, nil)
		c.replays.remove(filter)
	}
	return packet.Success, err
}

// replace puts one subscription in the place of another with its filter. Either may be nil.
func (c *client) replace(earlier, s *subscription) {
	o := &c.outbound
	c.Mu.Lock()
	defer c.Mu.Unlock()
	if earlier != nil {
		delete(c.subscriptions, earlier.Filter)
		if earlier.shared() {
			delete(o.shares, earlier.queue)
		} else {
			o.filters.Remove(earlier.Filter, earlier)
		}
	}
	if s == nil {
		return
	}
	if c.subscriptions == nil {
		c.subscriptions = map[string]*subscription{}
	}
	c.subscriptions[s.Filter], o.particular = s, o.particular || s.particular()
	switch {
	case !s.shared():
		o.filters.Add(s.Filter, s)
	case o.shares == nil:
		o.shares = map[string]*subscription{s.queue: s}
	default:
		o.shares[s.queue] = s
	}
}

// resumeSubscriptions reads them back from the session's bindings and memberships. If one of
// the latter cannot be taken up, the client is refused, or it would think that it still had it.
func (c *client) resumeSubscriptions() error {
	for queue, name := range c.queues {
		bindings, exists := c.mqtt.Bindings(name)
		for _, b := range bindings {
			if s := c.subscriptionOf(b, queue); s != nil {
				earlier := c.subscriptions[s.Filter] // a crash has come between the two steps of bind
				c.replace(earlier, s)
				if err := c.unbindReplaced(earlier, s); err != nil {
					return err
				}
			}
		}
		if exists {
			if err := c.consumeOwn(queue); err != nil {
				return err
			}
		}
	}
	for _, membership := range c.mqtt.Shares() {
		s, err := c.subscriptionOfMember(membership)
		if err == nil {
			err = c.consumeShared(s, nil)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
