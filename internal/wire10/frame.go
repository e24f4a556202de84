package wire10

import (
	"encoding/binary"
	"fmt"
)

// What each peer begins with, before SASL and after it.
const (
	SASLHeader     = "AMQP\x03\x01\x00\x00"
	ProtocolHeader = "AMQP\x00\x01\x00\x00"
)

// The types of frames.
const (
	FrameAMQP = 0
	FrameSASL = 1
)

const (
	// FrameHeaderSize is the size of a frame with nothing in it.
	FrameHeaderSize = 8
	// MinMaxFrameSize is the size of frame that every peer has to take.
	MinMaxFrameSize = 512
)

// Frame is a frame. One with no body only shows that its sender is there.
type Frame struct {
	Type    uint8
	Channel uint16
	Body    []byte
}

// FrameSize returns the size that the frame at the start of b declares, or that of a
// header if b is shorter.
func FrameSize(b []byte) int {
	if len(b) < FrameHeaderSize {
		return FrameHeaderSize
	}
	return int(min(binary.BigEndian.Uint32(b), 1<<31-1))
}

// ParseFrame returns the frame at the start of b and its size, which is 0 if it has not
// arrived whole. A frame that is too large is refused by its header.
func ParseFrame(b []byte, maxSize int) (f Frame, size int, err error) {
	if len(b) < FrameHeaderSize {
		return f, 0, nil
	}
	size, offset := FrameSize(b), 4*int(b[4])
	switch {
	case size > maxSize:
		return f, 0, fmt.Errorf("frame size (%d bytes) > maximum frame size (%d bytes)", binary.BigEndian.Uint32(b), maxSize)
	case offset < FrameHeaderSize || offset > size:
		return f, 0, fmt.Errorf("a frame of %d bytes has its body at byte %d", size, offset)
	case size > len(b):
		return f, 0, nil
	}
	return Frame{Type: b[5], Channel: binary.BigEndian.Uint16(b[6:]), Body: b[offset:size:size]}, size, nil
}

// StartFrame begins a frame. Its body is appended, and then EndFrame is given the mark.
func StartFrame(dst []byte, typ uint8, channel uint16) (b []byte, mark int) {
	return append(dst, 0, 0, 0, FrameHeaderSize, FrameHeaderSize/4, typ, byte(channel>>8), byte(channel)), len(dst)
}

// EndFrame ends a frame, of which so many bytes of payload are still to be appended.
func EndFrame(b []byte, mark, payload int) []byte {
	binary.BigEndian.PutUint32(b[mark:], uint32(len(b)-mark+payload))
	return b
}

// Performative is the body of a frame, without any payload.
type Performative interface {
	Append(dst []byte) []byte
}

// AppendFrame appends a frame with no payload.
func AppendFrame[P Performative](dst []byte, typ uint8, channel uint16, p P) []byte {
	b, mark := StartFrame(dst, typ, channel)
	return EndFrame(p.Append(b), mark, 0)
}

// AppendEmptyFrame appends what a peer sends so as not to be taken for idle.
func AppendEmptyFrame(dst []byte) []byte {
	b, _ := StartFrame(dst, FrameAMQP, 0)
	return b
}
