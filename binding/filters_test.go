package binding

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/settmq/settmq/internal/message"
	"github.com/settmq/settmq/internal/topic"
)

func randomLevels(r *rand.Rand, among ...string) string {
	levels := make([]string, 1+r.IntN(3))
	for i := range levels {
		levels[i] = among[r.IntN(len(among))]
	}
	return strings.Join(levels, "/")
}

// A topic has to match as topic.Match says, and a routing key as the filter's own key would
// in a topic exchange.
func TestFiltersAgreeWithPlainMatching(t *testing.T) {
	for seed := range uint64(200) {
		r := rand.New(rand.NewPCG(seed, 0))
		var trie Filters[string]
		var filters []string
		byKey := NewTopic[string]()
		for range 30 {
			f := randomLevels(r, "a", "b", "a.b", "*", "", "$a", "+", "+", "#")
			if topic.CheckFilter(f) == nil && !slices.Contains(filters, f) {
				filters = append(filters, f)
				trie.Add(f, f)
				byKey.Add(Binding[string]{Key: topic.Key(f), Value: f})
			}
		}
		for len(filters) > 0 {
			name := randomLevels(r, "a", "b", "a.b", "*", "", "$a")
			key := topic.Key(name)
			native := message.Native{Protocol: message.MQTT, Bytes: (&topic.Header{Topic: name}).Append(nil)}
			own, _ := message.New(message.Envelope{RoutingKey: key, Native: native}, nil, nil)
			foreign, _ := message.New(message.Envelope{RoutingKey: key}, nil, nil)
			same := func(m message.Message, want []string) {
				if got := trie.Match([]string{key}, m, nil); name != "" && !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want))) {
					t.Fatalf("seed %d: %q (protocol %d) matches %q, want %q", seed, name, m.Native().Protocol, got, want)
				}
			}
			same(own, slices.DeleteFunc(slices.Clone(filters), func(f string) bool {
				matches := topic.Match(f, name)
				if matches && !strings.HasPrefix(name, topic.Prefix(f)) {
					t.Fatalf("%q matches %q, and lacks its prefix %q", f, name, topic.Prefix(f))
				}
				return !matches
			}))
			if !topic.Reserved(name) {
				same(foreign, byKey.Match([]string{key}, foreign, new(Scratch[string])))
			}
			trie.Remove(filters[0], filters[0])
			byKey.Remove(Binding[string]{Key: topic.Key(filters[0]), Value: filters[0]})
			filters = filters[1:]
		}
		if !trie.Empty() {
			t.Fatalf("seed %d: nodes are left", seed)
		}
	}
}
