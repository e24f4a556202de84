package exchange

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/settmq/settmq/internal/field"
	"github.com/settmq/settmq/internal/message"
)

// fixture is a table whose queues are their names. Every name that starts with
// "q" is a queue, and any other an exchange.
type fixture struct {
	*Table[string]
	t      testing.TB
	router Router[string]
}

func newFixture(t testing.TB) *fixture {
	lookup := func(name string) (string, bool) { return name, strings.HasPrefix(name, "q") }
	return &fixture{Table: NewTable(lookup, func(q string) string { return q }), t: t}
}

func text(pairs ...string) (t field.Table) {
	for i := 0; i < len(pairs); i += 2 {
		t = append(t, field.Field{Name: pairs[i], Value: field.String(pairs[i+1])})
	}
	return t
}

func (f *fixture) declare(name, kind string, arguments ...string) *Exchange[string] {
	f.t.Helper()
	x, err := f.Add(Definition{Name: name, Type: kind, AutoDelete: strings.HasPrefix(name, "auto"), Arguments: text(arguments...)})
	if err != nil {
		f.t.Fatal(err)
	}
	return x
}

func (f *fixture) destination(name string) Destination[string] {
	if x := f.Get(name); x != nil {
		return Destination[string]{Exchange: x}
	}
	return Destination[string]{Queue: name}
}

func (f *fixture) bind(source, dest, key string, arguments ...string) (created bool) {
	f.t.Helper()
	_, created, err := f.Bind(f.Get(source), f.destination(dest), key, text(arguments...))
	if err != nil {
		f.t.Fatal(err)
	}
	return created
}

func (f *fixture) message(envelope message.Envelope, headers ...string) message.Message {
	f.t.Helper()
	m, err := message.New(envelope, message.Properties{Headers: message.Some(text(headers...))}.Append(nil), nil)
	if err != nil {
		f.t.Fatal(err)
	}
	return m
}

func (f *fixture) keyed(key string, headers ...string) message.Message {
	return f.message(message.Envelope{RoutingKey: key}, headers...)
}

func sorted(names []string) string { return strings.Join(slices.Sorted(slices.Values(names)), " ") }

func (f *fixture) expect(exchange string, m message.Message, want string) {
	f.t.Helper()
	if got := sorted(f.router.Route(f.Table, f.Get(exchange), m)); got != want {
		f.t.Errorf("%+v to %q reached %q, want %q", m.Envelope(), exchange, got, want)
	}
}

func TestExtraKeys(t *testing.T) {
	f := newFixture(t)
	f.declare("x", "direct")
	for _, q := range []string{"q1", "q2", "q3"} {
		f.bind("x", q, q)
	}
	for _, x := range []string{"", "x"} {
		f.expect(x, f.keyed("q1"), "q1")
		f.expect(x, f.message(message.Envelope{RoutingKey: "q1", CC: []string{"q2", "q1", "none"}, BCC: []string{"q3"}}), "q1 q2 q3")
		f.expect(x, f.keyed("q1"), "q1")
		f.expect(x, f.keyed("none"), "")
	}
}

func TestAlternates(t *testing.T) {
	f := newFixture(t)
	x := f.declare("x", "direct", "alternate-exchange", "second")
	f.expect("x", f.keyed("k"), "")
	f.declare("second", "direct", "alternate-exchange", "third")
	f.declare("third", "direct", "alternate-exchange", "x")
	f.bind("third", "q", "k")
	f.bind("third", "q", "dead end")
	f.expect("x", f.keyed("k"), "q")
	f.expect("x", f.keyed("loop"), "")

	f.declare("empty", "fanout")
	f.bind("x", "empty", "dead end")
	f.expect("x", f.keyed("dead end"), "")

	f.expect("x", f.keyed("k"), "q")
	x.SetAlternate("empty", true)
	f.expect("x", f.keyed("k"), "")
	x.SetAlternate("", true)
	f.expect("x", f.keyed("q"), "")
	x.SetAlternate("", false)
	f.expect("x", f.keyed("k"), "q")
}

func TestBindingIdentity(t *testing.T) {
	f := newFixture(t)
	x := f.declare("x", "direct")
	if !f.bind("x", "q", "k", "a", "1", "b", "2") || f.bind("x", "q", "k", "b", "2", "a", "1") || !f.bind("x", "q", "k") {
		t.Error("bindings should differ by their arguments, but not by their order")
	}
	f.expect("x", f.keyed("k"), "q")
	f.Unbind(x, f.destination("q"), "k", nil)
	f.expect("x", f.keyed("k"), "q")
	f.Unbind(x, f.destination("q"), "k", text("b", "2", "a", "1"))
	f.expect("x", f.keyed("k"), "")
}

