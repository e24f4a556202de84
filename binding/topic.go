package binding

import (
	"strings"

	"github.com/settmq/settmq/internal/message"
)

// NewTopic returns the index of a topic exchange. Keys are words separated by
// dots; in a binding's key the word "*" stands for one word and "#" for any
// number. The empty key has no words, but any other key may have empty ones.
func NewTopic[T comparable]() Index[T] {
	return new(topicIndex[T])
}

// topicIndex is a trie of patterns with one edge for each word.
type topicIndex[T comparable] struct {
	root    topicNode[T]
	filters Filters[T] // the bindings that are MQTT's subscriptions
}

// Every topicNode but the root has a binding at or below it.
type topicNode[T comparable] struct {
	words      edges[string, topicNode[T]]
	star, hash *topicNode[T]
	bound      set[T]
}

// patternWords splits a binding's key. A run of "#" means the same as one, so
// the trie never has a "#" directly below another.
func patternWords(key string) []string {
	if key == "" {
		return nil
	}
	var words []string
	previous := ""
	for word := range strings.SplitSeq(key, ".") {
		if word != "#" || previous != "#" {
			words = append(words, word)
		}
		previous = word
	}
	return words
}

// wildcard returns the field that holds word's child, or nil for a literal.
func (n *topicNode[T]) wildcard(word string) **topicNode[T] {
	switch word {
	case "*":
		return &n.star
	case "#":
		return &n.hash
	}
	return nil
}

func (x *topicIndex[T]) Add(b Binding[T]) {
	if filter := Filter(b.Key, b.Arguments); filter != "" {
		x.filters.Add(filter, b.Value)
		return
	}
	n := &x.root
	for _, word := range patternWords(b.Key) {
		child := n.wildcard(word)
		if child == nil {
			n = n.words.grow(word)
			continue
		}
		if *child == nil {
			*child = new(topicNode[T])
		}
		n = *child
	}
	n.bound.add(b.Value)
}

func (x *topicIndex[T]) Remove(b Binding[T]) {
	if filter := Filter(b.Key, b.Arguments); filter != "" {
		x.filters.Remove(filter, b.Value)
		return
	}
	x.root.remove(patternWords(b.Key), b.Value)
}

// remove takes v from the node that words lead to, prunes what that leaves
// unused, and reports whether n itself is now unused.
func (n *topicNode[T]) remove(words []string, v T) bool {
	if len(words) == 0 {
		n.bound.remove(v)
	} else if child := n.wildcard(words[0]); child != nil {
		if (*child).remove(words[1:], v) {
			*child = nil
		}
	} else if n.words.get(words[0]).remove(words[1:], v) {
		n.words.remove(words[0])
	}
	return n.bound.empty() && n.words.empty() && n.star == nil && n.hash == nil
}

func (x *topicIndex[T]) Match(keys []string, m message.Message, s *Scratch[T]) []T {
	s.matches = s.matches[:0]
	for _, key := range keys {
		s.matches = s.topic.match(&x.root, key, s.matches)
	}
	if !x.filters.Empty() {
		s.matches = x.filters.Match(keys, m, s.matches)
	}
	return s.matches
}

// topicWalk reads a key once, a word at a time, keeping every node that the
// words so far can lead to. Backtracking instead would try each way of sharing
// the words among several "#", which is exponential.
//
// A "#" node absorbs any word, so once reached it is kept to the end. Any other
// node is reached only from its parent by the current word. So as long as no
// "#" node is kept twice, no node is.
type topicWalk[T comparable] struct {
	nodes  []*topicNode[T] // reached by the last word, and none of them a "#"
	hashes []*topicNode[T]
	// kept holds hashes[scanLimit:], which are too many to search.
	kept map[*topicNode[T]]struct{}
}

func (w *topicWalk[T]) match(root *topicNode[T], key string, matches []T) []T {
	w.nodes = append(w.nodes[:0], root)
	w.hashes = w.hashes[:0]
	if root.hash != nil {
		w.hashes = append(w.hashes, root.hash)
	}
	for more := key != ""; more && len(w.nodes)+len(w.hashes) > 0; {
		end := 0
		for end < len(key) && key[end] != '.' {
			end++
		}
		w.step(key[:end])
		more = end < len(key)
		if more {
			key = key[end+1:]
		}
	}
	for _, n := range w.nodes {
		matches = append(matches, n.bound.items...)
	}
	for i, n := range w.hashes {
		matches = append(matches, n.bound.items...)
		if i >= scanLimit {
			delete(w.kept, n)
		}
	}
	return matches
}

// step moves the walk past one word.
func (w *topicWalk[T]) step(word string) {
	// The children are appended behind their parents, then moved to the front.
	nodes, parents := w.nodes, len(w.nodes)
	for i := range parents + len(w.hashes) {
		var n *topicNode[T]
		if i < parents {
			n = nodes[i]
		} else {
			n = w.hashes[i-parents]
		}
		if child := n.words.get(word); child != nil {
			nodes = append(nodes, child)
		}
		if n.star != nil {
			nodes = append(nodes, n.star)
		}
	}
	for i, child := range nodes[parents:] {
		nodes[i] = child
		if child.hash != nil {
			w.keep(child.hash)
		}
	}
	w.nodes = nodes[:len(nodes)-parents]
}

func (w *topicWalk[T]) keep(hash *topicNode[T]) {
	for _, n := range w.hashes[:min(len(w.hashes), scanLimit)] {
		if n == hash {
			return
		}
	}
	if len(w.hashes) >= scanLimit {
		if _, ok := w.kept[hash]; ok {
			return
		}
		if w.kept == nil {
			w.kept = make(map[*topicNode[T]]struct{})
		}
		w.kept[hash] = struct{}{}
	}
	w.hashes = append(w.hashes, hash)
}
