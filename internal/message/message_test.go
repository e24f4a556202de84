package message

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"reflect"
	"strings"
	"testing"

	"github.com/settmq/settmq/internal/field"
)

var full = Properties{
	ContentType: Some("a"), ContentEncoding: Some("b"),
	Headers:      Some(field.Table{{Name: "CC", Value: field.Array(field.String("c"))}}),
	DeliveryMode: Some(Persistent), Priority: Some[uint8](5), CorrelationID: Some("d"),
	ReplyTo: Some("e"), Expiration: Some("60"), MessageID: Some("f"), Timestamp: Some[uint64](7),
	Type: Some("g"), UserID: Some("h"), AppID: Some("i"), ClusterID: Some("j"),
}

const fullEncoded = "\xff\xfc\x01a\x01b\x00\x00\x00\x0e\x02CCA\x00\x00\x00\x06S\x00\x00\x00\x01c\x02\x05" +
	"\x01d\x01e\x0260\x01f\x00\x00\x00\x00\x00\x00\x00\x07\x01g\x01h\x01i\x01j"

func TestPropertiesEncoding(t *testing.T) {
	if got := full.Append([]byte("x")); string(got) != "x"+fullEncoded {
		t.Errorf("encoded as %q", got)
	}
	if got, err := DecodeProperties([]byte(fullEncoded)); err != nil || !reflect.DeepEqual(got, full) {
		t.Errorf("decoded as %+v, %v", got, err)
	}
}

func TestBadProperties(t *testing.T) {
	cases := map[string]error{
		fullEncoded + "x":                ErrPropertiesLong,
		"\x20\x00\x00\x00\x00\x03\x01aU": field.ErrUnknownKind,
		"\x20\x00\xff\xff\xff\xff":       ErrPropertiesShort,
	}
	for n := range len(fullEncoded) {
		cases[fullEncoded[:n]] = ErrPropertiesShort
	}
	for b, want := range cases {
		_, scanErr := Scan([]byte(b))
		_, decodeErr := DecodeProperties([]byte(b))
		if !errors.Is(scanErr, want) || !errors.Is(decodeErr, want) {
			t.Errorf("%q: Scan %v, DecodeProperties %v, want %v", b, scanErr, decodeErr, want)
		}
	}
}

// Each property is absent, present but zero, or set.
func randomProperties(r *rand.Rand) Properties {
	p := full
	v := reflect.ValueOf(&p).Elem()
	for i := range v.NumField() {
		switch r.IntN(3) {
		case 0:
			v.Field(i).SetZero()
		case 1:
			v.Field(i).FieldByName("Value").SetZero()
		}
	}
	return p
}

func TestRandomMessagesRoundTrip(t *testing.T) {
	keys := [][]string{nil, {""}, {"a", strings.Repeat("k", 300)}}
	for seed := range uint64(1000) {
		r := rand.New(rand.NewPCG(seed, 0))
		p := randomProperties(r)
		properties, body := p.Append(nil), []byte("body"[r.IntN(5):])
		env := Envelope{
			Exchange: strings.Repeat("x", r.IntN(2)*255), RoutingKey: "key"[r.IntN(4):],
			CC: keys[r.IntN(3)], BCC: keys[r.IntN(3)], DeadLettered: r.IntN(2) == 0,
			Native: []Native{{}, {MQTT, []byte{}}, {AMQP10, []byte("sections")}}[r.IntN(3)],
		}
		made, err := New(env, properties, body)
		if err != nil {
			t.Fatalf("seed %d: %v", seed, err)
		}
		m, err := FromBytes(bytes.Clone(made.Bytes()))
		if err != nil {
			t.Fatalf("seed %d: %v", seed, err)
		}
		decoded, _ := DecodeProperties(m.Properties())
		s, _ := Scan(properties)
		ttl, hasTTL := m.TTL()
		_, hasCC := m.Header("CC")
		optional := func(b []byte) Optional[string] { return Optional[string]{string(b), b != nil} }
		for name, pair := range map[string][2]any{
			"envelope":   {m.Envelope(), env},
			"rewritten":  {m.WithHeader("h", field.Int(1)).Envelope(), env},
			"extra keys": {m.HasExtraKeys(), env.CC != nil || env.BCC != nil},
			"properties": {decoded, p},
			"body":       {string(m.Body()), string(body)},
			"body last":  {string(m.Bytes()[m.Size()-m.BodySize():]), string(body)},
			"persistent": {m.Persistent(), p.DeliveryMode.Value == 2},
			"priority":   {m.Priority(), p.Priority.Value},
			"ttl":        {hasTTL && ttl == 60, p.Expiration.Value == "60"},
			"headers":    {m.Headers(), p.Headers.Value},
			"header":     {hasCC, p.Headers.Value != nil},
			"has CC":     {s.HasCC, hasCC},
			"raw":        {s.Headers != nil, p.Headers.Present},
			"expiration": {optional(s.Expiration), p.Expiration},
			"user":       {optional(s.UserID), p.UserID},
			"reply to":   {optional(s.ReplyTo), p.ReplyTo},
		} {
			if !reflect.DeepEqual(pair[0], pair[1]) {
				t.Fatalf("seed %d: %s is %v, want %v", seed, name, pair[0], pair[1])
			}
		}
	}
}

