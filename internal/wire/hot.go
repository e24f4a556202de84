package wire

import (
	"encoding/binary"
	"fmt"
)

// This file repeats, without allocating, the few methods that are sent for
// every message. Tests hold each function to DecodeMethod and AppendMethod.

// ParsePublish decodes the payload of a basic.publish. As in RabbitMQ, its
// strings need not be UTF-8.
func ParsePublish(payload []byte) (exchange, key []byte, mandatory, immediate bool, err error) {
	if PeekMethodID(payload) != IDBasicPublish {
		return nil, nil, false, false, unexpected(payload)
	}
	exchange, at := shortStringAt(payload, methodIDSize+2)
	key, at = shortStringAt(payload, at)
	if at+1 != len(payload) {
		return nil, nil, false, false, wrongSize(payload, at+1)
	}
	return exchange, key, payload[at]&1 != 0, payload[at]&2 != 0, nil
}

// ParseSettle decodes the payload of a basic.ack, basic.nack or basic.reject.
// A flag that the method lacks is false.
func ParseSettle(payload []byte) (tag uint64, multiple, requeue bool, err error) {
	id := PeekMethodID(payload)
	if id != IDBasicAck && id != IDBasicNack && id != IDBasicReject {
		return 0, false, false, unexpected(payload)
	}
	if len(payload) != settleSize {
		return 0, false, false, wrongSize(payload, settleSize)
	}
	tag, bits := binary.BigEndian.Uint64(payload[methodIDSize:]), payload[settleSize-1]
	if id == IDBasicReject {
		return tag, false, bits&1 != 0, nil
	}
	return tag, bits&1 != 0, id == IDBasicNack && bits&2 != 0, nil
}

// ParseDeliver decodes the payload of a basic.deliver, without checking that
// its strings are UTF-8.
func ParseDeliver(payload []byte) (consumerTag []byte, deliveryTag uint64, redelivered bool, exchange, key []byte, err error) {
	if PeekMethodID(payload) != IDBasicDeliver {
		return nil, 0, false, nil, nil, unexpected(payload)
	}
	consumerTag, tagAt := shortStringAt(payload, methodIDSize)
	exchange, at := shortStringAt(payload, tagAt+9)
	key, at = shortStringAt(payload, at)
	if at != len(payload) {
		return nil, 0, false, nil, nil, wrongSize(payload, at)
	}
	return consumerTag, binary.BigEndian.Uint64(payload[tagAt:]), payload[tagAt+8]&1 != 0, exchange, key, nil
}

// AppendPublish appends a basic.publish frame.
func AppendPublish(dst []byte, channel uint16, exchange, key string, mandatory, immediate bool) []byte {
	exchange, key = cutShort(exchange), cutShort(key)
	dst = AppendFrameHeader(dst, FrameMethod, channel, methodIDSize+5+len(exchange)+len(key))
	dst = append(binary.BigEndian.AppendUint32(dst, uint32(IDBasicPublish)), 0, 0)
	dst = appendShortString(appendShortString(dst, exchange), key)
	return append(dst, bit(mandatory)|bit(immediate)<<1, FrameEnd)
}

// AppendDeliver appends a basic.deliver frame.
func AppendDeliver(dst []byte, channel uint16, consumerTag string, deliveryTag uint64, redelivered bool, exchange, key string) []byte {
	consumerTag, exchange, key = cutShort(consumerTag), cutShort(exchange), cutShort(key)
	dst = AppendFrameHeader(dst, FrameMethod, channel, methodIDSize+12+len(consumerTag)+len(exchange)+len(key))
	dst = binary.BigEndian.AppendUint32(dst, uint32(IDBasicDeliver))
	dst = appendShortString(dst, consumerTag)
	dst = append(binary.BigEndian.AppendUint64(dst, deliveryTag), bit(redelivered))
	dst = appendShortString(appendShortString(dst, exchange), key)
	return append(dst, FrameEnd)
}

// AppendAck appends a basic.ack frame.
func AppendAck(dst []byte, channel uint16, tag uint64, multiple bool) []byte {
	return appendSettle(dst, channel, IDBasicAck, tag, bit(multiple))
}

// AppendNack appends a basic.nack frame.
func AppendNack(dst []byte, channel uint16, tag uint64, multiple, requeue bool) []byte {
	return appendSettle(dst, channel, IDBasicNack, tag, bit(multiple)|bit(requeue)<<1)
}

const settleSize = methodIDSize + 9

func appendSettle(dst []byte, channel uint16, id MethodID, tag uint64, bits byte) []byte {
	dst = AppendFrameHeader(dst, FrameMethod, channel, settleSize)
	dst = binary.BigEndian.AppendUint32(dst, uint32(id))
	return append(binary.BigEndian.AppendUint64(dst, tag), bits, FrameEnd)
}

// shortStringAt returns the short string at an offset and the offset after it.
// That lies past the end of b if the string does, so one check after the last
// field covers them all.
func shortStringAt(b []byte, at int) (s []byte, end int) {
	if at >= len(b) {
		return nil, at + 1
	}
	end = at + 1 + int(b[at])
	if end > len(b) {
		return nil, end
	}
	return b[at+1 : end : end], end
}

func wrongSize(payload []byte, want int) error {
	if len(payload) < want {
		return malformed(PeekMethodID(payload), errMethodShort)
	}
	return malformed(PeekMethodID(payload), errMethodLong)
}

func unexpected(payload []byte) error {
	if len(payload) < methodIDSize {
		return errMethodShort
	}
	return fmt.Errorf("unexpected %v", PeekMethodID(payload))
}

func bit(set bool) byte {
	if set {
		return 1
	}
	return 0
}
