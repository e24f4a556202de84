// Package wire owns the AMQP 0-9-1 encoding: frames, and every method that
// RabbitMQ knows, in both directions. It does no I/O. Parse functions return
// slices of their input, and Append functions add whole frames to a buffer.
package wire

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
)

// ProtocolHeader is the first thing a client sends.
const ProtocolHeader = "AMQP\x00\x00\x09\x01"

// The types of frame.
const (
	FrameMethod    = 1
	FrameHeader    = 2
	FrameBody      = 3
	FrameHeartbeat = 8
)

const (
	// FrameEnd is the last byte of every frame.
	FrameEnd = 0xCE
	// FrameHeaderSize counts the bytes before a payload: type, channel and size.
	FrameHeaderSize = 7
	// FrameOverhead counts the bytes of a frame that are not its payload.
	FrameOverhead = FrameHeaderSize + 1
)

// The ways in which a frame can be wrong. None can be recovered from.
var (
	errFrameType     = errors.New("unknown frame type")
	errFrameTooLarge = errors.New("frame too large")
	errFrameEnd      = errors.New("bad frame end")
)

// Frame is one frame. Its payload aliases the buffer it was parsed from.
type Frame struct {
	Type    uint8
	Channel uint16
	Payload []byte
}

// ParseFrame returns the first frame in buf and the n bytes that it takes up.
// If buf holds no whole frame yet, n is 0. A bad type or size is an error as
// soon as the frame's header is there, so nothing need be buffered for it.
func ParseFrame(buf []byte, payloadMax int) (f Frame, n int, err error) {
	if len(buf) < FrameHeaderSize {
		return Frame{}, 0, nil
	}
	typ, size := buf[0], int64(binary.BigEndian.Uint32(buf[3:]))
	if (typ < FrameMethod || typ > FrameBody) && typ != FrameHeartbeat {
		return Frame{}, 0, fmt.Errorf("%w %d", errFrameType, typ)
	}
	if size > int64(payloadMax) {
		return Frame{}, 0, fmt.Errorf("%w: payload of %d bytes, limit is %d", errFrameTooLarge, size, payloadMax)
	}
	if int64(len(buf)) < size+FrameOverhead {
		return Frame{}, 0, nil
	}
	end := FrameHeaderSize + int(size)
	if buf[end] != FrameEnd {
		return Frame{}, 0, fmt.Errorf("%w: got %#02x, want %#02x", errFrameEnd, buf[end], FrameEnd)
	}
	return Frame{typ, binary.BigEndian.Uint16(buf[1:]), buf[FrameHeaderSize:end:end]}, end + 1, nil
}

// PeekFrameHeader returns the header that buf starts with, if it is all there.
func PeekFrameHeader(buf []byte) (typ uint8, channel uint16, payloadSize int, ok bool) {
	if len(buf) < FrameHeaderSize {
		return 0, 0, 0, false
	}
	return buf[0], binary.BigEndian.Uint16(buf[1:]), FrameSize(buf) - FrameOverhead, true
}

// FrameSize returns how many bytes buf must hold before ParseFrame can say
// more. The peer chooses this number: let ParseFrame judge it before allocating.
func FrameSize(buf []byte) int {
	if len(buf) < FrameHeaderSize {
		return FrameHeaderSize
	}
	return int(min(int64(binary.BigEndian.Uint32(buf[3:]))+FrameOverhead, math.MaxInt))
}

// AppendFrameHeader starts a frame. The caller follows it with size bytes of
// payload and FrameEnd.
func AppendFrameHeader(dst []byte, typ uint8, channel uint16, size int) []byte {
	return append(dst, typ, byte(channel>>8), byte(channel),
		byte(size>>24), byte(size>>16), byte(size>>8), byte(size))
}

// AppendHeartbeat appends a heartbeat frame.
func AppendHeartbeat(dst []byte) []byte {
	return append(AppendFrameHeader(dst, FrameHeartbeat, 0, 0), FrameEnd)
}
