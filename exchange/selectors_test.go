package exchange

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/settmq/settmq/internal/field"
	"github.com/settmq/settmq/internal/message"
)

func headedWith(t testing.TB, key string, headers field.Table) message.Message {
	m, err := message.New(message.Envelope{RoutingKey: key}, message.Properties{Headers: message.Some(headers)}.Append(nil), nil)
	if err != nil {
		t.Fatal(err)
	}
	return m
}

// One router sees every message, so a route that it wrongly remembers shows too.
func TestSelectorsNarrowRoutesAsBindingsComeAndGo(t *testing.T) {
	type bound struct {
		queue, key string
		below      int // 0 for no selector
	}
	arguments := func(b bound) []string {
		if b.below == 0 {
			return nil
		}
		return []string{"x-selector", fmt.Sprint("n < ", b.below)}
	}
	for seed := range uint64(30) {
		r, f := rand.New(rand.NewPCG(seed, 0)), newFixture(t)
		x := f.declare("x", "direct")
		var all []bound
		for range 200 {
			b := bound{fmt.Sprint("q", r.IntN(4)), fmt.Sprint(r.IntN(2)), r.IntN(8)}
			if i := slices.Index(all, b); i >= 0 {
				f.Unbind(x, f.destination(b.queue), b.key, text(arguments(b)...))
				all = slices.Delete(all, i, i+1)
			} else if r.IntN(3) == 0 {
				f.bind("x", b.queue, b.key, arguments(b)...)
				all = append(all, b)
			}
			n, padding := r.IntN(8), strings.Repeat("-", r.IntN(2)*1000)
			var want []string
			for _, other := range all {
				if other.key == b.key && (other.below == 0 || n < other.below) {
					want = append(want, other.queue)
				}
			}
			slices.Sort(want)
			got := f.router.Route(f.Table, x, headedWith(t, b.key, text("padding", padding).With("n", field.Int(int64(n)))))
			if got = slices.Sorted(slices.Values(got)); !slices.Equal(got, slices.Compact(want)) {
				t.Fatalf("seed %d: n = %d with key %s reaches %v under %v", seed, n, b.key, got, all)
			}
		}
		f.Delete(x)
		if s := &f.selectors; len(s.byKey) > 0 || s.bytes != 0 {
			t.Fatalf("seed %d: %d selectors of %d bytes are left", seed, len(s.byKey), s.bytes)
		}
	}
}

func TestEqualSelectorsAreJudgedOnce(t *testing.T) {
	f := newFixture(t)
	x, m := f.declare("x", "fanout"), headedWith(t, "", text("a", "b"))
	work := func(bindings int) int64 {
		for i := range bindings {
			f.bind("x", fmt.Sprint("q", i), "", "x-selector", "a LIKE '%b%'")
		}
		if got := f.router.Route(f.Table, x, m); len(got) != bindings {
			t.Fatalf("%d of %d queues are reached", len(got), bindings)
		}
		return f.router.Judged()
	}
	if one, many := work(1), work(2*MaxSelectorSearches); one == 0 || many != one {
		t.Errorf("the work is %d for one binding and %d for many", one, many)
	}
}

func TestATablesSelectorsHaveLimits(t *testing.T) {
	for limit, format := range map[string]string{"search a text": "a LIKE '%%%d%%'", "MiB": strings.Repeat("a=1 OR ", 2000) + "a=%d"} {
		f := newFixture(t)
		x := f.declare("x", "fanout")
		var err error
		for i := 0; err == nil && i <= MaxSelectorSearches; i++ {
			_, _, err = f.Bind(x, f.destination("q"), "", text("x-selector", fmt.Sprintf(format, i)))
		}
		if err == nil || !strings.Contains(err.Error(), limit) {
			t.Errorf("got %v, want the limit on %s", err, limit)
		}
		f.DeleteQueue("q")
		f.bind("x", "q", "", "x-selector", fmt.Sprintf(format, -1))
	}
}

func TestAStoredBindingWithABadSelectorRoutesAsBefore(t *testing.T) {
	f := newFixture(t)
	x := f.declare("x", "fanout")
	_, created, ignored, err := f.Restore(x, f.destination("q"), "", text("x-selector", "a ="))
	if got := f.router.Route(f.Table, x, headedWith(t, "", nil)); !created || ignored == nil || err != nil || len(got) != 1 {
		t.Errorf("created %t, ignored %v, error %v, reaches %v", created, ignored, err, got)
	}
}

func BenchmarkSelectors(b *testing.B) {
	for _, n := range []int{1, 1000, 10_000} {
		f := newFixture(b)
		x, m := f.declare("x", "fanout"), headedWith(b, "", text("region", "eu", "customer", "0"))
		for i := range n {
			f.bind("x", fmt.Sprint("q", i), "", "x-selector", fmt.Sprintf("customer = '%d'", i))
		}
		b.Run(fmt.Sprint(n), func(b *testing.B) {
			for b.Loop() {
				f.router.Route(f.Table, x, m)
			}
		})
	}
}
