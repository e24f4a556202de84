package wire

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"reflect"
	"strings"
	"testing"

	"github.com/settmq/settmq/internal/field"
)

func payloadOf(frame []byte) []byte { return frame[FrameHeaderSize : len(frame)-1] }
func encode(m Method) []byte        { return payloadOf(AppendMethod(nil, 1, m)) }

func randomMethod(id MethodID, seed uint64) Method {
	r := rand.New(rand.NewPCG(seed, uint64(id)))
	m := methods[id].create()
	v := reflect.ValueOf(m).Elem()
	for i := range v.NumField() {
		switch f := v.Field(i); f.Kind() {
		case reflect.Bool:
			f.SetBool(r.IntN(2) == 0)
		case reflect.String:
			f.SetString(strings.Repeat("é", r.IntN(20)))
		case reflect.Slice:
			f.Set(reflect.ValueOf(field.Table{{Name: "n", Value: field.Int(r.Int64())}}))
		default:
			f.SetUint(r.Uint64() >> (64 - f.Type().Bits()))
		}
	}
	return m
}

func TestEveryMethodRoundTrips(t *testing.T) {
	for id := range methods {
		for seed := range uint64(10) {
			m := randomMethod(id, seed)
			name := strings.NewReplacer(".", "", "-", "").Replace(id.String())
			if m.ID() != id || !strings.EqualFold(name, reflect.TypeOf(m).Elem().Name()) {
				t.Fatalf("%v makes a %T", id, m)
			}
			payload := encode(m)
			if got, err := DecodeMethod(payload); err != nil || !reflect.DeepEqual(got, m) {
				t.Fatalf("%v, seed %d: %+v became %+v, %v", id, seed, m, got, err)
			}
			payload = append(payload, 0)
			for n := range len(payload) + 1 {
				var want error
				if n < len(payload)-1 {
					want = errMethodShort
				} else if n == len(payload) {
					want = errMethodLong
				}
				if _, err := DecodeMethod(payload[:n]); !errors.Is(err, want) {
					t.Fatalf("%v, seed %d, %d bytes: %v, want %v", id, seed, n, err, want)
				}
				checkHotPaths(t, payload[:n])
			}
		}
	}
}

func TestEncodings(t *testing.T) {
	for want, m := range map[string]Method{
		"\x00\x0a\x00\x1e\x07\xff\x00\x02\x00\x00\x00\x3c":       &ConnectionTune{2047, 131072, 60},
		"\x00\x14\x00\x0b\x00\x00\x00\x00":                       &ChannelOpenOk{},
		"\x00\x28\x00\x33":                                       &ExchangeUnbindOk{},
		"\x00\x32\x00\x0a\x00\x00\x01q\x0a\x00\x00\x00\x00":      &QueueDeclare{Queue: "q", Durable: true, AutoDelete: true},
		"\x00\x3c\x00\x78\x00\x00\x00\x00\x00\x00\x00\x09\x02":   &BasicNack{DeliveryTag: 9, Requeue: true},
		"\x00\x3c\x00\x28\x00\x00\x01x\x01k\x01":                 &BasicPublish{Exchange: "x", RoutingKey: "k", Mandatory: true},
		"\x00\x32\x00\x32\x00\x00\x01q\x01x\x00\x00\x00\x00\x00": &QueueUnbind{Queue: "q", Exchange: "x"},
	} {
		if got := encode(m); string(got) != want {
			t.Errorf("%v is %q, want %q", m.ID(), got, want)
		}
	}
}

func TestDecodeMethodJudgesInput(t *testing.T) {
	for payload, want := range map[string]error{
		"\x00\x3c\x00\x29": ErrUnknownMethod,
		"\x00\x32\x00\x0a\x00\x00\x01q\x00\x00\x00\x00\x03\x01aU": field.ErrUnknownKind,
		"\x00\x32\x00\x0a\x00\x00\x01q\x00\xff\xff\xff\xff":       errMethodShort,
		"\x00\x0a\x00\x28\x01/\x01x\x01":                          nil, // reserved fields in use
		string(encode(&QueueDeclare{Queue: "\xff"})):              ErrNotUTF8,
		string(encode(&QueueBind{RoutingKey: "\xff"})):            ErrNotUTF8,
		string(encode(&BasicPublish{RoutingKey: "\xff"})):         nil,
		string(encode(&BasicDeliver{RoutingKey: "\xff"})):         nil,
	} {
		if _, err := DecodeMethod([]byte(payload)); !errors.Is(err, want) {
			t.Errorf("%q gives %v, want %v", payload, err, want)
		}
	}
}

func TestLongReplyTextIsCutBetweenCharacters(t *testing.T) {
	text := "x" + strings.Repeat("é", 200)
	sent := &ChannelClose{ReplyText: text}
	got, err := DecodeMethod(encode(sent))
	if want := (&ChannelClose{ReplyText: text[:251] + "..."}); err != nil || !reflect.DeepEqual(got, want) || sent.ReplyText != text {
		t.Errorf("got %+v, %v", got, err)
	}
}

func FuzzMethod(f *testing.F) {
	for id := range methods {
		f.Add(encode(randomMethod(id, 0)))
	}
	f.Fuzz(func(t *testing.T, payload []byte) {
		checkHotPaths(t, payload)
		m, err := DecodeMethod(payload)
		if err != nil {
			return
		}
		again, err := DecodeMethod(encode(m))
		if err != nil || !reflect.DeepEqual(again, m) || !bytes.Equal(encode(again), encode(m)) {
			t.Fatalf("%+v became %+v, %v", m, again, err)
		}
	})
}

func BenchmarkDecodeMethod(b *testing.B) {
	b.ReportAllocs()
	payload := encode(randomMethod(IDQueueDeclare, 0))
	for b.Loop() {
		_, _ = DecodeMethod(payload)
	}
}
