package queue

import (
	"encoding/binary"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/settmq/settmq/internal/blocklog"
	"github.com/settmq/settmq/internal/commit"
	"github.com/settmq/settmq/internal/field"
	"github.com/settmq/settmq/internal/reply"
	"github.com/settmq/settmq/persistence"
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
		r.closeReader(op)
	}
	return err
}

func (f *feed) moveTo(next uint64) {
	if f.next = next; f.group != "" && !f.touched {
		f.touched = true
		f.reader.env.Committer.Touch(f)
	}
}

func (f *feed) key() []byte { return commit.KindGroup.Key(f.stream.ID, f.reader.ID) }

// Cut implements commit.Writer.
func (f *feed) Cut(cut *commit.Cut) {
	f.reader.mu.Lock()
	defer f.reader.mu.Unlock()
	if f.touched = false; f.reader.deleted {
		return
	}
	cut.Put(persistence.Replicated, f.key(), commit.Seal(f.key(), field.Append(nil, field.Table{
		{Name: "name", Value: field.String(f.group)},
		{Name: "next", Value: field.Int(int64(f.next))},
		{Name: "arguments", Value: field.Nested(f.reader.Arguments)},
	})))
}

// LoadGroups opens the stored consumer groups at a start. streams finds a queue
// by its id.
func LoadGroups(op *Op, streams func(id uint64) *Queue, damaged func(key []byte, err error)) error {
	return commit.Load(op.Env.Committer.Store(), commit.KindGroup, func(key, value []byte) error {
		record, err := field.Decode(value)
		if err != nil || len(key) != len(commit.KindGroup.Key(0, 0)) {
			return errors.New("malformed consumer group")
		}
		q := streams(binary.BigEndian.Uint64(key[1:]))
		if q == nil || q.stream == nil {
			return errors.New("the stream of a consumer group is missing")
		}
		name, _ := record.Get("name")
		position, _ := record.Get("next")
		arguments, _ := record.Get("arguments")
		next, _ := position.AsInt()
		settings, _ := arguments.AsTable()
		q.mu.Lock()
		defer q.mu.Unlock()
		q.openReader(op, binary.BigEndian.Uint64(key[9:]), stringOf(name), settings, uint64(next))
		return nil
	}, damaged)
}
