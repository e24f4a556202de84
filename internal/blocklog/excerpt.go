package blocklog

import (
	"errors"
	"slices"
)

// Excerpt keeps the blocks that a browse outside the gate has read, so that an operation
// can then remove messages from them and read nothing. Its methods need the group's mutex.
type Excerpt struct {
	log   *Log
	reads []*Fetch
	// The log's counts when the oldest of reads began.
	version, installs uint64
}

var errNotInExcerpt = errors.New("the block has not been read")

// Excerpt returns an empty excerpt of the log.
func (l *Log) Excerpt() *Excerpt { return &Excerpt{log: l} }

// BrowseUnlocking is Log.BrowseUnlocking that keeps what it reads.
func (x *Excerpt) BrowseUnlocking(from uint64, visit func(e *Entry, returns uint32) bool) error {
	return x.log.walk(from, x.readUnlocking, func(error) {}, eachWaiting(visit))
}

// Waiting returns the sequence numbers of the messages in [from, to] that are still unread
// or passed over. They are not known if the log has changed so that it takes another read.
func (x *Excerpt) Waiting(from, to uint64) (seqs []uint64, known bool) {
	x.dropIfStale()
	past := false // the walk has come to a block after to
	err := x.log.walk(from, func(s *segment, at uint64) (*Fetch, bool) {
		past = max(s.first, at) > to
		return x.kept(s, at)
	}, func(error) {}, eachWaiting(func(e *Entry, _ uint32) bool {
		if e.Seq <= to {
			seqs = append(seqs, e.Seq)
		}
		return e.Seq < to
	}))
	return seqs, err == nil || past
}

// Remove is Log.Remove for sequence numbers that Waiting has returned under the same
// lock. It uses the excerpt up.
func (x *Excerpt) Remove(seqs []uint64) {
	x.log.removeWith(seqs, x.kept)
	x.reads = nil
}

// dropIfStale forgets the blocks once any may have lost messages since it was read,
// which takes a Remove or paging it in.
func (x *Excerpt) dropIfStale() {
	if l := x.log; x.version != l.version || x.installs != l.installs {
		x.reads, x.version, x.installs = nil, l.version, l.installs
	}
}

func (x *Excerpt) kept(s *segment, at uint64) (*Fetch, bool) {
	at = max(s.first, at)
	i := slices.IndexFunc(x.reads, func(f *Fetch) bool {
		return f.segment == s && f.reload == !s.span && f.from <= at && at <= f.end()
	})
	if i < 0 {
		return &Fetch{err: errNotInExcerpt}, true
	}
	return x.reads[i], true
}

func (x *Excerpt) readUnlocking(s *segment, at uint64) (*Fetch, bool) {
	x.dropIfStale()
	if f, _ := x.kept(s, at); f.segment != nil {
		return f, true
	}
	span := s.span
	f, current := x.log.readUnlocking(s, at)
	if current && (f.err == nil || f.last != 0) { // a store that has failed is asked again
		f.segment, f.reload = s, !span
		x.reads = append(x.reads, f)
	}
	return f, current
}
