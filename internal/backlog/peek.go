// Package backlog has the operators' tools for the messages that lie ready in a queue:
// peek and replay. They see the queue through queue.View, and hold no lock while they read
// the store.
package backlog

import (
	"cmp"
	"slices"

	"github.com/settmq/settmq/internal/blocklog"
	"github.com/settmq/settmq/internal/queue"
)

// Peeked is a ready message as a consumer would get it.
type Peeked struct {
	blocklog.Entry
	// Returns is how often it has come back, where the queue counts that.
	Returns     uint32
	Redelivered bool

	passed passage
}

// Peek returns up to count ready messages after a cursor, in the order in which
// they would be delivered, and changes nothing. A page also ends once it holds
// a few megabytes. next is nil if no message follows.
func Peek(q *queue.Queue, after Cursor, count int) (page []Peeked, next *Cursor, err error) {
	err = q.Look(func(v queue.View) error {
		p := newPreview(v, after)
		page, next = p.page(count)
		return p.err
	})
	return page, next, err
}

// preview plays deliveries through without taking anything.
type preview struct {
	view   queue.View
	cursor Cursor
	lanes  []queue.Lane[reader]
	loose  []queue.Loose // in order
	err    error
}

// classOf rises as the priority falls, and is never 0.
func classOf(m queue.Loose) uint64 { return 256 - uint64(m.Priority) }

func newPreview(v queue.View, after Cursor) *preview {
	p := &preview{view: v, cursor: after}
	p.cursor.turn = cmp.Or(after.turn, uint64(v.Turn())+1)
	p.cursor.seen = map[uint64]uint64{}
	for _, lane := range v.Lanes() {
		seen := after.seen[uint64(lane.Priority)]
		p.cursor.seen[uint64(lane.Priority)] = seen
		read := func(l *blocklog.Log) *reader {
			if l == nil {
				return nil
			}
			return &reader{log: l, browse: l.BrowseUnlocking, priority: lane.Priority, from: seen + 1, err: &p.err}
		}
		p.lanes = append(p.lanes, queue.Lane[reader]{Priority: lane.Priority, Stored: read(lane.Stored), Transient: read(lane.Transient)})
	}
	p.loose = slices.DeleteFunc(v.Loose(), func(m queue.Loose) bool {
		return cmp.Or(cmp.Compare(classOf(m), after.looseClass), cmp.Compare(m.Rank, after.looseRank)) <= 0
	})
	slices.SortFunc(p.loose, queue.Loose.Compare)
	return p
}

func (p *preview) page(count int) (page []Peeked, next *Cursor) {
	var s step
	for {
		source := p.source()
		switch {
		case p.err != nil || (source == nil && len(p.loose) == 0):
			return page, nil
		case len(page) == count || s.spent():
			return page, &p.cursor
		}
		if m, ok := p.take(source); ok {
			if !p.view.CountsReturns() {
				m.Returns = 0
			}
			m.Redelivered = m.Redelivered || m.Returns > 0
			page = append(page, m)
			s.count(m.Message.Size())
		}
	}
}

func (p *preview) turn() queue.Turn { return queue.Turn((p.cursor.turn - 1) % queue.Turns) }

func (p *preview) source() *reader {
	firstLoose := queue.NoneLoose
	if len(p.loose) > 0 {
		firstLoose = int(p.loose[0].Priority)
	}
	return queue.Source(p.lanes, firstLoose, p.view.TwoClasses(), p.turn(), older)
}

// take returns the next message of r, or with a nil r the first loose one.
func (p *preview) take(r *reader) (m Peeked, ok bool) {
	if r != nil {
		m = r.next()
		m.passed = passage{turn: uint64(p.turn().Next()) + 1, class: uint64(r.priority), rank: m.Seq}
		p.cursor.pass(m.passed)
		return m, true
	}
	first := p.loose[0]
	passed := passage{loose: true, turn: p.cursor.turn, class: classOf(first), rank: first.Rank}
	p.loose = p.loose[1:]
	p.cursor.pass(passed)
	if e := p.view.LoadUnlocking(first); e != nil {
		return Peeked{*e, first.Ref.Returns(), first.Redelivered, passed}, true
	}
	return m, false
}