func TestAutoDeleteCascades(t *testing.T) {
	f := newFixture(t)
	for _, name := range []string{"auto1", "auto2", "auto-busy", "auto-unused", "kept"} {
		f.declare(name, "fanout")
	}
	for _, b := range [][2]string{{"auto1", "q"}, {"auto2", "auto1"}, {"kept", "auto2"}, {"auto-busy", "auto2"}, {"auto-busy", "q2"}, {"auto1", "auto-unused"}} {
		f.bind(b[0], b[1], "")
	}
	f.Unbind(f.Get("auto-unused"), f.destination("q"), "", nil)
	f.Unbind(f.Get("auto1"), f.destination("auto-unused"), "", nil)
	removed := f.DeleteQueue("q")
	var gone []string
	for _, x := range removed.Exchanges {
		gone = append(gone, x.Name)
	}
	if sorted(gone) != "auto1 auto2" || len(removed.Bindings) != 4 || f.Get("auto-unused") == nil {
		t.Errorf("removed %v and %d bindings, want auto1, auto2 and 4", gone, len(removed.Bindings))
	}
}

func TestRefusals(t *testing.T) {
	f := newFixture(t)
	add := func(kind string, arguments field.Table) error {
		_, err := f.Add(Definition{Name: "x", Type: kind, Arguments: arguments})
		return err
	}
	bind := func(x *Exchange[string], key string, arguments field.Table) error {
		_, _, err := f.Bind(x, f.destination("q"), key, arguments)
		return err
	}
	number := func(name string) field.Table { return field.Table{{Name: name, Value: field.Int(2)}} }
	headers, hash := f.declare("headers", "headers"), f.declare("hash", "x-consistent-hash")
	for want, err := range map[string]error{
		"unknown exchange type 't'":                                        add("t", nil),
		"invalid type 'long' for arg 'alternate-exchange' in exchange 'x'": add("direct", number("alternate-exchange")),
		"invalid type 'long' for arg 'hash-header'":                        add("x-consistent-hash", number("hash-header")),
		"Unsupported property: foo":                                        add("x-consistent-hash", text("hash-property", "foo")),
		"hash-header and hash-property are mutually exclusive":             add("x-consistent-hash", text("hash-property", "timestamp", "hash-header", "h")),

		`Invalid x-match field value <<"ALL">>; expected all, any, all-with-x, or any-with-x`: bind(headers, "", text("x-match", "ALL")),

		"Invalid x-match field type long (value 2); expected longstr": bind(headers, "", number("x-match")),
		"The binding key must be an integer: <<>>":                    bind(hash, "", nil),
		`The binding key must be an integer: <<"1.5">>`:               bind(hash, "1.5", nil),
		"The binding key must be greater than 0":                      bind(hash, "-1", nil),
		"the default exchange and deleted ones cannot be bound":       bind(f.Get(""), "", nil),
	} {
		if err == nil || err.Error() != want {
			t.Errorf("got %v, want %s", err, want)
		}
	}
	if f.Get("x") != nil || len(f.bindings) != 0 {
		t.Error("a refusal changed the table")
	}
	if !KnownType("x-consistent-hash") || KnownType("") {
		t.Error("KnownType is wrong")
	}
}

func TestExplain(t *testing.T) {
	f := newFixture(t)
	f.declare("x", "headers", "alternate-exchange", "unused")
	f.declare("middle", "direct", "alternate-exchange", "last")
	f.declare("last", "topic", "alternate-exchange", "missing")
	f.bind("x", "middle", "", "x-match", "any", "a", "1", "b", "2")
	f.bind("x", "q", "")
	f.bind("x", "q-other", "", "a", "2")
	e := f.Explain(f.Get("x"), f.keyed("k", "a", "1", "b", "2"))
	var got []string
	for _, s := range e.Steps {
		got = append(got, fmt.Sprintf("%s %d %v %q %v", s.Exchange.Name, len(s.Matched), s.TriedAlternate, s.AlternateName, s.Alternate != nil))
	}
	want := []string{`x 2 false "" false`, `middle 0 true "last" true`, `last 0 true "missing" false`}
	if !slices.Equal(got, want) || sorted(e.Queues) != "q" {
		t.Errorf("got %q reaching %v, want %q reaching q", got, e.Queues, want)
	}
}

