package queue

import (
	"cmp"

	"github.com/settmq/settmq/internal/argument"
	"github.com/settmq/settmq/internal/blocklog"
	"github.com/settmq/settmq/internal/field"
	"github.com/settmq/settmq/internal/message"
)

const (
	argCacheSize = "x-cache-size"
	argCacheTTL  = argument.CacheTTL
)

// NewCache returns the place where a deduplicating exchange keeps its keys. It is a
// queue that no client can name and that takes no message, and bears the exchange's
// name. Its policy is the exchange's.
func NewCache(op *Op, host Host, id uint64, def Definition, policy field.Table) *Queue {
	def.Arguments = def.Arguments.With(argument.QueueType, field.String(string(Cache)))
	return New(op, host, id, def, policy)
}

// cacheRules gives the policy the last word, as the plugin does.
func cacheRules(s argument.Settings) rules {
	value := func(name string) field.Value {
		v, ok := s.Policy.Get(name)
		if !ok {
			v, _ = s.Arguments.Get(name)
		}
		return v
	}
	size, _ := value(argCacheSize).AsLooseInt()
	return rules{
		ttl: none, expires: none, consumerTimeout: none, maxLength: none, maxBytes: none, deliveryLimit: none,
		dedup: &dedupRule{window: windowOf(value(argCacheTTL)), size: uint64(max(size, 1))},
	}
}

// sifting is the passage of some messages through deduplicating exchanges.
//
// Routing outside the gate cannot know a duplicate. It names the caches on a message's
// way, with every queue that the message reaches in either case, and that is what is
// paid for. Inside the gate the message is routed again, taking its keys as it goes.
// Those of a message that no queue takes are given back before anybody else sees them,
// or they would turn away its publisher's second try.
type sifting struct {
	Admitted
	host Host
	keys []siftedKey
}

type siftedKey struct {
	cacheKey
	index int // of the message
	taken bool
}

type cacheKey struct {
	cache *Queue
	key   blocklog.Key
}

// sift routes the messages for good. It returns nil if none meets a cache.
func (a Admitted) sift() *sifting {
	r := a.routed
	if r.caches == nil {
		return nil
	}
	s := &sifting{Admitted: a, host: r.caches}
	s.host.Sifting().Lock()

	items, via := append([]blocklog.Item(nil), r.items...), r.via
	targets, cached := make([][]*Queue, len(items)), make([]bool, len(items))
	for _, b := range r.batches {
		for _, i := range b.indexes {
			targets[i], cached[i] = append(targets[i], b.queue), cached[i] || b.queue.Type == Cache
		}
	}
	sift := s.host.Sift
	if via != "" {
		sift = s.host.Onward
	}
	r.Reset()
	for i, it := range items {
		duplicate := false
		if cached[i] {
			targets[i] = sift(cmp.Or(via, it.Message.Exchange()), it.Message, targets[i][:0], func(cache *Queue) bool {
				passes := s.take(cache, it.Message, i)
				duplicate = duplicate || !passes
				return passes
			})
		}
		r.Add(it.Message, targets[i])
		r.fates[i].duplicate = duplicate
	}
	return s
}

// take reports whether a message passes a cache, which has its key afterwards.
func (s *sifting) take(q *Queue, m message.Message, index int) bool {
	op := s.op
	q.lock()
	defer q.unlock(op)
	if q.deleted {
		return true
	}
	key, isNew, duplicate := q.duplicate(op, m)
	switch {
	case duplicate:
		op.stored = true // the original's queues may be durable where the exchange is not
	case !isNew:
		return true
	default:
		expires := blocklog.Forever
		own, _ := m.Header(argCacheTTL)
		if _, ok := own.AsLooseInt(); ok {
			expires = op.Now.Add(windowOf(own))
		} else if window := q.rules.dedup.window; window > 0 {
			expires = op.Now.Add(window)
		}
		q.seen.AddNumbered(key, op.Now, expires)
	}
	s.keys = append(s.keys, siftedKey{cacheKey{q, key}, index, isNew})
	return isNew
}

// end gives back the keys of the messages that were not taken, which unless enqueued
// is all of them. The duplicate of a message that was refused is refused too.
func (s *sifting) end(enqueued bool, refused func(index int)) {
	if s == nil {
		return
	}
	defer s.host.Sifting().Unlock()
	wasRefused := map[cacheKey]bool{}
	for _, k := range s.keys {
		switch f := s.routed.fates[k.index]; {
		case k.taken && (!enqueued || f.queues == 0 || f.refusals > 0):
			wasRefused[k.cacheKey] = f.refusals > 0
			k.cache.giveBack(s.op, k.key)
		case !k.taken && wasRefused[k.cacheKey]:
			refused(k.index)
		}
	}
}

func (q *Queue) giveBack(op *Op, key blocklog.Key) {
	q.lock()
	defer q.unlock(op)
	if !q.deleted {
		q.seen.Delete(key)
	}
}
