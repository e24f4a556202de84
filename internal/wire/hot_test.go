package wire

import (
	"bytes"
	"fmt"
	"reflect"
	"testing"
)

// checkHotPaths holds the functions that do not allocate to the general codec.
func checkHotPaths(t *testing.T, payload []byte) {
	t.Helper()
	want, wantErr := DecodeMethod(payload)
	exchange, key, mandatory, immediate, publishErr := ParsePublish(payload)
	tag, multiple, requeue, settleErr := ParseSettle(payload)
	consumer, deliveryTag, redelivered, from, with, deliverErr := ParseDeliver(payload)

	var got Method
	var frame []byte
	err := settleErr
	switch PeekMethodID(payload) {
	case IDBasicPublish:
		got, err = &BasicPublish{string(exchange), string(key), mandatory, immediate}, publishErr
		frame = AppendPublish(nil, 258, string(exchange), string(key), mandatory, immediate)
	case IDBasicDeliver:
		if wantErr != nil && deliverErr != nil || wantErr != nil && !bytes.Equal(consumer, bytes.ToValidUTF8(consumer, nil)) {
			return // only the general codec checks the consumer tag, and does so first
		}
		got, err = &BasicDeliver{string(consumer), deliveryTag, redelivered, string(from), string(with)}, deliverErr
		frame = AppendDeliver(nil, 258, string(consumer), deliveryTag, redelivered, string(from), string(with))
	case IDBasicAck:
		got, frame = &BasicAck{tag, multiple}, AppendAck(nil, 258, tag, multiple)
	case IDBasicNack:
		got, frame = &BasicNack{tag, multiple, requeue}, AppendNack(nil, 258, tag, multiple, requeue)
	case IDBasicReject:
		got = &BasicReject{tag, requeue}
	default:
		if publishErr == nil || settleErr == nil || deliverErr == nil {
			t.Fatalf("%q was taken for another method", payload)
		}
		return
	}
	switch {
	case fmt.Sprint(err) != fmt.Sprint(wantErr):
		t.Fatalf("%q gives %v, want %v", payload, err, wantErr)
	case err != nil:
	case !reflect.DeepEqual(got, want):
		t.Fatalf("%q parsed as %+v, want %+v", payload, got, want)
	case frame != nil && !bytes.Equal(frame, AppendMethod(nil, 258, want)):
		t.Fatalf("%+v written as %q", want, frame)
	}
}

func appendDelivery(dst, body []byte) []byte {
	dst = AppendDeliver(dst, 1, "consumer", 7, false, "", "orders")
	dst = AppendContentHeader(dst, 1, len(body), []byte{0, 0})
	return AppendBody(dst, 1, body, 131072)
}

func publishFrames() []byte {
	buf := AppendContentHeader(AppendPublish(nil, 1, "", "orders", false, false), 1, 16, []byte{0, 0})
	return AppendBody(buf, 1, make([]byte, 16), 0)
}

func parsePublishFrames(buf []byte) (ok bool) {
	method, n, _ := ParseFrame(buf, 131072)
	_, key, _, _, _ := ParsePublish(method.Payload)
	header, m, _ := ParseFrame(buf[n:], 131072)
	_, size, _, _ := ParseContentHeader(header.Payload)
	body, _, _ := ParseFrame(buf[n+m:], 131072)
	return len(key) > 0 && len(body.Payload) == int(size)
}

func TestHotPathsDoNotAllocate(t *testing.T) {
	in, out := publishFrames(), make([]byte, 0, 256)
	n := testing.AllocsPerRun(10, func() {
		tag, _, _, _ := ParseSettle(payloadOf(AppendAck(out, 1, 7, false)))
		f, _, _ := ParseFrame(appendDelivery(out, in[:16]), 131072)
		_, deliveryTag, _, _, _, _ := ParseDeliver(f.Payload)
		if !parsePublishFrames(in) || tag != 7 || deliveryTag != 7 {
			t.Error("misread a frame")
		}
	})
	if n != 0 {
		t.Errorf("%v allocations", n)
	}
}

func BenchmarkParsePublishFrames(b *testing.B) {
	b.ReportAllocs()
	buf := publishFrames()
	for b.Loop() {
		parsePublishFrames(buf)
	}
}

func BenchmarkAppendDelivery(b *testing.B) {
	b.ReportAllocs()
	buf, body := make([]byte, 0, 256), make([]byte, 16)
	for b.Loop() {
		appendDelivery(buf, body)
	}
}

func BenchmarkParseSettle(b *testing.B) {
	b.ReportAllocs()
	payload := payloadOf(AppendAck(nil, 1, 7, false))
	for b.Loop() {
		_, _, _, _ = ParseSettle(payload)
	}
}
