package mqtt

import (
	"strings"

	"github.com/settmq/settmq/binding"
	"github.com/settmq/settmq/internal/field"
	"github.com/settmq/settmq/internal/mqtt/packet"
	"github.com/settmq/settmq/internal/session"
	"github.com/settmq/settmq/internal/topic"
)

const (
	sharePrefix = "$share/"
	// optionsArgument is the argument of a binding in which RabbitMQ keeps the options.
	optionsArgument = "x-mqtt-subscription-opts"
)

// subscription never changes once a connection has it.
type subscription struct {
	packet.Subscription
	id    uint32
	queue string
	// bound is its binding. That of a shared subscription belongs to all its members.
	bound session.BindingDefinition
}

func (s *subscription) shared() bool { return strings.HasPrefix(s.Filter, sharePrefix) }

// particular reports whether a message that matches is sent in any other way than its queue implies.
func (s *subscription) particular() bool {
	return s.QoS == 2 || s.NoLocal || s.RetainAsPublished || s.id != 0
}

// topicFilter returns what topics are matched against: the filter without a share's name.
func topicFilter(filter string) (string, error) {
	if rest, shared := strings.CutPrefix(filter, sharePrefix); shared {
		var name string
		name, filter, _ = strings.Cut(rest, "/")
		if topic.CheckName(name) != nil {
			return "", packet.BadFilter.Errorf("a shared subscription is written $share/name/filter, with no wildcard in the name")
		}
	}
	if err := topic.CheckFilter(filter); err != nil {
		return "", packet.BadFilter.Errorf("%v", err)
	}
	return filter, nil
}

func (c *client) newSubscription(asked packet.Subscription, id uint32) (*subscription, error) {
	s := &subscription{Subscription: asked, id: id, queue: c.queues[min(asked.QoS, 1)]}
	s.Filter = strings.Clone(s.Filter)
	filter, err := topicFilter(s.Filter)
	if err != nil {
		return nil, err
	}
	arguments := field.Table{{Name: binding.FilterArgument, Value: field.String(filter)}}
	if s.shared() {
		// What a lost member had not acknowledged goes to another, so it may arrive twice.
		s.QoS, s.queue = min(s.QoS, 1), session.MQTTQueue(s.Filter, "-shared")
	} else if s.particular() {
		arguments = append(arguments, s.options())
	}
	s.bound = session.BindingDefinition{Source: c.config.Exchange, Destination: s.queue, Key: topic.Cut(topic.Key(filter)), Arguments: arguments}
	return s, nil
}

func (s *subscription) options() field.Field {
	return field.Field{Name: optionsArgument, Value: field.Nested(field.Table{
		{Name: "id", Value: field.Int(int64(s.id))},
		{Name: "no-local", Value: field.Bool(s.NoLocal)},
		{Name: "qos", Value: field.Int(int64(s.QoS))},
		{Name: "retain-as-published", Value: field.Bool(s.RetainAsPublished)},
	})}
}

// readOptions takes what a table has under optionsArgument. A client of AMQP may have put anything there.
func (s *subscription) readOptions(arguments field.Table) {
	value, _ := arguments.Get(optionsArgument)
	options, _ := value.AsTable()
	for _, option := range options {
		n, _ := option.Value.AsInt()
		set, _ := option.Value.AsBool()
		switch option.Name {
		case "id":
			s.id = uint32(min(max(n, 0), packet.MaxLength))
		case "no-local":
			s.NoLocal = set
		case "qos":
			s.QoS = uint8(min(max(n, 0), 2))
		case "retain-as-published":
			s.RetainAsPublished = set
		}
	}
}

// subscriptionOf returns what a binding of one of the session's queues stands for, or nil. One
// that was imported from RabbitMQ has only its key to tell its filter by.
func (c *client) subscriptionOf(b session.BindingDefinition, queue int) *subscription {
	s := &subscription{queue: c.queues[queue], bound: b}
	s.Filter = binding.Filter(b.Key, b.Arguments)
	if s.Filter == "" {
		s.Filter = topic.FilterOf(b.Key)
	}
	if b.Source != c.config.Exchange || s.shared() || topic.CheckFilter(s.Filter) != nil {
		return nil
	}
	s.readOptions(b.Arguments)
	s.QoS = uint8(queue) * max(s.QoS, 1)
	return s
}

// membership returns what a session keeps of a shared subscription.
func (s *subscription) membership() field.Table {
	return field.Table{{Name: binding.FilterArgument, Value: field.String(s.Filter)}, s.options()}
}

func (c *client) subscriptionOfMember(membership field.Table) (*subscription, error) {
	var kept subscription
	filter, _ := membership.Get(binding.FilterArgument)
	kept.Filter, _ = filter.AsString()
	kept.readOptions(membership)
	return c.newSubscription(kept.Subscription, kept.id)
}
