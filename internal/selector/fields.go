package selector

import (
	"slices"

	"github.com/settmq/settmq/internal/field"
	"github.com/settmq/settmq/internal/message"
)

// Property is a field of a message that is no header.
type Property uint8

// The properties of AMQP 1.0, in the order of its properties section, and then those
// that only AMQP 0-9-1 has. Times are in milliseconds, except for Timestamp.
const (
	MessageID Property = iota
	UserID
	To
	Subject
	ReplyTo
	CorrelationID
	ContentType
	ContentEncoding
	AbsoluteExpiryTime
	CreationTime
	GroupID
	GroupSequence
	ReplyToGroupID

	Priority
	DeliveryMode
	Expiration
	Timestamp
	Type
	AppID
	Exchange
	RoutingKey
	// persistence is JMSDeliveryMode's value.
	persistence
	propertyCount
)

// propertyNames are what follows "properties." in a selector.
var propertyNames = [...]string{
	"message_id", "user_id", "to", "subject", "reply_to", "correlation_id", "content_type", "content_encoding",
	"absolute_expiry_time", "creation_time", "group_id", "group_sequence", "reply_to_group_id",
	"priority", "delivery_mode", "expiration", "timestamp", "type", "app_id", "exchange", "routing_key",
}

// PropertyNamed returns the property with a name such as "message_id".
func PropertyNamed(name string) (Property, bool) {
	i := slices.Index(propertyNames[:], name)
	return Property(i), i >= 0
}

// Source reads the fields of a protocol that keeps more of a message than its AMQP 0-9-1
// form shows.
type Source interface {
	// Name tells the source from others.
	Name() string
	// Read is given the fields as the 0-9-1 form has them, and sets those that it knows
	// better. It runs under a queue's lock, so it makes one pass and skips the body.
	Read(m message.Message, f *Fields)
}

// layout gives each field that a selector names a place among the values.
type layout struct {
	headers       map[string]int
	properties    [propertyCount]int // the place plus one, or 0
	hasProperties bool
	places        int
}

func (l *layout) header(name string) int {
	place, ok := l.headers[name]
	if !ok {
		if l.headers == nil {
			l.headers = map[string]int{}
		}
		place, l.headers[name] = l.places, l.places
		l.places++
	}
	return place
}

func (l *layout) property(p Property) int {
	if l.properties[p] == 0 {
		l.places++
		l.properties[p], l.hasProperties = l.places, true
	}
	return l.properties[p] - 1
}

// Fields is the values that one message has for a selector. Setting a field that the
// selector does not name does nothing. Strings may alias the message.
type Fields struct {
	layout *layout
	values []Value
	seen   []bool // of the headers; the first of a name is the one that counts
}

// WantsHeaders reports whether the selector names any header.
func (f *Fields) WantsHeaders() bool { return len(f.layout.headers) > 0 }

// WantsProperties reports whether the selector names any property.
func (f *Fields) WantsProperties() bool { return f.layout.hasProperties }

// SetHeader sets a header, which AMQP 1.0 calls an application property.
func (f *Fields) SetHeader(name []byte, v Value) {
	if place, ok := f.layout.headers[string(name)]; ok {
		f.values[place] = v
	}
}

// SetProperty sets a property.
func (f *Fields) SetProperty(p Property, v Value) {
	if place := f.layout.properties[p]; place != 0 {
		f.values[place-1] = v
	}
}

func (f *Fields) read(l *layout, m message.Message, index map[string]Value) {
	f.layout = l
	f.values = slices.Grow(f.values[:0], l.places)[:l.places]
	if index != nil {
		for name, place := range l.headers {
			f.values[place] = index[name]
		}
	} else if f.WantsHeaders() {
		f.readHeaders(m.RawHeaders())
	}
	if f.WantsProperties() {
		f.readProperties(m)
	}
}

func (f *Fields) readHeaders(headers []byte) {
	f.seen = slices.Grow(f.seen[:0], len(f.values))[:len(f.values)]
	clear(f.seen)
	for missing := len(f.layout.headers); missing > 0 && len(headers) > 0; {
		name, rest, err := field.Next(headers)
		if err != nil {
			return
		}
		if place, ok := f.layout.headers[string(name)]; ok && !f.seen[place] {
			f.values[place], f.seen[place] = valueOf(field.Shallow(headers)), true
			missing--
		}
		headers = rest
	}
}

func (f *Fields) readProperties(m message.Message) {
	p := m.ShallowProperties()
	text := func(to Property, o message.Optional[string]) {
		if o.Present {
			f.SetProperty(to, Text(o.Value))
		}
	}
	text(MessageID, p.MessageID)
	text(UserID, p.UserID)
	text(ReplyTo, p.ReplyTo)
	text(CorrelationID, p.CorrelationID)
	text(ContentType, p.ContentType)
	text(ContentEncoding, p.ContentEncoding)
	text(Type, p.Type)
	text(AppID, p.AppID)
	text(GroupID, p.AppID) // as RabbitMQ converts it
	if p.Priority.Present {
		f.SetProperty(Priority, Uint(uint64(p.Priority.Value)))
	}
	if p.DeliveryMode.Present {
		f.SetProperty(DeliveryMode, Uint(uint64(p.DeliveryMode.Value)))
	}
	if p.Timestamp.Present {
		f.SetProperty(Timestamp, Uint(p.Timestamp.Value))
		f.SetProperty(CreationTime, milliseconds(p.Timestamp.Value))
	}
	if ms, ok := m.TTL(); ok {
		f.SetProperty(Expiration, Int(ms))
	}
	f.SetProperty(Exchange, Text(m.Exchange()))
	f.SetProperty(RoutingKey, Text(m.RoutingKey()))
	if m.Persistent() {
		f.SetProperty(persistence, Text("PERSISTENT"))
	} else {
		f.SetProperty(persistence, Text("NON_PERSISTENT"))
	}
}
