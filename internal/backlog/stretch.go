package backlog

import (
	"slices"

	"github.com/settmq/settmq/internal/blocklog"
	"github.com/settmq/settmq/internal/queue"
	"github.com/settmq/settmq/internal/reply"
)

// stretch is the messages that a replay has read for its next step, with their blocks.
// The step itself reads nothing, since it holds the gate and the queue's lock.
type stretch struct {
	step
	letters  []letter // in the replay's order
	excerpts []*blocklog.Excerpt
	cost     int64 // of moving them all
	toEnd    bool  // none is left after them
	err      error // what comes after them cannot be read
}

// letter is a ready message. A loose one that cannot be read has only its Seq.
type letter struct {
	blocklog.Entry
	in   *blocklog.Excerpt // nil if it is loose
	lane int               // among those that the replay had left
}

// place is where a message lay when it was read.
type place struct {
	seq   uint64
	loose bool
}

func (l *letter) place() place { return place{l.Seq, l.in == nil} }

func (s *stretch) add(l letter) {
	size := 0
	if !l.Message.IsZero() {
		size = l.Message.Size()
	}
	s.letters = append(s.letters, l)
	s.count(size)
	s.cost += queue.ResendCost(size)
}

// read fills s from where the replay has got to.
func (r *Replay) read(v queue.View, s *stretch) error {
	if err := r.from.CheckTaking("replay"); err != nil {
		return err
	}
	s.toEnd = r.readLoose(v, s)
	for i, next := 0, r.next; s.toEnd && i < len(r.lanes); i, next = i+1, 0 {
		s.toEnd = r.readLane(i, max(r.first, next), s)
	}
	if s.err != nil {
		s.err = reply.InternalError.Errorf("%s: stored messages cannot be read: %v", r.from.Resource(), s.err)
	}
	return nil
}

func (r *Replay) readLoose(v queue.View, s *stretch) (toEnd bool) {
	if len(r.loose) == 0 {
		return true
	}
	bySeq := map[uint64]queue.Loose{}
	for _, m := range v.Loose() {
		bySeq[m.Ref.Seq()] = m
	}
	r.loose = slices.DeleteFunc(r.loose, func(seq uint64) bool {
		_, ready := bySeq[seq]
		return !ready
	})
	for _, seq := range r.loose {
		if s.spent() {
			return false
		}
		l := letter{Entry: blocklog.Entry{Seq: seq}}
		if e := v.LoadUnlocking(bySeq[seq]); e != nil {
			l.Entry = *e
		}
		s.add(l)
	}
	return true
}

// readLane goes through the two logs of one priority, merged by sequence number.
func (r *Replay) readLane(lane int, from uint64, s *stretch) (toEnd bool) {
	excerpts := map[*reader]*blocklog.Excerpt{}
	open := func(l *blocklog.Log) *reader {
		if l == nil {
			return nil
		}
		x := l.Excerpt()
		opened := &reader{log: l, browse: x.BrowseUnlocking, from: from, err: &s.err}
		excerpts[opened], s.excerpts = x, append(s.excerpts, x)
		return opened
	}
	stored, transient := open(r.lanes[lane].Stored), open(r.lanes[lane].Transient)
	for !s.spent() {
		source := older(stored, transient)
		if s.err != nil {
			return false
		}
		if source == nil || source.ahead[0].Seq > r.last {
			return true
		}
		s.add(letter{source.next().Entry, excerpts[source], lane})
	}
	return false
}

// stillReady returns which of the letters lie where they did. That is not known if it
// would take another read.
func (s *stretch) stillReady(v queue.View) (ready map[place]bool, known bool) {
	ready = map[place]bool{}
	if len(s.letters) > 0 && s.letters[0].in == nil {
		for _, m := range v.Loose() {
			ready[place{m.Ref.Seq(), true}] = true
		}
	}
	seqs := map[*blocklog.Excerpt][]uint64{}
	for _, l := range s.letters {
		if l.in != nil {
			seqs[l.in] = append(seqs[l.in], l.Seq)
		}
	}
	for x, read := range seqs {
		waiting, known := x.Waiting(read[0], read[len(read)-1])
		if !known {
			return nil, false
		}
		for _, seq := range waiting {
			ready[place{seq, false}] = true
		}
	}
	return ready, true
}
