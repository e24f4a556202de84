package blocklog

import (
	"errors"
	"slices"

	"github.com/settmq/settmq/internal/journal"
)

// Sifter walks a log's unread messages in order and removes some, leaving the
// rest where they are. It works in steps: each runs inside the gate under the
// queue's mutex, and ends with Pause. Between steps the log may change in any
// way, and the caller waits for a commit, which is what frees a step's memory.
//
// A span does not know the counts of its parts, so the walk enters one only at
// its start, and keeps a boundary between what it has passed and the rest.
type Sifter struct {
	log  *Log
	next uint64 // the first message not yet passed
	last uint64 // of the walk
	at   uint64 // the walk is in the first segment that ends here or later

	// The rest lasts for one step.
	current       *segment
	position      int
	paged, edited bool // current was read from the store; has lost a message
	step          *sifted
}

// Sift starts a walk over the messages up to sequence number last.
func (l *Log) Sift(last uint64) *Sifter { return &Sifter{log: l, last: last} }

// Recovered reports whether a message of the log may have been delivered before
// the broker started.
func (l *Log) Recovered(seq uint64) bool { return seq <= l.flagTo }

// ErrUnreadable ends a walk whose log cannot be read from the store.
var ErrUnreadable = errors.New("stored messages cannot be read")

// Peek returns the next message. It reads at most one block, so with no message
// and more set it is to be called again.
func (f *Sifter) Peek() (e *Entry, more bool, err error) {
	if f.current == nil {
		if more, err = f.enter(); f.current == nil {
			return nil, more, err
		}
	}
	s := f.current
	for ; f.position < len(s.entries); f.position++ {
		e := &s.entries[f.position]
		switch {
		case s.settled.has(f.position) || e.Seq < f.next:
		case e.Seq > f.last:
			return nil, false, nil
		default:
			return e, true, nil
		}
	}
	f.at = s.last + 1
	f.leave(true)
	return nil, true, nil
}

func (f *Sifter) find() *segment {
	s := f.log.head
	for s != nil && s.last < f.at {
		s = s.next
	}
	return s
}

func (f *Sifter) enter() (more bool, err error) {
	l, s := f.log, f.find()
	switch {
	case s == nil || s.first > f.last:
		return false, nil
	case s.span:
		f.at = min(f.at, s.first)
		if !l.pageIn(s) {
			return false, ErrUnreadable
		}
		if s = f.find(); s == nil || s.span || s.entries == nil {
			return true, nil // the block was damaged or empty
		}
		f.paged = true
	case s.entries == nil:
		if s.unread == 0 || !l.reload(s) {
			f.at = s.last + 1
			return true, nil
		}
		f.paged = true
	}
	f.current, f.position = s, s.cursor
	return true, nil
}

// Keep passes the message that Peek has returned.
func (f *Sifter) Keep() {
	f.next = f.current.entries[f.position].Seq + 1
	f.position++
}

// Remove removes the message that Peek has returned.
func (f *Sifter) Remove() {
	l, s := f.log, f.current
	s.settled.set(f.position)
	delete(s.returns, uint16(f.position))
	l.count(s, -1, -int64(s.entries[f.position].Message.BodySize()))
	l.first.Seq, f.edited = 0, true
	f.Keep()
}

// Pause ends a step.
func (f *Sifter) Pause() {
	if f.current != nil {
		f.leave(false)
	}
	if f.step != nil {
		f.log.group.store.journal.Touch(f.step)
		f.step = nil
	}
}

func (f *Sifter) leave(passed bool) {
	l, s, paged, edited := f.log, f.current, f.paged, f.edited
	if f.current, f.paged, f.edited = nil, false, false; !paged && !edited {
		return
	}
	if f.step == nil {
		f.step = &sifted{log: l}
	}
	if edited {
		l.afterSettle(s)
	}
	switch {
	case s.removed && s.written:
		// Until its block is deleted, a span joined across it would bring it back.
		hole := seqRange{s.last, s.last}
		l.holes, f.step.holes = append(l.holes, hole), append(f.step.holes, hole)
		return
	case s.removed:
		return
	case edited && !l.durable && s.written:
		s.dirty = true // so that it is not forgotten before its record is stored
		f.step.spilled = append(f.step.spilled, s)
	}
	if s.stored() {
		s.dropEntries() // which also keeps trim from joining it to its neighbours
	}
	if passed {
		f.step.passed = append(f.step.passed, s)
	}
}

// sifted is what one step leaves for the next cut to finish.
type sifted struct {
	log *Log
	// spilled are edited blocks of a log that otherwise stores no ack records.
	spilled []*segment
	passed  []*segment
	holes   []seqRange
}

// Cut implements journal.Writer.
func (d *sifted) Cut(cut *journal.Cut) {
	g := d.log.group
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, s := range d.spilled {
		if s.dirty = false; !s.removed {
			d.log.writeSegment(cut, s)
		}
	}
	cut.After(d.fold)
}

// fold turns the passed segments into spans again. It runs between two commits,
// when the store holds all that is known of a segment that is not dirty.
func (d *sifted) fold() {
	l := d.log
	l.group.mu.Lock()
	defer l.group.mu.Unlock()
	for _, hole := range d.holes {
		i := slices.Index(l.holes, hole)
		l.holes = slices.Delete(l.holes, i, i+1)
	}
	for _, s := range d.passed {
		if s.removed || s.span || s.used || s.dirty || !s.stored() {
			continue
		}
		s.dropEntries()
		s.span, s.returns = true, nil
		if s.prev != nil && s.prev.span {
			l.join(s.prev, s)
		}
	}
	if !l.group.deleted {
		l.group.Report()
	}
}
