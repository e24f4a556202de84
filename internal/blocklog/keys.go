package blocklog

import (
	"encoding/binary"
	"maps"
	"math"
	"slices"

	"github.com/settmq/settmq/internal/clock"
	"github.com/settmq/settmq/internal/commit"
	"github.com/settmq/settmq/internal/message"
)

// The classes under which a group's sets of keys lie in the store. No log has them.
const (
	HeldClass = 0xFFFE
	KeyClass  = 0xFFFF
)

// Key is the hash of something that has been seen.
type Key [16]byte

// Mark is what a set has for a key. The zero Mark stands for none.
type Mark struct {
	Expires clock.Time
	// Number is the key's place in a numbered list, or how many holders a held key has
	// besides its first.
	Number uint64
}

// Forever is the Expires of a key that no time ends.
const Forever clock.Time = math.MaxInt64

func (m Mark) append(dst []byte) []byte {
	dst = binary.BigEndian.AppendUint64(dst, uint64(m.Expires))
	if m.Number != 0 {
		dst = binary.BigEndian.AppendUint64(dst, m.Number)
	}
	return dst
}

func decodeMark(b []byte) (m Mark, ok bool) {
	switch len(b) {
	case 16:
		m.Number = binary.BigEndian.Uint64(b[8:])
	case 8:
	default:
		return m, false
	}
	m.Expires = clock.Time(binary.BigEndian.Uint64(b))
	return m, true
}

// Keys is a set that lies in the store beside its group's blocks. Memory holds only
// the changes that are not committed yet, and the keys that are being looked up.
type Keys struct {
	log     *Log
	prefix  []byte
	changes keyChanges  // for the next batch
	writing *keyChanges // in the commit that is under way
	watched map[Key]watch
	filter  *keyFilter
}

// keyChanges is what one commit does to a set. A key has holdings only until somebody
// has read its stored mark; see learn.
type keyChanges struct {
	marks    map[Key]Mark
	holdings map[Key][]holding
}

func (c *keyChanges) put(key Key, m Mark) {
	if c.marks == nil {
		c.marks = map[Key]Mark{}
	}
	c.marks[key] = m
}

func keysPrefix(a *area, group uint64, class uint16) []byte {
	return binary.BigEndian.AppendUint16(a.key(commit.KindMessages, group), class)
}

func storeKey(prefix []byte, key Key) []byte {
	b := append(make([]byte, 0, len(prefix)+len(key)+1), prefix...)
	return append(append(b, key[:]...), byte(kindRecord))
}

// Get returns a key's mark. It reads the store unless a Lookup has the key.
func (k *Keys) Get(key Key) Mark {
	if m, ok := k.known(key); ok {
		return m
	}
	return k.learn(key, k.read(k.prefix, key))
}

func (k *Keys) known(key Key) (m Mark, ok bool) {
	if w := k.watched[key]; w.known {
		return w.mark, true
	}
	if m, ok = k.changes.marks[key]; !ok && k.writing != nil {
		m, ok = k.writing.marks[key]
	}
	return m, ok || !k.filter.mayHave(key)
}

// keyBytes is what a key counts for in a batch: it costs as much as a block would.
const keyBytes = 512

func (k *Keys) set(key Key, m Mark) {
	k.changes.put(key, m)
	k.tellWatchers(key, m)
	k.countChange()
}

func (k *Keys) countChange() {
	g := k.log.group
	g.changed, g.unwritten, k.log.written = true, g.unwritten+keyBytes, true
}

// Delete takes a key out of the set.
func (k *Keys) Delete(key Key) { k.set(key, Mark{}) }

func (k *Keys) write(batch *commit.Batch) {
	if len(k.changes.marks)+len(k.changes.holdings) == 0 {
		return
	}
	changes, prefix := new(k.changes), k.prefix
	k.changes, k.writing = keyChanges{}, changes
	unread := slices.Collect(maps.Keys(changes.holdings))
	batch.Later(func() error {
		k.resolve(changes, prefix, unread)
		for key, m := range changes.marks {
			if b := storeKey(prefix, key); m == (Mark{}) {
				batch.Delete(k.log.area.space, b)
			} else {
				batch.PutFresh(k.log.area.space, b, commit.Seal(b, m.append(batch.Buffer(16+commit.SealBytes))))
			}
		}
		return nil
	})
	batch.After(func() {
		k.log.group.mu.Lock()
		defer k.log.group.mu.Unlock()
		k.writing = nil
	})
}

// ListedKeys is a set whose members leave by age. A log lists them in the order they
// were added, which is how they are found again to be deleted.
type ListedKeys struct{ Keys }

// NewListedKeys returns the set that goes with a log. A group has at most one.
func (g *Group) NewListedKeys(log *Log) *ListedKeys {
	if observer := g.store.tuning.Observer; observer != nil {
		observer.KeysListed(g.id, log.class)
	}
	log.KeepCold()
	k := &ListedKeys{Keys{log: log, prefix: keysPrefix(log.area, g.id, KeyClass), filter: &keyFilter{store: g.store}}}
	if log.Len() > 0 {
		k.filter.parts = []filterPart{{keys: log.Len()}}
	}
	g.keys = append(g.keys, &k.Keys)
	return k
}

// Add puts a key in the set until the given time. The caller appends the key's
// message next: the two share a sequence number, so a stream's have no gaps.
func (k *ListedKeys) Add(key Key, now, expires clock.Time) {
	k.list(key, now, expires)
	k.log.group.lastSeq--
	k.set(key, Mark{Expires: expires})
}

// AddNumbered is Add in a group that has no messages. The key's Number is the
// group's LastSeq afterwards.
func (k *ListedKeys) AddNumbered(key Key, now, expires clock.Time) {
	k.log.KeepNumbers()
	k.list(key, now, expires)
	k.set(key, Mark{expires, k.log.lastSeq})
}

func (k *ListedKeys) list(key Key, now, expires clock.Time) {
	if expires == Forever {
		expires = 0
	}
	m, _ := message.New(message.Envelope{}, nil, key[:]) // it has nothing that could be invalid
	k.filter.add(key, k.log.Len())
	k.log.Append(Item{Message: m}, now, expires, 0, 0)
}

// Listed returns the length of the list, and when its first key expires, or 0.
func (k *ListedKeys) Listed() (n int, firstExpires clock.Time) {
	if head, ok := k.log.Head(); ok {
		firstExpires = head.Expires
	}
	return k.log.Len(), firstExpires
}

// Horizon says which keys have left a set: those that expire by Now, and those
// numbered up to Number.
type Horizon struct {
	Now    clock.Time
	Number uint64
}

// Holds reports whether a key with this mark is in the set.
func (h Horizon) Holds(m Mark) bool {
	return m.Expires > h.Now && (m.Number == 0 || m.Number > h.Number)
}

// TakeOld takes up to limit keys that are past h off the front of the list. remove
// deletes them, but for those added again since, and is best called under a Lookup.
func (k *ListedKeys) TakeOld(h Horizon, limit int) (keys []Key, remove func()) {
	var refs []Ref
	for len(keys) < limit {
		e := k.log.Peek()
		if e == nil || ((e.Expires == 0 || e.Expires > h.Now) && e.Seq > h.Number) {
			break
		}
		var key Key
		copy(key[:], e.Message.Body())
		keys, refs = append(keys, key), append(refs, k.log.Take())
	}
	return keys, func() {
		for i, key := range keys {
			if m := k.Get(key); m != (Mark{}) && !h.Holds(m) {
				k.Delete(key)
			}
			refs[i].Settle()
		}
		k.filter.drop(len(keys))
	}
}
