package blocklog

import (
	"encoding/binary"
	"errors"

	"github.com/settmq/settmq/internal/clock"
	"github.com/settmq/settmq/internal/commit"
	"github.com/settmq/settmq/internal/message"
	"github.com/settmq/settmq/persistence"
)

// KeyClass is the class under which a group's Keys lie in the store. No log has it.
const KeyClass = 0xFFFF

// Key is the hash of something that has been seen.
type Key [16]byte

// Keys is a set whose members expire. It lies in the store beside its group's
// blocks, and memory holds only the changes that are not committed yet. A log
// lists the members in the order they were added, which is how they are found
// again to be deleted.
type Keys struct {
	log     *Log
	prefix  []byte
	changes map[Key]clock.Time // for the next cut; 0 deletes
	writing map[Key]clock.Time // in the commit that is under way
}

// NewKeys returns the set that goes with a log. A group has at most one.
func (g *Group) NewKeys(log *Log) *Keys {
	if audit, ok := g.store.committer.Store().(*Audit); ok {
		audit.keyLogs[g.id] = log.class
	}
	log.KeepCold()
	g.keys = &Keys{log: log, prefix: keysPrefix(log.area, g.id)}
	return g.keys
}

func keysPrefix(a *area, group uint64) []byte {
	return binary.BigEndian.AppendUint16(a.key(commit.KindMessages, group), KeyClass)
}

func (k *Keys) storeKey(key Key) []byte {
	b := append(make([]byte, 0, len(k.prefix)+len(key)+1), k.prefix...)
	return append(append(b, key[:]...), byte(kindRecord))
}

// Expires returns when a key leaves the set, or 0 if it is not there. A damaged
// key counts as absent, which repeats a message and loses none.
func (k *Keys) Expires(key Key) clock.Time {
	if at, ok := k.changes[key]; ok {
		return at
	}
	if at, ok := k.writing[key]; ok {
		return at
	}
	value, err := commit.Read(k.log.group.store.committer.Store(), k.log.area.space, k.storeKey(key))
	if err == nil && len(value) == 8 {
		return clock.Time(binary.BigEndian.Uint64(value))
	}
	if !errors.Is(err, persistence.ErrNotFound) {
		k.log.group.reportDamage(err)
	}
	return 0
}

// Add puts a key in the set until the given time. The caller appends the key's
// message next: the two share a sequence number, so a stream's have no gaps.
func (k *Keys) Add(key Key, now, expires clock.Time) {
	k.set(key, expires)
	m, _ := message.New(message.Envelope{}, nil, key[:]) // it has nothing that could be invalid
	k.log.Append(Item{Message: m}, now, expires, 0, 0)
	k.log.group.lastSeq--
}

// keyBytes is what a key counts for in a cut: it costs as much as a block would.
const keyBytes = 512

func (k *Keys) set(key Key, expires clock.Time) {
	if k.changes == nil {
		k.changes = map[Key]clock.Time{}
	}
	k.changes[key] = expires
	g := k.log.group
	g.changed, g.unwritten, k.log.written = true, g.unwritten+keyBytes, true
}

// Deadline returns when Sweep next has something to do, or 0.
func (k *Keys) Deadline() clock.Time {
	if head, ok := k.log.Head(); ok {
		return head.Expires
	}
	return 0
}

// Sweep deletes up to limit expired keys.
func (k *Keys) Sweep(now clock.Time, limit int) {
	for ; limit > 0; limit-- {
		e := k.log.Peek()
		if e == nil || e.Expires > now {
			return
		}
		var key Key
		copy(key[:], e.Message.Body())
		// It may have been added again since.
		if at := k.Expires(key); at != 0 && at <= now {
			k.set(key, 0)
		}
		k.log.Take().Settle()
	}
}

func (k *Keys) write(cut *commit.Cut) {
	changes := k.changes
	if len(changes) == 0 {
		return
	}
	k.changes, k.writing = nil, changes
	cut.Later(func() error {
		for key, at := range changes {
			if b := k.storeKey(key); at == 0 {
				cut.Delete(k.log.area.space, b)
			} else {
				cut.Put(k.log.area.space, b, commit.Seal(b, binary.BigEndian.AppendUint64(cut.Buffer(8+commit.SealBytes), uint64(at))))
			}
		}
		return nil
	})
	cut.After(func() {
		k.log.group.mu.Lock()
		defer k.log.group.mu.Unlock()
		k.writing = nil
	})
}
