package blocklog

import (
	"errors"

	"github.com/settmq/settmq/internal/commit"
	"github.com/settmq/settmq/persistence"
)

// Lookup keeps some keys of a set in memory, so that whoever needs them inside the
// gate does not wait for the disk there.
//
// A key is watched from before it is read. A change that comes meanwhile is noted in
// the watch and overrules what the read finds, however soon it is committed.
type Lookup struct {
	set  *Keys
	keys []Key
}

type watch struct {
	mark    Mark
	known   bool
	lookups int32
}

// LookUpUnlocking reads keys for Get. It is called outside the gate, and gives up the
// group's mutex while it reads the store.
func (k *Keys) LookUpUnlocking(keys []Key) Lookup {
	if k.watched == nil {
		k.watched = make(map[Key]watch, len(keys))
	}
	var unread []Key
	for _, key := range keys {
		m, known := k.known(key)
		k.watched[key] = watch{m, known, k.watched[key].lookups + 1}
		if !known {
			unread = append(unread, key)
		}
	}

	prefix, mu := k.prefix, k.log.group.mu
	mu.Unlock()
	marks := k.readAll(prefix, unread)
	mu.Lock()

	for i, key := range unread {
		if !k.watched[key].known {
			k.learn(key, marks[i])
		}
	}
	return Lookup{k, keys}
}

func (k *Keys) tellWatchers(key Key, m Mark) {
	if w, ok := k.watched[key]; ok {
		k.watched[key] = watch{m, true, w.lookups}
	}
}

func (k *Keys) readAll(prefix []byte, keys []Key) []Mark {
	marks := make([]Mark, len(keys))
	for i, key := range keys {
		marks[i] = k.read(prefix, key)
	}
	return marks
}

// read needs no lock. A damaged key counts as absent, which repeats a message and
// loses none.
func (k *Keys) read(prefix []byte, key Key) Mark {
	value, err := commit.Read(k.log.group.store.committer.Store(), k.log.area.space, storeKey(prefix, key))
	m, ok := decodeMark(value)
	if !ok && !errors.Is(err, persistence.ErrNotFound) {
		k.log.group.reportDamage(err)
	}
	return m
}

// Release ends the lookup. It takes the group's mutex.
func (l Lookup) Release() {
	k := l.set
	k.log.group.mu.Lock()
	defer k.log.group.mu.Unlock()
	for _, key := range l.keys {
		if w := k.watched[key]; w.lookups > 1 {
			k.watched[key] = watch{w.mark, w.known, w.lookups - 1}
		} else {
			delete(k.watched, key)
		}
	}
	if len(k.watched) == 0 {
		k.watched = nil
	}
}
