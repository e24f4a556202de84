package backlog

import (
	"bytes"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/settmq/settmq/internal/blocklog"
	"github.com/settmq/settmq/internal/clock"
	"github.com/settmq/settmq/internal/message"
	"github.com/settmq/settmq/internal/queue"
	"github.com/settmq/settmq/internal/selector"
)

const (
	// searchTime is how long one page looks for messages.
	searchTime = 5 * time.Second
	// arrivalSkew is how far the times in a log may be out of order: publishers read the
	// clock before they get the queue's lock.
	arrivalSkew = time.Second
)

// Search says which ready messages to show. All that is set must hold.
type Search struct {
	After Cursor
	Count int
	// Offset is the first sequence number to show, or in a stream the first offset.
	Offset uint64
	// Since is the earliest time of arrival.
	Since clock.Time
	// Key is one that the queue's history would find the message by.
	Key      string
	Selector *selector.Selector
}

// Find is Peek for the messages that a search asks for. A page also ends, even empty, once it
// has taken a few seconds. Messages are judged with no lock held.
func Find(ctx context.Context, q *queue.Queue, s Search, now clock.Time) (page []Peeked, next *Cursor, err error) {
	if s.Offset == 0 && s.Since == 0 && s.Key == "" && s.Selector == nil {
		return Peek(q, s.After, s.Count)
	}
	if q.Type == queue.Stream {
		s.Offset++
	}
	cursor, err := s.start(q)
	if err != nil {
		return nil, nil, err
	}
	hasKey, until := q.KeyMatcher(s.Key), time.Now().Add(searchTime)
	var found step
	for ctx.Err() == nil {
		read, more, err := Peek(q, cursor, stepMessages)
		if err != nil {
			return nil, nil, err
		}
		for i, m := range read {
			cursor.pass(m.passed)
			if m.Seq < s.Offset || m.Enqueued < s.Since || (s.Key != "" && !hasKey(m.Message)) || (s.Selector != nil && !s.Selector.Matches(m.Message, now)) {
				continue
			}
			m.Message, _ = message.FromBytes(bytes.Clone(m.Message.Bytes())) // or it would keep its whole block
			page = append(page, m)
			found.count(m.Message.Size())
			if (len(page) == s.Count || found.spent()) && (more != nil || i+1 < len(read)) {
				return page, &cursor, nil
			}
		}
		if more == nil || time.Now().After(until) {
			return page, more, nil
		}
		cursor = *more
	}
	return nil, nil, ctx.Err()
}

// start returns the search's cursor, moved past the messages that are too early in each lane.
func (s *Search) start(q *queue.Queue) (Cursor, error) {
	cursor := s.After
	cursor.seen = map[uint64]uint64{}
	maps.Copy(cursor.seen, s.After.seen)
	err := q.Look(func(v queue.View) error {
		for _, lane := range slices.Clone(v.Lanes()) {
			priority := uint64(lane.Priority)
			from := max(cursor.seen[priority]+1, s.Offset)
			if s.Since != 0 {
				since, last := s.Since.Add(-arrivalSkew), v.LastSeq()
				from = min(seek(lane.Stored, from, last, since), seek(lane.Transient, from, last, since))
			}
			cursor.seen[priority] = from - 1
		}
		return nil
	})
	return cursor, err
}

// seek returns a sequence number, at least from, before which the log, which may be nil, has no
// message that arrived since a time.
func seek(l *blocklog.Log, from, last uint64, since clock.Time) uint64 {
	if l == nil {
		return max(from, last+1)
	}
	for end := last + 1; from < end; {
		middle, earlier := from+(end-from)/2, uint64(0)
		// A message that has come back may lie behind later ones. One that cannot be read only
		// makes the search begin sooner.
		_ = l.BrowseUnlocking(middle, func(e *blocklog.Entry, returns uint32) bool {
			if e.Enqueued < since && returns == 0 {
				earlier = e.Seq
			}
			return false
		})
		if earlier != 0 {
			from = earlier + 1
		} else {
			end = middle
		}
	}
	return from
}
