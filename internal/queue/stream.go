package queue

import (
	"sort"
	"strconv"
	"time"

	"github.com/settmq/settmq/internal/blocklog"
	"github.com/settmq/settmq/internal/clock"
	"github.com/settmq/settmq/internal/field"
	"github.com/settmq/settmq/internal/reply"
)

// stream is what makes a queue a stream. Its messages lie in its one log, which
// only retention takes from, and a message's offset is its sequence number less
// one.
//
// Nobody consumes from the stream itself. Each consumer, or consumer group, has
// a reader: a hidden queue that a feed tops up from the log as its consumers
// have room. So prefetch, redelivery and per-key order are the ordinary code.
// A reader's lock, and an outbox's, come before the stream's.
type stream struct {
	log     *blocklog.Log
	readers []*Queue // replaced, never changed, so it can be used unlocked
	groups  map[string]*Queue
	retired Counters // of readers that have gone
	// inherited is the settings that readers take from the stream, as a policy.
	inherited field.Table
}

func (q *Queue) openStream() {
	q.stream = &stream{log: q.ready.log(q.logs, 0, true), groups: map[string]*Queue{}}
	q.stream.log.KeepNumbers()
}

// eachReader has do called for every reader once the stream is unlocked. A nil
// *stream has none.
func (s *stream) eachReader(op *Op, do func(*Queue, *Op)) {
	if s == nil || len(s.readers) == 0 {
		return
	}
	readers := s.readers
	op.followUp = append(op.followUp, func(op *Op) {
		for _, r := range readers {
			do(r, op)
		}
	})
}

func (q *Queue) poke(op *Op) {
	q.lock()
	defer q.unlock(op)
	q.advance(op)
}

func (q *Queue) errNotForStreams(what string) error {
	return reply.NotImplemented.Errorf("%s not supported by stream queues %s", what, q.Resource())
}

// seek returns the sequence number that a value of x-stream-offset stands for.
func (q *Queue) seek(offset field.Value, now clock.Time) (uint64, error) {
	last := q.logs.LastSeq()
	if n, ok := offset.AsInt(); ok {
		return uint64(max(n, 0)) + 1, nil
	}
	since := clock.Time(-1)
	if seconds, ok := offset.AsTimestamp(); ok {
		since = clock.Time(min(seconds, 1<<40) * 1e6)
	} else if age, ok := parseAge(stringOf(offset)); ok && age > 0 {
		since = max(now.Add(-age), 0)
	}
	switch text := stringOf(offset); {
	case text == "first":
		return 1, nil
	case text == "last":
		return max(last, 1), nil
	case text == "next":
		return last + 1, nil
	case since < 0:
		return 0, q.invalid(argOffset, `"expected first, last, next, an offset, a timestamp or an age such as 1h"`)
	}
	return 1 + uint64(sort.Search(int(last), func(i int) bool {
		run := q.stream.log.Read(uint64(i) + 1)
		return len(run) == 0 || run[0].Enqueued >= since
	})), nil
}

var ageUnits = map[byte]time.Duration{
	's': time.Second, 'm': time.Minute, 'h': time.Hour, 'D': 24 * time.Hour, 'M': 30 * 24 * time.Hour, 'Y': 365 * 24 * time.Hour,
}

// parseAge reads a value of x-max-age, such as 7D.
func parseAge(text string) (time.Duration, bool) {
	if text == "" {
		return 0, false
	}
	unit := ageUnits[text[len(text)-1]]
	n, err := strconv.ParseUint(text[:len(text)-1], 10, 63)
	if unit == 0 || err != nil {
		return 0, false
	}
	const century = 100 * 365 * 24 * time.Hour
	return time.Duration(min(n, uint64(century/unit))) * unit, true
}

// offsets returns the first offset that the stream holds, and the next it gives.
func (q *Queue) offsets() (first, next uint64) {
	next = q.logs.LastSeq()
	return next - uint64(q.stream.log.Len()), next
}

// CheckTaking refuses a method that takes messages out, if the queue is a stream.
func (q *Queue) CheckTaking(method string) error {
	if q.stream != nil {
		return q.errNotForStreams(method)
	}
	return nil
}
