package packet

import (
	"bytes"
	"errors"
	"reflect"
	"testing"
)

// reencode parses a packet, and encodes what it has found. One that has not ended gives nothing.
func reencode(v Version, b []byte) (parsed any, encoded []byte, err error) {
	h, err := ParseHeader(b)
	if err != nil || h.Size == 0 || h.Size > len(b) {
		return nil, nil, err
	}
	switch body := b[h.Start:h.Size]; h.Type {
	case TypeConnect:
		c, err := ParseConnect(body)
		return c, c.Append(nil), err
	case TypePublish:
		var p Publish
		err := p.Parse(v, h.Flags, body)
		return p, p.Append(nil, v), err
	case TypeSubscribe, TypeUnsubscribe:
		s, err := ParseSubscribe(v, h.Type, body)
		return s, s.Append(nil, v), err
	case TypeDisconnect:
		d, err := ParseDisconnect(v, body)
		return d, d.Append(nil, v), err
	default:
		a, err := ParseAck(v, h.Type, body)
		return a, a.Append(nil, v), err
	}
}

var samples = []struct {
	version Version
	bytes   string
	want    any
}{
	{V31, "\x10\x0f\x00\x06MQIsdp\x03\x02\x00\x3c\x00\x01c", Connect{Version: V31, CleanStart: true, KeepAlive: 60, ClientID: "c"}},
	{V5, "\x10\x23\x00\x04MQTT\x05\xec\x00\x00\x03\x21\x00\x0a\x00\x01c\x05\x18\x00\x00\x00\x09\x00\x01w\x00\x01!\x00\x01u\x00\x01p", Connect{
		Version: V5, Properties: Properties{}.WithNumber(ReceiveMaximum, 10), ClientID: "c", HasUser: true, HasPassword: true, User: "u", Password: "p",
		Will: &Publish{Topic: "w", QoS: 1, Retain: true, Payload: []byte("!"), Properties: Properties{}.WithNumber(WillDelay, 9)},
	}},
	{V311, "\x3d\x07\x00\x01t\x01\x02hi", Publish{Topic: "t", QoS: 2, Dup: true, Retain: true, ID: 258, Payload: []byte("hi")}},
	{V5, "\x30\x10\x00\x01t\x0b\x26\x00\x01k\x00\x01v\x09\x00\x01\xffx", Publish{
		Topic: "t", Payload: []byte("x"), Properties: Properties{}.With(Property{ID: UserProperty, Name: "k", Value: "v"}).WithValue(CorrelationData, "\xff"),
	}},
	{V5, "\x82\x0a\x00\x01\x03\x0b\x80\x01\x00\x01#\x2d", Subscribe{
		TypeSubscribe, 1, Properties{}.WithNumber(SubscriptionID, 128), []Subscription{{"#", Options{1, RetainedNever, true, true}}},
	}},
	{V311, "\xa2\x05\x00\x01\x00\x01t", Subscribe{TypeUnsubscribe, 1, nil, []Subscription{{Filter: "t"}}}},
	{V5, "\x50\x03\x00\x07\x97", Ack{TypePubrec, QuotaExceeded, 7}},
	{V311, "\x62\x02\x00\x07", Ack{TypePubrel, Success, 7}},
	{V5, "\xe0\x07\x04\x05\x11\x00\x00\x00\x01", Disconnect{4, Properties{}.WithNumber(SessionExpiry, 1)}},
}

func TestPacketsAreAsTheSpecificationLaysThemOut(t *testing.T) {
	for _, s := range samples {
		got, encoded, err := reencode(s.version, []byte(s.bytes))
		if err != nil || !reflect.DeepEqual(got, s.want) || string(encoded) != s.bytes {
			t.Errorf("%q is read as %+v, %v, and written as %q", s.bytes, got, err, encoded)
		}
	}
}

func TestLengthsAtTheirBounds(t *testing.T) {
	for _, length := range []int{127, 128, 16383, 16384, 2097151, 2097152} {
		p := Publish{Topic: "t", Payload: make([]byte, length-3)}
		b := p.Append(nil, V311)
		if h, err := ParseHeader(b); err != nil || h.Size != len(b) || h.Size-h.Start != length || p.Size(V311) != len(b) {
			t.Errorf("a body of %d bytes has the header %+v, %v", length, h, err)
		}
	}
}

func TestAPublishIsReadWithoutAllocating(t *testing.T) {
	body := []byte(samples[3].bytes[2:])
	var p Publish
	if n := testing.AllocsPerRun(10, func() { _ = p.Parse(V5, 0, body) }); n != 0 {
		t.Errorf("%v allocations", n)
	}
}

// FuzzPacket wants a reason code for what is refused, and the rest to read back as it was written.
func FuzzPacket(f *testing.F) {
	for _, s := range samples {
		f.Add(uint8(s.version), []byte(s.bytes))
	}
	f.Fuzz(func(t *testing.T, version uint8, b []byte) {
		v := V31 + Version(version%3)
		_, encoded, err := reencode(v, b)
		if refusal, ok := errors.AsType[*Error](err); err != nil && (!ok || !refusal.Code.Failed()) {
			t.Fatalf("refused with %v", err)
		}
		if err != nil || encoded == nil {
			return
		}
		if _, again, err := reencode(v, encoded); err != nil || !bytes.Equal(again, encoded) {
			t.Fatalf("%q is written as %q, and that as %q, %v", b, encoded, again, err)
		}
	})
}
