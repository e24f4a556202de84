package field

import (
	"bytes"
	"encoding/binary"
	"errors"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

// kinds holds one encoded value of each kind, and how RabbitMQ 4.2 prints it.
var kinds = []struct{ wire, typeName, text string }{
	{"t\x01", "bool", "true"},
	{"b\xff", "byte", "-1"},
	{"B\xff", "unsignedbyte", "255"},
	{"s\xff\xfe", "short", "-2"},
	{"u\xff\xfe", "unsignedshort", "65534"},
	{"I\xff\xff\xff\xfd", "signedint", "-3"},
	{"i\xff\xff\xff\xfd", "unsignedint", "4294967293"},
	{"l\xff\xff\xff\xff\xff\xff\xff\xfc", "long", "-4"},
	{"f\x3f\x8c\xcc\xcd", "float", "1.100000023841858"},
	{"d\x40\x1c\x00\x00\x00\x00\x00\x00", "double", "7.0"},
	{"d\x40\x8f\x40\x00\x00\x00\x00\x00", "double", "1.0e3"},
	{"D\x02\x00\x00\x01\x00", "decimal", "{2,256}"},
	{"S\x00\x00\x00\x02hi", "longstr", "hi"},
	{"x\x00\x00\x00\x02hi", "binary", "hi"},
	{"T\x00\x00\x00\x00\x00\x00\x00\x05", "timestamp", "5"},
	{"A\x00\x00\x00\x08b\x01S\x00\x00\x00\x01x", "array", `[{byte,1},{longstr,<<"x">>}]`},
	{"F\x00\x00\x00\x04\x01ab\x01", "table", `[{<<"a">>,byte,1}]`},
	{"V", "void", "undefined"},
}

func value(t *testing.T, wire string) Value {
	t.Helper()
	table, err := Decode([]byte("\x01k" + wire))
	if err != nil {
		t.Fatalf("decode %q: %v", wire, err)
	}
	return table[0].Value
}

func TestEveryKind(t *testing.T) {
	for _, k := range kinds {
		v, encoded := value(t, k.wire), []byte("\x01k"+k.wire)
		if v.Kind() != Kind(k.wire[0]) || v.TypeName() != k.typeName || v.String() != k.text {
			t.Errorf("%q read as %c %s %s, want %s %s", k.wire, v.Kind(), v.TypeName(), v, k.typeName, k.text)
		}
		if got := Append(nil, Table{{"k", v}}); !bytes.Equal(got, encoded) {
			t.Errorf("%q written as %q", encoded, got)
		}
		for n := 1; n < len(encoded); n++ {
			if err := validateTable(encoded[:n]); !errors.Is(err, errTruncated) {
				t.Errorf("validateTable(%q) = %v", encoded[:n], err)
			}
		}
	}
}

func TestUnknownKind(t *testing.T) {
	for _, b := range []string{"\x01kU\x00\x01", "\x01kA\x00\x00\x00\x03U\x00\x01"} {
		if _, err := Decode([]byte(b)); !errors.Is(err, ErrUnknownKind) || !strings.Contains(err.Error(), "'U'") {
			t.Errorf("Decode(%q) = %v", b, err)
		}
	}
}

func TestCapitalLBecomesLowercase(t *testing.T) {
	const in = "\x01LL\x00\x00\x00\x00\x00\x00\x00L\x01aA\x00\x00\x00\x09L\x00\x00\x00\x00\x00\x00\x00\x01"
	want := Append(nil, Table{{"L", Int('L')}, {"a", Array(Int(1))}})
	b := []byte(in)
	table, err := Decode(b)
	if got := Append(nil, table); err != nil || !bytes.Equal(got, want) {
		t.Errorf("re-encoded as %q, %v", got, err)
	}
	Normalize(b)
	if !bytes.Equal(b, want) {
		t.Errorf("normalized to %q", b)
	}
}

func TestDepthLimit(t *testing.T) {
	for _, wrap := range []func(Value) Value{
		func(v Value) Value { return Array(v) },
		func(v Value) Value { return Nested(Table{{"n", v}}) },
	} {
		v := Int(1)
		for depth := 1; depth <= MaxDepth+1; depth++ {
			var want error
			if depth > MaxDepth {
				want = errTooDeep
			}
			table := Table{{"k", v}}
			b := Append(nil, table)
			_, _, nextErr := Next(b)
			_, found := Lookup(b, "k")
			if validateTable(b) != want || table.Check() != want || nextErr != want || found != (want == nil) {
				t.Fatalf("depth %d: validateTable %v, Check %v, Next %v, found %v", depth, validateTable(b), table.Check(), nextErr, found)
			}
			v = wrap(v)
		}
	}
}

func TestCheckRefusesLongNames(t *testing.T) {
	name := strings.Repeat("n", MaxName)
	if err := (Table{{name, Void()}}).Check(); err != nil {
		t.Error(err)
	}
	if (Table{{"k", Array(Nested(Table{{name + "n", Void()}}))}}).Check() == nil {
		t.Error("a name of 256 bytes passed")
	}
}

func TestEqual(t *testing.T) {
	ab, ba := Table{{"a", Int(1)}, {"b", Void()}}, Table{{"b", Void()}, {"a", value(t, "b\x01")}}
	// Values are equal within a group and differ between groups.
	groups := [][]Value{
		{Int(7), value(t, "b\x07"), value(t, "u\x00\x07"), value(t, "I\x00\x00\x00\x07")},
		{Int(-1), value(t, "b\xff")},
		{Int(255), value(t, "B\xff")},
		{Float(7), value(t, "f\x40\xe0\x00\x00")},
		{Float(0), Float(math.Copysign(0, -1))},
		{Float(math.NaN())},
		{String("7"), Bytes([]byte("7"))},
		{Timestamp(7)},
		{Bool(true), value(t, "t\x02")},
		{Bool(false)},
		{Void(), value(t, "V")},
		{String("")},
		{Array()},
		{Nested(nil), Nested(Table{})},
		{Array(Int(1), Int(2))},
		{Array(Int(2), Int(1))},
		{Nested(ab), Nested(ba)},
		{Array(Nested(ab)), Array(Nested(ba))},
		{Nested(ab[:1])},
	}
	for i, group := range groups {
		for j, other := range groups {
			for _, v := range group {
				for _, w := range other {
					sameIdentity := Table{{"k", v}}.Canonical() == Table{{"k", w}}.Canonical()
					if v.Equal(w) != (i == j) || sameIdentity != (i == j) {
						t.Errorf("%s %s and %s %s: Equal %v, same Canonical %v", v.TypeName(), v, w.TypeName(), w, v.Equal(w), sameIdentity)
					}
				}
			}
		}
	}
}

func TestWithAndWithoutCopy(t *testing.T) {
	table := append(make(Table, 0, 8), Table{{"a", Int(1)}, {"b", Int(2)}, {"a", Int(3)}}...)
	before := Append(nil, table[:8])
	for _, c := range []struct{ got, want Table }{
		{table.With("a", Int(9)), Table{{"a", Int(9)}, {"b", Int(2)}}},
		{table.With("c", Int(9)), append(slices.Clone(table), Field{"c", Int(9)})},
		{table.Without("a"), Table{{"b", Int(2)}}},
		{Table(nil).With("a", Void()), Table{{"a", Void()}}},
	} {
		if !bytes.Equal(Append(nil, c.got), Append(nil, c.want)) {
			t.Errorf("got %v, want %v", c.got, c.want)
		}
	}
	if !bytes.Equal(Append(nil, table[:8]), before) {
		t.Errorf("the original changed to %v", table[:8])
	}
}

func randomTable(r *rand.Rand, depth int) Table {
	var table Table
	for _, i := range r.Perm(r.IntN(6)) {
		v := []Value{Int(r.Int64()), Float(r.NormFloat64()), String("text"[r.IntN(5):]), Bool(i%2 == 0), Void()}[r.IntN(5)]
		if depth > 0 && r.IntN(3) == 0 {
			v = Array(v, Nested(randomTable(r, depth-1)))
		}
		table = append(table, Field{"abcde"[:i], v})
	}
	return table
}

func TestRandomTablesRoundTrip(t *testing.T) {
	for seed := range uint64(500) {
		r := rand.New(rand.NewPCG(seed, 0))
		table := randomTable(r, 3)
		b := Append(nil, table)
		got, err := Decode(b)
		if err != nil || !bytes.Equal(Append(nil, got), b) {
			t.Fatalf("seed %d: %v became %v, %v", seed, table, got, err)
		}
		clear(b) // got must not alias it
		r.Shuffle(len(got), func(i, j int) { got[i], got[j] = got[j], got[i] })
		if !got.Equal(table) || got.Canonical() != table.Canonical() {
			t.Fatalf("seed %d: %v differs from %v", seed, got, table)
		}
	}
}

func FuzzTable(f *testing.F) {
	for _, k := range kinds {
		f.Add([]byte("\x01k" + k.wire + "\x01kL\x00\x00\x00\x00\x00\x00\x00\x01"))
	}
	f.Add(binary.BigEndian.AppendUint32([]byte("\x01kS"), math.MaxUint32))
	f.Fuzz(func(t *testing.T, b []byte) {
		Lookup(b, "k") // safe on any input
		table, err := Decode(b)
		if err != nil {
			return
		}
		normal := bytes.Clone(b)
		Normalize(normal)
		if got := Append(nil, table); !bytes.Equal(got, normal) {
			t.Fatalf("re-encoded as %q", got)
		}
		canonical, err := Decode([]byte(table.Canonical()))
		if err != nil || !canonical.Equal(table) || table.Check() != nil {
			t.Fatalf("canonical form of %v is %v, %v", table, canonical, err)
		}
		for _, field := range table[:min(len(table), 16)] {
			want, _ := table.Get(field.Name)
			if got, ok := Lookup(b, field.Name); !ok || got.String() != want.String() {
				t.Fatalf("Lookup(%q) = %v, want %v", field.Name, got, want)
			}
		}
	})
}

var headers = Append(nil, Table{
	{"traceparent", String("00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01")},
	{"task", String("orders.charge")},
	{"limits", Array(Void(), Int(30))},
	{"retries", Int(3)},
})

func TestReadingInPlaceDoesNotAllocate(t *testing.T) {
	n := testing.AllocsPerRun(10, func() {
		if v, _ := Lookup(headers, "retries"); validateTable(headers) != nil || !v.Equal(Int(3)) {
			t.Error("misread the table")
		}
	})
	if n != 0 {
		t.Errorf("%v allocations", n)
	}
}

func BenchmarkValidate(b *testing.B) {
	b.ReportAllocs()
	for b.Loop() {
		_ = validateTable(headers)
	}
}

func BenchmarkLookup(b *testing.B) {
	b.ReportAllocs()
	for b.Loop() {
		Lookup(headers, "retries")
	}
}

func BenchmarkDecode(b *testing.B) {
	b.ReportAllocs()
	for b.Loop() {
		_, _ = Decode(headers)
	}
}
