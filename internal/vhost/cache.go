package vhost

import (
	"sync"

	"github.com/settmq/settmq/internal/field"
	"github.com/settmq/settmq/internal/queue"
)

// cacheIDs turns an exchange's id into that of its cache. The id itself is for its
// delayed messages, and one exchange can have both.
const cacheIDs = 1 << 63

// openCache gives a deduplicating exchange the place for its keys.
func (v *VHost) openCache(op *queue.Op, x *Exchange, policy field.Table) {
	if x.Deduplicates() {
		x.Cache = queue.NewCache(op, (*host)(v), x.ID|cacheIDs, queue.Definition{VHost: v.Name, Name: x.Name, Durable: x.Durable, Arguments: x.Arguments}, policy)
	}
}

func (h *host) Sifting() *sync.Mutex { return &h.sifting }
