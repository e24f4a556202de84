package wire

import (
	"bytes"
	"errors"
	"testing"
)

func TestParseFrameWaitsForAWholeFrame(t *testing.T) {
	buf := []byte("\x03\x01\x02\x00\x00\x00\x03abc\xce\x08")
	for size := range len(buf) + 1 {
		f, n, err := ParseFrame(buf[:size], 3)
		needed := 11
		if size < FrameHeaderSize {
			needed = FrameHeaderSize
		}
		switch {
		case err != nil || FrameSize(buf[:size]) != needed:
			t.Errorf("%d bytes: error %v, FrameSize %d", size, err, FrameSize(buf[:size]))
		case size < 11 && n != 0:
			t.Errorf("%d bytes made a frame", size)
		case size >= 11 && (n != 11 || f.Type != FrameBody || f.Channel != 258 || string(f.Payload) != "abc"):
			t.Errorf("%d bytes gave %+v, %d", size, f, n)
		}
	}
}

func TestBadFrames(t *testing.T) {
	for buf, want := range map[string]error{
		"\x00\x00\x00\x00\x00\x00\x01":      errFrameType,
		"\x04\x00\x00\x00\x00\x00\x01":      errFrameType,
		"\x01\x00\x00\x00\x00\x00\x04":      errFrameTooLarge,
		"\x01\x00\x00\xff\xff\xff\xff":      errFrameTooLarge,
		"\x01\x00\x00\x00\x00\x00\x01a\x00": errFrameEnd,
	} {
		if _, n, err := ParseFrame([]byte(buf), 3); n != 0 || !errors.Is(err, want) {
			t.Errorf("%q gives %d, %v, want %v", buf, n, err, want)
		}
	}
}

func TestHeartbeatAndContentHeader(t *testing.T) {
	if got := AppendHeartbeat(nil); string(got) != "\x08\x00\x00\x00\x00\x00\x00\xce" {
		t.Errorf("heartbeat is %q", got)
	}
	const payload = "\x00\x3c\x00\x00\x00\x00\x00\x00\x00\x00\x01\x00\x10\x00\x02"
	if got := AppendContentHeader(nil, 1, 256, []byte("\x10\x00\x02")); string(got) != "\x02\x00\x01\x00\x00\x00\x0f"+payload+"\xce" {
		t.Errorf("content header is %q", got)
	}
	class, size, properties, err := ParseContentHeader([]byte(payload))
	if class != ClassBasic || size != 256 || string(properties) != "\x10\x00\x02" || err != nil {
		t.Errorf("parsed as %d, %d, %q, %v", class, size, properties, err)
	}
	if _, _, _, err := ParseContentHeader([]byte(payload[:13])); !errors.Is(err, errContentHeaderShort) {
		t.Errorf("a header without flags gives %v", err)
	}
}

func TestBodyFramesFitFrameMax(t *testing.T) {
	const frameMax, room = 16, 16 - FrameOverhead
	for size := range 3*room + 2 {
		body := []byte("abcdefghijklmnopqrstuvwxyz")[:size]
		var got []byte
		frames := 0
		for buf := AppendBody(nil, 1, body, frameMax); len(buf) > 0; frames++ {
			f, n, err := ParseFrame(buf, room)
			if n == 0 || f.Type != FrameBody {
				t.Fatalf("size %d: %+v, %v", size, f, err)
			}
			got, buf = append(got, f.Payload...), buf[n:]
		}
		if !bytes.Equal(got, body) || frames != (size+room-1)/room {
			t.Errorf("size %d: %q in %d frames", size, got, frames)
		}
	}
}

func FuzzFrame(f *testing.F) {
	f.Add(appendDelivery(nil, []byte("body")))
	f.Add(AppendHeartbeat(nil))
	f.Add([]byte(ProtocolHeader))
	f.Fuzz(func(t *testing.T, buf []byte) {
		for {
			frame, n, err := ParseFrame(buf, 64)
			if n == 0 {
				if size := FrameSize(buf); err == nil && (size <= len(buf) || size > 64+FrameOverhead) {
					t.Fatalf("waiting for %d bytes with %d there", size, len(buf))
				}
				return
			}
			_, _, _, _ = ParseContentHeader(frame.Payload) // safe on any input
			again := append(AppendFrameHeader(nil, frame.Type, frame.Channel, len(frame.Payload)), frame.Payload...)
			if !bytes.Equal(append(again, FrameEnd), buf[:n]) || FrameSize(buf) != n {
				t.Fatalf("%q parsed as %+v", buf[:n], frame)
			}
			buf = buf[n:]
		}
	})
}
