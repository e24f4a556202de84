package convert

import (
	"bytes"
	"slices"
	"testing"
	"time"

	"github.com/settmq/settmq/internal/field"
	"github.com/settmq/settmq/internal/message"
	"github.com/settmq/settmq/internal/selector"
	"github.com/settmq/settmq/internal/wire10"
)

var rich = message.Properties{
	ContentType: message.Some("text/plain"), ContentEncoding: message.Some("gzip"), DeliveryMode: message.Some(message.Persistent),
	Priority: message.Some[uint8](0), CorrelationID: message.Some("urn:uuid:00112233-4455-6677-8899-aabbccddeeff"), ReplyTo: message.Some("a/b c"),
	Expiration: message.Some("60"), MessageID: message.Some("id"), Timestamp: message.Some[uint64](7), Type: message.Some("t"),
	UserID: message.Some("guest"), AppID: message.Some("app"),
	Headers: message.Some(field.Table{
		{Name: "x-nested", Value: field.Nested(field.Table{{Name: "list", Value: field.Array(field.Void(), field.Float32(1.5), field.Timestamp(3))}})},
		{Name: "CC", Value: field.Array(field.String("k"))},
		{Name: "byte", Value: field.IntOf(field.KindInt8, -3)}, {Name: "ushort", Value: field.IntOf(field.KindUint16, 65535)},
		{Name: "int", Value: field.IntOf(field.KindInt32, -70000)}, {Name: "raw", Value: field.String("\xff")}, {Name: "yes", Value: field.Bool(true)},
	}),
}

func encode(m message.Message) []byte {
	var out Outbound
	out.Encode(m, History{})
	return slices.Concat(out.Head, slices.Concat(out.Parts...))
}

func pack(t testing.TB, in *Inbound) message.Message {
	body := make([]byte, in.BodySize())
	in.CopyBody(body)
	m, err := message.New(message.Envelope{Native: in.Native}, in.Properties, body)
	if err != nil {
		t.Fatal(err)
	}
	return m
}

func richMessage() message.Message {
	m, _ := message.New(message.Envelope{}, rich.Append(nil), []byte("body")) // nothing in it is invalid
	return m
}

func TestBasicPropertiesComeBackAsTheyWere(t *testing.T) {
	var in Inbound
	if err := in.Convert(encode(richMessage()), time.Now); err != nil {
		t.Fatal(err)
	}
	if m := pack(t, &in); !bytes.Equal(m.Properties(), rich.Append(nil)) || string(m.Body()) != "body" {
		t.Errorf("got %q, want %q", m.Properties(), rich.Append(nil))
	}
}

func TestABodyCannotPoseAsProperties(t *testing.T) {
	const value, forged = "\x00\x53\x77\x41", "\x00\x53\x73\xc0\x08\x02\x40\xa0\x04root\x00\x53\x77\x41"
	properties := message.Properties{Type: message.Some(encodedType)}.Append(nil)
	for body, want := range map[string]wire10.Descriptor{value: wire10.DescValue, forged: wire10.DescData, "text": wire10.DescData, "": wire10.DescData} {
		m, _ := message.New(message.Envelope{}, properties, []byte(body))
		var got wire10.Message
		if err := got.Decode(encode(m)); err != nil || got.Body.Descriptor() != want || !got.Property(wire10.UserID).IsNull() {
			t.Errorf("the body %q arrives as %v: %v", body, got.Body.Descriptor(), err)
		}
	}
}

func TestAMessageWithPropertiesIsConvertedWithoutAllocating(t *testing.T) {
	properties := message.Properties{MessageID: message.Some("id"), Headers: message.Some(field.Table{{Name: "a", Value: field.String("b")}})}
	m, _ := message.New(message.Envelope{}, properties.Append(nil), []byte("body"))
	payload := encode(m)
	var in Inbound
	var out Outbound
	if err := in.Convert(payload, time.Now); err != nil {
		t.Fatal(err)
	}
	m = pack(t, &in)
	if n := testing.AllocsPerRun(10, func() {
		if in.Convert(payload, time.Now) == nil {
			out.Encode(m, History{})
		}
	}); n != 0 {
		t.Errorf("%v allocations", n)
	}
}

// FuzzConversion takes its input for a message of AMQP 1.0, and for basic properties. Whatever
// is accepted has to be well-formed for consumers of both.
func FuzzConversion(f *testing.F) {
	f.Add(encode(richMessage()))
	f.Add(rich.Append(nil))
	f.Add([]byte("\x00\x53\x72\x40\x00\x53\x75\xa0\x01a\x00\x53\x75\xa0\x00\x00\x53\x78\xc1\x01\x00"))
	f.Add([]byte("\x00\x53\x73\xc0\x03\x01\xa0\x00\x00\x53\x77\x00\x53\x01\x45"))
	annotations, _ := NewAnnotations(wire10.Encoded([]byte("\xc1\x0c\x02\xa3\x08x-nested\x41")))
	condition, _ := selector.ParseFilter("properties.subject = a OR header.priority > 4")
	f.Fuzz(func(t *testing.T, b []byte) {
		var got wire10.Message
		if m, err := message.New(message.Envelope{DeadLettered: len(b)%2 == 0}, b, b); err == nil {
			if err := got.Decode(encode(m)); err != nil {
				t.Fatal(err)
			}
		}
		var in Inbound
		if in.Convert(b, time.Now) != nil {
			return
		}
		m := pack(t, &in)
		condition.Reading(Source{}).Matches(m, 0)
		for _, m := range []message.Message{m, annotations.Apply(m)} {
			if err := got.Decode(encode(m)); err != nil || !bytes.Equal(got.Bare, in.Sections.Bare) || !bytes.Equal(got.Tail, in.Sections.Tail) {
				t.Fatalf("it is passed on as %q: %v", encode(m), err)
			}
		}
	})
}
