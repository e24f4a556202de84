package backlog

import (
	"github.com/settmq/settmq/internal/blocklog"
)

const stepMessages = 2048

// step bounds the messages that one page or one operation goes through.
type step struct{ messages, bytes int }

func (s *step) count(bytes int) {
	s.messages++
	s.bytes += bytes
}

func (s *step) spent() bool { return s.messages >= stepMessages || s.bytes >= 4<<20 }

// reader goes through the waiting messages of a log, and takes none. A nil reader has none.
type reader struct {
	log      *blocklog.Log
	browse   func(from uint64, visit func(e *blocklog.Entry, returns uint32) bool) error
	priority uint8
	from     uint64
	ahead    []Peeked
	ended    bool
	err      *error // where it reports a store that cannot be read
}

// has reports whether a message is left, reading ahead about a block if need be.
func (r *reader) has() bool {
	if r == nil || r.ended {
		return false
	}
	if len(r.ahead) > 0 {
		return true
	}
	bytes := 0
	err := r.browse(r.from, func(e *blocklog.Entry, returns uint32) bool {
		r.ahead, r.from = append(r.ahead, Peeked{Entry: *e, Returns: returns, Redelivered: r.log.Recovered(e.Seq)}), e.Seq+1
		bytes += e.Message.Size()
		return len(r.ahead) < 256 && bytes < 32<<10
	})
	if err != nil {
		*r.err = err
	}
	r.ended = len(r.ahead) == 0
	return !r.ended
}

func (r *reader) next() (m Peeked) {
	m, r.ahead = r.ahead[0], r.ahead[1:]
	return m
}

// older returns the reader whose next message came first, or nil if neither has one.
func older(a, b *reader) *reader {
	switch hasA, hasB := a.has(), b.has(); {
	case hasA && (!hasB || a.ahead[0].Seq < b.ahead[0].Seq):
		return a
	case hasB:
		return b
	}
	return nil
}