func TestSummary(t *testing.T) {
	s, err := Scan(Properties{DeliveryMode: Some[uint8](3), Headers: Some(field.Table{{Name: "BCC"}})}.Append(nil))
	if err != nil || s.Persistent || s.HasCC || !s.HasBCC {
		t.Errorf("got %+v, %v", s, err)
	}
}

func TestWhatBreaksConsumersIsNotPassedOn(t *testing.T) {
	const in = "\x20\x03\x00\x00\x00\x0b\x01nL\x00\x00\x00\x00\x00\x00\x00\x01"
	properties := []byte(in)
	m, err := New(Envelope{}, properties, nil)
	if err != nil {
		t.Fatal(err)
	}
	want := Properties{Headers: Some(field.Table{{Name: "n", Value: field.Int(1)}})}.Append(nil)
	if !bytes.Equal(m.Properties(), want) || string(properties) != in {
		t.Errorf("properties are %q, and the input %q", m.Properties(), properties)
	}
}

func TestLongStringsAreRefused(t *testing.T) {
	long := strings.Repeat("x", 256)
	for _, env := range []Envelope{{Exchange: long}, {RoutingKey: long}} {
		if _, err := New(env, nil, nil); err == nil {
			t.Errorf("accepted %+v", env)
		}
	}
	if err := (Properties{AppID: Some(long)}).Check(); err == nil || !strings.Contains(err.Error(), "app_id") {
		t.Errorf("Check = %v", err)
	}
}

// The answers are RabbitMQ 4.2's.
func TestParseExpiration(t *testing.T) {
	for in, want := range map[string]string{
		"0": "0", "-0": "0", "+5000": "5000", "005000": "5000", "315360000000": "315360000000",
		"": "no_integer", " 1": "no_integer", "abc": "no_integer", "+": "no_integer",
		"-1":                   "{value_negative,-1}",
		"1.5":                  `{leftover_string,".5"}`,
		"1_000":                `{leftover_string,"_000"}`,
		"315360000001":         "{value_too_large,315360000001}",
		"99999999999999999999": "{value_too_large,99999999999999999999}",
	} {
		ms, err := ParseExpiration([]byte(in))
		got := fmt.Sprint(ms)
		if err != nil {
			got = err.Error()
		}
		if got != want {
			t.Errorf("%q gives %s, want %s", in, got, want)
		}
	}
}

func TestPackedFormatIsStable(t *testing.T) {
	properties := Properties{DeliveryMode: Some(Persistent), Expiration: Some("9")}.Append(nil)
	m, err := New(Envelope{Exchange: "x", RoutingKey: "k", CC: []string{"c"}, DeadLettered: true}, properties, []byte("body"))
	const want = "\x0f\x00\x01\x01\x00\x00\x00\x1fxk\x00\x00\x00\x00\x00\x00\x00\x09\x00\x00\x00\x04\x02c\x00\x00\x11\x00\x02\x019body"
	if err != nil || string(m.Bytes()) != want {
		t.Fatalf("packed as %q, %v", m.Bytes(), err)
	}
	for n := range len(want) - len("body") {
		if _, err := FromBytes([]byte(want[:n])); !errors.Is(err, ErrDamaged) {
			t.Errorf("the first %d bytes give %v", n, err)
		}
	}
}

