package vhost

import (
	"sync"

	"github.com/settmq/settmq/internal/field"
	"github.com/settmq/settmq/internal/message"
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

func (h *host) Sift(exchange string, m message.Message, into []*queue.Queue, passes func(cache *queue.Queue) bool) []*queue.Queue {
	h.mu.RLock()
	defer h.mu.RUnlock()
	x := h.exchanges.Get(exchange)
	if x == nil {
		return into
	}
	r := h.routers.Get().(*router)
	defer h.routers.Put(r)
	return append(into, r.Sift(h.exchanges, x, m, passes)...)
}
