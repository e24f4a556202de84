package binding

import (
	"strings"

	"github.com/settmq/settmq/internal/field"
	"github.com/settmq/settmq/internal/message"
	"github.com/settmq/settmq/internal/topic"
)

// FilterArgument makes a binding of a topic exchange an MQTT subscription, and holds its
// topic filter, for which a key is too short and too coarse.
const FilterArgument = "x-mqtt-filter"

// Filter returns a binding's topic filter, or "". Permissions are checked on the key, so
// a filter counts only if the key is its own.
func Filter(key string, arguments field.Table) string {
	v, _ := arguments.Get(FilterArgument)
	filter, _ := v.AsString()
	if filter == "" || !topic.HasKey(filter, key) || topic.CheckFilter(filter) != nil {
		return ""
	}
	return filter
}

// Filters is a trie of MQTT's topic filters. A message from MQTT is matched by its topic,
// level by level. Any other is matched by the words of its routing key, against the
// filter's key as in RabbitMQ, where a dot separates and * is a wildcard too. For most
// filters those are the same path. The zero value is empty.
type Filters[T comparable] struct {
	root filterNode[T]
}

// Every filterNode but the root has a value at or below it.
type filterNode[T comparable] struct {
	levels     edges[string, filterNode[T]]
	plus, hash *filterNode[T]
	// These are matched by a topic, and by a routing key.
	byTopic, byKey set[T]
}

func (n *filterNode[T]) empty() bool {
	return n.byTopic.empty() && n.byKey.empty() && n.levels.empty() && n.plus == nil && n.hash == nil
}

// keyPath returns the filter as routing keys meet it, or "" if none can.
func keyPath(filter string) string {
	if len(filter) > topic.MaxKey {
		return ""
	}
	if !strings.ContainsAny(filter, ".*") {
		return filter
	}
	if path := topic.FilterOf(filter); topic.CheckFilter(path) == nil {
		return path
	}
	return strings.ReplaceAll(filter, ".", "/")
}

// ExtraLevels returns how many nodes a filter may need beyond one for each word of its key.
func ExtraLevels(filter string) int {
	if keyPath(filter) == filter {
		return 0
	}
	return strings.Count(filter, "/") + 1
}

// Empty reports whether there is no filter.
func (f *Filters[T]) Empty() bool { return f.root.empty() }

// Add adds v under a valid filter.
func (f *Filters[T]) Add(filter string, v T) {
	f.root.grow(filter).byTopic.add(v)
	if path := keyPath(filter); path != "" {
		f.root.grow(path).byKey.add(v)
	}
}

// Remove undoes Add.
func (f *Filters[T]) Remove(filter string, v T) {
	f.root.remove(strings.Split(filter, "/"), func(n *filterNode[T]) { n.byTopic.remove(v) })
	if path := keyPath(filter); path != "" {
		f.root.remove(strings.Split(path, "/"), func(n *filterNode[T]) { n.byKey.remove(v) })
	}
}

// wildcard returns the field that holds the level's child, or nil for a literal.
func (n *filterNode[T]) wildcard(level string) **filterNode[T] {
	switch level {
	case "+":
		return &n.plus
	case "#":
		return &n.hash
	}
	return nil
}

func (n *filterNode[T]) grow(path string) *filterNode[T] {
	for level := range strings.SplitSeq(path, "/") {
		child := n.wildcard(level)
		if child == nil {
			n = n.levels.grow(level)
			continue
		}
		if *child == nil {
			*child = new(filterNode[T])
		}
		n = *child
	}
	return n
}

// remove changes the node that levels lead to, and prunes what that leaves unused.
func (n *filterNode[T]) remove(levels []string, change func(*filterNode[T])) (unused bool) {
	if len(levels) == 0 {
		change(n)
	} else if child := n.wildcard(levels[0]); child != nil {
		if (*child).remove(levels[1:], change) {
			*child = nil
		}
	} else if n.levels.get(levels[0]).remove(levels[1:], change) {
		n.levels.remove(levels[0])
	}
	return n.empty()
}

// Match appends the values of the filters that m matches. keys holds its routing keys.
func (f *Filters[T]) Match(keys []string, m message.Message, matches []T) []T {
	var h topic.Header
	if h.Read(m) && h.Topic != "" {
		return f.root.match(h.Topic, '/', topic.Reserved(h.Topic), matches)
	}
	for _, key := range keys {
		matches = f.root.match(key, '.', topic.Reserved(key), matches)
	}
	return matches
}

// match visits each node at most once, and goes no deeper than the longest filter.
func (n *filterNode[T]) match(name string, separator byte, reserved bool, matches []T) []T {
	level, rest := name, ""
	i := strings.IndexByte(name, separator)
	if i >= 0 {
		level, rest = name[:i], name[i+1:]
	}
	children := [2]*filterNode[T]{n.levels.get(level)}
	if !reserved {
		children[1], matches = n.plus, n.hash.values(separator, matches)
	}
	for _, child := range children {
		switch {
		case child == nil:
		case i >= 0:
			matches = child.match(rest, separator, false, matches)
		default:
			matches = child.hash.values(separator, child.values(separator, matches))
		}
	}
	return matches
}

func (n *filterNode[T]) values(separator byte, matches []T) []T {
	switch {
	case n == nil:
		return matches
	case separator == '/':
		return append(matches, n.byTopic.items...)
	}
	return append(matches, n.byKey.items...)
}
