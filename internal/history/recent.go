package history

import "github.com/settmq/settmq/internal/clock"

// recent is messages that have been described a moment ago, as ranges of sequence numbers.
// Messages mostly come and go in order, so a few ranges cover them. One that is not
// covered only costs another description.
type recent struct {
	spans  [8]span
	oldest int // the one to replace next
	last   int // the one that was last of use
}

// span is consecutive messages, with the time and the offset at which the first was described.
type span struct {
	first, last uint64
	at          clock.Time
	offset      int64
}

// within reports whether less than a part of the rule's slack, in time and in size, has
// gone by since the span began.
func (s *span) within(parts int64, now clock.Time, offset int64, rule *Rule) bool {
	return int64(now.Sub(s.at)) <= int64(rule.slack())/parts && offset-s.offset <= rule.MaxBytes/16/parts
}

func (r *recent) has(seq uint64, now clock.Time, offset int64, rule *Rule) bool {
	for i := range len(r.spans) {
		if s := &r.spans[(r.last-i)&(len(r.spans)-1)]; s.first <= seq && seq <= s.last && s.within(1, now, offset, rule) {
			return true
		}
	}
	return false
}

func (r *recent) add(seq uint64, now clock.Time, offset int64, rule *Rule) {
	for i := range len(r.spans) {
		k := (r.last - i) & (len(r.spans) - 1)
		if s := &r.spans[k]; s.last+1 == seq && s.within(2, now, offset, rule) {
			s.last, r.last = seq, k
			return
		}
	}
	r.spans[r.oldest] = span{seq, seq, now, offset}
	r.last, r.oldest = r.oldest, (r.oldest+1)%len(r.spans)
}
