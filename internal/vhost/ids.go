package vhost

import (
	"encoding/binary"
	"sync"

	"github.com/settmq/settmq/internal/commit"
	"github.com/settmq/settmq/persistence"
)

// ids hands out numbers that are never used twice, not even across a crash:
// the reservation is in the same batch as any use of it, or an earlier one.
type ids struct {
	committer *commit.Committer

	mu             sync.Mutex
	last, reserved uint64
}

func idsKey() []byte { return commit.KindNode.Named("ids") }

func (i *ids) load(j *commit.Committer) {
	i.committer = j
	value, err := commit.Read(j.Store(), persistence.Replicated, idsKey())
	switch {
	case err == nil && len(value) == 8:
		i.reserved = binary.BigEndian.Uint64(value)
	case j.Store().Last() > 0:
		// The reservation is lost. No commit has ever used up this many.
		i.reserved = (j.Store().Last() + 1) << 28
	}
	i.last = i.reserved
}

// next is called inside the gate.
func (i *ids) next() uint64 {
	i.mu.Lock()
	defer i.mu.Unlock()
	i.last++
	if i.last > i.reserved {
		i.reserved += idBlock
		i.committer.Put(idsKey(), binary.BigEndian.AppendUint64(nil, i.reserved))
	}
	return i.last
}
