package queue

import (
	"cmp"

	"github.com/settmq/settmq/internal/blocklog"
	"github.com/settmq/settmq/internal/clock"
)

// twins is deduplication with no window, as RabbitMQ's plugin has it: a message holds
// its key until it leaves the queue or its TTL has run out. A nil *twins holds none.
//
// A key that outlived its message would drop every later one for good, whereas one
// that goes too soon only lets a duplicate in. So in any doubt the keys go.
type twins struct {
	set *blocklog.HeldKeys
	// taken has the keys of the messages that have left their logs, by sequence number,
	// so that settling one does not have to read it again.
	taken map[uint64]takenKey
	rule  *dedupRule // that the keys were last made by
}

type takenKey struct {
	key     blocklog.Key
	expires clock.Time
}

// follow comes before each use of the keys, and on both sides of a change of rule. It
// reports whether the rule has any.
func (t *twins) follow(r *dedupRule) bool {
	if t == nil {
		return false
	}
	if !r.byTwins() || (t.rule != nil && t.rule.property != r.property) || t.set.Orphaned() {
		t.set.Clear()
		t.taken = nil
	}
	t.rule = r
	return r.byTwins()
}

func (t *twins) hold(key blocklog.Key, expires clock.Time) {
	t.set.Hold(key, cmp.Or(expires, blocklog.Forever))
}

// noteTaken notes the key of a message that leaves its log.
func (q *Queue) noteTaken(e *blocklog.Entry) {
	t, r := q.twins, q.rules.dedup
	if !t.follow(r) {
		return
	}
	if key, ok := r.keyOf(e.Message); ok {
		if t.taken == nil {
			t.taken = map[uint64]takenKey{}
		}
		t.taken[e.Seq] = takenKey{key, e.Expires}
	}
}

// release has a taken message let go of its key. A dead letter or a replayed message can
// share that with another.
func (t *twins) release(seq uint64) {
	if t == nil {
		return
	}
	if k, ok := t.taken[seq]; ok {
		t.set.Release(k.key, cmp.Or(k.expires, blocklog.Forever))
		t.forget(seq)
	}
}

// releaseTwins frees the keys of the messages that a transaction takes out of their
// queues, before its own arrive. Otherwise a job's successor would be dropped as the
// duplicate of a message that is gone by the same commit.
func (op *Op) releaseTwins(settlements []Settlement) {
	for _, s := range settlements {
		if s.Outcome != Ack && s.Outcome != Reject {
			continue
		}
		for i := range s.Receipts {
			q := s.Receipts[i].Consumer.Queue
			q.lock()
			q.twins.release(s.Receipts[i].ref.Seq())
			q.unlock(op)
		}
	}
}

// forget leaves the key of a taken message held, once the message is in a log again.
func (t *twins) forget(seq uint64) {
	if t != nil {
		delete(t.taken, seq)
	}
}

// purgeTwins frees every key but those out with a consumer. It comes before the
// messages are dropped.
func (q *Queue) purgeTwins() {
	t := q.twins
	if t == nil || q.ready.len()+q.schedule.len() == 0 {
		return
	}
	for _, m := range append(q.order.waiting(), q.ready.returned...) {
		t.forget(m.ref.Seq())
	}
	t.set.Clear()
	for _, k := range t.taken {
		t.hold(k.key, k.expires)
	}
}
