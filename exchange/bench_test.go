package exchange

import (
	"fmt"
	"strconv"
	"testing"

	"github.com/settmq/settmq/internal/message"
)

// workload is an exchange with a number of bindings, and messages for it that
// all reach a queue. Unless its name says so, no message is like the one before.
type workload struct {
	name, kind string
	bindings   int
	binding    func(i int) (key string, arguments []string)
	message    func(i int) (key string, headers []string)
}

func numbered(format string) func(int) (string, []string) {
	return func(i int) (string, []string) { return fmt.Sprintf(format, i), nil }
}

func fixed(key string) func(int) (string, []string) {
	return func(int) (string, []string) { return key, nil }
}

func wildcards(i int) (string, []string) {
	if i == 0 {
		return "orders.*.created.#", nil
	}
	return fmt.Sprintf([]string{"svc%d.*.created", "svc%d.#", "*.region%d.#"}[i%3], i), nil
}

func tenant(i int) (string, []string) {
	return "", []string{"app", "shop", "tenant", strconv.Itoa(i), "version", "2"}
}

var workloads = []workload{
	{"default", "", 0, nil, numbered("q%d")},
	{"direct", "direct", 10000, numbered("key%d"), numbered("key%d")},
	{"fanout", "fanout", 10, fixed(""), numbered("key%d")},
	{"topic", "topic", 10000, wildcards, numbered("orders.%d.created")},
	{"topic-same-key", "topic", 10000, wildcards, fixed("orders.1.created")},
	{"topic-many-hashes", "topic", 1, fixed("#.#.#.a.#.a.#.#"), numbered("a.a.a.a.a.a.a.a.a.%d")},
	{"topic-all-match", "topic", 100, fixed("#"), numbered("key%d")},
	{"headers", "headers", 1000, tenant, tenant},
	{"hash-few", "x-consistent-hash", 4, fixed("1"), numbered("key%d")},
	{"hash-many", "x-consistent-hash", 100, fixed("1"), numbered("key%d")},
}

// build adds the workload's exchange with at most limit bindings.
func (w workload) build(f *fixture, limit int) (*Exchange[string], []message.Message) {
	x := f.Get("")
	if w.kind != "" {
		x = f.declare("x", w.kind)
	}
	for i := range min(w.bindings, limit) {
		key, arguments := w.binding(i)
		f.bind("x", "q"+strconv.Itoa(i), key, arguments...)
	}
	messages := make([]message.Message, min(512, limit))
	for i := range messages {
		key, headers := w.message(i)
		messages[i] = f.keyed(key, headers...)
	}
	return x, messages
}

func BenchmarkRoute(b *testing.B) {
	for _, w := range workloads {
		b.Run(w.name, func(b *testing.B) {
			f := newFixture(b)
			x, messages := w.build(f, 10000)
			b.ReportAllocs()
			for i := 0; b.Loop(); i++ {
				if len(f.router.Route(f.Table, x, messages[i%512])) == 0 {
					b.Fatal("unroutable")
				}
			}
		})
	}
}

func BenchmarkBindAndUnbind(b *testing.B) {
	for _, w := range workloads {
		if w.name != w.kind && w.name != "hash-many" {
			continue
		}
		for _, w.bindings = range []int{100, 1000} {
			b.Run(fmt.Sprintf("%s/%d", w.kind, w.bindings), func(b *testing.B) {
				f := newFixture(b)
				x, _ := w.build(f, w.bindings)
				key, arguments := w.binding(w.bindings)
				b.ReportAllocs()
				for b.Loop() {
					f.bind("x", "q", key, arguments...)
					f.Unbind(x, f.destination("q"), key, text(arguments...))
				}
			})
		}
	}
}
