package binding

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/settmq/settmq/internal/field"
	"github.com/settmq/settmq/internal/message"
)

func pick[T any](r *rand.Rand, from ...T) T { return from[r.IntN(len(from))] }

func withProperties(t testing.TB, p message.Properties) message.Message {
	t.Helper()
	m, err := message.New(message.Envelope{}, p.Append(nil), nil)
	if err != nil {
		t.Fatal(err)
	}
	return m
}

func withHeaders(t testing.TB, headers field.Table) message.Message {
	return withProperties(t, message.Properties{Headers: message.Some(headers)})
}

func text(pairs ...string) (t field.Table) {
	for i := 0; i < len(pairs); i += 2 {
		t = append(t, field.Field{Name: pairs[i], Value: field.String(pairs[i+1])})
	}
	return t
}

// model describes one kind of index by a matcher that is obviously right.
type model struct {
	index   func() Index[int]
	binding func(*rand.Rand) Binding[int]
	message func(*rand.Rand) ([]string, field.Table)
	matches func(b Binding[int], keys []string, headers field.Table) bool
	isEmpty func(Index[int]) bool
}

// check adds, removes and matches at random, then removes what is left.
func (m model) check(t *testing.T) {
	for seed := range uint64(60) {
		r := rand.New(rand.NewPCG(seed, 0))
		index := m.index()
		var bound []Binding[int]
		var s Scratch[int]
		for step := range 300 {
			if len(bound) > 0 && r.IntN(3) == 0 {
				i := r.IntN(len(bound))
				index.Remove(bound[i])
				bound = slices.Delete(bound, i, i+1)
			} else {
				b := m.binding(r)
				b.Value = step
				index.Add(b)
				bound = append(bound, b)
			}
			keys, headers := m.message(r)
			var want []int
			for _, b := range bound {
				if m.matches(b, keys, headers) {
					want = append(want, b.Value)
				}
			}
			got := slices.Compact(slices.Sorted(slices.Values(index.Match(keys, withHeaders(t, headers), &s))))
			if !slices.Equal(got, want) {
				t.Fatalf("seed %d: keys %q, headers %v matched %v, want %v of %v", seed, keys, headers, got, want, bound)
			}
		}
		for _, b := range bound {
			index.Remove(b)
		}
		if !m.isEmpty(index) {
			t.Fatalf("seed %d: with no bindings the index still holds %+v", seed, index)
		}
	}
}

func randomKey(r *rand.Rand, words ...string) string {
	key := make([]string, r.IntN(7))
	for i := range key {
		key[i] = pick(r, words...)
	}
	return strings.Join(key, ".")
}

func TestKeyAgreesWithModel(t *testing.T) {
	model{
		index:   NewKey[int],
		binding: func(r *rand.Rand) Binding[int] { return Binding[int]{Key: pick(r, "", "a", "b", "#")} },
		message: func(r *rand.Rand) ([]string, field.Table) {
			return []string{pick(r, "", "a", "c"), pick(r, "a", "b", "c")}, nil
		},
		matches: func(b Binding[int], keys []string, _ field.Table) bool { return slices.Contains(keys, b.Key) },
		isEmpty: func(x Index[int]) bool { return len(x.(keyIndex[int])) == 0 },
	}.check(t)
}

func words(key string) []string {
	if key == "" {
		return nil
	}
	return strings.Split(key, ".")
}

func topicMatches(pattern, key []string) bool {
	switch {
	case len(pattern) == 0:
		return len(key) == 0
	case pattern[0] == "#":
		return topicMatches(pattern[1:], key) || len(key) > 0 && topicMatches(pattern, key[1:])
	}
	return len(key) > 0 && (pattern[0] == "*" || pattern[0] == key[0]) && topicMatches(pattern[1:], key[1:])
}

func TestTopicAgreesWithModel(t *testing.T) {
	model{
		index:   NewTopic[int],
		binding: func(r *rand.Rand) Binding[int] { return Binding[int]{Key: randomKey(r, "a", "b", "", "*", "#", "#")} },
		message: func(r *rand.Rand) (keys []string, _ field.Table) {
			for range 1 + r.IntN(2) {
				keys = append(keys, randomKey(r, "a", "a", "b", "b", "c", "", "*", "#"))
			}
			return keys, nil
		},
		matches: func(b Binding[int], keys []string, _ field.Table) bool {
			return slices.ContainsFunc(keys, func(key string) bool { return topicMatches(words(b.Key), words(key)) })
		},
		isEmpty: func(x Index[int]) bool {
			root := x.(*topicIndex[int]).root
			return root.bound.empty() && root.words.empty() && root.star == nil && root.hash == nil
		},
	}.check(t)
}

