package queue

import (
	"maps"
	"slices"
	"sort"
	"strconv"
	"strings"
	"time"

	"github.com/settmq/settmq/internal/clock"
	"github.com/settmq/settmq/internal/field"
	"github.com/settmq/settmq/internal/queue/blocklog"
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

// eachReader has do called for every reader once the stream is unlocked.
func (s *stream) eachReader(op *Op, do func(*Op, *Queue)) {
	if readers := s.readers; len(readers) > 0 {
		op.followUp = append(op.followUp, func(op *Op) {
			for _, r := range readers {
				do(op, r)
			}
		})
	}
}

func (q *Queue) poke(op *Op) {
	q.lock()
	defer q.unlock(op)
	q.advance(op)
}

func (q *Queue) errNotForStreams(what string) error {
	return reply.NotImplemented.Errorf("%s not supported by stream queues %s", what, q.Resource())
}

// readerFor returns the reader that a new consumer of the stream joins.
func (q *Queue) readerFor(op *Op, s *Subscription, limiter *Limiter) (*Queue, error) {
	group, _ := s.Arguments.Get(argGroup)
	name := stringOf(group)
	switch _, ranked := s.Arguments.Get("x-priority"); {
	case ranked && name == "":
		return nil, q.wrongType("x-priority")
	case s.Prefetch == 0:
		return nil, reply.PreconditionFailed.Errorf("consumer prefetch count is not set for stream %s", q.Resource())
	case s.NoAck:
		return nil, reply.NotImplemented.Errorf("automatic acknowledgement not supported by stream %s", q.Resource())
	case limiter.Prefetch() > 0:
		return nil, reply.NotImplemented.Errorf("%s does not support global qos", q.Resource())
	}
	s.Exclusive = false
	settings, err := q.readerSettings(s.Arguments)
	if err != nil {
		return nil, err
	}

	q.lock()
	defer q.unlock(op)
	if q.deleted {
		return nil, q.errGone()
	}
	// A group is there to see every message; a lone consumer starts, as in
	// RabbitMQ, with the next.
	offset, ok := s.Arguments.Get(argOffset)
	if !ok && name != "" {
		offset = field.String("first")
	} else if !ok {
		offset = field.String("next")
	}
	next, err := q.seek(offset, op.Now)
	if err != nil {
		return nil, err
	}
	r := q.stream.groups[name]
	if r == nil {
		return q.openReader(op, op.Env.NewID(), name, settings, next), nil
	}
	for _, argument := range readerArguments {
		if err := q.Resource().SameArgument(argument, settings, r.Arguments); err != nil {
			return nil, err
		}
	}
	return r, nil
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

// GroupStats is a consumer group's state at one moment.
type GroupStats struct {
	Name string
	// Offset is that of the first message that the group has not been handed.
	Offset uint64
	// Lag counts the messages that the group has yet to acknowledge.
	Lag                uint64
	Consumers, Unacked int
}

// Groups returns a stream's consumer groups by name.
func (q *Queue) Groups() []GroupStats {
	q.mu.Lock()
	var readers []*Queue
	var first, next uint64
	if q.stream != nil {
		readers = slices.Collect(maps.Values(q.stream.groups))
		first, next = q.offsets()
	}
	q.mu.Unlock()

	groups := make([]GroupStats, 0, len(readers))
	for _, r := range readers {
		r.mu.Lock()
		fed := max(r.feed.next-1, first)
		g := GroupStats{Name: r.feed.group, Offset: fed, Consumers: len(r.consumers.all), Unacked: r.unacked}
		g.Lag = max(next, fed) - fed + uint64(r.ready.len()+r.unacked)
		for l := range r.ready.logs {
			// A store that cannot be read is reported by whoever consumes.
			_ = l.Browse(0, func(e *blocklog.Entry, _ uint32) bool {
				offset, _ := e.Message.Header(argOffset)
				n, _ := offset.AsInt()
				g.Offset = uint64(n)
				return false
			})
		}
		r.mu.Unlock()
		groups = append(groups, g)
	}
	slices.SortFunc(groups, func(a, b GroupStats) int { return strings.Compare(a.Name, b.Name) })
	return groups
}

func (q *Queue) group(name string) (*Queue, error) {
	if q.stream == nil || q.stream.groups[name] == nil {
		return nil, reply.NotFound.Errorf("no group '%s' on %s", name, q.Resource())
	}
	return q.stream.groups[name], nil
}

// Rewind moves a group, backwards or forwards, to a value of x-stream-offset.
// What its consumers hold stays with them.
func (q *Queue) Rewind(op *Op, group string, offset field.Value) error {
	q.lock()
	r, err := q.group(group)
	var next uint64
	if err == nil {
		next, err = q.seek(offset, op.Now)
	}
	if q.unlock(op); err != nil {
		return err
	}
	r.lock()
	defer r.unlock(op)
	if !r.deleted {
		r.purge()
		r.feed.moveTo(next)
		r.advance(op)
	}
	return nil
}

// DeleteGroup forgets a group, and cancels its consumers.
func (q *Queue) DeleteGroup(op *Op, group string) error {
	q.mu.Lock()
	r, err := q.group(group)
	if q.mu.Unlock(); err == nil {
		closeReader(op, r)
	}
	return err
}
