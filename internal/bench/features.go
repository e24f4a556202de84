package bench

import (
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"time"

	"github.com/settmq/settmq/internal/field"
)

// This file has what the workloads for streams, deduplication, per-key order and
// delays add to the plain ones.

const keyHeader = "key"

// forPeer returns the workload that the peer runs, which has none of settmq's own
// features, and whether there is one.
func (w Workload) forPeer() (Workload, bool) {
	w.Deduplicate, w.Keys = false, 0
	return w, w.DueRate == 0
}

func (w Workload) queueArguments() field.Table {
	queueType := "classic"
	if w.Quorum {
		queueType = "quorum"
	} else if w.Stream {
		queueType = "stream"
	}
	arguments := field.Table{{Name: "x-queue-type", Value: field.String(queueType)}}
	if w.Deduplicate {
		arguments = arguments.With("x-message-deduplication", field.Bool(true))
	}
	if w.Keys > 0 {
		arguments = arguments.With("x-message-group-header", field.String(keyHeader))
	}
	return arguments
}

func (w Workload) consumerArguments() field.Table {
	if w.Stream {
		return field.Table{{Name: "x-stream-offset", Value: field.String("first")}}
	}
	return nil
}

// ownHeader returns the header whose value differs from message to message, with
// a value to be overwritten, or nil.
func (w Workload) ownHeader() field.Table {
	switch {
	case w.Deduplicate:
		return field.Table{{Name: "x-deduplication-header", Value: field.String(uniqueWord)}}
	case w.Keys > 0:
		return field.Table{{Name: keyHeader, Value: field.String(uniqueWord)}}
	case w.DueRate > 0:
		return field.Table{{Name: "x-delay", Value: field.Int(1 << 62)}}
	}
	return nil
}

// setOwnHeader overwrites the value with which frames ends. For a delayed message
// it returns when that is due, and otherwise 0.
func (w *Workload) setOwnHeader(frames []byte, sequence uint64, now time.Duration) (due time.Duration) {
	if w.DueRate > 0 {
		due = w.firstDue() + time.Duration(w.dueRank(sequence))*time.Second/time.Duration(w.DueRate)
		delay := max((due - now).Round(time.Millisecond), time.Millisecond)
		binary.BigEndian.PutUint64(frames[len(frames)-8:], uint64(delay.Milliseconds()))
		return now + delay
	}
	if w.Keys > 0 {
		sequence = w.keyOf(sequence)
	}
	var word [8]byte
	binary.BigEndian.PutUint64(word[:], sequence)
	hex.Encode(frames[len(frames)-len(uniqueWord):], word[:])
	return 0
}

// keyOf draws keys as if at random, so that some come again while still out. The
// arithmetic is SplitMix64's.
func (w *Workload) keyOf(sequence uint64) uint64 {
	x := (sequence + 1) * 0x9e3779b97f4a7c15
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return (x ^ x>>31) % uint64(w.Keys)
}

// dueRank shuffles the order in which messages fall due. Its factor is a prime
// above any count, so each rank comes once.
func (w *Workload) dueRank(sequence uint64) uint64 {
	return sequence * 2_654_435_761 % uint64(w.Count)
}

// firstDue leaves time to publish everything at 80,000 messages a second.
func (w *Workload) firstDue() time.Duration { return time.Duration(w.Count) * time.Second / 80_000 }

// dueCount is how many messages fall due while a run measures.
func (r *run) dueCount() int64 {
	return min(int64(r.Count), max(1, int64(r.config.Duration.Seconds()*float64(r.DueRate))))
}

// countsAsDue checks that a delayed message has not come early, and reports
// whether it is one of those measured.
func (r *run) countsAsDue(c *checker, now time.Duration) (bool, error) {
	const clockSlack = 5 * time.Millisecond
	_, sequence := c.identity()
	if early := c.sent() - now; early > clockSlack {
		return false, fmt.Errorf("delayed message %d came %v early", sequence, early)
	}
	return int64(r.dueRank(sequence)) < r.dueCount(), nil
}

// fallDue publishes all messages, and measures the first of them falling due.
func (r *run) fallDue() (map[Phase]Result, error) {
	if err := r.subscribe(); err != nil {
		return nil, err
	}
	r.publishing = r.ctx
	r.measuring.Store(true)
	peak := r.watchMemory()
	r.startPublishers().Wait()
	r.pause(r.firstDue() - time.Since(r.began))
	// If publishing took too long, some have fallen due meanwhile.
	gone := int64((time.Since(r.began) - r.firstDue()).Seconds() * float64(r.DueRate))
	pending := r.memory()
	from := r.read(&r.delivered)
	from.at, from.messages = r.began.Add(r.firstDue()), 0
	r.awaitDeliveries()
	result := between(from, r.read(&r.delivered))
	if r.process != nil {
		result.Memory = &Memory{Pending: max(int64(r.Count)-gone, 0), PendingBytes: pending, PeakBytes: max(pending, peak.Load())}
	}
	return map[Phase]Result{PhaseFlow: result}, r.ctx.Err()
}

// looseOrder checks the messages of one publisher where only those of a key keep
// their order, or with no keys none do. A loss shows as a stall.
type looseOrder struct {
	workload Workload
	seen     map[uint64]uint64 // 64 sequence numbers to a word
	after    []uint64          // by key, one more than its latest sequence number
}

func newLooseOrder(w Workload) *looseOrder {
	if w.Keys == 0 && w.DueRate == 0 {
		return nil
	}
	return &looseOrder{w, map[uint64]uint64{}, make([]uint64, w.Keys)}
}

func (o *looseOrder) add(sequence uint64) error {
	word, bit := o.seen[sequence/64], uint64(1)<<(sequence%64)
	if word&bit != 0 {
		return fmt.Errorf("message %d was repeated", sequence)
	}
	if o.seen[sequence/64] = word | bit; o.workload.Keys == 0 {
		return nil
	}
	after := &o.after[o.workload.keyOf(sequence)]
	if sequence < *after {
		return fmt.Errorf("message %d was overtaken by message %d of the same key", sequence, *after-1)
	}
	*after = sequence + 1
	return nil
}
