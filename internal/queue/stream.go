package queue

import (
	"container/list"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/settmq/settmq/internal/blocklog"
	"github.com/settmq/settmq/internal/field"
	"github.com/settmq/settmq/internal/reply"
	"github.com/settmq/settmq/internal/stream"
)

// streamState is what makes a queue a stream. Its messages lie in its one log, which
// only retention takes from.
//
// Nobody consumes from the stream itself. Each consumer, or consumer group, has
// a reader: a hidden queue that a feed tops up with pointers as its consumers
// have room. So prefetch, redelivery and per-key order are the ordinary code.
// A reader's lock, and an outbox's, come before the stream's.
type streamState struct {
	log   *blocklog.Log
	first atomic.Uint64 // the sequence number of its oldest message, for readers

	readers []*Queue
	idle    list.List // of the *feed that have come to the end, longest first
	groups  map[string]*Queue
	retired Counters // of readers that have gone
	// inherited is the settings that readers take from the stream, as a policy.
	inherited field.Table
}

func (q *Queue) openStream() {
	q.stream = &streamState{log: q.ready.log(q.logs, 0, true), groups: map[string]*Queue{}}
	q.stream.log.KeepNumbers()
}

// eachReader has do called for every reader once the stream is unlocked. A nil
// *streamState has none.
func (s *streamState) eachReader(op *Op, do func(*Queue, *Op)) {
	if s != nil {
		afterUnlock(op, slices.Clone(s.readers), do)
	}
}

// closeReaders closes them once the stream is unlocked, in the order of their consumers' tags.
func (s *streamState) closeReaders(op *Op) {
	if s == nil {
		return
	}
	readers := slices.Clone(s.readers)
	op.followUp = append(op.followUp, func(op *Op) {
		tags := make(map[*Queue]string, len(readers))
		for _, r := range readers {
			r.mu.Lock()
			if len(r.consumers.all) > 0 {
				tags[r] = r.consumers.all[0].Tag
			}
			r.mu.Unlock()
		}
		slices.SortStableFunc(readers, func(a, b *Queue) int { return strings.Compare(tags[a], tags[b]) })
		for _, r := range readers {
			r.closeReader(op)
		}
	})
}

func afterUnlock(op *Op, readers []*Queue, do func(*Queue, *Op)) {
	if len(readers) > 0 {
		op.followUp = append(op.followUp, func(op *Op) {
			for _, r := range readers {
				do(r, op)
			}
		})
	}
}

// wakeReaders tells the readers which had come to the end that there is more.
func (q *Queue) wakeReaders(op *Op) {
	const wakeWork = 1 << 10
	s := q.stream
	first, last := q.offsets()
	s.first.Store(first + 1)
	var behind []*Queue
	for e := s.idle.Front(); e != nil && e.Value.(*feed).idleAt < last; e = s.idle.Front() {
		if op.share <= 0 {
			q.unfinished = true
			break
		}
		f := s.idle.Remove(e).(*feed)
		f.idle, behind = nil, append(behind, f.reader)
		op.share -= wakeWork
	}
	afterUnlock(op, behind, (*Queue).poke)
}

func (q *Queue) poke(op *Op) {
	q.lock()
	defer q.unlock(op)
	q.advance(op)
}

func (q *Queue) errNotForStreams(what string) error {
	return reply.NotImplemented.Errorf("%s not supported by stream queues %s", what, q.Resource())
}

// seek returns the sequence number that a value of x-stream-offset stands for. It is
// called outside the gate, with no lock held.
func (q *Queue) seek(offset field.Value) (uint64, error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	seq, valid := stream.Seek(q.stream.log, q.logs.LastSeq(), offset, q.env.Clock.Now())
	if !valid {
		return 0, q.declaration().Invalid(stream.OffsetHeader, `"expected first, last, next, an offset, a timestamp or an age such as 1h"`)
	}
	return seq, nil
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
