package queue

import (
	"encoding/binary"
	"errors"
	"slices"

	"github.com/settmq/settmq/internal/field"
	"github.com/settmq/settmq/internal/journal"
	"github.com/settmq/settmq/internal/message"
	"github.com/settmq/settmq/persistence"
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

// feed copies a stream's messages into one of its readers, under that reader's
// lock. A group's position is stored in the same cut as the copies, so what it
// has not acknowledged is always either in the reader or ahead of the position.
type feed struct {
	stream, reader *Queue
	group          string // "" for a lone consumer
	next           uint64 // sequence number in the stream
	touched        bool   // the journal will ask for the position

	filter     []string
	unfiltered bool
}

// Source returns the queue that the client named, which for a stream is not the
// one that the consumer is attached to.
func (c *Consumer) Source() *Queue {
	if f := c.Queue.feed; f != nil {
		return f.stream
	}
	return c.Queue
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
func closeReader(op *Op, r *Queue) {
	_, _ = r.Delete(op, Condition{}) // with no condition it cannot fail
	f := r.feed
	counters := r.Stats().Counters
	f.stream.mu.Lock()
	defer f.stream.mu.Unlock()
	s := f.stream.stream
	if i := slices.Index(s.readers, r); i >= 0 {
		s.readers = slices.Delete(slices.Clone(s.readers), i, i+1)
		s.retired.addDeliveries(counters)
		if f.group != "" {
			delete(s.groups, f.group)
			op.Env.Journal.Delete(f.key())
		}
	}
}

// pull copies the next run of the stream, and reports whether there was one.
func (f *feed) pull(op *Op) bool {
	r := f.reader
	f.stream.mu.Lock()
	run := f.stream.stream.log.Read(f.next)
	holds := f.stream.holds
	f.stream.mu.Unlock()
	if len(run) == 0 {
		return false
	}
	// Nobody sees a message before the stream has it on disk. A group waits for
	// its own copy too, so that a repeat after a crash is flagged.
	last := run[len(run)-1].Seq
	if f.group != "" || !op.Env.Journal.Done(holds.ticketFor(last)) {
		r.hold(op)
	}
	for i := range run {
		if e := &run[i]; f.wants(e.Message) {
			r.append(e.Message.WithHeader(argOffset, field.Int(int64(e.Seq-1))), e.Enqueued, 0, 0, len(run)-1-i)
		} else {
			r.step.count(int64(e.Message.BodySize()))
		}
	}
	f.moveTo(last + 1)
	return true
}

func (f *feed) wants(m message.Message) bool {
	if f.filter == nil {
		return true
	}
	v, _ := m.Header(filterHeader)
	if value, ok := v.AsString(); ok {
		return slices.Contains(f.filter, value)
	}
	return f.unfiltered
}

func (f *feed) moveTo(next uint64) {
	if f.next = next; f.group != "" && !f.touched {
		f.touched = true
		f.reader.env.Journal.Touch(f)
	}
}

func (f *feed) key() []byte { return journal.KindGroup.Key(f.stream.ID, f.reader.ID) }

// Cut implements journal.Writer.
func (f *feed) Cut(cut *journal.Cut) {
	f.reader.mu.Lock()
	defer f.reader.mu.Unlock()
	if f.touched = false; f.reader.deleted {
		return
	}
	cut.Put(persistence.Replicated, f.key(), journal.Seal(f.key(), field.Append(nil, field.Table{
		{Name: "name", Value: field.String(f.group)},
		{Name: "next", Value: field.Int(int64(f.next))},
		{Name: "arguments", Value: field.Nested(f.reader.Arguments)},
	})))
}

// LoadGroups opens the stored consumer groups at a start. streams finds a queue
// by its id.
func LoadGroups(op *Op, streams func(id uint64) *Queue, damaged func(key []byte, err error)) error {
	return journal.Load(op.Env.Journal.Store(), journal.KindGroup, func(key, value []byte) error {
		record, err := field.Decode(value)
		if err != nil || len(key) != len(journal.KindGroup.Key(0, 0)) {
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
