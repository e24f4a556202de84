package queue

import (
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/settmq/settmq/internal/commit"
	"github.com/settmq/settmq/internal/field"
	"github.com/settmq/settmq/internal/reply"
	"github.com/settmq/settmq/internal/selector"
	"github.com/settmq/settmq/internal/stream"
)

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
		groups = append(groups, r.groupStats(first, next))
	}
	slices.SortFunc(groups, func(a, b GroupStats) int { return strings.Compare(a.Name, b.Name) })
	return groups
}

// groupStats is given the offsets of the reader's stream.
func (q *Queue) groupStats(first, next uint64) GroupStats {
	q.mu.Lock()
	defer q.mu.Unlock()
	fed := max(q.feed.next-1, first)
	g := GroupStats{Name: q.feed.group, Offset: fed, Consumers: len(q.consumers.all), Unacked: q.unacked}
	g.Lag = max(next, fed) - fed + uint64(q.ready.len()+q.unacked)
	for _, l := range slices.Collect(q.ready.logs) {
		if e, ok := firstWaiting(l); ok {
			seq, _ := stream.Target(&e)
			g.Offset = max(seq-1, first)
		}
	}
	return g
}

func (q *Queue) group(name string) (*Queue, error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.stream == nil || q.stream.groups[name] == nil {
		return nil, reply.NotFound.Errorf("no group '%s' on %s", name, q.Resource())
	}
	return q.stream.groups[name], nil
}

// Rewind moves a group, backwards or forwards, to a value of x-stream-offset.
// What its consumers hold stays with them. The operation is not begun.
func (q *Queue) Rewind(op *Op, group string, offset field.Value) error {
	r, err := q.group(group)
	if err != nil {
		return err
	}
	if err := q.checkNotPastEnd(offset); err != nil {
		return err
	}
	next, err := q.seek(offset)
	if err != nil {
		return err
	}
	op.Begin()
	defer op.End()
	r.lock()
	defer r.unlock(op)
	if !r.deleted {
		r.purge(op)
		r.feed.moveTo(next)
		r.advance(op)
	}
	return nil
}

// checkNotPastEnd refuses a place from which a group would skip messages yet to come.
func (q *Queue) checkNotPastEnd(offset field.Value) error {
	q.mu.Lock()
	defer q.mu.Unlock()
	_, next := q.offsets()
	if n, _ := offset.AsInt(); n > int64(next) {
		return reply.PreconditionFailed.Errorf("offset %d is past the end of %s, whose next message gets offset %d", n, q.Resource(), next)
	}
	return nil
}

// DeleteGroup forgets a group, and cancels its consumers. The operation is not begun.
func (q *Queue) DeleteGroup(op *Op, group string) error {
	r, err := q.group(group)
	if err != nil {
		return err
	}
	op.Begin()
	defer op.End()
	r.closeReader(op)
	return nil
}

func (f *feed) moveTo(next uint64) {
	f.next = next
	if f.group != "" && !f.touched {
		f.touched = true
		f.reader.env.Committer.Touch(f)
	}
}

// record returns a group's record, without its position.
func (f *feed) record() *stream.Group {
	return &stream.Group{Stream: f.stream.ID, ID: f.reader.ID, Name: f.group, Arguments: f.reader.Arguments}
}

// Collect implements commit.Writer.
func (f *feed) Collect(batch *commit.Batch) {
	f.reader.mu.Lock()
	defer f.reader.mu.Unlock()
	f.touched = false
	if !f.reader.deleted {
		g := f.record()
		g.Next = f.next
		g.Write(batch)
	}
}

// LoadGroups opens the stored consumer groups at a start. streams finds a queue
// by its id.
func LoadGroups(op *Op, streams func(id uint64) *Queue, damaged func(key []byte, err error)) error {
	return stream.LoadGroups(op.Env.Committer.Store(), func(g stream.Group) error {
		q := streams(g.Stream)
		if q == nil || q.stream == nil {
			return errors.New("the stream of a consumer group is missing")
		}
		if _, err := selector.FromArguments(g.Arguments); err != nil {
			return err
		}
		q.mu.Lock()
		defer q.mu.Unlock()
		g.Next = min(g.Next, q.logs.LastSeq()+1) // 0.1.0 let a group be put past the end
		q.openReader(op, g)
		return nil
	}, damaged)
}
