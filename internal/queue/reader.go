package queue

import (
	"slices"

	"github.com/settmq/settmq/internal/field"
	"github.com/settmq/settmq/internal/reply"
)

// The arguments of basic.consume on a stream.
const (
	argOffset     = "x-stream-offset"
	argGroup      = "x-stream-group"
	argFilter     = "x-stream-filter"
	argUnfiltered = "x-stream-match-unfiltered"
	argOrder      = "x-message-group-header"

	filterHeader = "x-stream-filter-value"
)

// readerArguments are those that all consumers of a group must agree on.
var readerArguments = []string{argFilter, argUnfiltered, argOrder}

// readerFor returns the reader that a new consumer of the stream joins.
func (q *Queue) readerFor(op *Op, s *Subscription, limiter *Limiter) (*Queue, error) {
	group, _ := s.Arguments.Get(argGroup)
	name := stringOf(group)
	switch _, ranked := s.Arguments.Get(argPriority); {
	case ranked && name == "":
		return nil, q.wrongType(argPriority)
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

// readerSettings checks a consumer's arguments, and returns those that shape
// its reader.
func (q *Queue) readerSettings(arguments field.Table) (settings field.Table, err error) {
	for _, a := range []argument{
		{name: argGroup, check: shortName}, {name: argFilter, check: filterValues},
		{name: argUnfiltered, check: boolean}, {name: argOrder, check: shortName},
	} {
		v, ok := arguments.Get(a.name)
		if !ok {
			continue
		}
		if fault := a.check(v); fault != "" {
			return nil, q.invalid(a.name, fault)
		}
		if slices.Contains(readerArguments, a.name) {
			settings = settings.With(a.name, v)
		}
	}
	return settings, nil
}

func oneOrMany(v field.Value) []field.Value {
	if values, ok := v.AsArray(); ok {
		return values
	}
	return []field.Value{v}
}

func filterValues(v field.Value) string {
	if len(oneOrMany(v)) == 0 {
		return `"expected at least one value"`
	}
	for _, value := range oneOrMany(v) {
		if fault := text(value); fault != "" {
			return fault
		}
	}
	return ""
}

// openReader needs the stream's lock. Taking the new reader's inside it is safe,
// since nobody else can reach that one yet.
func (q *Queue) openReader(op *Op, id uint64, group string, settings field.Table, next uint64) *Queue {
	f := &feed{stream: q, group: group, next: next}
	if v, ok := settings.Get(argFilter); ok {
		for _, value := range oneOrMany(v) {
			f.filter = append(f.filter, stringOf(value))
		}
	}
	unfiltered, _ := settings.Get(argUnfiltered)
	f.unfiltered, _ = unfiltered.AsBool()

	s := q.stream
	def := Definition{VHost: q.VHost, Name: q.Name, Durable: group != "", Arguments: settings}
	r := open(op, q.host, id, def, s.inherited, f)
	s.readers = append(slices.Clip(s.readers), r)
	if group != "" {
		s.groups[group] = r
		f.moveTo(next)
	}
	return r
}

// closeReader is called with no lock held.
func (q *Queue) closeReader(op *Op) {
	_, _ = q.Delete(op, Condition{}) // with no condition it cannot fail
	f := q.feed
	counters := q.Stats().Counters
	f.stream.mu.Lock()
	defer f.stream.mu.Unlock()
	s := f.stream.stream
	if i := slices.Index(s.readers, q); i >= 0 {
		s.readers = slices.Delete(slices.Clone(s.readers), i, i+1)
		s.retired.addDeliveries(counters)
		if f.group != "" {
			delete(s.groups, f.group)
			op.Env.Committer.Delete(f.key())
		}
	}
}

// Source returns the queue that the client named, which for a stream is not the
// one that the consumer is attached to.
func (c *Consumer) Source() *Queue {
	if f := c.Queue.feed; f != nil {
		return f.stream
	}
	return c.Queue
}
