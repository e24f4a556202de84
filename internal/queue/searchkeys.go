package queue

import "math"

// Under per-key order a view may only see messages that hold their keys. So a search has
// the order admit each message, oldest first, and leaves the holders among the returned.

// admitReturned admits the messages that were returned under an earlier ordering, and
// between them those that it had passed over.
func (s *search) admitReturned() {
	q, r := s.queue, &s.queue.ready
	for s.state == searchFound {
		index := r.selection.returned.firstOf(&r.selection.unadmitted)
		if index < 0 {
			return
		}
		m := r.returned[index]
		switch {
		case q.order.holders[m.ref.Seq()] != nil:
			r.selection.unadmitted.pop()
		case r.unpassFrom == 0 || m.rank < r.unpassFrom:
			e := s.load(index)
			if e == nil {
				continue
			}
			r.selection.unadmitted.pop()
			s.op.judged += judgementWork
			if q.order.keyText(e.Message) != "" {
				s.admit(&taken{returned: r.remove(index), entry: e})
			}
		case len(r.returned) >= mostReturned:
			s.state = searchBlocked
		case s.mayJudge():
			s.admitPassed(m.rank)
		}
	}
}

// admitPassed admits the next message that was passed over before the ordering began, if
// it is older than a sequence number.
func (s *search) admitPassed(before uint64) {
	r := &s.queue.ready
	switch l, e, known := r.firstPassed(r.unpassFrom); {
	case !known:
		s.state = searchBlocked
	case e == nil:
		r.unpassFrom = 0
	case e.Seq > before:
		r.unpassFrom = e.Seq
	default:
		r.unpassFrom = e.Seq + 1
		s.admit(&taken{returned: inPlace(l.TakePassed(), e.Expires), entry: e})
	}
}

// admitNext admits the next message that the order has not seen.
func (s *search) admitNext() {
	r := &s.queue.ready
	if !s.mayJudge() {
		return
	}
	if r.unpassFrom != 0 {
		s.admitPassed(math.MaxUint64)
		return
	}
	l := Source(r.lanes, NoneLoose, false, 0, older)
	if l == nil {
		s.state = searchEnded
		return
	}
	e := l.Peek()
	if e == nil {
		s.state = searchBlocked
		return
	}
	s.admit(&taken{returned: inPlace(l.Take(), e.Expires), entry: e})
}

func (s *search) admit(t *taken) {
	q := s.queue
	s.op.judged += judgementWork + int64(len(t.entry.Message.Properties()))
	q.noteTaken(t.entry)
	if q.order.admit(t) {
		q.ready.insert(t.returned, false)
	}
}

// noteUnadmitted is told of a message that is returned although the order has not seen it.
func (s *selection) noteUnadmitted(m returned) {
	if s != nil {
		s.unadmitted.add(m)
	}
}
