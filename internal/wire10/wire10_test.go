package wire10

import (
	"bytes"
	"math"
	"reflect"
	"strings"
	"testing"

	"github.com/settmq/settmq/internal/message"
)

// The bytes are worked out from the specification's table of encodings.
func TestEncodings(t *testing.T) {
	list := func(end func([]byte, int) []byte, items string) []byte {
		b, mark := Start(nil)
		return end(append(b, items...), mark)
	}
	maps := func(b []byte, mark int) []byte { return EndArray(b, mark, Map) }
	long := strings.Repeat("\x40", 255)
	for want, got := range map[string][]byte{
		"\x43":                                 AppendUint(nil, 0),
		"\x52\xff":                             AppendUint(nil, 255),
		"\x70\x00\x00\x01\x00":                 AppendUint(nil, 256),
		"\x61\xff\xfe":                         AppendShort(nil, -2),
		"\x72\x3f\xc0\x00\x00":                 AppendFloat(nil, 1.5),
		"\x83\x00\x00\x01\x31\x67\xad\xb8\xa1": AppendTimestamp(nil, 1311704463521),
		"\xa1\x02é":                            AppendString(nil, "é"),
		"\xb0\x00\x00\x01\x00x" + long:         AppendBinary(nil, "x"+long),
		"\x45":                                 list(EndFields, "\x40\x40"),
		"\xc0\x03\x02\x40\x41":                 list(EndFields, "\x40\x41\x40"),
		"\xc1\x01\x00":                         list(EndMap, ""),
		"\xc0\xff\xfe" + long[1:]:              list(EndList, long[1:]),
		"\xd0\x00\x00\x01\x03\x00\x00\x00\xff" + long:              list(EndList, long),
		"\xe0\x07\x01\xb3\x00\x00\x00\x01a":                        Symbols("a").Append(nil),
		"\xe0\x0c\x01\xd1\x00\x00\x00\x06\x00\x00\x00\x02\x41\x42": list(maps, "\xc1\x03\x02\x41\x42"),
	} {
		if string(got) != want || Encoded(got).Check() != nil {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestIntegers(t *testing.T) {
	for encoded, want := range map[string]int64{
		"\x44": 0, "\x50\xff": 255, "\x51\xff": -1, "\x54\x80": -128, "\x55\x7f": 127, "\x60\xff\xff": 65535, "\x71\x80\x00\x00\x00": math.MinInt32,
		"\x81\x80\x00\x00\x00\x00\x00\x00\x00": math.MinInt64,
	} {
		if got, ok := Encoded([]byte(encoded)).Integer(); got != want || !ok {
			t.Errorf("%q is %d, want %d", encoded, got, want)
		}
	}
	if _, fits := Encoded(AppendUlong(nil, math.MaxUint64)).Integer(); fits {
		t.Error("the largest ulong fits a long")
	}
}

func TestBadValues(t *testing.T) {
	deep := []byte{codeList0}
	for range MaxDepth {
		b, mark := Start(nil)
		deep = EndList(append(b, deep...), mark)
	}
	for _, encoded := range []string{
		"", "\x00", "\x00\x53\x10", "\x00\x00\x40\x40", "\x01", "\x70\x00", "\xa1\x02a", "\xa1\x01\xff", "\xb0\xff\xff\xff\xff", "\xc0\x00", "\xc0\x01\x01",
		"\xc0\x03\x01\x40\x40", "\xc1\x02\x01\x40", "\xd0\x00\x00\x00\x04\xff\xff\xff\xff", "\xe0\x01\x01", "\xe0\x03\x02\x50\x00", "\xe0\x03\x01\x40\x00", string(deep),
	} {
		if v, _, err := Cut([]byte(encoded)); err == nil && v.Check() == nil {
			t.Errorf("%q is taken for a %v", encoded, v.Type())
		}
	}
}

type decodable interface {
	Performative
	Decode(Value) error
}

func samples() []decodable {
	some := message.Some[uint32]
	source := Terminus{Address: message.Some("a"), Durable: 2, Expiry: "never", Dynamic: true, Outcomes: Symbols("o")}.As(DescSource)
	return []decodable{
		&Open{ContainerID: "c", Hostname: "h", MaxFrameSize: 512, ChannelMax: 3, IdleTimeout: 9, Offered: Symbols("a", "b")},
		&Begin{RemoteChannel: message.Some[uint16](1), NextOutgoingID: 2, IncomingWindow: 3, OutgoingWindow: 4, HandleMax: 5},
		&Attach{Name: "n", Handle: 1, SendMode: SendSettled, SettleSecond: true, Source: source, Target: Terminus{}.As(DescTarget), InitialDeliveryCount: 7, MaxMessageSize: 1 << 40},
		&Flow{NextIncomingID: some(1), IncomingWindow: 2, Handle: some(0), DeliveryCount: some(3), LinkCredit: some(4), Available: some(5), Drain: true, Echo: true},
		&Transfer{Handle: math.MaxUint32, DeliveryID: some(math.MaxUint32), Settled: true, More: true},
		&Transfer{State: InTransaction([]byte("t"), Accepted), Aborted: true},
		&Disposition{Receiver: true, First: 1, Last: 2, Settled: true, State: Rejected(NotFound.Errorf("no"))},
		&Detach{Handle: 1, Closed: true, Error: NotFound.Errorf("no")},
		&SASLInit{Mechanism: "PLAIN", Response: "\x00a\x00b"},
		&SASLOutcome{Code: SASLRefused},
	}
}

func newLike(p decodable) decodable {
	return reflect.New(reflect.TypeOf(p).Elem()).Interface().(decodable)
}

func TestPerformativesRoundTrip(t *testing.T) {
	for _, p := range samples() {
		got := newLike(p)
		if err := got.Decode(Encoded(p.Append(nil))); err != nil || !reflect.DeepEqual(got, p) {
			t.Errorf("got %+v, %v, want %+v", got, err, p)
		}
	}
	if size := len(AppendFrame(nil, FrameAMQP, 0, samples()[4])); size > MaxTransferSize {
		t.Errorf("a transfer takes %d bytes", size)
	}
	if size := len(AppendFrame(nil, FrameAMQP, 0, Detach{Error: MessageSizeExceeded.Errorf("%0999d", 0)})); size > MinMaxFrameSize {
		t.Errorf("a detach takes %d bytes", size)
	}
}

// walk calls every accessor, on at most so many values.
func walk(v Value, left *int) {
	v.Bool()
	v.Integer()
	v.Float()
	v.Descriptor()
	v.Undescribed()
	for items := v.Items(); items.More() && *left > 0; *left-- {
		walk(items.Next(), left)
	}
}

func TestDeclaredSizesAllocateNothing(t *testing.T) {
	inputs := [][]byte{
		[]byte("\x00\x53\x74\xd1\x00\x00\x00\x0f\x00\x00\x00\x02\x40\xf0\x00\x00\x00\x05\xff\xff\xff\xff\x40"),
		[]byte("\x00\x53\x14\xd0\x00\x00\x00\x05\xff\xff\xff\xff\x43"),
		[]byte("\x00\x53\x75\xb0\xff\xff\xff\xff"),
	}
	frame := []byte("\x00\x01\x00\x00\x02\x00\x00\x00")
	if n := testing.AllocsPerRun(10, func() {
		for _, b := range inputs {
			v, _, _ := Cut(b)
			_ = v.Check() // two of them fail
			walk(v, new(100))
		}
		if _, n, err := ParseFrame(frame, 1<<16); n != 0 || err != nil {
			t.Error("took a frame that has not come")
		}
	}); n != 0 {
		t.Errorf("%v allocations", n)
	}
}

func FuzzCodec(f *testing.F) {
	for _, p := range samples() {
		f.Add(p.Append(nil))
		f.Add(AppendFrame(nil, FrameAMQP, 0, p))
	}
	f.Add(append(AppendDataHead(Header{TTL: message.Some[uint32](1)}.Append(nil), 1), 'x'))
	f.Fuzz(func(t *testing.T, b []byte) {
		if frame, n, err := ParseFrame(b, 512); err == nil && (n > 512 || len(frame.Body) > n) {
			t.Fatalf("a frame of %d bytes", n)
		}
		var m Message
		if m.Decode(b) == nil {
			if head, rest := CutHead(m.EncodedHead); len(rest) > 0 || !bytes.Equal(head.Bare, m.Bare) || !bytes.HasSuffix(b, m.Tail) {
				t.Fatalf("the head %q is cut as %+v", m.EncodedHead, head)
			}
			m.Value()
		}
		v, rest, err := Cut(b)
		if err != nil {
			return
		}
		if again := v.Append(nil); !bytes.Equal(again, b[:len(b)-len(rest)]) {
			t.Fatalf("encoded again as %q", again)
		}
		walk(v, new(1000))
		v.Has("a")
		v.Lookup("a")
		_ = ErrorIn(v)
		// Only a panic is a failure here.
		_, _, _, _ = v.Check(), new(State).Decode(v), new(Terminus).Decode(v), new(Discharge).Decode(v)
		for _, sample := range samples() {
			if p := newLike(sample); p.Decode(v) == nil {
				if err := newLike(sample).Decode(Encoded(p.Append(nil))); err != nil {
					t.Fatalf("%+v cannot be decoded again: %v", p, err)
				}
			}
		}
	})
}
