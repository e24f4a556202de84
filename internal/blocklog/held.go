package blocklog

import (
	"encoding/binary"

	"github.com/settmq/settmq/internal/clock"
)

// HeldKeys is a set whose members stay until their holders let go. They lie under a
// generation, so that emptying the set costs the same whatever its size. The
// generation is stored as the last sequence number of a log that has no entries.
type HeldKeys struct {
	Keys
	empty bool
}

// NewHeldKeys returns the set that goes with a log. A group has at most one.
func (g *Group) NewHeldKeys(log *Log) *HeldKeys {
	k := &HeldKeys{Keys: Keys{log: log}, empty: !log.written}
	k.prefix = k.generation()
	g.keys = append(g.keys, &k.Keys)
	return k
}

func (k *HeldKeys) generation() []byte {
	return binary.BigEndian.AppendUint64(keysPrefix(k.log.area, k.log.group.id, HeldClass), k.log.lastSeq)
}

// Hold adds a holder, which stops counting at the given time.
func (k *HeldKeys) Hold(key Key, expires clock.Time) {
	if k.empty {
		k.empty, k.log.stale = false, true
	}
	k.change(key, holding{expires: expires})
}

// Release takes away a holder that Hold added with the same time.
func (k *HeldKeys) Release(key Key, expires clock.Time) {
	k.change(key, holding{expires: expires, ends: true})
}

// change never reads the store. What it cannot work out yet is left to the next reader
// of the key, or else to the commit.
func (k *HeldKeys) change(key Key, h holding) {
	if m, ok := k.known(key); ok {
		k.set(key, h.applyTo(m))
		return
	}
	if k.changes.holdings == nil {
		k.changes.holdings = map[Key][]holding{}
	}
	k.changes.holdings[key] = append(k.changes.holdings[key], h)
	k.countChange()
}

// holding is a holder that comes or goes.
type holding struct {
	expires clock.Time
	ends    bool
}

// applyTo counts only the holders that last longest. One that has expired can then
// neither free the key of its successor, nor keep it after that has gone.
func (h holding) applyTo(m Mark) Mark {
	switch {
	case h.expires < m.Expires:
		return m
	case h.expires > m.Expires && h.ends:
		return m
	case h.expires > m.Expires:
		return Mark{Expires: h.expires}
	case !h.ends:
		return Mark{m.Expires, m.Number + 1}
	case m.Number > 0:
		return Mark{m.Expires, m.Number - 1}
	}
	return Mark{}
}

// fold turns the holdings of a key into a mark, given the one before them.
func (c *keyChanges) fold(key Key, m Mark) Mark {
	if c == nil || c.holdings[key] == nil {
		return m
	}
	for _, h := range c.holdings[key] {
		m = h.applyTo(m)
	}
	delete(c.holdings, key)
	c.put(key, m)
	return m
}

// learn takes the stored mark of a key that is not known, and returns its present one.
// No commit writes a key before its holdings are folded, so the store has none of them.
func (k *Keys) learn(key Key, stored Mark) Mark {
	m := k.changes.fold(key, k.writing.fold(key, stored))
	k.tellWatchers(key, m)
	return m
}

// resolve folds the holdings that are left in a commit. It runs outside the gate.
func (k *Keys) resolve(c *keyChanges, prefix []byte, keys []Key) {
	if len(keys) == 0 {
		return
	}
	stored := k.readAll(prefix, keys)
	k.log.group.mu.Lock()
	defer k.log.group.mu.Unlock()
	for i, key := range keys {
		if k.writing != c {
			c.fold(key, stored[i]) // the set has been cleared since
		} else if c.holdings[key] != nil {
			k.learn(key, stored[i])
		}
	}
}

// Clear empties the set. Its keys are deleted in the background.
func (k *HeldKeys) Clear() {
	if k.empty {
		return
	}
	l, g := k.log, k.log.group
	g.lastSeq++
	l.lastSeq, l.stale, g.changed = g.lastSeq, true, true
	k.prefix, k.changes, k.writing, k.empty = k.generation(), keyChanges{}, nil, true
	for key, w := range k.watched {
		k.watched[key] = watch{known: true, lookups: w.lookups}
	}
	g.store.sweeper.add(l.area, keysPrefix(l.area, g.id, HeldClass), k.prefix)
}

// Orphaned reports, once, that damage may have taken messages whose keys are held.
func (k *HeldKeys) Orphaned() bool { return k.log.group.hurt.CompareAndSwap(true, false) }
