package history

import (
	"slices"

	"github.com/settmq/settmq/internal/clock"
	"github.com/settmq/settmq/persistence"
)

// state is the record that says what a history consists of. It is written with every
// commit that changes any of it.
type state struct {
	queue uint64
	// deleted says that its keys are being removed.
	deleted bool

	// The pages are numbered from first up to next, and the index covers those before indexed.
	first, indexed, next                   uint64
	firstOffset, indexedOffset, nextOffset int64

	lastAt  clock.Time
	lastSeq uint64
	// lostSeq is the highest sequence number whose first record may be missing: it has been
	// dropped or left out, or is from before the history began.
	lostSeq uint64
	gap     gap

	lastRun uint64
	runs    []run // by their pages
	merges  []merge
	garbage []run // whose chunks are yet to be deleted
}

// gap is a time in which events may have been left out. The zero gap is none.
type gap struct{ from, until clock.Time }

func (g gap) join(other gap) gap {
	return gap{clock.Sooner(g.from, other.from), max(g.until, other.until)}
}

func (g gap) overlaps(from, until clock.Time) bool {
	return g.until != 0 && g.from <= until && from <= g.until
}

// size returns what the history counts for against its limit.
func (s *state) size() int64 {
	size := s.nextOffset - s.firstOffset
	for _, r := range s.runs {
		size += int64(r.postings) * postingBytes
	}
	return size
}

// noteDamage is for a page that cannot be read, which may have had any event so far.
func (s *state) noteDamage() {
	s.gap, s.lostSeq = s.gap.join(gap{1, s.lastAt}), s.lastSeq
}

// unfinished returns the runs that merges are making.
func (s *state) unfinished() (runs []run) {
	for _, m := range s.merges {
		runs = append(runs, m.out)
	}
	return runs
}

// dropIndex has the index worked out again from the pages.
func (s *state) dropIndex() {
	s.garbage = slices.Concat(s.garbage, s.runs, s.unfinished())
	s.runs, s.merges, s.indexed, s.indexedOffset = nil, nil, s.first, s.firstOffset
}

func (s *state) append(b []byte) []byte {
	b = appendNumbers(b, s.queue, oneIf(s.deleted), s.first, s.indexed, s.next,
		uint64(s.firstOffset), uint64(s.indexedOffset), uint64(s.nextOffset),
		uint64(s.lastAt), s.lastSeq, s.lostSeq, uint64(s.gap.from), uint64(s.gap.until), s.lastRun)
	for _, runs := range [][]run{s.runs, s.garbage} {
		b = appendNumbers(b, uint64(len(runs)))
		for _, r := range runs {
			b = r.append(b)
		}
	}
	b = appendNumbers(b, uint64(len(s.merges)))
	for _, m := range s.merges {
		b = appendNumbers(m.out.append(b), m.taken[:]...)
	}
	return b
}

func (r run) append(b []byte) []byte {
	return appendNumbers(b, r.id, r.level, r.first, r.end-r.first, r.postings)
}

func decodeRun(d *decoder) run {
	r := run{id: d.number(), level: d.number(), first: d.number()}
	r.end, r.postings = r.first+d.number(), d.number()
	return r
}

func decodeState(value []byte) (*state, error) {
	d := decoder{rest: value}
	s := &state{
		queue: d.number(), deleted: d.number() != 0, first: d.number(), indexed: d.number(), next: d.number(),
		firstOffset: int64(d.number()), indexedOffset: int64(d.number()), nextOffset: int64(d.number()),
		lastAt: clock.Time(d.number()), lastSeq: d.number(), lostSeq: d.number(),
		gap: gap{clock.Time(d.number()), clock.Time(d.number())}, lastRun: d.number(),
	}
	for _, runs := range []*[]run{&s.runs, &s.garbage} {
		for range d.count() {
			*runs = append(*runs, decodeRun(&d))
		}
	}
	for range d.count() {
		m := merge{out: decodeRun(&d)}
		for i := range m.taken {
			m.taken[i] = d.number()
		}
		if s.inputs(&m) < 0 {
			d.fail()
		}
		s.merges = append(s.merges, m)
	}
	if len(d.rest) > 0 || s.first > s.indexed || s.indexed > s.next {
		d.fail()
	}
	return s, d.err()
}

func readState(store persistence.Store, id uint64) (*state, error) {
	value, err := read(store, stateKey(id))
	if err != nil {
		return nil, err
	}
	return decodeState(value)
}
