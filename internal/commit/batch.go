package commit

import (
	"sync"
	"time"

	"github.com/settmq/settmq/persistence"
)

const slabBytes = 256 << 10

// slabs hold encoded values between a batch and its commit. The pool lets an
// idle broker give them back.
var slabs = sync.Pool{New: func() any { return new([slabBytes]byte) }}

// Batch is one commit in the making. Only the committer's goroutine uses it.
type Batch struct {
	pipeline        *pipeline
	epoch           Epoch
	commit          persistence.Commit
	bytes           int64 // as the budget counts it
	begun           time.Time
	writers         []Writer
	steps           []func() error
	after, releases []func()

	slabs []*[slabBytes]byte
	free  []byte
}

// Epoch returns the batch's number.
func (c *Batch) Epoch() Epoch { return c.epoch }

// Number returns the number that the commit will have. It is valid in a step.
func (c *Batch) Number() uint64 { return c.commit.Number }

// Put adds a value as it is: sealing is up to the caller.
func (c *Batch) Put(space persistence.Space, key, value []byte) {
	c.commit.Writes = append(c.commit.Writes, persistence.Write{Space: space, Key: key, Value: value})
}

// PutFresh is Put for a key that is [persistence.Write.Fresh].
func (c *Batch) PutFresh(space persistence.Space, key, value []byte) {
	c.commit.Writes = append(c.commit.Writes, persistence.Write{Space: space, Fresh: true, Key: key, Value: value})
}

// Delete adds the removal of a key.
func (c *Batch) Delete(space persistence.Space, key []byte) { c.Put(space, key, nil) }

// Later runs step once the gate is open again and every earlier batch is done, and before
// the commit. It is the place for reading the store, to which nothing is written meanwhile.
// An error ends the committer.
func (c *Batch) Later(step func() error) {
	c.Encode(func() error {
		if err := c.AwaitEarlier(); err != nil {
			return err
		}
		return step()
	})
}

// Encode is Later for a step that does not read the store, and so can run while earlier
// batches are in flight. Steps of both kinds run in the order in which they were added.
func (c *Batch) Encode(step func() error) { c.steps = append(c.steps, step) }

// AwaitEarlier is for a step of Encode that turns out to need the store. It returns once
// every earlier batch is done, or with the committer's failure. The caller holds no lock.
func (c *Batch) AwaitEarlier() error {
	c.pipeline.drain()
	return c.pipeline.failure
}

// After runs f once the batch is synced, and before the next is collected. So a writer that
// keeps its changes readable until then has only one batch's. f must not wait for a commit.
func (c *Batch) After(f func()) { c.after = append(c.after, f) }

// Release is After for an f that does not mind if later batches have been collected.
func (c *Batch) Release(f func()) { c.releases = append(c.releases, f) }

// Buffer returns an empty slice of the given capacity, valid until the commit
// is done.
func (c *Batch) Buffer(size int) []byte {
	if size > slabBytes {
		return make([]byte, 0, size)
	}
	if size > len(c.free) {
		c.addSlab()
	}
	b := c.free[:0:size]
	c.free = c.free[size:]
	return b
}

// Fill returns what fill has appended to a buffer of the given capacity, and keeps
// the rest of that for others.
func (c *Batch) Fill(size int, fill func([]byte) []byte) []byte {
	if size > slabBytes {
		return fill(make([]byte, 0, size))
	}
	if size > len(c.free) {
		c.addSlab()
	}
	b := fill(c.free[:0:size])
	c.free = c.free[min(len(b), size):]
	return b[:len(b):len(b)]
}

func (c *Batch) addSlab() {
	slab := slabs.Get().(*[slabBytes]byte)
	c.slabs, c.free = append(c.slabs, slab), slab[:]
}

func (c *Batch) reset() {
	for _, slab := range c.slabs {
		slabs.Put(slab)
	}
	c.free = nil
	c.slabs = emptied(c.slabs)
	c.commit.Writes = emptied(c.commit.Writes)
	c.writers = emptied(c.writers)
	c.steps = emptied(c.steps)
	c.releases = emptied(c.releases)
	c.after = emptied(c.after)
}

// emptied keeps a slice's array for reuse, unless one large batch has grown it.
func emptied[T any](s []T) []T {
	if cap(s) > 8192 {
		return nil
	}
	clear(s)
	return s[:0]
}
