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

// bodyRef names a body: a large message or a run, stored once, in chunks. It is
// named after the commit that wrote it, so no counter is needed.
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

// large reports whether r is one large message, which is stored as it is.
func (r *Run) large() bool { return len(r.messages) == 1 && r.bytes > largeBytes }

// bodies counts the references to bodies. The counts live in the store and only
// the committer changes them, so they cost no memory.
type bodies struct {
	store *Store
	cache runCache

	// The rest describes one batch, and belongs to the committer.
	written  uint64
	counts   map[countKey]uint64
	released map[string]bool
}

type countKey struct {
	area *area
	body bodyRef
}

// begin prepares for the first change of a batch, and for storing the counts
// after the last.
func (b *bodies) begin(batch *commit.Batch) {
	if b.counts != nil {
		return
	}
	b.written, b.counts, b.released = 0, map[countKey]uint64{}, map[string]bool{}
	batch.Encode(func() error {
		for k, count := range b.counts {
			key := k.body.key(k.area, 0)
			if count > 0 {
				batch.Put(k.area.space, key, commit.Seal(key, binary.AppendUvarint(nil, count)))
				continue
			}
			for chunk := range k.body.chunks() + 1 {
				batch.Delete(k.area.space, k.body.key(k.area, chunk))
			}
		}
		b.counts, b.released = nil, nil
		return nil
	})
}

// count returns the references to a body as they stand in this batch.
func (b *bodies) count(batch *commit.Batch, a *area, body bodyRef) (uint64, error) {
	if count, known := b.counts[countKey{a, body}]; known {
		return count, nil
	}
	if err := batch.AwaitEarlier(); err != nil {
		return 0, err
	}
	value, err := commit.Read(b.store.committer.Store(), a.space, body.key(a, 0))
	count, _ := binary.Uvarint(value)
	return count, err
}

// share adds a reference to r. It stores r unless that is there already, from this
// batch or from an earlier one in which another log was paged out.
func (b *bodies) share(batch *commit.Batch, a *area, r *Run) bodyRef {
	b.begin(batch)
	body := &r.stored[a.index]
	if body.size > 0 {
		if count, err := b.count(batch, a, *body); err == nil {
			b.counts[countKey{a, *body}] = count + 1
			return *body
		}
	}
	bytes := r.messages[0].Bytes()
	if !r.large() {
		bytes = appendRun(batch.Buffer(runBytes(r)), r)
	}
	*body = bodyRef{batch.Number(), b.written, uint64(len(bytes)), commit.Checksum(nil, bytes)}
	b.written++
	for i := range body.chunks() {
		batch.Put(a.space, body.key(a, i+1), bytes[i*chunkBytes:min((i+1)*chunkBytes, body.size)])
	}
	b.counts[countKey{a, *body}] = 1
	b.cache.offer(a, *body, r)
	return *body
}

// deleteKey deletes a key of a log, and the references that it may hold.
func (b *bodies) deleteKey(batch *commit.Batch, a *area, key []byte) {
	batch.Delete(a.space, key)
	if _, kind := splitKey(key); kind.refers() {
		batch.Later(func() error {
			b.release(batch, a, key)
			return nil
		})
	}
}

// deleteKeyNow is deleteKey from inside a step of the batch. A step added from
// there could run after the counts are stored, and start from stale ones.
func (b *bodies) deleteKeyNow(batch *commit.Batch, a *area, key []byte) {
	batch.Delete(a.space, key)
	if _, kind := splitKey(key); kind.refers() {
		b.release(batch, a, key)
	}
}

// release takes away the references stored under key. If that or a count is
// damaged, the body stays, since other queues may still need it.
func (b *bodies) release(batch *commit.Batch, a *area, key []byte) {
	b.begin(batch)
	if b.released[string(key)] {
		return // two sweeps overlap
	}
	b.released[string(key)] = true

	var refs []bodyRef
	value, err := commit.Read(b.store.committer.Store(), a.space, key)
	if _, kind := splitKey(key); err == nil {
		refs, err = decodeReferences(kind, value)
	}
	for _, body := range refs {
		count, unread := b.count(batch, a, body)
		if unread == nil && count == 0 {
			unread = errors.New("it has more references than it counts")
		}
		if unread == nil {
			b.counts[countKey{a, body}] = count - 1
		}
		err = errors.Join(err, unread)
	}
	if err != nil {
		b.store.damaged.Add(1)
		b.store.logger.Error().Err(err).Hex("key", key).Msg("cannot free a shared message; run settmq check")
	}
}

// load returns a stored body, from memory if anybody still has it there.
func (b *bodies) load(a *area, body bodyRef, kind keyKind) (*Run, error) {
	slot := b.cache.slot(body)
	slot.mu.Lock()
	defer slot.mu.Unlock()
	r, bytes := slot.get(a, body)
	if r != nil {
		return r, nil
	}
	var err error
	if bytes == nil {
		if bytes, err = b.read(a, body); err != nil {
			return nil, err
		}
	}
	messages := make([]message.Message, 1)
	if kind == kindLarge {
		messages[0], err = message.FromBytes(bytes)
	} else {
		messages, err = decodeRun(bytes)
	}
	if err != nil {
		return nil, fmt.Errorf("%w: malformed shared message", persistence.ErrDamaged)
	}
	r = NewRun(messages)
	r.stored[a.index] = body
	slot.set(a, body, r)
	return r, nil
}

func (b *bodies) read(a *area, body bodyRef) (bytes []byte, err error) {
	for i := range body.chunks() {
		chunk, err := b.store.committer.Store().Get(a.space, body.key(a, i+1))
		if errors.Is(err, persistence.ErrNotFound) {
			err = fmt.Errorf("%w: a part of a large or shared message is missing", persistence.ErrDamaged)
		}
		if err != nil {
			return nil, err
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
	if uint64(len(bytes)) != body.size || commit.Checksum(nil, bytes) != body.checksum {
		return nil, fmt.Errorf("%w: a large or shared message fails its checksum", persistence.ErrDamaged)
	}
	return bytes, nil
}
