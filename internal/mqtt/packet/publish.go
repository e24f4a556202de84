package packet

import "encoding/binary"

// Publish is a PUBLISH.
type Publish struct {
	Topic       string
	Properties  Properties
	Payload     []byte
	ID          uint16
	QoS         uint8
	Dup, Retain bool
}

// Parse reads a PUBLISH that a client has sent.
func (p *Publish) Parse(v Version, flags byte, body []byte) error {
	r := reader{rest: body}
	p.ID, p.QoS, p.Dup, p.Retain = 0, flags>>1&3, flags&flagDup != 0, flags&1 != 0
	if p.QoS == 3 || (p.QoS == 0 && p.Dup && v != V31) {
		r.fail(Malformed, "PUBLISH has the flags %04b", flags)
	}
	p.Topic = r.text()
	if p.QoS > 0 {
		p.ID = r.packetID()
	}
	p.Properties = r.properties(v, inPublish)
	p.Payload = r.rest
	return r.err
}

func (p *Publish) length(v Version) int {
	n := 2 + len(p.Topic) + len(p.Payload)
	if p.QoS > 0 {
		n += 2
	}
	if v == V5 {
		n += varintSize(len(p.Properties)) + len(p.Properties)
	}
	return n
}

// Size returns the size of the whole packet.
func (p *Publish) Size(v Version) int {
	n := p.length(v)
	return 1 + varintSize(n) + n
}

// AppendHead appends all of the packet but its payload.
func (p *Publish) AppendHead(dst []byte, v Version) []byte {
	dst = append(dst, byte(TypePublish)<<4|flagIf(p.Dup, flagDup)|p.QoS<<1|flagIf(p.Retain, 1))
	dst = appendString(appendVarint(dst, p.length(v)), p.Topic)
	if p.QoS > 0 {
		dst = binary.BigEndian.AppendUint16(dst, p.ID)
	}
	return appendProperties(dst, v, p.Properties)
}

// Append appends the packet.
func (p *Publish) Append(dst []byte, v Version) []byte {
	return append(p.AppendHead(dst, v), p.Payload...)
}

// Ack is a PUBACK, a PUBREC, a PUBREL or a PUBCOMP.
type Ack struct {
	Type Type
	Code Code
	ID   uint16
}

// ParseAck reads the body of an Ack.
func ParseAck(v Version, t Type, body []byte) (Ack, error) {
	r := reader{rest: body}
	a := Ack{Type: t, ID: r.packetID()}
	if len(r.rest) > 0 {
		a.Code, _ = r.reason(v, inAck)
	}
	return a, r.finish()
}

// Append appends the packet.
func (a Ack) Append(dst []byte, v Version) []byte {
	first := byte(a.Type)<<4 | a.Type.flags()
	if v != V5 || a.Code == Success {
		return append(dst, first, 2, byte(a.ID>>8), byte(a.ID))
	}
	return append(dst, first, 3, byte(a.ID>>8), byte(a.ID), byte(a.Code))
}
