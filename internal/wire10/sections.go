package wire10

import (
	"errors"
	"fmt"
)

// Header is the section that says how a message is to be delivered.
type Header struct {
	Durable       Optional[bool]
	Priority      Optional[uint8]
	TTL           Optional[uint32]
	FirstAcquirer bool
	DeliveryCount uint32
}

func (h *Header) decode(v Value) error {
	f := v.fields()
	durable := f.typed(Bool)
	*h = Header{
		Durable:  Optional[bool]{Value: durable.Bool(), Present: !durable.IsNull()},
		Priority: f.ubyte(), TTL: f.uint(), FirstAcquirer: f.bool(), DeliveryCount: f.uint().Value,
	}
	return f.finish(DescHeader)
}

// Append appends the section.
func (h Header) Append(dst []byte) []byte {
	b, mark := StartDescribed(dst, DescHeader)
	b = appendOptional(appendOptional(AppendBool(b, h.Durable.Value), h.Priority, AppendUbyte), h.TTL, AppendUint)
	return end(AppendUint(AppendBool(b, h.FirstAcquirer), h.DeliveryCount), mark, codeList8, 5)
}

// Property is the place of a field in the properties section.
type Property int

// The properties.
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
	propertyCount
)

// PropertyNames has the specification's name for each Property.
var PropertyNames = [propertyCount]string{
	"message-id", "user-id", "to", "subject", "reply-to", "correlation-id", "content-type", "content-encoding",
	"absolute-expiry-time", "creation-time", "group-id", "group-sequence", "reply-to-group-id",
}

// Head is the sections between a message's header and its body. Each is null if absent.
type Head struct {
	Annotations, Properties, ApplicationProperties Value
	// Bare is the last two, as they were encoded.
	Bare []byte
}

// Property returns one field of the properties section.
func (h *Head) Property(p Property) Value {
	f := h.Properties.Items()
	f.skip(int(p))
	return f.Next()
}

// CutHead returns the head at the start of b, whose sections have been checked before.
func CutHead(b []byte) (h Head, rest []byte) {
	cut := func(d Descriptor) Value {
		var v Value
		after, err := v.cutConstructor(b)
		if err != nil || v.Descriptor() != d {
			return Value{}
		}
		if v.data, after, err = cutData(v.code, after); err != nil {
			return Value{}
		}
		b = after
		return v
	}
	h.Annotations = cut(DescMessageAnnotations)
	bare := b
	h.Properties = cut(DescProperties)
	h.ApplicationProperties = cut(DescApplicationProperties)
	h.Bare = bare[:len(bare)-len(b)]
	return h, b
}

// Message is the sections of a message, and aliases its bytes.
type Message struct {
	Header Header
	Head
	// EncodedHead is Head as it was encoded, and Tail all after it: the body and the footer.
	EncodedHead, Tail []byte
	// Body is the first section of the body, or null.
	Body Value
	// DataSize is the size of the content of all data sections.
	DataSize int
}

var sectionTypes = [...]Type{List, Map, Map, List, Map, Binary, List, unknown, Map}

// Decode fills m from a whole message. It checks all but the content of the body, which is
// for the consumer to read.
func (m *Message) Decode(b []byte) error {
	*m = Message{}
	head, tail := len(b), len(b)
	var last Descriptor
	for rest := b; len(rest) > 0; {
		at := len(b) - len(rest)
		v, after, err := Cut(rest)
		if err != nil {
			return fmt.Errorf("cannot decode the section at byte %d: %w", at, err)
		}
		d := v.Descriptor()
		if err := checkPlace(v, d, last); err != nil {
			return err
		}
		if d >= DescMessageAnnotations {
			head = min(head, at)
		}
		if d >= DescData {
			tail = min(tail, at)
		}
		if err := m.add(v, d); err != nil {
			return err
		}
		if d == DescProperties || (d == DescApplicationProperties && m.Bare == nil) {
			m.Bare = rest
		}
		last, rest = d, after
	}
	m.EncodedHead, m.Tail = b[head:tail], b[tail:]
	m.Bare = m.Bare[:max(len(m.Bare)-len(m.Tail), 0)]
	return nil
}

func isBody(d Descriptor) bool { return d >= DescData && d <= DescValue }

func checkPlace(v Value, d, last Descriptor) error {
	if d < DescHeader || d > DescFooter {
		return errors.New("the message has something that is not a section")
	}
	repeats := d == last && (d == DescData || d == DescSequence)
	if !repeats && (d <= last || (isBody(d) && isBody(last))) {
		return fmt.Errorf("the section %v cannot follow %v", d, last)
	}
	// Some clients write null for a map that they have nothing to put in.
	if want := sectionTypes[d-DescHeader]; want != unknown && v.Type() != want && (want != Map || v.Type() != Null) {
		return fmt.Errorf("the section %v is a %v, not a %v", d, v.Type(), want)
	}
	return nil
}

func (m *Message) add(v Value, d Descriptor) error {
	switch d {
	case DescHeader:
		return m.Header.decode(v)
	case DescMessageAnnotations:
		m.Annotations = v
	case DescProperties:
		m.Properties = v
	case DescApplicationProperties:
		m.ApplicationProperties = v
	case DescData, DescSequence, DescValue:
		if m.Body.code == 0 {
			m.Body = v
		}
		if d == DescData {
			m.DataSize += len(v.data)
		}
		return nil
	}
	if err := v.Check(); err != nil {
		return fmt.Errorf("cannot decode %v: %w", d, err)
	}
	return nil
}

// Value returns the content of an amqp-value section, or null if the body is not one.
func (m *Message) Value() Value {
	if m.Body.Descriptor() != DescValue {
		return Value{}
	}
	return m.Body.Undescribed()
}

// CutDataHead returns the start of the data section that b begins with, up to its content,
// and the size of that. The content need not be there. For anything else head is nil.
func CutDataHead(b []byte) (head []byte, size int) {
	var v Value
	rest, err := v.cutConstructor(b)
	n := width(v.code)
	if err != nil || v.Type() != Binary || v.Descriptor() != DescData || len(rest) < n {
		return nil, 0
	}
	return b[:len(b)-len(rest)+n], int(min(number(rest[:n]), 1<<31-1))
}
