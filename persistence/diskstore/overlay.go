package diskstore

import (
	"bytes"
	"encoding/binary"

	"github.com/google/btree"

	"github.com/settmq/settmq/persistence"
)

// Overlay holds the latest write to each of some keys, to be read on top of a
// store that does not have them yet. It is not safe for concurrent use, but a
// clone that nobody changes may be read by any number of goroutines.
type Overlay struct {
	tree *btree.BTreeG[slot]
}

// change is a write, whose value may have been left in a segment of the log.
type change struct {
	persistence.Write
	at, size uint32 // of such a value; size is otherwise 0
	checksum uint32 // of that value, or 0 if it is not checked
}

func (c *change) deletes() bool { return c.Value == nil && c.size == 0 }

// slot is a change in the tree. It has the space and the start of the key beside it, so
// that a search seldom has to fetch a key from memory.
type slot struct {
	high, low uint64
	*change
}

func slotOf(c *change) slot {
	var start [16]byte
	start[0] = byte(c.Space)
	copy(start[1:], c.Key)
	return slot{binary.BigEndian.Uint64(start[:]), binary.BigEndian.Uint64(start[8:]), c}
}

func slotAt(s persistence.Space, key []byte) slot {
	return slotOf(&change{Write: persistence.Write{Space: s, Key: key}})
}

func (a slot) before(b slot) bool {
	switch {
	case a.high != b.high:
		return a.high < b.high
	case a.low != b.low:
		return a.low < b.low
	}
	return bytes.Compare(a.Key, b.Key) < 0
}

// NewOverlay returns an empty overlay.
func NewOverlay() *Overlay {
	const degree = 8 // a commit copies each node that it changes
	return &Overlay{btree.NewG(degree, slot.before)}
}

// Clone returns an independent copy, in constant time.
func (o *Overlay) Clone() *Overlay { return &Overlay{o.tree.Clone()} }

// Add makes the writes, and keeps their keys and values.
func (o *Overlay) Add(writes []persistence.Write) {
	changes := make([]change, len(writes))
	for i, w := range writes {
		changes[i].Write = w
		o.tree.ReplaceOrInsert(slotOf(&changes[i]))
	}
}

// Get returns the latest write to a key, if there is one.
func (o *Overlay) Get(s persistence.Space, key []byte) (persistence.Write, bool) {
	if c := o.find(s, key); c != nil {
		return c.Write, true
	}
	return persistence.Write{}, false
}

func (o *Overlay) find(s persistence.Space, key []byte) *change {
	found, _ := o.tree.Get(slotAt(s, key))
	return found.change
}

// Writes visits every write in the order of spaces and keys.
func (o *Overlay) Writes(visit func(persistence.Write) bool) {
	o.tree.Ascend(func(c slot) bool { return visit(c.Write) })
}

// Scan is Store.Scan over what below holds with the overlay's writes made. If
// below returns an error, no write past the last key it gave is visited.
func (o *Overlay) Scan(r persistence.Range, below func(persistence.Range, func(key, value []byte) bool) error, visit func(key, value []byte) bool) error {
	stored := func(visit lazyVisit) error {
		return below(r, func(key, value []byte) bool { return visit(key, func() []byte { return value }) })
	}
	return o.over(r, func(c *change) []byte { return bytes.Clone(c.Value) }, stored)(eagerly(r, visit))
}

// lazyVisit is given a value only if it asks, so one that is shadowed is not read.
type lazyVisit func(key []byte, value func() []byte) bool

// scanner visits the keys of some range in order.
type scanner func(lazyVisit) error

func eagerly(r persistence.Range, visit func(key, value []byte) bool) lazyVisit {
	return func(key []byte, value func() []byte) bool {
		if r.KeysOnly {
			return visit(key, nil)
		}
		return visit(key, value())
	}
}

// over lays the overlay's writes in r over the keys that below visits.
func (o *Overlay) over(r persistence.Range, load func(*change) []byte, below scanner) scanner {
	first := o.first(r)
	if first == nil {
		return below
	}
	return func(visit lazyVisit) error {
		m := merge{tree: o.tree, r: r, next: first, visit: visit}
		m.value = func() []byte { return load(m.next) }
		if err := below(m.stored); err != nil || m.stopped {
			return err
		}
		m.visitBefore(nil)
		return nil
	}
}

func (o *Overlay) first(r persistence.Range) (first *change) {
	o.tree.AscendGreaterOrEqual(slotAt(r.Space, r.From), func(c slot) bool {
		if c.Space == r.Space && !r.EndsBefore(c.Key) {
			first = c.change
		}
		return false
	})
	return first
}

// merge is one scan of an overlay, kept in step with the scan below it.
type merge struct {
	tree    *btree.BTreeG[slot]
	r       persistence.Range
	next    *change // the first in r that is not yet visited, or nil
	visit   lazyVisit
	value   func() []byte // of next
	key     []byte        // a copy, which visit may scribble on
	stopped bool
}

func (m *merge) stored(key []byte, value func() []byte) bool {
	m.visitBefore(key)
	// A change that shadows key is visited along with those after it.
	if !m.stopped && (m.next == nil || !bytes.Equal(m.next.Key, key)) {
		m.stopped = !m.visit(key, value)
	}
	return !m.stopped
}

// visitBefore visits the changes below end, or all if that is nil.
func (m *merge) visitBefore(end []byte) {
	due := func(c *change) bool { return end == nil || bytes.Compare(c.Key, end) < 0 }
	if m.next == nil || !due(m.next) {
		return
	}
	m.tree.AscendGreaterOrEqual(slotOf(m.next), func(s slot) bool {
		c := s.change
		if c.Space != m.r.Space || m.r.EndsBefore(c.Key) {
			return false
		}
		m.next = c
		if !due(c) {
			return false
		}
		if !c.deletes() {
			m.key = append(m.key[:0], c.Key...)
			m.stopped = !m.visit(m.key, m.value)
		}
		m.next = nil
		return !m.stopped
	})
}
