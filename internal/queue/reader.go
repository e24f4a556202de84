package queue

import (
	"slices"

	"github.com/settmq/settmq/internal/argument"
	"github.com/settmq/settmq/internal/commit"
	"github.com/settmq/settmq/internal/field"
	"github.com/settmq/settmq/internal/quota"
	"github.com/settmq/settmq/internal/reply"
	"github.com/settmq/settmq/internal/selector"
	"github.com/settmq/settmq/internal/stream"
)

// The arguments of basic.consume on a stream.
const (
	argGroup      = argument.StreamGroup
	argFilter     = argument.StreamFilter
	argUnfiltered = argument.StreamUnfiltered
	argOrder      = argument.GroupHeader
)

// readerArguments are those that all consumers of a group must agree on.
var readerArguments = []string{argFilter, argUnfiltered, argOrder, selector.Argument}

// subscribeReader adds a consumer of the stream to the reader that it belongs to.
func (q *Queue) subscribeReader(op *Op, c *Consumer) (*Consumer, error) {
	s := &c.Subscription
	group, _ := s.Arguments.Get(argGroup)
	name := argument.StringOf(group)
	switch _, ranked := s.Arguments.Get(argPriority); {
	case ranked && name == "":
		return nil, q.declaration().WrongType(argPriority)
	case s.Credited:
	case s.Prefetch == 0:
		return nil, reply.PreconditionFailed.Errorf("consumer prefetch count is not set for stream %s", q.Resource())
	case s.NoAck:
		return nil, reply.NotImplemented.Errorf("automatic acknowledgement not supported by stream %s", q.Resource())
	case c.limiter.Prefetch() > 0:
		return nil, reply.NotImplemented.Errorf("%s does not support global qos", q.Resource())
	}
	s.Exclusive = false
	settings, err := q.readerSettings(s.Arguments)
	if err != nil {
		return nil, err
	}

	if name != "" && s.Selector != nil {
		if !s.Selector.Portable() {
			return nil, q.declaration().Invalid(argGroup, "a group can have a JMS selector, but no other filter")
		}
		settings = settings.With(selector.Argument, field.String(s.Selector.String()))
	}

	// A group is there to see every message; a lone consumer starts, as in
	// RabbitMQ, with the next.
	offset, ok := s.Arguments.Get(stream.OffsetHeader)
	if !ok && name != "" {
		offset = field.String("first")
	} else if !ok {
		offset = field.String("next")
	}
	g := stream.Group{Stream: q.ID, Name: name, Arguments: settings}
	g.Next, err = q.seek(offset)
	if err != nil {
		return nil, err
	}
	if _, missing := q.group(name); name != "" && missing != nil {
		if err := q.checkNotPastEnd(offset); err != nil {
			return nil, err
		}
	}
	_, cost := readerCost(name, settings)
	var noRoom error
	if name != "" {
		noRoom = op.Reserve(commit.Define, cost)
	}
	op.Begin()
	defer op.End()
	r, err := q.readerFor(op, g, noRoom)
	if err != nil {
		return nil, err
	}
	return r.add(op, c)
}

// readerFor returns the reader of a group, and makes it if need be.
func (q *Queue) readerFor(op *Op, g stream.Group, noRoom error) (*Queue, error) {
	q.lock()
	defer q.unlock(op)
	if q.deleted {
		return nil, q.errGone()
	}
	if r := q.stream.groups[g.Name]; r != nil {
		for _, argument := range readerArguments {
			if err := q.Resource().SameArgument(argument, g.Arguments, r.Arguments); err != nil {
				return nil, err
			}
		}
		return r, nil
	}
	what := "add a consumer to " + q.Resource().String()
	if g.Name != "" {
		what = "create group '" + g.Name + "' on " + q.Resource().String()
	}
	if noRoom != nil {
		return nil, quota.NoRoom(what, noRoom)
	}
	kind, cost := readerCost(g.Name, g.Arguments)
	if err := op.Client.Check(kind, cost, what); err != nil {
		return nil, err
	}
	g.ID = op.Env.NewID()
	return q.openReader(op, g), nil
}

// readerCost returns what a reader counts for: a group's lasts, like a queue.
func readerCost(group string, settings field.Table) (quota.Kind, int64) {
	kind := quota.Topology
	if group == "" {
		kind = quota.Clients
	}
	return kind, quota.ReaderBytes + quota.Size(settings, group) + groupSelector(settings).Size()
}

func groupSelector(settings field.Table) *selector.Selector {
	s, _ := selector.FromArguments(settings) // checked when the group was made or loaded
	return s
}

// readerSettings checks a consumer's arguments, and returns those that shape
// its reader.
func (q *Queue) readerSettings(arguments field.Table) (settings field.Table, err error) {
	for _, a := range []struct {
		name  string
		check func(field.Value) string
	}{
		{name: argGroup, check: argument.ShortName}, {name: argFilter, check: filterValues},
		{name: argUnfiltered, check: argument.Anything}, {name: argOrder, check: argument.ShortName},
	} {
		v, ok := arguments.Get(a.name)
		if !ok {
			continue
		}
		if fault := a.check(v); fault != "" {
			return nil, q.declaration().Invalid(a.name, fault)
		}
		if slices.Contains(readerArguments, a.name) {
			settings = settings.With(a.name, v)
		}
	}
	return settings, nil
}

// filterOf returns the texts in a value of x-stream-filter. As in RabbitMQ the rest is
// passed over, such as the void that a client sends for an option that is not set.
func filterOf(v field.Value) (texts []string) {
	values, ok := v.AsArray()
	if !ok {
		values = []field.Value{v}
	}
	for _, value := range values {
		if text, ok := value.AsString(); ok {
			texts = append(texts, text)
		}
	}
	return texts
}

func filterValues(v field.Value) string {
	if v.Kind() == field.KindArray && len(filterOf(v)) == 0 {
		return `"expected at least one string"`
	}
	return ""
}

// openReader needs the stream's lock. Taking the new reader's inside it is safe,
// since nobody else can reach that one yet.
func (q *Queue) openReader(op *Op, g stream.Group) *Queue {
	s := q.stream
	f := &feed{stream: q, group: g.Name, start: g.Next, next: g.Next, index: len(s.readers), selector: groupSelector(g.Arguments)}
	filter, _ := g.Arguments.Get(argFilter)
	f.filter.Values = filterOf(filter)
	unfiltered, _ := g.Arguments.Get(argUnfiltered)
	f.filter.Unfiltered, _ = unfiltered.AsBool()

	def := Definition{VHost: q.VHost, Name: q.Name, Durable: g.Name != "", Arguments: g.Arguments}
	r := open(op, q.host, g.ID, def, s.inherited, f)
	s.readers = append(s.readers, r)
	q.host.Tenant().Add(readerCost(g.Name, g.Arguments))
	if g.Name != "" {
		s.groups[g.Name] = r
		f.moveTo(g.Next)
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
	if f.index < 0 {
		return
	}
	if last := dropLast(&s.readers); last != q {
		s.readers[f.index], last.feed.index = last, f.index
	}
	f.index = -1
	if f.idle != nil {
		s.idle.Remove(f.idle)
	}
	s.retired.addDeliveries(counters)
	f.stream.reportChange()
	kind, cost := readerCost(f.group, q.Arguments)
	q.host.Tenant().Add(kind, -cost)
	if f.group != "" {
		delete(s.groups, f.group)
		op.Env.Committer.Delete(f.record().Key())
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