func TestNativeFormatIsStable(t *testing.T) {
	m, err := New(Envelope{RoutingKey: "k", Native: Native{MQTT, []byte("own")}}, nil, []byte("body"))
	const want = "\x10\x00\x00\x01\x00\x00\x00\x13k\x02\x00\x00\x00\x03own\x00\x00body"
	if err != nil || string(m.Bytes()) != want {
		t.Fatalf("packed as %q, %v", m.Bytes(), err)
	}
	for n := range len(want) - len("body") {
		if _, err := FromBytes([]byte(want[:n])); !errors.Is(err, ErrDamaged) {
			t.Errorf("the first %d bytes give %v", n, err)
		}
	}
}

func TestOneAllocationPerMessage(t *testing.T) {
	properties := []byte(fullEncoded)
	buf := make([]byte, 0, 256)
	n := testing.AllocsPerRun(10, func() {
		s, _ := Scan(properties)
		m, _ := Allocate(&Envelope{Exchange: "x", RoutingKey: "k"}, properties, &s, 16)
		buf = AppendWithHeader(buf[:0], m.Properties(), "x-delivery-count", field.Int(1))
		if m.Envelope().RoutingKey != "k" || m.RawHeaders() == nil {
			t.Error("misread the message")
		}
	})
	if n != 1 {
		t.Errorf("%v allocations", n)
	}
}

func FuzzMessage(f *testing.F) {
	for seed := range uint64(20) {
		properties := randomProperties(rand.New(rand.NewPCG(seed, 0))).Append(nil)
		m, _ := New(Envelope{Exchange: "x", CC: []string{"c"}, Native: Native{Protocol(seed % 3), []byte("own")}}, properties, []byte("body"))
		f.Add(properties, "CC")
		f.Add(properties, "new")
		f.Add(m.Bytes(), "CC")
	}
	f.Fuzz(func(t *testing.T, b []byte, name string) {
		name = short(name)
		if m, err := FromBytes(b); err == nil {
			// No accessor may panic.
			m.Envelope()
			m.TTL()
			m.Headers()
			m.Header(name)
			AppendWithHeader(nil, m.Properties(), name, field.Void())
			if !bytes.HasSuffix(b, m.Body()) {
				t.Fatal("the body is not last")
			}
		}

		p, decodeErr := DecodeProperties(b)
		if _, err := Scan(b); (err == nil) != (decodeErr == nil) {
			t.Fatalf("Scan says %v, DecodeProperties %v", err, decodeErr)
		}
		if decodeErr != nil {
			return
		}
		m, err := New(Envelope{}, b, nil)
		if err != nil || !bytes.Equal(m.Properties(), p.Append(nil)) {
			t.Fatalf("properties %+v were packed as %q, %v", p, m.Bytes(), err)
		}
		p.Headers.Set(p.Headers.Value.With(name, field.Int(1)))
		if got := AppendWithHeader([]byte("x"), m.Properties(), name, field.Int(1)); !bytes.Equal(got, p.Append([]byte("x"))) {
			t.Fatalf("spliced to %q, want %+v", got, p)
		}
	})
}

func BenchmarkScanAndAllocate(b *testing.B) {
	for _, c := range []struct {
		name, properties string
		bodySize         int
	}{{"16B", "\x10\x00\x02", 16}, {"1KiB", "\x10\x00\x02", 1024}, {"all-properties", fullEncoded, 16}} {
		b.Run(c.name, func(b *testing.B) {
			b.ReportAllocs()
			properties := []byte(c.properties)
			for b.Loop() {
				s, _ := Scan(properties)
				Allocate(&Envelope{RoutingKey: "orders"}, properties, &s, c.bodySize)
			}
		})
	}
}

func BenchmarkAppendWithHeader(b *testing.B) {
	b.ReportAllocs()
	properties, buf := []byte(fullEncoded), make([]byte, 0, 256)
	for b.Loop() {
		AppendWithHeader(buf, properties, "x-delivery-count", field.Int(1))
	}
}
