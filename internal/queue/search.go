package queue

import (
	"slices"

	"github.com/settmq/settmq/internal/blocklog"
	"github.com/settmq/settmq/internal/clock"
	"github.com/settmq/settmq/internal/selector"
)

const (
	// mostReturned is how many returned messages a queue may have before consumers with
	// selectors get only those. Unlike the ones passed over, they take memory.
	mostReturned = 2 * MaxUnacked
	// mostHolders is the same under per-key order. It leaves room for retries that are due.
	mostHolders = dueLimit / 2
	// mostWanted bounds what all views note of the returned messages, but each may have
	// leastWanted. Past that, they take them more in the order of their return.
	mostWanted, leastWanted = 1 << 18, 16
)

// view is how far one selector has got through a queue's ready messages.
type view struct {
	key       string
	selector  *selector.Selector // nil to take everything
	consumers int
	// keeps is the selector of a consumer that Discards. Its view takes everything.
	keeps *selector.Selector

	lanes []Lane[place]
	turn  Turn
	// wanted is the returned messages up to judgedTag that the selector matches. Some have
	// left the queue since.
	wanted    returnedHeap
	judgedTag uint64
}

// place is a view's way through one log.
type place struct {
	blocklog.Cursor
	wanted uint64 // the last message that the selector matched
}

func (p *place) close() {
	if p != nil {
		p.Close()
	}
}

// follow gives the view a place in each log. Lanes and logs only ever come.
func (v *view) follow(lanes []Lane[blocklog.Log]) {
	for i := range lanes {
		lane := &lanes[i]
		if i == len(v.lanes) || v.lanes[i].Priority != lane.Priority {
			v.lanes = slices.Insert(v.lanes, i, Lane[place]{Priority: lane.Priority})
		}
		if own := &v.lanes[i]; own.Stored == nil && lane.Stored != nil {
			own.Stored = &place{Cursor: lane.Stored.NewCursor()}
		}
		if own := &v.lanes[i]; own.Transient == nil && lane.Transient != nil {
			own.Transient = &place{Cursor: lane.Transient.NewCursor()}
		}
	}
}

type searchState uint8

const (
	searchFound   searchState = iota
	searchPaused              // it has had its share of work
	searchBlocked             // it waits for a read, or for the queue to have room
	searchEnded               // nothing that the view wants is ready
)

// choice is the message at a place, or with none the returned message at an index.
type choice struct {
	place   *place
	index   int
	expires clock.Time
}

// search looks for the next message of a view.
type search struct {
	queue *Queue
	op    *Op
	view  *view
	until int64 // of op.judged
	state searchState

	// rival is the first returned message, if it has its original place. What was passed over
	// before it in its lane goes first.
	rival *returned
}

// first returns the next message for whoever takes any, unless there is none or that is
// not known.
func (r *ready) first() (c choice, ok bool) {
	s := search{view: &r.selection.everything}
	index := -1
	if len(r.returned) > 0 {
		index = 0
	}
	c = s.choose(r, r.turn, index)
	return c, s.state == searchFound
}

// run leaves its result in state.
func (s *search) run() choice {
	q, r := s.queue, &s.queue.ready
	s.state = searchFound
	s.admitReturned()
	for s.state == searchFound {
		switch index := s.firstReturned(); {
		case s.state != searchFound:
		case q.order == nil && len(r.returned) < mostReturned:
			return s.choose(r, s.view.turn, index)
		case index >= 0:
			return choice{index: index, expires: r.returned[index].expires}
		case q.order == nil || q.order.full() || len(r.returned) >= mostHolders:
			s.state = searchBlocked
		default:
			s.admitNext()
		}
	}
	return choice{}
}

// choose decides between the lanes and the returned message at an index, or -1 for none.
func (s *search) choose(r *ready, turn Turn, index int) choice {
	s.view.follow(r.lanes)
	s.rival = nil
	loose := NoneLoose
	if index >= 0 {
		m := &r.returned[index]
		loose = int(m.priority)
		if m.rank == m.ref.Seq() && uint16(m.priority) == m.ref.Log().Class() {
			s.rival, loose = m, loose-1
		}
	}
	p := Source(s.view.lanes, loose, r.twoClasses, turn, s.older)
	switch {
	case s.state != searchFound:
	case p != nil:
		head, _ := p.Head()
		return choice{place: p, expires: head.Expires}
	case index >= 0:
		return choice{index: index, expires: r.returned[index].expires}
	default:
		s.state = searchEnded
	}
	return choice{}
}

// older returns the place whose next wanted message came first, and judges none that came
// after that. If the search has to stop, it returns any that is not nil.
func (s *search) older(a, b *place) *place {
	for {
		p, seq := a, s.head(a)
		if other := s.head(b); seq == 0 || (other != 0 && other < seq) {
			p, seq = b, other
		}
		switch {
		case s.state != searchFound && a != nil:
			return a
		case s.state != searchFound:
			return b
		case seq == 0:
			return nil
		case s.view.selector == nil || p.wanted == seq:
			return p
		}
		switch e := p.Peek(); {
		case e == nil:
			s.state = searchBlocked
		case !s.mayJudge():
		case s.op.judge(s.view.selector, e.Message):
			p.wanted = e.Seq
		default:
			p.Skip()
		}
	}
}

// head returns the sequence number of the next message at a place, or 0.
func (s *search) head(p *place) uint64 {
	if p == nil || s.state != searchFound {
		return 0
	}
	rivalled := s.rival != nil && uint16(s.rival.priority) == p.Log().Class()
	if passed, _ := p.Log().Passed(); rivalled && passed == 0 {
		return 0
	}
	head, known := p.Head()
	if !known {
		s.state = searchBlocked
	}
	if !known || (rivalled && head.Seq > s.rival.rank) {
		return 0
	}
	return head.Seq
}

func (s *search) mayJudge() bool {
	if s.op.judged >= s.until {
		s.state = searchPaused
	}
	return s.state == searchFound
}

// firstReturned judges the messages that have been returned since the last time, and
// gives the index of the first that is wanted, or -1.
func (s *search) firstReturned() int {
	selection, v := s.queue.ready.selection, s.view
	for {
		noted := len(v.wanted)
		index := selection.returned.firstOf(&v.wanted)
		selection.wanted -= noted - len(v.wanted)
		if len(v.wanted) >= leastWanted && selection.wanted >= mostWanted {
			return index
		}
		next, tag := selection.returned.after(v.judgedTag)
		if next < 0 {
			v.judgedTag = selection.returned.lastTag
			return index
		}
		e := s.load(next)
		if s.state != searchFound {
			return -1
		}
		if e != nil && s.op.judge(v.selector, e.Message) {
			v.wanted.add(s.queue.ready.returned[next])
			selection.wanted++
		}
		v.judgedTag = tag
	}
}

// load returns a returned message, unless the search has to stop or it is gone by damage.
func (s *search) load(index int) *blocklog.Entry {
	if !s.mayJudge() {
		return nil
	}
	q := s.queue
	e, gone := q.ready.returned[index].ref.Load()
	switch {
	case gone:
		s.op.judged += judgementWork
		q.lose(s.op, q.ready.remove(index).ref)
	case e == nil:
		s.state = searchBlocked
	}
	return e
}
