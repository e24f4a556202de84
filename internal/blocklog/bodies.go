package blocklog

import (
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/settmq/settmq/internal/commit"
	"github.com/settmq/settmq/internal/message"
	"github.com/settmq/settmq/persistence"
)

const (
	chunkBytes = 512 << 10
	// maxBodyBytes is past the largest message that a broker can be set to
	// accept. It keeps a damaged size from being allocated.
	maxBodyBytes = 1 << 30
)

// bodyRef names a large message that is stored once, in chunks. It is named
// after the commit that wrote it, so no counter is needed.
type bodyRef struct {
	commit, index uint64
	size          uint64
	checksum      uint32
}

func (b bodyRef) chunks() uint64 { return (b.size + chunkBytes - 1) / chunkBytes }

// key returns the key of a chunk, counted from 1. Key 0 holds the number of
// blocks that refer to the body.
func (b bodyRef) key(a *area, chunk uint64) []byte {
	return a.key(commit.KindBody, b.commit, b.index<<32|chunk)
}

// bodies counts the references to large messages. The counts live in the store
// and only the committer changes them, so they cost no memory. Queues share a
// body when one cut writes the same message for them, as it does for a fanout.
type bodies struct {
	store *Store

	// The rest describes one cut, and belongs to the committer.
	shared   map[sharedKey]bodyRef
	counts   map[countKey]uint64
	released map[string]bool
}

type sharedKey struct {
	area  *area
	bytes *byte
}

type countKey struct {
	area *area
	body bodyRef
}

// begin prepares for the first change of a cut, and for storing the counts
// after the last.
func (b *bodies) begin(cut *commit.Cut) {
	if b.counts != nil {
		return
	}
	b.shared, b.counts, b.released = map[sharedKey]bodyRef{}, map[countKey]uint64{}, map[string]bool{}
	cut.Later(func() error {
		for k, count := range b.counts {
			key := k.body.key(k.area, 0)
			if count > 0 {
				cut.Put(k.area.space, key, commit.Seal(key, binary.AppendUvarint(nil, count)))
				continue
			}
			for chunk := range k.body.chunks() + 1 {
				cut.Delete(k.area.space, k.body.key(k.area, chunk))
			}
		}
		b.shared, b.counts, b.released = nil, nil, nil
		return nil
	})
}

// share adds a reference to m, storing m unless this cut already has.
func (b *bodies) share(cut *commit.Cut, a *area, m message.Message) bodyRef {
	b.begin(cut)
	bytes := m.Bytes()
	body, ok := b.shared[sharedKey{a, &bytes[0]}]
	if !ok {
		body = bodyRef{cut.Number(), uint64(len(b.shared)), uint64(len(bytes)), commit.Checksum(nil, bytes)}
		b.shared[sharedKey{a, &bytes[0]}] = body
		for i := range body.chunks() {
			cut.Put(a.space, body.key(a, i+1), bytes[i*chunkBytes:min((i+1)*chunkBytes, body.size)])
		}
	}
	b.counts[countKey{a, body}]++
	return body
}

// deleteKey deletes a key of a log, and the reference that it may hold.
func (b *bodies) deleteKey(cut *commit.Cut, a *area, key []byte) {
	cut.Delete(a.space, key)
	if _, kind := splitKey(key); kind == kindLarge {
		cut.Later(func() error {
			b.release(cut, a, key)
			return nil
		})
	}
}

// deleteKeyNow is deleteKey from inside a step of the cut. A step added from
// there could run after the counts are stored, and start from stale ones.
func (b *bodies) deleteKeyNow(cut *commit.Cut, a *area, key []byte) {
	cut.Delete(a.space, key)
	if _, kind := splitKey(key); kind == kindLarge {
		b.release(cut, a, key)
	}
}

// release takes away the reference stored under key. If that or its count is
// damaged, the body stays, since other queues may still need it.
func (b *bodies) release(cut *commit.Cut, a *area, key []byte) {
	b.begin(cut)
	if b.released[string(key)] {
		return // two sweeps overlap
	}
	b.released[string(key)] = true

	store := b.store.committer.Store()
	var body bodyRef
	value, err := commit.Read(store, a.space, key)
	if err == nil {
		_, body, err = decodeLarge(value)
	}
	count, known := b.counts[countKey{a, body}]
	if err == nil && !known {
		if value, err = commit.Read(store, a.space, body.key(a, 0)); err == nil {
			count, _ = binary.Uvarint(value)
		}
	}
	if err != nil || count == 0 {
		b.store.damaged.Add(1)
		b.store.logger.Error().Err(err).Hex("key", key).Msg("cannot free a large message; run settmq check")
		return
	}
	b.counts[countKey{a, body}] = count - 1
}

// load reads a large message back.
func (b *bodies) load(a *area, body bodyRef) (message.Message, error) {
	var bytes []byte
	for i := range body.chunks() {
		chunk, err := b.store.committer.Store().Get(a.space, body.key(a, i+1))
		if errors.Is(err, persistence.ErrNotFound) {
			err = fmt.Errorf("%w: a part of a large message is missing", persistence.ErrDamaged)
		}
		if err != nil {
			return message.Message{}, err
		}
		if body.chunks() == 1 {
			bytes = chunk
			break
		}
		if bytes == nil {
			bytes = make([]byte, 0, body.size)
		}
		bytes = append(bytes, chunk...)
	}
	if commit.Checksum(nil, bytes) != body.checksum {
		return message.Message{}, fmt.Errorf("%w: a large message fails its checksum", persistence.ErrDamaged)
	}
	return message.FromBytes(bytes)
}
