package queue

import "github.com/settmq/settmq/internal/blocklog"

// Deduplication keys lie in the store. An operation reads those that it will need
// before it enters the gate, and has them until it leaves. Only a key that it could
// not foresee, because a policy or a route has changed in between, is read inside.

// wantedKeys is keys of one set of a queue.
type wantedKeys struct {
	queue   *Queue
	ofTwins bool
	keys    []blocklog.Key
}

// wantedKeys returns the keys that decide which of the messages are duplicates.
func (r *Routed) wantedKeys() (all []wantedKeys) {
	if !r.keyed {
		return nil
	}
	for i := range r.batches {
		b := &r.batches[i]
		rule := b.queue.weight.Load().dedup
		if rule == nil {
			continue
		}
		var keys []blocklog.Key
		for _, index := range b.indexes {
			if m := r.items[index].Message; !m.DeadLettered() {
				if key, ok := rule.keyOf(m); ok {
					keys = append(keys, key)
				}
			}
		}
		if len(keys) > 0 {
			all = append(all, wantedKeys{b.queue, rule.byTwins(), keys})
		}
	}
	return all
}

// lookUp is called outside the gate. It returns what it counts for in a chain of reads.
func (op *Op) lookUp(wanted []wantedKeys) int64 {
	for _, w := range wanted {
		w.queue.mu.Lock()
		if !w.queue.deleted {
			op.lookups = append(op.lookups, w.queue.keySet(w.ofTwins).LookUpUnlocking(w.keys))
		}
		w.queue.mu.Unlock()
	}
	return chainBytes / 16
}

func (op *Op) releaseLookups() {
	for _, l := range op.lookups {
		l.Release()
	}
	op.lookups, op.lookedUpFor = nil, nil
}

// lookUpFirst reports whether the carrier has to wait for keys to be read. Its queue
// is resumed once they are.
func (c *carrier) lookUpFirst(op *Op) bool {
	q := c.from
	if !c.routed.keyed || c.letters[0].kind != moveDue {
		return false
	}
	if op.lookedUpFor == q {
		op.lookedUpFor = nil
		return false
	}
	if len(c.letters) < c.loaded {
		// The next try has a whole share, and so more letters.
		c.routed.Reset()
		c.letters = c.letters[:c.loaded]
		c.route(op.Env.Committer.StepBytes())
	}
	wanted := c.routed.wantedKeys()
	if len(wanted) == 0 && c.work() <= op.share {
		return false
	}
	op.reads = append(op.reads, read{q, func() int64 { return op.lookUp(wanted) }, func() { op.lookedUpFor = q }})
	return true
}