func TestTopicEdgeCases(t *testing.T) {
	long := strings.Repeat("a.", 127) + "a"
	for _, c := range []struct {
		pattern, key string
		want         int
	}{
		{"", "", 1}, {"#", "", 1}, {"#.#", "", 1}, {"*", "", 0}, {"#.*", "", 0}, {"", ".", 0},
		{"*.*", ".", 1}, {"*.*", "a.", 1}, {"*.*", ".b", 1}, {"a.*.b", "a..b", 1},
		{"a*", "ab", 0}, {"a*", "a*", 1}, {"*", "*", 1}, {"*.*", "#", 0}, {"a.*.c.#", "a.b.c", 1},
		// Backtracking would never finish these.
		{strings.Repeat("#.a.", 60) + "b", long, 0},
		{strings.Repeat("#.*.", 60) + "#", long, 1},
	} {
		x := NewTopic[int]()
		x.Add(Binding[int]{Key: c.pattern})
		if got := len(x.Match([]string{c.key}, message.Message{}, new(Scratch[int]))); got != c.want {
			t.Errorf("pattern %q matched key %q %d times, want %d", c.pattern, c.key, got, c.want)
		}
	}
}

func TestHeadersAgreeWithModel(t *testing.T) {
	narrow, _ := field.Lookup([]byte("\x01nb\x07"), "n")
	single, _ := field.Lookup([]byte("\x01nf\x40\xe0\x00\x00"), "n")
	values := [][]field.Value{
		{field.Void(), field.Int(7), narrow, field.String("7"), field.Bytes([]byte("7"))},
		{field.Void(), field.Float(7), single, field.Int(7), field.Float(0), field.Float(math.Copysign(0, -1)), field.Float(math.NaN())},
		{field.Bool(true), field.Bool(false), field.Timestamp(7), field.String(""), field.Array(narrow), field.Array(field.Int(7)),
			field.Nested(text("a", "1", "b", "2")), field.Nested(text("b", "2", "a", "1"))},
	}
	table := func(r *rand.Rand, most int) (t field.Table) {
		for range r.IntN(most + 1) {
			i := r.IntN(5)
			t = append(t, field.Field{Name: []string{"a", "b", "c", "x-d", ""}[i], Value: pick(r, values[i%3]...)})
		}
		return t
	}
	model{
		index: NewHeaders[int],
		binding: func(r *rand.Rand) Binding[int] {
			arguments := table(r, 3)
			if mode := pick(r, "", "all", "any", "all-with-x", "any-with-x"); mode != "" {
				arguments = arguments.With("x-match", field.String(mode))
			}
			return Binding[int]{Arguments: arguments}
		},
		message: func(r *rand.Rand) ([]string, field.Table) { return []string{""}, table(r, 8) },
		matches: func(b Binding[int], _ []string, headers field.Table) bool {
			mode, _ := b.Arguments.Get("x-match")
			all, some := true, false
			for _, f := range b.Arguments {
				if f.Name == "x-match" || f.Name == "x-d" && !strings.HasSuffix(mode.String(), "-with-x") {
					continue
				}
				want, _ := b.Arguments.Get(f.Name)
				got, ok := headers.Get(f.Name)
				holds := ok && (want.Kind() == field.KindVoid || want.Equal(got))
				all, some = all && holds, some || holds
			}
			if strings.HasPrefix(mode.String(), "any") {
				return some
			}
			return all
		},
		isEmpty: func(index Index[int]) bool {
			x := index.(*headersIndex[int])
			return len(x.headers) == 0 && x.root.bound.empty() && x.root.next.empty()
		},
	}.check(t)
}

func newHash(t testing.TB, arguments field.Table, bindings []Binding[int]) Index[int] {
	t.Helper()
	x, err := NewHash[int](arguments)
	if err != nil {
		t.Fatal(err)
	}
	for _, b := range bindings {
		x.Add(b)
	}
	return x
}

// weighted returns bindings with the weights 1, 2, 3, 1, 2, 3 and so on.
func weighted(n int) (bindings []Binding[int]) {
	for i := range n {
		bindings = append(bindings, Binding[int]{Key: strconv.Itoa(1 + i%3), Destination: fmt.Sprint("q", i), Value: i})
	}
	return bindings
}