// reach routes by scanning every binding. Topic patterns are "#" or literal.
func (f *fixture) reach(x *Exchange[string], m message.Message, seen map[*Exchange[string]]bool) (queues []string) {
	if x == nil || seen[x] {
		return nil
	}
	seen[x] = true
	keys := append(m.Envelope().CC, m.RoutingKey())
	matched := false
	for b := range x.Bindings() {
		switch {
		case x.Type == "fanout", x.Type == "topic" && b.Key == "#":
		case x.Type == "headers" && b.Arguments.Equal(m.Headers()):
		case x.Type != "headers" && slices.Contains(keys, b.Key):
		default:
			continue
		}
		matched = true
		if b.Destination.Exchange == nil {
			queues = append(queues, b.Destination.Queue)
		}
		queues = append(queues, f.reach(b.Destination.Exchange, m, seen)...)
	}
	if name, ok := x.Arguments.Get("alternate-exchange"); ok && !matched {
		return f.reach(f.Get(name.String()), m, seen)
	}
	return queues
}

// One Router serves a whole run and each message is routed again after a
// change, so a route remembered for too long shows as a difference.
func TestRandomTopologies(t *testing.T) {
	for seed := range uint64(30) {
		r := rand.New(rand.NewPCG(seed, 0))
		pick := func(from ...string) string { return from[r.IntN(len(from))] }
		exchange := func() string { return pick("x", "auto") + strconv.Itoa(r.IntN(2+int(seed)/2)) }
		queue := func() string { return "q" + strconv.Itoa(r.IntN(40)) }
		f := newFixture(t)
		live := map[*Binding[string]]bool{}
		start, m := exchange(), f.keyed("a", "h", "1")
		for range 1500 {
			var removed Removed[string]
			name := exchange()
			switch x, op := f.Get(name), r.IntN(40); {
			case x == nil:
				f.declare(name, pick("direct", "fanout", "topic", "headers"), pick("alternate-exchange", "other"), exchange())
			case op == 0:
				removed = f.Delete(x)
			case op < 3:
				removed = f.DeleteQueue(queue())
			case op < 12 && x.BindingCount() > 0:
				b := x.outgoing[r.IntN(x.BindingCount())]
				removed = f.Unbind(x, b.Destination, b.Key, b.Arguments)
			default:
				dest := pick(queue(), exchange())
				b, _, _ := f.Bind(x, f.destination(dest), pick("a", "b", "#"), text("h", pick("1", "2")))
				live[b] = true
			}
			for _, b := range removed.Bindings {
				if !live[b] {
					t.Fatalf("seed %d: removed %+v, which was not bound", seed, b)
				}
				delete(live, b)
				if b.Source.AutoDelete && b.Source.BindingCount() == 0 && !slices.Contains(removed.Exchanges, b.Source) {
					t.Fatalf("seed %d: %s outlived its last binding", seed, b.Source.Name)
				}
			}
			switch r.IntN(8) {
			case 0:
				start = exchange()
			case 1, 2:
				m = f.message(message.Envelope{RoutingKey: pick("a", "b", "c"), CC: strings.Fields(pick("", "", "b"))}, "h", pick("1", "2"))
			}
			if x := f.Get(start); x != nil {
				want := f.reach(x, m, map[*Exchange[string]]bool{})
				slices.Sort(want)
				f.expect(start, m, sorted(slices.Compact(want)))
				if t.Failed() {
					t.Fatalf("seed %d", seed)
				}
			}
		}
		for b := range live {
			if !slices.Contains(slices.Collect(b.Source.Bindings()), b) || !slices.Contains(slices.Collect(f.BindingsTo(b.Destination)), b) {
				t.Fatalf("seed %d: %+v is not listed at both ends", seed, b)
			}
		}
		for _, x := range slices.Collect(f.All()) {
			for _, b := range f.Delete(x).Bindings {
				delete(live, b)
			}
		}
		if len(live)+len(f.bindings)+len(f.incoming) != 0 || len(f.exchanges) != 1 {
			t.Fatalf("seed %d: an emptied table holds %+v", seed, f.Table)
		}
	}
}

func TestRoutersShareATable(t *testing.T) {
	for _, w := range workloads {
		f := newFixture(t)
		x, messages := w.build(f, 20)
		var wg sync.WaitGroup
		for range 4 {
			wg.Go(func() {
				var r Router[string]
				for _, m := range messages {
					if got, want := r.Route(f.Table, x, m), f.Explain(x, m).Queues; len(got) == 0 || !slices.Equal(got, want) {
						t.Errorf("%s: Route gives %v, Explain %v", w.name, got, want)
					}
				}
			})
		}
		wg.Wait()
	}
}

func TestRouteDoesNotAllocate(t *testing.T) {
	for _, w := range workloads {
		f := newFixture(t)
		x, messages := w.build(f, 40)
		allocations := testing.AllocsPerRun(20, func() {
			for _, m := range messages {
				f.router.Route(f.Table, x, m)
			}
		})
		if allocations != 0 {
			t.Errorf("%s: %v allocations", w.name, allocations)
		}
	}
}
