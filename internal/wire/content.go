package wire

import (
	"encoding/binary"
	"errors"
)

// ClassBasic is the only class whose methods carry content.
const ClassBasic = 60

// contentHeaderSize counts the bytes of a content header's payload that come
// before its properties: class, weight and body size.
const contentHeaderSize = 12

// errContentHeaderShort means that a content header ends before its property flags do.
var errContentHeaderShort = errors.New("content header is too short")

// ParseContentHeader splits a content header's payload. The properties, which
// are the flags and the list, are not validated.
func ParseContentHeader(payload []byte) (class uint16, bodySize uint64, properties []byte, err error) {
	if len(payload) < contentHeaderSize+2 {
		return 0, 0, nil, errContentHeaderShort
	}
	return binary.BigEndian.Uint16(payload), binary.BigEndian.Uint64(payload[4:]), payload[contentHeaderSize:], nil
}

// AppendContentHeader appends a content header frame of class basic. The
// protocol cannot split one, however large the properties are.
func AppendContentHeader(dst []byte, channel uint16, bodySize int, properties []byte) []byte {
	dst = AppendFrameHeader(dst, FrameHeader, channel, contentHeaderSize+len(properties))
	dst = append(dst, 0, ClassBasic, 0, 0)
	dst = binary.BigEndian.AppendUint64(dst, uint64(bodySize))
	return append(append(dst, properties...), FrameEnd)
}

// AppendBody appends body in frames that fit frameMax, overhead included. A
// frameMax of 0 means no limit. An empty body takes no frame.
func AppendBody(dst []byte, channel uint16, body []byte, frameMax int) []byte {
	for len(body) > 0 {
		n := len(body)
		if frameMax > FrameOverhead {
			n = min(n, frameMax-FrameOverhead)
		}
		dst = AppendFrameHeader(dst, FrameBody, channel, n)
		dst = append(append(dst, body[:n]...), FrameEnd)
		body = body[n:]
	}
	return dst
}