func owners(x Index[int], keys int) (owners []int) {
	var s Scratch[int]
	for i := range keys {
		owners = append(owners, x.Match([]string{strconv.Itoa(i)}, message.Message{}, &s)...)
	}
	return owners
}

func TestHashFollowsWeights(t *testing.T) {
	const keys = 60000
	for _, n := range []int{3, 2 * 3 * 4} {
		counts := make([]float64, n)
		for _, owner := range owners(newHash(t, nil, weighted(n)), keys) {
			counts[owner]++
		}
		for i, got := range counts {
			if want := float64(keys*(1+i%3)) / float64(2*n); math.Abs(got-want) > want/8 {
				t.Errorf("member %d of %d got %v keys, want about %v", i, n, got, want)
			}
		}
	}
}

func TestHashIgnoresOrderAndMovesOnlyWhatItMust(t *testing.T) {
	const keys = 2000
	r := rand.New(rand.NewPCG(1, 0))
	bindings := weighted(tableFrom + 2)
	x := newHash(t, nil, bindings)
	before := owners(x, keys)
	for len(bindings) > 1 {
		r.Shuffle(len(bindings), func(i, j int) { bindings[i], bindings[j] = bindings[j], bindings[i] })
		gone := bindings[0]
		bindings = bindings[1:]
		x.Remove(gone)
		after := owners(x, keys)
		for key := range keys {
			if moved := after[key] != before[key]; moved != (before[key] == gone.Value) {
				t.Fatalf("removing %d took key %d from %d to %d", gone.Value, key, before[key], after[key])
			}
		}
		if !slices.Equal(after, owners(newHash(t, nil, bindings), keys)) {
			t.Fatalf("%d members choose differently when bound afresh in another order", len(bindings))
		}
		before = after
	}
	x.Remove(bindings[0])
	if got := owners(x, 1); len(got) != 0 || len(x.(*hashIndex[int]).byName) != 0 {
		t.Errorf("with no bindings: matched %v, index %+v", got, x)
	}
}

// Applications rely on a key staying with its queue through an upgrade.
func TestHashNeverChanges(t *testing.T) {
	want := []int{1, 5, 2, 4, 5, 4, 2, 1, 5, 2, 5, 1, 0, 2, 5, 3}
	if got := owners(newHash(t, nil, weighted(6)), 16); !slices.Equal(got, want) {
		t.Errorf("got %#v, want %v", got, want)
	}
}

func TestHashCountsTheFirstBindingOfADestination(t *testing.T) {
	bindings := weighted(3)
	x := newHash(t, nil, bindings)
	before := owners(x, 500)
	second := Binding[int]{Key: "100", Destination: bindings[0].Destination, Value: 3}
	x.Add(second)
	if !slices.Equal(owners(x, 500), before) {
		t.Error("a second binding moved keys")
	}
	x.Remove(bindings[0])
	if !slices.Equal(owners(x, 500), owners(newHash(t, nil, append(bindings[1:], second)), 500)) {
		t.Error("the second binding did not take over from the first")
	}
}

func TestHashInputs(t *testing.T) {
	for _, c := range []struct {
		arguments field.Table
		set       func(p *message.Properties, n int)
	}{
		{text("hash-header", "h"), func(p *message.Properties, n int) { p.Headers.Set(text("g", "", "h", strconv.Itoa(n))) }},
		{text("hash-header", "h"), func(p *message.Properties, n int) {
			p.Headers.Set(field.Table{{Name: "h", Value: field.Int(int64(n))}})
		}},
		{text("hash-property", "message_id"), func(p *message.Properties, n int) { p.MessageID.Set(strconv.Itoa(n)) }},
		{text("hash-property", "correlation_id"), func(p *message.Properties, n int) { p.CorrelationID.Set(strconv.Itoa(n)) }},
		{text("hash-property", "timestamp"), func(p *message.Properties, n int) { p.Timestamp.Set(uint64(n)) }},
	} {
		x := newHash(t, c.arguments, weighted(3))
		var s Scratch[int]
		with, without := map[int]bool{}, map[int]bool{}
		for n := range 100 {
			var p message.Properties
			without[x.Match([]string{strconv.Itoa(n)}, withProperties(t, p), &s)[0]] = true
			c.set(&p, n)
			with[x.Match([]string{"same"}, withProperties(t, p), &s)[0]] = true
		}
		if len(with) != 3 || len(without) != 1 {
			t.Errorf("%v: messages with it reached %d members, want 3; without it %d, want 1", c.arguments, len(with), len(without))
		}
	}
}
