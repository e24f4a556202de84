package queue

import (
	"cmp"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"maps"
	"math"
	"slices"

	"github.com/settmq/settmq/internal/blocklog"
)

// Peeked is a ready message as a consumer would get it.
type Peeked struct {
	blocklog.Entry
	// Returns is how often it has come back, where the queue counts that.
	Returns     uint32
	Redelivered bool
}

// Cursor is a place in a queue's delivery order. The zero Cursor is its start.
// It stays good while the queue changes.
type Cursor struct {
	turn uint64 // ready.turn, plus one
	// The last returned message that was seen, in the order of returnedHeap.
	returnedClass, returnedRank uint64
	seen                        map[uint64]uint64 // the last sequence number, by priority
}

// String returns the text that ParseCursor reads.
func (c Cursor) String() string {
	numbers := []uint64{c.turn, c.returnedClass, c.returnedRank}
	for _, priority := range slices.Sorted(maps.Keys(c.seen)) {
		numbers = append(numbers, priority, c.seen[priority])
	}
	var b []byte
	for _, n := range numbers {
		b = binary.AppendUvarint(b, n)
	}
	return base64.RawURLEncoding.EncodeToString(b)
}

// ParseCursor reads a cursor. The empty text is the start.
func ParseCursor(text string) (Cursor, error) {
	if text == "" {
		return Cursor{}, nil
	}
	b, err := base64.RawURLEncoding.DecodeString(text)
	var numbers []uint64
	for len(b) > 0 {
		n, size := binary.Uvarint(b)
		if size <= 0 || n == math.MaxUint64 {
			break
		}
		numbers, b = append(numbers, n), b[size:]
	}
	if err != nil || len(b) > 0 || len(numbers) < 3 || len(numbers)%2 == 0 {
		return Cursor{}, errors.New("the cursor is not one that an earlier page gave")
	}
	c := Cursor{numbers[0], numbers[1], numbers[2], map[uint64]uint64{}}
	for pair := range slices.Chunk(numbers[3:], 2) {
		c.seen[pair[0]] = pair[1]
	}
	return c, nil
}

// class rises as the priority falls, and is never 0.
func (m *returned) class() uint64 { return 256 - uint64(m.priority) }

// Peek returns up to count ready messages after a cursor, in the order in which
// they would be delivered, and changes nothing. A page also ends once it holds
// a few megabytes. next is nil if no message follows. It holds no lock while it reads
// the store.
func (q *Queue) Peek(after Cursor, count int) (page []Peeked, next *Cursor, err error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.deleted {
		return nil, nil, q.errGone()
	}
	defer q.logs.Report() // a returned message may be paged in
	p := newPreview(q, after)
	var s step
	for {
		source := p.source()
		switch {
		case p.err != nil || (source == nil && len(p.returned) == 0):
			return page, nil, p.err
		case len(page) == count || s.spent():
			return page, &p.cursor, nil
		}
		if m, ok := p.take(source); ok {
			if !q.rules.countReturns {
				m.Returns = 0
			}
			m.Redelivered = m.Redelivered || m.Returns > 0
			page = append(page, m)
			s.count(int64(m.Message.Size()))
		}
	}
}

// preview plays ready.take through without taking anything.
type preview struct {
	queue      *Queue
	browse     func(*blocklog.Log, uint64, func(*blocklog.Entry, uint32) bool) error
	cursor     Cursor
	twoClasses bool
	lanes      []previewLane
	returned   []returned // in order
	err        error
}

type previewLane struct {
	priority          uint8
	stored, transient previewLog
}

type previewLog struct {
	log   *blocklog.Log // nil once it has no more
	class uint64
	from  uint64
	ahead []Peeked
}

func newPreview(q *Queue, after Cursor) *preview {
	r := &q.ready
	p := &preview{queue: q, browse: (*blocklog.Log).BrowseUnlocking, cursor: after, twoClasses: r.twoClasses}
	p.cursor.turn = cmp.Or(after.turn, uint64(r.turn)+1)
	p.cursor.seen = map[uint64]uint64{}
	for _, l := range r.lanes {
		class := uint64(l.priority)
		seen := after.seen[class]
		p.cursor.seen[class] = seen
		p.lanes = append(p.lanes, previewLane{l.priority, previewLog{l.stored, class, seen + 1, nil}, previewLog{l.transient, class, seen + 1, nil}})
	}
	for _, m := range append(q.order.waiting(), r.returned...) {
		if cmp.Or(cmp.Compare(m.class(), after.returnedClass), cmp.Compare(m.rank, after.returnedRank)) > 0 {
			p.returned = append(p.returned, m)
		}
	}
	slices.SortFunc(p.returned, compareReturned)
	return p
}

// has reports whether l has a message, reading ahead about a block if need be.
func (p *preview) has(l *previewLog) bool {
	if len(l.ahead) > 0 || l.log == nil {
		return len(l.ahead) > 0
	}
	bytes := 0
	p.err = errors.Join(p.err, p.browse(l.log, l.from, func(e *blocklog.Entry, returns uint32) bool {
		l.ahead, l.from = append(l.ahead, Peeked{*e, returns, l.log.Recovered(e.Seq)}), e.Seq+1
		bytes += e.Message.Size()
		return len(l.ahead) < 256 && bytes < 32<<10
	}))
	if len(l.ahead) == 0 {
		l.log = nil
	}
	return len(l.ahead) > 0
}

func (p *preview) older(a, b *previewLog) *previewLog {
	switch hasA, hasB := p.has(a), p.has(b); {
	case hasA && (!hasB || a.ahead[0].Seq < b.ahead[0].Seq):
		return a
	case hasB:
		return b
	}
	return nil
}

func (p *preview) turn() uint8 { return uint8((p.cursor.turn - 1) % 3) }

// source is ready.source over what has been read ahead.
func (p *preview) source() *previewLog {
	for i := range p.lanes {
		lane := &p.lanes[i]
		if returnedFirst(p.returned, lane.priority) {
			break
		}
		if l := p.older(&lane.stored, &lane.transient); l != nil {
			if sharesTurn(p.twoClasses, p.turn()) && i+1 < len(p.lanes) {
				return p.older(l, &p.lanes[i+1].stored)
			}
			return l
		}
	}
	return nil
}

func (p *preview) take(l *previewLog) (m Peeked, ok bool) {
	if l != nil {
		m, l.ahead = l.ahead[0], l.ahead[1:]
		p.cursor.seen[l.class], p.cursor.turn = m.Seq, uint64(nextTurn(p.turn()))+1
		return m, true
	}
	first := p.returned[0]
	p.returned, p.cursor.returnedClass, p.cursor.returnedRank = p.returned[1:], first.class(), first.rank
	if e := p.queue.loadUnlocking(first.ref); e != nil {
		return Peeked{*e, first.ref.Returns(), first.redelivered}, true
	}
	return m, false
}
