package packet

import (
	"encoding/binary"
	"iter"
	"unsafe"
)

// ID is the identifier of a property.
type ID uint8

// The properties.
const (
	PayloadFormat       ID = 0x01
	MessageExpiry       ID = 0x02
	ContentType         ID = 0x03
	ResponseTopic       ID = 0x08
	CorrelationData     ID = 0x09
	SubscriptionID      ID = 0x0B
	SessionExpiry       ID = 0x11
	AssignedClientID    ID = 0x12
	AuthMethod          ID = 0x15
	AuthData            ID = 0x16
	RequestProblemInfo  ID = 0x17
	WillDelay           ID = 0x18
	RequestResponseInfo ID = 0x19
	ServerReference     ID = 0x1C
	ReasonString        ID = 0x1F
	ReceiveMaximum      ID = 0x21
	TopicAliasMaximum   ID = 0x22
	TopicAlias          ID = 0x23
	UserProperty        ID = 0x26
	MaximumPacketSize   ID = 0x27
)

// kind is the form of a property's value. That of a number is its size.
type kind uint8

const (
	kindUnknown kind = 0
	kindFlag    kind = 1
	kindUint16  kind = 2
	kindUint32  kind = 4
	kindVarint  kind = iota + 1
	kindText
	kindBinary
	kindPair
)

var kinds = [256]kind{
	PayloadFormat: kindFlag, MessageExpiry: kindUint32, ContentType: kindText, ResponseTopic: kindText, CorrelationData: kindBinary,
	SubscriptionID: kindVarint, SessionExpiry: kindUint32, AssignedClientID: kindText, AuthMethod: kindText, AuthData: kindBinary,
	RequestProblemInfo: kindFlag, WillDelay: kindUint32, RequestResponseInfo: kindFlag, ServerReference: kindText,
	ReasonString: kindText, ReceiveMaximum: kindUint16, TopicAliasMaximum: kindUint16, TopicAlias: kindUint16,
	UserProperty: kindPair, MaximumPacketSize: kindUint32,
}

// The properties that a client may put in each place, as sets of bits.
const (
	inMessage = 1<<PayloadFormat | 1<<MessageExpiry | 1<<ContentType | 1<<ResponseTopic | 1<<CorrelationData | 1<<UserProperty
	inPublish = inMessage | 1<<TopicAlias
	inWill    = inMessage | 1<<WillDelay
	inConnect = 1<<SessionExpiry | 1<<AuthMethod | 1<<AuthData | 1<<RequestProblemInfo | 1<<RequestResponseInfo |
		1<<ReceiveMaximum | 1<<TopicAliasMaximum | 1<<UserProperty | 1<<MaximumPacketSize
	inAck         = 1<<ReasonString | 1<<UserProperty
	inSubscribe   = 1<<SubscriptionID | 1<<UserProperty
	inUnsubscribe = 1 << UserProperty
	inDisconnect  = inAck | 1<<SessionExpiry | 1<<ServerReference

	neverZero uint64 = 1<<SubscriptionID | 1<<ReceiveMaximum | 1<<MaximumPacketSize
)

// Properties is a list of properties as it is on the wire, without its length.
type Properties []byte

// Property is one of a list. Its strings point into that.
type Property struct {
	ID     ID
	Number uint32
	// Name is a user property's. Value is for that, for a string and for binary data.
	Name, Value string
}

func (r *reader) property() (p Property) {
	p.ID = ID(r.byte())
	switch k := kinds[p.ID]; k {
	case kindUnknown:
		r.fail(Malformed, "property 0x%02X is not one that a client sends", uint8(p.ID))
	case kindVarint:
		p.Number = uint32(r.varint())
	case kindPair:
		p.Name, p.Value = r.text(), r.text()
	case kindText:
		p.Value = r.text()
	case kindBinary:
		b := r.binary()
		p.Value = unsafe.String(unsafe.SliceData(b), len(b))
	default:
		p.Number = r.number(int(k))
	}
	return p
}

// properties reads a list, if the version has them, and checks it.
func (r *reader) properties(v Version, allowed uint64) Properties {
	if v != V5 {
		return nil
	}
	all := r.take(r.varint())
	var seen uint64
	for list := (reader{rest: all}); len(list.rest) > 0; {
		p := list.property()
		switch bit := uint64(1) << p.ID; {
		case allowed&bit == 0:
			list.fail(ProtocolError, "property 0x%02X does not belong in this packet", uint8(p.ID))
		case seen&bit != 0 && p.ID != UserProperty:
			list.fail(ProtocolError, "property 0x%02X is given twice", uint8(p.ID))
		case p.Number == 0 && neverZero&bit != 0, p.Number > 1 && kinds[p.ID] == kindFlag:
			list.fail(ProtocolError, "property 0x%02X cannot be %d", uint8(p.ID), p.Number)
		default:
			seen |= bit
		}
		if list.err != nil {
			r.rest, r.err = nil, list.err
			return nil
		}
	}
	return all
}

// All returns the properties in their order.
func (ps Properties) All() iter.Seq[Property] {
	return func(yield func(Property) bool) {
		for r := (reader{rest: ps}); len(r.rest) > 0; {
			if p := r.property(); r.err != nil || !yield(p) {
				return
			}
		}
	}
}

// Get returns the first property with the identifier.
func (ps Properties) Get(id ID) (Property, bool) {
	for p := range ps.All() {
		if p.ID == id {
			return p, true
		}
	}
	return Property{}, false
}

// Number returns the value of a numeric property, or the one that its absence stands for.
func (ps Properties) Number(id ID, absent uint32) uint32 {
	if p, ok := ps.Get(id); ok {
		return p.Number
	}
	return absent
}

// With appends a property.
func (ps Properties) With(p Property) Properties {
	ps = append(ps, byte(p.ID))
	switch kinds[p.ID] {
	case kindFlag:
		return append(ps, byte(p.Number))
	case kindUint16:
		return binary.BigEndian.AppendUint16(ps, uint16(p.Number))
	case kindUint32:
		return binary.BigEndian.AppendUint32(ps, p.Number)
	case kindVarint:
		return appendVarint(ps, int(p.Number))
	case kindPair:
		return appendString(appendString(ps, p.Name), p.Value)
	}
	return appendString(ps, p.Value)
}

// WithNumber appends a numeric property.
func (ps Properties) WithNumber(id ID, n uint32) Properties {
	return ps.With(Property{ID: id, Number: n})
}

// WithValue appends a string or binary data.
func (ps Properties) WithValue(id ID, value string) Properties {
	return ps.With(Property{ID: id, Value: value})
}

func appendProperties(dst []byte, v Version, ps Properties) []byte {
	if v != V5 {
		return dst
	}
	return append(appendVarint(dst, len(ps)), ps...)
}
