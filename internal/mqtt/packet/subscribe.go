package packet

import "encoding/binary"

// The values of Options.RetainHandling.
const (
	RetainedAlways = iota
	RetainedIfNew
	RetainedNever
)

// Options are a subscription's.
type Options struct {
	QoS, RetainHandling        uint8
	NoLocal, RetainAsPublished bool
}

// Subscription is a topic filter with its options.
type Subscription struct {
	Filter string
	Options
}

// Subscribe is a SUBSCRIBE, or an UNSUBSCRIBE, which has no options.
type Subscribe struct {
	Type          Type
	ID            uint16
	Properties    Properties
	Subscriptions []Subscription
}

// ParseSubscribe reads the body of a Subscribe.
func ParseSubscribe(v Version, t Type, body []byte) (Subscribe, error) {
	r := reader{rest: body}
	allowed := uint64(inSubscribe)
	if t == TypeUnsubscribe {
		allowed = inUnsubscribe
	}
	s := Subscribe{Type: t, ID: r.packetID(), Properties: r.properties(v, allowed)}
	if len(r.rest) == 0 {
		r.fail(ProtocolError, "%v has no topic filter", t)
	}
	for len(r.rest) > 0 {
		sub := Subscription{Filter: r.text()}
		if t == TypeSubscribe {
			sub.Options = r.options(v)
		}
		s.Subscriptions = append(s.Subscriptions, sub)
	}
	return s, r.err
}

func (r *reader) options(v Version) Options {
	b := r.byte()
	o := Options{QoS: b & 3, NoLocal: b&4 != 0, RetainAsPublished: b&8 != 0, RetainHandling: b >> 4}
	if o.QoS == 3 || o.RetainHandling > RetainedNever || (v != V5 && b > 3) {
		r.fail(Malformed, "a subscription has the options %08b", b)
	}
	return o
}

// Append appends the packet.
func (s *Subscribe) Append(dst []byte, v Version) []byte {
	body := appendProperties(binary.BigEndian.AppendUint16(nil, s.ID), v, s.Properties)
	for _, sub := range s.Subscriptions {
		body = appendString(body, sub.Filter)
		if s.Type == TypeSubscribe {
			body = append(body, sub.QoS|flagIf(sub.NoLocal, 4)|flagIf(sub.RetainAsPublished, 8)|sub.RetainHandling<<4)
		}
	}
	return appendPacket(dst, s.Type, body)
}

// AppendAnswer appends the SUBACK or the UNSUBACK, with a code for each filter. That of a
// granted subscription is its QoS.
func (s *Subscribe) AppendAnswer(dst []byte, v Version, codes []Code) []byte {
	body := appendProperties(binary.BigEndian.AppendUint16(nil, s.ID), v, nil)
	for _, code := range codes {
		if v == V5 {
			body = append(body, byte(code))
		} else if s.Type == TypeSubscribe {
			body = append(body, byte(min(code, Unspecified)))
		}
	}
	return appendPacket(dst, s.Type+1, body)
}
